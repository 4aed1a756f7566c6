"""Runs a library that was built from a `Plan`."""

import ctypes
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from rltrain.kernels.cpu.codegen import Plan
from rltrain.kernels.cpu.products import METHODS
from rltrain.kernels.cpu.steps import Axes, TorchCall, View
from rltrain.types import Array


class Playback:
    def __init__(self, plan: Plan, library: Path, products: Path, arguments: list[Tensor]) -> None:
        """`arguments` must have the shapes that were planned for, and keep their memory."""
        self._library = ctypes.CDLL(str(library))
        self._products = ctypes.CDLL(str(products))
        arena = torch.zeros(plan.arena_bytes, dtype=torch.uint8)
        for offset, storage in plan.constants:
            arena[offset : offset + storage.nbytes()] = arena.new_empty(0).set_(storage)
        self._tensors = [*arguments, arena]
        self._offsets = [_offsets(axes) for axes in plan.axes]
        addresses = [
            *(tensor.untyped_storage().data_ptr() for tensor in self._tensors),
            *(ctypes.cast(self._products[name], ctypes.c_void_p).value for name in METHODS),
            *(offsets.ctypes.data for offsets in self._offsets),
        ]
        self._table = (ctypes.c_void_p * len(addresses))(*addresses)
        self._calls = [self._prepare(call, plan) for call in plan.calls]

    def run(self) -> None:
        for call in self._calls:
            if not call():
                raise RuntimeError("index out of bounds")

    def _prepare(self, call: str | TorchCall, plan: Plan) -> Callable[[], bool]:
        def tensor(view: View) -> Tensor:
            index, offset = plan.place(view)
            storage = self._tensors[index].untyped_storage()
            return torch.empty(0, dtype=view.dtype).set_(
                storage, offset // view.dtype.itemsize, view.shape, view.strides
            )

        if isinstance(call, TorchCall):
            return functools.partial(_call_torch, call.operation, *tree_map_only(View, tensor, call[1:]))
        function = self._library[call]
        function.restype = ctypes.c_bool
        return functools.partial(function, self._table)


def _offsets(axes: Axes) -> Array:
    return functools.reduce(np.add.outer, [np.arange(size) * stride for size, stride in axes]).astype(np.int32).ravel()


def _call_torch(operation: Any, arguments: list[Any], keywords: dict[str, Any], places: list[Tensor | None]) -> bool:
    results = operation(*arguments, **keywords)
    for place, result in zip(places, results if isinstance(results, tuple | list) else [results], strict=True):
        if place is not None:
            place.copy_(result)
    return True
