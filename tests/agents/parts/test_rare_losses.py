from types import SimpleNamespace

import numpy as np
import pytest

from rltrain.agents.parts.rare_losses import RareLosses, poisson_regression
from rltrain.spaces import Leaf, Spaces
from rltrain.types import Observation
from tests.helpers import REALS

SPACES = Spaces((Leaf((), (1,), "float32"),), REALS)


def steps(rng, chance, count=256):
    """Each pays its action. With the `chance` of that action, it also loses 1,000."""
    action = rng.uniform(-1, 1, (count, 1))
    reward = action[:, 0] - 1000 * (rng.random(count) < chance(action[:, 0]))
    obs = Observation((rng.normal(size=(count, 1)),))
    return SimpleNamespace(obs=obs, action=action, reward=reward, idle=None, ended=rng.random(count) < 0.02)


def test_two_groups_get_their_own_rates():
    features = np.array([[1.0, -1, 1], [1, 1, 1]])
    weights = poisson_regression(features, exposure=1e6, observed=np.array([200, 1800]) @ features)
    assert np.exp(features @ weights) == pytest.approx([200e-6, 1800e-6], rel=0.01)


def test_each_step_is_charged_its_expected_loss():
    def chance(action):
        return 0.001 * np.exp(2 * action)

    losses, rng = RareLosses(SPACES), np.random.default_rng(0)
    for _ in range(400):
        losses.averaged(steps(rng, chance))
    step = steps(rng, chance)
    charged = step.action[:, 0] - losses.averaged(step)
    expected = 1000 * chance(step.action[:, 0])
    assert charged.mean() == pytest.approx(expected.mean(), rel=0.2)
    assert np.corrcoef(charged, expected)[0, 1] > 0.95


@pytest.mark.parametrize("chance", [0.0, 0.2])
def test_other_rewards_pass_unchanged(chance):
    losses, rng = RareLosses(SPACES), np.random.default_rng(0)
    for _ in range(40):
        step = steps(rng, lambda _: chance)
        assert np.array_equal(losses.averaged(step), step.reward)


def test_its_state_is_all_that_it_needs():
    first, second, rng = RareLosses(SPACES), RareLosses(SPACES), np.random.default_rng(0)
    for _ in range(50):
        first.averaged(steps(rng, lambda _: 0.002))
    second.load_state_dict(first.state_dict())
    for _ in range(20):
        step = steps(rng, lambda _: 0.002)
        assert first.averaged(step).tolist() == second.averaged(step).tolist() != step.reward.tolist()
