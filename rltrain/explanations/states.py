"""Reading and changing single inputs of the states that a policy has met."""

from collections.abc import Callable
from typing import Any

from rltrain.spaces import Spaces
from rltrain.spaces.names import Element
from rltrain.types import Array, Observation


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
