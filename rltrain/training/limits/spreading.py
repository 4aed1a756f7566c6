"""Finding the steps that are to blame for a value that only an episode's end reveals.

A service level is told on the last day, when the agent no longer sees the shortages that lowered it. So the value is
fitted to the episode's sums of its other numbers, and each step is charged its part (Arjona-Medina et al., 2019).
The last step is charged what the fit leaves over.
"""

import math

import numpy as np

from rltrain.measures.limits import Limits
from rltrain.spaces import Spaces
from rltrain.types import Array, State, Step

MOST_NAMES = 16  # Of the numbers in `info`.
MOST_COLUMNS = 64  # Of observations, and of actions.
KEPT_EPISODES = 256
EPISODES_PER_CAUSE = 10
MOST_CAUSES = 8
SIGNIFICANT = 16.0  # An F statistic.
EXPLAINED = 0.98  # No cause is sought beyond this share of the variance.
LEAST_EXPLAINED = 0.5
LEAST_EXPLAINED_OF_A_FLAG = 0.9  # It seldom is a sum, and mostly shows in the last observation.


class Spreader:
    def __init__(self, limits: Limits, spaces: Spaces, lanes: int) -> None:
        actions = spaces.actions
        widths = [math.prod(leaf.shape) for leaf in spaces.observed]
        self._leaves = len(widths) if sum(widths) <= MOST_COLUMNS else 0
        options = [(choice, option) for choice, size in enumerate(actions.sizes) for option in range(size)]
        self._options = np.array(options[:MOST_COLUMNS], np.int64).reshape(-1, 2).T
        self._amounts = slice(len(actions.sizes), len(actions.sizes) + min(len(actions.low), MOST_COLUMNS))
        self._reach = 1.0 if actions.bounded else np.inf
        width = MOST_NAMES + 1 + self._options.shape[1] + 2 * min(len(actions.low), MOST_COLUMNS)
        width += sum(widths[: self._leaves])
        self._names: list[str] = []
        self._arrays = {
            "sums": np.zeros((lanes, width)),
            "paid": np.zeros((lanes, len(limits))),
            "episodes": np.zeros((KEPT_EPISODES, width + len(limits))),  # The sums of each, and its values.
            "weights": np.zeros((width, len(limits))),
            "constants": np.array([limit.bound for limit in limits]),
        }
        self._episodes = 0

    def shares(self, step: Step, lanes: Array, numbers: list[dict[str, float]], values: Array) -> Array:
        """Each step's part of the `values`, which are NaN until an episode ends."""
        own = self._arrays
        causes = self._causes(step, numbers)
        own["sums"][lanes] += causes
        shares = (causes[:, :, None] * own["weights"]).sum(1)
        for row in np.flatnonzero(step.ended):
            shares[row] = values[row] - own["constants"] - own["paid"][lanes[row]]
            own["episodes"][self._episodes % KEPT_EPISODES] = *own["sums"][lanes[row]], *values[row]
            self._episodes += 1
        own["paid"][lanes] += shares
        return shares

    def restart(self, lanes: Array | list[int]) -> None:
        self._arrays["sums"][lanes] = self._arrays["paid"][lanes] = 0

    def refit(self) -> None:
        """Where the latest episodes show no cause, an earlier fit stays."""
        own = self._arrays
        sums, values = np.split(own["episodes"][: self._episodes], [len(own["weights"])], axis=1)
        for column, target in enumerate(values.T):
            if (weights := sparse_fit(sums[~np.isnan(target)], target[~np.isnan(target)])) is not None:
                if np.ptp(lengths := sums[:, MOST_NAMES]) == 0:  # A constant charge would only add noise.
                    weights[MOST_NAMES] -= (sums * weights).sum(1).mean() / lengths[0]
                own["weights"][:, column] = weights
                own["constants"][column] = np.nanmean(target - (sums * weights).sum(1))

    def state_dict(self) -> State:
        return {"names": self._names, "count": self._episodes, "arrays": self._arrays}

    def load_state_dict(self, state: State) -> None:
        self._names = list(state["names"])
        self._episodes = state["count"]
        self._arrays = {name: np.array(array) for name, array in state["arrays"].items()}

    def _causes(self, step: Step, numbers: list[dict[str, float]]) -> Array:
        told = np.zeros((len(numbers), MOST_NAMES + 1))
        for row, own in enumerate(numbers):
            if not step.ended[row] and len(self._names) < MOST_NAMES:  # What only the end tells is no cause.
                self._names += [name for name in own if name not in self._names][: MOST_NAMES - len(self._names)]
            told[row, : len(self._names)] = [own.get(name, 0.0) for name in self._names]
        told[:, -1] = 1
        amounts = step.action[:, self._amounts].clip(-self._reach, self._reach)
        seen = [leaf.reshape(len(leaf), -1) for leaf in step.next_obs.leaves[: self._leaves]]
        chosen = step.action[:, self._options[0]] == self._options[1]
        causes = np.concatenate([told, chosen, amounts, amounts**2, *seen], axis=1)
        return causes if step.idle is None else causes * ~step.idle[:, None]


def sparse_fit(columns: Array, target: Array) -> Array | None:
    """A weight for each column, of which few are not 0, by forward selection. None if they explain too little."""
    if len(target) < 2 * EPISODES_PER_CAUSE or np.ptp(target) == 0:
        return None
    spread = np.where(np.ptp(columns, axis=0) > 0, columns.std(0), np.inf)
    standard = (columns - columns.mean(0)) / spread
    goal = (target - target.mean()) / target.std()
    unused, residual = standard, goal
    picked: list[int] = []
    while len(picked) < min(MOST_CAUSES, len(goal) // EPISODES_PER_CAUSE) and residual.var() > 1 - EXPLAINED:
        lengths = (unused**2).sum(0)
        gains = (residual @ unused) ** 2 / np.where(lengths > 1e-6, lengths, np.inf)
        best = int(np.argmax(gains >= gains.max() * (1 - 1e-9)))
        if gains[best] * (len(goal) - len(picked) - 2) <= SIGNIFICANT * (residual @ residual - gains[best]):
            break
        picked.append(best)
        direction = unused[:, best] / np.sqrt(lengths[best])
        residual = residual - direction * (direction @ residual)
        unused = unused - np.outer(direction, direction @ unused)
    if 1 - residual.var() < (LEAST_EXPLAINED if len(np.unique(target)) > 2 else LEAST_EXPLAINED_OF_A_FLAG):
        return None
    weights = np.zeros(columns.shape[1])
    weights[picked] = np.linalg.lstsq(standard[:, picked], goal, rcond=None)[0] * target.std() / spread[picked]
    return weights
