"""Choosing a policy that meets the limits. Finalists play new episodes, the best first, until those show it."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from rltrain.choosing.finals import Finalist, Finals
from rltrain.measures import Measures
from rltrain.measures.limits import Limit, Limits, worst_excess
from rltrain.types import Array

SURE = 2.8  # Standard errors.
FIRST_ROUND = 20  # Episodes. Fewer show nothing.
ENOUGH = 100  # It plays at least this many if it can.
ENOUGH_ALIKE = 500  # And this many if they all have one value, which then stands for all others.
MOST_EPISODES = 4000
MOST_PROVEN = 2

Play = Callable[[Finalist, int], Measures]
"""Has it play until it has that many new episodes, and gives them all."""


class Screening:
    def __init__(self, limits: Limits, evaluated: Mapping[Finalist, Measures], finals: Finals) -> None:
        self._limits = limits
        self._measures = dict(evaluated)  # Or those of its new episodes.
        self._finals = finals
        self.proven: list[Finalist] = []

    def hold(self, play: Play | None, allowance: float) -> Finalist:
        """The best that proves to meet the limits, or else the closest. It takes about `allowance` steps at most."""
        for finalist in sorted(self._measures, key=lambda x: (x.evaluated.merit, x.step), reverse=True):
            if len(self.proven) == MOST_PROVEN or any(self._finals.lead(x, finalist).lowest >= 0 for x in self.proven):
                break
            if play is None:
                is_proven = self._shows(finalist, len(self._measures[finalist].returns))
            else:
                is_proven = self._try(finalist, play, min(int(allowance / 2 / finalist.length), MOST_EPISODES))
                allowance -= len(finalist.fresh.merits) * finalist.length
            if is_proven and finalist.scores.is_sound:
                self.proven.append(finalist)
        if not self.proven:
            return min(self._measures, key=self._distance)
        first, second = self.proven[0], self.proven[-1]
        return second if self._finals.lead(second, first).mean > 0 else first

    def _try(self, finalist: Finalist, play: Play, most: int) -> bool:
        most = max(most, FIRST_ROUND)
        count = FIRST_ROUND
        if not self._has_hope(finalist, most, errors=SURE):
            return False
        while True:
            self._measures[finalist] = play(finalist, count)
            if self._shows(finalist, most):
                return True
            # The cheaper it is to go on, the more hopeless a finalist must look to be dropped.
            if count == most or not self._has_hope(finalist, most, errors=min(math.log2(most / count) / 2, SURE)):
                return False
            count = 2 * count if 3 * count <= most else most

    def _shows(self, finalist: Finalist, most: int) -> bool:
        count = len(self._measures[finalist].returns)
        for limit in self._limits:
            values = limit.values(self._measures[finalist])
            if len(values) < FIRST_ROUND or count < min(ENOUGH if np.ptp(values) else ENOUGH_ALIKE, most):
                return False
            stands_for_all = not np.ptp(values) and (count >= ENOUGH_ALIKE or math.isclose(values[0], limit.bound))
            if limit.excess(values[0] if stands_for_all else self._worst_mean(limit, values, len(values))) > 0:
                return False
        return True

    def _has_hope(self, finalist: Finalist, most: int, errors: float) -> bool:
        """Whether `most` episodes could show it, if its true mean is better by this many standard errors."""
        for limit in self._limits:
            if len(values := limit.values(self._measures[finalist])) < 2:
                continue
            luck = errors * values.std(ddof=1) / math.sqrt(len(values))
            if limit.excess(self._worst_mean(limit, values, most) if np.ptp(values) else values[0]) > luck:
                return False
        return True

    def _worst_mean(self, limit: Limit, values: Array, count: int) -> float:
        """Wilson's bound, for any metric: it allows for a few more episodes as bad as the worst of these."""
        jump = (limit.sign * (values - values.mean())).max() if np.ptp(values) else self._least_jump(limit)
        shift = SURE**2 * jump / (2 * count)
        return float(values.mean() + limit.sign * (shift + math.hypot(SURE * values.std() / math.sqrt(count), shift)))

    def _least_jump(self, limit: Limit) -> float:
        """Between the episodes of any one finalist. It is 1 for a flag, and 0 if nothing is left to chance."""
        jumps = np.concatenate([np.diff(np.unique(limit.values(own))) for own in self._measures.values()])
        return float(jumps.min()) if len(jumps) else 0.0

    def _distance(self, finalist: Finalist) -> tuple[bool, float, float, int]:
        excess = worst_excess(self._limits, self._measures[finalist])
        return not finalist.scores.is_sound, excess, -finalist.merit, -finalist.step
