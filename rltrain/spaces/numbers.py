"""Checks that run at every step. On a few numbers, Python takes a fraction of the time of NumPy's calls."""

import math

import numpy as np

from rltrain.types import Array

FEW = 24
FLOAT32_MAX = float(np.finfo(np.float32).max)


def are_finite(array: Array) -> bool:
    """As float32, in which networks compute."""
    if array.size <= FEW and math.hypot(*array.ravel().tolist()) <= FLOAT32_MAX:
        return True
    fine = np.isfinite(array) if array.itemsize <= 4 else np.abs(array) <= FLOAT32_MAX
    return np.count_nonzero(fine) == array.size
