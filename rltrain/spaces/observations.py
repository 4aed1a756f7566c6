"""Agents and buffers see an observation as a tuple of leaves. This module alone reads them from the env's form."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from numbers import Number
from typing import Any, Literal

import numpy as np
from gymnasium import Space, spaces

from rltrain.errors import UsageError
from rltrain.spaces.actions import Actions, Path, categories_of, shape_of
from rltrain.spaces.numbers import FLOAT32_MAX, are_finite
from rltrain.spaces.recall import Recall
from rltrain.types import Array, Observation, State, T

RECALLED = "recalled"
OVERVIEW = "rltrain.overview"  # The key of a last leaf that only a central critic sees.
SMALLEST_IMAGE_SIDE = 5
ROUNDING = 1e-6  # A float this near to a whole number, for its size, is that number.
READABLE = (spaces.Dict, spaces.Tuple, spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
Channels = Literal["auto", "first", "last"]
Source = Literal["info", "observation", "method"]


class Misfit(ValueError):
    """An observation that its space cannot hold."""


@dataclass(frozen=True)
class Leaf:
    """One array of an observation."""

    path: Path  # Its keys in nested Dict and Tuple spaces.
    shape: tuple[int, ...]
    dtype: str
    sizes: tuple[int, ...] = ()  # For categories, how many each element has; empty for numbers.
    starts: tuple[int, ...] = ()  # The first category of each element.
    scale: float = 1.0  # Brings bytes into [0, 1].
    # Subtracted from each frame as it is read, if float32 would round its changes away, as it does a timestamp's.
    origin: tuple[float, ...] = field(default=(), compare=False)
    names: tuple[str, ...] = field(default=(), compare=False)  # The user's, for each element of a frame.
    labels: tuple[str, ...] = field(default=(), compare=False)  # The user's, for each value of a single category.

    @property
    def name(self) -> str:
        return "observation" + "".join(f"[{key!r}]" for key in self.path)

    def frame_of(self, frames: int) -> "Leaf":
        """One frame of this stack."""
        if frames == 1:
            return self
        count = len(self.sizes) // frames
        return replace(self, shape=self.shape[1:], sizes=self.sizes[:count], starts=self.starts[:count])

    def pick(self, observation: Any) -> Any:
        try:
            for key in self.path:
                observation = observation[key]
        except (LookupError, TypeError) as error:
            raise Misfit(f"there is no {self.name}, though the observation space has one") from error
        return observation

    def read(self, value: Any) -> Array:
        """A copy in this leaf's shape and dtype. Raises `ValueError` unless networks would see what the env meant."""
        array = np.array(value)
        if array.shape != self.shape:
            if array.size != 1 or math.prod(self.shape) != 1:
                raise Misfit(f"{self.name} has shape {array.shape}, but its space has shape {self.shape}")
            array = array.reshape(self.shape)
        if array.dtype is not self._dtype:
            array = self._cast(array)
        elif (self._is_float and not are_finite(array)) or self.dtype == "uint64":
            self._require_range(array)
        if self.sizes:
            for item, start, size in zip(array.ravel().tolist(), self.starts, self.sizes, strict=True):
                if not start <= item < start + size:
                    counted = array.ravel() - self.starts
                    name = self._first(array.ravel(), (counted < 0) | (counted >= self.sizes))[0]
                    name = name if self.names else self.name
                    raise Misfit(f"{name} holds {item}, outside its space's {start} to {start + size - 1}")
        return self.shifted(array) if self.origin else array

    def shifted(self, values: Array, sign: int = -1) -> Array:
        """Any number of frames, less the origin."""
        origin = np.array(self.origin or [0], values.dtype)
        return (values.reshape(-1, len(origin)) + sign * origin).reshape(values.shape)

    @cached_property
    def _dtype(self) -> np.dtype[Any]:
        return np.dtype(self.dtype)

    @cached_property
    def _is_float(self) -> bool:
        return self._dtype.kind == "f"

    def _in_range(self, array: Array) -> Array:
        """Networks compute in float32, and take whole numbers as int64."""
        if array.itemsize <= 4:
            return np.isfinite(array)
        return np.abs(array) <= (FLOAT32_MAX if array.dtype.kind == "f" else 2**63 - 1)

    def _require_range(self, array: Array) -> None:
        if not (fine := self._in_range(array)).all():
            element, value = self._first(array, ~fine)
            if math.isfinite(value):
                raise Misfit(f"{element} is {value:g}, which is too large for a network to take. Scale it down")
            raise ValueError(
                f"{self.name} contains NaN or infinity: {element} is {value}. Return a finite number there"
            )

    def _cast(self, array: Array) -> Array:
        if array.dtype.kind == "O" and all(isinstance(item, Number) for item in array.flat):
            array = array.astype(np.float64)
        if array.dtype.kind not in "biuf":
            raise Misfit(f"{self.name} holds {array.ravel().tolist()[0]!r:.40}, but it must hold real numbers")
        if array.dtype.kind != "f" or not are_finite(array):
            self._require_range(array)
        if self.dtype in ("float32", "float64"):
            return array.astype(self._dtype)
        rounded = array.round() if array.dtype.kind == "f" and self._dtype.kind != "f" else array
        with np.errstate(all="ignore"):
            cast = np.asarray(rounded.astype(self._dtype))
            kept = np.isfinite(cast) if self._dtype.kind == "f" else cast == rounded
        if rounded is not array:
            kept &= np.abs(rounded - array) <= ROUNDING * np.maximum(np.abs(array), 1)
        if not kept.all():
            element, value = self._first(array, ~kept)
            raise Misfit(
                f"{element} is {value:.7g}, which its space's dtype, {self.dtype}, cannot hold. Declare the space as a "
                f"Box with dtype=np.float32, or return values that fit {self.dtype}"
            )
        return cast

    def _first(self, array: Array, chosen: Array) -> tuple[str, Any]:
        """The name and the value of the first chosen element."""
        index = tuple(np.argwhere(chosen)[0].tolist())
        own = f" ({self.names[int(np.argmax(chosen)) % len(self.names)]})" if self.names else ""
        return self.name + (str(list(index)) if index else "") + own, array[index].item()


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
        size = Recall(history, clock, self.leaves, self.actions).size
        return replace(self, leaves=(*self.leaves, Leaf((RECALLED,), (size,), "float32")), history=history, clock=clock)

    def with_origins_of(self, other: "Spaces") -> "Spaces":
        origins = {leaf: leaf.origin for leaf in other.leaves}
        return replace(self, leaves=tuple(replace(leaf, origin=origins.get(leaf, ())) for leaf in self.leaves))

    def blank(self, count: int, memory_size: int = 0) -> Observation[Array]:
        """Observations of the right form, for allocating and tracing."""
        leaves = tuple(np.zeros((count, *leaf.shape), leaf.dtype) for leaf in self.leaves)
        mask = np.ones((count, sum(self.actions.sizes)), bool) if self.mask_source else None
        return Observation(leaves, mask, np.zeros((count, memory_size), np.float32) if memory_size else None)

    def read(self, observation: Any) -> list[Array]:
        """Copies of the leaves of one of the env's observations, which may reuse its arrays."""
        first = self.leaves[0]
        if not first.path:  # It is the only one.
            return [first.read(observation)]
        return [leaf.read(leaf.pick(observation)) for leaf in self.observed]

    def to_json(self) -> State:
        """Of the env's own."""
        state = asdict(self.plain) | {"actions": self.actions.to_json()}
        return {name: value for name, value in state.items() if name not in ("history", "clock")}

    @staticmethod
    def from_json(state: State) -> "Spaces":
        def tuples(lists: State) -> State:
            return {key: tuple(value) if isinstance(value, list) else value for key, value in lists.items()}

        leaves = tuple(Leaf(**tuples({x.name: leaf[x.name] for x in fields(Leaf)})) for leaf in state["leaves"])
        actions = replace(Actions.from_json(state["actions"]), relative=state["bounds_source"] is not None)
        own = {name: state[name] for name in ("mask_source", "frames", "time_limit", "mask_adds", "bounds_source")}
        return Spaces(leaves, actions, mask_path=tuple(state["mask_path"]), **own)


