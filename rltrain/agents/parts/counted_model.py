"""A model of a small discrete problem, made by counting, and the values that follow from it."""

import numpy as np
import torch
from torch import Tensor, nn

from rltrain.types import Array

SWEEPS = 6  # Of value iteration, for each rollout. They go on from the last values.
POOLED_STEPS = 10.0  # A state's noise is estimated as if it had this many more steps, with the noise of all states.
NOVELTY_DISCOUNT = 0.97
LEAST_FACTOR = 0.02


class CountedModel(nn.Module):
    """With noisy outcomes, the highest of many estimates is mostly luck. So each estimate is shrunk towards its state's
    mean, by as much as that action has been found to matter in all states (empirical Bayes; Efron and Morris, 1973).
    """

    training_only = True

    def __init__(self, states: int, actions: int, gamma: float) -> None:
        super().__init__()
        self.outlook = np.zeros((3, states, actions))  # Values, their errors, and how near each is to the untried.
        self._shape = states, actions
        self._gamma = gamma
        self._ends = states + 1  # The last stands for the episode's end.
        self._outcomes = np.zeros((4, 0))  # Each one's key and count, and the sums of its rewards and their squares.
        self._legal = np.ones(self._shape, bool)
        self._worth = np.zeros((2, self._ends))  # Each state's value, and its novelty.

    def add(self, state: Array, action: Array, reward: Array, following: Array, legal: Array | None) -> None:
        """`following` is -1 after a termination."""
        if legal is not None:
            self._legal[state] = legal
        keys = (state * self._shape[1] + action) * self._ends + following % self._ends
        rewards = reward.astype(np.float64)
        rows = np.concatenate([self._outcomes, [keys, np.ones(len(keys)), rewards, rewards**2]], 1)
        keys, places = np.unique(rows[0], return_inverse=True)
        self._outcomes = np.stack([keys, *(np.bincount(places, row) for row in rows[1:])])

    def plan(self) -> None:
        keys, counts, rewards, squares = self._outcomes
        pairs, following = np.divmod(keys.astype(np.int64), self._ends)

        def total(values: Array) -> Array:
            return np.bincount(pairs, values, self._legal.size).reshape(self._shape)

        tries = total(counts)
        divisor = np.maximum(tries, 1)
        paid = total(rewards)
        later = self._gamma * self._worth[0, following]
        mean = (paid + total(counts * later)) / divisor
        scatter = np.maximum(total(squares + 2 * rewards * later + counts * later**2) - tries * mean**2, 0)
        spare = np.maximum(tries - 1, 0)
        pooled = scatter.sum() / max(spare.sum(), 1)
        noise = (scatter.sum(1, keepdims=True) + POOLED_STEPS * pooled) / (spare.sum(1, keepdims=True) + POOLED_STEPS)
        prior = _variances_of_effects(mean, tries, noise)
        weight = _share(prior * tries, prior * tries + noise, otherwise=tries > 0)
        trust = _share((weight * tries).sum(1), tries.sum(1), 0) ** 4  # Without it, luck would pile up along a path.
        for _ in range(SWEEPS):
            mean = (paid + self._gamma * total(counts * self._worth[0, following])) / divisor
            centre = _centre(mean, weight)
            values = centre + weight * (mean - centre)
            ahead = np.where(tries > 0, total(counts * self._worth[1, following]) / divisor, self._worth[1].max())
            novelty = (1 - NOVELTY_DISCOUNT) / (1 + tries) + NOVELTY_DISCOUNT * ahead
            best, self._worth[1, :-1] = (np.where(self._legal, own, -np.inf).max(1) for own in (values, novelty))
            self._worth[0, :-1] = trust * best + (1 - trust) * _centre(mean, tries)[:, 0]
        self.outlook = np.stack([values, np.sqrt(prior * (1 - weight)), novelty])

    def get_extra_state(self) -> Tensor:
        parts = self._legal, self._worth, self.outlook, self._outcomes
        return torch.tensor(np.concatenate([part.ravel() for part in parts]))

    def set_extra_state(self, state: Tensor) -> None:
        edges = np.cumsum([self._legal.size, self._worth.size, self.outlook.size])
        legal, worth, outlook, outcomes = np.split(state.numpy().copy(), edges)
        self._legal = legal.reshape(self._shape) > 0
        self._worth = worth.reshape(self._worth.shape)
        self.outlook = outlook.reshape(self.outlook.shape)
        self._outcomes = outcomes.reshape(4, -1)


def _variances_of_effects(mean: Array, tries: Array, noise: Array) -> Array:
    """Of how far an action's true value lies from its state's mean.

    Each action has a factor, estimated by moments, on the spread of the state's outcomes.
    """
    is_compared = (tries > 0) & ((tries > 0).sum(1, keepdims=True) > 1)
    gaps = (mean - _centre(mean, np.minimum(tries, POOLED_STEPS))) ** 2
    error = noise / np.maximum(tries, 1)
    heed = is_compared * tries
    spread = noise + max(_share((heed * (gaps - error)).sum(), heed.sum(), 0), 0)
    gaps, error = _share(gaps, spread, 0), _share(error, spread, 0)
    factor = np.ones(mean.shape[1])
    for _ in range(5):
        weight = is_compared * (factor / (factor + error)) ** 2
        excess = weight * (gaps - error)
        overall = np.maximum(_share(excess.sum(), weight.sum(), 1), LEAST_FACTOR)
        factor = np.maximum((excess.sum(0) + overall) / (weight.sum(0) + 1), overall / 5)
    return factor * spread


def _centre(values: Array, weight: Array) -> Array:
    return _share((weight * values).sum(1, keepdims=True), weight.sum(1, keepdims=True), 0)


def _share(part: Array, whole: Array, otherwise: Array | float) -> Array:
    return np.where(whole > 0, part / np.where(whole > 0, whole, 1), otherwise)
