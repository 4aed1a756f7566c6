"""The tables of a report."""

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rltrain import measures
from rltrain.config import trees
from rltrain.measures import RETURN, Objective
from rltrain.reports import statistics
from rltrain.reports.grouping import TASK_KEYS, Group
from rltrain.reports.reading import RunCurve
from rltrain.reports.statistics import Estimate
from rltrain.system.paths import shortened
from rltrain.types import Array

ALL_PAIRS_UP_TO = 5  # With more settings, only the first is compared with each of the others.
ACROSS_ENVS = "All envs, normalized"


@dataclass
class Entry:
    label: str
    groups: list[Group]  # One for each env.
    strata: list[Array]
    iqm: Estimate

    @property
    def runs(self) -> list[RunCurve]:
        return [run for group in self.groups for run in group.runs]

    @property
    def shortfall(self) -> float:
        """0 if each of its runs meets its limits."""
        return max(run.shortfall for run in self.runs)


@dataclass
class Section:
    title: str
    entries: list[Entry]  # The best first.
    objective: Objective

    @property
    def runs(self) -> list[RunCurve]:
        return [run for entry in self.entries for run in entry.runs]

    @cached_property
    def metrics(self) -> list[str]:
        names = dict.fromkeys(name for run in self.runs for name in run.evaluations if name != RETURN)
        return measures.foremost(names, self.objective) if self.is_one_env else []

    @property
    def is_one_env(self) -> bool:
        return len(self.entries[0].groups) == 1

    def rows(self) -> list[dict[str, Any]]:
        return [
            {
                "env": self.title,
                "rank": rank,
                "setting": entry.label,
                "runs": len(runs := entry.runs),
                "unfinished": sum(run.status != "finished" for run in runs),
                "mean": float(np.concatenate(entry.strata).mean()),
                **dict(zip(("iqm", "iqm_low", "iqm_high"), entry.iqm, strict=True)),
                "steps": int(np.median([run.steps[-1] for run in runs])),
                "train_seconds": float(np.median([run.seconds[-1] for run in runs])),
                "note": _note(entry),
                "objective": self.objective.text if self.is_one_env else "",
                **self._columns([{name: run.latest(name) for name in run.evaluations} for run in runs]),
            }
            for rank, entry in enumerate(self.entries, 1)
        ]

    def baselines(self) -> dict[str, dict[str, float]]:
        """Each one's means, over the runs that scored it. With `--compare`, each setting may have its own."""
        found: dict[str, list[Any]] = {}
        for rank, entry in enumerate(self.entries if self.is_one_env else [], 1):
            for run in entry.runs:
                for name, means in run.baselines.items():
                    found.setdefault(f"{name}, for {rank}." if self._mixes_envs else name, []).append(means)
        return {name: _pooled(own) for name, own in found.items()}

    def baseline_rows(self) -> list[dict[str, Any]]:
        return [
            {"env": self.title, "baseline": name, "return": means[RETURN], **self._metric_columns(means)}
            for name, means in self.baselines().items()
        ]

    def run_rows(self) -> list[dict[str, Any]]:
        return [
            {"rank": rank, "seed": run.seed, "status": run.status, "score": run.latest(self.objective.name)}
            | {"steps": int(run.steps[-1]), "diagnosis": ", ".join(run.diagnosis), "directory": shortened(run.path)}
            for rank, entry in enumerate(self.entries if self.is_one_env else [], 1)
            for run in entry.runs
        ]

    def comparisons(self) -> list[dict[str, Any]]:
        pairs = list(itertools.combinations(self.entries, 2))
        sign = self.objective.sign
        rows = []
        for first, second in pairs if len(self.entries) <= ALL_PAIRS_UP_TO else pairs[: len(self.entries) - 1]:
            chance = statistics.probability_of_improvement(*([sign * x for x in own.strata] for own in (first, second)))
            row: dict[str, Any] = {"env": self.title, "setting": first.label, "against": second.label}
            row |= dict(zip(("chance_of_beating", "low", "high"), chance, strict=True))
            verdict = statistics.verdict(chance, min(map(len, first.strata + second.strata)))
            rows.append(row | {"verdict": "limits are missed" if first.shortfall or second.shortfall else verdict})
        return rows

    @cached_property
    def _mixes_envs(self) -> bool:
        return len({repr([trees.get(run.config, key) for key in TASK_KEYS]) for run in self.runs}) > 1

    def _columns(self, latest: list[dict[str, float | None]]) -> dict[str, float | None]:
        means = _pooled(latest)
        has_own_column = self.is_one_env and self.objective.name != RETURN
        return {"return": means[RETURN] if has_own_column else None, **self._metric_columns(means)}

    def _metric_columns(self, means: dict[str, float]) -> dict[str, float | None]:
        return {f"metrics.{name}": means.get(name) for name in self.metrics}


def sections(tasks: dict[str, list[Group]]) -> list[Section]:
    """One for each env; and if two settings ran on them all, one across envs, with each env's scores in [0, 1]."""
    found = [
        _section(title, {group.label: ([group], [group.scores]) for group in groups}, groups[0].objective)
        for title, groups in tasks.items()
    ]
    by_label = [{group.label: group for group in groups} for groups in tasks.values()]
    shared = [label for label in by_label[0] if all(label in groups for groups in by_label)]
    if len(tasks) > 1 and len(shared) > 1:
        pooled = [np.concatenate([_merits(groups[label]) for label in shared]) for groups in by_label]
        members = {}
        for label in shared:
            own = [groups[label] for groups in by_label]
            members[label] = own, [(_merits(g) - x.min()) / (np.ptp(x) or 1) for g, x in zip(own, pooled, strict=True)]
        found.append(_section(ACROSS_ENVS, members, Objective()))
    return found


def _section(title: str, members: dict[str, tuple[list[Group], list[Array]]], objective: Objective) -> Section:
    entries = [Entry(label, *member, statistics.interquartile_mean(member[1])) for label, member in members.items()]
    return Section(
        title,
        sorted(entries, key=lambda entry: (entry.shortfall, -objective.merit(entry.iqm.value), entry.label)),
        objective,
    )


def _note(entry: Entry) -> str:
    has_few = min(map(len, entry.strata)) < statistics.SEEDS_FOR_VERDICT
    return ", ".join(["misses its limits"] * bool(entry.shortfall) + ["too few seeds"] * has_few)


def _merits(group: Group) -> Array:
    return group.objective.sign * group.scores


def _pooled(all_means: list[Any]) -> dict[str, float]:
    present = [{name: value for name, value in means.items() if value is not None} for means in all_means]
    names = {name for means in present for name in means}
    return {name: float(np.mean([means[name] for means in present if name in means])) for name in names}
