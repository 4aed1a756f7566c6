"""Confidence intervals. SciPy takes half a second to import, so each function does that for itself."""

import math
from statistics import NormalDist

import numpy as np
import numpy.typing as npt

from rltrain.types import Array

CONFIDENCE = 0.95
Z = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)

Interval = tuple[float, float]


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
    from scipy import stats

    interval = stats.binomtest(successes, trials).proportion_ci(CONFIDENCE, method="wilson")
    return float(interval.low), float(interval.high)


def rate_difference_interval(gaps: Array) -> Interval:
    """For paired trials, whose gaps are 1, 0 or -1. It adds one win and one loss (Bonett and Price, 2012)."""
    trials = len(gaps) + 2
    wins = (np.count_nonzero(gaps > 0) + 1) / trials
    losses = (np.count_nonzero(gaps < 0) + 1) / trials
    half = Z * math.sqrt((wins + losses - (wins - losses) ** 2) / trials)
    return max(float(wins - losses - half), -1.0), min(float(wins - losses + half), 1.0)
