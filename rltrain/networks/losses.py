"""Losses and their targets, as pure functions of tensors. B is the batch size and N the number of atoms."""

import math

import torch
from torch import Tensor

ILLEGAL = -1e9  # The logit of a masked action: finite, so that its zero probability times its log is zero.
LEAST_CLONED_STD = 0.1  # The clone of a deterministic rule must still explore.
STD_WEIGHT = 0.01  # Small, so that the layers that the standard deviation shares with the mean serve the mean.


def huber(error: Tensor, delta: float) -> Tensor:
    """Half the square within `delta` of zero, linear beyond. Any shape."""
    inner = error.abs().clamp(max=delta)
    return inner * (error.abs() - 0.5 * inner)


def project(values: Tensor, probabilities: Tensor, atoms: Tensor) -> Tensor:
    """Share the mass at each of `values` [B, N] between its two nearest `atoms` [N]. Gives [B, N].

    Bellemare, Dabney and Munos (2017), equation 7.
    """
    position = ((values - atoms[0]) / (atoms[-1] - atoms[0])).clamp(0, 1) * (len(atoms) - 1)
    below = position.floor().clamp(max=len(atoms) - 2)
    upward = probabilities * (position - below)
    lower_shares = torch.zeros_like(probabilities).scatter_add(1, below.long(), probabilities - upward)
    return lower_shares.scatter_add(1, below.long() + 1, upward)


def gaussian_histogram(mean: Tensor, atoms: Tensor, sigma_bins: float) -> Tensor:
    """The mass of a normal around each `mean` [B] in the bins centred on `atoms` [N]. Gives [B, N].

    HL-Gauss: Imani and White (2018); Farebrother et al. (2024).
    """
    position = ((mean - atoms[0]) / (atoms[-1] - atoms[0])).clamp(0, 1) * (len(atoms) - 1)
    edges = torch.arange(len(atoms) + 1, device=atoms.device) - 0.5
    cdf = torch.erf((edges - position[:, None]) / (math.sqrt(2) * sigma_bins))
    return (cdf[:, 1:] - cdf[:, :-1]).clamp(min=0) / (cdf[:, -1:] - cdf[:, :1])


def kl_divergence(target: Tensor, logits: Tensor) -> Tensor:
    """KL(target || softmax(logits)) for [B, N] inputs: the cross-entropy less a constant. Gives [B]."""
    return (target * (target.clamp(min=1e-12).log() - logits.log_softmax(-1))).sum(-1)


def even_levels(count: int, device: torch.device) -> Tensor:
    """The midpoints of `count` equal parts of [0, 1]."""
    return (torch.arange(count, device=device) + 0.5) / count


def quantile_huber(quantiles: Tensor, targets: Tensor, kappa: float, levels: Tensor | None = None) -> Tensor:
    """Quantile regression of `quantiles` [B, N], at even or given `levels`, on samples `targets` [B, M]. Gives [B].

    Dabney et al. (2018), equation 10, summed over quantiles and averaged over targets.
    """
    levels = even_levels(quantiles.shape[-1], quantiles.device) if levels is None else levels[:, None]
    error = targets[:, :, None] - quantiles[:, None, :]
    return (torch.where(error < 0, 1 - levels, levels) * huber(error, kappa) / kappa).sum(2).mean(1)


def truncated_mixture(quantiles: Tensor, dropped: int) -> Tensor:
    """All critics' `quantiles` [critics, B, N] together, less the `dropped` highest for each critic. Gives [B, M].

    Kuznetsov et al. (2020), equations 10 and 11.
    """
    critics, _, count = quantiles.shape
    return quantiles.transpose(0, 1).flatten(1).sort(-1).values[:, : critics * (count - dropped)]


def soft_log_policy(values: Tensor, mask: Tensor | None, temperature: float) -> Tensor:
    """The logarithm of softmax(values / temperature) over the legal actions, for [B, actions] inputs."""
    logits = values / temperature
    return (logits if mask is None else torch.where(mask, logits, ILLEGAL)).log_softmax(-1)


def expectile(error: Tensor, level: float) -> Tensor:
    """A squared error that counts `level` above zero and 1 - `level` below. Kostrikov et al. (2022), equation 5."""
    return torch.where(error > 0, level, 1 - level) * error.square()


def amount_error(mean: Tensor, log_std: Tensor | None, amounts: Tensor) -> Tensor:
    """Half the squared distance of `mean` from logged `amounts`, both [B, elements]. Gives [B].

    The likelihood would let the policy ignore the states that it fits worst, by widening its normal there. So it
    trains only `log_std`, through a term whose value is 0.
    """
    squares = (mean - amounts).square()
    if log_std is None:
        return 0.5 * squares.sum(-1)
    surprise = log_std + 0.5 * (squares.detach() + LEAST_CLONED_STD**2) * (-2 * log_std).exp()
    return (0.5 * squares + STD_WEIGHT * (surprise - surprise.detach())).sum(-1)


def clipped_surrogate(ratio: Tensor, advantage: Tensor, clip: Tensor) -> Tensor:
    """The negative of PPO's objective, for [B] inputs. Schulman et al. (2017), equation 7."""
    return -torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)


def clipped_value_error(value: Tensor, old_value: Tensor, target: Tensor, clip: float | None) -> Tensor:
    """The squared error, for [B] inputs. With `clip`, moving further than that from `old_value` gains nothing."""
    error = (value - target).square()
    if clip is None:
        return error
    return torch.maximum(error, (old_value + (value - old_value).clamp(-clip, clip) - target).square())
