"""Compiling programs ahead of time for the CPU."""

import hashlib
import platform
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.utils.stateless import _reparametrize_module

from rltrain.kernels.backends import compiler
from rltrain.kernels.cpu import cache, products
from rltrain.kernels.cpu.codegen import Plan
from rltrain.kernels.cpu.playback import Playback
from rltrain.kernels.cpu.tracing import Trace
from rltrain.kernels.kernel import Program, Runner

Function = Callable[..., None]

# None of these lets the compiler assume that there is no NaN, or change the order of a sum.
FLAGS = "-std=c++17 -O2 -shared -fPIC -w -fopenmp-simd -ffp-contract=fast -fno-math-errno -fno-trapping-math"
X86_FLAGS = "-march=native -mprefer-vector-width=512"


def compile_programs(programs: Sequence[Program], on_build: Callable[[], None]) -> list[Runner]:
    """`on_build` is told before a compile."""
    lifted = [_lift(*program) for program in programs]
    plans = [make_plan(function, arguments) for function, arguments in lifted]
    sources = [products.SOURCE.read_text(), *(plan.source for plan in plans)]
    keys = cache_keys(sources)

    def build(missing: dict[str, Path]) -> None:
        on_build()
        with ThreadPoolExecutor() as pool:
            list(pool.map(_build, [sources[keys.index(key)] for key in missing], missing.values()))

    with cache.entries(keys, build) as (shared, *libraries):
        parts = zip(plans, libraries, lifted, strict=True)
        return [Playback(plan, library, shared, arguments).run for plan, library, (_, arguments) in parts]


def make_plan(function: Function, arguments: Sequence[Tensor]) -> Plan:
    return Plan(Trace(function, [tensor.clone() for tensor in arguments]), _threads())


def cache_keys(sources: Sequence[str]) -> list[str]:
    """Each covers all that a library's code depends on."""
    toolchain = [
        _command(),
        shutil.which(compiler()),
        subprocess.run([compiler(), "--version"], capture_output=True).stdout,
        sorted(item for item in torch.cpu.get_capabilities().items() if not item[0].startswith("num_")),
    ]
    return [hashlib.sha256(repr((source, toolchain)).encode()).hexdigest()[:32] for source in sources]


def _threads() -> int:
    return torch.get_num_threads() if sys.platform == "linux" else 1  # Elsewhere, compilers come without OpenMP.


def _command() -> list[str]:
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    return [compiler(), *FLAGS.split(), *X86_FLAGS.split() * is_x86, *["-fopenmp"] * (_threads() > 1)]


def _build(source: str, library: Path) -> None:
    # In a new directory, so that the compiler of a killed run cannot write over a later one's work.
    with tempfile.TemporaryDirectory(prefix="rltrain-build-") as scratch:
        Path(scratch, "program.cpp").write_text(source, encoding="utf-8")
        command = [*_command(), f"{scratch}/program.cpp", "-o", f"{scratch}/program.so"]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise RuntimeError(f"{command[0]} failed: {done.stderr.strip()}")
        shutil.copyfile(Path(scratch, "program.so"), library)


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
