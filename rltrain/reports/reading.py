"""Finding runs, and reading their curves. They may still be training."""

import csv
import json
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from rltrain.config import stored, trees, trust
from rltrain.config.declarations import Declarations
from rltrain.config.overrides import INVOCATION
from rltrain.config.trees import Config
from rltrain.errors import UsageError, describe
from rltrain.types import Array


@dataclass(frozen=True)
class RunCurve:
    path: Path
    seed: int
    config: Config
    finished: bool
    steps: Array
    seconds: Array
    returns: Array

    @cached_property
    def settings(self) -> Config:
        """By dotted key: all but the seed and how the command was run."""
        return {key: value for key, value in trees.leaves(self.config) if not trees.within(key, "seed", *INVOCATION)}


def read_runs(directories: Sequence[Path]) -> tuple[list[RunCurve], list[str]]:
    """The runs, and a line for each that was skipped."""
    for directory in directories:
        if not directory.is_dir():
            raise UsageError(f"{directory} is not a directory. Give runs, sweeps, or folders that hold them.")
    runs = []
    skipped = []
    for path in dict.fromkeys(path for directory in directories for path in _find(directory)):
        try:
            runs.append(_read(path))
        except UsageError as error:
            skipped.append(f"Skipped {path}: {error}")
    return _up_to_date(runs), skipped


def _up_to_date(runs: list[RunCurve]) -> list[RunCurve]:
    """Runs from before a setting existed get its declared value, so that they still group with later runs.

    That takes importing their classes, and so torch. It is done only for built-in classes whose keys differ.
    """
    forms = {(str(part["_target_"]), frozenset(part)) for run in runs for _, part in trees.parts(run.config)}
    counts = Counter(target for target, _ in forms)
    changed = {target for target in trust.built_in() if counts[target] > 1}
    return [replace(run, config=Declarations(run.config, changed.__contains__).complete(run.config)) for run in runs]


def _find(directory: Path) -> Iterator[Path]:
    for folder, subfolders, files in os.walk(directory):
        subfolders.sort()
        if "summary.json" in files or ("snapshots" in subfolders and "config.yaml" in files):
            subfolders.clear()
            yield Path(folder)


def _read(path: Path) -> RunCurve:
    config = stored.read(path / "config.yaml").config
    name = "config.yaml"
    try:
        seed = int(config["seed"])
        _ = (config["env"]["id"], config["choices"]["agent"])
        name = "summary.json"
        finished = json.loads((path / name).read_bytes())["status"] == "finished"
        name = "evaluations.csv"
        lines = (path / name).read_text().split("\n")[:-1]  # A line with no end is still being written.
        rows = np.array(
            [[float(row[key]) for key in ("step", "train_seconds", "return_mean")] for row in csv.DictReader(lines)]
        )
        if len(rows) and not (np.isfinite(rows).all() and (np.diff(rows[:, 0]) > 0).all()):
            raise ValueError("its numbers are not finite and in order")
    except (OSError, ValueError, KeyError, TypeError, csv.Error) as error:
        raise UsageError(f"{name} is damaged ({describe(error)}).") from error
    if not len(rows):
        raise UsageError("it has no evaluation yet.")
    return RunCurve(path, seed, config, finished, *rows.T)
