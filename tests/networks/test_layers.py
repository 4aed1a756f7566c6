import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

from rltrain.networks import SmallCNN
from rltrain.networks.layers import BatchNorm, Memory, NoisyLinear, ResidualBlock, batch_statistics
from tests.helpers import set_linear


def test_noisy_linear_adds_the_outer_product_of_its_own_noise():
    layer = NoisyLinear(4, 1, sigma=1.0, offset=1)  # Each sigma starts at 1 / sqrt(4).
    set_linear(layer, [[1.0, 2, 3, 4]], 5.0)
    x, noise = torch.tensor([[1.0, 1, 0, 0]]), torch.tensor([99.0, 1, 2, 7, 7, -2, 99])
    assert layer(x).item() == 8
    assert layer(x, noise).item() == 8 + 0.5 * -2 * (1 + 2) + 0.5 * -2


def test_each_row_can_have_noise_of_its_own():
    torch.manual_seed(0)
    layer, x, noise = NoisyLinear(4, 3, sigma=1.0, offset=1), torch.randn(5, 4), torch.randn(5, 9)
    for sigma in (layer.weight_sigma, layer.bias_sigma):
        sigma.data.normal_()
    assert_close(layer(x, noise), torch.stack([layer(row, own) for row, own in zip(x, noise, strict=True)]))


def test_noise_is_the_signed_root_of_a_normal():
    noise, normal = (
        NoisyLinear.draw(np.random.default_rng(0), 9),
        np.random.default_rng(0).standard_normal(9, np.float32),
    )
    assert noise * abs(noise) == pytest.approx(normal)


@pytest.mark.parametrize("kind", ["lstm", "gru"])
def test_memory_matches_torch_and_restarts(kind):
    torch.manual_seed(0)
    memory, reference = Memory(kind, 3, 4), getattr(nn, kind.upper())(3, 4)
    layers = {"ih": memory.input, "hh": memory.recurrent}
    reference.load_state_dict({f"{n}_{k}_l0": p for k, layer in layers.items() for n, p in layer.named_parameters()})
    x, stored = torch.randn(5, 2, 3), torch.zeros(5, 2, memory.state_size)
    restart = torch.zeros(5, 2, dtype=torch.bool)
    restart[3, 1] = True
    outputs = memory.unroll(x, stored, restart)
    assert_close(outputs[:, 0], reference(x[:, 0])[0])
    assert_close(outputs[3:, 1], reference(x[3:, 1])[0])
    assert_close(memory(x[1], memory(x[0], stored[0])[1])[0], outputs[1])


def test_no_gradient_reaches_the_burn_in():
    x = torch.ones(4, 1, 3, requires_grad=True)
    outputs = Memory("gru", 3, 4).unroll(x, torch.zeros(4, 1, 4), torch.zeros(4, 1, dtype=torch.bool), burn_in=2)
    assert torch.autograd.grad(outputs[-1].sum(), x)[0].any(-1).flatten().tolist() == [False, False, True, True]


def test_a_residual_block_adds_to_its_input():
    widen, narrow = nn.Linear(2, 2), nn.Linear(2, 2)
    set_linear(widen, [[1.0, 0], [0, 3]])
    set_linear(narrow, [[5.0, 1], [5, 2]])
    block = ResidualBlock(nn.LayerNorm(2, eps=0), widen, nn.ReLU(), narrow)
    # (10, 30) is normalized to (-1, 1), widened to (0, 3) and narrowed to (3, 6).
    assert block(torch.tensor([[10.0, 30]]), None)[0].tolist() == pytest.approx([13, 36])


def test_contrast_amplifies_what_differs_between_channels():
    encoder = SmallCNN((2, 36, 36), contrast=5.0)
    image = torch.tensor([0.25, 0.75]).view(1, 2, 1, 1).expand(1, 2, 36, 36)
    amplified = torch.tensor([-1.0, 2.0]).view(1, 2, 1, 1).expand(1, 2, 36, 36)
    assert torch.equal(encoder(image), nn.Sequential(*encoder)(amplified))


def test_batch_renormalization_gives_what_the_running_statistics_would_once_they_have_settled():
    norm, x = BatchNorm(1, renormalizes=True), torch.tensor([[1.0], [5.0]])
    with batch_statistics(norm), torch.no_grad():
        assert norm(x).flatten().tolist() == pytest.approx([-1, 1], abs=0.01)
        norm.passes += norm.PLAIN_PASSES
        assert norm(x).flatten().tolist() == pytest.approx([1, 5], abs=0.01)
        assert norm(10 * x).flatten().tolist() == pytest.approx([5 - 3, 5 + 3], abs=0.01)  # Both are clipped.
