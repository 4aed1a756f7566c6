"""Running statistics for normalizing observations."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from rltrain.system.jit import jit
from rltrain.types import Array

LEAST_STD = 2.0**-100  # Less would not survive as a float32.
IGNORING_STD = 2.0**126  # For a column that has never varied. It reads as 0 until it has, whatever its units.


class RunningMoments(nn.Module):
    """The mean and standard deviation of each column of all rows seen (Chan et al., 1979), in float64 on the host."""

    def __init__(self, columns: int, floor: float) -> None:
        """`floor` is added to each variance."""
        super().__init__()
        self._floor = floor
        self._table = np.zeros((3, columns))  # The weight of the rows, their mean, and their squared distances from it.
        self.mean = self._table[1]
        self._weighted = self._table[::2]
        self._told = np.zeros(1, bool)  # Whether `news` has given the present statistics.

    def add(self, rows: Array, first_column: int = 0) -> None:
        _add(self._table, rows.astype(np.float64, order="C"), first_column)
        self._told[0] = False

    def news(self) -> tuple[Array, Array] | None:
        """The mean and the standard deviation, unless they are those that it gave last."""
        if self._told[0]:
            return None
        self._told[0] = True
        return self.mean, self.std

    def fade(self, kept: float) -> None:
        """Multiply the weight of all rows so far by `kept`."""
        np.multiply(self._weighted, kept, self._weighted)

    @property
    def std(self) -> Array:
        std = np.empty(len(self.mean))
        _deviations(self._table, self._floor, std)
        return std

    def get_extra_state(self) -> Tensor:
        return torch.tensor(self._table)

    def set_extra_state(self, state: Tensor) -> None:
        self._table[:] = state.numpy()
        self._told[0] = False


@jit
def _add(table: Array, rows: Array, first_column: int) -> None:
    count = table[0, first_column:]
    mean = table[1, first_column:]
    squares = table[2, first_column:]
    for column in range(rows.shape[1]):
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


@jit
def _deviations(table: Array, floor: float, std: Array) -> None:
    for column in range(len(std)):
        found = math.sqrt(table[2, column] / max(table[0, column], 1.0) + floor)
        std[column] = found if found > LEAST_STD else IGNORING_STD
