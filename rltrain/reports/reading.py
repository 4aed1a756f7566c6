"""Finding runs, and reading their curves. They may still be training."""

import csv
import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rltrain.config import saved, trees, yaml_files
from rltrain.config.trees import Config
from rltrain.errors import UsageError, describe
from rltrain.types import Array


@dataclass(frozen=True)
class RunRecord:
    path: Path
    seed: int
    settings: Config  # By dotted key: all but the seed and how the command was run.
    finished: bool
    steps: Array
    seconds: Array
    returns: Array


def read_runs(directories: Sequence[Path]) -> tuple[list[RunRecord], list[str]]:
    """The runs, and a line for each that was skipped."""
    for directory in directories:
        if not directory.is_dir():
            raise UsageError(f"{directory} is not a directory. Give runs, sweeps, or folders that hold them.")
    runs, skipped = [], []
    for path in dict.fromkeys(path for directory in directories for path in _find(directory)):
        try:
            runs.append(_read(path))
        except UsageError as error:
            skipped.append(f"Skipped {path}: {error}")
    return runs, skipped


def _find(directory: Path) -> Iterator[Path]:
    for folder, subfolders, files in os.walk(directory):
        subfolders.sort()
        if "summary.json" in files or ("snapshots" in subfolders and "config.yaml" in files):
            subfolders.clear()
            yield Path(folder)


def _read(path: Path) -> RunRecord:
    config = saved.parse(yaml_files.read_text(path / "config.yaml").encode(), path / "config.yaml")
    name = "config.yaml"
    try:
        seed, _ = int(config["seed"]), (config["env"]["id"], config["choices"]["agent"])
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
    settings = {key: value for key, value in trees.leaves(config) if not trees.within(key, "seed", *saved.INVOCATION)}
    return RunRecord(path, seed, settings, finished, *rows.T)
