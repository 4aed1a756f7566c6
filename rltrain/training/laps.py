"""Where the loop's time goes."""

from time import perf_counter
from typing import Literal, get_args

Activity = Literal["env", "acting", "sampling", "updating", "other"]


class Laps:
    """A stopwatch that books the time since it was last read to the activity that has just ended."""

    def __init__(self) -> None:
        self.seconds: dict[Activity, float] = dict.fromkeys(get_args(Activity), 0.0)
        self._last = perf_counter()

    def book(self, activity: Activity) -> float:
        """Gives the seconds that it booked."""
        before = self._last
        self._last = perf_counter()
        self.seconds[activity] += (lap := self._last - before)
        return lap

    def skip(self) -> None:
        """Book the time to nothing, as for evaluations and snapshots."""
        self._last = perf_counter()

    def shares(self) -> dict[str, float]:
        """Each activity's share of the time since the last call."""
        spent = self.seconds
        self.seconds = dict.fromkeys(self.seconds, 0.0)
        total = sum(spent.values())
        return {f"time/share_{activity}": seconds / total for activity, seconds in spent.items()} if total else {}
