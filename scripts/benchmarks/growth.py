"""What a step costs as the buffer, the run, the envs and the threads grow."""

import contextlib
import os
import statistics
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks import jobs, page, speed
from benchmarks.workloads import WORKLOADS

REPEATS = 3
SMALL = [*speed.settings(WORKLOADS["dqn-small"]), "device=cpu", "trainer.snapshot_buffer=false"]


def stored(scratch: Path) -> None:
    """The smallest network, where the buffer weighs most. Warm-up fills the buffer before any step is timed."""

    def row(buffer: str) -> list[str]:
        rates: dict[int, list[float]] = {100_000: [], 1_000_000: []}
        for _ in range(REPEATS):
            for size, values in rates.items():
                words = [*SMALL, f"buffer={buffer}", f"buffer.capacity={size}", f"trainer.warmup_steps={size}"]
                values.append(jobs.steps_per_second([*words, "env.num_envs=16"], size + 1024, 24_000, scratch))
        few, many = map(statistics.median, rates.values())
        return [buffer, *_relative([few, many])]

    header = ["`dqn-small`, with 16 envs", "100,000 steps stored", "1,000,000"]
    page.table("stored", header, map(row, ("uniform", "prioritized")))


def memory(scratch: Path) -> None:
    """With logging, evaluations and snapshots on. The buffer is full at 100,000 steps."""
    words = [*SMALL, "buffer=prioritized", "env.num_envs=16", "trainer.update_every=16", "trainer.snapshot_buffer=true"]
    words += ["trainer.eval_episodes=2", "trainer.eval_every=50000"]
    marks = jobs.marks(words, [200_000, 700_000, 1_200_000, 1_700_000, 2_200_000], scratch)[0]
    rows = ([f"{mark['steps']:,}", f"{mark['bytes'] / 1e6:.0f}"] for mark in marks)
    page.table("memory", ["steps", "resident MB"], rows)


def envs(scratch: Path) -> None:
    _table("envs", ["dqn-small", "rainbow"], "env.num_envs", [1, 8, 64], scratch)


def vector(scratch: Path) -> None:
    """With the rollout's steps for each env and the batch size unchanged, so that the work for each step is too."""
    work = WORKLOADS["vector"]
    found: dict[int, list[tuple[float, float]]] = {256: [], 1024: [], 4096: []}
    for _ in range(REPEATS):
        for count, own in found.items():
            words = [*speed.settings(work._replace(envs=count)), "device=cpu", "trainer.threads=1"]
            rollout = count * work.rollout_steps
            (first, last), _ = jobs.marks(words, [rollout + 1, rollout + work.timed_steps + 1], scratch)
            own.append(((last["steps"] - first["steps"]) / (last["seconds"] - first["seconds"]), last["bytes"]))
    rates, sizes = zip(*(map(statistics.median, zip(*own, strict=True)) for own in found.values()), strict=True)
    rows = [["speed", *_relative(rates)], ["resident MB", *(f"{x / 1e6:.0f}" for x in sizes)]]
    page.table("vector", ["`vector`, by `env.num_envs`", *(f"{count:,}" for count in found)], rows)


def threads(scratch: Path) -> None:
    _table("threads", ["rainbow", "dqn-wide", "sac-wide", "pixels"], "trainer.threads", [1, 2], scratch)


def busy(scratch: Path) -> None:
    """With a spinning process for each core. Only on images does `auto` take a second thread."""
    spin = [sys.executable, "-c", "while True: pass"]
    with contextlib.ExitStack() as stack:
        for _ in os.sched_getaffinity(0):
            stack.callback(stack.enter_context(subprocess.Popen(spin)).kill)
        _table("busy", ["pixels"], "trainer.threads", [1, "auto"], scratch)


def _table(title: str, names: list[str], key: str, values: list[int | str], scratch: Path) -> None:
    def row(name: str) -> list[str]:
        work, rates = WORKLOADS[name], {value: [] for value in values}
        for _ in range(REPEATS):
            for value in values:
                words = [*speed.settings(work), "device=cpu", f"{key}={value}"]
                rates[value].append(jobs.steps_per_second(words, work.untimed_steps, work.timed_steps, scratch))
        return [f"`{name}`", *_relative([statistics.median(own) for own in rates.values()])]

    page.table(title, [f"`{key}`", *map(str, values)], map(row, names))


def _relative(rates: Sequence[float]) -> list[str]:
    return [f"{rate / rates[0]:.2f}" for rate in rates]
