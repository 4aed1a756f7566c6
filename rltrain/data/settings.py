"""The keys under `data`."""

from dataclasses import dataclass
from typing import Annotated, Literal

from annotated_types import Ge, Lt

from rltrain.marks import Fixed
from rltrain.ranges import Count, Fraction, NonNegative

CLONE_UPDATES = 5000
UNSET = {"path": None, "share": 0.5, "clone_updates": "auto", "imitation": 0.0, "held_out": 0.05}


@dataclass(frozen=True, kw_only=True)
class DataSettings:
    path: str | None  # A resume compares the contents, so the data may move.
    share: Fraction
    clone_updates: Annotated[Count | Literal["auto"], Fixed]
    imitation: NonNegative
    held_out: Annotated[float, Ge(0), Lt(1), Fixed]
