"""Finding the numbers whose changes float32 would round away."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rltrain.spaces.observations import Spaces
from rltrain.spaces.sets import WIDE
from rltrain.types import Array

NARROW = 2.0**-14  # Changes under this share of a number's size keep fewer than ten bits in float32.
LARGE = 2.0**24  # From here on, float32 skips whole numbers.
GOALS = ("achieved_goal", "desired_goal")  # These go back to the env's compute_reward.


def with_origins(spaces: Spaces, seen: Sequence[Array]) -> Spaces:
    """`seen` has some observations for each leaf."""
    leaves = []
    for leaf, values in zip(spaces.leaves, seen, strict=True):
        origin: tuple[float, ...] = ()
        if leaf in spaces.observed and leaf.dtype in WIDE and not leaf.sizes and not set(leaf.path) & set(GOALS):
            rows = leaf.samples(values, spaces.frames)
            spread, size = np.ptp(rows, axis=0), np.abs(rows[0])
            is_lost = (spread < NARROW * size) & ((spread > 0) | (size >= LARGE))
            origin = tuple(np.where(is_lost, rows[0], 0).tolist()) if is_lost.any() else ()
        leaves.append(replace(leaf, origin=origin))
    return replace(spaces, leaves=tuple(leaves))
