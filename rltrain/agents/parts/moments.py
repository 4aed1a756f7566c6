"""Running statistics for normalizing observations and rewards."""

import numpy as np
import torch
from numba import njit
from torch import Tensor, nn

from rltrain.types import Array


class RunningMoments(nn.Module):
    """The mean and standard deviation of each column of all rows seen (Chan et al., 1979), in float64 on the host."""

    def __init__(self, columns: int) -> None:
        super().__init__()
        self._table = np.zeros((3, columns))
        self._count, self.mean, self._squares = self._table

    def add(self, rows: Array) -> None:
        _add(self._count, self.mean, self._squares, rows.astype(np.float64, order="C"))

    @property
    def std(self) -> Array:
        return np.sqrt(self._squares / np.maximum(self._count, 1) + 1e-8)

    def get_extra_state(self) -> Tensor:
        return torch.tensor(self._table)

    def set_extra_state(self, state: Tensor) -> None:
        self._table[:] = state.numpy()


@njit(cache=True)
def _add(count: Array, mean: Array, squares: Array, rows: Array) -> None:
    for column in range(len(mean)):
        before = mean[column]
        shift = 0.0
        gain = 0.0
        count[column] += len(rows)
        for value in rows[:, column]:
            shift += value - before
        mean[column] += shift / count[column]
        for value in rows[:, column]:
            gain += (value - before) * (value - mean[column])
        squares[column] += gain


class RewardNormalizer(nn.Module):
    """Divides rewards by the running standard deviation of their discounted sums (Engstrom et al., 2020)."""

    LIMIT = 10.0
    training_only = True

    def __init__(self, gamma: float) -> None:
        super().__init__()
        self.gamma = gamma
        self.moments = RunningMoments(1)
        self._sums = np.zeros(1)  # Broadcasts to one per env at the first step.

    def forward(self, reward: Array, ended: Array) -> Array:
        sums = self._sums * self.gamma + reward
        self.moments.add(sums[:, None])
        self._sums = np.where(ended, 0.0, sums)
        return np.minimum(np.maximum(reward / self.moments.std, -self.LIMIT), self.LIMIT)

    def get_extra_state(self) -> Tensor:
        return torch.tensor(self._sums)

    def set_extra_state(self, state: Tensor) -> None:
        self._sums = state.numpy().copy()
