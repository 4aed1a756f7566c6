"""A function of tensors, called with arrays and run by one of the backends."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rltrain.types import Array

Backend = Literal["eager", "compiled", "cuda_graph"]
Runner = Callable[[], None]


class Program(NamedTuple):
    """What a backend makes a `Runner` of: `function(*tensors)` reads and writes those and the module's tensors."""

    module: nn.Module
    function: Callable[..., None]
    tensors: list[Tensor]

    @property
    def state(self) -> list[Tensor]:
        """The module's tensors, without those that are views of another."""
        found: dict[int, Tensor] = {}
        for tensor in (*self.module.parameters(), *self.module.buffers()):
            storage = tensor.untyped_storage()
            found.setdefault(storage.data_ptr(), tensor.new_empty(0).set_(storage))
        return list(found.values())

    def run(self) -> None:
        self.function(*self.tensors)


class Kernel:
    """Wraps a method of `module` that takes nested tuples of tensors and returns a tuple of tensors.

    The method may change the module's tensors in place. It must not call `.item()`, branch on data or draw random
    numbers. The first call allocates its inputs and outputs, and every call copies through them: that fixes the
    shapes, dtypes and addresses that the backends rely on. A Python number becomes a float32 scalar.
    """

    def __init__(self, module: nn.Module, method: Callable[..., Sequence[Tensor]]) -> None:
        self._module = module
        self._method = method
        self.program: Program | None = None  # Known after the first call.

    def __call__(self, *arguments: Any) -> list[Array]:
        if self.program is None:
            return [to_array(output).copy() for output in self._first_call(arguments)]
        for array, value in zip(self._arrays, _leaves(arguments, []), strict=True):
            if array.shape != getattr(value, "shape", ()):  # NumPy would broadcast it.
                raise ValueError(f"A kernel that was first called with the shape {array.shape} got {np.shape(value)}")
            array[...] = value
        for tensor, host in self._uploads:
            tensor.copy_(host)
        self.runner()
        for host, tensor in self._downloads:
            host.copy_(tensor)
        return [array.copy() for array in self._results]

    def _first_call(self, example: tuple[Any, ...]) -> list[Tensor]:
        device = next(self._module.parameters()).device
        given = [to_tensor(leaf) for leaf in _leaves(example, [])]
        inputs = [tensor.to(device) for tensor in given]
        outputs = [
            output.detach().clone(memory_format=torch.contiguous_format)
            for output in self._method(*_rebuild(example, iter(inputs)))
        ]
        taken = [output if output.is_cpu else torch.empty_like(output, device="cpu") for output in outputs]
        self._example = example
        self._arrays = [x.numpy() for x in given]
        self._results = [x.numpy() for x in taken]
        self._uploads = [] if device.type == "cpu" else list(zip(inputs, given, strict=True))
        self._downloads = [] if device.type == "cpu" else list(zip(taken, outputs, strict=True))
        self.program = Program(self._module, self._flat, [*inputs, *outputs])
        self.runner: Runner = self.program.run
        return outputs

    def _flat(self, *tensors: Tensor) -> None:
        remaining = iter(tensors)
        values = self._method(*_rebuild(self._example, remaining))
        for output, value in zip(remaining, values, strict=True):
            output.copy_(value.detach())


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


def assign(tensor: Tensor, values: Array) -> None:
    """On the CPU through NumPy, which takes a fraction of torch's time for a few numbers."""
    if tensor.is_cpu:
        tensor.numpy()[...] = values
    else:
        tensor.copy_(to_tensor(values))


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
