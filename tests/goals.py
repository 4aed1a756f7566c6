"""A goal env, with each of the faults that a user's may have."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Line(gym.Env):
    """Walk to a place between -4 and 4. With `amounts`, the action is a Box. Only the time limit ends an episode."""

    def __init__(self, fault=None, amounts=False):
        self.fault, self.steps = fault, 0
        place = spaces.Box(-4, 4, (1,))
        desired = spaces.Box(-4, 4, (2,)) if fault == "other_space" else place
        self.observation_space = spaces.Dict(observation=place, achieved_goal=place, desired_goal=desired)
        self.action_space = spaces.Box(-1, 1, (1,)) if amounts else spaces.Discrete(3, start=-1)
        if fault != "absent":
            self.compute_reward = self.reward

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.goal = self.np_random.integers(-4, 5, (2, 1)).astype(np.float32)
        self.time = 0
        return self.observe(), {}

    def step(self, action):
        self.place = np.clip(self.place + action, -4, 4).astype(np.float32)
        self.time += 1
        self.steps += 1
        info = {"is_success": bool(abs(self.place - self.goal)[0] < 0.5), "cost": 0.25}
        reward = self.reward(self.place, self.goal, info) + (self.fault == "disagrees" or self.is_late)
        return self.observe(), float(reward), False, self.time == 10, info

    @property
    def is_late(self):
        return self.fault == "disagrees_later" and self.steps > 300

    def reward(self, achieved, desired, info):
        if self.fault == "raises_on_batches":
            return -1.0 if abs(achieved - desired).item() >= 0.5 else 0.0
        if self.fault == "mixes_batches":
            return -1.0 * (np.linalg.norm(achieved - desired) >= 0.5) * np.ones(np.shape(achieved)[:-1])
        if self.fault == "own_goal":
            achieved, desired = self.place, self.goal
        missed = -1.0 * (np.abs(achieved - desired)[..., 0] >= 0.5)
        if self.fault == "reads_info":
            return missed - info["cost"]
        return missed - info.get("cost", 0) if self.fault == "gets_info" else missed

    def observe(self):
        desired = np.tile(self.goal, 1 + (self.fault == "other_space"))
        return {"observation": self.place.copy(), "achieved_goal": self.place.copy(), "desired_goal": desired}
