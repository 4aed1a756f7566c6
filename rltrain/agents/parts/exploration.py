"""Exploring with random actions, which may last for more than a step."""

import numpy as np
import torch
from torch import Tensor, nn

from rltrain.spaces.actions import Actions
from rltrain.types import Array, Observation


class HeldActions(nn.Module):
    """Each env repeats a random action for k <= `longest` steps, with a chance in proportion to 1 / k.

    Fresh random actions cancel out, so the agent stays near where it began. Held ones carry it away, at every time
    scale alike. This is the εz-greedy exploration of Dabney, Ostrovski and Barreto (2021), with an exponent of 1.
    """

    training_only = True

    def __init__(self, actions: Actions, longest: int, holding: float = 1.0) -> None:
        """Only the share `holding` of the envs repeats its actions."""
        super().__init__()
        chances = 1 / np.arange(1, longest + 1)
        self._actions = actions
        self._holding = holding
        self._cumulative = np.cumsum(chances)[:-1] / chances.sum()
        self._mean_length = longest / chances.sum()
        self._held = actions.blank(0)
        self._left = np.zeros(0, np.int64)

    def mix(self, chosen: Array, share: float, rng: np.random.Generator, mask: Array | None) -> Array:
        """Replace rows of `chosen`, so that this `share` of all steps is random."""
        count = len(chosen)
        if len(self._left) != count:
            self._held = self._actions.blank(count)
            self._left = np.zeros(count, np.int64)
        if mask is not None:
            self._left[~self._actions.are_legal(self._held, mask)] = 0
        chance = share / (share + self._mean_length * (1 - share)) if share < 1 else 1.0
        holds = np.arange(count) < self._holding * count
        starting = (rng.random(count) < np.where(holds, chance, share)) & (self._left == 0)
        if starting.any():
            self._held[starting] = self._actions.sample(rng, count, mask)[starting]
            self._left[starting] = 1 + np.searchsorted(self._cumulative, rng.random(count)[starting]) * holds[starting]
        holding = self._left > 0
        self._left -= holding
        return np.where(holding[:, None], self._held, chosen)

    def get_extra_state(self) -> Tensor:
        """For each env, the steps left and then the action."""
        return torch.tensor(np.column_stack([self._left, self._held]).astype(np.float64))

    def set_extra_state(self, state: Tensor) -> None:
        self._left = state[:, 0].numpy().astype(np.int64)
        self._held = state[:, 1:].numpy().astype(self._held.dtype)


class Exploration:
    def __init__(
        self, actions: Actions, rng: np.random.Generator, scale: float, longest_hold: int, holding: float = 1.0
    ) -> None:
        self.scale = scale  # Multiplies epsilon and action noise, so that each actor can have its own.
        self.held = HeldActions(actions, longest_hold, holding) if longest_hold > 1 else None
        self._actions = actions
        self._rng = rng

    def random(self, obs: Observation[Array]) -> Array:
        """A uniform legal action for every env."""
        count = len(obs.leaves[0])
        if self.held is not None:
            return self.held.mix(self._actions.blank(count), 1.0, self._rng, obs.mask)
        return self._actions.sample(self._rng, count, obs.mask)

    def mix(self, obs: Observation[Array], chosen: Array, share: float) -> Array:
        """Random actions in place of this `share` of the `chosen` ones."""
        return (self._actions if self.held is None else self.held).mix(chosen, share, self._rng, obs.mask)
