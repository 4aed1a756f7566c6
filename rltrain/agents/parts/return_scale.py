"""Units for returns that make one value support, temperature and learning rate fit any env."""

import numpy as np
import torch
from torch import Tensor, nn

from rltrain.system.jit import jit
from rltrain.types import Array

REACH = 4.0  # The size of the greatest return so far, once scaled. A support of ±5 leaves it room to grow.
OUTLIER = 2.0  # An episode counts as at most this many times the size of the second greatest.
FREAK = 1e5  # A reward of this many times the size of any other does not set the scale, until it comes again.
HORIZONS = 5.0  # An episode that lasts longer than this many times 1 / (1 - gamma) counts as several.
LONGEST_STRETCH = 10_000
SETTLING = 7  # Each step moves the factor this power of the learning rate's remaining share of the way to its aim.


class ReturnScale(nn.Module):
    """Rewards are multiplied by a `factor`, which follows the greatest discounted sum of rewards in any episode.

    They are never shifted. A critic that knows nothing then predicts what the end of an episode is worth, and agents
    that must stay alive learn far better from that start than from the middle of the range.

    Buffers store raw rewards and each sample is scaled afresh, so old and new steps always share one scale. There is
    no constant in the env's units here: multiplying rewards by a power of two changes no scaled reward.

    A reward is *sudden* by as much as it exceeds the discounted sum before it. The most sudden one is never forgotten,
    so a rare loss keeps its full weight.

    A new factor makes all the critic's values wrong until it has learned them again. So as the learning rate decays
    the factor follows ever more slowly, and in the last fifth of a linear decay it all but stands still.
    """

    training_only = True

    def __init__(self, gamma: float) -> None:
        super().__init__()
        self._gamma = gamma
        self._stretch = min(HORIZONS / max(1 - gamma, 1e-9), LONGEST_STRETCH)
        self._sizes = np.zeros(4)  # The two greatest among finished episodes, and then among sudden rewards.
        self._lanes = np.zeros((3, 0))  # Each env's discounted sum, its greatest size, and the steps in it.
        self._factor = 0.0  # Until a reward is not 0.
        self._least = 0.0  # The size of returns that are learned from but not played, which never fades.

    @property
    def factor(self) -> float:
        return self._factor or 1.0

    def see(
        self, reward: Array, terminated: Array, ended: Array, lr_share: float = 1.0, lanes: Array | None = None
    ) -> None:
        """With actors, the lanes are those of whichever actor sent the step. Their sums still have the right size."""
        if lanes is not None:
            if (lacking := lanes[-1] + 1 - self._lanes.shape[1]) > 0:
                self._lanes = np.pad(self._lanes, [(0, 0), (0, lacking)])
            own = self._lanes.take(lanes, 1)
            _add(self._sizes, own, reward, terminated, ended, self._gamma, self._stretch)
            self._lanes[:, lanes] = own
        else:
            if self._lanes.shape[1] != len(reward):
                self._lanes = np.zeros((3, len(reward)))
            _add(self._sizes, self._lanes, reward, terminated, ended, self._gamma, self._stretch)
        if aim := _factor(self._sizes, self._lanes[1], self._least):
            rate = len(reward) * lr_share**SETTLING
            self._factor = self._factor * (aim / self._factor) ** rate if self._factor and rate < 1 else aim

    def expect(self, size: float) -> None:
        """Leave room for returns of this size. It is not saved, so say it at each start, before any state is loaded."""
        self._least = max(self._least, size)
        self._factor = _factor(self._sizes, self._lanes[1], self._least)

    def expect_episodes(self, reward: Array, terminated: Array, ended: Array) -> None:
        """The same, for the returns of these consecutive steps."""
        sizes = np.zeros(4)
        _add_in_turn(sizes, reward, terminated, ended, self._gamma, self._stretch)
        if factor := _factor(sizes, np.zeros(0), 0.0):
            self.expect(REACH / factor)

    def fade(self, kept: float) -> None:
        """Shrink the sizes of finished episodes, so that smaller returns can take over the scale."""
        self._sizes[:2] *= kept

    def rewards(self, reward: Array) -> Array:
        scaled = np.empty(reward.shape, np.float32)
        _scale(reward.ravel(), self.factor, self._sizes, self._least, scaled.ravel())
        return scaled

    def get_extra_state(self) -> Tensor:
        return torch.tensor(np.concatenate([[self._factor], self._sizes, self._lanes.ravel()]))

    def set_extra_state(self, state: Tensor) -> None:
        self._factor = float(state[0])
        self._sizes = state[1:5].numpy().copy()
        self._lanes = state[5:].numpy().copy().reshape(3, (len(state) - 5) // 3)


@jit
def _scale(rewards: Array, factor: float, sizes: Array, least: float, scaled: Array) -> None:
    limit = REACH * max(REACH, factor * max(_largest_reward(sizes), least))
    for i in range(len(rewards)):
        scaled[i] = min(max(rewards[i] * factor, -limit), limit)


@jit
def _largest_reward(sizes: Array) -> float:
    return sizes[3] if sizes[2] > FREAK * sizes[3] > 0 else sizes[2]


@jit
def _add(
    sizes: Array, lanes: Array, reward: Array, terminated: Array, ended: Array, gamma: float, stretch: float
) -> None:
    for lane in range(len(reward)):
        sudden = abs(reward[lane]) - gamma * abs(lanes[0, lane])
        sizes[3] = max(sizes[3], min(sizes[2], sudden))
        sizes[2] = max(sizes[2], sudden)
        total = gamma * lanes[0, lane] + reward[lane]
        steps = lanes[2, lane] + 1
        if ended[lane] and not terminated[lane] and gamma < 1:  # Values look past a time limit, at more of the same.
            total /= 1 - gamma**steps
        size = max(lanes[1, lane], abs(total))
        if ended[lane] or steps >= stretch:
            sizes[1] = max(sizes[1], min(sizes[0], size))
            sizes[0] = max(sizes[0], size)
            total = size = steps = 0.0
        lanes[0, lane] = total
        lanes[1, lane] = size
        lanes[2, lane] = steps


@jit
def _add_in_turn(sizes: Array, reward: Array, terminated: Array, ended: Array, gamma: float, stretch: float) -> None:
    lane = np.zeros((3, 1))
    for t in range(len(reward)):
        _add(sizes, lane, reward[t : t + 1], terminated[t : t + 1], ended[t : t + 1], gamma, stretch)


@jit
def _factor(finished: Array, in_progress: Array, least: float) -> float:
    greatest = finished[0]
    second = finished[1]
    for size in in_progress:
        second = max(second, min(greatest, size))
        greatest = max(greatest, size)
    size = max(min(greatest, OUTLIER * second) if second > 0 else greatest, _largest_reward(finished), least)
    return REACH / size if size > 0 else 0.0
