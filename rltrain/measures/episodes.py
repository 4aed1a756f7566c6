"""The measures of some episodes, and the objective that ranks them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rltrain.measures.intervals import Interval, mean_interval, rate_difference_interval, rate_interval
from rltrain.types import Array, State

RETURN = "return"
SUCCESS = "is_success"
FAILED = "env_failed"  # 1 for an evaluation's episode that a failure of the env ended.
HELD_OUT = "held_out_loss"  # The metric of an agent that learns from logged data alone.
RANDOM = "random"  # The baseline that needs no function.
RATES = (SUCCESS, FAILED)
MOST_NAMES = 64
TOLERATED_FAILURES = 0.05  # In ranking runs, a share of episodes up to this is taken for the simulator's own fault.


@dataclass(frozen=True)
class Objective:
    """`return` or a metric's name. With a minus sign before it, less is better."""

    text: str = RETURN

    @property
    def name(self) -> str:
        return self.text.removeprefix("-")

    @property
    def sign(self) -> int:
        return -1 if self.text.startswith("-") else 1

    @staticmethod
    def of_run(summary: Mapping[str, Any]) -> "Objective":
        return Objective(str(summary["objective"]))

    def score(self, summary: Mapping[str, Any]) -> float | None:
        """In its own units, from `return_mean` and `metrics`. None if no episode had it."""
        return summary["return_mean"] if self.name == RETURN else summary["metrics"].get(self.name)

    def merit(self, score: float | None) -> float:
        """Higher is better."""
        return -math.inf if score is None else self.sign * score


def often_fails(metrics: Mapping[str, float]) -> bool:
    """Such a policy ranks after all others, whatever its other episodes score."""
    return metrics.get(FAILED, 0.0) > TOLERATED_FAILURES


class Names:
    """The metrics that are kept: the `wanted` ones, and others as they come, up to a limit."""

    def __init__(self, wanted: Iterable[str] = (), seen: Iterable[str] = ()) -> None:
        self.seen = dict.fromkeys(seen)
        self._wanted = {SUCCESS, FAILED, *wanted}

    def admit(self, metrics: dict[str, float]) -> dict[str, float]:
        for name in metrics:
            if name not in self.seen and (name in self._wanted or len(self.seen) < MOST_NAMES):
                self.seen[name] = None
        return {name: value for name, value in metrics.items() if name in self.seen}


class Measures(NamedTuple):
    """Those of some episodes, in order."""

    returns: list[float]
    metrics: Sequence[dict[str, float]]

    def names(self) -> list[str]:
        return list(dict.fromkeys(name for episode in self.metrics for name in episode))

    def values(self, name: str) -> Array:
        """NaN for an episode that lacks it. But many envs report only success, so a missing success is a failure."""
        if name == RETURN:
            return np.array(self.returns)
        return np.array([episode.get(name, 0.0 if name in RATES else np.nan) for episode in self.metrics])

    def present(self, name: str) -> Array:
        values = self.values(name)
        return values[~np.isnan(values)]

    def means(self) -> dict[str, float]:
        return {name: float(self.present(name).mean()) for name in self.names()}

    def interval(self, name: str) -> Interval | None:
        values = self.present(name)
        is_rate = name in RATES and np.isin(values, (0, 1)).all()
        return rate_interval(int(values.sum()), len(values)) if is_rate else mean_interval(values)

    def summary(self) -> State:
        return {"return_mean": float(np.mean(self.returns)) if self.returns else None, "metrics": self.means()}

    def against(self, baseline: "Measures") -> State:
        """The baseline's own scores, and by how much these episodes exceed the same episodes of it."""
        differences = {}
        for name in dict.fromkeys([RETURN, *self.names(), *baseline.names()]):
            gaps = self.values(name) - baseline.values(name)
            if len(gaps := gaps[~np.isnan(gaps)]):
                is_rate = name in RATES and np.isin(gaps, (-1, 0, 1)).all()
                interval = rate_difference_interval(gaps) if is_rate else mean_interval(gaps)
                differences[name] = {"mean": float(gaps.mean()), "confidence_interval": interval}
        return baseline.summary() | {"differences": differences}
