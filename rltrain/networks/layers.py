"""Layers that torch lacks, or lacks in a form that takes its noise and state as inputs."""

import contextlib
import math
from collections.abc import Iterator
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from rltrain.networks.losses import even_levels
from rltrain.types import Array


class NoisyLinear(nn.Linear):
    """Factorised Gaussian noise on the weights (Fortunato et al., 2018). Without noise it uses their means.

    `noise` is the whole network's vector from `draw`; this layer reads its own part, from `offset`. A matrix
    gives each row of the input a vector of its own.
    """

    def __init__(self, inputs: int, outputs: int, sigma: float, offset: int) -> None:
        super().__init__(inputs, outputs)
        self.offset = offset
        self.weight_sigma = nn.Parameter(torch.full((outputs, inputs), sigma / inputs**0.5))
        self.bias_sigma = nn.Parameter(torch.full((outputs,), sigma / inputs**0.5))

    @staticmethod
    def draw(rng: np.random.Generator, *shape: int) -> Array:
        normal = rng.standard_normal(shape, np.float32)
        return np.copysign(np.sqrt(np.abs(normal)), normal)

    def forward(self, x: Tensor, noise: Tensor | None = None) -> Tensor:
        if noise is None:
            return super().forward(x)
        own = noise[..., self.offset : self.offset + self.in_features + self.out_features]
        into, out_of = own.split([self.in_features, self.out_features], -1)
        if noise.dim() > 1:  # The same sum, without a weight matrix for each row.
            return super().forward(x) + out_of * linear(x * into, self.weight_sigma, self.bias_sigma)
        weight = self.weight + self.weight_sigma * out_of[:, None] * into
        return linear(x, weight, self.bias + self.bias_sigma * out_of)


def apply(layer: nn.Module, x: Tensor, noise: Tensor | None) -> Tensor:
    """A linear layer that may be noisy."""
    return layer(x, noise) if isinstance(layer, NoisyLinear) else layer(x)


class BatchNorm(nn.Module):
    """It uses its running statistics, except within `batch_statistics`. Passes with gradients update them there."""

    RATE = 0.01
    EPSILON = 1e-3
    PLAIN_PASSES = 100_000  # Before renormalization, the running statistics must have settled.

    def __init__(self, width: int, renormalizes: bool = False) -> None:
        """Renormalization corrects a batch's statistics toward the running ones (Ioffe, 2017, algorithm 1)."""
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))
        self.bias = nn.Parameter(torch.zeros(width))
        self.mean = nn.Buffer(torch.zeros(width))
        self.variance = nn.Buffer(torch.ones(width))
        self.passes = nn.Buffer(torch.zeros(1)) if renormalizes else None
        self.measuring = False

    def forward(self, x: Tensor) -> Tensor:
        mean = x.mean(0) if self.measuring else self.mean
        variance = (x - mean).square().mean(0) if self.measuring else self.variance
        weight: Tensor = self.weight
        bias: Tensor = self.bias
        if self.measuring and self.passes is not None:
            room = (self.passes >= self.PLAIN_PASSES).float()
            factor = (self.variance + self.EPSILON).rsqrt()
            r = ((variance.detach() + self.EPSILON).sqrt() * factor).clamp(1 / 3, 3)
            d = ((mean.detach() - self.mean) * factor).clamp(-5, 5)
            weight, bias = weight * (1 + room * (r - 1)), bias + weight * (room * d)
        if self.measuring and torch.is_grad_enabled():
            if self.passes is not None:
                self.passes.add_(1)
            self.mean.add_(self.RATE * (mean.detach() - self.mean))
            self.variance.add_(self.RATE * (variance.detach() - self.variance))
        return (x - mean) * (weight * (variance + self.EPSILON).rsqrt()) + bias


@contextlib.contextmanager
def batch_statistics(network: nn.Module) -> Iterator[None]:
    norms = [layer for layer in network.modules() if isinstance(layer, BatchNorm)]
    for norm in norms:
        norm.measuring = True
    try:
        yield
    finally:
        for norm in norms:
            norm.measuring = False


class ResidualBlock(nn.Module):
    """Lee et al. (2025), SimBa, equation 6: normalize, widen, narrow again, and add the result to the input."""

    def __init__(self, norm: nn.Module, widen: nn.Linear, activation: nn.Module, narrow: nn.Linear) -> None:
        super().__init__()
        self.norm = norm
        self.widen = widen
        self.activation = activation
        self.narrow = narrow

    def forward(self, x: Tensor, noise: Tensor | None) -> Tensor:
        return x + apply(self.narrow, self.activation(apply(self.widen, self.norm(x), noise)), noise)


class LevelEmbedding(nn.Module):
    """Multiplies a state's features by a code of each quantile level (Dabney et al., 2018, IQN, equation 4).

    One hidden layer follows, so that the two can interact further.
    """

    def __init__(self, width: int, count: int, cosines: int) -> None:
        super().__init__()
        self.count = count
        self.frequencies = nn.Buffer(math.pi * torch.arange(cosines), persistent=False)
        self.code = nn.Linear(cosines, width)
        self.hidden = nn.Linear(width, width)

    def forward(self, x: Tensor, levels: Tensor | None) -> Tensor:
        """[B, width] to [B, count, width]. With no `levels` [B, count], they are evenly spaced."""
        levels = even_levels(self.count, x.device)[None] if levels is None else levels
        code = self.code((levels[:, :, None] * self.frequencies).cos()).relu()
        return self.hidden(x[:, None] * code).relu()


class Memory(nn.Module):
    """An LSTM or a GRU with torch's equations, whose state is one vector that can be replaced at any step."""

    def __init__(self, kind: Literal["lstm", "gru"], inputs: int, width: int) -> None:
        super().__init__()
        self.kind = kind
        self.width = width
        self.state_size = width * (2 if kind == "lstm" else 1)
        gates = width * (4 if kind == "lstm" else 3)
        self.input = nn.Linear(inputs, gates)
        self.recurrent = nn.Linear(width, gates)

    def forward(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """One step: the output and the next state."""
        parts = self._cell(self.input(x), state.split(self.width, -1))
        return parts[0], torch.cat(parts, -1)

    def unroll(self, x: Tensor, stored: Tensor, restart: Tensor, burn_in: int = 0) -> Tensor:
        """The outputs for `x` [T, B, inputs]. The state is `stored` [T, B, state] at first, and where `restart` is.

        No gradient flows into the first `burn_in` steps through the state.
        """
        state = stored[0].split(self.width, -1)
        outputs = []
        for t, gates in enumerate(self.input(x)):
            if t == burn_in:
                state = tuple(part.detach() for part in state)
            pairs = zip(stored[t].split(self.width, -1), state, strict=True)
            state = self._cell(gates, tuple(torch.where(restart[t, :, None], new, old) for new, old in pairs))
            outputs.append(state[0])
        return torch.stack(outputs)

    def _cell(self, gates: Tensor, state: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        if self.kind == "lstm":
            write, keep, candidate, read = (gates + self.recurrent(state[0])).chunk(4, -1)
            cell = keep.sigmoid() * state[1] + write.sigmoid() * candidate.tanh()
            return read.sigmoid() * cell.tanh(), cell
        new = gates.chunk(3, -1)
        old = self.recurrent(state[0]).chunk(3, -1)
        reset = (new[0] + old[0]).sigmoid()
        keep = (new[1] + old[1]).sigmoid()
        return ((1 - keep) * (new[2] + reset * old[2]).tanh() + keep * state[0],)
