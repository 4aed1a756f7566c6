"""Users' own encoders, which may be pretrained, frozen, or keep things that torch does not know of."""

import contextlib
import copy
import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from types import FunctionType, SimpleNamespace
from typing import Any

import cloudpickle
import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from rltrain.randomness import generators

TORCHS_OWN = frozenset(vars(nn.Module()))
RANDOM = "draws random numbers outside torch"
LIBRARIES = ("torch.", "builtins")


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


class _Reads(TorchFunctionMode):
    """Notices a tensor's values passing into Python."""

    EXITS = ("numpy", "__array__", "item", "tolist", "__bool__", "__float__", "__int__", "__index__")
    seen = False

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        self.seen = self.seen or getattr(function, "__name__", None) in self.EXITS
        return function(*arguments, **(options or {}))


def python_side_effect(encoder: nn.Module, shape: tuple[int, ...]) -> str | None:
    """What it does outside torch, if anything. A compiled function would do that once, and repeat the result."""
    for is_learning in (True, False):
        outputs = []
        for _ in range(2):
            own = copy.deepcopy(encoder)
            mode = contextlib.nullcontext() if is_learning else evaluating(own)
            with generators.seeded(0), torch.set_grad_enabled(is_learning), mode:
                inputs = torch.rand(4, *shape)
                before, tensors = _python_state(own), _tensors(own)
                with _Reads() as reads:
                    outputs.append(own(inputs).detach())
                changed = [name for name, value in _python_state(own).items() if before.get(name) != value]
            if changed:
                return RANDOM if "" in changed else f"keeps state in Python ({changed[0]})"
            if assigned := [name for name, tensor in _tensors(own).items() if tensors.get(name) is not tensor]:
                return f"assigns a new tensor to {assigned[0]}, in place of changing it with copy_"
            if reads.seen:
                return "reads a tensor's values in Python or NumPy"
        if not outputs[0].nan_to_num().equal(outputs[1].nan_to_num()):
            return "keeps state in Python"
    return None


class Watch:
    """Notices changes to what encoders may read in Python: their attributes, and their modules' globals."""

    def __init__(self, encoders: Iterable[nn.Module]) -> None:
        parts = [part for encoder in encoders for part in encoder.modules()]
        kinds = {kind for part in parts for kind in type(part).__mro__ if not kind.__module__.startswith(LIBRARIES)}
        functions = [x for kind in kinds for x in vars(kind).values() if isinstance(x, FunctionType)]
        places: list[tuple[Mapping[str, Any], Iterable[str]]] = [(vars(kind), vars(kind)) for kind in kinds]
        places += [(function.__globals__, function.__code__.co_names) for function in functions]
        for part in parts:
            places.append(
                (vars(part), {*_own_names(part), *(name for kind in kinds for name in vars(kind)), "training"})
            )
            places += [(own, own) for own in (part._parameters, part._buffers, part._modules) if isinstance(own, dict)]
        self._values = [(place, x, place.get(x)) for place, names in places for x in names if not x.startswith("__")]
        self._contents = [(x, value, _fingerprint(value)) for _, x, value in self._values if _may_change_within(value)]

    def change(self) -> str | None:
        """The name of something that has changed."""
        replaced = (name for place, name, value in self._values if not _is_same(place.get(name), value))
        altered = (name for name, value, before in self._contents if _fingerprint(value) != before)
        return next(replaced, None) or next(altered, None)


def _is_same(first: Any, second: Any) -> bool:
    return first is second or (isinstance(first, float | int | str) and type(first) is type(second) and first == second)


def _may_change_within(value: Any) -> bool:
    return isinstance(value, list | dict | set | np.ndarray | SimpleNamespace) or dataclasses.is_dataclass(value)


def _own_names(part: nn.Module) -> list[str]:
    """A recurrent layer of torch's keeps a cache of its weights."""
    return [name for name in vars(part) if name not in TORCHS_OWN and not name.startswith("_flat_weight")]


def _tensors(encoder: nn.Module) -> dict[str, Tensor]:
    return dict(encoder.named_buffers()) | dict(encoder.named_parameters())


def _python_state(encoder: nn.Module) -> dict[str, Any]:
    sources = generators.sources()
    state: dict[str, Any] = {
        f"{path}.{name}".lstrip("."): _fingerprint(vars(part)[name])
        for path, part in encoder.named_modules()
        for name in _own_names(part)
        if not isinstance(part, torch.jit.ScriptModule)
    }
    return state | {"": [sources[name].fingerprint(sources[name].get()) for name in ("numpy", "random")]}


def _fingerprint(value: Any) -> bytes | int:
    try:
        return cloudpickle.dumps(value.detach().tolist() if isinstance(value, Tensor) else value)
    except Exception:  # Such as a lock or a handle, which counts as the same while it is the same object.
        return id(value)
