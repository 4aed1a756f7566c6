"""Returns and advantages over stored steps. These are loops over time, so Numba compiles them."""

import numpy as np

from rltrain.jit import jit
from rltrain.types import Array

NO_STEP = 0
STEP = 1
TERMINAL = 2
"""What a replay row holds: an observation alone, a step, or a step that terminated."""


@jit
def n_step_windows(
    slots: Array,
    stride: int,
    kinds: Array,
    rewards: Array,
    n_step: int,
    gamma: float,
    totals: Array,
    discounts: Array,
    following: Array,
) -> None:
    """Fill in the discounted reward, the discount and the next observation's slot for the window from each of `slots`.

    A lane's rows are `stride` apart in a ring. A window stops after a termination, and at a row with no step, which
    holds an episode's last observation or the lane's newest one.
    """
    for i, slot in enumerate(slots):
        total = 0.0
        discount = 1.0
        length = 0
        while length < n_step and kinds[slot] != NO_STEP:
            total += discount * rewards[slot]
            discount *= gamma
            length += 1
            is_last = kinds[slot] == TERMINAL
            slot = slot + stride if slot + stride < len(kinds) else slot + stride - len(kinds)
            if is_last:
                discount = 0.0
                break
        totals[i] = total
        discounts[i] = discount
        following[i] = slot


@jit
def generalized_advantages(
    rewards: Array, values: Array, next_values: Array, terminated: Array, ended: Array, gamma: float, gae_lambda: float
) -> Array:
    """GAE (Schulman et al., 2016) for [time, env] inputs. A truncation bootstraps, but cuts the trace."""
    advantages = np.empty(rewards.shape, np.float32)
    for lane in range(rewards.shape[1]):
        trace = 0.0
        for t in range(rewards.shape[0] - 1, -1, -1):
            bootstrap = 0.0 if terminated[t, lane] else gamma * next_values[t, lane]
            carried = 0.0 if terminated[t, lane] or ended[t, lane] else gamma * gae_lambda * trace
            trace = rewards[t, lane] + bootstrap - values[t, lane] + carried
            advantages[t, lane] = trace
    return advantages
