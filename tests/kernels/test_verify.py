import numpy as np
import pytest
import torch
from torch import nn

from rltrain.kernels import Kernel, backends, has_compiler, start_backend
from rltrain.kernels.kernel import Program
from rltrain.kernels.verify import verify


def check(function, imitation):
    tensors = [torch.full((50,), 3.0), torch.zeros(50)]
    x, y = tensors
    try:
        verify(Program(nn.Module(), lambda x, y: y.copy_(function(x)), tensors), lambda: y.copy_(imitation(x)))
    finally:
        assert x.eq(3).all() and not y.any()


@pytest.mark.parametrize("wrong", [torch.abs, lambda x: x.clamp(-20, 20)], ids=["negative", "large"])
def test_a_program_that_is_wrong_only_for_some_inputs_is_refused(wrong):
    with pytest.raises(ArithmeticError):
        check(torch.clone, wrong)


@pytest.mark.parametrize("function", [torch.sqrt, lambda x: x.gather(0, x.long())], ids=["NaN", "error"])
def test_a_program_for_positive_inputs_is_judged_on_those(function):
    check(function, lambda x: function(x.abs()))
    with pytest.raises(ArithmeticError):
        check(function, lambda x: 2 * function(x.abs()))


@pytest.mark.skipif(not has_compiler(), reason="no C++ compiler")
def test_each_program_is_verified_until_it_has_passed_once(monkeypatch, tmp_path):
    """Constants and torch's own operations are not in the C++, so all of these share a library."""
    monkeypatch.setenv("RLTRAIN_CACHE_DIR", str(tmp_path))
    calls = []

    def start(constant=1.0, operation=torch.sin, check=verify):
        monkeypatch.setattr(backends, "verify", lambda *arguments: (calls.append(1), check(*arguments)))
        kernel = Kernel(nn.Linear(1, 1), lambda x: (operation(x) * torch.tensor([constant, 2.0]),))
        kernel(np.zeros(2))
        return start_backend([kernel], "compiled"), len(calls)

    assert start(check=lambda *_: 1 / 0) == ("eager", 1)
    assert start() == start() == ("compiled", 2)
    assert start(constant=3.0) == ("compiled", 3)
    assert start(operation=torch.cos) == ("compiled", 4)
    assert len(list(tmp_path.glob("*.so"))) == 1


@pytest.mark.parametrize(
    "wrong", [lambda x: (x > 0.5).long() + (torch.arange(50) == 7), lambda x: x.abs() > 0.5], ids=["one", "negative"]
)
def test_wrong_integers_are_refused(wrong):
    tensors = [torch.zeros(50), torch.zeros(50, dtype=torch.int64)]
    x, y = tensors
    with pytest.raises(ArithmeticError):
        verify(Program(nn.Module(), lambda x, y: y.copy_(x > 0.5), tensors), lambda: y.copy_(wrong(x)))
