"""Agents that were written for the first release import these names from here. Their home is `rltrain.kernels`."""

from rltrain.kernels import Kernel, assign, to_array, to_tensor

__all__ = ["Kernel", "assign", "to_array", "to_tensor"]
