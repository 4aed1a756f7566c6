"""Problems in which an action decides its own reward and nothing else."""

import gymnasium as gym
import numpy as np
import pytest

from tests.helpers import compose


class Stall(gym.Env):
    """Ten customers, each with a budget that is seen. `lingers` names a way in which a price matters later."""

    observation_space, action_space = gym.spaces.Box(0, 99, (2,)), gym.spaces.Discrete(4)

    def __init__(self, lingers=None):
        self.lingers = lingers

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.prices = [0, 0]
        return self.next_customer(), {}

    def step(self, price):
        self.prices.append(int(price))
        ends = len(self.prices) == 12
        later = {"delay": self.prices[-3], "end": ends * sum(self.prices[:-1])}.get(self.lingers, 0)
        reward = float(price * (price <= self.budget) + later)
        return self.next_customer(), reward * (self.lingers != "never paid"), ends, False, {"price": float(price)}

    def next_customer(self):
        self.budget = self.np_random.integers(4)
        return np.float32([self.budget, self.prices[-1] * (self.lingers == "seen")])

    def action_masks(self):
        return np.arange(4) != (self.prices[-1] if self.lingers == "mask" else -1)


def discount(*words):
    return compose(f"env={__name__}:Stall", *words)["candidates"]["ppo"]["agent"]["gamma"]


def test_ppo_then_judges_each_action_by_its_own_reward():
    assert discount() == 0


@pytest.mark.parametrize("lingers", ["seen", "delay", "end", "mask", "never paid"])
def test_any_later_effect_keeps_the_whole_episode_in_view(lingers):
    assert discount(f"env.kwargs.lingers={lingers}") == 0.9


def test_so_does_a_limit():
    assert discount("env.metrics.price=mean", "trainer.constraints.price.max=1") == 0.9
