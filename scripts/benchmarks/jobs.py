"""Running the rltrain command for a benchmark."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

COMMAND = [sys.executable, "-m", "rltrain"]


def run(*words: str) -> int:
    """Gives the job's peak resident bytes."""
    job = subprocess.Popen([*COMMAND, *words], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(job.pid, 0)
    job.returncode = os.waitstatus_to_exitcode(status)
    if job.returncode:
        sys.exit(f"rltrain {' '.join(words)} ended with status {job.returncode}")
    return usage.ru_maxrss * 1024


def marks(words: list[str], steps: list[int], scratch: Path) -> tuple[list[dict[str, float]], Path]:
    """Train to the last of `steps`. Gives a `Stopwatch` mark for each, and the run directory."""
    run_dir = Path(tempfile.mkdtemp(dir=scratch))
    stopwatch = f"trainer.callbacks=[{{_target_:benchmarks.probes.Stopwatch,steps:{steps}}}]"
    run("trainer.eval_episodes=0", *words, stopwatch, f"trainer.total_steps={steps[-1]}", f"run_dir={run_dir}")
    return json.loads((run_dir / "marks.json").read_text()), run_dir


def steps_per_second(words: list[str], untimed: int, timed: int, scratch: Path) -> float:
    # One step more at both ends, so that the update which follows the last step is inside, as it is for the peers.
    (first, last), run_dir = marks(words, [untimed + 1, untimed + timed + 1], scratch)
    if "compile=true" in words and summary(run_dir)["backend"] == "eager":
        sys.exit(f"The run did not compile:\n{(run_dir / 'train.log').read_text()}")
    return (last["steps"] - first["steps"]) / (last["seconds"] - first["seconds"])


def summary(run_dir: Path) -> dict:
    return json.loads((run_dir / "summary.json").read_text())
