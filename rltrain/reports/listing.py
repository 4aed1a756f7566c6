"""`rltrain list`: a line for each past run."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rltrain.config import stored, trees
from rltrain.config.overrides import OPEN_KEYS
from rltrain.config.trees import Config
from rltrain.errors import UsageError, describe
from rltrain.measures import RETURN, Objective
from rltrain.reports import finding
from rltrain.reports.tables import print_table
from rltrain.system.paths import shortened
from rltrain.text import printable

BLANK = dict.fromkeys(("status", "env", "agent", "seed", "steps", "objective", "score", "return_mean"))


def find_runs(directories: Sequence[Path]) -> list[dict[str, Any]]:
    rows = []
    readable = []
    for path in finding.run_directories(directories):
        row: dict[str, Any] = BLANK | {"status": "damaged", "metrics": {}, "differs": "", "run_dir": str(path)}
        rows.append(row)
        try:
            config = stored.read_one_of_many(path / "config.yaml")
            row |= {"env": str(config["env"]["id"]), "agent": str(config["choices"]["agent"])}
            row["seed"] = int(config["seed"])
            readable.append((row, finding.settings_of(config)))
            row |= _progress(json.loads((path / "summary.json").read_bytes()))
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            cause = error if isinstance(error, UsageError) else describe(error)
            print(printable(f"Warning: {path} is damaged: {cause}"), file=sys.stderr)
    first = ["env.id", "choices.agent"]
    for (row, _), words in zip(readable, finding.labels(_comparable([own for _, own in readable]), first), strict=True):
        row["differs"] = " ".join(words[len(first) :])
    return rows


def show(rows: list[dict[str, Any]]) -> None:
    if not rows:
        print("There are no runs here. To look elsewhere, give a directory: rltrain list DIR")
        return
    names = ["status", "env", "agent", "steps", "score", "objective", "differs"]
    if all(row["objective"] in (None, RETURN) for row in rows):
        names.remove("objective")
    table = [{name: row[name] for name in names} | {"directory": shortened(Path(row["run_dir"]))} for row in rows]
    print_table(table, key="env")


def _progress(summary: dict[str, Any]) -> dict[str, Any]:
    objective = Objective.of_run(summary)
    found = {"status": str(summary["status"]), "objective": objective.text, "score": objective.score(summary)}
    return found | {key: summary[key] for key in ("steps", "return_mean", "metrics") if key in summary}


def _comparable(all_settings: list[Config]) -> list[Config]:
    """Without the keys that older runs of the same classes lack. Their values would take importing torch."""
    classes = [repr([own[key] for key in own if key.endswith("_target_")]) for own in all_settings]
    shared: dict[str, set[str]] = {}
    for kind, own in zip(classes, all_settings, strict=True):
        shared[kind] = shared.get(kind, own.keys() - {"choices.env"}) & own.keys()
    return [
        {key: value for key, value in own.items() if key in shared[kind] or trees.within(key, *OPEN_KEYS)}
        for kind, own in zip(classes, all_settings, strict=True)
    ]
