"""The state of a wrapper that has no `state_dict`: its plain attributes that have changed since it was made."""

import copy
import pickle
import weakref
import zlib
from collections import deque
from typing import Any

import numpy as np

from rltrain.types import State

_FIRST: weakref.WeakKeyDictionary[Any, State] = weakref.WeakKeyDictionary()  # By wrapper.


def remember(wrapper: Any) -> None:
    _FIRST[wrapper] = copy.deepcopy(plain_attributes(wrapper))


def changed(wrapper: Any) -> State:
    if (first := _FIRST.get(wrapper)) is None:
        return {}
    present = plain_attributes(wrapper)
    return {name: x for name, x in present.items() if name not in first or pickle.dumps(x) != pickle.dumps(first[name])}


def restore(wrapper: Any, saved: State) -> None:
    for name, value in copy.deepcopy(_FIRST.get(wrapper, {}) | saved).items():
        present = vars(wrapper).get(name)
        if isinstance(present, np.random.Generator):
            present.bit_generator.state = value
        else:
            vars(wrapper)[name] = deque(value, present.maxlen) if isinstance(present, deque) else value


def plain_attributes(holder: Any) -> State:
    """Those that a snapshot can hold. A deque becomes a list, and a generator its state."""
    found = {}
    for name, value in vars(holder).items():
        own = value.bit_generator.state if isinstance(value, np.random.Generator) else value
        own = list(own) if isinstance(own, deque) else own
        if name != "_saved_kwargs" and _is_plain(own):
            found[name] = own
    return found


def _is_plain(value: Any) -> bool:
    if type(value) in (list, tuple, dict):
        return all(map(_is_plain, value.items() if isinstance(value, dict) else value))
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "biuf"
    return value is None or type(value) in (bool, int, float, str, bytes)


def digest(holder: Any) -> int:
    return zlib.crc32(pickle.dumps(plain_attributes(holder)))
