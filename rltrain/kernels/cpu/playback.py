"""Runs a library that was built from a `Plan`."""

import ctypes
import functools
import hashlib
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from rltrain.kernels.cpu.plans import Plan
from rltrain.kernels.cpu.steps import TorchCall, View


class Playback:
    def __init__(
        self, plan: Plan, calls: list[str | TorchCall], library: ctypes.CDLL, key: str, arguments: list[Tensor]
    ) -> None:
        """`key` is the library's. `arguments` must have the shapes that were planned for, and keep their memory."""
        self.fingerprint = _fingerprint(plan, calls, key)
        self._library = library
        self._tensors = [*arguments, make_arena(plan)]
        addresses = [tensor.untyped_storage().data_ptr() for tensor in self._tensors]
        self._table = (ctypes.c_void_p * len(addresses))(*addresses)
        self._calls = [self._prepare(call, plan) for call in calls]

    def __call__(self) -> None:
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


def make_arena(plan: Plan) -> Tensor:
    arena = torch.zeros(plan.arena_bytes, dtype=torch.uint8)
    for offset, storage in plan.constants:
        arena[offset : offset + storage.nbytes()] = arena.new_empty(0).set_(storage)
    return arena


def _fingerprint(plan: Plan, calls: list[str | TorchCall], key: str) -> str:
    """Two playbacks with the same one do the same."""
    placed = tree_map_only(View, lambda view: (plan.place(view), view.shape, view.strides, view.dtype), calls)
    digest = hashlib.sha256(repr((key, torch.__version__, placed)).encode())
    for offset, storage in sorted(plan.constants, key=lambda constant: constant[0]):
        digest.update(str(offset).encode())
        digest.update(torch.empty(0, dtype=torch.uint8).set_(storage).numpy().data)
    return digest.hexdigest()[:32]


def _call_torch(operation: Any, arguments: list[Any], keywords: dict[str, Any], places: list[Tensor | None]) -> bool:
    results = operation(*arguments, **keywords)
    for place, result in zip(places, results if isinstance(results, tuple | list) else [results], strict=True):
        if place is not None:
            place.copy_(result)
    return True
