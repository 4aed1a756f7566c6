"""Value heads: how `size` network outputs stand for a return, and how they are trained."""

from typing import Annotated, Literal, NamedTuple

import torch
from annotated_types import Ge, Le
from torch import Tensor, nn

from rltrain.errors import UsageError
from rltrain.marks import RewardUnits, Shapes
from rltrain.marks.ranges import Finite, Positive, PositiveInt
from rltrain.networks import losses

MOST_OUTPUTS = 100_000


class Fit(NamedTuple):
    """Each field has one value per sample."""

    loss: Tensor
    error: Tensor  # Never negative: the sample's priority.
    overflow: Tensor | None = None  # The share of the target that a bounded support could not hold.


class Head(nn.Module):
    size: int
    compares_all_pairs = False  # Whether its loss takes `size` squared numbers for each sample.
    error_is_a_return = False  # Whether `Fit.error` is a difference of returns, and so has their units.

    def value(self, outputs: Tensor) -> Tensor:
        """The expected return: [..., size] to [...]."""
        return outputs.mean(-1)

    def fit(self, outputs: Tensor, next_outputs: Tensor, reward: Tensor, discount: Tensor) -> Fit:
        """Compare `outputs` [B, size] with the target `reward + discount * next_outputs`."""
        raise NotImplementedError

    def mix(self, outputs: Tensor, log_weights: Tensor) -> Tensor:
        """One set of outputs [B, size] whose value is the weighted mean of those of `outputs` [B, actions, size]."""
        return (log_weights.exp()[:, :, None] * outputs).sum(1)

    def returns(self, outputs: Tensor) -> Tensor:
        """Equally likely returns under `outputs` [B, size], for a histogram."""
        return outputs


class ScalarHead(Head):
    size = 1
    error_is_a_return = True

    def __init__(self, *, loss: Literal["huber", "mse"], huber_delta: Annotated[Positive, RewardUnits]) -> None:
        super().__init__()
        self.loss = loss
        self.huber_delta = huber_delta

    def fit(self, outputs: Tensor, next_outputs: Tensor, reward: Tensor, discount: Tensor) -> Fit:
        error = reward + discount * next_outputs[:, 0] - outputs[:, 0]
        return Fit(losses.huber(error, self.huber_delta) if self.loss == "huber" else error.square(), error.abs())


class CategoricalHead(Head):
    """Logits over evenly spaced returns."""

    def __init__(
        self,
        *,
        atoms: Annotated[int, Ge(2), Le(MOST_OUTPUTS), Shapes],
        v_min: Annotated[Finite, Shapes, RewardUnits],
        v_max: Annotated[Finite, Shapes, RewardUnits],
        targets: Literal["projected", "hl_gauss"],
        sigma: Positive,
    ) -> None:
        super().__init__()
        if v_min >= v_max:
            raise UsageError(f"agent.head.v_min ({v_min:g}) must be below agent.head.v_max ({v_max:g}).")
        self.size = atoms
        self.targets = targets
        self.compares_all_pairs = targets == "projected"
        self.sigma = sigma
        self.support = nn.Buffer(torch.linspace(v_min, v_max, atoms), persistent=False)

    def value(self, outputs: Tensor) -> Tensor:
        return (outputs.softmax(-1) * self.support).sum(-1)

    def fit(self, outputs: Tensor, next_outputs: Tensor, reward: Tensor, discount: Tensor) -> Fit:
        if self.targets == "hl_gauss":
            target = losses.gaussian_histogram(reward + discount * self.value(next_outputs), self.support, self.sigma)
            overflow = target[:, 0] + target[:, -1]  # Any mass here means that the normal was cut off.
        else:
            values = reward[:, None] + discount[:, None] * self.support
            probabilities = next_outputs.softmax(-1)
            target = losses.project(values, probabilities, self.support)
            overflow = (probabilities * ((values < self.support[0]) | (values > self.support[-1]))).sum(-1)
        loss = losses.kl_divergence(target, outputs)
        return Fit(loss, loss.abs(), overflow)

    def mix(self, outputs: Tensor, log_weights: Tensor) -> Tensor:
        return super().mix(outputs.softmax(-1), log_weights).clamp(min=1e-30).log()

    def returns(self, outputs: Tensor) -> Tensor:
        levels = torch.linspace(0.005, 0.995, 100, device=outputs.device).repeat(len(outputs), 1)
        return self.support[torch.searchsorted(outputs.softmax(-1).cumsum(-1), levels).clamp(max=self.size - 1)]


class QuantileHead(Head):
    """The returns at evenly spaced quantile levels."""

    compares_all_pairs = True

    def __init__(
        self, *, quantiles: Annotated[PositiveInt, Le(MOST_OUTPUTS), Shapes], kappa: Annotated[Positive, RewardUnits]
    ) -> None:
        super().__init__()
        self.size = quantiles
        self.kappa = kappa

    def fit(
        self, outputs: Tensor, next_outputs: Tensor, reward: Tensor, discount: Tensor, levels: Tensor | None = None
    ) -> Fit:
        loss = losses.quantile_huber(outputs, reward[:, None] + discount[:, None] * next_outputs, self.kappa, levels)
        return Fit(loss, loss / self.size)


class ImplicitHead(QuantileHead):
    """The returns at quantile levels that the network takes as inputs (Dabney et al., 2018, IQN)."""

    def __init__(
        self,
        *,
        quantiles: Annotated[PositiveInt, Le(MOST_OUTPUTS), Shapes],
        kappa: Annotated[Positive, RewardUnits],
        cosines: Annotated[PositiveInt, Le(MOST_OUTPUTS), Shapes],
    ) -> None:
        super().__init__(quantiles=quantiles, kappa=kappa)
        self.cosines = cosines
