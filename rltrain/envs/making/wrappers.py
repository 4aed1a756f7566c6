"""The wrappers that come with rltrain."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, SupportsFloat

import gymnasium as gym
import numpy as np
from annotated_types import Le
from gymnasium.envs.registration import EnvSpec

from rltrain.envs.reading.contract import bad_output
from rltrain.errors import UsageError
from rltrain.marks import Shapes
from rltrain.marks.ranges import Count, Fraction, PositiveInt
from rltrain.spaces import leaves_of
from rltrain.spaces.observations import pruned
from rltrain.types import Array

Env = gym.Env[Any, Any]

FRAMING = (gym.wrappers.FrameStackObservation, gym.wrappers.AtariPreprocessing)
CLIP_REWARD = "rltrain.clip_reward"
LIFE_LOST = "rltrain.life_lost"
"""Keys of `info` that change what is learned from, while episodes and their reported returns stay the game's."""


@dataclass(frozen=True, kw_only=True)
class Atari:
    """The preprocessing of Mnih et al. (2015), with the sticky actions of Machado et al. (2018)."""

    frame_skip: PositiveInt
    screen_size: Annotated[PositiveInt, Le(4096), Shapes]
    sticky_actions: Fraction
    noop_max: Count
    clip_rewards: bool
    end_on_life_loss: bool

    def make(self, spec: EnvSpec, kwargs: dict[str, Any]) -> Env:
        sticky = {"repeat_action_probability": self.sticky_actions}
        if (spec.kwargs | kwargs).get("obs_type") == "ram":
            if self.noop_max:
                raise UsageError("With obs_type=ram, episodes cannot begin with no-ops. Set env.atari.noop_max=0.")
            env = gym.make(spec, **{"frameskip": self.frame_skip, **sticky, **kwargs})
        else:  # The wrapper reads the screen itself, so the env need only produce its cheapest observation.
            env = gym.make(spec, **{"frameskip": 1, "obs_type": "grayscale", **sticky, **kwargs})
            env = gym.wrappers.AtariPreprocessing(env, self.noop_max, self.frame_skip, self.screen_size)
        return _LearningSignals(env, self.clip_rewards, self.end_on_life_loss)


class _LearningSignals(gym.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: Env, clip_rewards: bool, end_on_life_loss: bool) -> None:
        super().__init__(env)
        self._clip_rewards = clip_rewards
        self._end_on_life_loss = end_on_life_loss
        self._lives = 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._lives = info["lives"]
        return observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        info[CLIP_REWARD] = self._clip_rewards
        info[LIFE_LOST] = self._end_on_life_loss and info["lives"] < self._lives
        self._lives = info["lives"]
        return observation, reward, terminated, truncated, info


class CheckedFrames(gym.ObservationWrapper[Any, Any, Any]):
    """Goes inside a frame stack, which would cast its frames unchecked, and keep them without a copy."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self._leaves = list(leaves_of(env.observation_space))
        self.observation_space = pruned(env.observation_space)

    def observation(self, observation: Any) -> Any:
        nest: dict[Any, Any] = {}  # A dict by position serves for a Tuple too.
        for leaf in self._leaves:
            *above, last = ("whole", *leaf.path)
            place = functools.reduce(lambda node, key: node.setdefault(key, {}), above, nest)
            try:
                place[last] = leaf.read(leaf.pick(observation))
            except ValueError as error:
                raise bad_output(error) from error
        return nest["whole"]


class Open(gym.Wrapper[Any, Any, Any, Any]):
    """It passes on the env's own attributes, which Gymnasium's wrappers hide. sb3-contrib's ActionMasker needs them."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "env":
            raise AttributeError(name)
        return self.env.get_wrapper_attr(name)

    def set_wrapper_attr(self, *arguments: Any, **options: Any) -> Any:
        return self.env.set_wrapper_attr(*arguments, **options)

    @property
    def spec(self) -> EnvSpec | None:  # type: ignore[override]
        return self.env.spec


class KeepFeatures(gym.ObservationWrapper[Array, Any, Array]):
    """Shows only these `indices` of a vector observation, which makes a task for an agent with memory."""

    def __init__(self, env: Env, indices: list[Count]) -> None:
        super().__init__(env)
        space: Any = env.observation_space
        self._indices = np.array(indices)
        self.observation_space = gym.spaces.Box(space.low[self._indices], space.high[self._indices], dtype=space.dtype)
        if isinstance(names := env.metadata.get("observation_names"), list | tuple) and len(names) == len(space.low):
            self.metadata = env.metadata | {"observation_names": [names[index] for index in indices]}

    def observation(self, observation: Array) -> Array:
        return observation[self._indices]


def layers(env: Env) -> Iterator[Any]:
    """The wrappers from the outside in, then the env itself."""
    if not isinstance(env, CheckedFrames | Open):  # They keep no state, and have no place in a snapshot's list.
        yield env
    if isinstance(env, gym.Wrapper):
        yield from layers(env.env)


def translators(env: Env) -> list[Any]:
    """The wrappers that change observations or actions, from the outside in. A frame stack does not count."""

    def translates(layer: Any) -> bool:
        inner = layer.env
        is_other = (
            layer.action_space is not inner.action_space or layer.observation_space is not inner.observation_space
        )
        return is_other or isinstance(layer, gym.ObservationWrapper | gym.ActionWrapper)

    wrappers = [x for x in layers(env) if isinstance(x, gym.Wrapper)]
    return [x for x in wrappers if translates(x) and not isinstance(x, FRAMING)]
