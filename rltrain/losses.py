"""Losses and their targets, as pure functions of tensors. B is the batch size and N the number of atoms."""

import math

import torch
from torch import Tensor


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


def quantile_huber(quantiles: Tensor, targets: Tensor, kappa: float) -> Tensor:
    """Quantile regression of `quantiles` [B, N] on samples `targets` [B, N]. Gives [B].

    Dabney et al. (2018), equation 10, summed over quantiles and averaged over targets.
    """
    count = quantiles.shape[-1]
    levels = (torch.arange(count, device=quantiles.device) + 0.5) / count
    error = targets[:, :, None] - quantiles[:, None, :]
    return (torch.where(error < 0, 1 - levels, levels) * huber(error, kappa) / kappa).sum(2).mean(1)


def clipped_surrogate(ratio: Tensor, advantage: Tensor, clip: Tensor) -> Tensor:
    """The negative of PPO's objective, for [B] inputs. Schulman et al. (2017), equation 7."""
    return -torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)


def clipped_value_error(value: Tensor, old_value: Tensor, target: Tensor, clip: float | None) -> Tensor:
    """The squared error, for [B] inputs. With `clip`, moving further than that from `old_value` gains nothing."""
    error = (value - target).square()
    if clip is None:
        return error
    return torch.maximum(error, (old_value + (value - old_value).clamp(-clip, clip) - target).square())
