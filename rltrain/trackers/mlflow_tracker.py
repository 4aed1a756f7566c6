"""MLflow, wherever its own environment variables point."""

import contextlib
import json
import os
import re
import time
from collections.abc import Sequence
from typing import Any

from rltrain.trackers.base import Point, TrackedRun

STATUSES = {"finished": "FINISHED", "interrupted": "KILLED"}
LONGEST_VALUE = 500


class MLflow:
    def start(self, run: TrackedRun) -> str:
        os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
        os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "ERROR")
        os.environ.setdefault("MLFLOW_TRACKING_URI", "sqlite:///mlflow.db")
        from mlflow import MlflowClient
        from mlflow.entities import Param, RunTag

        self._client = client = MlflowClient()
        if run.id is None:
            experiment = self._experiment(os.environ.get("MLFLOW_EXPERIMENT_NAME") or run.sweep or "rltrain")
            tags = {"sweep": run.sweep} if run.sweep else {}
            found = client.create_run(experiment, tags=tags, run_name=run.name)
        else:
            found = client.get_run(run.id)
            client.update_run(run.id, "RUNNING")
        self._id = found.info.run_id
        known = found.data.params
        texts = {_legal(key): _text(value) for key, value in run.settings.items()}
        # A parameter can never change, so a value that a resume has changed becomes a tag.
        changed = [RunTag(f"changed.{key}", text) for key, text in texts.items() if known.get(key, text) != text]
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

    def _experiment(self, name: str) -> str:
        from mlflow import MlflowException

        if self._client.get_experiment_by_name(name) is None:
            with contextlib.suppress(MlflowException):  # Another job of the sweep has just made it.
                return self._client.create_experiment(name)
        experiment: Any = self._client.get_experiment_by_name(name)
        return experiment.experiment_id


def _legal(name: str) -> str:
    """MLflow takes names for paths."""
    return re.sub(r"[^\w./ -]|(?<![^/])[./]|/$", "_", name)


def _text(value: Any) -> str:
    return (value if isinstance(value, str) else json.dumps(value))[:LONGEST_VALUE]
