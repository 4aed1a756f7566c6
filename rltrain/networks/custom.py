"""Users' own encoders, which may be pretrained, frozen, or keep things that torch does not know of."""

import contextlib
import copy
from collections.abc import Iterator
from typing import Any

import cloudpickle
import torch
from torch import Tensor, nn

from rltrain.randomness import generators

TORCHS_OWN = frozenset(vars(nn.Module()))


@contextlib.contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Turns off dropout and batch statistics. Afterwards each part is in the mode that it had."""
    training = [part for part in module.modules() if part.training]
    for part in training:
        part.training = False
    try:
        yield
    finally:
        for part in training:
            part.training = True


def hold_frozen_parts(encoder: nn.Module) -> None:
    """A BatchNorm whose weights are frozen would still move its statistics."""
    for part in encoder.modules():
        trained = [weights.requires_grad for weights in part.parameters()]
        if trained and not any(trained):
            part.eval()


@torch.no_grad()
def python_side_effect(encoder: nn.Module, shape: tuple[int, ...]) -> str | None:
    """What it does outside torch, if anything. A compiled function would do that once, and repeat the result."""
    outputs = []
    for _ in range(2):
        own = copy.deepcopy(encoder)
        with generators.seeded(0):
            before = _python_state(own)
            outputs.append(own(torch.rand(4, *shape)))
            changed = [name for name, value in _python_state(own).items() if before.get(name) != value]
        if changed:
            return "draws random numbers outside torch" if changed[0] == "" else f"keeps state in Python ({changed[0]})"
    return None if outputs[0].nan_to_num().equal(outputs[1].nan_to_num()) else "keeps state in Python"


def _python_state(encoder: nn.Module) -> dict[str, Any]:
    sources = generators.sources()
    state: dict[str, Any] = {
        f"{path}.{name}".lstrip("."): _fingerprint(value)
        for path, part in encoder.named_modules()
        for name, value in vars(part).items()
        if name not in TORCHS_OWN
    }
    return state | {"": [sources[name].fingerprint(sources[name].get()) for name in ("numpy", "random")]}


def _fingerprint(value: Any) -> bytes:
    return cloudpickle.dumps(value.detach().tolist() if isinstance(value, Tensor) else value)
