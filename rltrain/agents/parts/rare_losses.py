"""Learning from the expected cost of a rare, large loss, in place of the loss itself.

A loss that comes once in 10,000 steps is missing from most batches, and in the others a clipped or normalized update
gives it no more weight than a small one. So its chance is fitted to all steps so far, by Poisson regression on the
observation and the action. Each step is then charged its share, which leaves the expected return as it was.
"""

import numpy as np
import torch
from torch import Tensor, nn

from rltrain.spaces import Spaces
from rltrain.types import Array, Step

KEPT = 8192  # An even sample of all steps has between half this many and this many.
MOST_LOSSES = 2048
FIT_EVERY = 2048  # Steps.
LARGE = 20.0  # A loss lies this many times the spread of the usual rewards below them.
RARE = 0.01  # Losses are rare if at most this share of the steps has one, and at most half of the episodes.
MOST_COLUMNS = 64  # Of the observation. With more, a few dozen losses could not show which of them matter.
PRIOR_WIDTHS = (6.0, 2.0)  # Of the weight of each standardized input, and of its square.
HIGHEST_CHANCE = 0.05
NEWTON_STEPS = 12
UNSET = -1e300  # No reward is below it. A snapshot holds only finite numbers.


class RareLosses(nn.Module):
    training_only = True

    def __init__(self, spaces: Spaces) -> None:
        super().__init__()
        widths = {i: int(np.prod(leaf.shape)) for i, leaf in enumerate(spaces.leaves) if i not in spaces.sets}
        self._leaves = list(widths) if sum(widths.values()) <= MOST_COLUMNS else []
        self._limit = 1.0 if spaces.actions.bounded else np.inf
        self._choices = len(spaces.actions.sizes)
        self._columns = sum(widths[i] for i in self._leaves) + spaces.actions.dimensions
        self._state = {
            "counts": np.array([0.0, 0.0, 1.0]),  # The steps, the episodes, and the steps for each one in the sample.
            "sample": np.zeros((0, 1 + self._columns)),  # Each row has a reward, and then the inputs.
            "losses": np.zeros((0, 1 + self._columns)),
            "levels": np.array([UNSET, 0.0, 0.0]),  # Where losses begin, the usual reward, and the mean loss.
            "units": np.zeros((2, self._columns)),  # The inputs' means, and the reciprocals of their deviations.
            "weights": np.zeros(1 + 2 * self._columns),
        }

    def averaged(self, step: Step) -> Array:
        """The rewards to learn from."""
        state = self._state
        rows = self._rows(step)
        self._note(rows if step.idle is None else rows[~step.idle], int(step.ended.sum()))
        threshold, usual, loss = state["levels"]
        if not loss:
            return step.reward
        chance = np.minimum(np.exp(np.minimum(self._features(rows) @ state["weights"], 0)), HIGHEST_CHANCE)
        return np.where(step.reward < threshold, usual, step.reward) - loss * chance

    def get_extra_state(self) -> Tensor:
        lengths = [len(self._state["sample"]), len(self._state["losses"])]
        return torch.tensor(np.concatenate([lengths, *(array.ravel() for array in self._state.values())]))

    def set_extra_state(self, state: Tensor) -> None:
        values = state.numpy()
        shapes = {name: array.shape for name, array in self._state.items()}
        shapes |= {name: (int(values[i]), 1 + self._columns) for i, name in enumerate(("sample", "losses"))}
        parts = np.split(values[2:], np.cumsum([np.prod(shape) for shape in shapes.values()]))
        self._state = {name: part.reshape(shapes[name]).copy() for name, part in zip(shapes, parts, strict=False)}

    def _rows(self, step: Step) -> Array:
        count = len(step.reward)
        amounts = step.action[:, self._choices :].clip(-self._limit, self._limit)
        seen = [step.obs.leaves[i].reshape(count, -1) for i in self._leaves]
        return np.concatenate([step.reward[:, None], *seen, step.action[:, : self._choices], amounts], 1, dtype=float)

    def _note(self, rows: Array, episodes: int) -> None:
        state = self._state
        before, _, stride = map(int, state["counts"])
        state["counts"][:2] += len(rows), episodes
        if len(picked := rows[-before % stride :: stride]):
            state["sample"] = np.concatenate([state["sample"], picked])
        if len(state["sample"]) >= KEPT:
            state["sample"] = state["sample"][::2]
            state["counts"][2] *= 2
        is_lost = rows[:, 0] < state["levels"][0]
        if is_lost.any() and len(state["losses"]) < MOST_LOSSES:
            state["losses"] = np.concatenate([state["losses"], rows[is_lost]])
        if is_lost.any() or before // FIT_EVERY < (before + len(rows)) // FIT_EVERY:
            self._fit()

    def _fit(self) -> None:
        state = self._state
        steps, episodes, stride = state["counts"]
        sample = state["sample"]
        if state["levels"][0] == UNSET:  # It is set once, so that all losses are counted alike.
            low, usual, high = np.quantile(sample[:, 0], (RARE, 0.5, 1 - RARE))
            state["levels"][:2] = low - LARGE * (high - low), usual
            state["losses"] = sample[sample[:, 0] < state["levels"][0]]
        losses = state["losses"]
        state["levels"][2] = 0.0
        if not 0 < len(losses) <= min(RARE * steps, max(episodes / 2, 1), MOST_LOSSES - 1):
            return
        deviation = sample[:, 1:].std(0)
        state["units"] = np.stack([sample[:, 1:].mean(0), 1 / np.where(deviation > 0, deviation, np.inf)])
        sizes = state["levels"][1] - losses[:, 0]
        state["levels"][2] = sizes.mean()
        observed = (sizes / sizes.mean()) @ self._features(losses)
        state["weights"] = poisson_regression(self._features(sample), stride, observed)

    def _features(self, rows: Array) -> Array:
        mean, factor = self._state["units"]
        inputs = ((rows[:, 1:] - mean) * factor).clip(-5, 5)
        return np.concatenate([np.ones((len(rows), 1)), inputs, inputs**2], 1)


def poisson_regression(features: Array, exposure: float, observed: Array) -> Array:
    """The most probable weights of the log of a rate. `observed` is the sum of the events' features.

    The first feature is 1, and the others are some inputs and then their squares.
    """
    precision = np.concatenate([[0.0], np.repeat(np.power(PRIOR_WIDTHS, -2), features.shape[1] // 2)])

    def cost(weights: Array) -> float:
        rates = exposure * np.exp(np.minimum(features @ weights, 50))
        return float(rates.sum() - observed @ weights + precision @ weights**2 / 2)

    weights = np.zeros(len(observed))
    weights[0] = np.log(observed[0] / (exposure * len(features)))
    for _ in range(NEWTON_STEPS):
        rates = exposure * np.exp(features @ weights)
        gradient = rates @ features - observed + precision * weights
        step = np.linalg.solve((features.T * rates) @ features + np.diag(precision), gradient)
        if step @ gradient < 1e-3:
            break
        present = cost(weights)
        while cost(weights - step) > present:
            step /= 2
        weights = weights - step
    return weights
