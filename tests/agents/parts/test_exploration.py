import numpy as np
import pytest
from gymnasium import spaces

from rltrain.agents.parts.exploration import HeldActions
from rltrain.spaces.actions import actions_of


def draw(share, longest=4, steps=400, lanes=200):
    held, rng = HeldActions(actions_of(spaces.Box(-1, 1, (1,))), longest), np.random.default_rng(0)
    return np.array([held.mix(np.full((lanes, 1), 9, np.float32), share, rng, None)[:, 0] for _ in range(steps)])


def test_a_hold_of_k_steps_has_a_chance_in_proportion_to_1_over_k():
    lengths = np.concatenate([np.diff(np.flatnonzero(np.diff(lane))) for lane in draw(1.0).T])
    assert np.bincount(lengths) / len(lengths) == pytest.approx([0, 12 / 25, 6 / 25, 4 / 25, 3 / 25], abs=0.01)


@pytest.mark.parametrize("share", [0, 0.1, 0.6])
def test_epsilon_is_still_the_share_of_random_steps(share):
    assert np.mean(draw(share, longest=10) != 9) == pytest.approx(share, abs=0.01)


def test_a_held_action_ends_when_it_becomes_illegal():
    held, rng = HeldActions(actions_of(spaces.Discrete(3)), 50), np.random.default_rng(0)
    for banned in [0, 1, 2] * 5:
        mask = np.tile(np.arange(3) != banned, (30, 1))
        assert banned not in held.mix(np.zeros((30, 1), np.int64), 1.0, rng, mask)
