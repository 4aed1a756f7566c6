"""The time to a good LunarLander agent, beside Stable-Baselines3 with RL Zoo's settings."""

import math
import os
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks import jobs, page, peer_envs

GOAL, SEEDS = 200, (1, 2, 3)
AT_ONCE = 2  # Every library's runs share the machine in the same way.


def compare(scratch: Path) -> None:
    python = peer_envs.install("sb3")
    with jobs.cold_cache(scratch):
        start = time.perf_counter()
        ours(scratch / "cold", SEEDS[0])
        print(f"The first run's whole command, with a cold cache: {time.perf_counter() - start:.0f} s", flush=True)
        with ThreadPoolExecutor(min(AT_ONCE, len(os.sched_getaffinity(0)))) as pool:
            found = {"the main job": list(pool.map(partial(ours, scratch / "warm"), SEEDS))}
            peers = {name: pool.map(partial(theirs, python, name), SEEDS) for name in ("ppo", "dqn")}
            found |= {f"SB3's {name.upper()}": list(results) for name, results in peers.items()}
    page.table("learning", ["agent", "time for each seed", "median"], (row(*pair) for pair in found.items()))
    own, *others = map(median_seconds, found.values())
    print(f"rltrain needs {own / min(others):.3f} of the quicker peer's training time")


def ours(folder: Path, seed: int) -> tuple[float, float]:
    """The steps and training seconds at the first evaluation that reaches the goal."""
    run_dir = folder / str(seed)
    jobs.run(*jobs.MAIN_JOB, f"seed={seed}", "device=cpu", f"trainer.stop_at_return={GOAL}", f"run_dir={run_dir}")
    summary = jobs.summary(run_dir)
    return (summary["steps"], summary["train_seconds"]) if summary["return_mean"] >= GOAL else (math.inf, math.inf)


def theirs(python: Path, algorithm: str, seed: int) -> tuple[float, float]:
    steps, seconds = peer_envs.figures(python, "peer_learning", algorithm, str(seed))
    return steps, seconds


def median_seconds(results: list[tuple[float, float]]) -> float:
    return statistics.median(seconds for _, seconds in results)


def row(name: str, results: list[tuple[float, float]]) -> list[str]:
    median = median_seconds(results)
    each = ["never" if math.isinf(steps) else f"{seconds:.0f} s ({steps:,.0f} steps)" for steps, seconds in results]
    return [name, ", ".join(each), "never" if math.isinf(median) else f"{median:.0f} s"]
