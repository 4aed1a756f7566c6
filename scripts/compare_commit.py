"""Compare this checkout with another commit, such as the last release.

    .venv/bin/python scripts/compare_commit.py COMMIT            every agent ends with the same tensors
    .venv/bin/python scripts/compare_commit.py COMMIT --speed    steps per second, side by side, on a quiet machine

The first trains each file in that commit's conf/agent/ eagerly, with preset=none, and exits with 1 on any difference.
"""

import argparse
import csv
import io
import json
import os
import statistics
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
from benchmarks import jobs, speed
from benchmarks.workloads import WORKLOADS
from safetensors.numpy import load_file

ROOT = Path(__file__).absolute().parents[1]
ENVS = ("CartPole-v1", "Pendulum-v1")
NOT_COMPARED = {"auto", "frugal", "bc", "iql"}  # These choose another agent, or need data.
SHORT = ["preset=none", "compile=false", "device=cpu", "trainer.total_steps=2200", "trainer.eval_every=1100"]
SHORT += ["trainer.threads=1", "trainer.actors=0"]  # With actors, no two runs are alike.
TRAIN_ALL = """
import json, sys, rltrain
assert rltrain.__file__.startswith(sys.argv[1]), rltrain.__file__
for words in json.loads(sys.argv[2]):
    try:
        rltrain.train(*words)
    except rltrain.UsageError as error:
        if "agents that fit" not in str(error):
            raise
"""


def unpack(commit: str, folder: Path) -> Path:
    archive = subprocess.check_output(["git", "archive", commit, "rltrain", "conf"], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    (folder / "conf").rename(folder / "rltrain/conf")  # Where an install puts it.
    return folder


def python_path(checkout: Path) -> dict[str, str]:
    return {"PYTHONPATH": os.pathsep.join([str(checkout), str(ROOT / "scripts")])}


def outcome(run_dir: Path) -> dict[str, bytes]:
    """The last snapshot's tensors, every training episode, and the evaluations."""
    tensors = load_file(sorted(run_dir.glob("snapshots/step-*"))[-1] / "agent.safetensors")
    with (run_dir / "evaluations.csv").open() as file:
        returns = np.array([float(row["return_mean"]) for row in csv.DictReader(file)])
    found = {name: array.tobytes() for name, array in tensors.items()}
    return found | {"episodes": (run_dir / "episodes.csv").read_bytes(), "evaluations": returns.tobytes()}


def compare_tensors(other: Path, agents: list[str], scratch: Path) -> bool:
    """On each env that the other commit's agent takes."""
    agents = agents or sorted({path.stem for path in other.glob("rltrain/conf/agent/*.yaml")} - NOT_COMPARED)
    pairs = [(agent, env) for agent in agents for env in ENVS]
    for side, checkout in {"there": other, "here": ROOT}.items():
        commands = [[f"agent={a}", f"env={env}", *SHORT, f"run_dir={scratch / side / a / env}"] for a, env in pairs]
        line = [sys.executable, "-c", TRAIN_ALL, str(checkout), json.dumps(commands)]
        subprocess.run(line, env=os.environ | python_path(checkout), stdout=subprocess.DEVNULL, check=True)
        pairs = [(agent, env) for agent, env in pairs if side == "here" or (scratch / side / agent / env).exists()]
    all_same = True
    for agent, env in pairs:
        there = outcome(scratch / "there" / agent / env)
        here = outcome(scratch / "here" / agent / env)
        different = sorted(name for name in there.keys() | here.keys() if there.get(name) != here.get(name))
        verdict = f"differs in {', '.join(different)}" if different else f"{len(here) - 2} equal tensors"
        print(f"{agent} on {env}: {verdict}")
        all_same = all_same and not different
    return all_same


def compare_speed(other: Path, names: list[str], repeats: int, scratch: Path) -> None:
    jobs.pin_to_one_core()
    print("| workload | that commit | this checkout | ratio |\n" + "| --- " * 4 + "|")
    for name in names:
        work = WORKLOADS[name]
        rates: dict[Path, list[float]] = {other: [], ROOT: []}
        for _ in range(repeats):
            for checkout, found in rates.items():
                with mock.patch.dict(os.environ, python_path(checkout)):
                    words = [*speed.settings(work), "device=cpu"]
                    found.append(jobs.steps_per_second(words, work.untimed_steps, 4 * work.timed_steps, scratch))
        there, here = (statistics.median(found) for found in rates.values())
        print(f"| {name} | {there:,.0f} | {here:,.0f} | {here / there:.2f} |", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("commit")
    parser.add_argument("--agents", nargs="+", default=[], help="by default all")
    parser.add_argument("--speed", nargs="*", choices=WORKLOADS, help="these workloads; by default dqn-small and ppo")
    parser.add_argument("--repeats", type=int, default=5, help="for --speed")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="rltrain-compare-") as folder:
        scratch = Path(folder)
        os.chdir(scratch)  # Python would import the package from a working directory that has one.
        other = unpack(options.commit, scratch / "checkout")
        if options.speed is None:
            return 0 if compare_tensors(other, options.agents, scratch) else 1
        compare_speed(other, options.speed or ["dqn-small", "ppo"], options.repeats, scratch)
    return 0


if __name__ == "__main__":
    sys.exit(main())
