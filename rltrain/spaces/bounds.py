"""The one reader of the range that an env allows for its next amounts.

Bounds are [2, amounts] here: the lowest of each, and then the highest. They are one more leaf of the observation, and
an agent's amounts span them. A `ValueError` says what is wrong with given ones.
"""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from rltrain.spaces import masks
from rltrain.spaces.actions import Actions
from rltrain.spaces.leaves import ROUNDING
from rltrain.spaces.numbers import FLOAT32_MAX
from rltrain.spaces.observations import Leaf, Source, Spaces
from rltrain.types import Array

KEY = "action_bounds"


def with_source(spaces: Spaces, source: Source) -> Spaces:
    inputs = tuple(leaf for leaf in spaces.leaves if source != "observation" or leaf.path[:1] != (KEY,))
    shape = (spaces.frames,) * (spaces.frames > 1) + (2, len(spaces.actions.low))
    leaves = (*inputs, Leaf((KEY,), shape, _dtype(spaces.actions)))
    return dataclasses.replace(
        spaces, leaves=leaves, actions=dataclasses.replace(spaces.actions, relative=True), bounds_source=source
    )


def place(source: Source) -> str:
    return masks.place(source, (KEY,))


def describe(source: Source) -> str:
    return f"the agent's amounts span those from {place(source)}"


def given(spaces: Spaces, observation: Any, info: Mapping[str, Any], method: Callable[[], Any] | None = None) -> Any:
    """What the env says of one state, or None."""
    return masks.fetch(spaces.bounds_source, (KEY,), spaces.frames, observation, info, method)


def as_leaf(spaces: Spaces, bounds: Array) -> Array:
    """In a stack of frames, only the newest is ever read."""
    return bounds if spaces.frames == 1 else np.stack([bounds] * spaces.frames, -3)


def read(actions: Actions, value: Any, needed: bool = True) -> Array:
    """They are narrowed to the space, and to what its dtype holds. Unless `needed`, faulty ones allow all of it."""
    if (found := _read_quickly(actions, value)) is not None:
        return found
    try:
        if value is None:
            raise ValueError("there are no action bounds, though the env had some at its first reset")
        return _narrowed(actions, np.array([_side(actions, side) for side in _sides(actions, value)]))
    except ValueError:
        if needed:
            raise
        return np.nan_to_num([actions.low, actions.high], posinf=0, neginf=0).astype(_dtype(actions))


def element(actions: Actions, index: int) -> str:
    part = next(part for part in actions.parts if part.amounts.start <= index < part.amounts.stop)
    within = np.unravel_index(index - part.amounts.start, part.actions.shape)
    own = f" ({part.actions.names[index - part.amounts.start]})" if part.actions.names else ""
    return "action" + "".join(f"[{key!r}]" for key in (*part.path, *map(int, within))) + own


def _read_quickly(actions: Actions, value: Any) -> Array | None:
    """The usual case, of two floats that are well apart for one float32 amount, takes a tenth of the time this way."""
    if not (type(value) is tuple and len(value) == 2 and actions.dtype == "float32" and len(actions.low) == 1):
        return None
    if not (isinstance(value[0], float) and isinstance(value[1], float)):
        return None
    low, high = max(value[0], actions.low[0]), min(value[1], actions.high[0])
    if not (low > -FLOAT32_MAX and high < FLOAT32_MAX and high - low > ROUNDING * max(abs(low), abs(high), 1)):
        return None
    start, end = np.float32(low), np.float32(high)
    inner_start = np.nextafter(start, end) if float(start) < low else start
    return np.array([[inner_start], [np.nextafter(end, start) if float(end) > high else end]])


def _sides(actions: Actions, value: Any) -> tuple[Any, Any]:
    if isinstance(value, Mapping) and value.keys() == {"low", "high"}:
        return value["low"], value["high"]
    if isinstance(value, Mapping):  # A pair for each part.
        pairs = {key: _sides(actions, pair) for key, pair in value.items() if pair is not None}
        return {key: pair[0] for key, pair in pairs.items()}, {key: pair[1] for key, pair in pairs.items()}
    count = len(value) if isinstance(value, tuple | list) or np.ndim(value) else 0
    if count == 1:  # Those of a vector env with one lane.
        return _sides(actions, value[0])
    if count != 2:
        raise ValueError(f"the action bounds must be (low, high), but are {value!r:.80}")
    return value[0], value[1]


