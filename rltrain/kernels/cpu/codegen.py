"""A traced program as C++ that works on fixed memory.

Allocating each temporary and going through torch's dispatcher takes longer than a small network's arithmetic. Here
each address is settled once, as a CUDA graph does for a GPU.
"""

import itertools
from pathlib import Path

from rltrain.kernels.cpu import products
from rltrain.kernels.cpu.fusion import fuse
from rltrain.kernels.cpu.loops import indexing_function, loop_function, stored_type
from rltrain.kernels.cpu.steps import Axes, Indexing, Loop, Matrix, Product, Step, TorchCall, View
from rltrain.kernels.cpu.tracing import Trace

ALIGNMENT = 64
PRELUDE = Path(__file__).with_name("functions.h").read_text()


class Plan:
    """Each function of the library reads a table of addresses: the arguments, the arena of all other tensors, the
    functions that multiply, and the offsets along each of `axes`."""

    def __init__(self, trace: Trace, threads: int) -> None:
        steps = fuse(trace.steps, trace.arguments)
        self._threads = threads
        self._arena = len(trace.arguments)
        self._places = {storage: (index, 0) for index, storage in enumerate(trace.arguments)}
        self.arena_bytes = self._lay_out_arena(steps, trace)
        self.constants = [(self._places[x][1], trace.storages[x]) for x in trace.constants & self._places.keys()]
        self.axes: dict[Axes, int] = {}
        self.calls: list[str | TorchCall] = []  # The library's functions, and what torch runs between them.
        self._names: dict[str, str] = {}  # Loops with the same text share a function.
        parts = []
        for by_torch, group in itertools.groupby(steps, lambda step: isinstance(step, TorchCall)):
            if by_torch:
                self.calls += group  # type: ignore[arg-type]
            else:
                self.calls.append(name := f"part_{len(self.calls)}")
                parts += [f'extern "C" bool {name}(char** at) {{', *map(self._lines, group), "return true;", "}"]
        loops = [f"static __attribute__((noinline)) bool {name}{text}" for text, name in self._names.items()]
        self.source = "\n".join([PRELUDE, *loops, *parts, ""])

    def place(self, view: View) -> tuple[int, int]:
        """Its entry in the table of addresses, and the bytes after that."""
        index, offset = self._places[view.storage]
        return index, offset + view.offset * view.dtype.itemsize

    def _lay_out_arena(self, steps: list[Step], trace: Trace) -> int:
        """Temporaries share memory when their lives do not overlap, so that they stay in the CPU's cache."""
        lives: dict[int, tuple[int, int]] = {}
        for time, step in enumerate(steps):
            for view in (*step.reads, *(step.stored if isinstance(step, Loop) else step.writes)):
                first, _ = lives.get(view.storage, (time, time))
                lives[view.storage] = (0, len(steps)) if view.storage in trace.constants else (first, time)
        taken: list[tuple[int, int, int, int]] = []  # Start and end in bytes, first and last use.
        for storage in sorted(lives, key=lambda storage: -trace.storages[storage].nbytes()):
            if storage not in self._places:
                first, last = lives[storage]
                offset = 0
                size = -(-trace.storages[storage].nbytes() // ALIGNMENT) * ALIGNMENT
                for start, stop, _, _ in sorted(other for other in taken if other[2] <= last and first <= other[3]):
                    if start < offset + size:
                        offset = max(offset, stop)
                taken.append((offset, offset + size, first, last))
                self._places[storage] = self._arena, offset
        return max((stop for _, stop, _, _ in taken), default=0)

    def _lines(self, step: Step) -> str:
        if isinstance(step, Product):
            calls = [self._product(step, *share) for share in products.shares(step, self._threads)]
            if len(calls) == 1:
                return calls[0]
            sections = [f"#pragma omp section\n{call}" for call in calls]
            return "\n".join([f"#pragma omp parallel sections num_threads({self._threads})", "{", *sections, "}"])
        assert isinstance(step, Loop | Indexing)
        text, views = loop_function(step, self._threads) if isinstance(step, Loop) else indexing_function(step)
        name = self._names.setdefault(text, f"loop_{len(self._names)}")
        return f"if (!{name}({', '.join(map(self._pointer, views))})) return false;"

    def _pointer(self, view: View) -> str:
        return "({}*)(at[{}] + {})".format(stored_type(view), *self.place(view))

    def _product(self, product: Product, rows: range, columns: range) -> str:
        words = [
            self._matrix(product.a, rows.start, 0),
            self._matrix(product.b, 0, columns.start),
            self._matrix(product.c, rows.start, columns.start),
            *map(str, [len(rows), len(columns), products.count(product.a.columns), int(product.add)]),
        ]
        return f"((Multiply)at[{self._arena + 1 + products.METHODS.index(product.method)}])({', '.join(words)});"

    def _matrix(self, matrix: Matrix, first_row: int, first_column: int) -> str:
        first_table = self._arena + 1 + len(products.METHODS)
        rows, columns = (first_table + self.axes.setdefault(axes, len(self.axes)) for axes in matrix[1:])
        offsets = f"(int*)at[{rows}] + {first_row}, (int*)at[{columns}] + {first_column}"
        runs = f"{products.run(matrix.rows)}, {products.run(matrix.columns)}"
        return f"{{{self._pointer(matrix.view)}, {offsets}, {runs}}}"
