"""Action distributions. Each reads `size` network outputs, and samples from noise that it is given."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from rltrain.errors import UsageError
from rltrain.networks.losses import ILLEGAL, amount_error
from rltrain.types import Array

LEAST_ORDERED = 8
CURVE_GAIN = 8.0  # Adam moves every weight about as fast, and a narrow bell needs large ones.
LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)


class Choices(nn.Module):
    """Independent categorical distributions, one for each element of the action."""

    def __init__(self, sizes: tuple[int, ...], ordered: bool = False, pick: int | None = None) -> None:
        """If `ordered`, more outputs add smooth curves to a large choice's logits, so neighbours share evidence.

        The choice `pick` takes an element of a set. It has as many options as the outputs leave over for it.
        """
        super().__init__()
        self.sizes = sizes
        self.pick = pick
        self.size = sum(sizes)
        curves = torch.block_diag(*map(_curves, sizes)) if ordered and pick is None else torch.zeros(0)
        self.curves = nn.Buffer(curves, persistent=False) if len(curves) else None
        self.size += len(curves)

    def noise(self, rng: np.random.Generator, count: int) -> Array:
        return rng.gumbel(size=(count, len(self.sizes), max(self.sizes)))

    def mode(self, outputs: Tensor, mask: Tensor | None) -> Tensor:
        if self.pick is None or mask is None:
            return self._logits(outputs, mask).argmax(-1)
        parts = torch.where(mask, outputs, ILLEGAL).split(self._sizes_in(outputs), -1)  # For an export, at any size.
        return torch.stack([part.argmax(-1) for part in parts], 1)

    def sample(self, outputs: Tensor, mask: Tensor | None, noise: Tensor) -> Tensor:
        return (self._logits(outputs, mask) + noise).argmax(-1)

    def probabilities(self, outputs: Tensor, mask: Tensor | None) -> Tensor:
        padded = self._logits(outputs, mask).softmax(-1)
        return torch.cat([padded[:, choice, :size] for choice, size in enumerate(self._sizes_in(outputs))], -1)

    def entropy(self, outputs: Tensor, mask: Tensor | None) -> Tensor:
        return _entropy(self._logits(outputs, mask).log_softmax(-1))

    def greatest_entropy(self, mask: Tensor | None) -> Tensor | float:
        """That of a uniform choice among the legal options."""
        if mask is None:
            return sum(map(math.log, self.sizes))
        counts = torch.stack([legal.sum(-1) for legal in mask.float().split(list(self.sizes), -1)])
        return counts.clamp(min=1).log().sum(0).mean()  # A buffer's empty rows have no legal option.

    def log_prob_and_entropy(self, outputs: Tensor, mask: Tensor | None, action: Tensor) -> tuple[Tensor, Tensor]:
        log_probs = self._logits(outputs, mask).log_softmax(-1)
        taken = action[..., None] == torch.arange(max(self.sizes), device=action.device)
        return (log_probs * taken).sum((1, 2)), _entropy(log_probs)

    def disagreement(self, outputs: Tensor, mask: Tensor | None, action: Tensor) -> Tensor:
        """What cloning minimizes, for each row."""
        return -self.log_prob_and_entropy(outputs, mask, action)[0]

    def _logits(self, outputs: Tensor, mask: Tensor | None) -> Tensor:
        """[B, elements, choices], padded with illegal choices."""
        if self.curves is not None:
            own, shared = outputs.split([sum(self.sizes), len(self.curves)], -1)
            outputs = own + shared @ self.curves
        if mask is not None:
            outputs = torch.where(mask, outputs, ILLEGAL)
        sizes = self._sizes_in(outputs)
        widest = max(sizes)
        if min(sizes) == widest:
            return outputs.unflatten(-1, (len(sizes), widest))
        parts = outputs.split(sizes, -1)
        return torch.stack([nn.functional.pad(x, (0, widest - x.shape[-1]), value=ILLEGAL) for x in parts], 1)

    def _sizes_in(self, outputs: Tensor) -> list[int]:
        sizes = list(self.sizes)
        if self.pick is not None:
            sizes[self.pick] += outputs.shape[-1] - self.size
        return sizes


def _curves(size: int) -> Tensor:
    """[curves, options]: the first Legendre polynomials, of which two make a bell around any option."""
    if size < LEAST_ORDERED:
        return torch.zeros(0, size)
    values = np.polynomial.legendre.legvander(np.linspace(-1, 1, size), 2).T[1:]
    return torch.tensor(CURVE_GAIN * values, dtype=torch.float32)


def _entropy(log_probs: Tensor) -> Tensor:
    """Of all choices together: [B, elements, options] to [B]."""
    return -(log_probs.exp() * log_probs).sum((1, 2))


class Gaussian(nn.Module):
    """A diagonal normal whose standard deviation is the same in every state. Samples are clipped only for the env."""

    def __init__(self, dimensions: int, initial_std: float) -> None:
        super().__init__()
        self.size = dimensions
        self.log_std = nn.Parameter(torch.full((dimensions,), math.log(initial_std)))

    def noise(self, rng: np.random.Generator, count: int) -> Array:
        return rng.standard_normal((count, self.size), np.float32)

    def mode(self, outputs: Tensor, mask: Tensor | None) -> Tensor:
        return outputs

    def sample(self, outputs: Tensor, mask: Tensor | None, noise: Tensor) -> Tensor:
        return outputs + self.log_std.exp() * noise

    def log_prob_and_entropy(self, outputs: Tensor, mask: Tensor | None, action: Tensor) -> tuple[Tensor, Tensor]:
        deviation = (action - outputs) * (-self.log_std).exp()
        log_prob = -(0.5 * deviation.square() + self.log_std + LOG_SQRT_2PI).sum(-1)
        return log_prob, (self.log_std + 0.5 + LOG_SQRT_2PI).sum().expand_as(log_prob)

    def disagreement(self, outputs: Tensor, mask: Tensor | None, action: Tensor) -> Tensor:
        return amount_error(outputs, self.log_std, action)


class Product(nn.Module):
    """Choices and amounts that are independent of each other, given the state. The choices come first in a row."""

    def __init__(self, choices: Choices, amounts: Gaussian) -> None:
        super().__init__()
        self.choices = choices
        self.amounts = amounts
        self.size = choices.size + amounts.size

    def split(self, outputs: Tensor) -> tuple[Tensor, ...]:
        """Into the logits and the means."""
        return tuple(outputs.split([outputs.shape[-1] - self.amounts.size, self.amounts.size], -1))

    def noise(self, rng: np.random.Generator, count: int) -> tuple[Array, Array]:
        return self.choices.noise(rng, count), self.amounts.noise(rng, count)

    def mode(self, outputs: Tensor, mask: Tensor | None) -> Tensor:
        logits, means = self.split(outputs)
        return torch.cat([self.choices.mode(logits, mask).float(), self.amounts.mode(means, None)], -1)

    def sample(self, outputs: Tensor, mask: Tensor | None, noise: Any) -> Tensor:
        logits, means = self.split(outputs)
        chosen = self.choices.sample(logits, mask, noise[0])
        return torch.cat([chosen.float(), self.amounts.sample(means, None, noise[1])], -1)

    def log_prob_and_entropy(self, outputs: Tensor, mask: Tensor | None, action: Tensor) -> tuple[Tensor, Tensor]:
        logits, means = self.split(outputs)
        chosen, amounts = action.split([len(self.choices.sizes), self.amounts.size], -1)
        choice_log_prob, choice_entropy = self.choices.log_prob_and_entropy(logits, mask, chosen)
        amount_log_prob, amount_entropy = self.amounts.log_prob_and_entropy(means, None, amounts)
        return choice_log_prob + amount_log_prob, choice_entropy + amount_entropy

    def disagreement(self, outputs: Tensor, mask: Tensor | None, action: Tensor) -> Tensor:
        logits, means = self.split(outputs)
        chosen, amounts = action.split([len(self.choices.sizes), self.amounts.size], -1)
        return self.choices.disagreement(logits, mask, chosen) + self.amounts.disagreement(means, None, amounts)


class SquashedGaussian(nn.Module):
    """The tanh of a diagonal normal (Haarnoja et al., 2018, appendix C). A sigmoid bounds its standard deviation."""

    def __init__(
        self, dimensions: int, *, state_dependent: bool, initial: float, least: float, greatest: float
    ) -> None:
        super().__init__()
        if not least < initial < greatest:
            raise UsageError(
                f"agent.initial_std ({initial:g}) must lie between agent.min_std ({least:g}) "
                f"and agent.max_std ({greatest:g})."
            )
        self.dimensions = dimensions
        self.size = dimensions * (2 if state_dependent else 1)
        self.spread = None if state_dependent else nn.Parameter(torch.zeros(dimensions))
        self.least = math.log(least)
        self.span = math.log(greatest / least)
        self.shift = math.log(math.log(initial / least) / math.log(greatest / initial))

    def mode(self, outputs: Tensor) -> Tensor:
        return outputs[:, : self.dimensions].tanh()

    def log_std(self, outputs: Tensor) -> Tensor:
        spread = outputs[:, self.dimensions :] if self.spread is None else self.spread
        return self.least + self.span * (spread + self.shift).sigmoid()

    def sample(self, outputs: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """A differentiable action and its log density."""
        log_std = self.log_std(outputs)
        unsquashed = outputs[:, : self.dimensions] + log_std.exp() * noise
        log_slope = 2 * (math.log(2) - unsquashed - softplus(-2 * unsquashed))  # log(1 - tanh^2), without underflow.
        return unsquashed.tanh(), -(0.5 * noise.square() + log_std + LOG_SQRT_2PI + log_slope).sum(-1)
