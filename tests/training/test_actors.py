import os
import signal
from pathlib import Path

import numpy as np
import pytest
import torch

import rltrain
from rltrain.archives import read_state
from rltrain.kernels import has_compiler
from rltrain.optimizers import Optimizer
from rltrain.runs.snapshots import Snapshot
from rltrain.training.actors import transports
from rltrain.training.actors.actor import Actor
from rltrain.types import Observation
from tests.helpers import (
    AVERAGED,
    HELD_NOISE,
    background,
    events,
    snapshots,
    summary,
    table,
    tensors,
    tiny,
    wait_for,
    workers,
)

ENDLESS = (
    "trainer.total_steps=1e9",
    "compile=false",
    "trainer.eval_every=0",
    "trainer.snapshot_every=200",
    "run_dir=run",
)


class InTurn(transports.Transport):
    """Actors in this process, which answer in the order that they were asked."""

    def __init__(self):
        self.actors, self.queue, self.requests = {}, [], []
        InTurn.latest = self

    def start(self, index, recipe):
        self.actors[index] = Actor(recipe)

    def send(self, index, request):
        assert index not in dict(self.queue)
        self.queue.append((index, request))
        self.requests.append(request)

    def receive(self, timeout):
        index, request = self.queue.pop(0)
        return index, self.actors[index].serve(request)

    def close(self):
        pass


@pytest.fixture
def in_turn(monkeypatch):
    monkeypatch.setattr("rltrain.jobs.build.Processes", InTurn)


def stored(run_dir):
    return read_state(Snapshot(snapshots(run_dir)[-1]), "buffer")["ring"]


@pytest.mark.usefixtures("in_turn")
def test_actors_hold_their_own_noise_and_act_on_the_latest_weights():
    words = *tiny("rainbow", steps=240), "trainer.actors=2", "env.num_envs=2", "agent.epsilon=0", "agent.lr=0.05"
    fresh, held, averaged = (
        tensors(rltrain.train(*words, *extra).run_dir)["policy.net.output.weight"].tolist()
        for extra in ([], [HELD_NOISE], [HELD_NOISE, AVERAGED])
    )
    assert fresh != held == averaged


@pytest.mark.usefixtures("in_turn")
@pytest.mark.parametrize("agent", ["rainbow", "drqn", "sac", "d4pg"])
def test_pace_weights_and_exploration(agent):
    words = "trainer.actors=3", "env.num_envs=2", "trainer.actor_batch_steps=8", "trainer.publish_every=40"
    result = rltrain.train(*tiny(agent, steps=240), *words)
    assert result.summary["updates"] == (240 - 24) // 4
    assert sorted({request.version for request in InTurn.latest.requests}) == [0, 4, 14, 24, 34, 44]
    agents = [actor._parts[0] for actor in InTurn.latest.actors.values()]
    assert [agent.exploration.scale for agent in agents] == [2, 1, 0.5]
    newest = next(request.weights for request in reversed(InTurn.latest.requests) if request.weights)
    assert all(np.array_equal(x, newest[name]) for name, x in agents[1].policy.state_dict().items())
    tags = events(result.run_dir)
    assert 0 < max(lag for _, lag in tags["actors/policy_lag"]) <= (40 + 3 * 8) / 4
    assert {"actors/learner_waiting", "actors/actor_waiting"} <= set(tags)
    assert len({row.tobytes() for row in stored(result.run_dir)["obs0"][:6]}) == 6


@pytest.mark.usefixtures("in_turn")
def test_a_resume_keeps_the_buffer_and_joins_no_episodes():
    """Recall shows its cue at an episode's first step only, and lasts three steps."""
    words = *tiny(env="tests.tasks:Recall-v0", steps=28), "trainer.actors=2", "trainer.actor_batch_steps=7"
    run_dir = rltrain.train(*words, "buffer.capacity=200").run_dir
    assert rltrain.train(f"resume={run_dir}", "trainer.total_steps=56", trust_code=True).summary["updates"] == 8
    ring = stored(run_dir)
    assert ring["live"].sum() == 56
    assert np.array_equal(ring["obs0"][:, 0] != 0, ring["age"] == 0)
    assert {row["length"] for row in table(run_dir, "episodes.csv")} == {3}


