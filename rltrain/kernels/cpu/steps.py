"""The steps that a traced program consists of. They read and write fixed places in memory."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor


@dataclass(frozen=True)
class View:
    """Where a tensor's elements are. The offset and strides count elements."""

    storage: int  # Its address while it was traced.
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype

    @staticmethod
    def of(tensor: Tensor) -> "View":
        storage = tensor.untyped_storage().data_ptr()
        return View(storage, int(tensor.storage_offset()), tuple(tensor.shape), tensor.stride(), tensor.dtype)

    def over(self, shape: tuple[int, ...]) -> "View":
        """Broadcast to `shape`, less its axes of size 1."""
        strides = [0] * (len(shape) - len(self.shape))
        strides += [stride * (size > 1) for size, stride in zip(self.shape, self.strides, strict=True)]
        kept = [axis for axis, size in enumerate(shape) if size > 1]
        return replace(self, shape=tuple(shape[axis] for axis in kept), strides=tuple(strides[axis] for axis in kept))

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


@dataclass(eq=False)
class Loop:
    """Statements whose views all have one shape."""

    statements: list[Statement]
    stored: list[View] = field(default_factory=list)  # The targets that a later step reads.

    @property
    def shape(self) -> tuple[int, ...]:
        return self.statements[0].target.shape

    @property
    def reduced(self) -> frozenset[int]:
        targets = [statement.target for statement in self.statements if statement.reduction]
        return frozenset(axis for target in targets for axis, stride in enumerate(target.strides) if not stride)

    @property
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
    view: View  # It covers the matrix, and begins where that does.
    rows: Axes
    columns: Axes

    @property
    def transposed(self) -> "Matrix":
        return Matrix(self.view, self.columns, self.rows)


class Product(NamedTuple):
    """c = a b, or c += a b, by one of the functions in products.cpp."""

    a: Matrix
    b: Matrix
    c: Matrix
    method: str = "by_panels"
    add: bool = False

    @property
    def reads(self) -> list[View]:
        return [self.a.view, self.b.view, *[self.c.view] * self.add]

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
