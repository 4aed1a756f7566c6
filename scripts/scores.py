"""Train tasks through the real command, score them, and write the score tables of docs/benchmarks.md.

    .venv/bin/python scripts/scores.py                             the rows that have no result yet
    .venv/bin/python scripts/scores.py goals: Hopper               the rows whose name contains one of these words
    .venv/bin/python scripts/scores.py --list Hopper               only say which those are; "" matches every row
    .venv/bin/python scripts/scores.py Taxi agent.lr=1e-4          try other settings, and record nothing
    .venv/bin/python scripts/scores.py --write                     only write the tables

The rows are in scoring/tasks.py, and their results in scoring/results.json. A row's name is "TABLE: TASK: AGENT".
It exits with 1 if a row that it ran misses its target. Runs are kept under --output, so a second call with the same
code goes on where the first stopped.
"""

import argparse
import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from benchmarks import page
from scoring import measuring, results, runs, tables
from scoring.rows import Row, Table, faults
from scoring.tasks import all_rows

ROOT = Path(__file__).absolute().parents[1]
OVERRIDE = re.compile(r"[+~]?[\w./]+=")


def choose(names: list[str]) -> list[tuple[str, Table, Row]]:
    runnable = [(name, table, row) for name, table, row in all_rows() if table.seeds_of(row)]
    if not names:
        known = results.load()
        return [entry for entry in runnable if entry[0] not in known]
    for word in names:
        if not any(word in name for name, _, _ in runnable):
            sys.exit(f'No row has "{word}" in its name. To see them all, give --list "".')
    return [entry for entry in runnable if any(word in entry[0] for word in names)]


def changed(row: Row, overrides: list[str], seeds: list[int] | None) -> Row:
    words = {word.partition("=")[0]: word for word in [*row.command.split(), *overrides]}
    return replace(row, command=" ".join(words.values()), seeds=tuple(seeds) if seeds else row.seeds)


def write_tables() -> None:
    page.PAGE.write_text(tables.written(page.PAGE.read_text(), results.load()))


def run(chosen: list[tuple[str, Table, Row]], output: Path, at_once: int, with_peer: bool, record: bool) -> bool:
    """Whether every row met its target. Each is recorded as soon as it is complete."""
    sys.path.append(str(ROOT / "docs/examples"))
    folders = [os.getenv("PYTHONPATH"), str(ROOT / "scripts"), str(ROOT / "docs/examples")]  # For the envs.
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
    for _, _, row in chosen:
        measuring.prepare(row, output, with_peer)
    all_met, pool = True, ThreadPoolExecutor(at_once)
    try:
        started = [
            [pool.submit(measuring.measure, table, row, seed, output, with_peer) for seed in table.seeds_of(row)]
            for _, table, row in chosen
        ]
        for (name, table, row), seeds in zip(chosen, started, strict=True):
            result = measuring.combine(table, row, [seed.result() for seed in seeds], output)
            print(page.line(tables.header(table)), tables.line(table, row, result), sep="\n", flush=True)
            all_met = all_met and not faults(table, row, result)
            if record:
                results.save(results.load() | {name: result})
                write_tables()
    finally:
        pool.shutdown(cancel_futures=True)
    return all_met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*", help="parts of rows' names, and KEY=VALUE settings")
    parser.add_argument("--list", action="store_true", help="print the rows and their commands, and run nothing")
    parser.add_argument("--write", action="store_true", help="write the tables from the results, and run nothing")
    parser.add_argument("--seeds", type=int, nargs="+", help="try other seeds, and record nothing")
    parser.add_argument("--no-record", action="store_true", help="only print the results")
    parser.add_argument("--no-peer", action="store_true", help="leave out the column of Stable-Baselines3's PPO")
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time")
    parser.add_argument("--output", type=Path, default=Path("runs/scores"))
    options = parser.parse_intermixed_args()
    if options.write:
        write_tables()
        return 0
    overrides = [word for word in options.words if OVERRIDE.match(word)]
    names = [word for word in options.words if word not in overrides]
    chosen = [(name, table, changed(row, overrides, options.seeds)) for name, table, row in choose(names)]
    if options.list:
        for name, _, row in chosen:
            print(f"{name}\n    rltrain {row.command}" if row.command else name)
        return 0
    if not chosen:
        print("Every row has a result. Name the rows to measure again.")
    record = not (options.no_record or overrides or options.seeds)
    return 0 if run(chosen, runs.folder(options.output), options.jobs, not options.no_peer, record) else 1


if __name__ == "__main__":
    sys.exit(main())
