"""Trace a method and compile it ahead of time for the CPU. All experimental torch API is in this module."""

import hashlib
import os
import shutil
import tempfile
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.stateless import _reparametrize_module
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map

from rltrain.compilation import cache

FlatFunction = Callable[..., Sequence[Tensor]]


def has_compiler() -> bool:
    names = [os.environ["CXX"]] if "CXX" in os.environ else ["g++", "clang++"]
    return any(shutil.which(name) for name in names)


def compile_function(
    module: nn.Module, function: FlatFunction, inputs: list[Tensor], on_build: Callable[[], None]
) -> Callable[[], Sequence[Tensor]]:
    """A call that runs `function` on what `inputs` then hold, and changes the module's tensors in place."""
    lifted, state = _lift(module, function)
    arguments = [*state, *inputs]

    def build(destination: Path) -> None:
        on_build()
        _build(lifted, [tensor.clone() for tensor in arguments], destination)

    with cache.entry(cache_key(lifted, [tensor.clone() for tensor in arguments]), build) as library:
        # The bare runner skips the per-call Python work of torch's wrappers, and checks neither shapes nor strides.
        runner = torch._C._aoti.AOTIModelContainerRunnerCpu(str(library), 1)
    return lambda: runner.run(arguments)


def _lift(module: nn.Module, function: FlatFunction) -> tuple[FlatFunction, list[Tensor]]:
    """Make the module's tensors leading arguments: one per storage, so that views of it stay views."""
    named = dict(module.named_parameters()) | dict(module.named_buffers())
    owners: dict[int, Tensor] = {}
    for tensor in named.values():
        storage = tensor.untyped_storage()
        whole = tensor.detach() if tensor.nbytes == storage.nbytes() else tensor.new_empty(0).set_(storage)
        owners.setdefault(storage.data_ptr(), whole)
    places = {name: (t.untyped_storage().data_ptr(), int(t.storage_offset())) for name, t in named.items()}

    def lifted(*tensors: Tensor) -> tuple[Tensor, ...]:
        given = dict(zip(owners, tensors, strict=False))
        views = {}
        for name, tensor in named.items():
            address, offset = places[name]
            view = given[address]
            if view.shape != tensor.shape:
                view = view.view(-1).narrow(0, offset, tensor.numel()).view(tensor.shape)
            views[name] = view.detach().requires_grad_() if tensor.requires_grad else view
        with _reparametrize_module(module, views, tie_weights=True), torch.enable_grad():
            return tuple(output.detach() for output in function(*tensors[len(owners) :]))

    return lifted, list(owners.values())


class _Recorder(TorchDispatchMode):
    """Writes down the graph as it runs. `make_fx` gives the same, but its imports alone take seconds."""

    def __init__(self, inputs: list[Tensor]) -> None:
        super().__init__()
        self.numbers: dict[Tensor, int] = {}
        self.lines: list[Any] = [self.name(tensor, new=True) for tensor in inputs]

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def name(self, value: Any, new: bool = False) -> Any:
        if not isinstance(value, Tensor):
            return value
        if not new and value not in self.numbers:
            return value.tolist(), value.dtype  # A constant, which the library will contain.
        return self.numbers.setdefault(value, len(self.numbers)), value.shape, value.stride(), value.dtype

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if torch.Tag.nondeterministic_seeded in op.tags:
            raise ValueError(f"the network draws random numbers of its own ({op})")
        if {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(op.tags) and "index" not in str(op):
            raise ValueError(f"the network branches on its data ({op})")
        reads = tree_map(self.name, (args, kwargs))
        result = op(*args, **(kwargs or {}))
        self.lines.append((str(op), reads, tree_map(lambda value: self.name(value, new=True), result)))
        return result


def cache_key(function: FlatFunction, example: list[Tensor]) -> str:
    with _Recorder(example) as recorder:
        outputs = [recorder.name(output) for output in function(*example)]
    cpu = sorted(item for item in torch.cpu.get_capabilities().items() if not item[0].startswith("num_"))
    parts = (recorder.lines, outputs, torch.__version__, torch.get_num_threads(), cpu)
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def _build(function: FlatFunction, example: list[Tensor], destination: Path) -> None:
    # Inductor trusts what it finds in its own cache, so a killed build must not leave files for the next one.
    with tempfile.TemporaryDirectory(prefix="rltrain-build-") as scratch, warnings.catch_warnings(action="ignore"):
        from torch._inductor import aot_compile
        from torch._inductor.runtime.cache_dir_utils import temporary_cache_dir
        from torch.fx.experimental.proxy_tensor import make_fx

        graph = make_fx(function, tracing_mode="fake", _allow_non_fake_inputs=True)(*example)
        with temporary_cache_dir(scratch), torch.no_grad():
            traced = torch.export.export(graph, tuple(example)).module()
            # Inductor hashes its precompiled headers with the openssl program.
            options = {"aot_inductor.precompile_headers": shutil.which("openssl") is not None}
            shutil.copyfile(str(aot_compile(traced, tuple(example), options=options)), destination)
