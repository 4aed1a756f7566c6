import numpy as np
import pytest
import torch
from gymnasium import spaces

from rltrain.networks.features import Featurizer
from rltrain.spaces import Spaces, leaves_of
from tests.helpers import CHOICES


def featurizer(space, frames=1, **options):
    settings = {"images": True, "channels": "auto", "normalize": False} | options
    return Featurizer(Spaces(tuple(leaves_of(space)), CHOICES, frames=frames), **settings)


def test_numbers_come_before_one_hot_categories():
    space = spaces.Tuple([spaces.Discrete(3, start=-1), spaces.Box(0, 9, ()), spaces.MultiDiscrete([2, 2])])
    (vector,) = featurizer(space)((torch.tensor([-1]), torch.tensor([7.0]), torch.tensor([[1, 0]])))
    assert vector.tolist() == [[7, 1, 0, 0, 0, 1, 1, 0]]


@pytest.mark.parametrize(
    ("shape", "options", "expected"),
    [
        ((84, 84), {}, (1, 84, 84)),
        ((210, 160, 3), {}, (3, 210, 160)),
        ((3, 60, 80), {}, (3, 60, 80)),
        ((10, 10, 12), {}, (12, 10, 10)),
        ((12, 8, 8), {}, (12, 8, 8)),
        ((12, 8, 8), {"channels": "last"}, (8, 12, 8)),
        ((4, 84, 84), {"frames": 4}, (4, 84, 84)),
        ((2, 9, 9, 3), {"frames": 2}, (6, 9, 9)),
        ((8, 128), {"frames": 8}, (1024,)),
        ((2, 3, 4), {}, (24,)),
        ((9, 9, 3), {"images": False}, (243,)),
    ],
)
def test_layouts(shape, options, expected):
    made = featurizer(spaces.Box(0, 255, shape, np.uint8), **options)
    (features,) = made((torch.full((2, *shape), 51, dtype=torch.uint8),))
    assert made.shapes == [expected]
    torch.testing.assert_close(features, torch.full((2, *expected), 0.2))


def test_a_pixel_keeps_its_place_when_channels_move():
    image = torch.zeros(1, 6, 7, 3)
    image[0, 1, 5, 2] = 1
    assert featurizer(spaces.Box(0, 1, (6, 7, 3)))((image,))[0].nonzero().tolist() == [[0, 2, 1, 5]]
