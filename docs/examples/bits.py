"""A goal env with a rare reward: flip one bit at a time until they all match a pattern. Try `rltrain env=bits:Bits`."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Bits(gym.Env):
    def __init__(self, size=12):
        self.size = size
        pattern = spaces.MultiBinary(size)
        self.observation_space = spaces.Dict(observation=pattern, achieved_goal=pattern, desired_goal=pattern)
        self.action_space = spaces.Discrete(size)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bits, self.goal = self.np_random.integers(0, 2, (2, self.size), np.int8)
        self.flips = 0
        return self.observe(), {}

    def step(self, action):
        self.bits[action] ^= 1
        self.flips += 1
        reward = float(self.compute_reward(self.bits, self.goal, {}))
        reached = bool(self.compute_terminated(self.bits, self.goal, {}))
        return self.observe(), reward, reached, self.flips == self.size, {"is_success": reached}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return self.compute_terminated(achieved_goal, desired_goal, info) - 1.0

    def compute_terminated(self, achieved_goal, desired_goal, info):
        return np.all(achieved_goal == desired_goal, axis=-1)  # With axis=-1, it takes one pair or a batch.

    def observe(self):
        return {"observation": self.bits.copy(), "achieved_goal": self.bits.copy(), "desired_goal": self.goal.copy()}
