"""Runs an agent's tensor functions eagerly, compiled for the CPU, or as CUDA graphs."""

from rltrain.kernels.backends import choose_device, fast_backend, has_compiler, start_backend
from rltrain.kernels.kernel import Backend, Kernel, assign, to_array, to_tensor

__all__ = [
    "Backend",
    "Kernel",
    "assign",
    "choose_device",
    "fast_backend",
    "has_compiler",
    "start_backend",
    "to_array",
    "to_tensor",
]
