"""The C++ of a loop. It uses the vectors of lanes.h, so that its speed depends on no compiler's vectorizer."""

import itertools
import math
from typing import NamedTuple

import torch

from rltrain.kernels.cpu.formulas import LANE_TYPES
from rltrain.kernels.cpu.routines import Routine, closed, stored_type
from rltrain.kernels.cpu.steps import Loop, Statement, View

LANES = 16  # Of the widest vector. The C++ says how many this CPU has.
TOTALS_AT_ONCE = 512  # Their running values stay in the nearest cache.
TERMS_AT_ONCE = 128  # Short sums keep their precision, and the CPU can work on the next before one has ended.
MOST_FLOAT_TERMS = 2048  # In one lane of a sum. More are added up as doubles.
MOST_LINES_TO_UNROLL = 11  # A longer body gains too little for the time that it takes to compile.
LEAST_WORK_FOR_THREADS = 2**16


class Axis(NamedTuple):
    size: int
    strides: tuple[int, ...]  # For each view.
    reduced: bool


class Total(NamedTuple):
    """The lines for one reduction, by their place in the nest."""

    start: list[str]
    start_block: list[str]
    add: list[str]
    end_block: list[str]
    end: list[str]


def loop_routine(loop: Loop, threads: int) -> Routine:
    return _Nest(loop, threads).routine()


