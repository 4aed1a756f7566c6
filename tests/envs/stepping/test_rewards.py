"""What is learned from, where that differs from what the env pays."""

import gymnasium as gym
import numpy as np
import pytest

import rltrain
from tests.helpers import check_exact, compose, table, tiny
from tests.tasks import Witness

WITNESS = "trainer.callbacks=[{_target_:tests.tasks.Witness}]"


class Weather(gym.Env):
    """Four steps, which pay the action and a windfall that no action changes. With `quits`, action 1 ends it."""

    observation_space, action_space = gym.spaces.Box(0, 4, (1,)), gym.spaces.Discrete(2)

    def __init__(self, quits=False):
        self.quits = quits

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day = 0
        return np.float32([0]), {}

    def step(self, action):
        self.day += 1
        windfall = 100.0 if self.quits else 100.0 * self.np_random.integers(1, 9)
        return np.float32([self.day]), action + windfall, bool(self.quits and action), self.day == 4, {}


def steps_of(*words):
    result = rltrain.train(*tiny(env=f"{__name__}:Weather"), "env.num_envs=1", *words, WITNESS)
    return result, [
        (s.obs.leaves[0].item(), s.action.item(), s.reward.item(), s.terminated.item()) for s in Witness.seen
    ]


def test_the_agent_learns_from_its_gain_on_idling_and_the_user_sees_the_whole_return():
    result, steps = steps_of("env.subtract_idle=true")
    assert [reward for _, _, reward, _ in steps] == [action for _, action, _, _ in steps]
    assert result.summary["steps"] == 2 * len(steps) == 120
    assert min(result.summary["return_mean"], *(row["return"] for row in table(result.run_dir, "episodes.csv"))) >= 400


def test_ending_early_gives_up_what_idling_would_still_have_earned():
    _, steps = steps_of("env.subtract_idle=true", "env.kwargs.quits=true")
    assert {reward - action * (1 - 100 * (3 - day)) for day, action, reward, _ in steps} == {0}
    assert len({day for day, action, _, _ in steps if action}) > 1


@pytest.mark.parametrize("is_finite", [False, True])
def test_a_finite_horizon_makes_the_time_limit_final(is_finite):
    _, steps = steps_of(f"env.finite_horizon={is_finite}")
    assert {day for day, _, _, terminated in steps if terminated} == ({3} if is_finite else set())


def test_idling_resumes_exactly(monkeypatch):
    check_exact(monkeypatch, [*tiny(env="Acrobot-v1"), "env.subtract_idle=true", "env.num_envs=2"], stops=[8, 48, 104])


class Almanac(Weather):
    """Each reset takes the next year."""

    year = 0

    def reset(self, *, seed=None, options=None):
        self.year += 1
        return super().reset(seed=seed)[0] + self.year % 2, {}


@pytest.mark.parametrize(("name", "idles"), [("Weather", True), ("Almanac", False)])
def test_auto_idles_only_where_an_episode_can_be_played_twice(name, idles):
    assert compose(f"env={__name__}:{name}")["env"]["subtract_idle"] == idles
