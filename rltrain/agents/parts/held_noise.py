"""Weight noise for acting that lasts longer than a step."""

import numpy as np
import torch
from torch import Tensor, nn

from rltrain.networks.layers import NoisyLinear
from rltrain.types import Array


class HeldNoise(nn.Module):
    """Each env keeps a draw of its own for `hold` steps.

    Where actions are nearly equal in value, fresh noise only dithers among them. Held noise repeats one, which finds
    rewards that need the same action many times in a row (Plappert et al., 2018, hold theirs for an episode).
    """

    training_only = True

    def __init__(self, size: int, hold: int) -> None:
        super().__init__()
        self.size = size
        self.hold = hold
        self._noise = np.zeros((0, size), np.float32)
        self._uses_left = 0

    def take(self, rng: np.random.Generator, envs: int) -> Array:
        """The noise for one step, as [envs, size]."""
        if self._uses_left == 0:
            self._noise = NoisyLinear.draw(rng, envs, self.size)
            self._uses_left = self.hold
        self._uses_left -= 1
        return self._noise

    def get_extra_state(self) -> Tensor:
        """The uses left, then the noise."""
        return torch.tensor(np.append(np.float64(self._uses_left), self._noise))

    def set_extra_state(self, state: Tensor) -> None:
        self._noise = state[1:].float().numpy().reshape(-1, self.size)
        self._uses_left = int(state[0])
