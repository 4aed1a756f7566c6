"""Choosing the device."""

import contextlib
import itertools
import re
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import filelock
import torch

from rltrain.errors import UsageError, describe
from rltrain.system.locks import locked

# In a policy's forward pass over one batch. An update of that size takes a CPU core about 1.5 ms, which is several
# times what a GPU is expected to need for launching it and waiting. The figure has not been measured on a GPU.
LEAST_FLOPS = 3e7
CPU = torch.device("cpu")


class Placement(NamedTuple):
    device: torch.device
    reason: str | None = None  # Why `auto` chose it, if there was a choice.


def choose_device(name: str) -> torch.device:
    """For work of no known size, `auto` is the first GPU that works."""
    if name == "auto":
        return next((gpu for gpu in _gpus() if _fault(gpu) is None), CPU)
    if not re.fullmatch(r"cpu|mps|cuda(:(0|[1-9]\d?))?", name):
        raise UsageError(f"device={name} is not a device. Use auto, cpu, cuda, cuda:N or mps.")
    device = torch.device(name)
    found = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available())}[device.type]
    if not found:
        raise UsageError(f"device={name}, but PyTorch finds no such GPU on this machine. Use device=cpu.")
    if (device.index or 0) >= found:
        raise UsageError(f"device={name}, but the last GPU here is cuda:{found - 1}.")
    if device.type == "cuda" and (fault := _fault(device)):
        raise UsageError(f"device={name}, but {fault}. Install a torch that supports it, or use device=cpu.")
    return device


@contextlib.contextmanager
def place(name: str, flops: Callable[[], float], before: str | None = None) -> Iterator[Placement]:
    """The device for a run, which last trained on the kind of device in `before`, if it has begun.

    With `auto`, runs that overlap in time each take the GPU that has the fewest of them.
    """
    if name != "auto" or not (gpus := _gpus()):
        yield Placement(choose_device(name))
    elif before == "cpu":
        yield Placement(CPU, "the run began there")
    elif before is None and (work := flops()) < LEAST_FLOPS:
        yield Placement(CPU, f"a batch takes only {work / 1e6:.2g} MFLOP, too little for a GPU to gain on")
    else:
        while gpus:
            with _seat(gpus) as gpu:
                if (fault := _fault(gpu)) is None:
                    reason = "the run began on a GPU" if before else f"a batch takes {work / 1e6:,.0f} MFLOP"
                    yield Placement(gpu, reason)
                    return
            gpus.remove(gpu)
        yield Placement(CPU, fault)


def free_bytes(device: torch.device) -> int:
    return torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else 0


def _gpus() -> list[torch.device]:
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    return [torch.device("cuda", index) for index in range(count)]


def _fault(gpu: torch.device) -> str | None:
    """torch lists cards that it has no code for, and those whose memory is all taken."""
    try:
        with warnings.catch_warnings(action="ignore"):
            ones = torch.ones(8, 8, device=gpu)
            (ones @ ones).sum().item()
    except (RuntimeError, AssertionError) as error:
        return f"torch {torch.__version__} cannot run on {gpu} ({describe(error).splitlines()[0][:160]})"
    return None


@contextlib.contextmanager
def _seat(gpus: list[torch.device]) -> Iterator[torch.device]:
    """Each GPU has a row of locks. A run takes the first free one, trying every GPU's first before any second."""
    chosen = gpus[0]
    with contextlib.ExitStack() as held:
        for row, gpu in ((row, gpu) for row in itertools.count() for gpu in gpus) if len(gpus) > 1 else ():
            with contextlib.suppress(filelock.Timeout, PermissionError):  # It may be another user's.
                held.enter_context(locked(Path(tempfile.gettempdir(), f"rltrain-gpu-{gpu.index}-{row}.lock"), 0))
                chosen = gpu
                break
        yield chosen
