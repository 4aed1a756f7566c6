"""Episodes as people give them to `write_data`, in the forms that Minari stores. A `ValueError` says what is wrong."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

TRUTHS = {"true": True, "1": True, "1.0": True, "false": False, "0": False, "0.0": False}


def has_terminated(given: Any, steps: int) -> bool:
    """From one flag, or from one for each step or observation."""
    words = [str(flag).strip().lower() for flag in np.ravel(given).tolist()]
    if unclear := [word for word in words if word not in TRUTHS]:
        raise ValueError(f"terminated holds {unclear[0]!r}, but it must be True or False")
    if len(words) not in (1, steps, steps + 1):
        raise ValueError(f"terminated has {len(words)} flags for {steps} steps. Give one for the whole episode")
    flags = [TRUTHS[word] for word in words]
    if any(flags[: min(steps, len(flags)) - 1]):
        raise ValueError(f"it terminates at step {flags.index(True)}, of {steps}. Begin a new episode after that step")
    return any(flags)


def stacked(steps: Any, space: gym.Space[Any]) -> Any:
    """From a value for each step, or for a Dict space a column for each key, to an array at each leaf."""
    if isinstance(space, gym.spaces.Dict):
        columns = steps if _has_columns(steps) else {key: [step[key] for step in steps] for key in space}
        return {key: stacked(columns[key], child) for key, child in space.items()}
    if isinstance(space, gym.spaces.Tuple):
        return tuple(stacked([step[i] for step in steps], child) for i, child in enumerate(space))
    if isinstance(space, gym.spaces.Text):
        return list(map(str, steps))
    array = np.asarray(steps)
    is_mixed = array.dtype == object and all(isinstance(x, int | float | np.number | np.bool_) for x in array.flat)
    return array.astype(np.float64) if is_mixed else array


def info_columns(infos: Any) -> dict[str, Any]:
    """From a dict of columns, or a dict for each step. Where a step lacks a key, a number is NaN and text is empty."""
    if infos is None:
        return {}
    if _has_columns(infos):
        given = {key: infos[key] for key in infos}
    else:
        rows = [row or {} for row in infos]
        given = {key: [row.get(key) for row in rows] for key in dict.fromkeys(key for row in rows for key in row)}
    columns = {
        str(key).replace("/", "_"): _column(values) for key, values in given.items() if str(key) not in ("", ".")
    }
    return {key: column for key, column in columns.items() if len(column)}


def _has_columns(table: Any) -> bool:
    return isinstance(table, Mapping) or hasattr(table, "columns")


def _column(values: Sequence[Any]) -> Any:
    if isinstance(values, Mapping):
        return info_columns(values)
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        return np.atleast_1d(values)
    values = [values] if np.isscalar(values) or values is None else list(values)
    present = [value for value in values if value is not None]
    if all(isinstance(value, Mapping) for value in present):
        return info_columns(values)
    try:
        numbers = np.asarray(present)
    except (ValueError, TypeError, RuntimeError):  # They differ in shape, or are no arrays.
        numbers = np.array([None])
    if numbers.dtype.kind not in "biuf" or not numbers.size:
        return ["" if value is None else str(value).replace("\0", "") for value in values]
    if len(present) == len(values):
        return numbers
    return np.array([np.full(numbers.shape[1:], np.nan) if value is None else value for value in values], np.float64)
