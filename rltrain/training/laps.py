"""Where the loop's time goes."""

from time import perf_counter
from typing import Literal, get_args

Activity = Literal["env", "acting", "sampling", "updating", "other"]


class Laps:
    """A stopwatch that books the time since it was last read to the activity that has just ended."""

    def __init__(self) -> None:
        self.seconds: dict[Activity, float] = dict.fromkeys(get_args(Activity), 0.0)
        self._rounds: dict[Activity, float] = dict(self.seconds)  # Of the whole rounds since the last report.
        self._steps = 0
        self._last = perf_counter()

    def book(self, activity: Activity) -> float:
        """Gives the seconds that it booked."""
        now = perf_counter()
        self.seconds[activity] += (lap := now - self._last)
        self._last = now
        return lap

    def skip(self) -> None:
        """Book the time to nothing, as for evaluations and snapshots."""
        self._last = perf_counter()

    def end_round(self, steps: int) -> None:
        """Count the time so far, in which this many steps were both taken and learned from."""
        self._rounds = {activity: self._rounds[activity] + seconds for activity, seconds in self.seconds.items()}
        self._steps += steps
        self.seconds = dict.fromkeys(self.seconds, 0.0)

    def report(self) -> dict[str, float]:
        """The speed and each activity's share of the time, over the rounds since the last call."""
        total = sum(self._rounds.values())
        if not (self._steps and total):
            return {}
        found = {f"time/share_{activity}": seconds / total for activity, seconds in self._rounds.items()}
        found["time/steps_per_second"] = self._steps / total
        self._rounds = dict.fromkeys(self._rounds, 0.0)
        self._steps = 0
        return found
