"""What a step costs as the buffer, the run, the envs and the threads grow."""

import statistics
from pathlib import Path

from benchmarks import jobs, speed
from benchmarks.workloads import WORKLOADS

REPEATS = 3
SMALL = [*speed.settings(WORKLOADS["dqn-small"]), "device=cpu", "trainer.snapshot_buffer=false"]


def stored(scratch: Path) -> None:
    """The smallest network, where the buffer weighs most. Warm-up fills the buffer before any step is timed."""
    print("| buffer | 100,000 stored | 1,000,000 stored | change |\n" + "| --- " * 4 + "|")
    for buffer in ("uniform", "prioritized"):
        rates: dict[int, list[float]] = {100_000: [], 1_000_000: []}
        for _ in range(REPEATS):
            for size, values in rates.items():
                words = [*SMALL, f"buffer={buffer}", f"buffer.capacity={size}", f"trainer.warmup_steps={size}"]
                values.append(jobs.steps_per_second([*words, "env.num_envs=16"], size + 1024, 24_000, scratch))
        few, many = map(statistics.median, rates.values())
        print(f"| {buffer} | {few:,.0f} | {many:,.0f} | {many / few - 1:+.0%} |", flush=True)


def memory(scratch: Path) -> None:
    """With logging, evaluations and snapshots on. The buffer is full at 100,000 steps."""
    words = [*SMALL, "buffer=prioritized", "env.num_envs=16", "trainer.update_every=16", "trainer.snapshot_buffer=true"]
    words += ["trainer.eval_episodes=2", "trainer.eval_every=50000"]
    for mark in jobs.marks(words, [200_000, 700_000, 1_200_000, 1_700_000, 2_200_000], scratch)[0]:
        print(f"{mark['steps']:,} steps: {mark['bytes'] / 1e6:.0f} MB resident", flush=True)


def envs(scratch: Path) -> None:
    _table(["dqn-small", "rainbow"], "env.num_envs", [1, 8, 64], scratch)


def threads(scratch: Path) -> None:
    _table(["dqn-small", "rainbow", "dqn-wide", "sac-wide", "pixels"], "trainer.threads", [1, 2], scratch)


def _table(names: list[str], key: str, values: list[int], scratch: Path) -> None:
    print(f"| workload | {' | '.join(f'{key}={value}' for value in values)} |\n" + "| --- " * (len(values) + 1) + "|")
    for name in names:
        work, rates = WORKLOADS[name], {value: [] for value in values}
        for _ in range(REPEATS):
            for value in values:
                words = [*speed.settings(work), "device=cpu", f"{key}={value}"]
                rates[value].append(jobs.steps_per_second(words, work.untimed_steps, work.timed_steps, scratch))
        print(f"| {name} | {' | '.join(f'{statistics.median(own):,.0f}' for own in rates.values())} |", flush=True)
