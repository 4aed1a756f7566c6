"""What episodes are judged by: their returns, and the metrics that the env gives in `info`."""

from rltrain.measures.episodes import (
    FAILED,
    HELD_OUT,
    MOST_NAMES,
    RANDOM,
    RETURN,
    SUCCESS,
    Measures,
    Names,
    Objective,
    often_fails,
)
from rltrain.measures.showing import foremost, show, show_baseline, show_limit, show_range

__all__ = [
    "FAILED",
    "HELD_OUT",
    "MOST_NAMES",
    "RANDOM",
    "RETURN",
    "SUCCESS",
    "Measures",
    "Names",
    "Objective",
    "foremost",
    "often_fails",
    "show",
    "show_baseline",
    "show_limit",
    "show_range",
]
