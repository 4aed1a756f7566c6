"""Compare this checkout with another commit, such as the last release.

    .venv/bin/python scripts/compare_commit.py COMMIT                every agent ends with the same tensors
    .venv/bin/python scripts/compare_commit.py COMMIT --keep DIR     the same, but COMMIT's runs are trained only once
    .venv/bin/python scripts/compare_commit.py COMMIT --only sac/    the cases whose name contains a word
    .venv/bin/python scripts/compare_commit.py COMMIT --speed        steps per second, side by side, on a quiet machine

It trains each file in that commit's conf/agent/ eagerly, and the features in comparison/cases.py. It exits with 1 if
the tensors, the episodes or the evaluations differ. A tensor may have moved to another name or file.
"""

import argparse
import hashlib
import io
import json
import os
import statistics
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from unittest import mock

from benchmarks import jobs, page, speed
from benchmarks.workloads import WORKLOADS
from comparison.cases import cases
from comparison.outcomes import Outcome, agent_tensors, differences

ROOT = Path(__file__).absolute().parents[1]
ENV_FOLDERS = [ROOT / "scripts", ROOT / "docs/examples", ROOT / "tests/fixtures"]
DEFAULT_RUNS = {"auto-lander": "LunarLander-v3", "auto-pendulum": "Pendulum-v1"}
TIMED = [*WORKLOADS, *DEFAULT_RUNS, "warm-start", "cold-start"]


def unpack(commit: str, folder: Path) -> Path:
    archive = subprocess.check_output(["git", "archive", commit, "rltrain", "conf"], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    (folder / "conf").rename(folder / "rltrain/conf")  # Where an install puts it.
    return folder


def python_path(checkout: Path) -> dict[str, str]:
    return {"PYTHONPATH": os.pathsep.join(map(str, [checkout, *ENV_FOLDERS]))}


def train(checkout: Path, commands: list[list[str]], scratch: Path) -> Iterator[Outcome]:
    """All in one process, since starting one takes longer than most of these runs."""
    line, pipe = [sys.executable, "-m", "comparison.training", str(checkout)], subprocess.PIPE
    variables = os.environ | python_path(checkout) | {"XDG_STATE_HOME": str(scratch / "state")}
    with subprocess.Popen(line, cwd=tempfile.mkdtemp(dir=scratch), env=variables, stdin=pipe, stdout=pipe) as job:
        job.stdin.write(json.dumps(commands).encode())
        job.stdin.close()
        yield from map(json.loads, job.stdout)
    if job.returncode:
        sys.exit(f"Training with {checkout} ended with status {job.returncode}.")


def kept_outcomes(other: Path, commit: str, commands: list[list[str]], keep: Path, scratch: Path) -> list[Outcome]:
    """Trains those that `keep` lacks. A file's name stands for all that could change its outcome."""
    setting = [commit, page.cpu(), *map(version, ("torch", "numpy", "gymnasium"))]
    paths = [keep / f"{hashlib.sha256(repr([setting, words]).encode()).hexdigest()[:16]}.json" for words in commands]
    keep.mkdir(parents=True, exist_ok=True)
    if missing := {path: words for path, words in zip(paths, commands, strict=True) if not path.exists()}:
        print(f"Training {len(missing)} cases at {commit[:7]}.", flush=True)
        for path, found in zip(missing, train(other, list(missing.values()), scratch), strict=True):
            if "error" in found:
                print(f"rltrain {' '.join(missing[path])} fails: {found['error']}", flush=True)
            else:
                path.write_text(json.dumps(found))
    if not all(path.exists() for path in paths):
        sys.exit("Some cases do not run at that commit. Choose the others with --only.")
    return [json.loads(path.read_text()) for path in paths]


def compare_tensors(other: Path, commit: str, only: list[str], keep: Path, scratch: Path) -> bool:
    agents = sorted(path.stem for path in other.glob("rltrain/conf/agent/*.yaml"))
    chosen = {name: words for name, words in cases(agents).items() if any(word in name for word in only)}
    if not chosen:
        sys.exit(f"No case matches. They are {', '.join(cases(agents))}.")
    commands = list(chosen.values())
    theirs = kept_outcomes(other, commit, commands, keep, scratch)
    different = same = 0
    for name, there, here in zip(chosen, theirs, train(ROOT, commands, scratch), strict=True):
        if found := differences(there, here):
            different += 1
            print(f"{name}: DIFFERENT", *found, sep="\n  ", flush=True)
        elif "unfit" not in here:
            same += 1
            print(f"{name}: {agent_tensors(here)} equal tensors after {here['updates']} updates", flush=True)
    print(f"{same} cases are the same, and {different} differ.")
    return not different


def compare_speed(other: Path, names: list[str], repeats: int, scratch: Path) -> None:
    print("| workload | that commit | this checkout | ratio |\n" + "| --- " * 4 + "|")
    for name in names:
        figures: dict[Path, list[float]] = {other: [], ROOT: []}
        for _ in range(repeats):
            for checkout, found in figures.items():
                with mock.patch.dict(os.environ, python_path(checkout)):
                    found.append(measure(name, scratch))
        there, here = (statistics.median(found) for found in figures.values())
        print(f"| {name} | {there:,.1f} | {here:,.1f} | {here / there:.2f} |", flush=True)


def measure(name: str, scratch: Path) -> float:
    """Seconds for a start, and otherwise steps per second on one core."""
    if name == "cold-start":
        with jobs.cold_cache(scratch):
            return jobs.until_training(jobs.MAIN_JOB, scratch)[0]
    if name == "warm-start":
        jobs.run(*jobs.MAIN_JOB, "trainer.total_steps=64", "compile=true", f"run_dir={tempfile.mkdtemp(dir=scratch)}")
        return jobs.until_training(jobs.MAIN_JOB, scratch)[0]
    cores = os.sched_getaffinity(0)
    jobs.pin_to_one_core()
    try:
        if name in DEFAULT_RUNS:
            words = ["agent=auto", f"env={DEFAULT_RUNS[name]}", "device=cpu", "trainer.schedule_steps=300000"]
            return jobs.steps_per_second(words, 8000, 40_000, scratch)
        work = WORKLOADS[name]
        words = [*speed.settings(work), "device=cpu"]
        return jobs.steps_per_second(words, work.untimed_steps, 4 * work.timed_steps, scratch)
    finally:
        os.sched_setaffinity(0, cores)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("commit")
    parser.add_argument("--only", nargs="+", default=[""], metavar="WORD", help="by default all cases")
    parser.add_argument("--keep", type=lambda text: Path(text).absolute(), help="a folder for that commit's outcomes")
    parser.add_argument("--speed", nargs="*", choices=TIMED, help="these; by default dqn-small and ppo")
    parser.add_argument("--repeats", type=int, default=5, help="for --speed")
    options = parser.parse_args()
    commit = subprocess.check_output(["git", "rev-parse", "--verify", options.commit], cwd=ROOT, text=True).strip()
    with tempfile.TemporaryDirectory(prefix="rltrain-compare-") as folder:
        scratch = Path(folder)
        os.chdir(scratch)  # Python would import the package from a working directory that has one.
        other = unpack(commit, scratch / "checkout")
        if options.speed is None:
            return 0 if compare_tensors(other, commit, options.only, options.keep or scratch / "kept", scratch) else 1
        compare_speed(other, options.speed or ["dqn-small", "ppo"], options.repeats, scratch)
    return 0


if __name__ == "__main__":
    sys.exit(main())
