"""Products that skip zeros. test_targets.py compares their bits with the dense product's."""

import pytest
import torch
from torch import nn

import rltrain
from rltrain.errors import TrainingError
from rltrain.kernels import has_compiler
from rltrain.kernels.cpu import aot
from rltrain.kernels.cpu.steps import Product
from rltrain.kernels.kernel import Program
from tests.helpers import tiny

pytestmark = pytest.mark.skipif(not has_compiler(), reason="no C++ compiler")


def methods(function, *tensors):
    return [step.method for step in aot.make_plan(function, tensors).steps if isinstance(step, Product)]


@pytest.mark.parametrize(("activation", "method"), [(torch.relu, "by_skipping"), (torch.tanh, "by_panels")])
def test_only_what_follows_a_relu_is_searched_for_zeros(activation, method):
    def step(x, weight):
        inputs = [activation(x).requires_grad_(), weight.detach().requires_grad_()]
        y = activation(inputs[0] @ inputs[1].T)
        x.copy_(sum(torch.autograd.grad(y.square().sum(), inputs)))

    assert methods(step, torch.ones(64, 64), torch.ones(64, 64)) == [method] * 3


@pytest.mark.parametrize("flaw", [torch.nan, torch.inf])
def test_a_flaw_that_only_zeros_meet_is_not_hidden(flaw):
    def step(x, weight, y):
        y.copy_(x.relu() @ weight.T)

    x, weight, y = tensors = [-torch.ones(64, 128), torch.ones(64, 128), torch.ones(64, 64)]
    assert methods(step, *tensors) == ["by_skipping"]
    (run,) = aot.compile_programs([Program(nn.Module(), step, tensors)], lambda: None)
    x[:, 0] = 2
    run()
    assert y.eq(2).all()
    weight[5, 100] = flaw
    run()
    assert y[:, 5].isnan().all()
    assert y.eq(2).sum() == 64 * 63


class Spoil(rltrain.Callback):
    """Puts a NaN where only a dead unit's zeros meet it. The target network has no gradient that would show it."""

    def on_step(self, run):
        if run.steps == 60:
            first, second, _ = (x for x in run.agent.target.network.modules() if isinstance(x, nn.Linear))
            first.bias[:48] = -1000
            second.weight[3, 7] = torch.nan


@pytest.mark.parametrize("compiled", ["false", "true"])
def test_a_nan_in_a_weight_stops_the_run_at_its_step(compiled, capsys):
    words = [*tiny(), "network.hidden=[64,64]", "agent.batch_size=64", "trainer.update_every=1", f"compile={compiled}"]
    with pytest.raises(TrainingError, match="step 60: the loss is NaN"):
        rltrain.train(*words, f"trainer.callbacks=[{{_target_:{__name__}.Spoil}}]")
    assert ("backend: compiled" in capsys.readouterr().out) == (compiled == "true")
