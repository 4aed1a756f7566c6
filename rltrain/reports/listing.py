"""`rltrain list`: a line for each past run."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rltrain.config import stored
from rltrain.errors import UsageError, describe
from rltrain.measures import RETURN, Objective
from rltrain.reports import finding
from rltrain.reports.tables import print_table, width_of
from rltrain.runs.directory import RunDirectory
from rltrain.system.paths import shortened
from rltrain.text.escapes import printable

WIDTH, LEAST_ROOM = 116, 24  # The settings that differ are cut to fit. JSON has them all.
BLANK = dict.fromkeys(
    ("status", "env", "agent", "seed", "steps", "objective", "score", "return_mean", "constraints_met")
)


def find_runs(directories: Sequence[Path]) -> list[dict[str, Any]]:
    rows = []
    readable = []
    typed = []
    for path in finding.run_directories(directories):
        row: dict[str, Any] = BLANK | {"status": "damaged", "metrics": {}, "differs": "", "run_dir": str(path)}
        rows.append(row)
        try:
            config, command = stored.read_one_of_many(path / "config.yaml")
            row |= {"env": str(config["env"]["id"]), "agent": str(config["choices"]["agent"])}
            row["seed"] = int(config["seed"])
            readable.append((row, {key: x for key, x in finding.settings_of(config).items() if key != "choices.env"}))
            typed.append(finding.typed_keys(command))
            row |= _progress(RunDirectory(path))
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            cause = error if isinstance(error, UsageError) else describe(error)
            print(printable(f"Warning: {path} is damaged: {cause}"), file=sys.stderr)
    first = ["env.id", "choices.agent"]
    for (row, _), words in zip(readable, finding.labels([own for _, own in readable], first, typed), strict=True):
        row["differs"] = " ".join(words[len(first) :])
    return rows


def show(rows: list[dict[str, Any]]) -> None:
    if not rows:
        print("There are no runs here. To look elsewhere, give a directory: rltrain list DIR")
        return
    names = ["status", "env", "agent", "steps", "score", "objective", "constraints_met", "differs"]
    if all(row["objective"] in (None, RETURN) for row in rows):
        names.remove("objective")
    table = [{name: row[name] for name in names} | {"directory": shortened(Path(row["run_dir"]))} for row in rows]
    spare = WIDTH - width_of([row | {"differs": ""} for row in table])
    for row in table:
        if len(row["differs"]) > (room := max(spare, LEAST_ROOM)):
            row["differs"] = row["differs"][: room - 1] + "…"
    print_table(table, key="env")


def _progress(run: RunDirectory) -> dict[str, Any]:
    summary = run.require_summary()
    objective = Objective.of_run(summary)
    found = {"status": run.status(summary), "objective": objective.text, "score": objective.score(summary)}
    return found | {key: summary[key] for key in ("steps", "return_mean", "metrics", "constraints_met")}
