"""The way between the host and a device.

Each copy to or from a GPU, and each wait for it, takes as long as a small network's whole update. So work is queued,
and then all its inputs go up in one pinned block, and all its results come down in another.
"""

import contextlib
import functools
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rltrain.kernels.arrays import aligned, to_tensor
from rltrain.types import Array

MOST_BYTES = 64_000_000  # A longer queue is sent at once.


class _Job(NamedTuple):
    work: Callable[..., object]  # It takes the inputs, and then the room for its result, as tensors on the device.
    inputs: Sequence[Tensor]
    result: Array  # Bytes.


class Link:
    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.is_direct = device.type == "cpu"  # Nothing needs to be queued.
        self._jobs: list[_Job] = []
        self._bytes = 0
        self._waiting: list[Callable[[], object]] = []
        self._in_round = False
        self._blocks: dict[str, tuple[Tensor, Tensor]] = {}  # For each direction, on the host and on the device.

    def queue(self, work: Callable[..., object], inputs: Sequence[Tensor], result: Array | None = None) -> None:
        """`result` is filled by the next `flush`."""
        self._jobs.append(_Job(work, inputs, np.empty(0, np.uint8) if result is None else result))
        self._bytes += sum(tensor.nbytes for tensor in inputs)
        if self._bytes > MOST_BYTES:
            self.flush()

    def setter(self, tensor: Tensor) -> Callable[[Array], None]:
        """A function that copies values into it. NumPy takes a fraction of torch's time for a few numbers."""
        if self.is_direct:
            return functools.partial(tensor.numpy().__setitem__, ...)
        return lambda values: self.queue(lambda given, _: tensor.copy_(given), [to_tensor(values)])

    def after(self, function: Callable[..., object], *arguments: Any) -> None:
        """Call it once the results of all work so far have arrived."""
        if self._in_round:
            self._waiting.append(functools.partial(function, *arguments))
            return
        if self._jobs:
            self.flush()
        function(*arguments)

    @contextlib.contextmanager
    def round(self) -> Iterator[None]:
        """Inside it, `after` waits for its end."""
        self._in_round = True
        try:
            yield
            self.flush()
            for function in self._waiting:
                function()
        finally:
            self._in_round = False
            self._jobs = []
            self._waiting = []

    def flush(self) -> None:
        jobs, self._jobs = self._jobs, []
        self._bytes = 0
        if not jobs:
            return
        given = [tensor for job in jobs for tensor in job.inputs]
        host_inputs, inputs, ups = self._room("up", [tensor.nbytes for tensor in given])
        host_results, results, downs = self._room("down", [job.result.nbytes for job in jobs])
        for tensor, place in zip(given, ups, strict=True):
            _as(host_inputs[place], tensor).copy_(tensor)
        self.transfer(inputs, host_inputs, wait=not len(results))  # The next flush will write over the block.
        places = iter(ups)
        for job, place in zip(jobs, downs, strict=True):
            job.work(*(_as(inputs[next(places)], tensor) for tensor in job.inputs), results[place])
        if len(results):
            self.transfer(host_results, results, wait=True)
        for job, place in zip(jobs, downs, strict=True):
            job.result[...] = host_results[place].numpy()

    def transfer(self, destination: Tensor, source: Tensor, wait: bool) -> None:
        destination.copy_(source, non_blocking=not wait)

    def _room(self, direction: str, sizes: list[int]) -> tuple[Tensor, Tensor, list[slice]]:
        """Bytes on the host and on the device, and a place in them for each size."""
        *starts, total = np.cumsum([0, *map(aligned, sizes)]).tolist()
        if direction not in self._blocks or len(self._blocks[direction][0]) < total:
            host = torch.empty(2 * total, dtype=torch.uint8, pin_memory=self.device.type == "cuda")
            self._blocks[direction] = host, torch.empty_like(host, device=self.device, pin_memory=False)
        host, remote = self._blocks[direction]
        return host[:total], remote[:total], [slice(at, at + size) for at, size in zip(starts, sizes, strict=True)]


def link_to(device: torch.device) -> Link:
    """All kernels on a device share one, so that their work stays in order."""
    device = torch.empty(0, device=device).device  # That gives `cuda` its index.
    return _LINKS.setdefault(device, Link(device))


# One goes with its last user, and so do its blocks and any work that is still queued, with the tensors of that work.
_LINKS: weakref.WeakValueDictionary[torch.device, Link] = weakref.WeakValueDictionary()


def _as(raw: Tensor, example: Tensor) -> Tensor:
    return raw.view(example.dtype).view(example.shape)
