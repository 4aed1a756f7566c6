"""The one reader of what is legal, for envs, vector envs, logged data and callers of a loaded policy.

A mask is flat here: a flag for each option of each choice in turn. A `ValueError` says what is wrong with a given one.
"""

import dataclasses
import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from rltrain.spaces import nests
from rltrain.spaces.actions import Actions, Path
from rltrain.spaces.observations import Source, Spaces
from rltrain.types import Array

KEY = "action_mask"
METHOD = "action_masks"
FORBIDDING = -1000.0  # A mask that is added to logits has at most this for an illegal action.


def with_source(spaces: Spaces, source: Source, path: Path) -> Spaces:
    """One in the observation is no input of the network."""
    inputs = tuple(leaf for leaf in spaces.leaves if source != "observation" or leaf.path[: len(path)] != path)
    return dataclasses.replace(spaces, leaves=inputs, mask_source=source, mask_path=path)


def place(source: Source, path: Path) -> str:
    return f"the env's {path[0]}" if source == "method" else source + "".join(f"[{key!r}]" for key in path)


def describe(spaces: Spaces) -> str:
    if spaces.mask_source is None:
        return "off, so every action counts as legal"
    if spaces.mask_source == "picks":
        return "on, for the elements that exist"
    form = ", in which 0 means legal" if spaces.mask_adds else ""
    return f"on, from {place(spaces.mask_source, spaces.mask_path)}{form}"


def given(spaces: Spaces, observation: Any, info: Mapping[str, Any], method: Callable[[], Any] | None = None) -> Any:
    """What the env says of one state, or None. The `observation` may be a stack of frames."""
    return fetch(spaces.mask_source, spaces.mask_path, spaces.frames, observation, info, method)


def fetch(
    source: Source | None,
    path: Path,
    frames: int,
    observation: Any,
    info: Mapping[str, Any],
    method: Callable[[], Any] | None,
) -> Any:
    if source == "picks":
        return None
    if source == "observation":
        value = functools.reduce(operator.getitem, path, observation)
        return value if frames == 1 else nests.row(value, -1)
    return method() if source == "method" and method is not None else info.get(str(path[0]))


def read(spaces: Spaces, value: Any, needed: bool = True) -> Array:
    """A copy of one mask, which may nest as actions do. Where none is `needed`, a missing or empty one allows all."""
    actions = spaces.actions
    is_bytes = type(value) is np.ndarray and value.itemsize == 1 and value.shape == actions.sizes
    if is_bytes and value.ndim == 1 and value.dtype.kind in "biu" and max(value.tobytes()) == 1:  # The usual form.
        return value.astype(bool)
    if value is not None and np.logical_or.reduceat(mask := flat(spaces, value), actions.offsets).all():
        return mask
    if needed and value is None:
        raise ValueError("there is no action mask, though the env had one at its first reset")
    if needed:
        raise ValueError("the action mask leaves no legal action, but the episode has not ended")
    return np.ones(sum(actions.sizes), bool)


def read_beside(spaces: Spaces, leaves: Sequence[Array], value: Any, needed: bool = True) -> Array:
    """`read`, for the observation that has these `leaves`. An action that picks may take only elements that exist.

    In a padded set, a row that the mask allows is an element even if it is all 0, which this notes in its leaf.
    """
    if spaces.picked is None:
        return read(spaces, value, needed)
    number, choice = spaces.picked
    leaf, exists, sizes = spaces.sets[number], leaves[number][:, 0], spaces.actions.sizes
    start = sum(sizes[:choice])
    own = slice(start, start + leaf.room)
    mask = np.ones(sum(sizes), bool)
    if value is not None:
        given = flat(spaces, value)
        end = len(given) - sum(sizes[choice + 1 :])
        allowed = given[start:end][: leaf.room]
        if exists[len(allowed) :].any():
            raise ValueError(f"the action mask has {len(allowed)} entries for {leaf.key}, which has more elements")
        mask = np.concatenate([given[:start], allowed, np.zeros(leaf.room - len(allowed), bool), given[end:]])
        if leaf.form == "padded" and not allowed.all():
            exists[mask[own]] = 1
    elif spaces.mask_source != "picks":
        read(spaces, None, needed)
    mask[own] &= exists > 0
    mask[start] |= not exists.any()  # The env must get some action.
    return read(spaces, mask, needed)


