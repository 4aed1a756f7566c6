"""The way to a GPU, with the CPU standing in for one."""

import numpy as np
import pytest
import torch

import rltrain
from rltrain.kernels import devices
from rltrain.kernels.link import Link, link_to
from rltrain.types import Clock
from tests.helpers import AGENTS, assert_same_run, check_exact, make_trainer, tiny


def far_away(monkeypatch):
    """Gives a list that gets the bytes of each copy, and whether the host waits for it."""
    copies = []

    def transfer(link, destination, source, wait):
        copies.append((source.nbytes, wait))
        destination.copy_(source)

    monkeypatch.setattr(link_to(torch.device("cpu")), "is_direct", False)
    monkeypatch.setattr(Link, "transfer", transfer)
    monkeypatch.setattr(devices, "free_bytes", lambda _: 10**9)
    return copies


def filled(trainer):
    learner = trainer.learner
    while len(learner.buffer) < 24 or not learner.buffer.ready:
        learner.store(trainer.collector.collect(Clock()))
    return learner.agent, learner.buffer


@pytest.mark.parametrize("agent", ["dqn", "rainbow", "drqn", "sac", "td3"])
def test_a_round_is_one_copy_each_way_and_one_wait(agent, monkeypatch):
    copies = far_away(monkeypatch)
    pacing = "trainer.update_every=1", "trainer.updates_per_round=5", "trainer.warmup_steps=8"
    with make_trainer(*tiny(agent), *pacing) as trainer:
        trainer.learner.rehearse(1)
        agent, buffer = filled(trainer)
        errors = []
        monkeypatch.setattr(buffer, "report", lambda found, _: errors.append(found.tobytes()))
        copies.clear()
        trainer.learner.learn(trainer.collector.laps, one_by_one=False)
        assert [wait for _, wait in copies] == [False, True]
        assert len(set(errors)) == 5
        agent.act(agent.spaces.blank(1, agent.policy.memory_size), Clock())
        assert [wait for _, wait in copies[2:]] == [False, True]


def test_ppo_waits_as_often_for_many_minibatches_as_for_few(monkeypatch):
    copies = far_away(monkeypatch)
    counts = []
    for size in (2, 14):
        with make_trainer(*tiny("ppo"), f"agent.batch_size={size}") as trainer:
            agent, buffer = filled(trainer)
            rollout = buffer.sample(Clock())
            agent.update(rollout, Clock())
            copies.clear()
            agent.update(rollout, Clock())
            counts.append(sum(wait for _, wait in copies))
    assert 0 < counts[0] == counts[1] <= 4


@pytest.mark.parametrize("agent", AGENTS)
def test_queued_updates_give_the_same_run(agent, monkeypatch):
    """Within a round, sampling sees the priorities from before it, so only uniform replay can be the same."""
    more = [] if agent.startswith(("ppo", "pqn", "mmd")) else ["buffer=uniform", "trainer.updates_per_round=3"]
    words = *tiny(agent, steps=60), *more, "agent.normalize_observations=auto"
    direct = rltrain.train(*words)
    far_away(monkeypatch)
    assert_same_run(direct.run_dir, rltrain.train(*words).run_dir)


def test_priorities_of_a_whole_round_reach_their_own_samples_and_resume_exactly(monkeypatch):
    with make_trainer(*tiny("rainbow"), "agent.batch_size=1", "buffer.alpha=1", "buffer.epsilon=0") as trainer:
        _, buffer = filled(trainer)
        for _ in range(2):
            buffer.sample(Clock())
        for ago, error in enumerate([7, 9]):
            buffer.report(np.float32([error]), ago)
        assert [buffer.sampler.tree.masses(slots).item() for slots, _ in buffer._sampled] == [9, 7]
    far_away(monkeypatch)
    check_exact(monkeypatch, [*tiny("rainbow"), "trainer.updates_per_round=3"], [40, 77])


def test_images_stay_on_the_device(monkeypatch, capsys):
    words = *tiny("dqn", "tests.tasks:Spaced-v0", 60), "env.kwargs.observations=channels_first", "env.frame_stack=2"
    direct = rltrain.train(*words)
    copies = far_away(monkeypatch)
    assert_same_run(direct.run_dir, rltrain.train(*words).run_dir)
    assert "large observations are kept on" in capsys.readouterr().out
    with_room = sum(size for size, _ in copies)
    copies.clear()
    monkeypatch.setattr(devices, "free_bytes", lambda _: 1000)
    assert_same_run(direct.run_dir, rltrain.train(*words).run_dir)
    assert with_room < sum(size for size, _ in copies) / 2


def test_a_nan_in_a_round_stops_the_run_at_its_own_step(monkeypatch):
    class Poison:
        def on_step(self, run):
            if run.steps == 40:
                next(run.agent.policy.parameters()).data.fill_(np.nan)

    far_away(monkeypatch)
    with pytest.raises(rltrain.TrainingError, match=r"step 40\b.*NaN"):
        rltrain.train(*tiny(), "trainer.updates_per_round=3", callbacks=[Poison()])
