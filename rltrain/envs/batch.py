"""Many copies of an env that step as one. Each copy has a lane, which is its row in every array."""

from dataclasses import dataclass
from typing import NamedTuple

from rltrain import seeds
from rltrain.spaces import Spaces
from rltrain.types import Array, Observation, State


class EnvFailure(Exception):
    """An env raised, or returned something unusable. The message completes "Training stopped at step N: ..."."""


@dataclass(frozen=True)
class Episodes:
    """Which episodes a batch plays. Each is reset with a seed of its own, derived from `seed`."""

    seed: int
    stream: seeds.Stream = seeds.Stream.TRAINING_EPISODES
    total: int | None = None  # With a total, the lanes share these episodes, and then stop. Otherwise none ever stops.
    max_steps: int | None = None  # Cuts an episode that the env has not ended.
    film: bool = False  # Render the first lane after each step.


class Finished(NamedTuple):
    """An episode that has just ended."""

    row: int  # Its place in the step's arrays.
    number: int  # Among the `total` episodes, or else among those of its lane.
    total_reward: float  # As the env paid it, before any clipping for learning.
    length: int
    capped: bool  # It was cut at `max_steps`.


class Stepped(NamedTuple):
    """One step. Each array has a row for each lane that was playing."""

    reward: Array
    terminated: Array  # Nothing after this step counts toward its return.
    ended: Array  # The episode is over: after a termination or a truncation, but not after a lost Atari life.
    next_obs: Observation[Array]  # Where an episode ended, its true last observation.
    finished: list[Finished]
    frame: Array | None


class EnvBatch:
    """It seeds, resets, checks and restores its envs, so that callers deal in whole arrays alone."""

    spaces: Spaces
    count: int
    playing: Array
    """The lanes that `obs` and the next actions are for. Without a `total` these are always all lanes, in order."""
    obs: Observation[Array]
    """What to act on next. A lane whose episode has ended already shows the start of its next one."""

    def start(self) -> None:
        """Begin the first episodes."""
        raise NotImplementedError

    def step(self, actions: Array) -> Stepped:
        """`actions` has a row for each playing lane, in the units of `rltrain.spaces`."""
        raise NotImplementedError

    def state_dict(self) -> State:
        raise NotImplementedError

    def load_state_dict(self, state: State) -> list[int]:
        """In place of `start`. Gives the lanes whose episodes could not be restored, and so have begun new ones."""
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError
