"""The steps that a traced program consists of. They read and write fixed places in memory."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor


def identity(tensor: Tensor) -> int:
    """Of its storage. No other storage has it while a weak reference to this one lives, even once its data is freed."""
    return tensor.untyped_storage()._cdata


@dataclass(frozen=True)
class View:
    """Where a tensor's elements are. The offset and strides count elements."""

    storage: int  # As `identity` gives it.
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype

    @staticmethod
    def of(tensor: Tensor) -> "View":
        return View(identity(tensor), int(tensor.storage_offset()), tuple(tensor.shape), tensor.stride(), tensor.dtype)

    def over(self, shape: tuple[int, ...]) -> "View":
        """Broadcast to `shape`, less its axes of size 1."""
        if shape == self.shape and 1 not in shape:
            return self
        strides = [0] * (len(shape) - len(self.shape))
        strides += [stride * (size > 1) for size, stride in zip(self.shape, self.strides, strict=True)]
        kept = [axis for axis, size in enumerate(shape) if size > 1]
        sizes = tuple(shape[axis] for axis in kept)
        return View(self.storage, self.offset, sizes, tuple(strides[axis] for axis in kept), self.dtype)

    @cached_property
    def last(self) -> int:
        return self.offset + sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True))

    def may_overlap(self, other: "View") -> bool:
        apart = self.dtype == other.dtype and (self.last < other.offset or other.last < self.offset)
        return self.storage == other.storage and not apart


class Statement(NamedTuple):
    """For each element: target = formula(sources), or that reduced over the axes on which `target` has no stride."""

    target: View
    formula: str  # C++, with {0}, {1} and so on for the sources.
    sources: tuple[View, ...]
    reduction: str | None = None


@dataclass(eq=False, frozen=True)
class Loop:
    """Statements whose views all have one shape."""

    statements: list[Statement]
    stored: list[View] = field(default_factory=list)  # The targets that a later step reads.

    @property
    def shape(self) -> tuple[int, ...]:
        return self.statements[0].target.shape

    @cached_property
    def reduced(self) -> frozenset[int]:
        targets = [statement.target for statement in self.statements if statement.reduction]
        return frozenset(axis for target in targets for axis, stride in enumerate(target.strides) if not stride)

    @cached_property
    def reads(self) -> list[View]:
        """From memory, and so not those that an earlier statement has just worked out."""
        known = set()
        found = []
        for statement in self.statements:
            found += [source for source in statement.sources if source not in known]
            known.update([*statement.sources, statement.target])
        return list(dict.fromkeys(found))

    @property
    def writes(self) -> list[View]:
        return [statement.target for statement in self.statements]


class Indexing(NamedTuple):
    """`torch.gather` from `table` into `values`, or `scatter_add` from `values` into `table`."""

    values: View
    table: View
    places: View  # With the shape of `values`.
    axis: int
    scatter: bool

    @property
    def reads(self) -> list[View]:
        return [self.table, self.places, *[self.values] * self.scatter]

    @property
    def writes(self) -> list[View]:
        return [self.table if self.scatter else self.values]


Axes = tuple[tuple[int, int], ...]
"""The size and stride of each axis that a matrix's rows, or its columns, run over."""


class Matrix(NamedTuple):
    view: View  # It covers the matrix.
    rows: Axes
    columns: Axes
    start: int = 0  # Elements from the start of the view. A stride may be negative.

    @property
    def transposed(self) -> "Matrix":
        return Matrix(self.view, self.columns, self.rows, self.start)


class Product(NamedTuple):
    """c = a b, by a function of dense.h or sparse.h. The columns of c are contiguous."""

    a: Matrix
    b: Matrix
    c: Matrix
    method: Literal["by_panels", "by_dots", "by_skipping"]

    @property
    def reads(self) -> list[View]:
        return [self.a.view, self.b.view]

    @property
    def writes(self) -> list[View]:
        return [self.c.view]


class TorchCall(NamedTuple):
    """Any other operation, which torch itself runs. Some change their arguments without declaring it."""

    operation: Any
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    results: list[View | None]  # None for each that is not in new memory.

    @property
    def reads(self) -> list[View]:
        return list(_views([self.arguments, *self.keywords.values()]))

    @property
    def writes(self) -> list[View]:
        return [*self.reads, *_views(self.results)]


Step = Loop | Indexing | Product | TorchCall


def _views(value: Any) -> Iterator[View]:
    if isinstance(value, View):
        yield value
    for item in value if isinstance(value, list | tuple) else ():
        yield from _views(item)
