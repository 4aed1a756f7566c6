import subprocess
import sys
from contextlib import closing
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import rltrain
from rltrain.config.build import build_group
from rltrain.envs import make_pool
from tests.helpers import assert_same_run, compose, make_trainer, table, tiny
from tests.tasks import Walk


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
            workers = Path(f"/proc/{trainer.pid}/task/{trainer.pid}/children").read_text().split()
        finally:
            trainer.kill()
        assert len(workers) == 2
        trainer.communicate(timeout=60)  # The workers share its output, which therefore ends only when they do.


def test_atari_learns_from_clipped_rewards_and_lives_but_reports_the_game():
    pytest.importorskip("ale_py")
    factory = build_group(compose("env=ALE/SpaceInvaders-v5", "env.atari.end_on_life_loss=true"), "env")
    with closing(make_pool(factory, 1)) as pool:
        (frames,) = pool.call("reset", [(0, 0)])[0]
        assert (frames.shape, frames.dtype) == ((4, 84, 84), np.uint8)
        outcomes = []
        while not (outcomes and outcomes[-1].ended):
            outcomes += pool.call("step", [(0, 1)])
    assert {outcome.reward for outcome in outcomes} == {0, 1}
    assert max(outcome.score for outcome in outcomes) >= 5
    assert sum(outcome.terminated for outcome in outcomes) == 3
    assert factory.make().unwrapped.ale.getFloat("repeat_action_probability") == 0.25


def test_a_million_atari_steps_fit_in_7_5_gb(monkeypatch):
    pytest.importorskip("ale_py")
    monkeypatch.setattr("rltrain.buffers.memory.memory_limit", lambda: 10**11)
    with make_trainer("agent=rainbow", "env=ALE/Pong-v5") as trainer:
        ring = trainer.buffer.ring
        assert ring.size >= 1_000_000
        assert sum(column.nbytes for column in ring.columns.values()) < 7.2e9
