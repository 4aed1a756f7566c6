"""What an env observes and accepts, as plain data that a snapshot can hold.

Agents and buffers see observations as a tuple of leaves, and actions as rows in their own units: choices counted
from 0, or reals that span [-1, 1]. This module alone converts to and from the env's forms.
"""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from gymnasium import Space, spaces

from rltrain.errors import UsageError
from rltrain.types import Array, Observation, State

MASK_KEY = "action_mask"
Path = tuple[str | int, ...]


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
class Actions:
    kind: Literal["Discrete", "MultiDiscrete", "MultiBinary", "Box"]
    shape: tuple[int, ...]
    dtype: str
    sizes: tuple[int, ...] = ()  # The number of choices of each element; empty for a Box.
    starts: tuple[int, ...] = ()
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()

    @cached_property
    def dimensions(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def bounded(self) -> bool:
        return all(map(math.isfinite, self.low + self.high))

    def blank(self, count: int) -> Array:
        return np.zeros((count, self.dimensions), np.int64 if self.sizes else np.float32)

    def sample(self, rng: np.random.Generator, count: int, mask: Array | None = None) -> Array:
        """Uniform over the legal actions."""
        if not self.sizes:
            return rng.uniform(-1, 1, (count, self.dimensions)).astype(np.float32)
        if mask is None:
            return (rng.random((count, self.dimensions)) * self.sizes).astype(np.int64)
        scores = np.where(mask, rng.random(mask.shape), -1.0)
        return np.stack([part.argmax(1) for part in np.split(scores, np.cumsum(self.sizes)[:-1], axis=1)], axis=1)

    def mix(self, actions: Array, epsilon: float, rng: np.random.Generator, mask: Array | None) -> Array:
        """Replace each row of `actions` with a uniform one, with probability `epsilon`."""
        if epsilon == 0:
            return actions
        draws = rng.random(len(actions))
        if min(draws.tolist()) >= epsilon:
            return actions
        return np.where(draws[:, None] < epsilon, self.sample(rng, len(actions), mask), actions)

    def to_env(self, actions: Array) -> list[Any]:
        """One action per row, each inside the env's space."""
        if self.kind == "Discrete":
            return [row[0] + self.starts[0] for row in actions.tolist()]
        if self.sizes:
            values = actions + self.starts
        else:
            centre, radius, low, high = self.scaling
            values = np.minimum(np.maximum(centre + radius * actions, low), high)
            if np.dtype(self.dtype).kind != "f":
                values = values.round()
        return [row.reshape(self.shape) for row in values.astype(self.dtype)]

    def read_mask(self, value: Any) -> Array:
        """A flat copy of an env's or a caller's mask: each element's choices in turn."""
        mask = np.concatenate([np.ravel(part) for part in value]) if isinstance(value, tuple) else np.ravel(value)
        if mask.shape != (sum(self.sizes),):
            raise ValueError(f"the action mask has {mask.size} entries, but the action space needs {sum(self.sizes)}")
        return mask.astype(bool)

    def has_legal_action(self, mask: Array) -> bool:
        return bool(np.logical_or.reduceat(mask, self._offsets).all())

    @cached_property
    def _offsets(self) -> Array:
        return np.cumsum((0, *self.sizes[:-1]))

    @cached_property
    def scaling(self) -> tuple[Array, Array, Array, Array]:
        """The centre, radius, low and high of each element. One with an infinite bound is only clipped."""
        low = np.array(self.low)
        high = np.array(self.high)
        finite = np.isfinite(low) & np.isfinite(high)
        start = np.where(finite, low, -1.0)
        end = np.where(finite, high, 1.0)
        return (start + end) / 2, (end - start) / 2, low, high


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
        mask = observation[MASK_KEY]
        if self.frames == 1:
            return mask
        return tuple(part[-1] for part in mask) if isinstance(mask, tuple) else mask[-1]

    def to_json(self) -> State:
        state = asdict(self)
        for bound in ("low", "high"):  # As text, since JSON has no infinity.
            state["actions"][bound] = [repr(value) for value in state["actions"][bound]]
        return state

    @staticmethod
    def from_json(state: State) -> "Spaces":
        def tuples(fields: State) -> State:
            return {key: tuple(value) if isinstance(value, list) else value for key, value in fields.items()}

        bounds = {bound: [float(value) for value in state["actions"][bound]] for bound in ("low", "high")}
        leaves = tuple(Leaf(**tuples(leaf)) for leaf in state["leaves"])
        actions = Actions(**tuples(state["actions"] | bounds))
        return Spaces(leaves, actions, state["mask_source"], state["frames"], state["time_limit"])


def leaves_of(space: Space[Any], path: Path = ()) -> Iterator[Leaf]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        children = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        for key, child in children:
            yield from leaves_of(child, (*path, key))
    elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        yield Leaf(path, _shape(space), str(space.dtype), *_categories(space))
    elif isinstance(space, spaces.Box | spaces.MultiBinary):
        is_bytes = isinstance(space, spaces.Box) and space.dtype == np.uint8
        scale = 1 / max(int(space.high.max()), 1) if is_bytes else 1.0  # type: ignore[union-attr]
        yield Leaf(path, _shape(space), str(space.dtype), scale=scale)
    else:
        fix = "FilterObservation to drop it, or TransformObservation" if path else "TransformObservation"
        raise UsageError(
            f"{Leaf(path, (), '').name} is a {type(space).__name__} space, which no network here can encode. "
            f"Add gymnasium.wrappers.{fix} to turn it into a Box, under env.wrappers."
        )


def actions_of(space: Space[Any]) -> Actions:
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        kind: Any = "Discrete" if isinstance(space, spaces.Discrete) else "MultiDiscrete"
        return Actions(kind, _shape(space), str(space.dtype), *_categories(space))
    if isinstance(space, spaces.MultiBinary):
        count = math.prod(space.shape)
        return Actions("MultiBinary", _shape(space), str(space.dtype), (2,) * count, (0,) * count)
    if isinstance(space, spaces.Box):
        # Some envs write the dtype's largest number where they mean no bound.
        low, high = (
            tuple(math.copysign(math.inf, x) if abs(x) > 1e30 else float(x) for x in bound.ravel().tolist())
            for bound in (space.low, space.high)
        )
        return Actions("Box", _shape(space), str(space.dtype), low=low, high=high)
    raise UsageError(
        f"No agent fits a {type(space).__name__} action space. Add gymnasium.wrappers.TransformAction under "
        "env.wrappers to make it Discrete, MultiDiscrete, MultiBinary or Box."
    )


def _shape(space: Space[Any]) -> tuple[int, ...]:
    return tuple(int(size) for size in space.shape or ())


def _categories(space: spaces.Discrete[Any] | spaces.MultiDiscrete[Any]) -> tuple[tuple[int, ...], tuple[int, ...]]:
    sizes = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return tuple(np.ravel(sizes).tolist()), tuple(np.ravel(space.start).tolist())
