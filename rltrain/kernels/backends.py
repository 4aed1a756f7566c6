"""Starting a backend, and falling back when it fails."""

import logging
from collections.abc import Sequence
from functools import partial

import torch

from rltrain.errors import describe
from rltrain.kernels.compiler import compiler, has_compiler
from rltrain.kernels.cuda_graph import capture
from rltrain.kernels.kernel import Backend, Kernel, Program, Runner
from rltrain.kernels.verify import verify

logger = logging.getLogger(__name__)


def fast_backend(device: torch.device) -> Backend:
    backends: dict[str, Backend] = {"cpu": "compiled", "cuda": "cuda_graph"}
    return backends.get(device.type, "eager")


def start_backend(kernels: Sequence[Kernel], backend: Backend, threads: int = 1) -> Backend:
    """Move all `kernels` to `backend`, or leave all eager after one notice. Gives the backend in use."""
    called = [kernel for kernel in kernels if kernel.program is not None]
    programs = [kernel.program for kernel in called if kernel.program is not None]
    if backend == "compiled" and not has_compiler():
        logger.warning(
            "No C++ compiler was found, so this run is eager and slower. Install %s, or name another in CXX.",
            compiler()[0],
        )
        return "eager"
    try:
        runners = _runners(programs, backend, threads)
    except Exception as error:
        logger.warning("Could not compile, so this run is eager and slower. %s", describe(error)[:300])
        logger.debug("The compile failed here:", exc_info=True)
        return "eager"
    for kernel, runner in zip(called, runners, strict=True):
        kernel.runner = runner
    return backend


def _runners(programs: list[Program], backend: Backend, threads: int) -> list[Runner]:
    if backend == "compiled":
        # Only now, so that a torch whose private functions have changed can cost no more than the compile.
        from rltrain.kernels.cpu import aot, cache

        notice = "Compiling this agent for the CPU. It takes a few seconds; later runs find it in the cache."
        runners = aot.compile_programs(programs, lambda: logger.info(notice), threads)
        for program, runner in zip(programs, runners, strict=True):
            cache.once(runner.fingerprint, partial(verify, program, runner))
        return list(runners)
    return [capture(program) if backend == "cuda_graph" else program.run for program in programs]
