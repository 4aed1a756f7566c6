"""Kill a job with SIGKILL again and again, and check that it ends exactly like a run that was left alone.

    .venv/bin/python scripts/kill_test.py                     the main job, killed 50 times
    .venv/bin/python scripts/kill_test.py --kills 9 agent=ppo  another job

One kill in ten strikes during start-up, and three in ten while a snapshot is being written, the first one included.
The rest come at random moments spread over the run.
"""

import argparse
import collections
import json
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

MAIN_JOB = ["agent=rainbow", "env=LunarLander-v2", "trainer.snapshot_every=2500"]
PATTERN = "saving training start-up training saving training training saving training training"


def start(words: list[str], run_dir: Path) -> subprocess.Popen[bytes]:
    return subprocess.Popen([sys.executable, "-m", "rltrain", *words, f"run_dir={run_dir}"], stdout=subprocess.DEVNULL)


def wait_until(condition: Callable[[], object], job: subprocess.Popen[bytes]) -> None:
    while job.poll() is None and not condition():
        time.sleep(0.0005)


def kill_once(words: list[str], run_dir: Path, moment: str, delay: float) -> str:
    """Says what the job was doing when it died."""
    log = run_dir / "train.log"
    starts = log.read_text().count("Starting:") if log.exists() else 0

    def training() -> bool:
        return log.exists() and log.read_text().count("Starting:") > starts

    def saving() -> bool:
        return any(run_dir.glob("snapshots/.partial-*"))

    job = start(words, run_dir)
    if moment != "start-up":
        wait_until(training, job)
    if moment == "saving":
        wait_until(saving, job)
    time.sleep(delay)
    if job.poll() is not None:
        sys.exit(f"The job ended with status {job.returncode} before all kills were made. Give it more steps.")
    job.kill()
    job.wait()
    return "start-up" if not training() else "saving" if saving() else "training"


def results(run_dir: Path) -> dict[str, object]:
    rows = [line.split(",") for line in (run_dir / "evaluations.csv").read_text().splitlines()]
    return {
        "agent.safetensors": (max(run_dir.glob("snapshots/step-*")) / "agent.safetensors").read_bytes(),
        "episodes.csv": (run_dir / "episodes.csv").read_bytes(),
        "evaluation returns": [row[:1] + row[2:] for row in rows],
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*", default=MAIN_JOB)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--output", type=Path, help="an empty directory; a temporary one by default")
    options = parser.parse_args()
    output, rng = options.output or Path(tempfile.mkdtemp(prefix="rltrain-kill-")), random.Random(options.seed)
    undisturbed, killed = output / "undisturbed", output / "killed"
    if start(options.words, undisturbed).wait():
        return 1
    summary = json.loads((undisturbed / "summary.json").read_text())

    moments = collections.Counter[str]()
    for kill in range(options.kills):
        moment = PATTERN.split()[kill % 10]
        done = max((int(path.name[5:]) for path in killed.glob("snapshots/step-*")), default=0)
        share = summary["train_seconds"] * (1 - done / summary["steps"]) / (options.kills - kill + 3)
        longest = {"start-up": 3.0, "saving": 0.01, "training": 1.5 * share}[moment]
        moments[found := kill_once(options.words, killed, moment, rng.uniform(0, longest))] += 1
        print(f"kill {kill + 1}: during {found}, in a start from step {done}", flush=True)
    if start(options.words, killed).wait():
        return 1
    expected, found_results = results(undisturbed), results(killed)
    for name in expected:
        print(f"{name}: {'identical' if expected[name] == found_results[name] else 'DIFFERENT'}")
    print(f"{options.kills} kills: {dict(moments)}. Backend: {summary['backend']}. The runs are in {output}")
    return 0 if expected == found_results else 1


if __name__ == "__main__":
    sys.exit(main())
