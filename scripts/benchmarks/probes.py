"""Callbacks that measure a run from inside, and envs for the benchmarks."""

import json
import os
import time
from typing import Any

import gymnasium as gym
from gymnasium.envs.classic_control import CartPoleEnv
from torch.utils.flop_counter import FlopCounterMode


class Stopwatch:
    """Writes to marks.json the steps, seconds and resident bytes at the first step at or past each of `steps`."""

    def __init__(self, steps: list[int]) -> None:
        self.waiting, self.marks = list(steps), []

    def on_step(self, run: Any) -> None:
        if self.waiting and run.steps >= self.waiting[0]:
            del self.waiting[0]
            with open("/proc/self/statm") as file:  # noqa: PTH123
                resident = int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
            self.marks.append({"steps": run.steps, "seconds": time.perf_counter(), "bytes": resident})
            (run.run_dir / "marks.json").write_text(json.dumps(self.marks))


class FlopCounter:
    """Writes to flops.json the floating-point operations per step, between two steps of an eager run."""

    def __init__(self, first: int, last: int) -> None:
        self.first, self.last, self.started_at = first, last, 0
        self.counter = FlopCounterMode(display=False)

    def on_step(self, run: Any) -> None:
        if not self.started_at and run.steps >= self.first:
            self.started_at = run.steps
            self.counter.__enter__()
        elif run.steps >= self.last:
            self.counter.__exit__(None, None, None)
            flops = self.counter.get_total_flops() / (run.steps - self.started_at)
            (run.run_dir / "flops.json").write_text(json.dumps(flops))


class SlowCartPole(CartPoleEnv):
    def step(self, action: Any) -> Any:
        time.sleep(0.005)
        return super().step(action)


class BigFrames(gym.Env):
    """Random observations of 100 kB, to fill a large buffer quickly."""

    observation_space, action_space = gym.spaces.Box(0, 255, (100_000,), "uint8"), gym.spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.frame = self.np_random.integers(0, 256, 100_000, "uint8")
        return self.frame.copy(), {}

    def step(self, action: Any) -> Any:
        self.frame[:8] = self.np_random.integers(0, 256, 8)
        return self.frame.copy(), 0.0, False, False, {}


gym.register("SlowCartPole-v0", SlowCartPole, max_episode_steps=500)
gym.register("BigFrames-v0", BigFrames, max_episode_steps=100)
