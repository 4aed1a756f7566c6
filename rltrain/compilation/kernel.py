"""A function of tensors, called with arrays and run by one of the backends."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from rltrain.types import Array

Backend = Literal["eager", "compiled", "cuda_graph"]


class Kernel:
    """Wraps a method of `module` that takes nested tuples of tensors and returns a tuple of tensors.

    The method may change the module's tensors in place. It must not call `.item()`, branch on data or draw random
    numbers. The first call allocates its inputs, and every call copies its arguments into them: that fixes the
    shapes, dtypes and addresses that the backends rely on. A Python number becomes a float32 scalar.
    """

    def __init__(self, module: nn.Module, method: Callable[..., Sequence[Tensor]]) -> None:
        self._module, self._method = module, method
        self._arrays: list[Array] = []

    def __call__(self, *arguments: Any) -> list[Array]:
        if not self._arrays:
            self._allocate(arguments)
        for array, value in zip(self._arrays, _leaves(arguments, []), strict=True):
            array[...] = value
        if not self._transfers:
            return [output.numpy() for output in self._run()]
        for tensor, host in self._transfers:
            tensor.copy_(host)
        return [to_array(output) for output in self._run()]

    def use(self, backend: Backend, on_build: Callable[[], None] = lambda: None) -> None:
        """Switch backend, which needs an earlier call for the shapes. `on_build` is told before a slow compile."""
        if not self._arrays:
            return
        if backend == "compiled":
            from rltrain.compilation.aot import compile_function

            self._run = compile_function(self._module, self._flat, self._inputs, on_build)
        elif backend == "cuda_graph":
            from rltrain.compilation.cuda_graph import capture_function

            self._run = capture_function(self._module, self._flat, self._inputs)
        else:
            self._run = lambda: [output.detach() for output in self._flat(*self._inputs)]

    def _allocate(self, example: tuple[Any, ...]) -> None:
        device = next(self._module.parameters()).device
        host = [to_tensor(leaf) for leaf in _leaves(example, [])]
        self._example = example
        self._arrays = [tensor.numpy() for tensor in host]
        self._inputs = [tensor.to(device) for tensor in host]
        self._transfers = [] if device.type == "cpu" else list(zip(self._inputs, host, strict=True))
        self.use("eager")

    def _flat(self, *tensors: Tensor) -> Sequence[Tensor]:
        return self._method(*_rebuild(self._example, iter(tensors)))


def to_tensor(value: Array | float, device: torch.device | None = None) -> Tensor:
    """A copy that networks can take: all floats become float32, and wide unsigned integers int64."""
    array = np.asarray(value)
    if array.dtype.kind == "f" or isinstance(value, int):
        array = array.astype(np.float32, copy=False)
    elif array.dtype.kind == "u" and array.itemsize > 1:
        array = array.astype(np.int64)
    return torch.tensor(np.asarray(array, order="C"), device=device)


def to_array(tensor: Tensor) -> Array:
    return tensor.detach().cpu().numpy()


def _leaves(tree: tuple[Any, ...], found: list[Any]) -> list[Any]:
    for node in tree:
        if isinstance(node, tuple):
            _leaves(node, found)
        elif node is not None:
            found.append(node)
    return found


def _rebuild(tree: Any, leaves: Iterator[Tensor]) -> Any:
    if not isinstance(tree, tuple):
        return None if tree is None else next(leaves)
    nodes = [_rebuild(node, leaves) for node in tree]
    return type(tree)(*nodes) if hasattr(tree, "_fields") else tuple(nodes)
