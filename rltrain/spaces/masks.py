"""The one reader of what is legal, for envs, vector envs, logged data and callers of a loaded policy.

A mask is flat here: a flag for each option of each choice in turn. A `ValueError` says what is wrong with a given one.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from rltrain.spaces import nests
from rltrain.spaces.actions import Actions
from rltrain.spaces.observations import MaskSource, Spaces
from rltrain.types import Array

KEY = "action_mask"
METHOD = "action_masks"


def with_source(spaces: Spaces, elsewhere: Callable[[], MaskSource | None]) -> Spaces:
    """Find where masks come from. One in the observation is no input of the network."""
    if not spaces.actions.sizes:
        return spaces
    others = tuple(leaf for leaf in spaces.leaves if leaf.path[:1] != (KEY,))
    if others != spaces.leaves:
        return dataclasses.replace(spaces, leaves=others, mask_source="observation")
    return dataclasses.replace(spaces, mask_source=elsewhere())


def given(spaces: Spaces, observation: Any, info: Mapping[str, Any], method: Callable[[], Any] | None = None) -> Any:
    """What the env says of one state, or None. The `observation` may be a stack of frames."""
    if spaces.mask_source == "observation":
        return observation[KEY] if spaces.frames == 1 else nests.row(observation[KEY], -1)
    return method() if spaces.mask_source == "method" and method is not None else info.get(KEY)


def read(actions: Actions, value: Any, needed: bool = True) -> Array:
    """A copy of one mask, which may nest as actions do. Where none is `needed`, a missing or empty one allows all."""
    if value is not None and np.logical_or.reduceat(mask := flat(actions, value), actions.offsets).all():
        return mask
    if needed and value is None:
        raise ValueError(f'there is no "{KEY}", though the env had one at its first reset')
    if needed:
        raise ValueError("the action mask leaves no legal action, but the episode has not ended")
    return np.ones(sum(actions.sizes), bool)


def read_rows(actions: Actions, values: Sequence[Any] | Array, needed: Array) -> Array:
    """`read` for each of several states."""
    if len(values) != len(needed):
        raise ValueError(f"there are {len(values)} action masks for {len(needed)} observations")
    if not (isinstance(values, np.ndarray) and values.shape == (len(needed), sum(actions.sizes))):
        return np.array([read(actions, value, need) for value, need in zip(values, needed, strict=True)])
    masks = values.astype(bool)
    for row in np.flatnonzero(~np.logical_or.reduceat(masks, actions.offsets, axis=1).all(1)):
        masks[row] = read(actions, masks[row], needed[row])
    return masks


def flat(actions: Actions, value: Any) -> Array:
    """Just as it was given, even if it leaves no legal action."""
    mask = np.concatenate(_pieces(actions, value)) if isinstance(value, tuple | Mapping) else np.ravel(value)
    if mask.shape != (sum(actions.sizes),):
        raise ValueError(f"the action mask has {mask.size} entries, but the action space needs {sum(actions.sizes)}")
    return mask.astype(bool)


def _pieces(actions: Actions, value: Any) -> list[Array]:
    """A part that a nested mask leaves out, or gives as None, has every option legal."""
    if value is None or not actions.sizes:
        return [np.ones(sum(actions.sizes), bool)]
    if isinstance(value, Mapping):
        if unknown := value.keys() - dict(actions.children).keys():
            raise ValueError(f"the action mask has the key {unknown.pop()!r}, which the action space lacks")
        return [piece for key, child in actions.children for piece in _pieces(child, value.get(key))]
    if isinstance(value, tuple) and actions.kind == "Tuple" and len(value) == len(actions.children):
        return [piece for key, child in actions.children for piece in _pieces(child, value[int(key)])]
    return [np.ravel(piece) for piece in value] if isinstance(value, tuple) else [np.ravel(value)]
