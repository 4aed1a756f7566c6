import json

import numpy as np
import pytest
from gymnasium import spaces

from rltrain.spaces import Leaf, Spaces, leaves_of
from rltrain.spaces.actions import actions_of
from tests.tasks import SPACES


def test_box_actions_are_scaled_once_and_clipped():
    actions = actions_of(spaces.Box(2, 6, (1,)))
    assert np.ravel(actions.to_env(np.array([[-1], [0], [1], [5]], np.float32))).tolist() == [2, 4, 6, 6]


def test_uniform_actions_cover_the_whole_range():
    actions = actions_of(spaces.Box(2, 6, (1,)))
    drawn = np.ravel(actions.to_env(actions.sample(np.random.default_rng(0), 4000)))
    assert np.histogram(drawn, 4, (2, 6))[0] == pytest.approx([1000] * 4, abs=100)


def test_an_unbounded_element_is_only_clipped():
    actions = actions_of(SPACES["unbounded"])
    assert np.ravel(actions.to_env(np.array([[-7, -7], [7, 7]], np.float32))).tolist() == [-7, 0, 7, 7]


def test_uniform_choices_are_legal():
    actions = actions_of(spaces.MultiDiscrete([3, 2], start=[-1, 10]))
    mask = np.tile([True, False, True, False, True], (200, 1))
    drawn = actions.to_env(actions.sample(np.random.default_rng(0), 200, mask))
    assert {tuple(action) for action in drawn} == {(-1, 11), (1, 11)}


def test_epsilon_is_the_share_of_replaced_actions():
    mixed = actions_of(spaces.Discrete(4)).mix(np.zeros((8000, 1), int), 0.4, np.random.default_rng(0), None)
    assert np.bincount(mixed[:, 0]) / 8000 == pytest.approx([0.7, 0.1, 0.1, 0.1], abs=0.02)


def test_spaces_survive_strict_json():
    original = Spaces(tuple(leaves_of(SPACES["nested"])), actions_of(SPACES["unbounded"]), time_limit=5)
    assert Spaces.from_json(json.loads(json.dumps(original.to_json(), allow_nan=False))) == original


@pytest.mark.parametrize(
    ("space", "value", "message"),
    [("vector", [0, 0], "has shape"), ("vector", [0, np.inf, 0], "NaN or infinity"), ("discrete", 2, "holds 2")],
)
def test_an_observation_that_breaks_its_space_is_refused(space, value, message):
    with pytest.raises(ValueError, match=message):
        Spaces(tuple(leaves_of(SPACES[space])), actions_of(spaces.Discrete(2))).read(value)


@pytest.mark.parametrize(
    ("dtype", "value", "message"),
    [
        ("uint8", 0.9, r"observation\[1\] is 0.9, which its space's dtype, uint8"),
        ("uint8", -1, r"observation\[1\] is -1,"),
        ("int32", 2**31, "int32, cannot hold"),
        ("int64", 1e19, "int64, cannot hold"),
        ("bool", 2, "bool, cannot hold"),
        ("float16", 1e5, "float16, cannot hold"),
        ("float32", 1e39, r"observation\[1\] is 1e\+39, which is too large"),
        ("float64", -1e39, "too large"),
        ("uint64", np.uint64(2**63), "too large"),
        ("float32", np.float32("inf"), r"observation\[1\] is inf"),
        ("int64", np.nan, r"observation\[1\] is nan"),
        ("float32", None, "real numbers"),
        ("float32", 1j, "real numbers"),
    ],
)
def test_a_cast_may_not_change_a_value(dtype, value, message):
    with pytest.raises(ValueError, match=message):
        Leaf((), (2,), dtype).read([np.uint8(0), value])


@pytest.mark.parametrize(
    ("dtype", "value", "expected"),
    [("int64", 2.9999999, 3), ("uint8", 255, 255), ("bool", 1.0, 1), ("float32", 0.1, 0.1)],
)
def test_a_cast_may_round_a_float(dtype, value, expected):
    found = Leaf((), (), dtype).read(value)
    assert (found.dtype, found.shape, found) == (dtype, (), np.array(expected, dtype))
