"""A binary tree over slots that gives the sum and the least of their masses, and finds a slot by cumulative mass.

A large tree does not fit the CPU's cache. So only every third level is stored, in groups of eight nodes that fill one
cache line, and the two levels above a group are added up when needed. Both walks take the whole batch through one
level before the next, so that its cache misses overlap.
"""

import numpy as np
from numba import njit

from rltrain.system.jit import jit
from rltrain.types import Array

GROUP = 8
LINE_BYTES = 64


class SumTree:
    """A parent is always recomputed from its children, so rounding never accumulates and depends on no history."""

    def __init__(self, size: int, keep_least: bool = False) -> None:
        groups = [1]  # In each level, from the slots up. The root is the first node of a group of its own.
        while len(groups) == 1 or size > 1:
            groups.insert(-1, size := -(-size // GROUP))
        self._starts = GROUP * np.cumsum([0, *groups[:-1]])  # Each level's first node.
        memory = np.zeros(GROUP * (sum(groups) + 1))
        self._sums = memory[-memory.ctypes.data % LINE_BYTES // memory.itemsize :][: GROUP * sum(groups)]
        self._least = np.zeros(len(self._sums) if keep_least else 0)

    @property
    def total(self) -> float:
        return float(self._sums[-GROUP])

    @property
    def least(self) -> float:
        """The least mass above zero. It needs `keep_least`."""
        return float(self._least[-GROUP])

    def masses(self, slots: Array) -> Array:
        return self._sums[slots]

    def set(self, slots: Array, priorities: Array, alpha: float) -> None:
        """Each mass becomes `priority ** alpha`; priority 0 empties the slot. A slot named twice gets the later."""
        _set_sums(self._sums, self._starts, slots, priorities, alpha)
        if len(self._least):
            _set_least(self._least, self._starts, slots, self._sums[slots])

    def find(self, fractions: Array, in_shares: bool = False) -> tuple[Array, Array]:
        """For each fraction of the total mass, the slot where it falls and that slot's mass.

        With `in_shares`, the mass is cut into equal shares, and each fraction is one of its own share.
        """
        slots, masses = np.zeros(len(fractions), np.int64), fractions.copy()
        _find(self._sums, self._starts, masses, slots, in_shares)
        return slots, masses


@njit(inline="always")
def _sum(sums: Array, first: int, count: int) -> float:
    """Of 1, 2 or 4 neighbours, in the binary tree's order."""
    first = max(first, 0)  # Spares each read Numba's check for a negative index.
    if count == 4:
        return (sums[first] + sums[first + 1]) + (sums[first + 2] + sums[first + 3])
    return sums[first] + sums[first + 1] if count == 2 else sums[first]


@jit
def _set_sums(sums: Array, starts: Array, slots: Array, priorities: Array, alpha: float) -> None:
    paths = slots.copy()
    for i, slot in enumerate(slots):
        sums[slot] = priorities[i] ** alpha if priorities[i] > 0 else 0.0
    for level in range(len(starts) - 1):
        for i in range(len(paths)):
            paths[i] //= GROUP
            first = starts[level] + GROUP * paths[i]
            sums[starts[level + 1] + paths[i]] = _sum(sums, first, 4) + _sum(sums, first + 4, 4)


@jit
def _set_least(least: Array, starts: Array, slots: Array, masses: Array) -> None:
    paths = slots.copy()
    least[slots] = masses
    for level in range(len(starts) - 1):
        for i in range(len(paths)):
            paths[i] //= GROUP
            first = starts[level] + GROUP * paths[i]
            lowest = np.inf
            for mass in least[first : first + GROUP]:
                lowest = min(lowest, mass if mass > 0 else np.inf)
            least[starts[level + 1] + paths[i]] = lowest


@jit
def _find(sums: Array, starts: Array, remaining: Array, paths: Array, in_shares: bool) -> None:
    """`remaining` comes in with fractions, and goes out with masses."""
    for i in range(len(paths)):
        remaining[i] = ((i + remaining[i]) / len(paths) if in_shares else remaining[i]) * sums[len(sums) - GROUP]
    for level in range(len(starts) - 2, -1, -1):
        start = starts[level]
        for i in range(len(paths)):
            paths[i] *= GROUP
        for width in (4, 2, 1):
            for i, node in enumerate(paths):
                left = _sum(sums, start + node, width)
                right = _sum(sums, start + node + width, width)
                turn = (remaining[i] >= left) & (right > 0)  # Rounding must not lead to an empty slot.
                remaining[i] -= turn * left
                paths[i] += turn * width
    for i in range(len(paths)):
        remaining[i] = sums[paths[i]]
