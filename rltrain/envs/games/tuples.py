"""A Gymnasium env with a Tuple of observations, a Tuple of actions and a list of rewards."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from rltrain.envs.games.table import Moved, Table, Turn, broken, status_of
from rltrain.envs.reading.contract import read_reward
from rltrain.spaces.games import ACTS

API = "Gymnasium envs with several agents"
OWN_LIMITS = ("_max_episode_steps", "max_steps")  # Envs with these, such as lbforaging and rware, call it termination.


class Tuples(Table):
    """Its flags and the entries of its info are for all agents, or else are lists with one for each."""

    takes_turns = False
    progress = ("steps",)

    def __init__(self, env: Any) -> None:
        self.env = env
        self.agents = [f"agent_{seat}" for seat in range(len(env.action_space))]
        self._limit = next((limit for name in OWN_LIMITS if (limit := getattr(env.unwrapped, name, None))), None)
        self._idle = [space.sample() for space in env.action_space]  # For an agent that has finished.

    def spaces(self, seat: int) -> tuple[gym.Space[Any], gym.Space[Any]]:
        return self.env.observation_space[seat], self.env.action_space[seat]

    def reset(self, seed: int) -> list[Turn]:
        if type(base := self.env.unwrapped).__module__.startswith("lbforaging."):
            for player in base.players:  # It would keep new players off the squares where the last episode ended.
                player.position = None
        self.steps = 0
        observations, info = self.env.reset(seed=seed)
        return [Turn(seat, ACTS, own, self._info(info, seat)) for seat, own in enumerate(self._all(observations))]

    def step(self, actions: dict[int, Any]) -> Moved:
        joint = tuple(actions.get(seat, idle) for seat, idle in enumerate(self._idle))
        observations, rewards, terminated, truncated, info = self.env.step(joint)
        self.steps += 1
        if self.steps == self._limit and np.all(terminated):
            terminated, truncated = False, True
        observations, rewards = self._all(observations), self._all(rewards)
        turns = []
        for seat in actions:
            status = status_of(self._own(terminated, seat), self._own(truncated, seat))
            turns.append(Turn(seat, status, observations[seat], self._info(info, seat)))
        return Moved(turns, {seat: read_reward(rewards[seat]) for seat in actions})

    def whole_state(self) -> Any:
        return self.env.unwrapped.state()

    def _all(self, values: Any) -> Any:
        if not self._is_for_each(values):
            count = len(self.agents)
            raise broken(API, f"there are {count} observations and {count} rewards, but it gave {values!r:.80}")
        return values

    def _is_for_each(self, value: Any) -> bool:
        return (
            isinstance(value, list | tuple | np.ndarray)
            and getattr(value, "ndim", 1) > 0
            and len(value) == len(self.agents)
        )

    def _own(self, value: Any, seat: int) -> Any:
        return value[seat] if self._is_for_each(value) else value

    def _info(self, info: Mapping[str, Any], seat: int) -> dict[str, Any]:
        return {key: self._own(value, seat) for key, value in info.items()}
