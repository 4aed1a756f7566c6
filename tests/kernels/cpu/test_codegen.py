"""Compiled kernels against eager ones, on the operations that take each path through a call plan."""

import tempfile

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

from rltrain.kernels import Kernel, has_compiler, start_backend

pytestmark = pytest.mark.skipif(not has_compiler(), reason="no C++ compiler")


class Medley(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.arange(24 * 40.0).view(24, 40).sin())
        self.total = nn.Buffer(torch.zeros(24))
        self.kernel = Kernel(self, self.step)

    @torch.no_grad()
    def step(self, x, index):
        w = self.weight
        products = [x @ w.T, (w @ x.T).T, x[:, 3:23] @ w[:, 5:25].T, x[:, ::2] @ w[:, ::2].T, x[:, :1] @ w[:, :1].T]
        products += [(x.double() @ w.double().T).float(), x[:1].expand(32, 40) @ w.T, (x[:1] @ w.T).expand(32, 24)]
        y = torch.stack(products).tanh() * torch.tensor([1.0, -2.0, 0.5] * 8)
        self.total.add_(y.sum((0, 1)))
        ordered, order = y[0].sort(-1)
        pooled = nn.functional.conv2d(x[None, None], w[None, None, :3, :3]).relu().amax(-1)
        return y, ordered, order, pooled, x.T @ y[1], self.total[index], torch.bmm(y, y.mT), x


@pytest.mark.parametrize("threads", [1, 2])
def test_products_constants_and_torchs_own_operations(threads, monkeypatch, tmp_path, request):
    (tmp_path / "a folder's name").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "a folder's name"))
    torch.set_num_threads(threads)
    request.addfinalizer(lambda: torch.set_num_threads(1))
    rng, compiled, eager = np.random.default_rng(0), Medley(), Medley()
    calls = [(rng.standard_normal((32, 40), np.float32) / 4, rng.integers(0, 24, 5)) for _ in range(3)]
    for module in (compiled, eager):
        module.kernel(*calls[0])
    assert start_backend([compiled.kernel], "compiled") == "compiled"
    found, expected = ([module.kernel(*call) for call in calls] for module in (compiled, eager))
    assert_close(found, expected, rtol=1e-4, atol=1e-4)
    assert_close(compiled.total, eager.total, rtol=1e-4, atol=1e-4)
    with pytest.raises(RuntimeError, match="index out of bounds"):
        compiled.kernel(calls[0][0], np.full(5, 24))
