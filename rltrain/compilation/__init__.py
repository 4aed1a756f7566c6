"""Runs an agent's tensor functions eagerly, compiled for the CPU, or as CUDA graphs."""

from rltrain.compilation.backends import choose_device, fast_backend, start_backend
from rltrain.compilation.kernel import Backend, Kernel, assign, to_array, to_tensor

__all__ = ["Backend", "Kernel", "assign", "choose_device", "fast_backend", "start_backend", "to_array", "to_tensor"]
