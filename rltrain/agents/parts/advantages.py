"""Advantages over a rollout. It is a loop over time, so Numba compiles it."""

import numpy as np

from rltrain.system.jit import jit
from rltrain.types import Array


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
