"""What each step adds to each limited metric. A *cost* has the sign that makes more worse."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from rltrain.envs.reading.metrics import numbers_in
from rltrain.measures import SUCCESS
from rltrain.measures.limits import Limits
from rltrain.spaces import Spaces
from rltrain.training.collector import Collected
from rltrain.training.limits.spreading import Spreader
from rltrain.types import Array, State


class Closed(NamedTuple):
    """An episode."""

    reward: float  # As it is learned from.
    counts: Array  # For each limit, the number of its costs that the metric is a mean of.


class Costs:
    """An episode's costs add up to its metric, but for a constant and, for a mean, a factor.

    A step's cost is its value if the metric is a sum, and its value less the bound if that is a mean. Otherwise it is
    the change of the value. A value that only the last step has is spread over the steps that seem to have caused it.
    """

    def __init__(self, limits: Limits, spaces: Spaces, lanes: int) -> None:
        self._limits = limits
        self._signs = np.array([limit.sign for limit in limits])
        self._bounds = np.array([limit.bound for limit in limits])
        self._is_mean = np.array([limit.reduction == "mean" for limit in limits])
        self._is_last = np.array([limit.reduction == "last" for limit in limits])
        self._rewards = np.zeros(lanes)
        self._counts = np.zeros((lanes, len(limits)))
        self._latest = np.zeros((lanes, len(limits)))
        self._origins = np.full(len(limits), np.nan)  # The first value that came before an episode's end.
        self.spreader = Spreader(limits, spaces, lanes)

    def of(self, collected: Collected) -> tuple[Array, list[Closed]]:
        """[envs, limits], and one for each of its episodes."""
        step = collected.step
        lanes = collected.first_lane + np.arange(len(step.reward))
        self._restart(lanes[list(collected.cut)])
        is_real = np.ones(len(lanes), bool) if step.idle is None else ~step.idle
        numbers = [numbers_in(info) if real else {} for info, real in zip(collected.infos, is_real, strict=True)]
        values = np.array([[own.get(limit.name, np.nan) for limit in self._limits] for own in numbers])
        costs = values - self._is_mean * self._bounds
        if self._is_last.any():
            costs = np.where(self._is_last, self._changes(values, lanes, collected, numbers), costs)
        self._rewards[lanes] += step.reward
        self._counts[lanes] += ~np.isnan(values)
        ended = [collected.first_lane + episode.row for episode in collected.episodes]
        closed = [Closed(self._rewards[x], np.where(self._is_mean, self._counts[x], 1)) for x in ended]
        self._restart(ended)
        return (np.where(np.isnan(costs), 0, costs) * self._signs).astype(np.float32), closed

    def state_dict(self) -> State:
        arrays = {"rewards": self._rewards, "counts": self._counts, "latest": self._latest, "origins": self._origins}
        return arrays | {"spreader": self.spreader.state_dict()}

    def load_state_dict(self, state: State) -> None:
        names = "rewards", "counts", "latest", "origins"
        self._rewards, self._counts, self._latest, self._origins = (np.array(state[name]) for name in names)
        self.spreader.load_state_dict(state["spreader"])

    def _changes(self, values: Array, lanes: Array, collected: Collected, numbers: list[dict[str, float]]) -> Array:
        ended = collected.step.ended
        early = np.fmax.reduce(np.where(ended[:, None], np.nan, values))
        self._origins = np.where(np.isnan(self._origins), early, self._origins)
        for column, limit in enumerate(self._limits):
            if limit.name == SUCCESS:  # Many envs report only success.
                values[ended & np.isnan(values[:, column]), column] = 0
        changes = values - np.where(self._counts[lanes] > 0, self._latest[lanes], self._origins)
        self._latest[lanes] = np.where(np.isnan(values), self._latest[lanes], values)
        is_final = self._is_last & np.isnan(self._origins)
        if not is_final.any():
            return changes
        return np.where(is_final, self.spreader.shares(collected.step, lanes, numbers, values), changes)

    def _restart(self, lanes: Array | list[int]) -> None:
        if len(lanes):
            self._rewards[lanes] = self._counts[lanes] = 0
            self.spreader.restart(lanes)


def of_logged(limits: Limits, infos: Mapping[str, Any], steps: int) -> Array:
    """[steps, limits] for a logged episode, with NaN where it has no value."""
    costs = np.full((steps, len(limits)), np.nan)
    for cost, limit in zip(costs.T, limits, strict=True):
        outer, _, inner = limit.name.partition(".")
        given: Any = infos[outer].get(inner) if isinstance(infos.get(outer), Mapping) else infos.get(limit.name)
        values = np.ravel(given)
        if values.dtype.kind not in "biuf" or len(values) not in (1, steps, steps + 1):
            continue
        cost[-len(values[-steps:]) :] = values[-steps:]
        present = np.isfinite(cost)
        if limit.reduction == "last":
            cost[present] = np.diff(cost[present], prepend=cost[present][0] if present.sum() > 1 else limit.bound)
        cost[:] = limit.sign * np.where(present, cost - limit.bound * (limit.reduction == "mean"), np.nan)
    return costs
