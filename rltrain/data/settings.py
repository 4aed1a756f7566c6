"""The keys under `data`."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from annotated_types import Ge, Lt

from rltrain.marks import Fixed
from rltrain.marks.ranges import Count, Fraction, NonNegative

CLONE_UPDATES = 5000
SINGLE_COLUMNS = ("episode", "time", "reward", "terminated")
LISTED_COLUMNS = ("observation", "action", "metrics", "action_mask", "action_low", "action_high")


@dataclass(frozen=True, kw_only=True)
class DataSettings:
    path: str | None  # A resume compares the contents, so the data may move.
    columns: dict[str, Any]
    categories: Annotated[dict[str, Any], Fixed]
    decimal: Literal["point", "comma"] | None
    share: Fraction
    clone_updates: Annotated[Count | Literal["auto"], Fixed]
    imitation: NonNegative
    check_rewards: bool
    held_out: Annotated[float, Ge(0), Lt(1), Fixed]
