import subprocess
import sys
from contextlib import closing

import gymnasium as gym
import numpy as np
import pytest

import rltrain
from rltrain.config.instantiate import build_group
from rltrain.envs import Episodes, make_batch
from rltrain.randomness import seeds
from tests.helpers import assert_same_run, compose, make_trainer, quirk, table, tiny, workers
from tests.tasks import Walk


@pytest.mark.parametrize("subprocesses", [False, True])
def test_a_batch_gives_the_true_last_observation_and_then_the_next_episode(subprocesses):
    factory = build_group(compose("env=tests.tasks:Chain-v0", f"env.subprocess={subprocesses}"), "env")
    with closing(make_batch(factory, 2, Episodes(seed=0))) as envs:
        envs.start()
        envs.step(np.array([[1], [1]]))
        step = envs.step(np.array([[1], [0]]))
        assert step.next_obs.leaves[0].argmax(1).tolist() == [2, 2]
        assert envs.obs.leaves[0].argmax(1).tolist() == [2, 0]
        assert (step.reward.tolist(), step.ended.tolist()) == ([0, 0.5], [False, True])
        assert step.finished == [(1, 0, 0.5, 2, False, {})]


@pytest.mark.parametrize("lanes", [1, 2, 5])
def test_lanes_share_a_total_of_episodes_and_then_stop(lanes):
    found, expected = {}, {}
    with closing(make_batch(build_group(compose(), "env"), lanes, Episodes(seed=3, total=5, max_steps=9))) as envs:
        envs.start()
        while len(envs.playing):
            step = envs.step(np.ones((len(envs.playing), 1), np.int64))
            found |= {episode.number: (episode.length, episode.capped) for episode in step.finished}
    env = gym.make("CartPole-v1")
    for number in range(5):
        env.reset(seed=seeds.integer(3, seeds.Stream.TRAINING_EPISODES, number))
        length = next(n for n in range(1, 99) if env.step(1)[2])
        expected[number] = (min(length, 9), length > 9)
    assert found == expected
    assert len({capped for _, capped in found.values()}) == 2


def test_wrappers_transform_observations_and_rewards():
    reward = "{_target_:gymnasium.wrappers.ClipReward,min_reward:0,max_reward:0.5}"
    observation = "{_target_:rltrain.envs.KeepFeatures,indices:[0,2]}"
    run_dir = rltrain.train(*tiny(), f"env.wrappers=[{reward},{observation}]").run_dir
    assert all(row["return"] == row["length"] / 2 for row in table(run_dir, "episodes.csv"))
    env = rltrain.load_env(run_dir, trust_code=True)
    assert env.reset(seed=0)[0].tolist() == gym.make("CartPole-v1").reset(seed=0)[0][[0, 2]].tolist()


def test_subprocesses_give_the_same_run_even_for_an_env_registered_only_here():
    gym.register("OnlyHere-v0", lambda: Walk())
    words = *tiny(env="OnlyHere-v0"), "env.num_envs=2", "trainer.eval_every=0", "trainer.eval_episodes=1"
    assert_same_run(rltrain.train(*words).run_dir, rltrain.train(*words, "env.subprocess=true").run_dir)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_workers_do_not_outlive_a_killed_trainer():
    words = *tiny(steps=10**9), "compile=false", "env.subprocess=true", "env.num_envs=2", "trainer.eval_every=0"
    with subprocess.Popen([sys.executable, "-m", "rltrain", *words], stdout=subprocess.PIPE, text=True) as trainer:
        try:
            assert any(line.startswith("run:") for line in trainer.stdout)
            started = workers(trainer.pid)
        finally:
            trainer.kill()
        assert len(started) == 2
        trainer.communicate(timeout=60)  # The workers share its output, which therefore ends only when they do.


def test_atari_learns_from_clipped_rewards_and_lives_but_reports_the_game():
    pytest.importorskip("ale_py")
    factory = build_group(compose("env=ALE/SpaceInvaders-v5", "env.atari.end_on_life_loss=true"), "env")
    with closing(make_batch(factory, 1, Episodes(seed=0))) as envs:
        envs.start()
        (frames,) = envs.obs.leaves
        assert (frames.shape, frames.dtype) == ((1, 4, 84, 84), np.uint8)
        steps = []
        while not (steps and steps[-1].finished):
            steps.append(envs.step(np.array([[1]])))
    rewards = [step.reward.item() for step in steps]
    assert set(rewards) == {0, 1}
    assert steps[-1].finished[0].total_reward >= 5 * sum(rewards)
    assert sum(step.terminated.item() for step in steps) == 3
    assert factory.make().unwrapped.ale.getFloat("repeat_action_probability") == 0.25


def test_a_million_atari_steps_fit_in_7_5_gb(monkeypatch):
    pytest.importorskip("ale_py")
    monkeypatch.setattr("rltrain.system.ram.ram_limit", lambda: 10**11)
    with make_trainer("agent=rainbow", "env=ALE/Pong-v5") as trainer:
        ring = trainer.learner.buffer.ring
        assert ring.size >= 1_000_000
        assert sum(column.nbytes for column in ring.columns.values()) < 7.2e9


def test_copies_that_share_workers_give_the_same_run():
    words = *quirk("Drawing", source="numpy"), "env.num_envs=5", "trainer.eval_every=0", "trainer.eval_episodes=1"
    packed = rltrain.train(*words, "env.subprocess=true", "env.workers=2")
    assert_same_run(rltrain.train(*words).run_dir, packed.run_dir)


@pytest.mark.parametrize("how", ["raise", "segfault"])
def test_a_failure_in_a_shared_worker_is_skipped(how):
    words = *quirk("Failing", how=how, at=31, steps=150), "env.num_envs=3", "env.subprocess=true", "env.workers=1"
    found = rltrain.train(*words, "env.on_error=skip", "trainer.eval_episodes=0").summary
    assert (found["status"], found["steps"], found["env_errors"]) == ("finished", 150, 3)
