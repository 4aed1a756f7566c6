"""Wins, draws and losses, and the rating that follows from them."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from rltrain.text.figures import figure
from rltrain.types import Array, State

RATING = "rating"
EXPLOITABILITY = "exploitability"
SCORE = "score_against"
ELO = 400.0  # A lead of this much stands for odds of 10 to 1.
WIDEST_LEAD = 4000.0


def tally(margins: Array) -> State:
    """`margins` are by how much a side's return led the best other side's, in each episode."""
    counts = {"wins": margins > 0, "draws": margins == 0, "losses": margins < 0}
    return {"episodes": len(margins)} | {name: int(own.sum()) for name, own in counts.items()}


def score(rows: Sequence[State]) -> float:
    """The share of the episodes that were won, where a draw counts half."""
    return sum(row["wins"] + row["draws"] / 2 for row in rows) / sum(row["episodes"] for row in rows)


def rating(rivals: Sequence[float], points: Sequence[float]) -> float:
    """The Elo rating at which one would expect these points, from 0 to 1, against rivals of these ratings.

    One more draw with the strongest keeps it finite.
    """
    from scipy import optimize

    ratings = np.array([*rivals, max(rivals)])
    total = sum(points) + 0.5

    def surplus(own: float) -> float:
        return float((1 / (1 + 10 ** ((ratings - own) / ELO))).sum() - total)

    return float(optimize.brentq(surplus, ratings.min() - WIDEST_LEAD, ratings.max() + WIDEST_LEAD))


def show_matches(rows: Sequence[State]) -> Iterator[str]:
    for against, own in itertools.groupby(rows, lambda row: row["against"]):
        seats = (
            f"as {x['seat']} won {x['wins']}, drew {x['draws']} and lost {x['losses']}, "
            f"return {figure(x['return_mean'])}"
            for x in own
        )
        yield f"Against {against}: {'; '.join(seats)}"
