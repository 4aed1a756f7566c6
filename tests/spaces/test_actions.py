import json

import numpy as np
import pytest
from gymnasium import spaces

from rltrain import UsageError
from rltrain.spaces import Spaces, masks
from rltrain.spaces.actions import Actions, actions_of
from tests.tasks import SPACES, Order


def test_a_row_has_the_choices_and_then_the_amounts():
    actions = actions_of(Order.action_space)
    (action,) = actions.to_env(np.float32([[2, 0, 1, -0.5]]))
    assert (action["litres"].tolist(), action["more"][0], action["more"][1].tolist()) == ([25], 2, [0, 1])
    assert actions.show(np.float32([2, 0, 1, -0.5])) == "litres=25.0, more.0=2, more.1=[0, 1]"


def test_uniform_nested_actions_are_in_their_space_and_legal():
    actions = actions_of(SPACES["mixed"])
    mask = np.tile(masks.read(Spaces((), actions), {"pick": ([0, 1, 1], None)}), (100, 1))
    drawn = actions.to_env(actions.sample(np.random.default_rng(0), 100, mask))
    assert all(SPACES["mixed"].contains(action) for action in drawn)
    assert {action["pick"][0] for action in drawn} == {0, 1}


@pytest.mark.parametrize(
    "mask",
    [
        [1, 0, 1, 1, 1, 0, 1],
        {"more": ([1, 0, 1], ([1, 1], [0, 1]))},
        {"more": ([1, 0, 1], [1, 1, 0, 1]), "litres": None},
    ],
)
def test_a_mask_is_flat_or_nested_like_the_action(mask):
    assert masks.read(Spaces((), actions_of(Order.action_space)), mask).tolist() == [1, 0, 1, 1, 1, 0, 1]


def test_a_mask_with_a_wrong_key_is_refused():
    with pytest.raises(ValueError, match="the key 'mode'"):
        masks.read(Spaces((), actions_of(Order.action_space)), {"mode": [1, 1, 0]})


def test_nested_actions_survive_strict_json():
    original = actions_of(spaces.Tuple([SPACES["mixed"], SPACES["unbounded"]]))
    assert Actions.from_json(json.loads(json.dumps(original.to_json(), allow_nan=False))) == original


@pytest.mark.parametrize("space", [spaces.Dict(), spaces.Dict(say=spaces.Text(3))])
def test_other_spaces_are_refused(space):
    with pytest.raises(UsageError, match="No agent fits"):
        actions_of(space)
