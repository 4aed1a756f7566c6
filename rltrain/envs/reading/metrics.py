"""An episode's own measures, read from the `info` of its steps."""

import math
from numbers import Real
from typing import Any, Literal

import numpy as np

from rltrain.measures import RETURN
from rltrain.types import State

Reduction = Literal["sum", "mean", "last"]

LONGEST_NAME = 100
# Bookkeeping of rltrain, of Gymnasium's wrappers and of the Atari emulator, which says nothing of the agent.
IGNORED = ("frame_number", "episode_frame_number", "action_mask", "env_id", "episode.r", "episode.l", "episode.t")
IGNORED_STARTS = ("rltrain.", "_", "action_mask.", "action_bounds", "TimeLimit.")


class EpisodeMetrics:
    """The numbers and flags of the last `info`, except that each of `reductions` covers all steps that have it."""

    def __init__(self, reductions: dict[str, Reduction]) -> None:
        self.reductions = {name: kind for name, kind in reductions.items() if kind != "last"}
        self.begin_episode()

    def begin_episode(self) -> None:
        self.last_info: Any = None
        self._totals: dict[str, list[float]] = {}  # The sum and the count.

    def add(self, info: Any) -> None:
        for name, value in numbers_in(info).items():
            if name in self.reductions:
                total, count = self._totals.get(name, (0.0, 0))
                self._totals[name] = [total + value, count + 1]

    def result(self) -> dict[str, float]:
        found = {name: total for name, (total, _) in self._totals.items()}
        found |= {name: found[name] / n for name, (_, n) in self._totals.items() if self.reductions.get(name) == "mean"}
        found |= {name: value for name, value in numbers_in(self.last_info).items() if name not in self.reductions}
        return {name: value for name, value in found.items() if math.isfinite(value)}

    def state_dict(self) -> State:
        return self._totals

    def load_state_dict(self, state: State) -> None:
        self._totals = {name: own for name, own in state.items() if name in self.reductions}


def _is_ignored(name: str) -> bool:
    return name in IGNORED or name.startswith(IGNORED_STARTS) or "._" in name


def numbers_in(info: Any, prefix: str = "") -> dict[str, float]:
    """Those of a dict inside `info` get dotted names. Text, arrays, NaN and infinity are left out."""
    found: dict[str, float] = {}
    for key, value in info.items() if isinstance(info, dict) else ():
        name = f"{prefix}{key}"
        name = f"info.{name}" if name == RETURN else name  # That name stands for the sum of the rewards.
        if isinstance(value, dict):
            found |= {} if prefix else numbers_in(value, f"{name}.")
        elif len(name) <= LONGEST_NAME and name.isprintable() and name and not _is_ignored(name):
            if getattr(value, "shape", None) in ((), (1,)):
                value = value.item()
            if (type(value) is float or isinstance(value, Real | np.bool_)) and abs(value) < 1e38:  # type: ignore[operator]
                found[name] = float(value)
    return found
