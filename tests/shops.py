"""An env with measures of its own, and rules for it whose scores can be worked out by hand."""

import gymnasium as gym
import numpy as np


class Shop(gym.Env):
    """Four days, on each of which it can sell one item at `price`. It succeeds if it sells its random quota."""

    observation_space = gym.spaces.Box(0, 4, (2,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, price=1.0, days=4, names=0):
        self.price, self.days, self.names = price, days, names

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day, self.sold, self.quota = 0, 0, int(self.np_random.integers(5))
        return self.see(), {}

    def see(self):
        return np.float32([self.day % 5, self.quota])

    def step(self, action):
        self.day += 1
        self.sold += action
        info = {"sale": action, "note": "text", "grid": np.zeros(3), "broken": np.nan}
        if self.day == self.days:
            info |= {"is_success": np.bool_(self.sold >= self.quota), "sold": self.sold, "stock": {"price": self.price}}
            info |= {"=odd,": np.float32([7])} if self.quota % 2 else {}
            info |= {f"extra{i}": i for i in range(self.names)}
        return self.see(), self.price * action, self.day == self.days, False, info


class Bonus(gym.RewardWrapper):
    def reward(self, reward):
        return reward + 100


def dear():
    return Shop(price=100)


def always(observation):
    return 1


def never(observation):
    return 0


def lost(observation):
    return observation["day"]


def illegal(observation):
    return 2
