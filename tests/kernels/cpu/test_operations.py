"""Each operation that the compiler writes itself, against torch's."""

import pytest
import torch
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as f
from torch.testing import assert_close

from rltrain.kernels import has_compiler
from rltrain.kernels.cpu.aot import compile_programs, make_plan
from rltrain.kernels.cpu.steps import TorchCall
from rltrain.kernels.kernel import Program
from tests.kernels.cpu.programs import MOVES

pytestmark = pytest.mark.skipif(not has_compiler(), reason="no C++ compiler")


def check(function, *inputs, **tolerance):
    """It uses no operation of torch's, and gives the same results and changes to its inputs."""

    def flat(*tensors):
        for output, value in zip(tensors[len(inputs) :], function(*tensors[: len(inputs)]), strict=True):
            output.copy_(value.detach())

    changed = [x.clone() for x in inputs]
    expected = [value.detach() for value in function(*changed)]
    tensors = [*(x.clone() for x in inputs), *(torch.zeros(x.shape, dtype=x.dtype) for x in expected)]
    assert [step.operation for step in make_plan(flat, tensors).steps if isinstance(step, TorchCall)] == []
    (run,) = compile_programs([Program(nn.Module(), flat, tensors)], lambda: None)
    run()
    assert_close(tensors, changed + expected, equal_nan=True, **tolerance or {"rtol": 1e-4, "atol": 1e-4})


def with_gradients(functions, *inputs):
    inputs = [x.detach().requires_grad_() for x in inputs]
    for function in functions:
        yield (y := function(*inputs))
        yield from torch.autograd.grad(y, inputs, y.detach() * 0.5 + 1, materialize_grads=True)


def normal(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def test_functions_are_exact_to_rounding_over_the_whole_range():
    sizes = torch.cat(
        [torch.logspace(-44, 38, 999), torch.linspace(0, 110, 3001), torch.tensor([torch.inf, torch.nan])]
    )
    x = torch.cat([sizes, -sizes])
    functions = [torch.exp, torch.log, torch.tanh, torch.sqrt, torch.floor, torch.relu, f.softplus, f.elu]
    check(lambda x: [function(x) for function in functions], x, rtol=1e-6, atol=1e-37)
    check(lambda x: [x.erf(), x.sigmoid(), x.clamp(-1, 2), x.maximum(x.new_ones(()))], x, rtol=1e-6, atol=5e-7)


def test_elementwise_gradients():
    unary = [torch.tanh, torch.sigmoid, f.relu, f.elu, f.gelu, f.silu, f.softplus, torch.abs, torch.square, torch.erf]
    functions = [lambda a, b, one=one: one(a) * b for one in unary]
    functions += [torch.minimum, torch.maximum, lambda a, b: torch.where(a > b, 1 - a, b.clamp(-0.5, 0.5))]
    functions += [lambda a, b: a.lerp(b, 0.7) / (b * b + 1).sqrt(), lambda a, b: a.sub(b, alpha=3).exp().rsqrt()]
    check(lambda a, b: list(with_gradients(functions, a, b)), normal(5, 19), normal(19))


@pytest.mark.parametrize("shape", [(3, 2, 51), (64, 1, 5), (2, 35, 32)])
def test_reductions_over_each_axis(shape):
    functions = [
        lambda x: x.mean(),
        lambda x: x.std(correction=0),
        lambda x: f.layer_norm(x, shape[2:], x[0, 0], x[1, 0]),
    ]
    for axis in range(3):
        functions += [
            lambda x, axis=axis, name=name: getattr(x, name)(axis) for name in ("amin", "softmax", "log_softmax")
        ]
    x = normal(*shape)
    flawed = x.clone().round()  # With ties.
    flawed[1, 0, 1] = torch.nan

    def program(x, flawed):
        exact = [getattr(flawed, name)(axis) for axis in range(3) for name in ("amax", "argmax", "sum")]
        return [*with_gradients(functions, x), *exact, (flawed > 0).sum((0, 2))]

    check(program, x, flawed)


def test_a_long_sum_keeps_its_precision():
    check(lambda x: [x.sum()], torch.full((3_000_001,), 0.1), rtol=1e-6, atol=0)


@pytest.mark.parametrize("threads", [1, 2])
def test_products_and_convolutions_of_awkward_sizes(threads, request):
    torch.set_num_threads(threads)
    request.addfinalizer(lambda: torch.set_num_threads(1))
    sizes = [(1, 70, 33), (11, 300, 2), (401, 131, 83), (7, 1, 50), (64, 64, 64), (5, 260, 19)]

    def program(x, w, images, filters):
        layers = [lambda x, w, m=m, k=k, n=n: x[:m, :k] @ w[:n, :k].T for m, k, n in sizes]
        convolutions = [
            lambda x, w: f.conv2d(x, w, w[:, 0, 0, 0], stride=(2, 1), padding=(1, 2)).relu().view(len(x), -1),
            lambda x, w: f.conv2d(f.conv2d(x[:, :3], w[:16, :3]), w[:5, :16, :2], stride=2),
        ]
        return [*with_gradients(layers, x, w), *with_gradients(convolutions, images, filters)]

    check(
        program,
        normal(401, 300),
        normal(83, 300) / 9,
        normal(5, 16, 13, 14),
        normal(32, 16, 3, 3) / 9,
        rtol=1e-3,
        atol=1e-3,
    )


@settings(max_examples=12, phases=[Phase.generate])  # Shrinking would compile hundreds of programs.
@given(st.lists(st.tuples(st.sampled_from(MOVES), st.integers(0, 3), st.integers(0, 3)), min_size=40, max_size=40))
def test_fusing_keeps_the_order_of_reads_and_writes(moves):
    def program(*inputs):
        values = list(inputs)
        for move, first, second in moves:
            values.insert(0, move(values[first], values[second]))
        return values[::7]

    check(program, *normal(4, 19, 19), rtol=1e-3, atol=1e-3)
