"""A run's CSV files."""

import csv
import io
from pathlib import Path
from typing import BinaryIO

import numpy as np

from rltrain.archives import Archive, write_atomically
from rltrain.text.escapes import as_cell
from rltrain.types import Array

EPISODES = "episodes.csv"
EVALUATIONS = "evaluations.csv"
WIDE = {EPISODES: b"step,return,length\n", EVALUATIONS: b"step,train_seconds,return_mean,return_std\n"}

# These have a row for each value, since names come and go. Each exists only once it has a row.
EPISODE_METRICS = "episode_metrics.csv"
EVALUATION_METRICS = "evaluation_metrics.csv"
UPDATES = "updates.csv"
LONG = dict.fromkeys([EPISODE_METRICS, EVALUATION_METRICS, UPDATES], b"step,name,value\n")


class Tables:
    def __init__(self, folder: Path, snapshot: Archive | None) -> None:
        """They begin as they were at `snapshot`."""
        self._folder = folder
        self._files: dict[str, BinaryIO] = {}
        for name in WIDE | LONG:
            if snapshot is not None and name in snapshot.files:
                self._begin(name, snapshot.read(name))
            elif name in WIDE:
                self._begin(name, WIDE[name])
            else:
                (folder / name).unlink(missing_ok=True)

    def add_row(self, name: str, row: str) -> None:
        self._files[name].write(f"{row}\n".encode())

    def add_values(self, name: str, *steps: tuple[int, dict[str, float]]) -> None:
        if cells := [(step, as_cell(key), x) for step, values in steps for key, x in values.items()]:
            if name not in self._files:
                self._begin(name, LONG[name])
            rows = io.StringIO()
            csv.writer(rows, lineterminator="\n").writerows(cells)
            self._files[name].write(rows.getvalue().encode())

    def read(self, name: str) -> Array:
        """The rows of a wide one, as records."""
        self.flush()
        fields = np.dtype([(column, np.float64) for column in WIDE[name].decode().strip().split(",")])
        rows = (self._folder / name).read_text().splitlines()[1:]
        return np.loadtxt(rows, fields, delimiter=",", ndmin=1) if rows else np.zeros(0, fields)

    def contents(self) -> dict[str, bytes]:
        self.flush()
        return {name: (self._folder / name).read_bytes() for name in self._files}

    def flush(self) -> None:
        for file in self._files.values():
            file.flush()

    def close(self) -> None:
        for file in self._files.values():
            file.close()

    def _begin(self, name: str, content: bytes) -> None:
        write_atomically(self._folder / name, content)
        self._files[name] = (self._folder / name).open("ab")