def read_rows(spaces: Spaces, values: Sequence[Any] | Array, needed: Array) -> Array:
    """`read` for each of several states."""
    actions = spaces.actions
    if len(values) != len(needed):
        raise ValueError(f"there are {len(values)} action masks for {len(needed)} observations")
    if not (isinstance(values, np.ndarray) and values.shape == (len(needed), sum(actions.sizes))):
        return np.array([read(spaces, value, need) for value, need in zip(values, needed, strict=True)])
    masks = flags(values, spaces.mask_adds)
    for row in np.flatnonzero(~np.logical_or.reduceat(masks, actions.offsets, axis=1).all(1)):
        masks[row] = read(spaces, masks[row], needed[row])
    return masks


def flat(spaces: Spaces, value: Any) -> Array:
    """Just as it was given, even if it leaves no legal action."""
    pieces = _pieces(spaces.actions, value)
    mask = flags(pieces[0], spaces.mask_adds)
    if len(pieces) > 1:
        mask = np.concatenate([flags(piece, spaces.mask_adds) for piece in pieces])
    size = sum(spaces.actions.sizes)
    if spaces.picked and len(mask) >= size - spaces.sets[spaces.picked[0]].room:
        return mask  # The part for the set may have any length.
    if len(mask) != size:
        raise ValueError(f"the action mask has {mask.size} entries, but the action space needs {size}")
    return mask


def flags(values: Array, adds: bool) -> Array:
    """A copy that is true for what is legal. Only `adds` can say what a mask of zeros means."""
    if values.dtype.kind in "bu" or not values.size:
        return values.astype(bool)
    if values.dtype.kind not in "if":
        raise ValueError(f"the action mask holds {values.ravel().tolist()[0]!r:.40}, but it must hold flags")
    if values.min() >= 0:
        return values == 0 if adds and not values.any() else values > 0
    if not ((values == 0) | (values <= FORBIDDING)).all():
        raise ValueError(
            f"the action mask holds {values.min():g}, which could mean legal or illegal. Give True for a legal action "
            "and False for an illegal one, or 0 and minus infinity"
        )
    return values == 0


def is_additive(actions: Actions, value: Any) -> bool:
    """For the mask of a state that has a legal action."""
    pieces = [piece for piece in _pieces(actions, value) if piece.dtype.kind in "if" and piece.size]
    return bool(pieces) and all(x.max() <= 0 and (x.dtype.kind == "f" or x.min() < 0) for x in pieces)


def _pieces(actions: Actions, value: Any) -> list[Array]:
    """A part that a nested mask leaves out, or gives as None, has every option legal."""
    if isinstance(value, np.ndarray) and value.dtype != object and actions.sizes:
        return [value.ravel()]
    if value is None or not actions.sizes:
        return [np.ones(sum(actions.sizes), bool)]
    if isinstance(value, Mapping):
        if unknown := value.keys() - dict(actions.children).keys():
            raise ValueError(f"the action mask has the key {unknown.pop()!r}, which the action space lacks")
        return [piece for key, child in actions.children for piece in _pieces(child, value.get(key))]
    if not isinstance(value, tuple | list | np.ndarray) or all(map(np.isscalar, value)):
        return [np.ravel(value)]
    if actions.children and len(value) == len(actions.children):
        return [x for (_, child), own in zip(actions.children, value, strict=True) for x in _pieces(child, own)]
    sizes = actions.sizes if len(value) == len(actions.sizes) else [0] * len(value)
    return [np.ones(size, bool) if own is None else np.ravel(own) for size, own in zip(sizes, value, strict=True)]
