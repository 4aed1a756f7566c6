"""Running the rltrain command for a benchmark."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

COMMAND = [sys.executable, "-m", "rltrain"]
MAIN_JOB = ["agent=rainbow", "env=LunarLander-v2"]


def pin_to_one_core() -> None:
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])


@contextlib.contextmanager
def cold_cache(scratch: Path) -> Iterator[None]:
    """Jobs started inside find rltrain's and Numba's caches as on a new machine."""
    folder = tempfile.mkdtemp(dir=scratch)
    with mock.patch.dict(
        os.environ, RLTRAIN_CACHE_DIR=f"{folder}/cache", NUMBA_CACHE_DIR=f"{folder}/numba", TMPDIR=folder
    ):
        yield


def run(*words: str) -> int:
    """Gives the job's peak resident bytes."""
    job = subprocess.Popen([*COMMAND, *words], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(job.pid, 0)
    job.returncode = os.waitstatus_to_exitcode(status)
    if job.returncode:
        sys.exit(f"rltrain {' '.join(words)} ended with status {job.returncode}")
    return usage.ru_maxrss * 1024


def until_training(words: list[str], scratch: Path) -> tuple[float, str]:
    """The seconds from the command to its start-up panel, which the first step follows, and the backend it names."""
    start, command = time.perf_counter(), [*COMMAND, *words, f"run_dir={tempfile.mkdtemp(dir=scratch)}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as job:
        backend = next(line for line in job.stdout if line.startswith("backend:"))
        job.kill()
        return time.perf_counter() - start, backend.split()[1].strip(",;")


def marks(words: list[str], steps: list[int], scratch: Path) -> tuple[list[dict[str, float]], Path]:
    """Train to the last of `steps`. Gives a `Stopwatch` mark for each, and the run directory."""
    run_dir = Path(tempfile.mkdtemp(dir=scratch))
    stopwatch = f"trainer.callbacks=[{{_target_:benchmarks.probes.Stopwatch,steps:{steps}}}]"
    run("trainer.eval_episodes=0", *words, stopwatch, f"trainer.total_steps={steps[-1]}", f"run_dir={run_dir}")
    return json.loads((run_dir / "marks.json").read_text()), run_dir


def steps_per_second(words: list[str], untimed: int, timed: int, scratch: Path) -> float:
    return timed_run(words, untimed, timed, scratch)[0]


def timed_run(words: list[str], untimed: int, timed: int, scratch: Path) -> tuple[float, Path]:
    # One step more at both ends, so that the update which follows the last step is inside, as it is for the peers.
    (first, last), run_dir = marks(words, [untimed + 1, untimed + timed + 1], scratch)
    if "compile=true" in words and summary(run_dir)["backend"] == "eager":
        sys.exit(f"The run did not compile:\n{(run_dir / 'train.log').read_text()}")
    return (last["steps"] - first["steps"]) / (last["seconds"] - first["seconds"]), run_dir


def summary(run_dir: Path) -> dict:
    return json.loads((run_dir / "summary.json").read_text())
