"""What it takes to read a table, to explain a policy, and to run one in C."""

import json
import os
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import jobs, page

EXAMPLES = Path(__file__).parents[2] / "docs/examples"
ROWS, INPUTS, LENGTH = 1_000_000, 8, 168
TIMER = """
#include <stdio.h>
#include <time.h>
#include "policy.h"
int main(void) {
    float observation[POLICY_OBSERVATION_SIZE] = {100}, bounds[2] = {-90, 100}, power[1];
    clock_t start = clock();
    for (int i = 0; i < 100000; ++i) {
        observation[0] = (float)(i % 200);
        policy_act(observation, bounds, power);
    }
    printf("%f", 10.0 * (double)(clock() - start) / CLOCKS_PER_SEC);
}
"""


def tables(scratch: Path) -> None:
    page.table("tables", ["what was measured", "result"], _tables(scratch))


def shipping(scratch: Path) -> None:
    rows = (row for part in (_battery, _cartpole) for row in part(scratch))
    page.table("shipping", ["what was measured", "result"], rows)


def _tables(scratch: Path) -> Iterator[list[str]]:
    """Each figure is the difference from a run on one episode."""
    rng = np.random.default_rng(0)
    names = [f"x{number}" for number in range(INPUTS)]
    frame = pd.DataFrame(rng.normal(0, 50, (ROWS, INPUTS + 2)).round(3), columns=[*names, "power", "paid"])
    frame["week"], frame["time"] = np.arange(ROWS) // LENGTH, pd.date_range("1910-01-01", periods=ROWS, freq="h")
    columns = f"data.columns={{episode:week,time:time,observation:[{','.join(names)}],action:power,reward:paid}}"
    forms = {
        "a CSV file": (".csv", lambda rows, path: rows.to_csv(path, index=False)),
        "one with decimal commas": (".csv", lambda rows, path: rows.to_csv(path, index=False, sep=";", decimal=",")),
        "a Parquet file": (".parquet", lambda rows, path: rows.to_parquet(path)),
    }
    for number, (name, (suffix, write)) in enumerate(forms.items()):
        seconds = []
        for count in (LENGTH, ROWS):
            write(frame[:count], path := scratch / f"{number}-{count}{suffix}")
            start = time.perf_counter()
            jobs.run("agent=bc", f"data.path={path}", columns, "trainer.total_steps=1", f"run_dir={path}-run")
            seconds.append(time.perf_counter() - start)
        yield [f"Loading {ROWS:,} rows of {frame.shape[1]} columns from {name}", f"{seconds[1] - seconds[0]:.1f} s"]


def _battery(scratch: Path) -> Iterator[list[str]]:
    """A short training gives the same network."""
    os.environ["PYTHONPATH"] = str(EXAMPLES)
    run, log = scratch / "battery", f"data.path={EXAMPLES / 'battery_log.xlsx'}"
    jobs.run(str(EXAMPLES / "battery.yaml"), log, "trainer.total_steps=2000", f"run_dir={run}")
    start = time.perf_counter()
    _command("explain", run, "--output", scratch / "battery.html")
    yield ["`rltrain explain` for the battery of the second tutorial", f"{time.perf_counter() - start:.0f} s"]
    _command("export", run, "--output", scratch / "policy.c")
    (scratch / "timer.c").write_text(TIMER)
    for compiler in ("gcc", "clang"):
        subprocess.run([compiler, "-O2", "timer.c", "policy.c", "-lm", "-o", "timer"], cwd=scratch, check=True)
        yield [
            f"One action of it in C, with `{compiler} -O2`",
            f"{float(subprocess.check_output(scratch / 'timer')):.1f} µs",
        ]


def _cartpole(scratch: Path) -> Iterator[list[str]]:
    for agent in ("ppo", "dqn"):
        trees = []
        for seed in (1, 2, 3):
            jobs.run(
                f"agent={agent}", "env=CartPole-v1", f"seed={seed}", f"run_dir={(run := scratch / f'{agent}{seed}')}"
            )
            trees.append(json.loads(_command("explain", run, "--json", "--output", scratch / "pole.html"))["tree"])
        shown = ", ".join(f"{tree['return_mean']:.0f} ({tree['leaves']} leaves)" for tree in trees)
        yield [f"The return of the explaining tree for `agent={agent}` on CartPole-v1, on seeds 1 to 3", shown]


def _command(*words: object) -> bytes:
    return subprocess.check_output([*jobs.COMMAND, *map(str, words)])
