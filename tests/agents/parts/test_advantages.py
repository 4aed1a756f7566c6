import numpy as np
import pytest

from rltrain.agents.parts.advantages import generalized_advantages


@pytest.mark.parametrize(
    ("terminated", "ended", "expected"),
    [
        # With gamma = lambda = 0.5, the errors are 1 + 5 - 2 = 4 and 100 + 10 - 4 = 106.
        (False, False, 4 + 0.25 * 106),
        (False, True, 4),
        (True, True, 1 - 2),
        (True, False, 1 - 2),
    ],
)
def test_advantages_at_each_kind_of_episode_end(terminated, ended, expected):
    rewards, values, next_values = np.array([[[1, 0], [100, 0]], [[2, 0], [4, 0]], [[10, 0], [20, 0]]], np.float32)
    flags = (np.array([[flag, False], [False, False]]) for flag in (terminated, ended))
    advantages = generalized_advantages(rewards, values, next_values, *flags, 0.5, 0.5)
    assert advantages.tolist() == [[expected, 0], [106, 0]]
