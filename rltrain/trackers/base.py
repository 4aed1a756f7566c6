"""What rltrain asks of a tracker."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol, runtime_checkable

BUILT_IN = {
    "mlflow": "rltrain.trackers.mlflow_tracker:MLflow",
    "wandb": "rltrain.trackers.wandb_tracker:WeightsAndBiases",
}


@dataclass(frozen=True)
class TrackedRun:
    id: str | None  # What `start` gave the first time, if this run has been tracked before.
    name: str
    sweep: str | None  # The name of its sweep's directory.
    settings: dict[str, Any]  # The config, by dotted key.
    folder: Path  # For the tracker's own files.


class Point(NamedTuple):
    name: str
    step: int
    value: float


@runtime_checkable
class Tracker(Protocol):
    """It is made in the run's process and then sent to its own. So it should connect in `start`, and not before."""

    def start(self, run: TrackedRun) -> str:
        """Begin or continue the tracker's run, and give its id."""

    def log(self, points: Sequence[Point]) -> None: ...

    def finish(self, summary: dict[str, Any]) -> None:
        """`summary` is the content of summary.json."""
