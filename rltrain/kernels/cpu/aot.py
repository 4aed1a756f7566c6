"""Compiling programs ahead of time for the CPU."""

import ctypes
import gc
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.utils.stateless import _reparametrize_module

from rltrain.kernels.cpu import building, cache
from rltrain.kernels.cpu.codegen import Source
from rltrain.kernels.cpu.plans import Plan
from rltrain.kernels.cpu.playback import Playback
from rltrain.kernels.cpu.tracing import Trace
from rltrain.kernels.kernel import Program

Function = Callable[..., None]


def compile_programs(programs: Sequence[Program], on_build: Callable[[], None], threads: int = 1) -> list[Playback]:
    """`on_build` is told before a compile."""
    lifted = [_lift(*program) for program in programs]
    with _without_collecting():
        plans = [make_plan(function, arguments) for function, arguments in lifted]
        source = Source(plans, 1 if sys.platform == "win32" else threads)  # It needs POSIX threads.
    units = source.units

    def build(path: Path) -> None:
        on_build()
        building.build_library(units, path)

    key = building.cache_key(units)
    with cache.entry(key, build) as path:
        library = ctypes.CDLL(str(path))
    parts = zip(plans, source.calls, lifted, strict=True)
    return [Playback(plan, calls, library, key, arguments) for plan, calls, (_, arguments) in parts]


def make_plan(function: Function, arguments: Sequence[Tensor]) -> Plan:
    return Plan(Trace(function, [tensor.clone() for tensor in arguments]))


@contextmanager
def _without_collecting() -> Iterator[None]:
    """So many new objects would start a collection of all of Python's, which takes as long as the tracing."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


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
