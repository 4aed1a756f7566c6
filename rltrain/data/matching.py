"""Whether logged rewards are those that an env pays for like steps. Returns cannot tell, as data may be better."""

from typing import NamedTuple

import numpy as np

from rltrain.types import Array

LEAST_PAIRS = 30
SURE = 3.0  # A mismatch is this many times what rewards differ by between like steps of the env itself.
BIAS = 0.6  # Or most of the data's are off to one side, by more than that and by this many standard deviations.


class Steps(NamedTuple):
    features: Array  # A row for each, of the observation, the action and the next observation.
    rewards: Array


def mismatch(logged: Steps, played: Steps) -> tuple[float, float] | None:
    """If they plainly differ, the mean rewards of some logged steps and of the played steps nearest to those."""
    from scipy.spatial.distance import cdist

    spread = played.features.std(0)
    here, there = ((side.features / np.where(spread > 0, spread, 1)) for side in (played, logged))
    among = cdist(here, here) + np.diag(np.full(len(here), np.inf))
    across = cdist(there, here)
    is_near = across.min(1) <= np.quantile(among.min(1), 0.9)
    if is_near.sum() < LEAST_PAIRS:
        return None
    nearest = across.argmin(1)[is_near]
    theirs, ours = logged.rewards[is_near], played.rewards[nearest]
    noise = np.quantile(np.abs(ours - played.rewards[among.argmin(1)[nearest]]), 0.8)
    floor = 0.05 * max(played.rewards.std(), np.abs(ours).mean())
    gaps = theirs - ours
    is_far = np.median(np.abs(gaps)) > max(SURE * noise, floor)
    # Where both are seldom 0, other units or another sign show by themselves.
    sizes = [np.quantile(np.abs(side), (0.1, 0.9)) for side in (theirs, ours)]
    is_far |= any(0 < SURE * small[1] < large[0] for small, large in (sizes, sizes[::-1]))
    is_far |= bool(np.mean(theirs * ours < 0) > 0.9)
    is_shifted = abs(np.median(gaps)) > max(noise, BIAS * ours.std(), floor)
    return (float(theirs.mean()), float(ours.mean())) if is_far or is_shifted else None