@pytest.mark.skipif(not has_compiler(), reason="no C++ compiler")
@pytest.mark.usefixtures("in_turn")
@pytest.mark.parametrize("agent", ["dqn", "td3"])
def test_actors_run_a_compiled_policy_that_follows_the_learner_and_build_nothing_else(agent):
    words = "trainer.actors=1", "trainer.publish_every=32", "agent.optimizer.eps=1e-3", "compile=true"
    run_dir = rltrain.train(*tiny(agent), *words).run_dir
    assert "Actor 0 has started, and its policy is compiled." in (run_dir / "train.log").read_text()
    acting = InTurn.latest.actors[0]._parts[0]
    assert {name.partition(".")[0] for name, _ in acting.named_parameters()} == {"policy"}
    assert not any(isinstance(module, Optimizer) for module in acting.modules())
    acting.policy.load_state_dict({name: torch.randn_like(x) for name, x in acting.policy.state_dict().items()})
    noise = None if agent == "dqn" else np.zeros((1, 1), np.float32)
    for row in np.random.default_rng(0).normal(size=(20, 1, *acting.spaces.leaves[0].shape)):
        obs = Observation((row.astype(np.float32),))
        eager = acting.policy.explore(acting.policy.tensors(obs), acting.policy.tensors(noise))[0].numpy()
        assert acting.explore(obs, noise)[0] == pytest.approx(eager, abs=1e-4)


def test_an_actors_exception_is_shown_with_its_traceback():
    words = *tiny(env="tests.tasks:Walk-v0"), "env.kwargs={fault:raise,at:40}", "trainer.actors=1", "run_dir=run"
    with pytest.raises(rltrain.TrainingError, match=r"(?s)actor 0 raised.*tasks\.py.*the gearbox broke"):
        rltrain.train(*words)
    assert snapshots("run")[-1].name == "step-000000032"


def test_a_killed_actor_is_replaced_up_to_the_limit():
    with background(*tiny(), *ENDLESS, "trainer.actors=1", "trainer.actor_restarts=1") as learner:
        for _ in range(2):
            before = snapshots("run")[-1:]
            wait_for(lambda before=before: not set(before) & set(snapshots("run")) and snapshots("run"))
            os.kill(*workers(learner.pid), signal.SIGKILL)
        output, _ = learner.communicate(timeout=120)
    assert learner.returncode == 1
    assert output.count("Starting another") == 1
    assert "actor 0 was killed by SIGKILL, and trainer.actor_restarts=1 allows no more" in output
    assert snapshots("run")[-1].name == f"step-{summary('run')['steps']:09d}"


def test_a_killed_learner_leaves_no_process():
    with background(*tiny(), *ENDLESS, "trainer.actors=2") as learner:
        wait_for(lambda: snapshots("run"))
        assert len(workers(learner.pid)) == 2
        learner.kill()
        learner.communicate(timeout=60)  # The actors share its output, which therefore ends only when they do.


def test_a_ray_run_on_two_hosts_survives_losing_one():
    pytest.importorskip("ray")
    from scripts import ray_hosts

    words = (
        *tiny(),
        *ENDLESS,
        "trainer.actors=2",
        "trainer.actor_backend=ray",
        f"trainer.ray_address={ray_hosts.ADDRESS}",
    )
    try:
        with ray_hosts.cluster() as (head, worker), background(*words, prefix=head.command()) as learner:
            wait_for(lambda: snapshots("run") and stored("run")["written"].all())
            worker.kill()
            wait_for(lambda: "Starting another" in Path("run/train.log").read_text())
            before = wait_for(lambda: stored("run"))["written"]
            wait_for(lambda: (stored("run")["written"] > before + 400).all())
            learner.terminate()
            assert learner.wait(timeout=120) == 128 + signal.SIGTERM
    except ray_hosts.NoNamespaces as error:
        pytest.skip(str(error))
    assert summary("run")["status"] == "interrupted"
