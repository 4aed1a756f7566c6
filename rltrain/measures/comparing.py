"""Whether one policy is better than another, from their scores on the same episodes."""

import math
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from rltrain.types import Array

SURE = 0.995  # One-sided. A comparison is looked at several times, as more episodes are played.
NEIGHBOURS = 50  # An episode is compared with about this many that were played around the same time.
RARE_LOSS = 10.0  # A loss is large at this many times the interquartile range of all returns.


class Gap(NamedTuple):
    """By how much the first leads, on average."""

    mean: float
    error: float  # Its standard error, with `unseen` in it.
    episodes: int
    unseen: float  # What one more rare loss would take from a mean.

    @property
    def lowest(self) -> float:
        return self.mean - self._margin

    @property
    def highest(self) -> float:
        return self.mean + self._margin

    @property
    def _margin(self) -> float:
        from scipy import special

        return float(special.stdtrit(self.episodes - 1, SURE)) * self.error if self.episodes > 1 else math.inf


def gap(first: npt.ArrayLike, second: npt.ArrayLike, rare_loss: float = 0.0) -> Gap:
    """On the episodes that both have played. NaN stands for an episode with no score.

    The error allows for one loss of the size `rare_loss`, which these episodes may have been too few to show.
    """
    count = min(np.size(first), np.size(second))
    sides = [np.asarray(side, float)[:count] for side in (first, second)]
    present = [side[~np.isnan(side)] for side in sides]
    sizes = list(map(len, present))
    if not min(sizes):  # One with no score at all is last.
        return Gap(math.copysign(math.inf, sizes[0] - sizes[1]) if max(sizes) else 0.0, 0.0, count, 0.0)
    errors = [_error(sides[0] - sides[1])] if min(sizes) == count else map(_error, present)
    unseen = rare_loss / count
    return Gap(float(present[0].mean() - present[1].mean()), math.hypot(*errors, unseen), min(sizes), unseen)


def largest_rare_loss(returns: Array) -> float:
    """How far the worst of a run's training episodes fell below those around it, if that was exceptional. Else 0."""
    if len(returns) < NEIGHBOURS:
        return 0.0
    blocks = returns[len(returns) % NEIGHBOURS :].reshape(-1, NEIGHBOURS)
    low, usual, high = np.quantile(blocks, (0.25, 0.5, 0.75), axis=1)
    loss = float((usual - blocks.min(1)).max())
    spread = max(np.ptp(np.quantile(returns, (0.25, 0.75))), np.median(high - low), np.ptp(usual) / 4)
    return loss if loss > RARE_LOSS * spread else 0.0


def _error(values: Array) -> float:
    return float(values.std(ddof=1) / math.sqrt(len(values))) if len(values) > 1 else math.inf
