"""One small task, written in the many ways that people write envs. Perfect play scores 10."""

import ctypes
import importlib
import os
import random
import sys
import time
from pathlib import Path
from typing import ClassVar

import gymnasium as gym
import numpy as np
from gymnasium import spaces


def torch():
    """Only on first use, so that workers start quickly."""
    return importlib.import_module("torch")


class Lamps(gym.Env):
    """One of three lamps is lit, and naming it pays 1. An episode has ten steps."""

    observation_space = spaces.Box(0, 1, (3,), np.float32)
    action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        self.lit = self.pick()
        return self.show(), {}

    def step(self, action):
        reward = self.reward(action)
        self.age += 1
        self.lit = self.pick()
        return self.show(), reward, self.age == 10, False, {}

    def pick(self):
        return int(self.np_random.integers(3))

    def show(self):
        return np.float32(np.arange(3) == self.lit)

    def reward(self, action):
        return float(action == self.lit)


class Drawing(Lamps):
    """It picks the lamp by `source`, from the age `after` on. With `reseed`, its reset seeds that source."""

    dice = spaces.Dict(a=spaces.Discrete(3))

    def __init__(self, source, after=0, reseed=False):
        self.source, self.after, self.reseed = source, after, reseed

    def reset(self, *, seed=None, options=None):
        if self.reseed:
            for seeder in (np.random.seed, random.seed, torch().manual_seed, self.dice.seed):
                seeder(seed)
        return super().reset(seed=seed)

    def pick(self):
        if self.age < self.after:
            return super().pick()
        return {
            "numpy": lambda: int(np.random.randint(3)),
            "normal": lambda: int(np.clip(np.random.normal(1.5), 0, 2)),
            "random": lambda: random.randrange(3),
            "torch": lambda: int(torch().randint(3, ())),
            "space": lambda: int(self.dice.sample()["a"]),
            "new_space": lambda: int(spaces.Discrete(3).sample()),
            "unseeded": lambda: int(np.random.default_rng().integers(3)),
        }[self.source]()


class Saving(Drawing):
    def state_dict(self):
        return {"age": self.age, "lit": self.lit}

    def load_state_dict(self, state):
        vars(self).update(state)


class Wired(Lamps):
    """Its constructor decides which action belongs to which lamp."""

    def __init__(self):
        self.wiring = np.random.permutation(3)
        self.marks = [
            random.random(),
            torch().rand(()).item(),
            self.np_random.random(),
            self.observation_space.sample()[0],
        ]

    def reward(self, action):
        return float(action == self.wiring[self.lit])


class Showing(Lamps):
    """From its step number `at`, it shows `value` as the second element."""

    def __init__(self, dtype, value, at=0):
        self.observation_space = spaces.Box(0, 100, (3,), dtype)
        self.value, self.left = value, at

    def show(self):
        self.left -= 1
        return np.array([self.lit, self.value if self.left < 0 else 0, 0])


class Broken(Lamps):
    def __init__(self, how):
        self.how = how
        if how == "no_seed":
            self.reset = lambda: Lamps.reset(self)
        if how == "constructor":
            self.size = {}["size"]
        if how == "package":
            import no_such_simulator  # noqa: F401

    def reset(self, *, seed=None, options=None):
        result = super().reset(seed=seed)
        return result[0] if self.how == "bare_reset" else result

    def step(self, action):
        observation, reward, done, _, info = super().step(action)
        if self.how == "four_values":
            return observation, reward, done, info
        return observation, {"vector": np.ones(2), "none": None}.get(self.how, reward), done, False, info


class Exclusive(Lamps):
    open_copies = 0

    def __init__(self):
        if Exclusive.open_copies:
            raise ConnectionError("the licence is taken")
        Exclusive.open_copies += 1

    def close(self):
        Exclusive.open_copies -= 1


class OneWorld(Lamps):
    world: ClassVar = {}
    lit = property(lambda self: self.world["lit"], lambda self, lit: self.world.update(lit=lit))


class Remembering(Lamps):
    episodes = 0

    def reset(self, *, seed=None, options=None):
        self.episodes += 1
        return super().reset(seed=seed)

    def reward(self, action):
        return float(self.episodes)


class Failing(Lamps):
    """A copy fails at its step or reset number `at`, while there is no file named `mended`."""

    def __init__(self, how="raise", at=25, where="step", only_evaluation=False):
        self.how, self.at, self.where, self.calls = how, at, where, 0
        self.armed = not only_evaluation or any(Path().glob("*/episodes.csv"))

    def reset(self, *, seed=None, options=None):
        self.count("reset")
        return super().reset(seed=seed)

    def step(self, action):
        self.count("step")
        return super().step(action)

    def close(self):
        self.count("close")

    def count(self, where):
        self.calls += where == self.where
        if where == self.where and self.calls == self.at and self.armed and not Path("mended").exists():
            if self.how == "exit":
                sys.exit(0)
            if self.how == "segfault":
                ctypes.string_at(0)
            if self.how == "hang":
                time.sleep(1000)
            if self.how == "slow":
                os.kill(os.getpid(), 15)
                return time.sleep(2)
            raise RuntimeError("the solver diverged")


class Endless(Lamps):
    def __init__(self, side):
        setattr(self, f"{side}_space", spaces.Discrete(2**32))


def normalized(wrapper):
    return getattr(gym.wrappers, wrapper)(Lamps())
