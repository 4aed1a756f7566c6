"""The time to a good LunarLander agent, beside Stable-Baselines3 with RL Zoo's settings."""

import math
import os
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks import jobs, peer_envs

GOAL, SEEDS = 200, (1, 2, 3)
AT_ONCE = 2  # Every library's runs share the machine in the same way.


def compare(scratch: Path) -> None:
    python = peer_envs.install("sb3")
    with jobs.cold_cache(scratch):
        start = time.perf_counter()
        ours(scratch / "cold", SEEDS[0])
        print(f"The first run's whole command, with a cold cache: {time.perf_counter() - start:.0f} s", flush=True)
        with ThreadPoolExecutor(min(AT_ONCE, len(os.sched_getaffinity(0)))) as pool:
            own = report("rltrain", list(pool.map(partial(ours, scratch / "warm"), SEEDS)))
            ppo = [pool.submit(theirs, python, "ppo", seed) for seed in SEEDS]
            dqn = [pool.submit(theirs, python, "dqn", seed) for seed in SEEDS]
            quicker = min(
                report(f"SB3 {name}", [run.result() for run in runs]) for name, runs in (("PPO", ppo), ("DQN", dqn))
            )
    print(f"rltrain needs {own / quicker:.3f} of the quicker peer's training time")


def ours(folder: Path, seed: int) -> tuple[float, float]:
    """The steps and training seconds at the first evaluation that reaches the goal."""
    run_dir = folder / str(seed)
    jobs.run(*jobs.MAIN_JOB, f"seed={seed}", "device=cpu", f"trainer.stop_at_return={GOAL}", f"run_dir={run_dir}")
    summary = jobs.summary(run_dir)
    return (summary["steps"], summary["train_seconds"]) if summary["return_mean"] >= GOAL else (math.inf, math.inf)


def theirs(python: Path, algorithm: str, seed: int) -> tuple[float, float]:
    steps, seconds = peer_envs.figures(python, "peer_learning", algorithm, str(seed))
    return steps, seconds


def report(name: str, results: list[tuple[float, float]]) -> float:
    median = statistics.median(seconds for _, seconds in results)
    each = ["never" if math.isinf(steps) else f"{seconds:.0f} s ({steps:,.0f} steps)" for steps, seconds in results]
    print(f"| {name} | {', '.join(each)} | {'never' if math.isinf(median) else f'{median:.0f} s'} |", flush=True)
    return median
