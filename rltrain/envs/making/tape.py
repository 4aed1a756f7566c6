"""Wrappers that keep what an env saw and did, and that give each reset the options of a backtest."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np

from rltrain.envs.making.wrappers import Env
from rltrain.envs.reading import contract
from rltrain.spaces import Leaf, Spaces, names
from rltrain.types import Array

LARGEST_INFO = 64  # Elements of an array.


@dataclass
class Taped:
    """One episode, in the env's units, with an entry in each list for each step."""

    inputs: list[list[Array]] = field(default_factory=list)  # The leaves that the action was chosen on, flattened.
    actions: list[list[Array]] = field(default_factory=list)
    rewards: list[float] = field(default_factory=list)
    infos: list[dict[str, Any]] = field(default_factory=list)  # With no dict or array left in them.
    terminated: bool = False

    def input(self, element: names.Element) -> Array:
        return np.array([step[element.array][element.index] for step in self.inputs])

    def action(self, element: names.Element) -> Array:
        return np.array([step[element.array][element.index] for step in self.actions])


class Tape(gym.Wrapper[Any, Any, Any, Any]):
    """It adds to `episodes` as each begins."""

    def __init__(self, env: Env, spaces: Spaces, episodes: list[Taped]) -> None:
        super().__init__(env)
        listed = {element.array for element in names.inputs(spaces)}
        self._leaves = [leaf if number in listed else None for number, leaf in enumerate(spaces.observed)]
        self._parts = [Leaf(part.path, (), "") for part in spaces.actions.parts]
        self._episodes = episodes

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._seen = self._read(observation)
        self._episode = Taped()
        self._episodes.append(self._episode)
        return observation, info

    def step(self, action: Any) -> Any:
        taken = [np.array(part.pick(action)).ravel() for part in self._parts]
        observation, reward, terminated, truncated, info = self.env.step(action)
        episode = self._episode
        episode.rewards.append(contract.read_reward(reward))
        episode.inputs.append(self._seen)
        episode.actions.append(taken)
        episode.infos.append(_flattened(info))
        episode.terminated = bool(terminated)
        self._seen = self._read(observation)
        return observation, reward, terminated, truncated, info

    def _read(self, observation: Any) -> list[Array]:
        return [np.array(() if leaf is None else leaf.pick(observation)).ravel() for leaf in self._leaves]


class Listed(gym.Wrapper[Any, Any, Any, Any]):
    """A trial's seed is none of the backtest's, and gets any one of its episodes."""

    def __init__(self, env: Env, options: Sequence[dict[str, Any]], numbers: Mapping[int, int]) -> None:
        super().__init__(env)
        self._options = options
        self._numbers = numbers  # By seed.

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        number = self._numbers.get(seed or 0, (seed or 0) % len(self._options))
        return self.env.reset(seed=seed, options=copy.deepcopy(self._options[number]))


def _flattened(info: Any, prefix: str = "") -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in info.items() if isinstance(info, dict) else ():
        name = f"{prefix}{key}"
        value = value.tolist() if isinstance(value, np.ndarray) and value.size <= LARGEST_INFO else value
        if isinstance(value, dict):
            found |= _flattened(value, f"{name}.")
        elif isinstance(value, list | tuple) and len(value) <= LARGEST_INFO:
            found |= _flattened({f"[{index}]": item for index, item in enumerate(value)}, name)
        elif not (name.startswith("rltrain.") or isinstance(value, np.ndarray | list | tuple)):
            found[name] = value if isinstance(value, int | float | np.number | np.bool_ | None) else str(value)
    return found
