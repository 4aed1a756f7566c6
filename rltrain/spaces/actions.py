"""What an env accepts.

Agents and buffers see an action as one row in their own units. The row holds the *choices*, counted from 0, and then
the *amounts*, which span [-1, 1]. This module alone converts such rows to the env's form.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from gymnasium import Space, spaces

from rltrain.errors import UsageError
from rltrain.text.figures import counted, figure
from rltrain.types import Array, State

MOST_CATEGORIES = 1_000_000
LEAST_SIDE = 0.02  # The share of an action's bounds on either side of an amount of 0, so that no amounts are alike.
FEW_AMOUNTS = 8  # Python scales this many sooner than NumPy does.

Path = tuple[str | int, ...]
"""The keys that lead to a part of nested Dict and Tuple spaces."""


class Part(NamedTuple):
    """One array of an action."""

    path: Path
    actions: "Actions"
    columns: slice  # Its place in a row.
    amounts: slice  # Its place among the amounts.

    def share(self, rows: Array, bounds: Array | None) -> tuple[Array, Array | None]:
        return rows[:, self.columns], None if bounds is None else bounds[..., self.amounts]


@dataclass(frozen=True)
class Actions:
    """For a Dict or a Tuple, `sizes`, `starts`, `low` and `high` join those of all its parts."""

    kind: Literal["Discrete", "MultiDiscrete", "MultiBinary", "Box", "Dict", "Tuple"]
    shape: tuple[int, ...]
    dtype: str
    sizes: tuple[int, ...] = ()  # The number of options of each choice.
    starts: tuple[int, ...] = ()
    low: tuple[float, ...] = ()  # The bounds of each amount.
    high: tuple[float, ...] = ()
    children: tuple[tuple[str | int, "Actions"], ...] = ()
    relative: bool = False  # The amounts span the bounds that the env gives for each step.
    names: tuple[str, ...] = field(default=(), compare=False)  # The user's, for each element of one array.
    labels: tuple[str, ...] = field(default=(), compare=False)  # The user's, for each option of a single choice.

    @cached_property
    def dimensions(self) -> int:
        return len(self.sizes) + len(self.low)

    @cached_property
    def bounded(self) -> bool:
        return self.relative or all(map(math.isfinite, self.low + self.high))

    @property
    def is_one_choice(self) -> bool:
        return len(self.sizes) == 1 and not self.low

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        found = []
        next_choice = 0
        next_amount = len(self.sizes)
        for path, leaf in self._leaves(()):
            start = next_choice if leaf.sizes else next_amount
            first = next_amount - len(self.sizes)
            found.append(Part(path, leaf, slice(start, start + leaf.dimensions), slice(first, first + len(leaf.low))))
            next_choice += len(leaf.sizes)
            next_amount += len(leaf.low)
        return tuple(found)

    @cached_property
    def scaling(self) -> tuple[Array, Array, Array, Array]:
        """The centre, radius, low and high of each amount. One with an infinite bound is only clipped."""
        low = np.array(self.low)
        high = np.array(self.high)
        finite = np.isfinite(low) & np.isfinite(high)
        start = np.where(finite, low, -1.0)
        end = np.where(finite, high, 1.0)
        return (start + end) / 2, (end - start) / 2, low, high

    def anchors(self, bounds: Any, xp: Any = np) -> tuple[Any, Any, Any]:
        """What amounts of -1, 0 and 1 stand for within `bounds`, which are [..., 2, amounts]. `xp` may be torch.

        Where the space has both signs, 0 stays 0. So a change of one bound leaves the other side's amounts as they are.
        """
        low, high = (np.asarray(bounds, float) if xp is np else bounds)[..., 0, :], bounds[..., 1, :]
        edge = LEAST_SIDE * (high - low)
        nearest_to_zero = xp.minimum(xp.maximum(xp.zeros_like(low), low + edge), high - edge)
        has_both_signs = xp.asarray([start < 0 < end for start, end in zip(self.low, self.high, strict=True)])
        return low, xp.where(has_both_signs, nearest_to_zero, (low + high) / 2), high

    def within(self, amounts: Any, bounds: Any, xp: Any = np) -> Any:
        """In the env's units."""
        low, middle, high = self.anchors(bounds, xp)
        return xp.minimum(xp.maximum(middle + amounts * xp.where(amounts > 0, high - middle, middle - low), low), high)

    def amounts_for(self, values: Any, bounds: Array | None) -> Array:
        """The nearest to `values`, which are in the env's units."""
        if bounds is None:
            middle, radius, low, high = self.scaling
        else:
            low, middle, high = self.anchors(bounds)
            radius = np.where(values > middle, high - middle, middle - low)
        return (np.clip(values, low, high) - middle) / np.where(radius > 0, radius, 1.0)

    @cached_property
    def _plain_scaling(self) -> list[list[float]]:
        """For each amount of a flat Box of floats. Empty for any other space."""
        is_plain = self.kind == "Box" and len(self.shape) == 1 and np.dtype(self.dtype).kind == "f"
        return np.transpose(self.scaling).tolist() if is_plain else []

    @cached_property
    def offsets(self) -> Array:
        """Where each choice's options begin in a mask."""
        return np.cumsum((0, *self.sizes[:-1]))

    def with_options(self, choice: int, count: int) -> "Actions":
        """With that many options for one of its choices."""
        firsts = itertools.accumulate((len(child.sizes) for _, child in self.children), initial=0)
        pairs = zip(self.children, firsts, strict=False)
        children = tuple((key, child.with_options(choice - first, count)) for (key, child), first in pairs)
        sizes = tuple(count if place == choice else size for place, size in enumerate(self.sizes))
        return replace(self, sizes=sizes, children=children)

    def describe(self) -> str:
        words = []
        if self.sizes:
            sizes = " x ".join(map(str, self.sizes[:6])) + (" x ..." if len(self.sizes) > 6 else "")
            words.append(f"{counted(len(self.sizes), 'choice')} of {sizes}")
        if self.low:
            words.append(counted(len(self.low), "amount" if self.bounded else "unbounded amount"))
        return f"{self.kind} actions ({' and '.join(words)})"

    def show(self, row: Array) -> str:
        """One action in the env's units."""
        texts: list[str] = []
        for part in self.parts:
            values = np.ravel(part.actions.to_env(row[None, part.columns])[0]).tolist()
            own = part.actions
            shown = [str(value) if own.sizes else figure(value) for value in values]
            shown = [own.labels[int(row[part.columns][0])]] if own.labels else shown
            text = f"[{', '.join(shown)}]" if len(values) > 1 else shown[0]
            if own.names:
                texts += map("{}={}".format, own.names, shown)
            else:
                texts.append(f"{'.'.join(map(str, part.path))}={text}" if part.path else text)
        return ", ".join(texts)

    def blank(self, count: int) -> Array:
        return np.zeros((count, self.dimensions), np.float32 if self.low else np.int64)

    def idle(self, mask: Array | None = None, bounds: Array | None = None) -> Array:
        """One row: the first legal option of each choice, and the amounts that are nearest to 0 in the env's units."""
        row = self.blank(1)
        if mask is not None:
            row[0, : len(self.sizes)] = [legal.argmax() for legal in np.split(mask, self.offsets[1:])]
        if self.low:
            row[0, len(self.sizes) :] = self.amounts_for(0, bounds)
        return row

    def sample(self, rng: np.random.Generator, count: int, mask: Array | None = None) -> Array:
        """Uniform over the legal actions."""
        rows = self.blank(count)
        choices = len(self.sizes)
        if mask is not None:
            scores = np.split(np.where(mask, rng.random(mask.shape), -1.0), self.offsets[1:], axis=1)
            rows[:, :choices] = np.stack([options.argmax(1) for options in scores], axis=1)
        elif choices:
            rows[:, :choices] = (rng.random((count, choices)) * self.sizes).astype(np.int64)
        if self.low:
            rows[:, choices:] = rng.uniform(-1, 1, (count, len(self.low)))
        return rows

    def mix(self, actions: Array, epsilon: float, rng: np.random.Generator, mask: Array | None) -> Array:
        """Replace each row of `actions` with a uniform one, with probability `epsilon`."""
        if epsilon == 0:
            return actions
        if len(actions) == 1:
            return self.sample(rng, 1, mask) if rng.random() < epsilon else actions
        draws = rng.random(len(actions))
        if min(draws.tolist()) >= epsilon:
            return actions
        return np.where(draws[:, None] < epsilon, self.sample(rng, len(actions), mask), actions)

    def to_env(self, actions: Array, bounds: Array | None = None) -> list[Any]:
        """One action per row, each inside the env's space."""
        if self.kind == "Discrete":
            start = self.starts[0]
            return [int(choice) + start for (choice,) in actions.tolist()]
        if actions.size <= FEW_AMOUNTS and len(actions) == 1 and bounds is None and self._plain_scaling:
            row = actions.tolist()[0]
            for i, (centre, radius, low, high) in enumerate(self._plain_scaling):
                value = centre + radius * row[i]
                row[i] = low if value < low else high if value > high else value
            return [np.array(row, self.dtype)]
        if self.children:
            columns = [part.actions.to_env(*part.share(actions, bounds)) for part in self.parts]
            return [self._nest(iter(row)) for row in zip(*columns, strict=True)]
        batch = self.to_batch(actions, bounds)
        return [batch[row, ...] for row in range(len(batch))]

    def to_batch(self, actions: Array, bounds: Array | None = None) -> Any:
        """All rows together, as a vector env takes them."""
        if self.children:
            return self._nest(part.actions.to_batch(*part.share(actions, bounds)) for part in self.parts)
        if self.sizes:
            values = actions + self.starts
        elif bounds is None:
            centre, radius, low, high = self.scaling
            values = np.minimum(np.maximum(centre + radius * actions, low), high)
        else:
            values = self.within(actions, bounds)
        if self.low and np.dtype(self.dtype).kind != "f":
            values = values.round()
        return values.astype(self.dtype).reshape(-1, *self.shape)

    def are_legal(self, actions: Array, mask: Array) -> Array:
        """For each row."""
        columns = actions[:, : len(self.sizes)].astype(np.int64) + self.offsets
        return np.asarray(np.take_along_axis(mask, columns, 1).all(1))

    def to_json(self) -> State:
        plain = "kind", "shape", "dtype", "sizes", "starts", "names", "labels"
        state: State = {name: getattr(self, name) for name in plain}
        state["low"] = [repr(value) for value in self.low]  # As text, since JSON has no infinity.
        state["high"] = [repr(value) for value in self.high]
        return state | {"children": [[key, child.to_json()] for key, child in self.children]}

    @staticmethod
    def from_json(state: State) -> "Actions":
        return Actions(
            kind=state["kind"],
            shape=tuple(state["shape"]),
            dtype=state["dtype"],
            sizes=tuple(state["sizes"]),
            starts=tuple(state["starts"]),
            low=tuple(map(float, state["low"])),
            high=tuple(map(float, state["high"])),
            children=tuple((key, Actions.from_json(child)) for key, child in state["children"]),
            names=tuple(state["names"]),
            labels=tuple(state["labels"]),
        )

    def _leaves(self, path: Path) -> Iterator[tuple[Path, "Actions"]]:
        if not self.children:
            yield path, self
        for key, child in self.children:
            yield from child._leaves((*path, key))

    def _nest(self, leaves: Iterator[Any]) -> Any:
        if not self.children:
            return next(leaves)
        nested = {key: child._nest(leaves) for key, child in self.children}
        return nested if self.kind == "Dict" else tuple(nested.values())


