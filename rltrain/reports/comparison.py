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
from rltrain.reports.footing import Footing, footing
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
    strata: list[Array]  # The scores that it is compared by.
    iqm: Estimate

    @property
    def runs(self) -> list[RunCurve]:
        return [run for group in self.groups for run in group.runs]

    @property
    def name(self) -> str:
        return self.groups[0].name if len(self.groups) == 1 else ""

    @property
    def title(self) -> str:
        return f"{self.name}: {self.label}" if self.name else self.label

    @property
    def shortfall(self) -> float:
        """0 if each of its runs meets its limits."""
        return max(run.shortfall for run in self.runs)


@dataclass
class Section:
    title: str
    entries: list[Entry]  # The best first.
    objective: Objective
    footing: Footing

    def place(self, entry: Entry) -> int | str:
        """Its rank, or a letter if the entries cannot be ranked."""
        index = [own is entry for own in self.entries].index(True)
        return index + 1 if self.footing.is_common else chr(ord("A") + index % 26) * (1 + index // 26)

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
                "rank": self.place(entry),
                "name": entry.name,
                "setting": entry.label,
                "runs": len(runs := entry.runs),
                "unfinished": sum(run.status != "finished" for run in runs),
                **self._scores(entry),
                "steps": int(np.median([run.steps[-1] for run in runs])),
                "train_seconds": float(np.median([run.seconds[-1] for run in runs])),
                "note": _note(entry, self.footing),
                "objective": self.objective.text if self.is_one_env else "",
                **self._columns([{name: run.latest(name) for name in run.evaluations} for run in runs]),
            }
            for entry in self.entries
        ]

    def baselines(self) -> dict[str, dict[str, float]]:
        """Each one's means, over the runs that scored it. With `--compare`, each setting may have its own."""
        found: dict[str, list[Any]] = {}
        for entry in self.entries if self.is_one_env else []:
            for run in entry.runs:
                for name, means in run.baselines.items():
                    found.setdefault(f"{name}, for {self.place(entry)}." if self._mixes_envs else name, []).append(
                        means
                    )
        return {name: _pooled(own) for name, own in found.items()}

    def baseline_rows(self) -> list[dict[str, Any]]:
        return [
            {"env": self.title, "baseline": name, "return": means[RETURN], **self._metric_columns(means)}
            for name, means in self.baselines().items()
        ]

    def run_rows(self) -> list[dict[str, Any]]:
        return [
            {"rank": self.place(entry), "seed": run.seed, "status": run.status}
            | {"score": run.latest(self.objective.name)}
            | {"steps": int(run.steps[-1]), "diagnosis": ", ".join(run.diagnosis), "directory": shortened(run.path)}
            for entry in (self.entries if self.is_one_env else [])
            for run in entry.runs
        ]

    def comparisons(self) -> list[dict[str, Any]]:
        pairs = list(itertools.combinations(self.entries, 2)) if self.footing.is_common else []
        sign = self.objective.sign
        rows = []
        for first, second in pairs if len(self.entries) <= ALL_PAIRS_UP_TO else pairs[: len(self.entries) - 1]:
            chance = statistics.probability_of_improvement(*([sign * x for x in own.strata] for own in (first, second)))
            row: dict[str, Any] = {"env": self.title, "setting": first.title, "against": second.title}
            row |= dict(zip(("chance_of_beating", "low", "high"), chance, strict=True))
            verdict = statistics.verdict(chance, min(map(len, first.strata + second.strata)))
            rows.append(row | {"verdict": "limits are missed" if first.shortfall or second.shortfall else verdict})
        return rows

    @cached_property
    def _mixes_envs(self) -> bool:
        return len({repr([trees.get(run.config, key) for key in TASK_KEYS]) for run in self.runs}) > 1

    def _scores(self, entry: Entry) -> dict[str, float | None]:
        """Its own, and then any other that it is compared by."""
        is_own = self.footing.measure == self.objective.name
        strata = entry.strata if is_own else [np.array([run.latest(self.objective.name) for run in entry.runs])]
        iqm = entry.iqm if is_own else statistics.interquartile_mean(strata)
        own = {
            "mean": float(np.concatenate(strata).mean()),
            **dict(zip(("iqm", "iqm_low", "iqm_high"), iqm, strict=True)),
        }
        return own if is_own else own | {"compared_by": entry.iqm.value}

    def _columns(self, latest: list[dict[str, float | None]]) -> dict[str, float | None]:
        means = _pooled(latest)
        has_own_column = self.is_one_env and self.objective.name != RETURN
        return {"return": means.get(RETURN) if has_own_column else None, **self._metric_columns(means)}

    def _metric_columns(self, means: dict[str, float]) -> dict[str, float | None]:
        return {f"metrics.{name}": means.get(name) for name in self.metrics}


def sections(tasks: dict[str, list[Group]]) -> list[Section]:
    """One for each env; and if two settings ran on them all, one across envs, with each env's scores in [0, 1]."""
    found = []
    for title, groups in tasks.items():
        common = footing(groups, groups[0].objective)
        entries = [_entry(x.label, [x], [scores]) for x, scores in zip(groups, common.scores, strict=True)]
        found.append(_section(title, entries, groups[0].objective, common))
    ranked = [own for own in found if own.footing.is_common and own.runs[0].has_env]
    merits = [{x.label: own.objective.sign * x.strata[0] for x in own.entries} for own in ranked]
    shared = [label for label in merits[0] if all(label in own for own in merits)] if merits else []
    if len(ranked) > 1 and len(shared) > 1:
        pooled = [np.concatenate([own[label] for label in shared]) for own in merits]
        entries = []
        for label in shared:
            groups = [entry.groups[0] for own in ranked for entry in own.entries if entry.label == label]
            strata = [(own[label] - x.min()) / (np.ptp(x) or 1) for own, x in zip(merits, pooled, strict=True)]
            entries.append(_entry(label, groups, strata))
        found.append(_section(ACROSS_ENVS, entries, Objective(), Footing([], RETURN)))
    return found


def _entry(label: str, groups: list[Group], strata: list[Array]) -> Entry:
    return Entry(label, groups, strata, statistics.interquartile_mean(strata))


def _section(title: str, entries: list[Entry], objective: Objective, common: Footing) -> Section:
    def order(entry: Entry) -> tuple[float, float, float, str]:
        own = float(np.mean([objective.merit(run.latest(objective.name)) for run in entry.runs]))
        merits = (objective.merit(entry.iqm.value), own) if common.is_common else (0, 0)
        return entry.shortfall, -merits[0], -merits[1], entry.title

    return Section(title, sorted(entries, key=order), objective, common)


def _note(entry: Entry, common: Footing) -> str:
    notes = {
        "not comparable": not common.is_common,
        "misses its limits": entry.shortfall,
        "too few seeds": min(map(len, entry.strata)) < statistics.SEEDS_FOR_VERDICT,
    }
    return ", ".join(note for note, holds in notes.items() if holds)


def _pooled(all_means: list[Any]) -> dict[str, float]:
    present = [{name: value for name, value in means.items() if value is not None} for means in all_means]
    names = {name for means in present for name in means}
    return {name: float(np.mean([means[name] for means in present if name in means])) for name in names}
