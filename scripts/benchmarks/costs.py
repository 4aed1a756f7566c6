"""What snapshots, large buffers and reports cost."""

import shutil
import subprocess
import time
from pathlib import Path

import yaml

from benchmarks import jobs


def snapshots(scratch: Path) -> None:
    """Peak memory with a 5 GB buffer, the bytes of a second snapshot, and the main job's time in snapshots."""
    words = ["agent=dqn", "preset=none", "env=benchmarks.probes:BigFrames-v0"]
    words += ["buffer.capacity=60000", "trainer.warmup_steps=60000"]
    words += ["network.hidden=[1]", "agent.batch_size=1", "compile=false", "trainer.snapshot_every=0"]
    words += ["trainer.eval_episodes=0", "trainer.total_steps=50000"]
    without = jobs.run(*words, "trainer.snapshot_buffer=false", f"run_dir={scratch / 'without'}")
    saving = jobs.run(*words, f"run_dir={scratch / 'with'}")
    loading = jobs.run(f"resume={scratch / 'with'}", "trust_code=true", "trainer.total_steps=50100")
    print(f"Peak memory: {without / 1e9:.2f} GB without saving the buffer,", end=" ")
    print(f"{saving / without - 1:+.1%} saving it, {loading / without - 1:+.1%} loading it")
    files = [path.stat() for path in max(scratch.glob("with/snapshots/step-*")).rglob("*") if path.is_file()]
    total, new = sum(file.st_size for file in files), sum(file.st_size for file in files if file.st_nlink == 1)
    print(f"100 steps later, a snapshot of {total / 1e9:.2f} GB wrote {new / 1e6:.0f} MB", flush=True)

    jobs.run(*jobs.MAIN_JOB, f"run_dir={scratch / 'main'}")
    summary = jobs.summary(scratch / "main")
    share = summary["snapshot_seconds"] / summary["train_seconds"]
    print(f"The main job: {summary['snapshot_seconds']:.2f} s in snapshots, {share:.2%} of its training time")


def atari(scratch: Path) -> None:
    """Resident memory as Pong fills the preset's buffer. A step of one frame stores as much as a step of four."""
    words = ["agent=rainbow", "env=ALE/Pong-v5", "env.atari.frame_skip=1", "trainer.warmup_steps=1000000"]
    words += ["compile=false", "trainer.snapshot_buffer=false"]
    for mark in jobs.marks(words, [1, 100_000, 1_000_000], scratch)[0]:
        print(f"{mark['steps']:,} steps stored: {mark['bytes'] / 1e9:.2f} GB resident")


def report(scratch: Path) -> None:
    """The whole command on 100 runs of 20 evaluations each: copies of one run, as 10 settings with 10 seeds."""
    words = ["agent=rainbow", "trainer.total_steps=200", "trainer.eval_every=10", "trainer.eval_episodes=1"]
    jobs.run(*words, f"run_dir={scratch / 'first'}")
    config = yaml.safe_load((scratch / "first/config.yaml").read_text())
    for number in range(100):
        copy = shutil.copytree(scratch / "first", scratch / "runs" / str(number))
        config["agent"]["n_step"], config["seed"] = 1 + number // 10, number % 10
        (copy / "config.yaml").write_text(yaml.safe_dump(config))
    start = time.perf_counter()
    jobs.run("report", str(scratch / "runs"), f"--output={scratch / 'report.html'}")
    print(f"A report on 100 runs: {time.perf_counter() - start:.1f} s")


def many(scratch: Path) -> None:
    """`rltrain list` on 1,000 runs, as 100 settings with 10 seeds, and the check of a sweep of 1,000 seeds."""
    words = ["agent=rainbow", "trainer.total_steps=16", "trainer.eval_episodes=1"]
    jobs.run(*words, f"run_dir={scratch / 'first'}")
    config = yaml.safe_load((scratch / "first/config.yaml").read_text())
    for number in range(1000):
        (copy := scratch / "runs" / str(number)).mkdir(parents=True)
        shutil.copy(scratch / "first/summary.json", copy)
        config["agent"]["n_step"], config["seed"] = 1 + number // 10, number % 10
        (copy / "config.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    start = time.perf_counter()
    jobs.run("list", str(scratch / "runs"))
    print(f"A list of 1,000 runs: {time.perf_counter() - start:.1f} s")

    start = time.perf_counter()
    sweep = [*jobs.COMMAND, "-m", *words, "seed=range(1000)", f"run_dir={scratch / 'sweep'}"]
    with subprocess.Popen(sweep, stdout=subprocess.PIPE, text=True) as job:
        next(line for line in job.stdout if line.startswith("1000 jobs"))
        print(f"Checking a sweep of 1,000 seeds: {time.perf_counter() - start:.1f} s")
        job.kill()
