"""An env, a wrapper, an encoder, a callback and an agent of your own. See ../your-own-problem.md."""

import gymnasium as gym
import numpy as np
from torch import nn

import rltrain
from rltrain.agents import DQN


class Corridor(gym.Env):
    """Walk to the goal, which is at one end or the other."""

    def __init__(self, length=5):
        self.length = length
        self.action_space = gym.spaces.Discrete(2)
        self.observation_space = gym.spaces.Dict(place=gym.spaces.Box(0, 1, (1,)), goal=gym.spaces.Discrete(2))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)  # Draw only on self.np_random, and resuming is exact.
        self.place, self.goal = self.length // 2, int(self.np_random.integers(2))
        return self.observe(), {}

    def step(self, action):
        self.place += 1 if action else -1
        arrived = self.place == self.goal * (self.length - 1)
        return self.observe(), float(arrived), arrived, False, {}

    def action_masks(self):
        return np.array([self.place > 0, self.place < self.length - 1])

    def observe(self):
        return {"place": np.array([self.place / (self.length - 1)], np.float32), "goal": self.goal}


gym.register("Corridor-v0", Corridor, max_episode_steps=20)


class StepCost(gym.RewardWrapper):
    def __init__(self, env, cost):
        super().__init__(env)
        self.cost = cost

    def reward(self, reward):
        return reward - self.cost


class Embedding(nn.Sequential):
    def __init__(self, shape, width):
        super().__init__(nn.Linear(shape[0], width), nn.Tanh())


class StopWhenAllArrive(rltrain.Callback):
    def on_evaluation(self, run):
        if min(run.returns) > 0.5:
            run.stop()


class WatchedDQN(DQN):
    def improve(self, batch, clock):
        update = super().improve(batch, clock)
        update.metrics["largest_error"] = float(update.errors.max())
        return update
