"""Tiny tasks with limits, whose best policies and prices are known."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

STEPS = 10


class Offers(gym.Env):
    """Each step offers a job that pays x, which is uniform in [0, 1], and uses one unit.

    With 3 units for 10 steps, it is best to take the jobs over 0.7. That earns 2.55, and a unit's price is 0.7.
    """

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, told="each step", pay=1.0, unit=1.0):
        self.told, self.pay, self.unit = told, pay, unit

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.used = 0, 0.0
        return self.offer(), {}

    def offer(self):
        self.x = self.np_random.random()
        return np.float32([self.x])

    def outcome(self, action):
        return self.x * action, float(action)

    def step(self, action):
        reward, used = self.outcome(action)
        self.time += 1
        self.used += used * self.unit
        ends = self.time == STEPS
        total = {"used": self.used} if ends or self.told == "so far" else {}
        info = {"used": used * self.unit, "spare": 1 - used} if self.told == "each step" else total
        return self.offer(), self.pay * reward, ends, False, info


class Throttle(Offers):
    """A throttle of a, from 0 to 2, pays a - a * a / 4 and uses a.

    With 6 units for 10 steps, the best is 0.6 throughout. That earns 5.1, and a unit's price is 0.7.
    """

    action_space = spaces.Box(0, 2, (1,))

    def outcome(self, action):
        amount = float(action[0])
        return amount - amount**2 / 4, amount


class Tank(gym.Env):
    """The flow must keep the level from 0 to 3. It pays to have a flow of 0.5, or as near to that as is allowed."""

    def __init__(self, source="method", form="flat", fault=None, dtype="float32", unbounded=False):
        self.source, self.form, self.fault = source, form, fault
        reach = np.inf if unbounded else 2
        flow = spaces.Box(-reach, reach, (2,), np.dtype(dtype))
        self.action_space = {
            "flat": flow,
            "dict": spaces.Dict(mode=spaces.Discrete(2), flow=flow),
            "tuple": spaces.Tuple([spaces.Discrete(2), flow]),
        }[form]
        self.observation_space = level = spaces.Box(0, 3, (1,))
        if source == "observation":
            pair = spaces.Box(-np.inf, np.inf, (2, 2), np.float64)
            self.observation_space = spaces.Dict(level=level, action_bounds=pair)
        if source == "method":
            self.action_bounds = self.nested

    def allowed(self):
        """The second element has equal bounds."""
        pair = np.array([[-self.level, 1], [3 - self.level, 1]])
        if self.fault and self.time == 3:
            pair[0, 0] = {"missing": np.nan, "crossed": 3.5 - self.level}[self.fault]
        return pair

    def nested(self):
        low, high = self.allowed()
        return {"flat": (low, high), "dict": {"flow": (low, high)}, "tuple": ((None, low), (None, high))}[self.form]

    def observe(self):
        level = np.float32([self.level])
        seen = {"level": level, "action_bounds": self.allowed()} if self.source == "observation" else level
        return seen, {"action_bounds": self.nested()} if self.source == "info" else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.level = 0, self.np_random.uniform(0, 3)
        return self.observe()

    def step(self, action):
        flow = action if self.form == "flat" else action["flow" if self.form == "dict" else 1]
        low, high = self.allowed()
        assert self.action_space.contains(action)
        assert ((low <= flow) & (flow <= high)).all(), (low, flow, high)
        self.time += 1
        self.level = self.np_random.uniform(0, 3)
        observation, info = self.observe()
        return observation, -((float(flow[0]) - 0.5) ** 2), self.time == STEPS, False, info


def tanks(num_envs, mode="NextStep", **kwargs):
    return gym.vector.SyncVectorEnv([lambda: Tank(**kwargs)] * num_envs, autoreset_mode=mode)


def offers(num_envs, mode="NextStep", **kwargs):
    return gym.vector.SyncVectorEnv([lambda: Offers(**kwargs)] * num_envs, autoreset_mode=mode)


def take_all(observation):
    return 1
