"""Matrix products and convolutions, as calls of the two functions in products.cpp."""

import itertools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from rltrain.kernels.cpu.steps import Axes, Matrix, Product, View

SOURCE = Path(__file__).with_suffix(".cpp")
METHODS = ("by_panels", "by_dots")
VECTOR = 16  # The floats in the widest vector.
PANEL = 4 * VECTOR
MOST_WORK = 2**27  # Multiplications. BLAS is as fast on a larger product, and on a Mac far faster.
MOST_BYTES = 2**32  # Offsets are 32-bit integers.
MOST_MATRICES = 32  # In one batched product.
LEAST_WORK_FOR_THREADS = 2**20

Note = Callable[[Product], None]
"""Adds a step to the program. Each operation below takes this, and then torch's arguments."""


def mm(note: Note, left: Tensor, right: Tensor) -> Any:
    result = bmm(note, left[None], right[None])
    return result if result is NotImplemented else result[0]


def bmm(note: Note, lefts: Tensor, rights: Tensor) -> Any:
    count, m, k = lefts.shape
    n = rights.shape[2]
    if not _fit(lefts, rights) or m * n * k > MOST_WORK or count > MOST_MATRICES:
        return NotImplemented
    results = lefts.new_empty(count, m, n)
    for tensors in zip(lefts, rights, results, strict=True):
        a, b, c = (_matrix(x, [0], [1]) for x in tensors)
        ways = Product(a, b, c), Product(b.transposed, a.transposed, c.transposed)
        if lefts.stride(2) == rights.stride(1) == 1 and k >= VECTOR and min(m, n) <= min(max(k // 32, 1), 8):
            note(ways[m > n]._replace(method="by_dots"))
        else:
            note(ways[n < VECTOR // 2 and n < m])  # Short rows would leave most of each vector empty.
    return results


def convolution(note: Note, images: Tensor, weight: Tensor, bias: Tensor | None, *settings: Any) -> Any:
    """Its result has the channels last, which puts the numbers of each pixel into whole vectors."""
    stride, padding, *others = settings
    if not _is_plain(images, weight, stride, *others):
        return NotImplemented
    images = _padded(images, padding)
    sides = [(images.shape[2 + axis] - weight.shape[2 + axis]) // stride[axis] + 1 for axis in (0, 1)]
    outputs = images.new_empty(len(images), *sides, len(weight)).movedim(-1, 1)
    note(Product(*_patches(images, _last(weight, 0), outputs, stride), _pixels(outputs)))
    return outputs if bias is None else outputs + bias[:, None, None]


def convolution_backward(note: Note, gradient: Tensor, images: Tensor, weight: Tensor, *settings: Any) -> Any:
    _, stride, padding, *others, (for_images, for_weight, for_bias) = settings
    if not _is_plain(images, weight, stride, *others):
        return NotImplemented
    gradient = _last(gradient, 1)
    padded = _padded(images, padding)
    found: list[Tensor | None] = [None] * 3
    if for_images:
        whole = padded.new_zeros(padded.movedim(1, -1).shape).movedim(-1, 1)
        patches, filters = _patches(whole, _last(weight, 1), gradient, stride)
        note(Product(_pixels(gradient), filters.transposed, patches, add=True))
        found[0] = whole.narrow(2, padding[0], images.shape[2]).narrow(3, padding[-1], images.shape[3])
    if for_weight:
        found[1] = result = weight.new_empty(weight.movedim(0, -1).shape).movedim(-1, 0)
        patches, filters = _patches(padded, result, gradient, stride)
        note(Product(patches.transposed, _pixels(gradient), filters))
    if for_bias:
        found[2] = gradient.sum((0, 2, 3))
    return tuple(found)


PRODUCTS: dict[str, Callable[..., Any]] = {f.__name__: f for f in (mm, bmm, convolution, convolution_backward)}


def count(axes: Axes) -> int:
    return math.prod(size for size, _ in axes)


def run(axes: Axes) -> int:
    """The largest power of two, up to a panel's width, such that each aligned run of so many offsets is contiguous."""
    length = 1
    for size, stride in reversed(axes):
        if stride != length and size > 1:
            return math.gcd(length, PANEL)
        length *= size
    return PANEL


def shares(product: Product, threads: int) -> list[tuple[range, range]]:
    """The rows and columns of c for each thread. Patches overlap, so adding to them is shared out by image."""
    m = count(product.c.rows)
    n = count(product.c.columns)
    if m * n * count(product.a.columns) < LEAST_WORK_FOR_THREADS:
        threads = 1
    by_rows = product.add or m >= n
    total = m if by_rows else n
    grain = count(product.c.rows[1:]) if by_rows else PANEL
    edges = [total * thread // threads // grain * grain for thread in range(threads)]
    spans = [range(start, stop) for start, stop in itertools.pairwise([*edges, total]) if start < stop]
    return [(span, range(n)) if by_rows else (range(m), span) for span in spans]


def _fit(*tensors: Tensor) -> bool:
    return all(x.dtype == torch.float32 and x.numel() and x.untyped_storage().nbytes() < MOST_BYTES for x in tensors)


def _is_plain(images: Tensor, weight: Tensor, stride: list[int], *settings: Any) -> bool:
    dilation, transposed, _, groups = settings
    is_usual = images.dim() == 4 and len(stride) == 2 and set(dilation) == {1} and not transposed and groups == 1
    return is_usual and _fit(images, weight) and images[:, 0].nbytes * len(weight) < MOST_BYTES


def _padded(images: Tensor, padding: list[int]) -> Tensor:
    return pad(images, [padding[-1]] * 2 + [padding[0]] * 2) if any(padding) else images


def _last(x: Tensor, axis: int) -> Tensor:
    """With this axis as the contiguous one."""
    return x.movedim(axis, -1).contiguous().movedim(-1, axis)


def _patches(images: Tensor, weight: Tensor, outputs: Tensor, stride: list[int]) -> tuple[Matrix, Matrix]:
    """A row for each output pixel and a column for each weight of a filter; and those weights, a filter a column."""
    steps = [images.stride(0), images.stride(2) * stride[0], images.stride(3) * stride[1]]
    rows = zip((len(outputs), *outputs.shape[2:]), steps, strict=True)
    order = sorted((1, 2, 3), key=images.stride().__getitem__, reverse=True)
    patches = Matrix(View.of(images), tuple(rows), tuple((weight.shape[axis], images.stride(axis)) for axis in order))
    return patches, _matrix(weight, order, [0])


def _pixels(images: Tensor) -> Matrix:
    return _matrix(images, [0, 2, 3], [1])


def _matrix(x: Tensor, rows: list[int], columns: list[int]) -> Matrix:
    return Matrix(View.of(x), *(tuple((x.shape[axis], x.stride(axis)) for axis in axes) for axes in (rows, columns)))
