"""The states that a policy meets, and reading and changing single inputs of them."""

from collections.abc import Callable
from typing import Any

import numpy as np
import optree

from rltrain.spaces import Spaces
from rltrain.spaces.names import Element
from rltrain.types import Array, Observation

MOST_BYTES = 200_000_000


class Visits:
    """Once they fill the room, every other one is dropped, so that those kept still span the episodes."""

    def __init__(self) -> None:
        self._kept: list[Observation[Array]] = []
        self._calls = 0
        self._every = 1

    def add(self, obs: Observation[Array]) -> None:
        if self._kept and [x.shape[1:] for x in self._kept[0].leaves] != [x.shape[1:] for x in obs.leaves]:
            self._kept = []  # A set has outgrown its room, so the episodes have begun again.
        if self._calls % self._every == 0:
            self._kept.append(obs.map(np.copy))
            if len(self._kept) * sum(part.nbytes for part in obs.parts()) > MOST_BYTES:
                self._kept, self._every = self._kept[::2], 2 * self._every
        self._calls += 1

    def joined(self) -> Observation[Array]:
        joined: Any = optree.tree_map(lambda *parts: np.concatenate(parts), *self._kept)  # type: ignore[arg-type]
        return joined


def count_of(obs: Observation[Array]) -> int:
    return len(obs.leaves[0])


def rows_of(obs: Observation[Array], rows: Array) -> Observation[Array]:
    return obs.map(lambda part: part[rows])


def value_of(element: Element, obs: Observation[Array], spaces: Spaces) -> Array:
    """In the newest frame, and in the env's units."""
    return by_frame(obs.leaves[element.array], spaces)[:, -1, element.index] + origin_of(element, spaces)


def origin_of(element: Element, spaces: Spaces) -> float:
    origin = spaces.observed[element.array].origin
    return origin[element.index] if origin else 0.0


def by_frame(leaf: Array, spaces: Spaces) -> Array:
    return leaf.reshape(len(leaf), spaces.frames, -1)


def with_input(
    obs: Observation[Array], array: int, index: int | slice, values: Any, spaces: Spaces
) -> Observation[Array]:
    leaf = obs.leaves[array].copy()
    by_frame(leaf, spaces)[:, :, index] = values
    return obs._replace(leaves=(*obs.leaves[:array], leaf, *obs.leaves[array + 1 :]))


def in_env_units(action: Array, obs: Observation[Array], spaces: Spaces) -> Callable[[Element], Array]:
    """Gives the values of any element of these actions."""
    within = spaces.bounds_in(obs.leaves)
    parts = [part.actions.to_batch(*part.share(action, within)) for part in spaces.actions.parts]
    return lambda element: parts[element.array].reshape(len(action), -1)[:, element.index]
