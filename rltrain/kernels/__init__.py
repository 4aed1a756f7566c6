"""Runs an agent's tensor functions eagerly, compiled for the CPU, or as CUDA graphs."""

from rltrain.kernels.arrays import to_array, to_tensor
from rltrain.kernels.backends import fast_backend, start_backend
from rltrain.kernels.compiler import has_compiler
from rltrain.kernels.devices import choose_device
from rltrain.kernels.kernel import Backend, Kernel

__all__ = [
    "Backend",
    "Kernel",
    "choose_device",
    "fast_backend",
    "has_compiler",
    "start_backend",
    "to_array",
    "to_tensor",
]
