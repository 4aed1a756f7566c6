"""The tables of a report."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from rltrain.reports import statistics
from rltrain.reports.grouping import Group
from rltrain.reports.statistics import Estimate
from rltrain.types import Array

ALL_PAIRS_UP_TO = 5  # With more settings, only the first is compared with each of the others.
ACROSS_ENVS = "All envs, normalized"


@dataclass
class Entry:
    label: str
    groups: list[Group]  # One for each env.
    strata: list[Array]
    iqm: Estimate


@dataclass
class Section:
    title: str
    entries: list[Entry]  # The best first.

    @property
    def is_one_env(self) -> bool:
        return len(self.entries[0].groups) == 1

    def rows(self) -> list[dict[str, Any]]:
        return [
            {
                "env": self.title,
                "rank": rank,
                "setting": entry.label,
                "runs": len(runs := [run for group in entry.groups for run in group.runs]),
                "unfinished": sum(not run.finished for run in runs),
                "mean": float(np.concatenate(entry.strata).mean()),
                **dict(zip(("iqm", "iqm_low", "iqm_high"), entry.iqm, strict=True)),
                "steps": int(np.median([run.steps[-1] for run in runs])),
                "train_seconds": float(np.median([run.seconds[-1] for run in runs])),
                "note": "too few seeds" if min(map(len, entry.strata)) < statistics.SEEDS_FOR_VERDICT else "",
            }
            for rank, entry in enumerate(self.entries, 1)
        ]

    def comparisons(self) -> list[dict[str, Any]]:
        pairs = list(itertools.combinations(self.entries, 2))
        rows = []
        for first, second in pairs if len(self.entries) <= ALL_PAIRS_UP_TO else pairs[: len(self.entries) - 1]:
            chance = statistics.probability_of_improvement(first.strata, second.strata)
            row: dict[str, Any] = {"env": self.title, "setting": first.label, "against": second.label}
            row |= dict(zip(("chance_of_beating", "low", "high"), chance, strict=True))
            rows.append(row | {"verdict": statistics.verdict(chance, min(map(len, first.strata + second.strata)))})
        return rows


def sections(tasks: dict[str, list[Group]]) -> list[Section]:
    """One for each env; and if two settings ran on them all, one across envs, with each env's scores in [0, 1]."""
    found = [_section(title, {g.label: ([g], [g.scores]) for g in groups}) for title, groups in tasks.items()]
    by_label = [{group.label: group for group in groups} for groups in tasks.values()]
    shared = [label for label in by_label[0] if all(label in groups for groups in by_label)]
    if len(tasks) > 1 and len(shared) > 1:
        pooled = [np.concatenate([groups[label].scores for label in shared]) for groups in by_label]
        members = {}
        for label in shared:
            own = [groups[label] for groups in by_label]
            members[label] = own, [(g.scores - x.min()) / (np.ptp(x) or 1) for g, x in zip(own, pooled, strict=True)]
        found.append(_section(ACROSS_ENVS, members))
    return found


def _section(title: str, members: dict[str, tuple[list[Group], list[Array]]]) -> Section:
    entries = [Entry(label, *member, statistics.interquartile_mean(member[1])) for label, member in members.items()]
    return Section(title, sorted(entries, key=lambda entry: (-entry.iqm.value, entry.label)))
