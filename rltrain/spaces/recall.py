"""What a policy may know of its episode besides the latest observation: the step's number, and the past.

Nothing here is learned. The same arithmetic runs on NumPy arrays in training, and on tensors in an exported graph.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from rltrain.types import Array, Observation

if TYPE_CHECKING:
    from rltrain.spaces.actions import Actions
    from rltrain.spaces.observations import Leaf


@dataclass(frozen=True)
class Recall:
    """It gives the network one more vector, which begins with the number of steps so far.

    With `history`, there follow the episode's first observation, its mean observation, the sum of its actions, and
    then the latest changes of the observation and the latest actions. Changes, unlike the observations themselves,
    can begin at 0 in any units. A *memory* is that vector and the latest observation, and is all 0 at a start.
    """

    history: int
    clock: int | None  # After this many steps it starts anew by itself.
    leaves: tuple["Leaf", ...]
    actions: "Actions"

    @cached_property
    def size(self) -> int:
        return 1 + sum(self._widths)

    @cached_property
    def memory_size(self) -> int:
        return self.size + self._widths[0]

    def see(self, memory: Any, leaves: Sequence[Any], xp: Any = np) -> Any:
        """The vector for this observation. `xp` is numpy or torch."""
        if not self.history:
            return memory
        age, first, mean, effort, changes, taken, before = self._split(memory)
        now = self._code(leaves, xp)
        change = xp.where(age > 0, now - before, xp.zeros_like(now))
        parts = [age, xp.where(age > 0, first, now), mean + (now - mean) / (age + 1), effort]
        return xp.concatenate([*parts, change, changes[:, : -now.shape[1]], taken], axis=1)

    def after(self, recalled: Any, leaves: Sequence[Any], action: Any, xp: Any = np) -> Any:
        """The memory once this action is taken, where `see` gave `recalled`."""
        memory = age = recalled[:, :1] + 1
        if self.history:
            _, first, mean, effort, changes, taken, _ = self._split(recalled)
            choices = len(self.actions.sizes)
            action = xp.asarray(action, dtype=xp.float32)
            code = [_one_hot(action, self._options, xp), action[:, choices:]]
            code[1] = code[1].clip(-1, 1) if self.actions.bounded else code[1]
            latest = xp.concatenate(code, axis=1)
            parts = [age, first, mean, effort + latest, changes, latest, taken[:, : -latest.shape[1]]]
            memory = xp.concatenate([*parts, self._code(leaves, xp)], axis=1)
        return memory if self.clock is None else xp.where(age < self.clock, memory, xp.zeros_like(memory))

    def show(self, obs: Observation[Any], xp: Any = np) -> Observation[Any]:
        """As the network sees it. The memory of `obs` is this one's, and then any that the network has itself."""
        assert obs.memory is not None
        own, rest = obs.memory[:, : self.memory_size], obs.memory[:, self.memory_size :]
        return Observation((*obs.leaves, self.see(own, obs.leaves, xp)), obs.mask, rest if rest.shape[1] else None)

    def remember(self, shown: Observation[Any], action: Any, networks: Any, xp: Any = np) -> Any:
        """The next memory for `show`, given the network's own."""
        own = self.after(shown.leaves[-1], shown.leaves[:-1], action, xp)
        return own if networks is None else xp.concatenate([own, networks], axis=1)

    @cached_property
    def _widths(self) -> list[int]:
        seen = sum(sum(leaf.sizes) or math.prod(leaf.shape) for leaf in self.leaves) if self.history else 0
        done = sum(self.actions.sizes) + len(self.actions.low) if self.history else 0
        return [seen, seen, done, self.history * seen, self.history * done]

    @cached_property
    def _options(self) -> Array:
        return _columns(self.actions.sizes, (0,) * len(self.actions.sizes))

    @cached_property
    def _categories(self) -> list[Array]:
        return [_columns(leaf.sizes, leaf.starts) for leaf in self.leaves]

    @cached_property
    def _edges(self) -> list[int]:
        return [0, *np.cumsum([1, *self._widths]).tolist(), self.memory_size]

    def _split(self, rows: Any) -> list[Any]:
        return [rows[:, start:end] for start, end in zip(self._edges, self._edges[1:], strict=False)]

    def _code(self, leaves: Sequence[Any], xp: Any) -> Any:
        parts = []
        for leaf, columns, values in zip(self.leaves, self._categories, leaves, strict=True):
            values = values.reshape(-1, math.prod(leaf.shape))
            parts.append(_one_hot(values, columns, xp) if leaf.sizes else xp.asarray(values, dtype=xp.float32))
        return parts[0] if len(parts) == 1 else xp.concatenate(parts, axis=1)


def _columns(sizes: Sequence[int], starts: Sequence[int]) -> Array:
    """For each column of a one-hot code, its element and its category."""
    pairs = [(j, start + k) for j, (start, size) in enumerate(zip(starts, sizes, strict=True)) for k in range(size)]
    return np.array(pairs, np.int64).reshape(-1, 2).T


def _one_hot(values: Any, columns: Array, xp: Any) -> Any:
    if not columns.size:
        return values[:, :0]
    return xp.asarray(values[:, xp.asarray(columns[0])] == xp.asarray(columns[1]), dtype=xp.float32)
