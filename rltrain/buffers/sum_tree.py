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


@njit(cache=True)
def _set(nodes: Array, slots: Array, priorities: Array, alpha: float) -> None:
    for i in range(len(slots)):
        node = len(nodes) // 2 + slots[i]
        mass = priorities[i] ** alpha if priorities[i] > 0 else 0.0
        if mass == nodes[node, SUM]:
            continue
        nodes[node, SUM] = nodes[node, LEAST] = mass
        while node > 1:
            node //= 2
            nodes[node, SUM] = nodes[2 * node, SUM] + nodes[2 * node + 1, SUM]
            left, right = nodes[2 * node, LEAST], nodes[2 * node + 1, LEAST]
            nodes[node, LEAST] = min(left, right) if left > 0 and right > 0 else max(left, right)


@njit(cache=True)
def _find(nodes: Array, fractions: Array) -> tuple[Array, Array]:
    slots, masses, first_leaf = np.empty(len(fractions), np.int64), np.empty(len(fractions)), len(nodes) // 2
    for i in range(len(fractions)):
        node, remaining = 1, fractions[i] * nodes[1, SUM]
        while node < first_leaf:
            node *= 2
            if remaining >= nodes[node, SUM] and nodes[node + 1, SUM] > 0:  # Rounding must not lead to an empty slot.
                remaining -= nodes[node, SUM]
                node += 1
        slots[i], masses[i] = node - first_leaf, nodes[node, SUM]
    return slots, masses
