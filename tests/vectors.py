"""Vector envs whose every transition can be checked."""

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv


class Counting(gym.Env):
    """It observes its episode's length and the steps so far, and pays that count. Even lengths are truncations."""

    observation_space = gym.spaces.Box(0, 9, (2,))
    action_space = gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.length, self.steps = int(self.np_random.integers(2, 6)), 0
        return self.observe(), {"action_mask": self.mask(), "cost": 100}

    def step(self, action):
        assert self.mask()[action]
        self.steps += 1
        over = self.steps == self.length
        info = {"action_mask": self.mask(), "cost": 2, "is_success": over, "nested": {"steps": self.steps}}
        return self.observe(), self.steps, over and self.length % 2 == 1, over and self.length % 2 == 0, info

    def observe(self):
        return np.array([self.length, self.steps], np.float32)

    def mask(self):
        return np.arange(3) != self.steps % 3

    def state_dict(self):
        return {"length": self.length, "steps": self.steps}

    def load_state_dict(self, state):
        vars(self).update(state)


def counting(num_envs, mode="NextStep"):
    return SyncVectorEnv([Counting] * num_envs, copy=False, autoreset_mode=AutoresetMode(mode))


class Arms(VectorEnv):
    """Three steps an episode, each of which pays 1 for naming the sign that it shows. It draws on `np.random`."""

    single_observation_space = gym.spaces.Dict({"sign": gym.spaces.Discrete(2, start=4)})
    single_action_space = gym.spaces.Discrete(2, start=4)

    def __init__(self, num_envs, fault=None):
        self.num_envs, self.fault = num_envs, fault

    def reset(self, *, seed=None, options=None):
        self.age = np.arange(self.num_envs) % 3
        self.calls = 0
        return self.observe(), {}

    def step(self, actions):
        self.calls += 1
        if self.fault == "raise" and self.calls == 20:
            raise RuntimeError("the line went dead")
        idle = self.age == 3
        reward = (actions == self.sign) & ~idle
        self.age = np.where(idle, 0, self.age + 1)
        over = self.age == 3
        if self.fault == "hasty":
            self.age[over], reward = 0, reward + 1
        return self.observe(), reward, over, np.zeros_like(over), {}

    def observe(self):
        self.sign = np.random.randint(4, 6, self.num_envs)
        return {"sign": self.sign + (self.fault == "category" and self.calls == 9) * 2}


class SavedArms(Arms):
    def state_dict(self):
        return {"age": self.age, "sign": self.sign}

    def load_state_dict(self, state):
        vars(self).update(state)


gym.register("OnlyArms-v0", vector_entry_point=SavedArms)
