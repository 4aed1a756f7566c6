"""Comparing a compiled program with the eager one, on random data."""

from collections.abc import Iterator

import torch
from torch import Tensor

from rltrain.kernels.kernel import Program, Runner

TRIES = 3  # Rounding can tip an argmax or a ReLU now and then, but a wrong program is wrong every time.
TOLERANCE = 1e-3  # As a share of how much a call changes each number.
NUDGE = 1e-6
NUDGES = 30  # The two may also differ by this many times what a nudge of the inputs does.


def verify(program: Program, runner: Runner) -> None:
    """Raises `ArithmeticError` if they disagree. Either way it leaves every tensor as it was."""
    tensors = [*program.state, *program.tensors]
    original = [tensor.clone() for tensor in tensors]
    try:
        if not any(_agree(program, runner, tensors, original, seed) for seed in range(TRIES)):
            raise ArithmeticError("on random data, the compiled code gave other numbers than plain PyTorch")
    finally:
        _assign(tensors, original)


def _agree(program: Program, runner: Runner, tensors: list[Tensor], original: list[Tensor], seed: int) -> bool:
    generator = torch.Generator().manual_seed(seed)
    state = original[: len(tensors) - len(program.tensors)]
    inputs = [_random_like(example, generator) for example in original[len(state) :]]
    nudged = [
        x * (1 + NUDGE * torch.randn(x.shape, generator=generator)) if x.is_floating_point() else x for x in inputs
    ]

    def after(run: Runner, given: list[Tensor]) -> Iterator[Tensor]:
        _assign(tensors, [*state, *given])
        run()
        return (tensor.clone() for tensor in tensors)

    expected = list(after(program.run, inputs))
    noise = [_largest(x.float() - y.float()) for x, y in zip(after(program.run, nudged), expected, strict=True)]
    for found, wanted, before, nudge in zip(after(runner, inputs), expected, [*state, *inputs], noise, strict=True):
        if wanted.is_floating_point():
            change = (wanted - before).abs().nan_to_num(0, 0)
            allowed = NUDGES * nudge + TOLERANCE * (change + 0.1 * _largest(change)) + 1e-5 * wanted.abs()
            same = ((found - wanted).abs() <= allowed) | (found == wanted) | (found.isnan() & wanted.isnan())
        else:
            same = found == wanted
        if not same.all():
            return False
    return True


def _random_like(example: Tensor, generator: torch.Generator) -> Tensor:
    """Rates and weights must be positive. Indices become 0 or 1, and masks stay as they are, to keep them valid."""
    uniform = torch.rand(example.shape, generator=generator)
    if example.is_floating_point():
        return (0.05 + 0.9 * uniform).to(example.dtype)
    if example.dtype == torch.uint8 or (example.dtype == torch.bool and not example.any()):
        return (256 * uniform).byte() if example.dtype == torch.uint8 else uniform < 0.3
    return (uniform < 0.5).long() if example.dtype == torch.int64 and not example.any() else example


def _largest(differences: Tensor) -> float:
    return differences.abs().nan_to_num(0, 0).max().item() if differences.numel() else 0.0


def _assign(tensors: list[Tensor], values: list[Tensor]) -> None:
    for tensor, value in zip(tensors, values, strict=True):
        tensor.copy_(value)
