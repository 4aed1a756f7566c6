"""Calling a goal env's `compute_reward` and `compute_terminated`, in the process where the env lives."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from rltrain.spaces.actions import Path
from rltrain.types import Array

REWARD = "compute_reward"
TERMINATED = "compute_terminated"


class Question(NamedTuple):
    method: str
    paths: tuple[Path, ...]  # Where each leaf lies within a goal.
    achieved: Sequence[Array]  # Each leaf has a row for each pair of goals.
    desired: Sequence[Array]
    batched: bool
    infos: Sequence[dict[str, Any]] | None = None


def answer(layers: Sequence[Any], question: Question) -> Array | None:
    """One number for each pair of goals, or None if no layer of the env has the method."""
    name = question.method
    method: Callable[..., Any] | None = next((getattr(x, name) for x in layers if hasattr(x, name)), None)
    if method is None:
        return None
    count = len(question.achieved[0])
    infos = question.infos or [{}] * count
    paths = question.paths
    try:
        if question.batched:
            found = method(_nest(paths, question.achieved), _nest(paths, question.desired), infos)
        else:
            found = list(map(method, _rows(paths, question.achieved), _rows(paths, question.desired), infos))
    except NotImplementedError:  # As the base class of Gymnasium-Robotics raises.
        return None
    values = np.asarray(found, np.float64).ravel()
    if len(values) != count:
        raise ValueError(f"{name} gave {len(values)} numbers for {count} goals")
    if not np.isfinite(values).all():
        raise ValueError(f"{name} gave NaN or infinity")
    return values


def _rows(paths: tuple[Path, ...], leaves: Sequence[Array]) -> Any:
    return leaves[0] if paths == ((),) else [_nest(paths, row) for row in zip(*leaves, strict=True)]


def _nest(paths: Sequence[Path], leaves: Sequence[Any]) -> Any:
    if not paths[0]:
        return leaves[0]
    nested = {}
    for key in dict.fromkeys(path[0] for path in paths):
        inside = [i for i, path in enumerate(paths) if path[0] == key]
        nested[key] = _nest([paths[i][1:] for i in inside], [leaves[i] for i in inside])
    return tuple(nested.values()) if isinstance(key, int) else nested