class _Nest:
    """The kept axes are outside and the reduced ones inside. One axis is cut into blocks, and those into vectors."""

    def __init__(self, loop: Loop, threads: int) -> None:
        self.loop = loop
        self.views = list(dict.fromkeys([*loop.reads, *loop.stored]))
        axes = _joined_axes(loop, self.views)
        is_arg = any(statement.reduction == "argmax" for statement in loop.statements)
        candidates = [axis for axis in axes if not (is_arg and axis.reduced)] or [
            Axis(1, (0,) * len(self.views), False)
        ]
        self.vector = min(candidates, key=lambda axis: _cost(axis, loop, len(self.views)))
        self.others = {f"i{number}": axis for number, axis in enumerate(axes) if axis is not self.vector}
        self.terms = math.prod(axis.size for axis in axes if axis.reduced)
        self.rest = f"{self.vector.size % LANES} % LANES"
        can_share = math.prod(loop.shape) >= LEAST_WORK_FOR_THREADS and any(not axis.reduced for axis in axes)
        self.shares = threads if can_share else 1
        self.block = self._block()

    def _block(self) -> int:
        size = self.vector.size
        if self.vector.reduced:
            return size if size <= 2 * TERMS_AT_ONCE else TERMS_AT_ONCE
        if self.shares > 1 and all(axis.reduced for axis in self.others.values()):
            size = min(size, math.ceil(size / self.shares / LANES) * LANES)
        return min(size, TOTALS_AT_ONCE) if self.loop.reduced else size

    def routine(self) -> Routine:
        names = {view: f"r{number}" for number, view in enumerate(self.loop.reads)}
        body = [f"const auto {name} = {self._read(view)};" for view, name in names.items()]
        totals = []
        for number, statement in enumerate(self.loop.statements):
            name = f"v{number}"
            value = statement.formula.format(*(names[source] for source in statement.sources))
            if statement.reduction:
                totals.append((self._along if self.vector.reduced else self._across)(statement, name, value))
                body += totals[-1].add
            else:
                body.append(f"const auto {name} = {value};")
                names[statement.target] = name
        body += [self._write(view, names[view]) for view in self.loop.stored if view in names]
        start, start_block, _, end_block, end = ([line for total in totals for line in total[x]] for x in range(5))
        inner = closed([*self._opening(reduced=True), *start_block, *self._each_vector(body), *end_block])
        return Routine(
            "\n".join(closed([*self._opening(reduced=False), *start, *inner, *end])), self.views, self.shares
        )

    def _opening(self, reduced: bool) -> list[str]:
        """Threads share out the outermost loop."""
        counters = [(name, axis.size) for name, axis in self.others.items() if axis.reduced == reduced]
        if self.vector.reduced == reduced and self.block < self.vector.size:
            counters.append(("block", math.ceil(self.vector.size / self.block)))
        lines = [f"for (long {name} = 0; {name} < {size}; {name}++) {{" for name, size in counters]
        if self.shares > 1 and not reduced:
            if not counters:
                return ["if (share == 0) {"]
            name, size = counters[0]
            first, last = (f"{size}L * {share} / {self.shares}" for share in ("share", "(share + 1)"))
            lines[0] = f"for (long {name} = {first}, last = {last}; {name} < last; {name}++) {{"
        return lines

    def _each_vector(self, lines: list[str]) -> list[str]:
        """`x` counts elements from the start of the block, and `at` from that of the axis."""
        size = self.vector.size
        first = f"block * {self.block}" if self.block < size else "0"
        more = f"x < {self.block}" + (f" && {first} + x < {size}" if size % self.block else "")
        position = [f"const long at = {first} + x;"]
        if size % LANES:
            position.append(f"const bool whole = at + LANES <= {size};")
        pragma = ["#pragma GCC unroll 4"] if self.block <= 8 * LANES and len(lines) <= MOST_LINES_TO_UNROLL else []
        return [*pragma, f"for (long x = 0; {more}; x += LANES) {{", *position, *lines, "}"]

    def _across(self, statement: Statement, name: str, value: str) -> Total:
        """Each lane has a total of its own."""
        kind, first = _accumulator(statement, self.terms)
        own = result = f"{name}[x / LANES]"
        start = [f"Lanes<{kind}> {name}[groups({self.block}, LANES)];", f"for (auto& x : {name}) x = {first};"]
        value = f"as<{kind}>({value})"
        add = []
        combine = statement.reduction
        if combine == "argmax":
            (position,) = (counter for counter, axis in self.others.items() if axis.reduced)
            result = f"{name}_at[x / LANES]"
            start.append(f"Integers {name}_at[groups({self.block}, LANES)] = {{}};")
            better = f"truth(({value} > {own}) | (({value} != {value}) & ({own} == {own})))"
            add.append(f"{result} = choose({better}, all<int32_t>({position}), {result});")
            combine = "max_"
        add.append(f"{own} = {combine}({own}, {value});")
        result = f"as<{LANE_TYPES[statement.target.dtype]}>({result})"
        return Total(start, [], add, [], self._each_vector([self._write(statement.target, result)]))

    def _along(self, statement: Statement, name: str, value: str) -> Total:
        """The lanes share one total. That of a long axis adds up those of its blocks."""
        combine = statement.reduction
        short, short_first = _accumulator(statement, 1)
        kind, first = _accumulator(statement, self.terms // 4)
        value = f"as<{short}>({value})"
        if self.vector.size % LANES:
            value = f"padded<{self.rest}>({value}, {short_first}, whole)"
        start = [f"auto {name} = {first};"]
        end = [f"*({self._pointer(statement.target)}) = fold<Lanes<{kind}>, {combine}>({name})[0];"]
        if self.block == self.terms:
            return Total(start, [], [f"{name} = {combine}({name}, {value});"], [], end)
        part = f"{name}_part"
        end_block = [f"{name} = {combine}({name}, as<{kind}>({part}));"]
        return Total(
            start, [f"auto {part} = {short_first};"], [f"{part} = {combine}({part}, {value});"], end_block, end
        )

    def _read(self, view: View) -> str:
        stride = self.vector.strides[self.views.index(view)]
        if stride == 0:
            return f"all<{LANE_TYPES[view.dtype]}>(*({self._pointer(view)}))"
        value = self._access("read", view)
        return f"as<int32_t>({value})" if view.dtype == torch.bool else value

    def _write(self, view: View, value: str) -> str:
        if self.vector.size == 1:
            return f"*({self._pointer(view)}) = {value}[0];"
        return (
            self._access("write", view, f"as<{stored_type(view)}>({value})" if view.dtype == torch.bool else value)
            + ";"
        )

    def _access(self, verb: str, view: View, *value: str) -> str:
        stride = self.vector.strides[self.views.index(view)]
        is_usual = view.dtype == torch.float32 and stride == 1
        if is_usual and self.vector.size % LANES == 0:
            return f"{'store' if value else 'load'}({', '.join([self._pointer(view), *value])})"
        arguments = ", ".join([self._pointer(view), *value, "whole" if self.vector.size % LANES else "true"])
        return f"{verb}_floats<{self.rest}>({arguments})" if is_usual else f"{verb}<{self.rest}, {stride}>({arguments})"

    def _pointer(self, view: View) -> str:
        number = self.views.index(view)
        axes = [*self.others.items(), ("at", self.vector)]
        return " + ".join([f"p{number}", *(f"{name} * {x.strides[number]}" for name, x in axes if x.strides[number])])


def _joined_axes(loop: Loop, views: list[View]) -> list[Axis]:
    """Two axes become one if every view runs on from the end of one to the next step of the other."""
    reduced_axes = loop.reduced
    axes = [
        Axis(size, tuple(view.strides[i] for view in views), i in reduced_axes) for i, size in enumerate(loop.shape)
    ]
    axes.sort(key=lambda axis: -sum(axis.strides))
    while True:
        for outer, inner in itertools.permutations(range(len(axes)), 2):
            size, strides, reduced = axes[inner]
            if axes[outer][1:] == (tuple(size * stride for stride in strides), reduced):
                axes[inner] = Axis(axes[outer].size * size, strides, reduced)
                del axes[outer]
                break
        else:
            return axes


def _cost(axis: Axis, loop: Loop, views: int) -> float:
    """Roughly the instructions for each element, with vectors along this axis."""
    work = views + sum(15 if "_(" in statement.formula else 1 for statement in loop.statements)
    folds = 10 * sum(bool(statement.reduction) for statement in loop.statements) * axis.reduced
    return (math.ceil(axis.size / LANES) * work + folds) / axis.size + 1.5 * sum(stride > 1 for stride in axis.strides)


def _accumulator(statement: Statement, terms: int) -> tuple[str, str]:
    """The type of its lanes, and its first value."""
    dtype = statement.sources[0].dtype if statement.reduction == "argmax" else statement.target.dtype
    kind = LANE_TYPES[dtype]
    if statement.reduction == "sum_":
        kind = "double" if dtype.is_floating_point and terms > MOST_FLOAT_TERMS else kind
        return kind, f"Lanes<{kind}>{{}}"
    if dtype.is_floating_point:
        return kind, f"all<{kind}>({'' if statement.reduction == 'min_' else '-'}__builtin_inff())"
    return "int64_t", f"all<int64_t>({'INT64_MAX' if statement.reduction == 'min_' else 'INT64_MIN'})"
