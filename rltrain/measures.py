"""What episodes are judged by: their returns, and the metrics that the env gives in `info`."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from rltrain.figures import figure
from rltrain.types import Array, State

RETURN = "return"
SUCCESS = "is_success"
HELD_OUT = "held_out_loss"  # The metric of an agent that learns from logged data alone.
RANDOM = "random"  # The baseline that needs no function.
MOST_NAMES = 64
CONFIDENCE = 0.95
Z = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)

Interval = tuple[float, float]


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
        return Objective(str(summary.get("objective", RETURN)))

    def score(self, summary: Mapping[str, Any]) -> float | None:
        """In its own units, from `return_mean` and `metrics`. None if no episode had it."""
        return summary.get("return_mean") if self.name == RETURN else summary.get("metrics", {}).get(self.name)

    def merit(self, score: float | None) -> float:
        """Higher is better."""
        return -math.inf if score is None else self.sign * score


class Names:
    """The metrics that are kept: the `wanted` ones, and others as they come, up to a limit."""

    def __init__(self, wanted: Iterable[str] = (), seen: Iterable[str] = ()) -> None:
        self.seen = dict.fromkeys(seen)
        self._wanted = {SUCCESS, *wanted}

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
        return np.array([episode.get(name, 0.0 if name == SUCCESS else np.nan) for episode in self.metrics])

    def present(self, name: str) -> Array:
        values = self.values(name)
        return values[~np.isnan(values)]

    def means(self) -> dict[str, float]:
        return {name: float(self.present(name).mean()) for name in self.names()}

    def interval(self, name: str) -> Interval | None:
        values = self.present(name)
        is_rate = name == SUCCESS and np.isin(values, (0, 1)).all()
        return rate_interval(int(values.sum()), len(values)) if is_rate else mean_interval(values)

    def summary(self) -> State:
        return {"return_mean": float(np.mean(self.returns)) if self.returns else None, "metrics": self.means()}

    def against(self, baseline: "Measures") -> State:
        """The baseline's own scores, and by how much these episodes exceed the same episodes of it."""
        differences = {}
        for name in dict.fromkeys([RETURN, *self.names(), *baseline.names()]):
            gaps = self.values(name) - baseline.values(name)
            if len(gaps := gaps[~np.isnan(gaps)]):
                is_rate = name == SUCCESS and np.isin(gaps, (-1, 0, 1)).all()
                interval = rate_difference_interval(gaps) if is_rate else mean_interval(gaps)
                differences[name] = {"mean": float(gaps.mean()), "confidence_interval": interval}
        return baseline.summary() | {"differences": differences}


def mean_interval(values: npt.ArrayLike) -> Interval | None:
    """Student's t interval. None for a single value."""
    from scipy import special

    values = np.asarray(values)
    if len(values) < 2:
        return None
    half = special.stdtrit(len(values) - 1, (1 + CONFIDENCE) / 2) * values.std(ddof=1) / np.sqrt(len(values))
    return float(values.mean() - half), float(values.mean() + half)


def rate_interval(successes: int, trials: int) -> Interval:
    """Wilson's score interval, which unlike Student's is still wide when every trial succeeds."""
    centre = successes + Z**2 / 2
    half = Z * math.sqrt(successes * (trials - successes) / trials + Z**2 / 4)
    return max((centre - half) / (trials + Z**2), 0.0), min((centre + half) / (trials + Z**2), 1.0)


def rate_difference_interval(gaps: Array) -> Interval:
    """For paired trials, whose gaps are 1, 0 or -1. It adds one win and one loss (Bonett and Price, 2012)."""
    trials = len(gaps) + 2
    wins = (np.count_nonzero(gaps > 0) + 1) / trials
    losses = (np.count_nonzero(gaps < 0) + 1) / trials
    half = Z * math.sqrt((wins + losses - (wins - losses) ** 2) / trials)
    return max(float(wins - losses - half), -1.0), min(float(wins - losses + half), 1.0)


def show(name: str, value: float, interval: Sequence[float] | None = None, signed: bool = False) -> str:
    """A value and its interval. Success is a percentage."""

    def text(number: float) -> str:
        plain = f"{100 * round(number, 3) + 0.0:g}%" if name == SUCCESS and abs(value) <= 1 else figure(number)
        return "+" * (signed and number > 0) + plain

    return text(value) + (f" ({text(interval[0])} to {text(interval[1])})" if interval else "")


def foremost(names: Iterable[str], objective: Objective) -> list[str]:
    """The objective and success first."""
    return sorted(names, key=lambda name: (name != objective.name, name != SUCCESS))


def show_baseline(name: str, baseline: State, objective: Objective) -> list[str]:
    """Lines for a result of `Measures.against`."""
    lines = [f"Against the baseline {name}, on the same episodes:"]
    for measure in [RETURN, *foremost(baseline["metrics"], objective)]:
        own = baseline["return_mean"] if measure == RETURN else baseline["metrics"][measure]
        line = f"  {measure}: the baseline has {show(measure, own)}"
        if gap := baseline["differences"].get(measure):
            line += f", and the agent differs by {show(measure, gap['mean'], gap['confidence_interval'], signed=True)}"
        lines.append(line)
    return lines