def _side(actions: Actions, value: Any) -> Array:
    """Either flat or nested as actions are. It has None for each amount that is left out."""
    count = len(actions.low)
    if value is None or not count:
        return np.full(count, None)
    if isinstance(value, Mapping):
        if unknown := value.keys() - dict(actions.children).keys():
            raise ValueError(f"the action bounds have the key {unknown.pop()!r}, which the action space lacks")
        return np.concatenate([_side(child, value.get(key)) for key, child in actions.children])
    is_parts = isinstance(value, tuple | list) and len(value) == len(actions.children)
    if is_parts and not (len(value) == count and all(map(np.isscalar, value))):
        return np.concatenate([_side(child, own) for (_, child), own in zip(actions.children, value, strict=True)])
    numbers = np.ravel(value)
    if numbers.dtype.kind not in "biuf" or numbers.size not in (1, count):
        raise ValueError(f"the action bounds have {value!r:.80} as one side, but that must be {count} number(s)")
    return numbers if numbers.size == count else numbers.repeat(count)


def _narrowed(actions: Actions, asked: Array) -> Array:
    whole = np.array(actions.scaling[2:])
    asked = (np.where(asked == None, whole, asked) if asked.dtype == object else asked).astype(float)  # noqa: E711
    low, high = np.maximum(asked[0], whole[0]), np.minimum(asked[1], whole[1])
    if not (np.isfinite(low) & np.isfinite(high) & (low <= high)).all():
        _require_range(actions, asked, low, high)
        low, high = np.where(low <= high, (low, high), np.clip(high, *whole))
    for part in actions.parts:
        if part.actions.low and (dtype := np.dtype(part.actions.dtype)) != np.float64:
            low[part.amounts], high[part.amounts] = _inward(actions, part.amounts, low, high, dtype)
    return np.array([low, high], _dtype(actions))


def _require_range(actions: Actions, asked: Array, low: Array, high: Array) -> None:
    """They may cross by rounding."""
    for index, (start, end) in enumerate(zip(low.tolist(), high.tolist(), strict=True)):
        whole = actions.low[index], actions.high[index]
        size = max(abs(x) for x in (*asked[:, index], *whole, 0) if np.isfinite(x))
        if not (np.isfinite(end - start) and start <= end + ROUNDING * size):
            fix = "Give two finite numbers"
            if np.isfinite(end - start):
                is_crossed = asked[0, index] > asked[1, index]
                fix = "The low must not exceed the high" if is_crossed else "Its space is {:g} to {:g}".format(*whole)
            shown = "{:.7g} to {:.7g}".format(*asked[:, index])
            raise ValueError(f"the action bounds of {element(actions, index)} are {shown}. {fix}")


def _inward(actions: Actions, amounts: slice, lows: Array, highs: Array, dtype: np.dtype[Any]) -> tuple[Array, Array]:
    low, high = lows[amounts], highs[amounts]
    if dtype.kind != "f":
        start, end = np.ceil(low - ROUNDING), np.floor(high + ROUNDING)
        for index in amounts.start + np.flatnonzero(start > end):
            shown = f"{lows[index]:.7g} to {highs[index]:.7g}"
            raise ValueError(f"the action bounds of {element(actions, index)} are {shown}, with no whole number within")
        return start, end
    start, end = low.astype(dtype), high.astype(dtype)
    inner_start = np.where(start < low, np.nextafter(start, end), start)
    inner_end = np.where(end > high, np.nextafter(end, start), end)
    return np.minimum(inner_start, inner_end), inner_end  # If no such float lies between them, it takes a neighbour.


@functools.cache
def _dtype(actions: Actions) -> str:
    is_single = all(part.actions.dtype == "float32" for part in actions.parts if part.actions.low)
    return "float32" if is_single else "float64"
