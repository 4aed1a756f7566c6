"""A function of tensors, called with arrays and run by one of the backends."""

from collections.abc import Callable, Sequence
from itertools import repeat, zip_longest
from typing import Any, Literal, NamedTuple, NoReturn

import numpy as np
import optree
import torch
from torch import Tensor, nn

from rltrain.kernels.arrays import Block, to_array, to_tensor
from rltrain.kernels.link import link_to
from rltrain.kernels.resident import TREES, on_device
from rltrain.types import Array

Backend = Literal["eager", "compiled", "cuda_graph"]
Runner = Callable[[], None]
SHAPE, NO_SHAPE = repeat("shape"), repeat(())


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
        results = self.submit(*arguments)
        if not self._link.is_direct:
            self._link.flush()
        return results

    def submit(self, *arguments: Any) -> list[Array]:
        """On a GPU, the results are filled in only when its `Link` is flushed."""
        if self.program is None:
            return [to_array(output).copy() for output in self._first_call(arguments)]
        leaves: list[Any] = self._structure.flatten_up_to(arguments)  # type: ignore[arg-type]
        if (shapes := list(map(getattr, leaves, SHAPE, NO_SHAPE))) != self._shapes:
            self._refuse(shapes)
        if not self._link.is_direct:
            return [result[0, ...] for result in self._run_all(np.array([tuple(leaves)], self._inputs.dtype))]
        self._inputs.record[0] = tuple(leaves)
        self.runner()
        return list(map(np.ndarray.copy, self._outputs.arrays))

    def each(self, *arguments: Any) -> list[Array]:
        """A call for each row of the arrays, all with the same Python numbers. It gives their results, stacked."""
        leaves, structure = _flatten(arguments)
        count = max(len(leaf) for leaf in leaves if np.ndim(leaf))
        if self.program is None:
            rows: Any = (structure.unflatten(x[row] if np.ndim(x) else x for x in leaves) for row in range(count))
            return [np.stack(results) for results in zip(*(self(*row) for row in rows), strict=True)]
        if (shapes := [np.shape(leaf)[1:] for leaf in leaves]) != self._shapes:
            self._refuse(shapes)
        records = np.empty(count, self._inputs.dtype)
        for name, leaf in zip(self._inputs.names, leaves, strict=True):
            records[name] = leaf
        results = self._run_all(records)
        self._link.flush()
        return results

    def _first_call(self, example: tuple[Any, ...]) -> list[Tensor]:
        device = next(self._module.parameters()).device
        self._link = link_to(device)
        self._link.flush()
        leaves, self._structure = _flatten(example)
        given = [to_tensor(leaf, device) for leaf in leaves]
        self._shapes = [tuple(tensor.shape) for tensor in given]
        outputs = [output.detach() for output in self._apply(given)]
        self._inputs = Block(given, device)
        self._outputs = Block(outputs, device)
        for tensor, value in zip(self._inputs.tensors, given, strict=True):  # A backend runs on these to warm up.
            tensor.copy_(value)
        self.program = Program(self._module, self._flat, [*self._inputs.tensors, *self._outputs.tensors])
        self.runner: Runner = self.program.run
        return outputs

    def _apply(self, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        return self._method(*on_device(self._structure.unflatten(inputs)))

    def _refuse(self, shapes: list[tuple[int, ...]]) -> NoReturn:
        """Other shapes than the first, which NumPy would broadcast."""
        first, now = next(pair for pair in zip_longest(self._shapes, shapes) if pair[0] != pair[1])
        raise ValueError(f"A kernel that was first called with the shape {first} got {now}")

    def _run_all(self, records: Array) -> list[Array]:
        results = np.empty(len(records), self._outputs.dtype)
        given = records.view(np.uint8).reshape(len(records), -1)
        taken = results.view(np.uint8).reshape(len(records), -1)
        if self._link.is_direct:
            inputs = self._inputs.bytes.numpy()
            outputs = self._outputs.bytes.numpy()
            for row, place in zip(given, taken, strict=True):
                inputs[...] = row
                self.runner()
                place[...] = outputs
        else:
            self._link.queue(self._run_on_device, [torch.from_numpy(given)], taken.ravel())
        return [results[name] for name in self._outputs.names]

    def _run_on_device(self, rows: Tensor, results: Tensor) -> None:
        for row, place in zip(rows, results.view(len(rows), -1), strict=True):
            self._inputs.bytes.copy_(row)
            self.runner()
            place.copy_(self._outputs.bytes)

    def _flat(self, *tensors: Tensor) -> None:
        count = len(self._shapes)
        for output, value in zip(tensors[count:], self._apply(tensors[:count]), strict=True):
            output.copy_(value.detach())


def _flatten(arguments: Any) -> tuple[list[Any], optree.PyTreeSpec]:
    return optree.tree_flatten(arguments, namespace=TREES)
