"""How a buffer picks among its live slots."""

from typing import Literal

import numpy as np

from rltrain.buffers.ring import Ring
from rltrain.buffers.sum_tree import SumTree
from rltrain.system.jit import jit
from rltrain.types import Array, State, fill

LEAST_PRIORITY = 1e-12  # Keeps a zero error sampleable even with no epsilon.


class UniformSampler:
    def __init__(self, ring: Ring, rng: np.random.Generator) -> None:
        self.ring = ring
        self.rng = rng
        self._ones = np.ones(0, np.float32)

    def draw(self, count: int, beta: float) -> tuple[Array, Array]:
        """Slots, with replacement, and their importance weights. At least one slot must be live."""
        if len(self._ones) != count:
            self._ones = np.ones(count, np.float32)
        return self.draw_independently(count), self._ones

    def draw_independently(self, count: int) -> Array:
        slots = np.empty(count, np.int64)
        found = 0
        while found < count:
            fractions = self.rng.random(count + count // 2)
            found = _keep_live(fractions, self.ring.live, self.ring.written, slots, found)
        return slots

    def changed(self, slots: Array) -> None:
        """These slots have been written, or are no longer live."""

    def update(self, slots: Array, errors: Array) -> None:
        """Take new errors for live slots."""

    def state_dict(self) -> State:
        return {"rng": self.rng.bit_generator.state}

    def load_state_dict(self, state: State) -> None:
        self.rng.bit_generator.state = state["rng"]


class PrioritizedSampler(UniformSampler):
    """Proportional prioritization (Schaul et al., 2016): priority = error + epsilon, chance ~ priority ** alpha."""

    BYTES_PER_SLOT = 8 + 20  # A priority, and the slot's share of the tree.

    def __init__(
        self, ring: Ring, rng: np.random.Generator, alpha: float, epsilon: float, normalize: Literal["batch", "buffer"]
    ) -> None:
        super().__init__(ring, rng)
        self.epsilon = epsilon
        self.normalize = normalize
        self.priorities = np.zeros(ring.size)  # Before alpha, so that alpha can change.
        self.highest = 1.0  # The highest priority ever given, which new items get.
        self.set_alpha(alpha)

    def draw(self, count: int, beta: float) -> tuple[Array, Array]:
        """One slot from each of `count` equal shares of the total mass."""
        slots, masses = self.tree.find(self.rng.random(count), in_shares=True)
        return slots, self.weights(masses, beta)

    def draw_independently(self, count: int) -> Array:
        return self.tree.find(self.rng.random(count))[0]

    def weights(self, masses: Array, beta: float) -> Array:
        """(N * chance) ** -beta over its greatest value; N and the total mass cancel."""
        least = masses[masses.argmin()] if self.normalize == "batch" else self.tree.least
        return ((least / masses) ** beta).astype(np.float32)

    def changed(self, slots: Array) -> None:
        self.priorities[slots] = priorities = self.ring.live.take(slots) * self.highest
        self.tree.set(slots, priorities, self.alpha)

    def update(self, slots: Array, errors: Array) -> None:
        priorities = errors.astype(np.float64).reshape(len(slots))
        highest = _prioritize(self.priorities, slots, priorities, float(self.epsilon))
        if not highest < np.inf:
            raise ValueError("A priority is NaN or infinite, so none was changed.")
        self.highest = max(self.highest, highest)
        self.tree.set(slots, priorities, self.alpha)

    def set_alpha(self, alpha: float) -> None:
        self.alpha = alpha
        self.tree = SumTree(self.ring.size, keep_least=self.normalize == "buffer")
        self.tree.set(np.arange(self.ring.filled), self.priorities, alpha)

    def state_dict(self) -> State:
        return super().state_dict() | {"highest": self.highest, "priorities": self.priorities[: self.ring.filled]}

    def load_state_dict(self, state: State) -> None:
        """The ring must be loaded first."""
        super().load_state_dict(state)
        self.highest = state["highest"]
        fill(self.priorities, state["priorities"])
        self.set_alpha(self.alpha)


@jit
def _prioritize(stored: Array, slots: Array, values: Array, epsilon: float) -> float:
    """Turn errors into priorities, in place, and store them. Gives the highest, or infinity if it stored none."""
    highest = 0.0
    for i in range(len(slots)):
        if not abs(values[i]) + epsilon < np.inf:
            return np.inf
        values[i] = max(abs(values[i]) + epsilon, LEAST_PRIORITY)
        highest = max(highest, values[i])
    for i in range(len(slots)):
        stored[slots[i]] = values[i]
    return highest


@jit
def _keep_live(fractions: Array, live: Array, written: Array, slots: Array, found: int) -> int:
    filled = 0
    for rows in written:
        filled = max(filled, min(rows * len(written), len(live)))
    for fraction in fractions:
        slot = int(fraction * filled)
        if live[slot] and found < len(slots):
            slots[found] = slot
            found += 1
    return found
