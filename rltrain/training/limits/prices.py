"""The price of one limit: its Lagrange multiplier, in return for each unit of the metric.

It moves by factors, and by the error as a share of recent errors. So it has no gain in the units of rewards or costs.
A policy follows its price late, so the price overshoots. Whenever the error changes its sign, the price therefore goes
halfway back to where it was at the change before.
"""

import math
import statistics
from dataclasses import dataclass, field

import numpy as np

from rltrain.measures.limits import Limit
from rltrain.types import State

RECENT = 100  # Episodes.
FIRST_LEVEL = -3.0
REACH = 7.0  # Of the level. At its lowest, the price is 0.
# An agent may have to learn its task before it can meet a limit, and charges must not drown that. So at the most, the
# level rises by this much over the run, and evenly.
RISE = 12.0
FIRST_STEP, LAST_STEP = 0.4, 0.035  # Of the level, in a round with a usual error.
LARGEST_ERROR = 1.5
FADING = 0.85  # Of the usual error, in each round.
STEADY_EPISODES, LEAST_FRESH = 10, 0.3
MARGIN = 4.0  # Standard errors of the episodes that will have to show that a policy meets the limit.
SETTLED_ROUNDS = 25


@dataclass
class Price:
    limit: Limit
    unit: float = 0.0  # The spread of returns over that of the metric, when the limit was first broken.
    level: float = FIRST_LEVEL  # The log of the price in that unit.
    excess: float | None = None  # Of the greedy episodes, smoothed over rounds that have few.
    usual_error: float = 0.0
    side: float = 0.0  # The sign of the latest error.
    turned_at: float | None = None  # The level after that last changed.
    lowest: float | None = None  # The least excess of any episode.
    levels: list[float] = field(default_factory=list)  # After the latest rounds.
    misses: list[float] = field(default_factory=list)  # The size of the error in those.
    played: list[list[float]] = field(default_factory=list)  # Of recent episodes: excess, return and count.
    greedy: list[float] = field(default_factory=list)  # The excess of recent greedy episodes.
    round: list[float] = field(default_factory=lambda: [0.0, 0.0])  # Its sum in this round, and their number.

    @property
    def weight(self) -> float:
        """What a step is charged for each unit of its cost."""
        return self._at(self.level) / (statistics.fmean(count for *_, count in self.played) if self.played else 1)

    @property
    def settled(self) -> float:
        """The price swings around the true one, which this estimates from the rounds that were nearest the limit."""
        nearest = [level for _, level in sorted(zip(self.misses, self.levels, strict=True))]
        return self._at(statistics.fmean(nearest[: len(nearest) // 2 + 1])) if nearest else 0.0

    def see(self, value: float, total_reward: float, count: float, is_greedy: bool) -> None:
        excess = self.limit.sign * (value - self.limit.bound)
        self.lowest = excess if self.lowest is None else min(self.lowest, excess)
        self.played = [*self.played[1 - RECENT :], [excess, total_reward, max(count, 1.0)]]
        if is_greedy:
            self.greedy = [*self.greedy[1 - RECENT :], excess]
            self.round = [self.round[0] + excess, self.round[1] + 1]

    def review(self, progress: float, rounds: int, proving_episodes: float) -> None:
        """After this many `rounds`. `progress` goes from 0 to 1 over the run."""
        total, count = self.round
        if not count:
            return
        self.round = [0.0, 0.0]
        fresh = 1.0 if self.excess is None else min(max(count / STEADY_EPISODES, LEAST_FRESH * rounds), 1)
        self.excess = fresh * total / count + (1 - fresh) * (self.excess or 0)
        error = self.excess + self._margin(proving_episodes)
        if not self.unit:
            if error <= 0:
                return
            excesses, returns, _ = np.transpose(self.played)
            self.unit = float((returns.std() or np.abs(returns).mean() or 1) / (excesses.std() or error))
        self.usual_error = FADING * (self.usual_error or abs(error)) + (1 - FADING) * abs(error)
        step = (LAST_STEP + FIRST_STEP * max(1 - progress, 0) ** 2) * min(math.sqrt(rounds), 2)
        push = min(max(error / self.usual_error, -LARGEST_ERROR), LARGEST_ERROR) if error else 0.0
        if self.side * push < 0:
            self.level = self.turned_at = self.level if self.turned_at is None else (self.level + self.turned_at) / 2
        self.side = math.copysign(1, push) if push else self.side
        self.level = min(max(self.level + step * push, -REACH), FIRST_LEVEL + RISE * progress, REACH)
        self.levels = [*self.levels[1 - SETTLED_ROUNDS :], self.level]
        self.misses = [*self.misses[1 - SETTLED_ROUNDS :], abs(error)]

    def state_dict(self) -> State:
        return {name: value for name, value in vars(self).items() if name != "limit"}

    def load_state_dict(self, state: State) -> None:
        vars(self).update({name: state[name] for name in self.state_dict()})

    def _margin(self, proving_episodes: float) -> float:
        """The spread comes from the steps between neighbours, which leave out the policy's own drift."""
        if len(self.greedy) < 2 or self.lowest is None:
            return 0.0
        deviation = math.sqrt(float(np.mean(np.diff(self.greedy) ** 2)) / 2)
        return min(MARGIN * deviation / math.sqrt(proving_episodes), max(-self.lowest / 2, 0.0))

    def _at(self, level: float) -> float:
        return self.unit * math.exp(level) if level > -REACH else 0.0
