"""Matrix products, as calls of the functions in dense.h and sparse.h."""

import math
from typing import Any, Protocol

import torch
from torch import Tensor

from rltrain.kernels.cpu.routines import Routine
from rltrain.kernels.cpu.steps import Axes, Matrix, Product, Step, View

VECTOR = 16  # The floats in the widest vector.
MOST_WORK = 2**27  # Multiplications. BLAS is as fast on a larger product, and on a Mac far faster.
MOST_BYTES = 2**32  # Offsets are 32-bit integers.
MOST_MATRICES = 32  # In one batched product.
LEAST_WORK_FOR_THREADS = 2**20
LEAST_WORK_FOR_SKIPPING = 2**17  # Below it, the gain is not worth the time to compile a second product.
LEAST_SIDE_FOR_SKIPPING = 32
LEAST_COLUMNS_FOR_SKIPPING = 48  # With fewer, it pays only if far more is zero than is usual after a ReLU.


class Notes(Protocol):
    """The program so far. Each operation takes this, and then torch's arguments."""

    steps: list[Step]
    sparse: set[int]


def mm(notes: Notes, left: Tensor, right: Tensor) -> Any:
    result = bmm(notes, left[None], right[None])
    return result if result is NotImplemented else result[0]


def bmm(notes: Notes, lefts: Tensor, rights: Tensor) -> Any:
    count, m, k = lefts.shape
    n = rights.shape[2]
    if not fit(lefts, rights) or m * n * k > MOST_WORK or count > MOST_MATRICES:
        return NotImplemented
    by_dots = lefts.stride(2) == rights.stride(1) == 1 and k >= VECTOR and min(m, n) <= min(max(k // 16, 1), 8)
    if n < m and (by_dots or n <= VECTOR // 2):  # Short rows would leave most of each vector empty.
        return bmm(notes, rights.mT, lefts.mT).mT
    results = lefts.new_empty(count, m, n)
    for tensors in zip(lefts, rights, results, strict=True):
        a, b, c = (matrix(x, [0], [1]) for x in tensors)
        notes.steps.append(Product(a, b, c, "by_dots") if by_dots else product(notes, a, b, c))
    return results


def product(notes: Notes, a: Matrix, b: Matrix, c: Matrix) -> Product:
    sides = count(a.rows), count(a.columns), count(b.columns)
    is_large = min(sides) >= LEAST_SIDE_FOR_SKIPPING and math.prod(sides) >= LEAST_WORK_FOR_SKIPPING
    skips = a.view.storage in notes.sparse and is_large and sides[2] >= LEAST_COLUMNS_FOR_SKIPPING
    return Product(a, b, c, "by_skipping" if skips else "by_panels")


def product_routine(step: Product, threads: int) -> Routine:
    a, b, c, method = step
    assert _joined(c.columns) == ((count(b.columns), 1),)
    shares = threads if count(a.rows) * count(a.columns) * count(b.columns) >= LEAST_WORK_FOR_THREADS else 1
    types = [
        f"Matrix<{_type(x.rows)}, {_type(x.columns)}, {int((x.view.offset + x.start) % VECTOR == 0)}>" for x in (a, b)
    ]
    pointers = f"p0 + {a.start}, p1 + {b.start}, p2 + {c.start}"
    call = f"{method}<{shares}, {', '.join(types)}, {_type(c.rows)}>({pointers}, {'share' if shares > 1 else 0});"
    return Routine(call, [a.view, b.view, c.view], shares)


def count(axes: Axes) -> int:
    return math.prod(size for size, _ in axes)


def matrix(x: Tensor, rows: list[int], columns: list[int]) -> Matrix:
    """With these axes of `x` as its rows and its columns."""
    along_rows, along_columns = (tuple((x.shape[axis], x.stride(axis)) for axis in axes) for axes in (rows, columns))
    return Matrix(View.of(x), along_rows, along_columns)


def fit(*tensors: Tensor) -> bool:
    return all(x.dtype == torch.float32 and x.numel() and x.untyped_storage().nbytes() < MOST_BYTES for x in tensors)


def _joined(axes: Axes) -> Axes:
    """As few axes as give the same offsets."""
    found: list[tuple[int, int]] = []
    for size, stride in axes:
        if size > 1 and found and found[-1][1] == size * stride:
            found[-1] = found[-1][0] * size, stride
        elif size > 1:
            found.append((size, stride))
    return tuple(found) or ((1, 1),)


def _type(axes: Axes) -> str:
    return f"Axes<{', '.join(f'{size}, {stride}' for size, stride in _joined(axes))}>"
