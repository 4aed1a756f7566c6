import copy
from functools import partial

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from rltrain import optimizers
from rltrain.optimizers import Optimizer, Target

ADAM = {"betas": (0.8, 0.95), "eps": 1e-3, "weight_decay": 0.1}
RMSPROP = {"alpha": 0.9, "eps": 1e-3, "momentum": 0.5, "weight_decay": 0.1}
PLAIN_SGD = partial(optimizers.SGD, momentum=0.0, weight_decay=0.0)


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 2))


@pytest.mark.parametrize("clip", [{}, {"clip_norm": 0.3}, {"clip_value": 0.05}])
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("Adam", ADAM),
        ("Adam", ADAM | {"weight_decay": 0.0}),
        ("AdamW", ADAM),
        ("RMSprop", RMSPROP | {"centered": False}),
        ("RMSprop", RMSPROP | {"centered": True}),
        ("SGD", {"momentum": 0.9, "weight_decay": 0.1}),
        ("NAdam", ADAM),
    ],
)
def test_steps_match_torch(name, settings, clip):
    ours, theirs = network(), network()
    kind = getattr(optimizers, name, None) or getattr(torch.optim, name)
    optimizer = Optimizer(ours, partial(kind, **settings), **clip)
    reference = getattr(torch.optim, name)(theirs.parameters(), lr=1.0, **settings)
    for step, x in enumerate(torch.randn(15, 4, 3)):
        reference.param_groups[0]["lr"] = lr = 0.02 / (1 + step)
        reference.zero_grad()
        theirs(x).square().sum().backward()
        norm = nn.utils.clip_grad_norm_(theirs.parameters(), clip.get("clip_norm", torch.inf))
        nn.utils.clip_grad_value_(theirs.parameters(), clip.get("clip_value", torch.inf))
        reference.step()
        assert_close(optimizer.minimize(ours(x).square().sum(), torch.tensor(lr)), norm)
    assert_close(ours.state_dict(), theirs.state_dict())


def test_a_target_starts_equal_and_moves_by_its_rate():
    online = network()
    first = copy.deepcopy(online.state_dict())
    optimizer = Optimizer(online, PLAIN_SGD)
    target = Target(optimizer)
    optimizer.minimize(online(torch.ones(3)).sum(), torch.tensor(0.5))
    target.follow(torch.tensor(0.0))
    assert_close(target.network.state_dict(), first, rtol=0, atol=0)
    target.follow(torch.tensor(0.25))
    assert_close(target.network.state_dict(), {k: 0.75 * first[k] + 0.25 * v for k, v in online.state_dict().items()})
    target.follow(torch.tensor(1.0))
    assert_close(target.network.state_dict(), online.state_dict(), rtol=0, atol=0)
