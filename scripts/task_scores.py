"""Score goals, logged data, agent=frugal, images and the newer agents, through the real command.

    .venv/bin/python scripts/task_scores.py                   every table
    .venv/bin/python scripts/task_scores.py goals Hopper      the rows whose table, task or method contains a word

It rewrites each table in docs/benchmarks.md from the results under --output. A second call goes on where the first
stopped; delete that directory to start afresh. Some rows need more packages, which docs/benchmarks.md names.
"""

import argparse
import csv
import json
import math
import os
import re
import statistics
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks import datasets, jobs, page, peer_envs
from benchmarks.tasks import TABLES, Row, Table

from rltrain.figures import figure

ROOT = Path(__file__).absolute().parents[1]
SEEDS = (51, 52, 53)  # The settings were not tuned on these.


class Result(NamedTuple):
    steps: float
    seconds: float
    score: float
    first_step: float = math.inf  # Of the first evaluation that reached the target.
    first_seconds: float = math.inf


def folder(row: Row, output: Path) -> Path:
    return output / re.sub(r"\W+", "-", f"{row.task} {row.method}")


def train(row: Row, seed: int, output: Path) -> Result:
    run_dir = folder(row, output) / f"seed={seed}"
    words = [*row.words.split(), f"seed={seed}", "device=cpu", "trainer.threads=1", f"run_dir={run_dir}"]
    words += [f"data.path={row.data(output)}"] if row.data else []
    if row.killed_at and seed == SEEDS[0]:
        kill_after(run_dir / f"snapshots/step-{row.killed_at:09}", words)
    jobs.run(*words)
    found, summary = datasets.score(run_dir, "--episodes", str(row.episodes)), jobs.summary(run_dir)
    score = found["metrics"][row.metric] if row.metric else found["return_mean"]
    return Result(summary["steps"], summary["train_seconds"], score, *(first_good(row, run_dir) if row.races else ()))


def kill_after(snapshot: Path, words: list[str]) -> None:
    with subprocess.Popen([*jobs.COMMAND, *words], stdout=subprocess.DEVNULL) as job:
        while job.poll() is None and not snapshot.exists():
            time.sleep(1)
        time.sleep(5)  # So that there is work to lose.
        job.kill()


def first_good(row: Row, run_dir: Path) -> tuple[float, float]:
    evaluations = list(csv.DictReader((run_dir / "evaluations.csv").read_text().splitlines()))
    scores = {line["step"]: line["return_mean"] for line in evaluations}
    if row.metric:
        metrics = csv.DictReader((run_dir / "evaluation_metrics.csv").read_text().splitlines())
        scores = {line["step"]: line["value"] for line in metrics if line["name"] == row.metric}
    good = [line for line in evaluations if float(scores[line["step"]]) >= row.target]
    return (float(good[0]["step"]), float(good[0]["train_seconds"])) if good else (math.inf, math.inf)


def train_peer(row: Row, seed: int) -> Result:
    steps, seconds, score = peer_envs.figures(peer_envs.install("sb3"), "peer_her", row.peer, str(seed))
    return Result(steps, seconds, score, *((steps, seconds) if score >= row.target else ()))


def measure(row: Row, seed: int, output: Path) -> None:
    path = folder(row, output) / f"{seed}.json"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(train_peer(row, seed) if row.peer else train(row, seed, output)))


def line(row: Row, table: Table, output: Path) -> list[str]:
    results = [Result(*json.loads(path.read_text())) for path in sorted(folder(row, output).glob("*.json"))]
    cells = [row.task, row.method, "", "", "not run", "", "", ""]
    if results:
        middle = Result(*map(getattr(statistics, table.average), zip(*results, strict=True)))
        target = row.target(output) if callable(row.target) else row.target
        wanted = "" if target is None else "under " * row.stays_under + figure(target)
        missed = target is not None and not row.peer and (middle.score >= target) == row.stays_under
        first = f"{middle.first_step:,.0f} steps, {middle.first_seconds:.0f} s" if row.races else ""
        cells[2:5] = f"{middle.steps:,.0f}", f"{middle.seconds:.0f}", ", ".join(figure(own.score) for own in results)
        cells[5:] = f"**{figure(middle.score)}**", wanted + ", missed" * missed, "never" if "inf" in first else first
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=[""])
    parser.add_argument("--seeds", type=int, nargs="*", default=SEEDS, help="with none, only the tables are written")
    parser.add_argument("--output", type=Path, default=Path("runs/task-scores"))
    options = parser.parse_args()
    folders = [os.getenv("PYTHONPATH"), str(ROOT / "scripts"), str(ROOT / "docs/examples")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
    for name, table in TABLES.items():
        rows = [row for row in table.rows if any(word in f"{name} {row.task} {row.method}" for word in options.names)]
        for row in rows:
            for seed in options.seeds[: row.seeds]:
                measure(row, seed, options.output)
        if rows:
            header = [table.heading, "agent", "steps", "seconds", "each seed", table.average, "target", "first reached"]
            width = len(header) if any(row.races for row in table.rows) else -1
            page.table(header[:width], (line(row, table, options.output)[:width] for row in table.rows))


if __name__ == "__main__":
    main()
