"""Choosing one policy, among the checkpoints of an agent and among candidates alike.

The evaluations during training all play the same few episodes, so the highest of them is partly luck. They only pick
the finalists. Those play the same new episodes, and more of them while the difference is unclear.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from rltrain.measures import FAILED, often_fails
from rltrain.measures.comparing import Gap, gap
from rltrain.types import Array

MOST_FINALISTS = 4
FIRST_ROUND = 20  # Episodes.
LEAST_ROUND = 8
GROWTH = 4
MOST_EPISODES = 4000
NEGLIGIBLE = 0.005  # As a share of the range of all evaluations.


class Scores(NamedTuple):
    """Of some episodes."""

    merits: Array = np.zeros(0)  # By the objective, with the sign that makes more better.
    returns: Array = np.zeros(0)
    failures: Array = np.zeros(0)  # 1 for each that a failure of the env ended.

    @property
    def is_sound(self) -> bool:
        return not (len(self.failures) and often_fails({FAILED: self.failures.mean()}))

    @property
    def merit(self) -> float:
        present = self.merits[~np.isnan(self.merits)]
        return float(present.mean()) if len(present) else -np.inf


@dataclass(eq=False)
class Finalist:
    candidate: str | None
    step: int
    remembers: bool  # Its policy keeps a state, which makes it harder to deploy.
    evaluated: Scores  # During training.
    length: float  # Of an episode, on average.
    fresh: Scores = field(default_factory=Scores)

    @property
    def scores(self) -> Scores:
        return self.fresh if len(self.fresh.merits) else self.evaluated

    @property
    def merit(self) -> float:
        return self.scores.merit


Play = Callable[[Finalist, int], tuple[Scores, int]]
"""Has it play until it has that many new episodes. Gives the scores of them all, and all their steps."""


class Finals:
    def __init__(self, finalists: Sequence[Finalist], rare_loss: float, span: float) -> None:
        """They are in the order of their steps. `span` is the range of all the run's evaluations."""
        self._finalists = finalists
        self._rare_loss = rare_loss
        self._negligible = NEGLIGIBLE * span

    def hold(self, play: Play, allowance: float) -> Finalist:
        """It takes about `allowance` steps at most. With too few for a round, the evaluations decide."""
        left = self._seeded()
        steps = dict.fromkeys(left, 0)
        played = 0
        wanted = FIRST_ROUND
        while len(left) > 1:
            affordable = int((allowance - sum(steps.values())) / sum(finalist.length for finalist in left))
            more = min(wanted - played, affordable, MOST_EPISODES - played)
            if more < max(LEAST_ROUND, played / 4):
                break
            played += more
            wanted *= GROWTH
            for finalist in left:
                finalist.fresh, steps[finalist] = play(finalist, played)
                finalist.length = steps[finalist] / played
            left = self._not_beaten(left)
            if played > FIRST_ROUND:
                left = [x for i, x in enumerate(left) if all(self._may_lead(x, other) for other in left[:i])]
        winner = left[0]
        for challenger in left[1:]:
            if self._displaces(challenger, winner):
                winner = challenger
        return winner

    def lead(self, first: Finalist, second: Finalist) -> Gap:
        """On new episodes, if both have played any. Where the objective cannot tell them apart, by the return."""
        is_fresh = len(first.fresh.merits) and len(second.fresh.merits)
        a, b = (first.fresh, second.fresh) if is_fresh else (first.evaluated, second.evaluated)
        if a.is_sound != b.is_sound:
            return Gap(np.inf if a.is_sound else -np.inf, 0.0, min(len(a.merits), len(b.merits)), 0.0)
        by_merit = gap(a.merits, b.merits, self._rare_loss)
        return by_merit if by_merit.mean or by_merit.error else gap(a.returns, b.returns)

    def newest(self, candidate: str | None) -> Finalist:
        return [finalist for finalist in self._finalists if finalist.candidate == candidate][-1]

    def has(self, candidate: str) -> bool:
        return any(finalist.candidate == candidate for finalist in self._finalists)

    def leader(self, candidate: str) -> Finalist:
        """The one of its finalists that went furthest."""
        own = [finalist for finalist in self._finalists if finalist.candidate == candidate]
        return max(own, key=lambda finalist: (len(finalist.fresh.merits), finalist.merit))

    def _seeded(self) -> list[Finalist]:
        """Those that go on to play, in the order in which they win a tie."""
        candidates = list(dict.fromkeys(finalist.candidate for finalist in self._finalists))
        ranked = sorted(self._not_beaten(self._finalists), key=lambda x: (x.evaluated.merit, x.step), reverse=True)
        ranked[1:] = sorted(ranked[1:], key=lambda x: x is not self.newest(x.candidate))
        return sorted(ranked[:MOST_FINALISTS], key=lambda x: (x.remembers, candidates.index(x.candidate), -x.step))

    def _not_beaten(self, finalists: Sequence[Finalist]) -> list[Finalist]:
        leader = max(
            finalists, key=lambda x: (x.scores.is_sound, x.fresh.merit, x.evaluated.merit, x.evaluated.returns.sum())
        )
        return [finalist for finalist in finalists if finalist is leader or self.lead(leader, finalist).lowest <= 0]

    def _may_lead(self, challenger: Finalist, holder: Finalist) -> bool:
        return self.lead(challenger, holder).highest > self._negligible

    def _displaces(self, challenger: Finalist, holder: Finalist) -> bool:
        """Older weights and a policy with a state must lead by a standard error. Between others, the mean decides."""
        lead = self.lead(challenger, holder)
        if challenger.scores.is_sound != holder.scores.is_sound:
            return challenger.scores.is_sound
        if challenger.candidate == holder.candidate and not len(challenger.fresh.merits):
            return False  # It is a finalist because it was ahead on these very episodes.
        is_worse_in_a_tie = challenger.candidate == holder.candidate or challenger.remembers > holder.remembers
        return lead.mean > (lead.error if is_worse_in_a_tie else lead.unseen)
