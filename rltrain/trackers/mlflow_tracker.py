"""MLflow, wherever its own environment variables point."""

import contextlib
import itertools
import json
import logging
import os
import re
import time
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rltrain.archives import write_atomically
from rltrain.system.locks import locked
from rltrain.trackers.base import Point, TrackedRun

STATUSES = {"finished": "FINISHED", "interrupted": "KILLED"}
LONGEST_VALUE = 500
LONGEST_NAME = 245  # MLflow takes 250 characters, and an experiment may get a number.
SQLITE = "sqlite:///"


class MLflow:
    def start(self, run: TrackedRun) -> str:
        os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
        os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "ERROR")
        from mlflow import MlflowClient
        from mlflow.entities import Param, RunTag

        logging.getLogger("mlflow.store.db.utils").setLevel(logging.INFO)  # It says when it changes a database.
        uri = _uri(run)
        is_local = uri.startswith(SQLITE)
        with locked(Path(f"{uri.removeprefix(SQLITE)}.lock")) if is_local else contextlib.nullcontext():
            self._client = client = MlflowClient(uri)  # It makes a new database's tables with no lock.
            if run.id is None:
                tags = {"sweep": run.sweep} if run.sweep else {}
                found = client.create_run(self._experiment(run), tags=tags, run_name=_short(run.name))
            else:
                found = client.get_run(run.id)
                client.update_run(run.id, "RUNNING")
        self._id = found.info.run_id
        known = found.data.params
        texts = {_legal(key): _text(value) for key, value in run.settings.items()}
        # A parameter can never change, so a value that a resume has changed becomes a tag.
        changed = [
            RunTag(_short(f"changed.{key}"), text) for key, text in texts.items() if known.get(key, text) != text
        ]
        client.log_batch(self._id, params=[Param(key, texts[key]) for key in texts.keys() - known.keys()], tags=changed)
        return self._id

    def log(self, points: Sequence[Point]) -> None:
        from mlflow.entities import Metric

        now = int(1000 * time.time())
        self._client.log_batch(self._id, [Metric(_legal(name), value, now, step) for name, step, value in points])

    def finish(self, summary: dict[str, Any]) -> None:
        from mlflow.entities import RunTag

        self._client.log_batch(self._id, tags=[RunTag(f"summary.{key}", _text(item)) for key, item in summary.items()])
        self._client.set_terminated(self._id, STATUSES.get(summary["status"], "FAILED"))

    def _experiment(self, run: TrackedRun) -> str:
        from mlflow import MlflowException

        if number := os.environ.get("MLFLOW_EXPERIMENT_ID"):
            return number
        wanted = name = _short(os.environ.get("MLFLOW_EXPERIMENT_NAME") or run.sweep or "rltrain")
        for attempt in itertools.count(2):
            if self._client.get_experiment_by_name(name) is None:
                with contextlib.suppress(MlflowException):  # Another job of the sweep has just made it.
                    return self._client.create_experiment(name)
            experiment: Any = self._client.get_experiment_by_name(name)
            if experiment.lifecycle_stage == "active":
                break
            name = f"{wanted} {attempt}"  # A deleted one keeps its name, and takes no runs.
        return experiment.experiment_id


def _uri(run: TrackedRun) -> str:
    """A database file is remembered by its absolute path, so that a resume finds it from any directory."""
    uri = os.environ.get("MLFLOW_TRACKING_URI") or f"{SQLITE}mlflow.db"
    if not uri.startswith(SQLITE) or (path := Path(uri.removeprefix(SQLITE))).is_absolute():
        return uri
    note = run.folder / "mlflow-database"
    if not (run.id and note.is_file() and Path(note.read_text()).is_file()):
        write_atomically(note, bytes(path.absolute()))
    return SQLITE + note.read_text()


def _short(name: str) -> str:
    return name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 9]}-{zlib.crc32(name.encode()):08x}"


def _legal(name: str) -> str:
    """MLflow takes names for paths."""
    return _short(re.sub(r"[^\w./ -]|(?<![^/])[./]|/$", "_", name))


def _text(value: Any) -> str:
    return (value if isinstance(value, str) else json.dumps(value))[:LONGEST_VALUE]
