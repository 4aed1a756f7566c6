"""What more processes gain."""

import tempfile
import time
from pathlib import Path

from benchmarks import jobs

SMALL_DQN = ["agent=dqn", "preset=none", "network.hidden=[64,64]", "compile=true", "device=cpu"]


def actors(scratch: Path) -> None:
    """An env that sleeps 5 ms a step with 1 and 8 actors, then a fast env, where the learner is the limit."""
    slow = [*SMALL_DQN, "env=benchmarks.probes:SlowCartPole-v0", "trainer.update_every=4"]
    one = jobs.steps_per_second([*slow, "trainer.actors=1"], 1200, 1500, scratch)
    eight = jobs.steps_per_second([*slow, "trainer.actors=8"], 6000, 12_000, scratch)
    print(f"5 ms a step: {one:,.0f} steps/s with 1 actor, {eight:,.0f} with 8: {eight / one:.1f}x", flush=True)
    for name, words in {"dqn 64x64": SMALL_DQN, "the rainbow preset": ["agent=rainbow", "env=LunarLander-v3"]}.items():
        rate = jobs.steps_per_second(
            [*words, "compile=true", "trainer.actors=1", "env.num_envs=8"], 2000, 10_000, scratch
        )
        print(f"The learner's limit, {name}: {rate:,.0f} steps/s")


def sweep(scratch: Path) -> None:
    """The wall time of the whole command, for two jobs one after the other and side by side."""
    jobs.run(*SMALL_DQN, "trainer.total_steps=10", f"run_dir={scratch / 'compiling'}")
    for steps in (100_000, 200_000):
        one, two = (_sweep_seconds(steps, count, scratch) for count in (1, 2))
        print(f"{steps:,} steps: {one:.0f} s with 1 job at a time, {two:.0f} s with 2: {one / two:.2f}x", flush=True)


def _sweep_seconds(steps: int, at_once: int, scratch: Path) -> float:
    words = ["-m", *SMALL_DQN, f"trainer.total_steps={steps}", "seed=1,2", "hydra/launcher=joblib"]
    start = time.perf_counter()
    jobs.run(*words, f"hydra.launcher.n_jobs={at_once}", f"hydra.sweep.dir={tempfile.mkdtemp(dir=scratch)}")
    return time.perf_counter() - start
