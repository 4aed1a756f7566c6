"""The user's limits on the means of metrics, and how some episodes stand against them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rltrain.errors import UsageError
from rltrain.measures.episodes import FAILED, RETURN, Measures
from rltrain.types import Array, State

KEY = "trainer.constraints"
SIDES = ("min", "max")
ROUNDING = 1e-9  # As a share of the bound.


@dataclass(frozen=True)
class Limit:
    name: str
    side: str
    bound: float
    reduction: str = "last"  # How an episode's steps make up the metric.

    @property
    def sign(self) -> int:
        """Times this, more is worse."""
        return 1 if self.side == "max" else -1

    def excess(self, value: Any) -> Any:
        """Above 0 for a value that breaks it."""
        return self.sign * (value - self.bound) - ROUNDING * abs(self.bound)

    def counted(self, measures: Measures) -> Measures:
        """A sum of nothing is 0."""
        if self.reduction != "sum":
            return measures
        return measures._replace(metrics=[x if FAILED in x else {self.name: 0.0} | x for x in measures.metrics])

    def values(self, measures: Measures) -> Array:
        return self.counted(measures).present(self.name)

    def relative_excess(self, value: float | None) -> float:
        """Comparable between limits in different units."""
        return math.inf if value is None else self.excess(value) / (abs(self.bound) or 1)


Limits = Sequence[Limit]


def limits_of(constraints: Mapping[str, Any], reductions: Mapping[str, str] | None = None) -> tuple[Limit, ...]:
    """From `trainer.constraints` and `env.metrics`."""
    limits = []
    for path, bound in _entries(constraints):
        name, _, side = path.rpartition(".")
        if not name or side not in SIDES:
            example = f"{KEY}.{name or path}.max={bound if isinstance(bound, int | float) else 1}"
            raise UsageError(f"{KEY}.{path} must name a metric and then min or max, as in {example}.")
        if isinstance(bound, bool) or not isinstance(bound, int | float) or not math.isfinite(bound):
            raise UsageError(f"{KEY}.{path}={bound} must be a finite number. Write 1% as 0.01.")
        if name == RETURN:
            raise UsageError(f"{KEY} limits metrics from the env's info, and not the return, which is maximized.")
        limits.append(Limit(name, side, float(bound), (reductions or {}).get(name, "last")))
    highest = {limit.name: limit.bound for limit in limits if limit.side == "max"}
    for limit in limits:
        if limit.bound > (most := highest.get(limit.name, math.inf)):
            raise UsageError(f"{KEY}.{limit.name} has a min of {limit.bound:g}, above its max of {most:g}. Swap them.")
    return tuple(sorted(limits, key=lambda limit: (limit.name, limit.side)))


def of_config(config: Mapping[str, Any]) -> tuple[Limit, ...]:
    return limits_of(config["trainer"]["constraints"], config["env"]["metrics"])


def names_of(limits: Limits) -> tuple[str, ...]:
    return tuple(dict.fromkeys(limit.name for limit in limits))


def worst_excess(limits: Limits, measures: Measures) -> float:
    """It is at most 0 if the means of these episodes meet all limits."""
    return max((limit.relative_excess(_mean(limit.values(measures))) for limit in limits), default=-math.inf)


def standing(limits: Limits, measures: Measures, prices: Mapping[str, float] | None = None) -> State:
    """The fields of a summary. Each `met` is about the mean alone."""
    found: State = {}
    for limit in limits:
        value = _mean(limit.values(measures))
        interval = None if value is None else limit.counted(measures).interval(limit.name)
        blank = dict.fromkeys(SIDES) | {"value": value, "confidence_interval": interval, "met": True}
        own = found.setdefault(limit.name, blank | {"price": (prices or {}).get(limit.name)})
        own |= {limit.side: limit.bound, "met": own["met"] and limit.relative_excess(value) <= 0}
    return {"constraints": found, "constraints_met": all(own["met"] for own in found.values()) if found else None}


def against(limits: Limits, played: Measures, baseline: Measures) -> State:
    """`Measures.against`, and how the baseline stands against any limits."""
    return played.against(baseline) | (standing(limits, baseline) if limits else {})


def shortfall(summary: Mapping[str, Any]) -> float:
    """For ranking runs. It is 0 if the run has no limits or meets them, and otherwise more for one further off."""
    if summary["constraints_met"] is not False:
        return 0.0
    pairs = ((limit, summary["constraints"][limit.name]["value"]) for limit in in_summary(summary["constraints"]))
    return 1 + min(max(0.0, *(limit.relative_excess(value) for limit, value in pairs)), 1e30)


def in_summary(constraints: Mapping[str, Any]) -> list[Limit]:
    return [Limit(name, x, float(own[x])) for name, own in constraints.items() for x in SIDES if own[x] is not None]


def _entries(node: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """A metric's name may have dots in it, and null turns a limit off."""
    if isinstance(node, Mapping):
        for key, child in node.items():
            yield from _entries(child, f"{path}.{key}" if path else str(key))
    elif node is not None:
        yield path, node


def _mean(values: Array) -> float | None:
    return float(np.mean(values)) if len(values) else None
