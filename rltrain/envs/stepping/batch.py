"""Many copies of an env that step as one. Each copy has a lane, which is its row in every array."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from rltrain.envs.failures import Failures
from rltrain.randomness import seeds
from rltrain.spaces import Spaces
from rltrain.types import Array, Observation, State


class EpisodesLost(Exception):
    """Some lanes failed in a step, and have begun new episodes in new envs, which `obs` shows.

    Call `step` again, with new actions for those rows and the same ones for the others, which do not step twice.
    """

    def __init__(self, rows: list[int]) -> None:
        super().__init__(rows)
        self.rows = rows


class Carried(NamedTuple):
    """What differs after a second reset with the same seed, as when each reset takes the next problem of a list."""

    anything: bool = False
    observation: bool = False


class Traits(NamedTuple):
    """What can be seen of an env without stepping it."""

    normalizers: tuple[str, ...]  # Its wrappers that keep running statistics.
    restores_itself: bool
    renders: bool
    translators: tuple[str, ...]  # Its wrappers that change observations or actions, from the outside in.
    unread: tuple[str, ...]  # The entries of its observation that are left out.


@dataclass(frozen=True)
class Episodes:
    """Which episodes a batch plays. Each is reset with a seed of its own, derived from `seed`."""

    seed: int
    stream: seeds.Stream = seeds.Stream.TRAINING_EPISODES
    total: int | None = None  # With a total, the lanes share these episodes, and then stop. Otherwise none ever stops.
    first: int = 0  # The number of the first of those.
    in_turn: bool = False  # The env's episodes depend on how many came before, so it first skips to that one.
    max_steps: int | None = None  # Cuts an episode that the env has not ended.
    film: bool = False  # Render the first lane after each step.
    keep_info: bool = False  # Pass on each step's `info`.


class Finished(NamedTuple):
    """An episode that has just ended."""

    row: int  # Its place in the step's arrays.
    number: int  # Among the `total` episodes, or else among those of its lane. A vector env gives -1.
    total_reward: float  # As the env paid it, before any clipping for learning.
    length: int
    capped: bool  # It was cut at `max_steps`.
    metrics: dict[str, float]  # From its `info`.


class Stepped(NamedTuple):
    """One step. Each array has a row for each lane that was playing."""

    reward: Array
    terminated: Array  # Nothing after this step counts toward its return.
    ended: Array  # The episode is over: after a termination or a truncation, but not after a lost Atari life.
    next_obs: Observation[Array]  # Where an episode ended, its true last observation.
    finished: list[Finished]
    frame: Array | None
    infos: Sequence[dict[str, Any] | None]  # With `keep_info`.
    idle: Array | None = None  # The rows that took no step, because a vector env spent theirs on a reset.


class EnvBatch:
    """It seeds, resets, checks and restores its envs, so that callers deal in whole arrays alone."""

    spaces: Spaces
    traits: Traits
    count: int
    failures: Failures
    playing: Array
    """The lanes that `obs` and the next actions are for. Without a `total` these are always all lanes, in order."""
    obs: Observation[Array]
    """What to act on next. A lane whose episode has ended already shows the start of its next one, unless it is
    going to be idle."""

    def open(self) -> None:
        """Make the envs. After `close`, this and `load_state_dict` go on from an earlier `state_dict`."""
        raise NotImplementedError

    def start(self) -> None:
        """Begin the first episodes."""
        raise NotImplementedError

    def step(self, actions: Array) -> Stepped:
        """`actions` has a row for each playing lane, in the units of `rltrain.spaces`.

        After an `EnvFailure`, `state_dict` still gives the state from before this step.
        """
        raise NotImplementedError

    def ask(self, method: str, argument: Any) -> Any:
        """Call a method of the first env's `Simulator`. A vector env has none."""
        raise NotImplementedError

    def state_dict(self) -> State:
        raise NotImplementedError

    def load_state_dict(self, state: State) -> list[int]:
        """In place of `start`. Gives the lanes whose episodes could not be restored, and so have begun new ones."""
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError
