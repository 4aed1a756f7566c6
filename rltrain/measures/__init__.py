"""What episodes are judged by: their returns, and the metrics that the env gives in `info`."""

from rltrain.measures.episodes import HELD_OUT, MOST_NAMES, RANDOM, RETURN, SUCCESS, Measures, Names, Objective
from rltrain.measures.showing import foremost, show, show_baseline

__all__ = [
    "HELD_OUT",
    "MOST_NAMES",
    "RANDOM",
    "RETURN",
    "SUCCESS",
    "Measures",
    "Names",
    "Objective",
    "foremost",
    "show",
    "show_baseline",
]
