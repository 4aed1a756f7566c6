import numpy as np
import pytest
import torch
from torch import distributions, tensor
from torch.testing import assert_close

from rltrain.networks.distributions import Choices, Gaussian, SquashedGaussian


def test_choices_of_unequal_sizes_under_a_mask():
    choices = Choices((3, 2))
    outputs = tensor([[1.0, 50, 3, 1, 1]]).log().expand(8000, 5)
    mask = tensor([[True, False, True, True, True]]).expand(8000, 5)
    log_prob, entropy = choices.log_prob_and_entropy(outputs[:1], mask[:1], tensor([[2, 1]]))
    assert log_prob.exp().item() == pytest.approx(0.75 * 0.5)
    assert entropy.item() == pytest.approx(0.5623 + 0.6931, abs=1e-4)
    assert choices.mode(outputs, mask)[0, 0] == 2
    drawn = choices.sample(outputs, mask, tensor(choices.noise(np.random.default_rng(0), 8000)))
    assert (drawn[:, 0].bincount() / 8000).tolist() == pytest.approx([0.25, 0, 0.75], abs=0.02)
    assert (drawn[:, 1].bincount() / 8000).tolist() == pytest.approx([0.5, 0.5], abs=0.02)


def test_two_more_outputs_make_a_bell_over_ordered_options():
    choices = Choices((3, 21), ordered=True)
    outputs = torch.cat([torch.zeros(1, 24), tensor([[1.5, -1]])], 1)  # 1.5 x - (3 x^2 - 1) / 2 peaks at x = 0.5.
    few, many = choices.probabilities(outputs, None)[0].split([3, 21])
    assert (choices.size, many.argmax(), few.tolist()) == (26, 15, pytest.approx([1 / 3] * 3))
    assert many[14] == pytest.approx(many[16])


def test_gaussian_matches_torch():
    gaussian, mean = Gaussian(2, initial_std=0.5), tensor([[1.0, -2]])
    action = gaussian.sample(mean, None, tensor([[2.0, 1]]))
    assert_close(action, tensor([[2, -1.5]]))
    reference = distributions.Independent(distributions.Normal(mean, 0.5), 1)
    assert_close(gaussian.log_prob_and_entropy(mean, None, action), (reference.log_prob(action), reference.entropy()))


@pytest.mark.parametrize("state_dependent", [True, False])
def test_squashed_gaussian_matches_torch(state_dependent):
    squashed = SquashedGaussian(2, state_dependent=state_dependent, initial=0.5, least=0.1, greatest=2.0)
    outputs = tensor([[0.3, -1.0, 0, 0]])[:, : squashed.size]
    action, log_prob = squashed.sample(outputs, tensor([[1.0, -0.5]]))
    assert_close(action, tensor([[0.8, -1.25]]).tanh())
    reference = distributions.TransformedDistribution(
        distributions.Normal(outputs[:, :2], 0.5), distributions.TanhTransform()
    )
    assert_close(log_prob, reference.log_prob(action).sum(-1))


def test_the_spread_stays_in_bounds_and_saturation_stays_finite():
    squashed = SquashedGaussian(2, state_dependent=True, initial=0.5, least=0.1, greatest=2.0)
    outputs = tensor([[90.0, -90, -99, 99]])
    assert_close(squashed.log_std(outputs).exp(), tensor([[0.1, 2.0]]))
    assert squashed.sample(outputs, torch.ones(1, 2))[1].isfinite().all()
