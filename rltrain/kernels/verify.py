"""Comparing a compiled program with the eager one, on random data."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from rltrain.kernels.kernel import Program, Runner

# The spread of the inputs in each draw. Signed ones may be invalid, as a negative weight is, and large ones may
# overflow. Then the next is tried. None stands for numbers between 0 and 1, which every program takes.
USUAL = (1.0, 1.0, 1.0, None, None, None)
LARGE = (100.0, 30.0, 30.0, 30.0, 30.0, 30.0)
TRIES = 3  # Rounding can tip an argmax or a ReLU now and then, but a wrong program is wrong every time.
LARGE_TRIES = 5  # It does so more often with large inputs.
TIES = 0.05  # A signed draw in which only this share of the choices differ proves nothing.
TOLERANCE = 1e-3  # As a share of how much a call changes each number.
NUDGE = 1e-6
NUDGES = 30  # The two may also differ by this many times what a nudge of the inputs and the weights does.


def verify(program: Program, runner: Runner) -> None:
    """Raises `ArithmeticError` if they disagree. Either way it leaves every tensor as it was."""
    trial = _Trial(program, runner)
    try:
        if not (trial.passes(USUAL, TRIES, with_choices=True) and trial.passes(LARGE, LARGE_TRIES, with_choices=False)):
            raise ArithmeticError("on random data, the compiled code gave other numbers than plain PyTorch")
    finally:
        _assign(trial.tensors, [*trial.state, *trial.examples])


class _Trial:
    def __init__(self, program: Program, runner: Runner) -> None:
        self.eager = program.run
        self.compiled = runner
        self.tensors = [*program.state, *program.tensors]
        self.state = [tensor.clone() for tensor in program.state]
        self.examples = [tensor.clone() for tensor in program.tensors]
        self.generator = torch.Generator().manual_seed(0)

    def passes(self, spreads: Sequence[float | None], tries: int, with_choices: bool) -> bool:
        """Large inputs saturate a tanh or a softmax, and rounding then decides the ties of an argmax or a sort."""
        failures = 0
        for number, spread in enumerate(spreads):
            if failures + len(spreads) - number < tries:
                break
            before = [*self.state, *(_random_like(example, spread, self.generator) for example in self.examples)]
            expected = self._expected(before, must_be_valid=spread is None)
            if expected is None:
                continue
            wrong_choices = self._compare(before, expected)
            if wrong_choices == 0 or (wrong_choices is not None and not with_choices):
                return True
            if wrong_choices is None or wrong_choices > TIES or spread is None:
                failures += 1
            if failures == tries:
                return False
        return True

    def _expected(self, before: list[Tensor], must_be_valid: bool) -> list[Tensor] | None:
        try:
            expected = [tensor.clone() for tensor in self._after(self.eager, before)]
        except (RuntimeError, IndexError, ValueError):
            if must_be_valid:
                raise
            return None
        pairs = zip(expected, before, strict=True)
        return expected if must_be_valid or all(_is_finite(new) or not _is_finite(old) for new, old in pairs) else None

    def _compare(self, before: list[Tensor], expected: list[Tensor]) -> float | None:
        """None if the floats differ. Otherwise, the largest share of any other tensor's elements that do."""

        def compare(noise: list[float]) -> float | None:
            rows = list(zip(self._after(self.compiled, before), expected, before, noise, strict=True))
            if not all(_is_close(*row) for row in rows if row[0].is_floating_point()):
                return None
            return max((_share(x != y) for x, y, _, _ in rows if not x.is_floating_point()), default=0.0)

        if (found := compare([0.0] * len(expected))) is not None:
            return found
        nudged = self._after(self.eager, [self._nudged(x) if x.is_floating_point() else x for x in before])
        return compare([NUDGES * _largest(x.float() - y.float()) for x, y in zip(nudged, expected, strict=True)])

    def _after(self, run: Callable[[], None], before: list[Tensor]) -> list[Tensor]:
        _assign(self.tensors, before)
        run()
        return self.tensors

    def _nudged(self, x: Tensor) -> Tensor:
        return x * (1 + NUDGE * torch.randn(x.shape, generator=self.generator))


def _is_close(found: Tensor, wanted: Tensor, before: Tensor, noise: float) -> bool:
    if torch.equal(found, wanted):
        return True
    change = (wanted - before).abs().nan_to_num(0, 0)
    allowed = noise + TOLERANCE * (change + 0.1 * _largest(change)) + 1e-5 * wanted.abs()
    return bool((((found - wanted).abs() <= allowed) | (found == wanted) | (found.isnan() & wanted.isnan())).all())


def _share(marks: Tensor) -> float:
    return int(marks.count_nonzero()) / max(marks.numel(), 1)


def _is_finite(x: Tensor) -> bool:
    return not x.is_floating_point() or bool(x.sum().isfinite())


def _random_like(example: Tensor, spread: float | None, generator: torch.Generator) -> Tensor:
    """A single number is a rate, and stays positive. Indices become 0 or 1, and masks stay valid as they are."""
    if example.is_floating_point() and example.dim() and spread:
        return (spread * torch.randn(example.shape, generator=generator)).to(example.dtype)
    if example.dtype == torch.uint8:
        return torch.randint(256, example.shape, generator=generator, dtype=torch.uint8)
    uniform = torch.rand(example.shape, generator=generator)
    if example.is_floating_point():
        return (0.05 + 0.9 * uniform).to(example.dtype)
    if example.dtype == torch.bool and not example.any():
        return uniform < 0.3
    return (uniform < 0.5).long() if example.dtype == torch.int64 and not example.any() else example


def _largest(differences: Tensor) -> float:
    return differences.abs().nan_to_num(0, 0).max().item() if differences.numel() else 0.0


def _assign(tensors: list[Tensor], values: list[Tensor]) -> None:
    for tensor, value in zip(tensors, values, strict=True):
        tensor.copy_(value)
