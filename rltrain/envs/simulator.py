"""One env, with everything that it returns copied and checked."""

import math
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rltrain.actions import actions_of
from rltrain.envs import restoring
from rltrain.envs.factory import EnvFactory
from rltrain.envs.wrappers import CLIP_REWARD, LIFE_LOST
from rltrain.errors import UsageError
from rltrain.spaces import MASK_KEY, Spaces, leaves_of
from rltrain.types import Array, State

FLOAT32_MAX = float(np.finfo(np.float32).max)


class BadOutput(Exception):
    """The env returned something that cannot be learned from."""


class Transition(NamedTuple):
    parts: list[Array]  # The observation's leaves, then its mask if it has one.
    reward: float  # To learn from.
    score: float  # To report.
    terminated: bool
    ended: bool


class Simulator:
    def __init__(self, factory: EnvFactory, spaces: Spaces | None) -> None:
        """With no `spaces`, it resets the env once to find them."""
        self.env = factory.make()
        self.spaces = spaces or self._inspect(factory)
        self._mask_method = self.env.get_wrapper_attr("action_masks") if self.spaces.mask_source == "method" else None

    def describe(self) -> Spaces:
        return self.spaces

    def reset(self, seed: int) -> list[Array]:
        restoring.forget_last_episode(self.env)
        return self._read(*self.env.reset(seed=seed), live=True)

    def step(self, action: Any) -> Transition:
        observation, reward, terminated, truncated, info = self.env.step(action)
        reward = score = float(reward.item() if isinstance(reward, np.ndarray) else reward)
        if not abs(score) <= FLOAT32_MAX:
            raise BadOutput(f"the reward is {'NaN' if math.isnan(score) else score}")
        ended = terminated or truncated
        parts = self._read(observation, info, live=not ended)
        if info:
            reward = min(max(score, -1.0), 1.0) if info.get(CLIP_REWARD) else score
            terminated = terminated or info.get(LIFE_LOST, False)
        return Transition(parts, reward, score, bool(terminated), bool(ended))

    def render(self) -> Array:
        return np.array(self.env.render())

    def save(self) -> list[State | None]:
        return restoring.save_layers(self.env)

    def restore(self, episode: State) -> bool:
        """Return to the middle of a saved episode. Says whether the env is now where it was."""
        parts = self.reset(episode["seed"])
        score = 0.0
        if restoring.restores_itself(self.env):
            restoring.load_layers(self.env, episode["layers"])
            return episode["layers"][-1] is not None
        ended = False
        for action in self.spaces.actions.to_env(episode["actions"]):
            parts, _, gained, _, ended = self.step(action)
            score += gained
            if ended:
                break
        restoring.load_layers(self.env, episode["layers"])
        return not ended and score == episode["score"] and all(map(np.array_equal, parts, episode["parts"]))

    def close(self) -> None:
        self.env.close()

    def _read(self, observation: Any, info: dict[str, Any], live: bool) -> list[Array]:
        try:
            parts = self.spaces.read(observation)
            if self.spaces.mask_source is not None:
                parts.append(self._mask(observation, info, needed=live))
        except ValueError as error:
            raise BadOutput(str(error)) from error
        return parts

    def _mask(self, observation: Any, info: dict[str, Any], needed: bool) -> Array:
        """An episode's last state may have no mask, or an empty one; then every action counts as legal."""
        actions = self.spaces.actions
        if self._mask_method is not None:
            value = self._mask_method()
        else:
            value = info.get(MASK_KEY) if self.spaces.mask_source == "info" else self.spaces.mask_in(observation)
        if value is not None and actions.has_legal_action(mask := actions.read_mask(value)):
            return mask
        if needed and value is None:
            raise BadOutput(f'info has no "{MASK_KEY}", though it had one at the first reset')
        if needed:
            raise BadOutput("the action mask leaves no legal action, but the episode has not ended")
        return np.ones(sum(actions.sizes), bool)

    def _inspect(self, factory: EnvFactory) -> Spaces:
        env = self.env
        source = None
        leaves = tuple(leaves_of(env.observation_space))
        actions = actions_of(env.action_space)
        if factory.action_mask and actions.sizes:
            if any(leaf.path[:1] == (MASK_KEY,) for leaf in leaves):
                source = "observation"
                leaves = tuple(leaf for leaf in leaves if leaf.path[:1] != (MASK_KEY,))
            elif env.has_wrapper_attr("action_masks"):
                source = "method"
            elif MASK_KEY in env.reset(seed=0)[1]:
                source = "info"
        if not leaves:
            raise UsageError(f"{factory.id} has an empty observation space, so there is nothing to learn from.")
        limits = [x._max_episode_steps for x in restoring.layers(env) if isinstance(x, gym.wrappers.TimeLimit)]
        return Spaces(leaves, actions, source, factory.frame_stack, min(limits, default=None))  # type: ignore[arg-type]
