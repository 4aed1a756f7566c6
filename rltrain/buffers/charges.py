"""Rewards less the present price of their steps' costs."""

from typing import Any

import numpy as np

from rltrain.types import Array


class Charges:
    def __init__(self, reward: Array, limits: int) -> None:
        """`reward` is a buffer's own column."""
        self.costs = np.zeros((*reward.shape, limits), np.float32)
        self.net = np.zeros(reward.shape, np.float32)
        self._reward = reward
        self._weights = np.zeros(limits)

    def put(self, index: Any, costs: Array | None) -> None:
        """After the rewards."""
        self.costs[index] = 0 if costs is None else costs
        self._work_out(index)

    def reprice(self, weights: Array, filled: int) -> None:
        self._weights = weights
        self._work_out(slice(filled))

    def _work_out(self, index: Any) -> None:
        self.net[index] = self._reward[index] - (self.costs[index] * self._weights).sum(-1)
