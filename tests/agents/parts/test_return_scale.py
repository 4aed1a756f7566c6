import numpy as np
import pytest

from rltrain.agents.parts.return_scale import ReturnScale


def after(*episodes, gamma=0.5, truncated=False):
    scale = ReturnScale(gamma)
    for rewards in episodes:
        for time, reward in enumerate(rewards, 1):
            ended = np.array([time == len(rewards)])
            scale.see(np.array([float(reward)]), ended & (not truncated), ended)
    return scale


def test_the_greatest_discounted_sum_becomes_4():
    scale = after([4, 6], [-1, 3])  # The sums are 4 and 8, then -1 and 2.5.
    assert scale.rewards(np.float32([5, -1])).tolist() == [4, pytest.approx(-0.8)]  # At most twice the second, 2.5.
    assert after([4, 6], [-7]).factor == 0.5


def test_values_look_past_a_time_limit():
    assert after([1, 1], [1, 1], truncated=True).factor == 4 / 2
    assert after([1, 1], [1, 1]).factor == 4 / 1.5


def test_rewards_that_are_all_zero_at_first():
    assert after([0, 0], [0]).rewards(np.float32([0])).tolist() == [0]
    assert after([0, 0], [0], [0, 2.0**-30]).factor == 2.0**32


def test_rewards_that_grow_a_thousandfold():
    assert after(*[[1]] * 50, [1000], [1000]).factor == 4 / 1000


@pytest.mark.parametrize("outlier", [1e9, -1e9])
@pytest.mark.parametrize("place", [0, 25])
def test_one_huge_outlier_neither_sets_the_scale_nor_reaches_the_loss(outlier, place):
    episodes = [[1, 0]] * 50
    scale = after(*episodes[:place], [outlier, 1, 1], *episodes[place:])
    assert 2 <= scale.factor <= 8
    assert abs(scale.rewards(np.float32([outlier]))) == 16


@pytest.mark.parametrize("losses", [[-2000], [-1e9] * 2])
def test_a_rare_loss_keeps_its_weight_however_long_ago_it_was(losses):
    scale = after(*[[1, 0]] * 50, *([loss] for loss in losses))
    scale.fade(1e-12)
    scale.see(np.ones(1), np.array([True]), np.array([True]))
    gain, loss = scale.rewards(np.float32([1, losses[0]]))
    assert (loss, loss / gain) == pytest.approx((-4, losses[0]))


def test_an_outlier_in_an_episode_that_never_ends_is_one_outlier():
    assert 1 <= after([1] * 50 + [1e9] + [1] * 50 + [1]).factor <= 4


def test_the_state_holds_the_episodes_in_progress():
    first, second = after([3, 1]), ReturnScale(0.5)
    going_on = np.array([2.0]), np.array([False]), np.array([False])
    first.see(*going_on)
    second.load_state_dict(first.state_dict())
    for scale in (first, second):
        for _ in range(3):
            scale.see(*going_on)
    assert first.factor == second.factor != after([3, 1]).factor


def test_the_factor_settles_as_the_learning_rate_decays():
    scale, end = ReturnScale(gamma=0.0), np.array([True])
    for reward, lr_share in [(1.0, 1.0), (1.0, 1.0), (2.0, 0.0)]:
        scale.see(np.array([reward]), end, end, lr_share)
    assert scale.factor == 4
    scale.see(np.array([2.0]), end, end, 0.5)
    assert scale.factor == pytest.approx(4 * 0.5 ** (1 / 128))
