"""Weights & Biases, with the account, project and mode of its own environment variables."""

import functools
import itertools
import os
from collections.abc import Sequence
from typing import Any

from rltrain.trackers.base import Point, TrackedRun

STEP = "env_step"  # Its own step counts the calls of `log`, and may never go back.


class WeightsAndBiases:
    def start(self, run: TrackedRun) -> str:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        import wandb

        self._run = wandb.init(
            id=run.id,
            resume=run.id and "allow",  # type: ignore[arg-type]
            project=os.environ.get("WANDB_PROJECT") or "rltrain",
            name=run.name,
            group=os.environ.get("WANDB_RUN_GROUP") or run.sweep,
            dir=os.environ.get("WANDB_DIR") or run.folder,
            settings=wandb.Settings(console="off", quiet=True),
        )
        self._run.config.update(_nested(run.settings), allow_val_change=True)
        self._run.define_metric("*", step_metric=STEP)
        return self._run.id

    def log(self, points: Sequence[Point]) -> None:
        for step, together in itertools.groupby(points, lambda point: point.step):
            self._run.log({point.name: point.value for point in together} | {STEP: step})

    def finish(self, summary: dict[str, Any]) -> None:
        self._run.summary.update(summary)
        self._run.finish(exit_code=int(summary["status"] == "failed"))


def _nested(settings: dict[str, Any]) -> dict[str, Any]:
    """Its keys may hold no dots."""
    nest: dict[str, Any] = {}
    for key, value in settings.items():
        *above, last = key.split(".")
        functools.reduce(lambda node, name: node.setdefault(name, {}), above, nest)[last] = value
    return nest
