"""A learner's part in keeping to limits."""

from collections.abc import Sequence

import numpy as np

from rltrain.buffers import Buffer
from rltrain.errors import UsageError
from rltrain.measures import SUCCESS, Measures
from rltrain.measures.limits import KEY, Limits, names_of
from rltrain.spaces import Spaces
from rltrain.training.collector import Collected
from rltrain.training.limits.costs import Costs
from rltrain.training.limits.prices import Price
from rltrain.types import Array, Clock, State, Step

ROUNDS = 100  # In a run.
PROVING_SHARE = 0.35  # Of the run's steps. About this many can go into showing that one policy meets the limits.
PROVING_EPISODES = 20, 2000
PATIENCE = 50  # Episodes. By then, one of them must have had each metric.


class Keeper:
    """Buffers store costs and not charges, so that replayed steps are learned from at the present prices."""

    def __init__(self, limits: Limits, spaces: Spaces, lanes: int, buffer: Buffer, reward_scale: float) -> None:
        buffer.keep_costs(len(limits))
        self._limits = limits
        self._buffer = buffer
        self._reward_scale = reward_scale
        self._costs = Costs(limits, spaces, lanes)
        self._prices = [Price(limit) for limit in limits]
        self._weights = np.zeros(len(limits))
        self._round = 0
        self._reviewed = 0  # The latest round that had a greedy episode.
        self._length = 1.0  # Of recent episodes.
        self._unseen = [name for name in names_of(limits) if name != SUCCESS]

    @property
    def prices(self) -> dict[str, float]:
        """By metric, how much more return one unit of slack would buy."""
        return {x: sum(own.settled for own in self._prices if own.limit.name == x) for x in names_of(self._limits)}

    def charged(self, collected: Collected, clock: Clock) -> tuple[Step, Array]:
        """The step with its costs, and what those come to at present, in the units of stored rewards."""
        assert collected.greedy is not None
        costs, closed = self._costs.of(collected)
        for episode, own in zip(collected.episodes, closed, strict=True):
            self._length += (episode.length - self._length) / min(clock.episodes + 1, 20)
            measures = Measures([], [episode.metrics])
            for price, count in zip(self._prices, own.counts.tolist(), strict=True):
                for value in price.limit.values(measures).tolist():
                    price.see(value, float(own.reward), count, bool(collected.greedy[episode.row]))
            self._require_metrics(list(episode.metrics), clock)
        if (now := clock.steps * ROUNDS // clock.schedule_steps) > self._round:
            self._review(now, clock)
        step = collected.step._replace(cost=costs)
        if self._buffer.on_policy:  # It cannot learn from actions that its policy did not draw.
            step = step._replace(idle=collected.greedy if step.idle is None else step.idle | collected.greedy)
        return step, (costs * self._weights).sum(1)

    def state_dict(self) -> State:
        own = {"round": self._round, "reviewed": self._reviewed, "length": self._length, "unseen": self._unseen}
        own |= {"weights": self._weights, "reductions": [limit.reduction for limit in self._limits]}
        return own | {"costs": self._costs.state_dict(), "prices": [price.state_dict() for price in self._prices]}

    def load_state_dict(self, state: State) -> None:
        """After the buffer's."""
        if state["reductions"] != [limit.reduction for limit in self._limits]:
            raise UsageError(f"A resume cannot change env.metrics for a name in {KEY}. Start anew, with init_from=.")
        self._round, self._reviewed, self._length = state["round"], state["reviewed"], state["length"]
        self._unseen = list(state["unseen"])
        self._weights = np.array(state["weights"])
        self._costs.load_state_dict(state["costs"])
        for price, own in zip(self._prices, state["prices"], strict=True):
            price.load_state_dict(own)
        self._buffer.reprice(self._weights)

    def _review(self, now: int, clock: Clock) -> None:
        self._round = now
        self._costs.spreader.refit()
        if not any(price.round[1] for price in self._prices):
            return
        run_steps = clock.earlier["steps"] + clock.schedule_steps
        episodes = float(np.clip(PROVING_SHARE * run_steps / self._length, *PROVING_EPISODES))
        for price in self._prices:
            price.review(now / ROUNDS, now - self._reviewed, episodes)
        self._reviewed = now
        self._weights = np.array([price.weight * self._reward_scale for price in self._prices])
        self._buffer.reprice(self._weights)

    def _require_metrics(self, names: Sequence[str], clock: Clock) -> None:
        """For an env that could not be tried at the start."""
        self._unseen = [name for name in self._unseen if name not in names]
        if self._unseen and clock.episodes >= PATIENCE:
            raise UsageError(
                f"{KEY} names {self._unseen[0]}, but no episode has had that in its info. Correct the name"
            )
