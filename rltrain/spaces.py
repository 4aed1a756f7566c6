"""What an env observes and accepts, as plain data that a snapshot can hold.

Agents and buffers see an observation as a tuple of leaves. This module alone reads them from the env's form.
"""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np
from gymnasium import Space, spaces

from rltrain.actions import Actions, Path, categories_of, shape_of
from rltrain.errors import UsageError
from rltrain.types import Array, Observation, State

MASK_KEY = "action_mask"
SMALLEST_IMAGE_SIDE = 5
Channels = Literal["auto", "first", "last"]


@dataclass(frozen=True)
class Leaf:
    """One array of an observation."""

    path: Path  # Its keys in nested Dict and Tuple spaces.
    shape: tuple[int, ...]
    dtype: str
    sizes: tuple[int, ...] = ()  # For categories, how many each element has; empty for numbers.
    starts: tuple[int, ...] = ()  # The first category of each element.
    scale: float = 1.0  # Brings bytes into [0, 1].

    def pick(self, observation: Any) -> Any:
        for key in self.path:
            observation = observation[key]
        return observation

    @property
    def name(self) -> str:
        return "observation" + "".join(f"[{key!r}]" for key in self.path)


@dataclass(frozen=True)
class Spaces:
    leaves: tuple[Leaf, ...]
    actions: Actions
    mask_source: Literal["info", "observation", "method"] | None = None
    frames: int = 1  # Above 1, the first axis of each leaf stacks that many consecutive frames.
    time_limit: int | None = None

    def blank(self, count: int, memory_size: int = 0) -> Observation[Array]:
        """Observations of the right form, for allocating and tracing."""
        leaves = tuple(np.zeros((count, *leaf.shape), leaf.dtype) for leaf in self.leaves)
        mask = np.ones((count, sum(self.actions.sizes)), bool) if self.mask_source else None
        return Observation(leaves, mask, np.zeros((count, memory_size), np.float32) if memory_size else None)

    def read(self, observation: Any) -> list[Array]:
        """Copies of the leaves of one of the env's observations, which may reuse its arrays."""
        arrays = []
        for leaf in self.leaves:
            array = np.array(leaf.pick(observation), leaf.dtype)
            if array.shape != leaf.shape:
                if array.size != 1 or math.prod(leaf.shape) != 1:
                    raise ValueError(f"{leaf.name} has shape {array.shape}, but its space has shape {leaf.shape}")
                array = array.reshape(leaf.shape)
            if array.dtype.kind == "f" and np.count_nonzero(np.isfinite(array)) != array.size:
                raise ValueError(f"{leaf.name} contains NaN or infinity")
            if leaf.sizes:
                for value, start, size in zip(array.ravel().tolist(), leaf.starts, leaf.sizes, strict=True):
                    if not start <= value < start + size:
                        raise ValueError(
                            f"{leaf.name} holds {value}, outside its space's {start} to {start + size - 1}"
                        )
            arrays.append(array)
        return arrays

    def mask_in(self, observation: Any) -> Any:
        """The mask of a Dict observation; in a frame stack, the newest frame's."""
        return observation[MASK_KEY] if self.frames == 1 else _newest(observation[MASK_KEY])

    def to_json(self) -> State:
        return asdict(self) | {"actions": self.actions.to_json()}

    @staticmethod
    def from_json(state: State) -> "Spaces":
        def tuples(fields: State) -> State:
            return {key: tuple(value) if isinstance(value, list) else value for key, value in fields.items()}

        leaves = tuple(Leaf(**tuples(leaf)) for leaf in state["leaves"])
        actions = Actions.from_json(state["actions"])
        return Spaces(leaves, actions, state["mask_source"], state["frames"], state["time_limit"])


def _newest(stack: Any) -> Any:
    if isinstance(stack, dict):
        return {key: _newest(part) for key, part in stack.items()}
    return tuple(map(_newest, stack)) if isinstance(stack, tuple) else stack[-1]


def leaves_of(space: Space[Any], path: Path = ()) -> Iterator[Leaf]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        children = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        for key, child in children:
            yield from leaves_of(child, (*path, key))
    elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        yield Leaf(path, shape_of(space), str(space.dtype), *categories_of(space))
    elif isinstance(space, spaces.Box | spaces.MultiBinary):
        is_bytes = isinstance(space, spaces.Box) and space.dtype == np.uint8
        scale = 1 / max(int(space.high.max()), 1) if is_bytes else 1.0  # type: ignore[union-attr]
        yield Leaf(path, shape_of(space), str(space.dtype), scale=scale)
    else:
        fix = "FilterObservation to drop it, or TransformObservation" if path else "TransformObservation"
        raise UsageError(
            f"{Leaf(path, (), '').name} is a {type(space).__name__} space, which no network here can encode. "
            f"Add gymnasium.wrappers.{fix} to turn it into a Box, under env.wrappers."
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
