"""Agents and buffers see an observation as a tuple of leaves. This package alone reads them from the env's form."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from gymnasium import Space, spaces

from rltrain.errors import UsageError
from rltrain.spaces.actions import Actions, Path, categories_of, shape_of
from rltrain.spaces.leaves import Leaf
from rltrain.spaces.recall import Recall
from rltrain.spaces.sets import SetLeaf, set_leaves
from rltrain.types import Array, Observation, State, T

RECALLED = "recalled"
OVERVIEW = "rltrain.overview"  # The key of a last leaf that only a central critic sees.
SMALLEST_IMAGE_SIDE = 5
READABLE = (spaces.Dict, spaces.Tuple, spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
Channels = Literal["auto", "first", "last"]
Source = Literal["info", "observation", "method", "picks"]  # With the last, a mask only says which elements exist.


@dataclass(frozen=True)
class Spaces:
    leaves: tuple[Leaf, ...]
    actions: Actions
    mask_source: Source | None = None
    frames: int = 1  # Above 1, the first axis of each leaf stacks that many consecutive frames.
    time_limit: int | None = None
    history: int = 0  # With this or a clock, the last leaf is not the env's. It holds what the policy recalls.
    clock: int | None = None
    mask_path: Path = field(default=(), compare=False)  # The mask's keys in its source, or the attribute's name.
    mask_adds: bool = field(default=False, compare=False)  # It is 0 for a legal action, and else very negative.
    bounds_source: Source | None = field(default=None, compare=False)  # With one, the last plain leaf has the bounds.

    @cached_property
    def observed(self) -> tuple[Leaf, ...]:
        """The leaves that are read from the env's observation as they are."""
        return self.plain.leaves[:-1] if self.bounds_source else self.plain.leaves

    @cached_property
    def sets(self) -> dict[int, SetLeaf]:
        """By their places among the leaves."""
        return {number: leaf for number, leaf in enumerate(self.leaves) if isinstance(leaf, SetLeaf)}

    @cached_property
    def picked(self) -> tuple[int, int] | None:
        """The place of the set that an action picks from, and of that choice among the action's."""
        return next(((number, leaf.choice) for number, leaf in self.sets.items() if leaf.choice is not None), None)

    @property
    def rooms(self) -> dict[str, int]:
        return {leaf.key: leaf.room for leaf in self.sets.values()}

    def with_rooms(self, rooms: Mapping[str, int]) -> Self:
        """Weights fit any rooms."""
        if not self.sets:
            return self
        leaves = list(self.leaves)
        actions = self.actions
        for number, leaf in self.sets.items():
            leaves[number] = leaf = leaf.with_room(rooms.get(leaf.key, leaf.room))
            actions = actions if leaf.choice is None else actions.with_options(leaf.choice, leaf.room)
        return replace(self, leaves=tuple(leaves), actions=actions)

    def sized_as(self, obs: Observation[Array]) -> Self:
        return self.with_rooms({leaf.key: obs.leaves[number].shape[1] for number, leaf in self.sets.items()})

    def bounds_in(self, leaves: Sequence[T]) -> T | None:
        """[..., 2, amounts], if the env gives action bounds."""
        if self.bounds_source is None:
            return None
        leaf: Any = leaves[len(self.observed)]
        return leaf if self.frames == 1 else leaf[..., -1, :, :]

    def idle(self, obs: Observation[Array]) -> Array:
        """`Actions.idle`, for the first row."""
        first = obs.map(lambda part: part[0])
        return self.actions.idle(first.mask, self.bounds_in(first.leaves))

    @cached_property
    def recall(self) -> Recall | None:
        return Recall(self.history, self.clock, self.leaves[:-1], self.actions) if self.history or self.clock else None

    @cached_property
    def plain(self) -> "Spaces":
        """The env's own."""
        return self if self.recall is None else replace(self, leaves=self.leaves[:-1], history=0, clock=None)

    def recalling(self, history: int, clock: int | None) -> "Spaces":
        if not (history or clock):
            return self
        if history and self.sets:
            raise UsageError("env.history does not go with sets, whose elements come and go. Use network.memory.")
        size = Recall(history, clock, self.leaves, self.actions).size
        return replace(self, leaves=(*self.leaves, Leaf((RECALLED,), (size,), "float32")), history=history, clock=clock)

    def with_origins_of(self, other: "Spaces") -> "Spaces":
        origins = {leaf: leaf.origin for leaf in other.with_rooms(self.rooms).leaves}
        return replace(self, leaves=tuple(replace(leaf, origin=origins.get(leaf, ())) for leaf in self.leaves))

    def blank(self, count: int, memory_size: int = 0) -> Observation[Array]:
        """Observations of the right form, for allocating and tracing."""
        leaves = tuple(np.zeros((count, *leaf.shape), leaf.dtype) for leaf in self.leaves)
        mask = np.ones((count, sum(self.actions.sizes)), bool) if self.mask_source else None
        return Observation(leaves, mask, np.zeros((count, memory_size), np.float32) if memory_size else None)

    def read(self, observation: Any) -> list[Array]:
        """Copies of the leaves of one of the env's observations, which may reuse its arrays."""
        first = self.leaves[0]
        if not (first.path or self.sets):  # It is the only one.
            return [first.read(observation)]
        return [leaf.read(leaf.pick(observation)) for leaf in self.observed]

    def to_json(self) -> State:
        """Of the env's own."""
        state = asdict(self.plain) | {"actions": self.actions.to_json()}
        return {name: value for name, value in state.items() if name not in ("history", "clock")}

    @staticmethod
    def from_json(state: State) -> "Spaces":
        def leaf_of(saved: State) -> Leaf:
            kind = SetLeaf if "members" in saved else Leaf
            own: State = {
                x.name: tuple(value) if isinstance(value := saved[x.name], list) else value for x in fields(kind)
            }
            members: State = {"members": tuple(map(leaf_of, own["members"]))} if kind is SetLeaf else {}
            return kind(**own | members)

        leaves = tuple(map(leaf_of, state["leaves"]))
        actions = replace(Actions.from_json(state["actions"]), relative=state["bounds_source"] is not None)
        own = {name: state[name] for name in ("mask_source", "frames", "time_limit", "mask_adds", "bounds_source")}
        return Spaces(leaves, actions, mask_path=tuple(state["mask_path"]), **own)


