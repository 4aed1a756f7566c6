"""Compiling programs ahead of time for the CPU."""

import hashlib
import logging
import os
import re
import shutil
import subprocess
import tempfile
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.stateless import _reparametrize_module
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map

from rltrain.kernels.backends import compiler
from rltrain.kernels.cpu import cache
from rltrain.kernels.cpu.playback import Playback
from rltrain.kernels.kernel import Program, Runner

Function = Callable[..., None]

# Inductor sets its cache directory as it loads, and that changes no code.
FLAG_VARIABLES = re.compile(r"ATEN_CPU_CAPABILITY|(TORCHINDUCTOR|AOT_INDUCTOR)_(?!CACHE_DIR)\w+")


def compile_programs(programs: Sequence[Program], on_build: Callable[[], None]) -> list[Runner]:
    """`on_build` is told before a slow compile."""
    lifted = [_lift(*program) for program in programs]
    keys = [cache_key(function, _copies(arguments)) for function, arguments in lifted]

    def build(missing: dict[str, Path]) -> None:
        on_build()
        _build({path: lifted[keys.index(key)] for key, path in missing.items()})

    with cache.entries(keys, build) as libraries:
        return [Playback(library, arguments).run for library, (_, arguments) in zip(libraries, lifted, strict=True)]


def _build(wanted: dict[Path, tuple[Function, list[Tensor]]]) -> None:
    """The C++ compiler works on one library while the next is traced."""
    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)  # It warns of a missing GPU.
    # In a new directory, so that a killed build leaves nothing that a later one would trust.
    with tempfile.TemporaryDirectory(prefix="rltrain-build-") as scratch, ThreadPoolExecutor() as pool:
        with warnings.catch_warnings(action="ignore"):
            from rltrain.kernels.cpu.inductor import prepare

            builds = [
                pool.submit(_run, prepare(function, _copies(arguments), Path(scratch, path.name)))
                for path, (function, arguments) in wanted.items()
            ]
        for path, build in zip(wanted, builds, strict=True):
            build.result()
            shutil.copyfile(Path(scratch, path.name), path)


def _run(command: list[str]) -> None:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed: {done.stderr.strip()}")


def _lift(module: nn.Module, function: Function, inputs: list[Tensor]) -> tuple[Function, list[Tensor]]:
    """Make the module's tensors leading arguments: one per storage, so that views of it stay views."""
    named = dict(module.named_parameters()) | dict(module.named_buffers())
    owners: dict[int, Tensor] = {}
    for tensor in named.values():
        storage = tensor.untyped_storage()
        whole = tensor.detach() if tensor.nbytes == storage.nbytes() else tensor.new_empty(0).set_(storage)
        owners.setdefault(storage.data_ptr(), whole)
    places = {name: (t.untyped_storage().data_ptr(), int(t.storage_offset())) for name, t in named.items()}

    def lifted(*tensors: Tensor) -> None:
        given = dict(zip(owners, tensors, strict=False))
        views = {}
        for name, tensor in named.items():
            address, offset = places[name]
            view = given[address]
            if view.shape != tensor.shape:
                view = view.view(-1).narrow(0, offset, tensor.numel()).view(tensor.shape)
            views[name] = view.detach().requires_grad_() if tensor.requires_grad else view
        with _reparametrize_module(module, views, tie_weights=True), torch.enable_grad():
            function(*tensors[len(owners) :])

    return lifted, [*owners.values(), *inputs]


class _GraphFingerprint(TorchDispatchMode):
    """Writes down the graph as it runs. `make_fx` gives the same, but its imports alone take seconds."""

    def __init__(self, inputs: Sequence[Tensor]) -> None:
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
        if {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(op.tags) and "index" not in str(op):
            raise ValueError(f"the network branches on its data ({op})")
        reads = tree_map(self.name, (args, kwargs))
        # Attention has this tag even with no dropout, so what counts is whether the generator moves.
        generator = torch.get_rng_state().tolist() if torch.Tag.nondeterministic_seeded in op.tags else None
        result = op(*args, **(kwargs or {}))
        if generator and (generator != torch.get_rng_state().tolist() or (kwargs or {}).get("generator")):
            raise ValueError(f"the network draws random numbers of its own ({op})")
        self.lines.append((str(op), reads, tree_map(lambda value: self.name(value, new=True), result)))
        return result


def cache_key(function: Function, example: Sequence[Tensor]) -> str:
    with torch.random.fork_rng(devices=[]), _GraphFingerprint(example) as fingerprint:
        function(*example)
    return hashlib.sha256(repr((fingerprint.lines, _toolchain())).encode()).hexdigest()[:32]


def _toolchain() -> list[Any]:
    """All else that a library's code depends on."""
    return [
        torch.__version__,
        torch.get_num_threads(),
        sorted(item for item in torch.cpu.get_capabilities().items() if not item[0].startswith("num_")),
        torch.backends.cpu.get_cpu_capability(),
        sorted((name, value) for name, value in os.environ.items() if FLAG_VARIABLES.fullmatch(name)),
        shutil.which(compiler()),
        subprocess.run([compiler(), "--version"], capture_output=True).stdout,
        [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))],
    ]


def _copies(tensors: list[Tensor]) -> list[Tensor]:
    return [tensor.clone() for tensor in tensors]
