"""What loading logged data costs."""

import time
from pathlib import Path

import numpy as np
from gymnasium.spaces import Box

import rltrain
from benchmarks import jobs, page

STEPS = 1_000_000
SHAPES = [(17, 6, 1000), (4, 1, 100)]  # The numbers in an observation and in an action, and an episode's steps.


def data(scratch: Path) -> None:
    """Each figure is the difference from a run on a single episode."""
    header = ["1,000,000 steps, with", "MB on disk", "seconds to load", "MB more at the peak"]
    page.table("data", header, (_row(scratch, *shape) for shape in SHAPES))


def _row(scratch: Path, seen: int, amounts: int, length: int) -> list[str]:
    rng = np.random.default_rng(0)
    episode = {"observations": rng.random((length + 1, seen)), "actions": rng.random((length, amounts))}
    episode["rewards"] = rng.random(length)
    costs = []
    for count in (1, 1, STEPS // length):  # The first run only warms the caches.
        path = scratch / f"{length}-{len(costs)}"
        rltrain.write_data(path, [episode] * count, Box(0, 1, (seen,)), Box(0, 1, (amounts,)))
        start = time.perf_counter()
        peak = jobs.run("agent=bc", f"data.path={path}", "trainer.total_steps=1", f"run_dir={path}-run")
        costs.append((time.perf_counter() - start, peak))
    seconds, grown = np.subtract(costs[2], costs[1])
    size = sum(file.stat().st_size for file in (path / "data").iterdir())
    shape = f"{seen} + {amounts} numbers a step, in episodes of {length:,}"
    return [shape, f"{size / 1e6:.0f}", f"{seconds:.1f}", f"{grown / 1e6:.0f}"]