def actions_of(space: Space[Any]) -> Actions:
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        kind: Any = "Discrete" if isinstance(space, spaces.Discrete) else "MultiDiscrete"
        return Actions(kind, shape_of(space), str(space.dtype), *categories_of(space, "the action"))
    if isinstance(space, spaces.MultiBinary):
        count = math.prod(space.shape)
        return Actions("MultiBinary", shape_of(space), str(space.dtype), (2,) * count, (0,) * count)
    if isinstance(space, spaces.Box):
        return Actions("Box", shape_of(space), str(space.dtype), low=_bounds(space.low), high=_bounds(space.high))
    if isinstance(space, spaces.Dict | spaces.Tuple) and len(space.spaces):
        items = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        children = tuple((key, actions_of(child)) for key, child in items)
        return Actions(
            kind="Dict" if isinstance(space, spaces.Dict) else "Tuple",
            shape=(),
            dtype="object",
            sizes=sum((child.sizes for _, child in children), ()),
            starts=sum((child.starts for _, child in children), ()),
            low=sum((child.low for _, child in children), ()),
            high=sum((child.high for _, child in children), ()),
            children=children,
        )
    raise UsageError(
        f"No agent fits actions with the space {space}. Add gymnasium.wrappers.TransformAction under env.wrappers to "
        "make it Discrete, MultiDiscrete, MultiBinary or Box, or a Dict or Tuple of those."
    )


def shape_of(space: Space[Any]) -> tuple[int, ...]:
    return tuple(int(size) for size in space.shape or ())


def categories_of(
    space: spaces.Discrete[Any] | spaces.MultiDiscrete[Any], name: str
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """How many each element has, and its first."""
    sizes = tuple(np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist())
    if sum(sizes) > MOST_CATEGORIES:
        raise UsageError(
            f"The space of {name}, {space!s:.80}, has {sum(sizes):,} categories. A network needs a column for each, "
            f"so the limit is {MOST_CATEGORIES:,}. Split it into a MultiDiscrete of small parts, or use a Box."
        )
    return sizes, tuple(np.ravel(space.start).tolist())


def _bounds(bound: Array) -> tuple[float, ...]:
    """Some envs write the dtype's largest number where they mean no bound."""
    return tuple(math.copysign(math.inf, x) if abs(x) > 1e30 else float(x) for x in bound.ravel().tolist())
