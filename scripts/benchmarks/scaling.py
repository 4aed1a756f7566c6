"""What more processes gain."""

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
    seconds = []
    for count in (1, 2):
        start = time.perf_counter()
        launcher = [
            "hydra/launcher=joblib",
            f"hydra.launcher.n_jobs={count}",
            f"hydra.sweep.dir={scratch / str(count)}",
        ]
        jobs.run("-m", *SMALL_DQN, "trainer.total_steps=200000", "seed=1,2", *launcher)
        seconds.append(time.perf_counter() - start)
    print(f"{seconds[0]:.0f} s with 1 joblib job at a time, {seconds[1]:.0f} s with 2: {seconds[0] / seconds[1]:.2f}x")
