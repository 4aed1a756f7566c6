"""The records that pass between collector, buffer, agent and snapshot."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, Protocol, TypeVar, runtime_checkable

import numpy as np
import numpy.typing as npt
import optree

Array = npt.NDArray[Any]

State = dict[str, Any]
"""Nested dicts and lists of JSON values and arrays."""

GIVEN_OBJECT = "given-object"
"""In place of a module's name, in the id of an env that was handed over in Python."""

NO_ENV = "none"
"""In place of an env's id, for a run that learns from logged data and plays nothing."""

T = TypeVar("T")
U = TypeVar("U")


@runtime_checkable
class Stateful(Protocol):
    def state_dict(self) -> State: ...

    def load_state_dict(self, state: State, /) -> Any: ...


class StoredRows(Protocol):
    """A large array on disk, read a block of rows at a time so that loading needs no second copy."""

    def blocks(self) -> Iterator[Array]: ...


def fill(destination: Array, source: Array | StoredRows) -> None:
    """Copy `source` over the first rows of `destination`."""
    start = 0
    for block in [source] if isinstance(source, np.ndarray) else source.blocks():
        destination[start : start + len(block)] = block
        start += len(block)


def take_rows(record: T, rows: Array) -> T:
    """Those rows of each array in it."""
    return optree.tree_map(lambda array: array.take(rows, 0), record)  # type: ignore[arg-type, return-value]


class Observation(NamedTuple, Generic[T]):
    """All that a policy acts on, as arrays or tensors with the same leading dimensions."""

    leaves: tuple[T, ...]  # One per leaf of the observation space, in its own dtype.
    mask: T | None = None  # True for each legal action.
    memory: T | None = None  # The recurrent state from before this observation.

    def parts(self) -> tuple[T, ...]:
        if self.mask is None and self.memory is None:
            return self.leaves
        return (*self.leaves, *(part for part in (self.mask, self.memory) if part is not None))

    def with_parts(self, parts: Sequence[U]) -> "Observation[U]":
        """The inverse of `parts`."""
        count = len(self.leaves)
        mask = None if self.mask is None else parts[count]
        return Observation(tuple(parts[:count]), mask, None if self.memory is None else parts[-1])

    def map(self, function: Callable[[T], U]) -> "Observation[U]":
        return self.with_parts([function(part) for part in self.parts()])


class Step(NamedTuple):
    """One step of every env."""

    obs: Observation[Array]
    action: Array
    reward: Array
    terminated: Array  # Nothing after this step counts toward its return.
    ended: Array  # The env is reset next: after a termination or a truncation, but not after a lost Atari life.
    next_obs: Observation[Array]  # Where an episode ended, its true last observation.
    idle: Array | None = None  # The rows that hold no step, because a vector env spent theirs on a reset.
    cost: Array | None = None  # [envs, limits]
    lanes: Array | None = None  # In a game, each row's seat among those of all envs. The others have no step to give.

    @property
    def count(self) -> int:  # type: ignore[override]
        return len(self.reward) - (0 if self.idle is None else int(np.count_nonzero(self.idle)))

    def taken(self) -> "Step":
        """Without the idle rows."""
        return self if self.idle is None else take_rows(self._replace(idle=None), np.flatnonzero(~self.idle))


class Episode(NamedTuple):
    """A logged one, in the agent's form. It has one observation more than steps, and no frames are stacked."""

    obs: Observation[Array]
    action: Array
    reward: Array
    terminated: bool
    cost: Array | None = None  # [steps, limits]


class Batch(NamedTuple, Generic[T]):
    """B windows of k <= n steps. The target is `reward + discount * value(next_obs)`."""

    obs: Observation[T]
    action: T
    reward: T  # The discounted sum of the k rewards.
    discount: T  # gamma ** k, or 0 after a termination.
    next_obs: Observation[T]  # The observation k steps later.
    weight: T  # The importance weight.


class Sequences(NamedTuple, Generic[T]):
    """B runs of L windows from one episode each, time first. `obs` has burn-in rows before them and n rows after."""

    obs: Observation[T]  # [burn-in + L + n, B], padded by repeating the first and last rows.
    restart: T  # [burn-in + L + n, B]: true where the stored recurrent state is to be loaded.
    action: T  # [L, B]
    reward: T  # [L, B]
    discount: T  # [L, B]
    next_row: T  # [L, B]: the row of `obs` to bootstrap from.
    valid: T  # [L, B]: false past the episode's end.
    weight: T  # [B]


Sample = Batch[T] | Sequences[T]


class Sampling(NamedTuple):
    """What an agent asks of a replay buffer. With a `sequence_length` it gets `Sequences`, otherwise a `Batch`."""

    batch_size: int
    n_step: int
    gamma: float
    sequence_length: int | None = None
    burn_in: int = 0


class Goals(NamedTuple):
    """What hindsight needs of an env. Its functions take the leaves of achieved and of desired goals, row by row."""

    achieved: tuple[int, ...]  # Among an observation's leaves.
    desired: tuple[int, ...]
    reward: Callable[[Sequence[Array], Sequence[Array]], Array]
    terminated: Callable[[Sequence[Array], Sequence[Array]], Array] | None


def same_rewards(first: Array, second: Array) -> Array:
    """For each pair, allowing for goals that were rounded to float32 on their way into an observation."""
    return np.abs(first - second) <= 1e-3 * np.maximum(np.abs(first), np.abs(second)) + 1e-5


class Update(NamedTuple):
    """What one update reports."""

    metrics: dict[str, float]
    errors: Array | None = None  # One non-negative error per sample, for prioritized replay.


@dataclass(slots=True)
class Clock:
    """The counters of an agent. Every schedule is a function of them."""

    steps: int = 0
    updates: int = 0
    episodes: int = 0
    warmup_steps: int = 0
    schedule_steps: int = 1  # Where a schedule with no length of its own ends.
    earlier: dict[str, int] = field(default_factory=lambda: {"steps": 0, "updates": 0, "episodes": 0})
    """What the run's other candidates have used."""

    @property
    def run_steps(self) -> int:
        return self.steps + self.earlier["steps"]

    def run_counters(self) -> dict[str, int]:
        return {name: count + self.earlier[name] for name, count in self.counters().items()}

    def counters(self) -> dict[str, int]:
        return {"steps": self.steps, "updates": self.updates, "episodes": self.episodes}
