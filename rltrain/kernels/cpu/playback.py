"""Runs a library that was built from a `CallPlan`."""

import ctypes
import functools
import json
import operator
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor


@functools.cache
def sgemm_address() -> int | None:
    """The matrix product of the BLAS that torch uses, if this build of torch exports it."""
    try:
        library = next((Path(torch.__file__).parent / "lib").glob("libtorch_cpu.*"))
        return ctypes.cast(ctypes.CDLL(str(library)).sgemm_, ctypes.c_void_p).value
    except (StopIteration, OSError, AttributeError):
        return None


class Playback:
    def __init__(self, path: Path, arguments: list[Tensor]) -> None:
        """`arguments` must have the shapes that were planned for, and keep their memory."""
        self._library = ctypes.CDLL(str(path))
        plan_text = self._function("plan")()
        self._tensors = [*arguments, torch.zeros(json.loads(plan_text)["arena_bytes"], dtype=torch.uint8)]
        addresses = [*(tensor.untyped_storage().data_ptr() for tensor in self._tensors), sgemm_address()]
        self._table = (ctypes.c_void_p * len(addresses))(*addresses)
        plan = json.loads(plan_text, object_hook=self._decode)
        for tensor, values in plan["constants"]:
            tensor.copy_(torch.tensor(values, dtype=tensor.dtype))
        self._steps = [self._step(step) for step in plan["steps"]]

    def run(self) -> None:
        for step in self._steps:
            if failure := step():
                raise RuntimeError(failure.decode().partition("\n")[0])

    def _function(self, name: str) -> Any:
        function = self._library[name]
        function.restype = ctypes.c_char_p
        return function

    def _step(self, step: str | list[Any]) -> Callable[[], bytes | None]:
        if isinstance(step, str):
            return functools.partial(self._function(step), self._table)
        return functools.partial(_call_torch, operator.attrgetter(step[0])(torch.ops), *step[1:])

    def _decode(self, value: dict[str, Any]) -> Any:
        if list(value) == ["torch"]:
            return getattr(torch, value["torch"])
        if list(value) == ["tensor"]:
            index, offset, dtype, shape, strides = value["tensor"]
            storage = self._tensors[index].untyped_storage()
            return torch.empty(0, dtype=dtype).set_(storage, offset // dtype.itemsize, shape, strides)
        return value


def _call_torch(operation: Any, arguments: list[Any], keywords: dict[str, Any], places: list[Tensor | None]) -> None:
    results = operation(*arguments, **keywords)
    for place, result in zip(places, results if isinstance(results, tuple | list) else [results], strict=True):
        if place is not None:
            place.copy_(result)
