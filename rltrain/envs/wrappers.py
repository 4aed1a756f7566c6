"""The wrappers that come with rltrain."""

from dataclasses import dataclass
from typing import Annotated, Any, SupportsFloat

import gymnasium as gym
import numpy as np

from rltrain.marks import Shapes
from rltrain.ranges import Count, Fraction, PositiveInt
from rltrain.types import Array

Env = gym.Env[Any, Any]

CLIP_REWARD = "rltrain.clip_reward"
LIFE_LOST = "rltrain.life_lost"
"""Keys of `info` that change what is learned from, while episodes and their reported returns stay the game's."""


@dataclass(frozen=True, kw_only=True)
class Atari:
    """The preprocessing of Mnih et al. (2015), with the sticky actions of Machado et al. (2018)."""

    frame_skip: PositiveInt
    screen_size: Annotated[PositiveInt, Shapes]
    sticky_actions: Fraction
    noop_max: Count
    clip_rewards: bool
    end_on_life_loss: bool

    def kwargs(self) -> dict[str, Any]:
        # The wrapper reads the screen itself, so the env need only produce its cheapest observation.
        return {"frameskip": 1, "repeat_action_probability": self.sticky_actions, "obs_type": "grayscale"}

    def wrap(self, env: Env) -> Env:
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


class KeepFeatures(gym.ObservationWrapper[Array, Any, Array]):
    """Shows only these `indices` of a vector observation, which makes a task for an agent with memory."""

    def __init__(self, env: Env, indices: list[Count]) -> None:
        super().__init__(env)
        space: Any = env.observation_space
        self._indices = np.array(indices)
        self.observation_space = gym.spaces.Box(space.low[self._indices], space.high[self._indices], dtype=space.dtype)

    def observation(self, observation: Array) -> Array:
        return observation[self._indices]
