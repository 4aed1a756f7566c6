"""Traced programs as the C++ of one library, which works on fixed memory.

Allocating each temporary and going through torch's dispatcher takes longer than a small network's arithmetic. Here
each address is settled once, as a CUDA graph does for a GPU.
"""

import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path

from rltrain.kernels.cpu.indexing import indexing_routine
from rltrain.kernels.cpu.loops import loop_routine
from rltrain.kernels.cpu.plans import Plan
from rltrain.kernels.cpu.products import product_routine
from rltrain.kernels.cpu.routines import Routine, stored_type
from rltrain.kernels.cpu.steps import Indexing, Loop, Product, Step, TorchCall


def _headers(*names: str) -> str:
    return "\n".join(Path(__file__).with_name(name).read_text(encoding="utf-8") for name in names)


PRELUDE = _headers("vectors.h")
FOR_LOOPS = _headers("lanes.h", "functions.h")
FOR_PRODUCTS = _headers("matrices.h", "dense.h", "sparse.h")
FOR_THREADS = _headers("threads.h")


class Source:
    """Each function that it exports takes the table of its plan's addresses, and gives false for a bad index."""

    def __init__(self, plans: Sequence[Plan], threads: int) -> None:
        self._threads = threads
        self._names: dict[tuple[str, str], str] = {}  # Steps with the same text share a function, across programs too.
        self._exported: list[str] = []
        self._is_threaded = False
        self.calls = [self._calls(plan) for plan in plans]  # For each: its functions, and what torch runs between them.

    @property
    def units(self) -> list[str]:
        """The files of the library, which can be compiled at the same time."""
        heads = {
            key: f'__attribute__((visibility("hidden"), noinline)) bool {name}({key[0]})'
            for key, name in self._names.items()
        }
        definitions: dict[str, list[str]] = {"product": [], "loop": []}
        for key, name in self._names.items():
            definitions[name.partition("_")[0]].append(f"{heads[key]} {{\n{key[1]}\nreturn true;\n}}")
        declarations = [f"{head};" for head in heads.values()]
        threads = [FOR_THREADS] if self._is_threaded else []
        units = ["\n".join([PRELUDE, FOR_LOOPS, *threads, *declarations, *definitions["loop"], *self._exported, ""])]
        if definitions["product"]:
            units.append("\n".join([PRELUDE, FOR_PRODUCTS, *definitions["product"], ""]))
        return units

    def _calls(self, plan: Plan) -> list[str | TorchCall]:
        calls: list[str | TorchCall] = []
        for by_torch, steps in itertools.groupby(plan.steps, lambda step: isinstance(step, TorchCall)):
            group = list(steps)
            calls += group if by_torch else [self._export(group, plan)]  # type: ignore[arg-type]
        return calls

    def _export(self, steps: Iterable[Step], plan: Plan) -> str:
        name = f"part_{len(self._exported)}"
        lines = [self._line(step, plan) for step in steps]
        self._exported.append("\n".join([f'extern "C" bool {name}(char** at) {{', *lines, "return true;", "}"]))
        return name

    def _line(self, step: Step, plan: Plan) -> str:
        routine = self._routine(step)
        kind = "product" if isinstance(step, Product) else "loop"
        name = self._names.setdefault((routine.parameters, routine.body), f"{kind}_{len(self._names)}")
        pointers = ", ".join("({}*)(at[{}] + {})".format(stored_type(x), *plan.place(x)) for x in routine.views)
        if routine.shares > 1:
            self._is_threaded = True
            return f"share_out([](char** at, int share) {{ {name}({pointers}, share); }}, at, {routine.shares});"
        call = f"{name}({pointers}, 0)"
        return f"if (!{call}) return false;" if isinstance(step, Indexing) else f"{call};"

    def _routine(self, step: Step) -> Routine:
        if isinstance(step, Product):
            return product_routine(step, self._threads)
        assert isinstance(step, Loop | Indexing)
        return loop_routine(step, self._threads) if isinstance(step, Loop) else indexing_routine(step)
