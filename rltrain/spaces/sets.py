"""Sets and graphs. Each becomes a leaf with a fixed number of rows, its *room*, so buffers and kernels keep one shape.

A row is 1 and then an element's numbers and categories, or all 0 for padding. A graph is two such leaves, and the row
of an edge has its two nodes after the 1.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from gymnasium import Space, spaces

from rltrain.errors import UsageError
from rltrain.spaces.actions import Path
from rltrain.spaces.leaves import Leaf, Misfit
from rltrain.spaces.numbers import FLOAT32_MAX
from rltrain.types import Array

MOST_ELEMENTS = 4096
MOST_EDGES = 65_536
HEADROOM = 1.5
WIDE = ("float64", "int64", "int32")

Form = Literal["listed", "stacked", "padded", "nodes", "edges"]


class Outgrown(ValueError):
    """A set has more elements than its leaf has rows."""

    def __init__(self, key: str, count: int, room: int, limit: int) -> None:
        super().__init__(key, count, room, limit)
        self.key, self.count, self.room, self.limit = key, count, room, limit

    @property
    def enough(self) -> dict[str, int]:
        """A room that would do. Empty if there is none."""
        return {self.key: room_for(self.count, self.limit)} if self.count <= self.limit else {}

    def __str__(self) -> str:
        size = f"the set {self.key} has {self.count:,} elements"
        if not self.enough:
            return f"{size}, and the limit is {self.limit:,}. Show the agent only those that matter most"
        setting = f"env.set_room.{self.key}={self.enough[self.key]}"
        return f"{size}, and training has room for {self.room:,}. To go on, resume with {setting}"


def room_for(count: int, limit: int) -> int:
    return min(math.ceil(HEADROOM * count) + 2, limit)


@dataclass(frozen=True, kw_only=True)
class SetLeaf(Leaf):
    """Its `names` and `origin` are those of an element's columns."""

    form: Form
    members: tuple[Leaf, ...]  # Those of one element.
    choice: int | None = None  # Among the action's, the one that picks an element.

    @staticmethod
    def of(path: Path, form: Form, members: tuple[Leaf, ...], room: int | None = None) -> "SetLeaf":
        """With no `room`, it has the most that any may."""
        columns = (3 if form == "edges" else 1) + sum(math.prod(member.shape) for member in members)
        dtype = "float64" if any(member.dtype in WIDE and not member.sizes for member in members) else "float32"
        leaf = SetLeaf(path, (1, columns), dtype, form=form, members=members)
        return leaf.with_room(room or leaf.limit)

    @property
    def key(self) -> str:
        return "_".join(map(str, self.path)) or "observation"

    @property
    def room(self) -> int:
        return self.shape[0]

    @property
    def limit(self) -> int:
        return MOST_EDGES if self.form == "edges" else MOST_ELEMENTS

    @property
    def first(self) -> int:
        """The column at which an element's own begin."""
        return 3 if self.form == "edges" else 1

    @cached_property
    def categories(self) -> dict[int, range]:
        """The values of each of an element's columns that holds a category."""
        spans = [own for member in self.members for own in _spans(member)]
        return {column: span for column, span in enumerate(spans) if span}

    @cached_property
    def numbers(self) -> list[int]:
        return [column for column in range(self.shape[1] - self.first) if column not in self.categories]

    @cached_property
    def column_names(self) -> list[str]:
        stem = ".".join(map(str, self.path)) or "observation"
        usual = [
            ".".join(map(str, (stem, *member.path))) + (str(list(place)) if math.prod(member.shape) > 1 else "")
            for member in self.members
            for place in np.ndindex(member.shape)
        ]
        return list(self.names) or usual

    def with_room(self, room: int) -> "SetLeaf":
        return replace(self, shape=(room, self.shape[1]))

    def frame_of(self, frames: int) -> Leaf:
        """One element, as a flat array."""
        return Leaf(self.path, (self.shape[1] - self.first,), self.dtype, names=self.names)

    def pick(self, observation: Any) -> Any:
        """Both leaves of a graph take all of it."""
        return Leaf(self.path[:-1] if self.form in ("nodes", "edges") else self.path, (), "").pick(observation)

    def read(self, value: Any) -> Array:
        try:
            elements, links = self._unpack(value)
        except (AttributeError, TypeError, ValueError) as error:
            raise Misfit(f"{self.name} does not fit its space ({error})") from error
        present = self._present(elements)
        if len(elements) > self.room:
            raise Outgrown(self.key, len(elements), self.room, self.limit)
        self._check(elements[present])
        rows = np.zeros(self.shape, self.dtype)
        rows[: len(elements), 0][present] = 1
        rows[: len(elements), self.first :][present] = (
            elements[present] - self.origin if self.origin else elements[present]
        )
        if links is not None:
            rows[: len(links), 1:3] = links
        return rows

    def samples(self, values: Array, frames: int) -> Array:
        """The elements of some sets, with 0 for each category. With no elements, it is one of zeros."""
        rows = values[values[..., 0] > 0][:, self.first :]
        rows[:, list(self.categories)] = 0
        return rows if len(rows) else np.zeros((1, rows.shape[1]))

    def shifted(self, values: Array, sign: int = -1) -> Array:
        return values + sign * values[..., :1] * np.pad(
            self.origin or [0.0] * (self.shape[1] - self.first), (self.first, 0)
        ).astype(values.dtype)

    def _unpack(self, value: Any) -> tuple[Array, Array | None]:
        """A row for each element, and for edges their nodes."""
        links = None
        if self.form == "edges":
            links = np.zeros((0, 2), int) if value.edge_links is None else np.asarray(value.edge_links)
            if links.size and (links.shape[1:] != (2,) or links.min() < 0 or links.max() >= len(value.nodes)):
                raise ValueError(f"edge_links must be pairs of node numbers from 0 to {len(value.nodes) - 1}")
            links = links.reshape(-1, 2)
            if not (len(links) and self.members):
                return np.zeros((len(links), self.shape[1] - self.first)), links
        value = value.nodes if self.form == "nodes" else value.edges if self.form == "edges" else value
        columns = []
        for member in self.members:
            own = np.array([member.pick(x) for x in value] if self.form == "listed" else member.pick(value), float)
            if own.size != len(own) * (size := math.prod(member.shape)):
                raise ValueError(f"an element has shape {own.shape[1:]}, but its space has {member.shape}")
            columns.append(own.reshape(len(own), size))
        if len({len(own) for own in (*columns, *([] if links is None else [links]))}) > 1:
            raise ValueError("its arrays differ in length")
        return columns[0] if len(columns) == 1 else np.concatenate(columns, 1), links

    def _present(self, elements: Array) -> Array | slice:
        if self.form != "padded":
            return slice(None)
        return np.asarray(elements.any(1) & ~np.isnan(elements).all(1))

    def _check(self, elements: Array) -> None:
        if not (fine := np.abs(elements) <= FLOAT32_MAX).all():
            row, column = np.argwhere(~fine)[0]
            raise ValueError(f"{self.column_names[column]} is {elements[row, column]}. Return a finite number there")
        for column, span in self.categories.items():
            if outside := set(elements[:, column].tolist()).difference(span):
                name = self.column_names[column]
                raise Misfit(f"{name} holds {outside.pop():g}, outside its space's {span[0]} to {span[-1]}")


def set_leaves(space: Any, path: Path, members_of: Callable[[Space[Any]], tuple[Leaf, ...]]) -> Iterator[SetLeaf]:
    """Those of a Sequence or a Graph."""
    parts: list[tuple[Path, Form, Space[Any] | None]]
    if isinstance(space, spaces.Graph):
        parts = [((*path, "nodes"), "nodes", space.node_space), ((*path, "edges"), "edges", space.edge_space)]
    else:
        parts = [(path, "stacked" if space.stack else "listed", space.feature_space)]
    for own, form, element in parts:
        members = () if element is None else members_of(element)
        if any(isinstance(member, SetLeaf) for member in members) or not (members or form == "edges"):
            raise UsageError(
                f"The elements of {Leaf(own, (), '').name} must hold numbers, and no sets of their own. Make each of "
                "those an entry of the observation, or join them all in a Graph."
            )
        yield SetLeaf.of(own, form, members)


def _spans(member: Leaf) -> list[range]:
    spans = [range(start, start + size) for start, size in zip(member.starts, member.sizes, strict=True)]
    return spans or [range(0)] * math.prod(member.shape)
