"""Values that change over a run. They are functions of the clock, so they have no state to save."""

import math
from dataclasses import dataclass
from typing import Literal

from rltrain.errors import UsageError
from rltrain.marks.ranges import NonNegative, PositiveFraction, PositiveInt
from rltrain.types import Clock

RESTART = 0.3  # Of the first value.
PAUSE = 0.01  # Of a fall's length. Many envs overshoot a budget, and those steps should not begin another.
RISE = 0.04


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """Holds `start` through warm-up, then moves to `end` and stays there.

    `linear` and `cosine` take `steps` env steps, or until `trainer.schedule_steps` when that is None.
    `per_episode` multiplies by `decay` after each episode since the run began.
    """

    kind: Literal["constant", "linear", "cosine", "per_episode"]
    start: NonNegative
    end: NonNegative
    steps: PositiveInt | None
    decay: PositiveFraction
    is_step_size: bool = False  # Nothing is learned once it is 0. The mark `StepSize` sets this.

    def __call__(self, clock: Clock) -> float:
        if self.kind == "constant":
            return self.start
        if self.kind == "per_episode":
            return max(self.end, self.start * self.decay**clock.episodes)
        length = self.steps or clock.schedule_steps - clock.warmup_steps
        passed = clock.steps - clock.warmup_steps
        if passed > length and self.is_step_size and not self.end:
            return self.start * _restarted(clock.steps / (clock.warmup_steps + length))
        done = 0.0 if passed <= 0 else 1.0 if passed >= length else passed / length
        if self.kind == "cosine":
            done = (1 - math.cos(math.pi * done)) / 2
        return self.start + (self.end - self.start) * done


def _restarted(age: float) -> float:
    """A run that has outlasted its schedule `age` times over goes on learning. The value rises a little and falls to 0
    again, each time over as many steps as the run has had."""
    done = age / 2 ** (math.ceil(math.log2(age)) - 1) - 1
    return RESTART * min(max((done - PAUSE) / RISE, 0.0), 1.0) * (1 - done)


def as_schedule(value: float | Schedule, key: str, at_most: float = math.inf) -> Schedule:
    """A plain number is a constant schedule. `key` names the setting when it exceeds `at_most`."""
    if not isinstance(value, Schedule):
        value = Schedule(kind="constant", start=value, end=value, steps=None, decay=1.0)
    if max(value.start, value.end) > at_most:
        raise UsageError(f"{key} must stay between 0 and {at_most:g}, but reaches {max(value.start, value.end):g}.")
    if value.kind == "per_episode" and value.end > value.start:
        raise UsageError(f"{key}.kind=per_episode can only fall. Set {key}.end below {key}.start, or use linear.")
    return value
