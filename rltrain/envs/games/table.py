"""One form for every API of several agents."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import gymnasium as gym

from rltrain.envs.failures import BrokenContract
from rltrain.spaces import Spaces, bounds, masks
from rltrain.spaces.games import ACTS, TERMINATED, TRUNCATED
from rltrain.types import Array


class Turn(NamedTuple):
    """An agent must act, or has finished."""

    seat: int
    status: int
    observation: Any
    info: Mapping[str, Any]


class Moved(NamedTuple):
    turns: list[Turn]  # The episode is over when none of them acts.
    rewards: Mapping[int, float]  # By seat, what this step paid.


class Table:
    """A method raises `BrokenContract` if the env breaks a rule of its API."""

    takes_turns: bool
    hides: bool | None = None  # Whether agents lack information, if the env declares that.
    progress: tuple[str, ...] = ()  # Its attributes that change during an episode.
    agents: list[Any]  # By seat, as the env calls them.
    env: Any  # As the user made it.

    @property
    def for_rules(self) -> Any:
        """What a user's function gets as its env."""
        return getattr(self.env, "unwrapped", self.env)

    def spaces(self, seat: int) -> tuple[gym.Space[Any], gym.Space[Any]]:
        """Of its observations and of its actions."""
        raise NotImplementedError

    def reset(self, seed: int) -> list[Turn]:
        raise NotImplementedError

    def step(self, actions: dict[int, Any]) -> Moved:
        """There is an action for each seat that acts."""
        raise NotImplementedError

    def write(self, turn: Turn, spaces: Spaces, parts: list[Array]) -> None:
        """Put what `read_turn` gives into `parts`."""
        for own, part in zip(parts, read_turn(spaces, turn), strict=True):
            own[...] = part

    def observation_in(self, turn: Turn) -> Any:
        """In the form of its space."""
        return turn.observation

    def observe(self, seat: int) -> Any:
        """For a seat that is waiting for its turn when a time limit ends the episode."""
        raise NotImplementedError

    def whole_state(self) -> Any:
        """Raises if the env has none."""
        return self.env.state()

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        getattr(self.env, "close", lambda: None)()


def status_of(terminated: Any, truncated: Any) -> int:
    return TERMINATED if terminated else TRUNCATED if truncated else ACTS


def broken(api: str, rule: str) -> BrokenContract:
    return BrokenContract(f"it breaks a rule of {api}: {rule}")


def read_turn(spaces: Spaces, turn: Turn) -> list[Array]:
    """Its leaves, and then its mask if it has one."""
    live = turn.status == ACTS
    parts = spaces.read(turn.observation)
    if spaces.bounds_source:
        parts.append(bounds.read(spaces.actions, bounds.given(spaces, turn.observation, turn.info), needed=live))
    if spaces.mask_source:
        parts.append(masks.read_beside(spaces, parts, masks.given(spaces, turn.observation, turn.info), needed=live))
    return parts