def unread(space: Space[Any], path: Path = ()) -> Iterator[Path]:
    """The entries of Dicts that no network can read, such as text. They are left out."""
    for key, child in _children(space):
        if isinstance(space, spaces.Dict) and not isinstance(child, READABLE):
            yield (*path, key)
        else:
            yield from unread(child, (*path, key))


def pruned(space: Space[Any], kinds: tuple[type, ...] = READABLE) -> Space[Any]:
    """Its Dicts keep only entries of these kinds."""
    if not isinstance(space, spaces.Dict):
        return space
    return spaces.Dict([(key, pruned(child, kinds)) for key, child in space.items() if isinstance(child, kinds)])


def _children(space: Space[Any]) -> Iterable[tuple[Any, Space[Any]]]:
    return (
        space.items() if isinstance(space, spaces.Dict) else enumerate(space) if isinstance(space, spaces.Tuple) else ()
    )


def leaves_of(space: Space[Any], path: Path = ()) -> Iterator[Leaf]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, child in _children(space):
            if isinstance(child, READABLE) or isinstance(space, spaces.Tuple):
                yield from leaves_of(child, (*path, key))
    elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        yield Leaf(path, shape_of(space), str(space.dtype), *categories_of(space, Leaf(path, (), "").name))
    elif isinstance(space, spaces.Box | spaces.MultiBinary):
        is_bytes = isinstance(space, spaces.Box) and space.dtype == np.uint8
        scale = 1 / max(int(space.high.max()), 1) if is_bytes else 1.0  # type: ignore[union-attr]
        yield Leaf(path, shape_of(space), str(space.dtype), scale=scale)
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