def unread(space: Space[Any], path: Path = ()) -> Iterator[Path]:
    """The entries of Dicts that no network can read, such as text. They are left out."""
    for key, child in _children(space):
        if isinstance(space, spaces.Dict) and not _is_readable(child):
            yield (*path, key)
        else:
            yield from unread(child.feature_space if isinstance(child, spaces.Sequence) else child, (*path, key))


def pruned(space: Space[Any], kinds: tuple[type, ...] = READABLE) -> Space[Any]:
    """Its Dicts keep only entries of these kinds."""
    if not isinstance(space, spaces.Dict):
        return space
    return spaces.Dict([(key, pruned(child, kinds)) for key, child in space.items() if isinstance(child, kinds)])


def _is_readable(space: Space[Any]) -> bool:
    if isinstance(space, spaces.Sequence):
        return _is_readable(space.feature_space)
    return isinstance(space, (*READABLE, spaces.Graph))


def _children(space: Space[Any]) -> Iterable[tuple[Any, Space[Any]]]:
    return (
        space.items() if isinstance(space, spaces.Dict) else enumerate(space) if isinstance(space, spaces.Tuple) else ()
    )


def leaves_of(space: Space[Any], path: Path = ()) -> Iterator[Leaf]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, child in _children(space):
            if _is_readable(child) or isinstance(space, spaces.Tuple):
                yield from leaves_of(child, (*path, key))
    elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        yield Leaf(path, shape_of(space), str(space.dtype), *categories_of(space, Leaf(path, (), "").name))
    elif isinstance(space, spaces.Box | spaces.MultiBinary):
        is_bytes = isinstance(space, spaces.Box) and space.dtype == np.uint8
        scale = 1 / max(int(space.high.max()), 1) if is_bytes else 1.0  # type: ignore[union-attr]
        yield Leaf(path, shape_of(space), str(space.dtype), scale=scale)
    elif isinstance(space, spaces.Sequence | spaces.Graph) and _is_readable(space):
        yield from set_leaves(space, path, lambda element: tuple(leaves_of(element)))
    else:
        raise UsageError(
            f"{Leaf(path, (), '').name} is a {type(space).__name__} space, which no network here can encode. "
            "Add gymnasium.wrappers.TransformObservation to turn it into a Box, under env.wrappers."
        )


def image_layout(leaf: Leaf, frames: int, channels: Channels) -> tuple[tuple[int, ...], bool] | None:
    """For an image, its channel-first shape and whether it arrives channel-last. Stacked frames become channels."""
    frame = leaf.shape[1:] if frames > 1 else leaf.shape
    if leaf.sizes or len(frame) < 2 or len(leaf.shape) > 4 or (len(frame) == 2 and leaf.dtype not in ("uint8", "bool")):
        return None
    last = len(frame) > 2 and (channels == "last" or (channels == "auto" and _looks_channel_last(*frame[-3:])))
    sides = frame[-3:-1] if last else frame[-2:]
    if min(sides) < SMALLEST_IMAGE_SIDE:
        return None
    return (math.prod(leaf.shape) // math.prod(sides), *sides), last


def _looks_channel_last(first: int, middle: int, last: int) -> bool:
    """Two equal neighbours are the sides of a square image. Failing that, the channels are the shorter end."""
    return first == middle or (middle != last and last <= first)
