"""A binary tree over slots that gives the sum and the least of their masses, and finds a slot by cumulative mass."""

import numpy as np
from numba import njit

from rltrain.types import Array

SUM, LEAST = 0, 1


class SumTree:
    """A parent is always recomputed from its children, so rounding never accumulates and depends on no history."""

    def __init__(self, size: int) -> None:
        self._nodes = np.zeros((2 << (size - 1).bit_length(), 2))  # Node i has children 2i and 2i + 1.

    @property
    def total(self) -> float:
        return float(self._nodes[1, SUM])

    @property
    def least(self) -> float:
        """The least mass above zero."""
        return float(self._nodes[1, LEAST])

    def masses(self, slots: Array) -> Array:
        return self._nodes[len(self._nodes) // 2 + slots, SUM]

    def set(self, slots: Array, priorities: Array, alpha: float) -> None:
        """Each mass becomes `priority ** alpha`; priority 0 empties the slot."""
        _set(self._nodes, slots, priorities, alpha)

    def find(self, fractions: Array) -> tuple[Array, Array]:
        """For each fraction of the total mass, the slot where it falls and that slot's mass."""
        return _find(self._nodes, fractions)


# Both walks take the whole batch through one level before the next. A large tree does not fit the CPU's cache, and
# this way the batch's misses overlap, where those of one path would each wait for the last.


@njit(cache=True)
def _set(nodes: Array, slots: Array, priorities: Array, alpha: float) -> None:
    paths, width = len(nodes) // 2 + slots, len(nodes) // 2
    for i, node in enumerate(paths):
        nodes[node, SUM] = nodes[node, LEAST] = priorities[i] ** alpha if priorities[i] > 0 else 0.0
    while width > 1:
        width //= 2
        for i in range(len(paths)):
            node = paths[i] = paths[i] >> 1
            nodes[node, SUM] = nodes[2 * node, SUM] + nodes[2 * node + 1, SUM]
            left, right = nodes[2 * node, LEAST], nodes[2 * node + 1, LEAST]
            nodes[node, LEAST] = min(left, right) if left > 0 and right > 0 else max(left, right)


@njit(cache=True)
def _find(nodes: Array, fractions: Array) -> tuple[Array, Array]:
    paths, remaining, width = np.ones(len(fractions), np.int64), fractions * nodes[1, SUM], 1
    while width < len(nodes) // 2:
        width *= 2
        for i in range(len(paths)):
            left, right = nodes[2 * paths[i], SUM], nodes[2 * paths[i] + 1, SUM]
            turn = (remaining[i] >= left) & (right > 0)  # Rounding must not lead to an empty slot.
            remaining[i] -= turn * left
            paths[i] = 2 * paths[i] + turn
    return paths - width, nodes[:, SUM][paths]
