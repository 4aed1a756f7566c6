"""Reading runs for a report. They may still be training."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from rltrain.config import stored
from rltrain.config.trees import Config
from rltrain.errors import UsageError, describe
from rltrain.measures import HELD_OUT, RETURN, Objective
from rltrain.measures.limits import shortfall
from rltrain.reports import finding
from rltrain.reports.curves import Curve, read_table
from rltrain.runs.directory import RunDirectory
from rltrain.types import Array


@dataclass(frozen=True)
class RunCurve:
    path: Path
    seed: int
    config: Config
    typed: list[str] | None  # The keys in its command.
    status: str
    objective: Objective
    baselines: dict[str, dict[str, float]]  # Each one's mean of the return and of each metric.
    changes: list[int]  # The steps at which a resume changed the task.
    diagnosis: list[str]
    seconds: Array  # At each evaluation. With no env, there is only the last.
    evaluations: dict[str, Curve]  # Of the return and of each metric.
    chosen: dict[str, float] | None  # The means of its chosen policy, if it has chosen one.
    episodes: tuple[str, int]  # The kind and the number of those that it was scored on. Its seed picks them.
    scores: list[float | None]  # The first of those, by its objective, if it has kept them.
    limits: dict[str, Any]  # The summary's `constraints`.
    baseline_limits: dict[str, dict[str, Any]]
    shortfall: float  # 0 if it meets its limits.

    @property
    def steps(self) -> Array:
        return self.evaluations[RETURN if self.has_env else HELD_OUT].steps

    @property
    def has_env(self) -> bool:
        return RETURN in self.evaluations

    def latest(self, name: str) -> float | None:
        """The chosen policy's mean, or else the latest evaluation's. None if that did not have it."""
        if self.chosen is not None:
            return self.chosen.get(name)
        curve = self.evaluations.get(name)
        return float(curve.values[-1]) if curve and curve.steps[-1] == self.steps[-1] else None

    @cached_property
    def updates(self) -> dict[str, Curve]:
        """They are only for a plot, so damage costs the run no more than that."""
        try:
            return read_table(self.path / "updates.csv")
        except UsageError:
            return {}


def read_runs(directories: Sequence[Path]) -> tuple[list[RunCurve], list[str]]:
    """The runs, and a line for each that was skipped."""
    runs = []
    skipped = []
    for path in finding.run_directories(directories):
        try:
            runs.append(_read(path))
        except UsageError as error:
            skipped.append(f"Skipped {path}: {error}")
    return runs, skipped


def _read(path: Path) -> RunCurve:
    config, command = stored.read_one_of_many(path / "config.yaml")
    table = read_table(path / "evaluations.csv")
    metrics = read_table(path / "evaluation_metrics.csv")
    if not (table or HELD_OUT in metrics):
        raise UsageError("it has no evaluation yet.")
    name = "config.yaml"
    try:
        seed = int(config["seed"])
        _ = (config["env"]["id"], config["choices"]["agent"])
        name = "evaluations.csv"
        evaluations = metrics | {RETURN: table["return_mean"]} if table else metrics
        for steps, values in (*evaluations.values(), *([table["train_seconds"]] if table else [])):
            if not (np.isfinite(values).all() and (np.diff(steps) > 0).all()):
                raise ValueError("its numbers are not finite and in order")
        name = "summary.json"
        summary = RunDirectory(path).require_summary()
        unchosen = {"episodes_are": "evaluation", "episodes": config["trainer"]["eval_episodes"], "scores": []}
        played = summary["chosen"] or unchosen
        return RunCurve(
            typed=finding.typed_keys(command),
            episodes=(str(played["episodes_are"]), int(played["episodes"])),
            scores=[None if score is None else float(score) for score in played["scores"]],
            path=path,
            seed=seed,
            config=config,
            status=RunDirectory(path).status(summary),
            objective=Objective.of_run(summary),
            baselines={name: _means(own) for name, own in summary["baselines"].items()},
            changes=[int(change["step"]) for change in summary.get("changes", [])],
            diagnosis=list(map(str, summary["diagnosis"])),
            seconds=table["train_seconds"].values if table else np.array([float(summary["train_seconds"])]),
            evaluations=evaluations,
            chosen=summary["chosen"] and _means(summary),
            limits=_limits(summary["constraints"]),
            baseline_limits={name: _limits(own.get("constraints", {})) for name, own in summary["baselines"].items()},
            shortfall=shortfall(summary),
        )
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise UsageError(f"{name} is damaged ({describe(error)}).") from error


def _means(summary: dict[str, Any]) -> dict[str, float]:
    return {name: float(mean) for name, mean in (summary["metrics"] | {RETURN: summary["return_mean"]}).items()}


def _limits(constraints: dict[str, Any]) -> dict[str, Any]:
    return {
        name: {key: None if own[key] is None else float(own[key]) for key in ("min", "max", "value", "price")}
        | {"met": bool(own["met"]), "interval": [float(end) for end in own["confidence_interval"] or ()]}
        for name, own in constraints.items()
    }
