"""A vector env's `info`: a dict with a row of each value for each lane, and under `_KEY` the lanes that have `KEY`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rltrain.types import Array

FINAL_OBS = ("final_obs", "final_observation", "terminal_observation")  # Today's name, and those of older envs.
FINAL_INFO = "final_info"


def lane_info(infos: Any, lane: int) -> dict[str, Any]:
    """As one env would give it. Gymnasium's `DictInfoToList` makes a list of those."""
    if isinstance(infos, list | tuple | np.ndarray):
        return infos[lane] or {}
    found = {}
    for key, value in infos.items():
        has = infos.get(f"_{key}")
        if not str(key).startswith("_") and (has is None or has[lane]):
            if isinstance(value, dict):
                found[key] = lane_info(value, lane)
            else:
                found[key] = value[lane] if _has_row(value, lane) else value
    return found


def step_info(infos: Any, lane: int) -> dict[str, Any]:
    """That of the lane's step, even if the env has reset the lane since."""
    info = lane_info(infos, lane)
    info = {key: value for key, value in info.items() if key not in FINAL_OBS}
    return info.pop(FINAL_INFO) or {} if FINAL_INFO in info else info


def final_observation(infos: Any, lane: int) -> Any:
    """None unless the env has reset the lane in the same step."""
    info = lane_info(infos, lane)
    return next((info[key] for key in FINAL_OBS if key in info), None)


def numbers(infos: Any, name: str, count: int) -> Array:
    """Each lane's value of a name, which has a dot if it is inside another dict. It is NaN where there is none."""
    if isinstance(infos, list | tuple | np.ndarray):
        return np.concatenate([numbers(_as_rows(step_info(infos, lane)), name, 1) for lane in range(count)])
    outer, _, inner = name.partition(".")
    value = infos.get(name)
    found = np.full(count, np.nan)
    if value is None and isinstance(infos.get(outer), dict):
        found = numbers(infos[outer], inner, count)
    elif (array := np.asarray(value)).dtype.kind in "biuf" and array.size in (1, count):
        found = np.where(infos.get(f"_{name}", True), array.ravel(), found)
    if FINAL_INFO in infos:
        found = np.where(infos.get(f"_{FINAL_INFO}", True), numbers(infos[FINAL_INFO], name, count), found)
    return found


def _has_row(value: Any, lane: int) -> bool:
    return (isinstance(value, list) or len(getattr(value, "shape", ())) > 0) and lane < len(value)


def _as_rows(info: dict[str, Any]) -> dict[str, Any]:
    return {key: _as_rows(value) if isinstance(value, dict) else [value] for key, value in info.items()}


class StepInfos(Sequence[dict[str, Any] | None]):
    """Each lane's is worked out only if it is asked for."""

    def __init__(self, infos: Any, count: int) -> None:
        self._infos = infos
        self._lanes = range(count)

    def __len__(self) -> int:
        return len(self._lanes)

    def __getitem__(self, index: Any) -> Any:
        lanes = self._lanes[index]
        return [self[lane] for lane in lanes] if isinstance(lanes, range) else step_info(self._infos, lanes)
