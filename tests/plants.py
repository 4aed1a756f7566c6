"""Small envs with names, whose good policies are known."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Heater(gym.Env):
    """It pays 1 for heating just when it is cold. A reset's options may fix the temperature."""

    observation_space = spaces.Box(-50, 50, (2,))
    action_space = spaces.Discrete(2)

    def __init__(self, names=("inside", "noise"), ends="terminated", fault=False):
        self.metadata = {"observation_names": list(names), "action_names": ["idle", "heat"]}
        self.ends, self.fault = ends, fault

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.fixed = 0, (options or {}).get("inside")
        return self.see(), {}

    def see(self):
        self.inside = self.np_random.uniform(10, 30) if self.fixed is None else self.fixed
        return np.float32([self.inside, np.nan if self.fault and self.time else self.np_random.normal()])

    def step(self, action):
        reward, self.time = float(action == (self.inside < 20)), self.time + 1
        ends = self.time == 4
        info = {"used": int(action), "reward": 7, "note": "=1+1", "fans": np.array([1, 2]), "room": {"door": True}}
        return self.see(), reward, ends and self.ends == "terminated", ends and self.ends != "terminated", info


class Haystack(gym.Env):
    """Of 80 inputs, only those at 17 and 62 say what the action should be."""

    observation_space = spaces.Box(-1, 1, (80,))
    action_space = spaces.Box(-2, 2, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.see(), {}

    def see(self):
        self.seen = self.np_random.uniform(-1, 1, 80).astype(np.float32)
        return self.seen

    def step(self, action):
        reward, self.time = -abs(float(action[0] - needles(self.seen)[0])), self.time + 1
        return self.see(), reward, self.time == 10, False, {}


class Bonus(gym.Wrapper):
    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return observation, reward + 1, *rest


class Flipped(gym.Wrapper):
    def step(self, action):
        return self.env.step(1 - action)


def needles(observation):
    return np.float32([observation[17] + 0.5 * observation[62]])


def thermostat(observation):
    return int(observation[0] < 20)


def oracle(observation, plant):
    return int(plant.inside < 20)


def keyword_oracle(observation, gain=1, env=None):
    return int(env.inside < 20) * gain


def always(observation, gain=1):
    return gain
