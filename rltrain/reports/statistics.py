"""Scores over few seeds, after Agarwal et al. (2021). A stratum is one env's scores."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from rltrain.measures.intervals import CONFIDENCE
from rltrain.types import Array

RESAMPLES = 2000
SEEDS_FOR_INTERVAL = 3  # A bootstrap of fewer only gives the scores back.
SEEDS_FOR_VERDICT = 5  # With three a side, one setting wins every pair by chance once in ten.


class Estimate(NamedTuple):
    value: float
    low: float | None
    high: float | None


def interquartile_mean(strata: Sequence[Array]) -> Estimate:
    """The mean of all scores, less the lowest and the highest quarter, each rounded down to whole runs."""
    return _bootstrap(lambda *samples: stats.trim_mean(np.concatenate(samples, -1), 0.25, axis=-1), strata)


def probability_of_improvement(first: Sequence[Array], second: Sequence[Array]) -> Estimate:
    """The chance that a run of `first` beats a run of `second` on a random env. A tie counts half."""

    def statistic(*samples: Array) -> Array:
        pairs = zip(samples[: len(first)], samples[len(first) :], strict=True)
        return np.mean([(np.sign(a[..., :, None] - b[..., None, :]).mean((-1, -2)) + 1) / 2 for a, b in pairs], axis=0)

    return _bootstrap(statistic, [*first, *second])


def verdict(estimate: Estimate, seeds: int) -> str:
    if seeds < SEEDS_FOR_VERDICT or estimate.low is None or estimate.high is None:
        return "too few seeds to tell"
    return "better" if estimate.low > 0.5 else "worse" if estimate.high < 0.5 else "no clear difference"


def _bootstrap(statistic: Callable[..., Array], strata: Sequence[Array]) -> Estimate:
    """A percentile interval, with each stratum resampled from itself alone."""
    value = float(statistic(*strata))
    if min(map(len, strata)) < SEEDS_FOR_INTERVAL:
        return Estimate(value, None, None)
    interval = stats.bootstrap(
        strata,
        lambda *samples, axis: statistic(*samples),  # SciPy always resamples along the last axis.
        n_resamples=RESAMPLES,
        confidence_level=CONFIDENCE,
        method="percentile",
        rng=0,
    ).confidence_interval
    return Estimate(value, float(interval.low), float(interval.high))
