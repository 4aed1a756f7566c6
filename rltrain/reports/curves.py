"""Reading a run's CSV files as curves. The run may still be training."""

import csv
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rltrain.errors import UsageError, describe
from rltrain.text.escapes import from_cell
from rltrain.types import Array

# Each file, and what comes before its names in TensorBoard.
PREFIXES = {
    "episodes.csv": "episode",
    "episode_metrics.csv": "episode/metrics",
    "evaluations.csv": "eval",
    "evaluation_metrics.csv": "eval/metrics",
    "updates.csv": "train",
}


class Curve(NamedTuple):
    steps: Array
    values: Array


def read_table(path: Path) -> dict[str, Curve]:
    """A curve for each column, or for each name of a file with a row for each value. A missing file has none."""
    if not path.exists():
        return {}
    points: dict[str, list[tuple[int, float]]] = defaultdict(list)
    try:
        header, *rows = csv.reader(path.read_text("utf-8").split("\n")[:-1])  # A line with no end is being written.
        for step, *cells in rows:
            pairs = [cells] if header[1:] == ["name", "value"] else zip(header[1:], cells, strict=True)
            for name, value in pairs:
                points[name].append((int(step), float(value)))
    except (OSError, ValueError, csv.Error) as error:
        raise UsageError(f"{path.name} is damaged ({describe(error)}).") from error
    return {from_cell(name): Curve(*map(np.array, zip(*own, strict=True))) for name, own in points.items()}


def read_curves(run_dir: Path) -> dict[str, Curve]:
    """All of a run's, by their tags in TensorBoard."""
    tables = {prefix: read_table(run_dir / name) for name, prefix in PREFIXES.items()}
    return {f"{prefix}/{name}": curve for prefix, table in tables.items() for name, curve in table.items()}


def thinned(curve: Curve, most: int) -> Curve:
    """Each point becomes the mean of several."""
    if len(curve.steps) <= most:
        return curve
    return Curve(*(np.array([part.mean() for part in np.array_split(column, most)]) for column in curve))
