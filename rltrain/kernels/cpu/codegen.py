"""A compiled program as a list of calls on fixed memory, and the C++ that makes those calls.

Inductor's own wrappers allocate each temporary and go through torch's dispatcher on every run, which takes longer
than a small network's arithmetic. Here each address is settled once, as a CUDA graph does for a GPU.
"""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

ALIGNMENT = 64
PRELUDE = """
#include <torch/csrc/inductor/cpp_prefix.h>
using Int = const int*;
using Real = const float*;
using Sgemm = void (*)(const char*, const char*, Int, Int, Int, Real, Real, Int, Real, Int, Real, float*, Int);
static void product(char* sgemm, char ta, char tb, int m, int n, int k, Real a, int lda, Real b, int ldb, float* c) {
    const float one = 1, zero = 0;
    reinterpret_cast<Sgemm>(sgemm)(&ta, &tb, &m, &n, &k, &one, a, &lda, b, &ldb, &zero, c, &m);
}
static std::string failure;
"""
PART = """
extern "C" const char* {name}(char** at) {{
    try {{
        {body}
    }} catch (const std::exception& error) {{ return (failure = error.what()).c_str(); }}
    return nullptr;
}}
"""


class FusedCall(NamedTuple):
    """A call of one of Inductor's kernels."""

    source: str  # It defines `kernel`.
    types: list[str]
    tensors: tuple[Tensor, ...]


class TorchCall(NamedTuple):
    """An operation that Inductor leaves to torch."""

    name: str  # Such as aten.convolution.default.
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    results: list[Tensor | None]  # None for each that is not in new memory.


Call = FusedCall | TorchCall


class CallPlan:
    """The library reads a table of addresses: each of `arguments`, then the arena of all other tensors, then sgemm.

    Its `plan` is JSON: the arena's size, the constants to put there, and the steps. A step is the name of one of
    the library's functions, or an operation for torch to run between two of those.
    """

    def __init__(self, calls: list[Call], arguments: list[Tensor], constants: list[Tensor], sgemm: bool) -> None:
        self._calls = calls
        self._constants = constants
        self._sgemm = sgemm
        self._arena = len(arguments)
        self._places = {_storage(tensor): (index, 0) for index, tensor in enumerate(arguments)}
        self._arena_bytes = self._lay_out_arena()

    def source(self) -> str:
        kernels = dict.fromkeys(call.source for call in self._calls if isinstance(call, FusedCall))
        names = {source: f"kernel_{number}" for number, source in enumerate(kernels)}
        code = [PRELUDE, *(re.sub(r'extern "C".*?\bkernel\(', f"static void {n}(", s) for s, n in names.items())]
        steps: list[Any] = []
        lines = [self._fused(c, names[c.source]) if isinstance(c, FusedCall) else self._product(c) for c in self._calls]
        for native, group in itertools.groupby(zip(lines, self._calls, strict=True), lambda pair: bool(pair[0])):
            if native:
                steps.append(f"part_{len(steps)}")
                code.append(PART.format(name=steps[-1], body="\n        ".join(line for line, _ in group)))
            else:
                steps += [self._encode(tuple(call)) for _, call in group]
        constants = [[self._encode(tensor), tensor.tolist()] for tensor in self._constants]
        plan = json.dumps({"arena_bytes": self._arena_bytes, "constants": constants, "steps": steps})
        return "\n".join([*code, f'extern "C" const char* plan() {{ return R"json({plan})json"; }}\n'])

    def _lay_out_arena(self) -> int:
        """Temporaries share memory when their lives do not overlap, so that they stay in the CPU's cache."""
        end = len(self._calls)
        lives = {_storage(tensor): (0, end, tensor.untyped_storage().nbytes()) for tensor in self._constants}
        for time, call in enumerate(self._calls):
            for tensor in _tensors(call):
                first, last, size = lives.get(_storage(tensor), (time, time, tensor.untyped_storage().nbytes()))
                lives[_storage(tensor)] = first, max(last, time), size
        taken: list[tuple[int, int, int, int]] = []  # Start and end in bytes, first and last use.
        for storage, (first, last, size) in sorted(lives.items(), key=lambda item: -item[1][2]):
            if storage not in self._places:
                offset = 0
                size = -(-size // ALIGNMENT) * ALIGNMENT
                for start, stop, other_first, other_last in sorted(taken):
                    if other_first <= last and first <= other_last and start < offset + size:
                        offset = max(offset, stop)
                taken.append((offset, offset + size, first, last))
                self._places[storage] = self._arena, offset
        return max((stop for _, stop, _, _ in taken), default=0)

    def _place(self, tensor: Tensor) -> tuple[int, int]:
        index, offset = self._places[_storage(tensor)]
        return index, offset + int(tensor.storage_offset()) * tensor.element_size()

    def _pointer(self, tensor: Tensor, kind: str = "float*") -> str:
        return "({})(at[{}] + {})".format(kind, *self._place(tensor))

    def _fused(self, call: FusedCall, name: str) -> str:
        return f"{name}({', '.join(map(self._pointer, call.tensors, call.types))});"

    def _product(self, call: TorchCall) -> str:
        """A matrix product straight from BLAS, or nothing. BLAS is column-major, so it gets C^T = B^T A^T."""
        out: Any = call.keywords.get("out")
        if not (self._sgemm and call.name == "aten.mm.out" and out.dtype == torch.float32 and out.is_contiguous()):
            return ""
        a, b = call.arguments
        if not ((a_layout := _blas_layout(a)) and (b_layout := _blas_layout(b))):
            return ""
        words = [f"at[{self._arena + 1}]", b_layout[0], a_layout[0], b.shape[1], a.shape[0], a.shape[1]]
        words += [self._pointer(b), b_layout[1], self._pointer(a), a_layout[1], self._pointer(out)]
        return f"product({', '.join(map(str, words))});"

    def _encode(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            return {"tensor": [*self._place(value), self._encode(value.dtype), value.shape, value.stride()]}
        if isinstance(value, torch.dtype | torch.memory_format | torch.layout):
            return {"torch": str(value).removeprefix("torch.")}
        if isinstance(value, list | tuple):
            return [self._encode(item) for item in value]
        if isinstance(value, dict):
            return {key: self._encode(item) for key, item in value.items()}
        return str(value) if isinstance(value, torch.device) else value


def _blas_layout(matrix: Tensor) -> tuple[str, int] | None:
    """Whether it is stored by rows or transposed, and the distance between those; None if it is neither."""
    rows, columns = matrix.shape
    down, across = matrix.stride()
    if not matrix.numel():
        return None
    if (across == 1 or columns == 1) and (down >= columns or rows == 1):
        return "'N'", max(down, columns)
    if (down == 1 or rows == 1) and (across >= rows or columns == 1):
        return "'T'", max(across, rows)
    return None


def _storage(tensor: Tensor) -> int:
    """The calls keep their tensors alive, so no two storages have one address."""
    return tensor.untyped_storage().data_ptr()


def _tensors(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _tensors(item)
