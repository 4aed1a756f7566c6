import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import tensor
from torch.testing import assert_close

from rltrain.networks import losses

ATOMS = tensor([-1.0, 0.0, 1.0])


def test_huber_is_square_then_linear():
    error = tensor([0.5, -3.0, 2.0], requires_grad=True)
    loss = losses.huber(error, delta=2.0)
    assert_close(loss, tensor([0.125, 4.0, 2.0]))
    assert_close(torch.autograd.grad(loss.sum(), error)[0], tensor([0.5, -2.0, 2.0]))


def test_projection_keeps_mass_on_atoms_between_them_and_past_the_edges():
    values = tensor([[-1.0, 0.0, 1.0], [-0.75, 0.5, 0.5], [-9.0, 7.0, 1.0]])
    probabilities = tensor([[0.2, 0.3, 0.5]] * 3)
    expected = tensor([[0.2, 0.3, 0.5], [0.15, 0.45, 0.4], [0.2, 0.0, 0.8]])
    assert_close(losses.project(values, probabilities, ATOMS), expected)


@given(st.floats(-50, 50), st.floats(0, 1), st.integers(2, 51))
def test_projection_keeps_the_mass_and_the_clipped_mean(reward, discount, count):
    atoms, probabilities = torch.linspace(-10, 7, count), torch.linspace(0, 2, count).softmax(0)[None]
    values = reward + discount * atoms[None]
    target = losses.project(values, probabilities, atoms)
    assert target.min() >= 0
    assert target.sum().item() == pytest.approx(1, abs=1e-5)
    assert (target @ atoms).item() == pytest.approx((probabilities * values.clamp(-10, 7)).sum().item(), abs=1e-4)


def test_gaussian_histogram_is_the_normal_mass_in_each_bin():
    def cdf(x):
        return (1 + math.erf((x - 0.25) / 0.5 / math.sqrt(2))) / 2

    expected = tensor([cdf(atom + 0.5) - cdf(atom - 0.5) for atom in (-1, 0, 1)]) / (cdf(1.5) - cdf(-1.5))
    histograms = losses.gaussian_histogram(tensor([0.25, 1.0, 1e9]), ATOMS, sigma_bins=0.5)
    assert_close(histograms[0], expected)
    assert_close(histograms[2], histograms[1])


def test_kl_divergence_takes_logits_and_allows_empty_atoms():
    logits = tensor([[0.25, 0.25, 0.5]]).log() + 7
    assert_close(losses.kl_divergence(tensor([[0.5, 0.0, 0.5]]), logits), tensor([0.5 * math.log(2)]))


def test_quantile_huber_weights_each_side_by_the_level():
    # Level 1/4 at 0 has errors 0.5 and 4; level 3/4 at 2 has errors -1.5 and 2.
    expected = (0.25 * 0.125 + 0.25 * 3.5 + 0.25 * 1.0 + 0.75 * 1.5) / 2
    assert_close(losses.quantile_huber(tensor([[0.0, 2.0]]), tensor([[0.5, 4.0]]), kappa=1.0), tensor([expected]))


def test_clipped_surrogate_is_pessimistic():
    loss = losses.clipped_surrogate(tensor([1.5, 1.5, 0.5, 0.5]), tensor([2.0, -2.0, 2.0, -2.0]), tensor(0.2))
    assert_close(loss, tensor([-2.4, 3.0, -1.0, 1.6]))


def test_value_clipping_takes_the_larger_error():
    arguments = tensor([3.0, -3.0]), tensor([0.0, 0.0]), tensor([4.0, 4.0])
    assert_close(losses.clipped_value_error(*arguments, clip=1.0), tensor([9.0, 49.0]))
    assert_close(losses.clipped_value_error(*arguments, clip=None), tensor([1.0, 49.0]))
