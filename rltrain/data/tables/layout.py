"""The spaces of a run with no env, as its table shows them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces as gym

from rltrain.data import fitting
from rltrain.data.tables.columns import Column
from rltrain.spaces import Spaces, names
from rltrain.spaces.origins import NARROW

MOST_OPTIONS = 16  # An action of whole numbers is discrete if they span at most this many values.

Labels = Mapping[str, Sequence[str]]


def spaces_of(observed: Sequence[Column], acted: Sequence[Column], given: Labels, frames: int) -> Spaces:
    """Columns of one kind make one array. Otherwise the space is a Dict, with a key for each."""
    labels = {
        x.name: tuple(given.get(x.name) or x.labels()) for x in (*observed, *acted) if x.name in given or x.is_text
    }
    inputs = {x.name: gym.Discrete(len(labels[x.name])) if x.name in labels else _reading(x) for x in observed}
    outputs = {x.name: gym.Discrete(len(labels[x.name])) if x.name in labels else _lever(x) for x in acted}
    found = fitting.spaces_of(_joined(inputs, labels), _joined(outputs, labels), frames)

    def naming(path: tuple[Any, ...], all_names: Sequence[str]) -> dict[str, Any]:
        own = path or tuple(all_names)
        return {"names": own, "labels": labels.get(own[0], ())}

    leaves = tuple(replace(leaf, **naming(leaf.path, list(inputs))) for leaf in found.leaves)
    parts = {part.path: naming(part.path, list(outputs)) for part in found.actions.parts}
    return replace(found, leaves=leaves, actions=names.changed_parts(found.actions, parts))


def _reading(column: Column) -> gym.Box:
    values = column.numbers()
    is_fine = 0 < np.ptp(values) < NARROW * np.abs(values).max() or np.abs(values).max() > 2**24
    return gym.Box(-np.inf, np.inf, (), np.float64 if is_fine else np.float32)


def _lever(column: Column) -> gym.Space[Any]:
    values = column.numbers()
    low, high = values.min(), values.max()
    if not (values % 1).any() and high - low < MOST_OPTIONS:
        return gym.Discrete(int(high - low) + 1, start=int(low))
    return gym.Box(np.float32(low), np.float32(high), ())


def _joined(own: Mapping[str, Any], labels: Labels) -> gym.Space[Any]:
    each = list(own.values())
    if all(isinstance(space, gym.Box) for space in each):
        dtype: Any = np.result_type(*(space.dtype for space in each))
        low, high = np.array([(space.low, space.high) for space in each], dtype).T
        return gym.Box(low, high, dtype=dtype)
    if len(each) == 1:
        return each[0]
    if not labels.keys() & own.keys() and all(isinstance(space, gym.Discrete) for space in each):
        return gym.MultiDiscrete([space.n for space in each], start=[space.start for space in each])
    return gym.Dict(list(own.items()))
