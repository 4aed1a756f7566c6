"""The steps of a traced program in their final form, and a fixed place in memory for each of their tensors."""

from rltrain.kernels.arrays import aligned
from rltrain.kernels.cpu.fusion import fuse
from rltrain.kernels.cpu.sharing import share_memory
from rltrain.kernels.cpu.steps import Loop, View
from rltrain.kernels.cpu.tracing import Trace


class Plan:
    """A table of addresses has the program's arguments, and then an arena that holds all its other tensors."""

    def __init__(self, trace: Trace) -> None:
        self.steps = share_memory(fuse(trace.steps, trace.arguments), trace.sizes, {*trace.arguments, *trace.constants})
        self._places = {storage: (index, 0) for index, storage in enumerate(trace.arguments)}
        self.arena_bytes = self._lay_out_arena(trace)
        self.constants = [(self._places[key][1], x) for key, x in trace.constants.items() if key in self._places]

    def place(self, view: View) -> tuple[int, int]:
        """Its entry in the table of addresses, and the bytes after that."""
        index, offset = self._places[view.storage]
        return index, offset + view.offset * view.dtype.itemsize

    def _lay_out_arena(self, trace: Trace) -> int:
        """Temporaries share memory when their lives do not overlap, so that they stay in the CPU's cache."""
        lives: dict[int, tuple[int, int]] = {}
        for time, step in enumerate(self.steps):
            for view in (*step.reads, *(step.stored if isinstance(step, Loop) else step.writes)):
                first, _ = lives.get(view.storage, (time, time))
                lives[view.storage] = (0, len(self.steps)) if view.storage in trace.constants else (first, time)
        taken: list[tuple[int, int, int, int]] = []  # Start and end in bytes, first and last use.
        for storage in sorted(lives, key=lambda storage: -trace.sizes[storage]):
            if storage not in self._places:
                first, last = lives[storage]
                offset = 0
                size = aligned(trace.sizes[storage])
                for start, stop, _, _ in sorted(other for other in taken if other[2] <= last and first <= other[3]):
                    if start < offset + size:
                        offset = max(offset, stop)
                taken.append((offset, offset + size, first, last))
                self._places[storage] = len(trace.arguments), offset
        return max((stop for _, stop, _, _ in taken), default=0)
