"""When the loop's periodic work is due, and how long the loop and that work have taken."""

import math
import time
from collections.abc import Iterator

from rltrain.training.settings import Settings
from rltrain.types import State

NAMES = ("log", "histogram", "eval", "snapshot")  # In the order that they are done.
LATE = 0.7  # Of the schedules' length.
CLOSE_LOOKS = 32  # As many as a whole run would have at that rate.


class Chores:
    def __init__(self, settings: Settings, evaluates_first: bool, looks_closely: bool) -> None:
        """A policy swings around a limit. So one that `looks_closely` evaluates more often near the end."""
        self.done_at = dict.fromkeys(NAMES, 0) | {"eval": -1 if evaluates_first else 0}
        self._every = {name: every for name in NAMES if (every := getattr(settings, f"{name}_every"))}
        self._late_every = dict(self._every)
        self._late = math.inf
        if looks_closely and settings.eval_every and settings.schedule_steps:
            self._late_every["eval"] = min(settings.eval_every, math.ceil(settings.schedule_steps / CLOSE_LOOKS))
            self._late = self._late_every["eval"] * math.ceil(LATE * settings.schedule_steps / self._late_every["eval"])

    def due(self, steps: int) -> Iterator[str]:
        periods = self._late_every if steps >= self._late else self._every
        return (name for name, every in periods.items() if steps // every > self.done_at[name] // every)

    def left_at_the_end(self, steps: int) -> Iterator[str]:
        """Apart from the snapshot."""
        names = ("log", "histogram", "eval") if "histogram" in self._every else ("log", "eval")
        return (name for name in names if self.done_at[name] < steps)

    def next_due(self, steps: int) -> float:
        periods, latest = (self._late_every, math.inf) if steps >= self._late else (self._every, self._late)
        return min([latest, *((steps // every + 1) * every for every in periods.values())])

    def state_dict(self) -> State:
        return self.done_at

    def load_state_dict(self, state: State) -> None:
        self.done_at = {name: state[name] for name in NAMES}


class Stopwatch:
    """Its times add up over all resumes."""

    def __init__(self) -> None:
        self.seconds = 0.0  # In the loop, when it was last read.
        self._chore_seconds = 0.0
        self._origin = 0.0

    @property
    def train_seconds(self) -> float:
        """The time in the loop, less evaluations and snapshots."""
        return self.seconds - self._chore_seconds

    def start(self) -> None:
        self._origin = time.perf_counter() - self.seconds

    def read(self) -> float:
        self.seconds = time.perf_counter() - self._origin
        return self.seconds

    def end_chore(self) -> None:
        """The time since it was last read was not spent on training."""
        before = self.seconds
        self._chore_seconds += self.read() - before

    def state_dict(self) -> State:
        return {"loop": self.seconds, "chores": self._chore_seconds}

    def load_state_dict(self, state: State) -> None:
        self.seconds = state["loop"]
        self._chore_seconds = state["chores"]
