"""The C++ of a loop. It works on one element at a time, in an order that lets the compiler use vectors."""

import itertools
import math
from typing import NamedTuple

import torch

from rltrain.kernels.cpu.formulas import TYPES
from rltrain.kernels.cpu.steps import Indexing, Loop, Statement, View

LANES = 16
LONG_ROW = 1024  # The few elements left over at its end cost nothing worth saving.
MOST_FLOAT_TERMS = 2048  # In one lane of a sum. More are added up as doubles.
LEAST_WORK_FOR_THREADS = 2**16
SIMD = "#pragma omp simd"


class Function(NamedTuple):
    """It gives false for an index out of bounds."""

    text: str  # All that follows its name.
    views: list[View]  # It takes a pointer to the start of each.


class Axis(NamedTuple):
    size: int
    strides: tuple[int, ...]  # For each view.
    reduced: bool


def stored_type(view: View) -> str:
    return TYPES[torch.uint8 if view.dtype == torch.bool else view.dtype]


def loop_function(loop: Loop, threads: int) -> Function:
    """The nest has the kept axes outside and the reduced ones inside. One axis is cut into blocks of lanes."""
    views = list(dict.fromkeys([*loop.reads, *loop.stored]))
    totals = [statement for statement in loop.statements if statement.reduction]
    axes = _joined_axes(loop, views)
    is_arg = any(total.reduction == "argmax" for total in totals)
    candidates = [axis for axis in axes if not (is_arg and axis.reduced)] or [Axis(1, (0,) * len(views), False)]
    vector = min(candidates, key=lambda axis: _cost(axis, loop, len(views)))
    others = {f"i{number}": axis for number, axis in enumerate(axes) if axis is not vector}
    size = vector.size

    # Where the lanes do not divide the axis, its last block overlaps the one before, unless that would do harm.
    may_overlap = size > LANES and not set(loop.reads) & set(loop.stored)
    if not totals:
        lanes = LANES if may_overlap and size % LANES and size < LONG_ROW else size
    elif not vector.reduced and size % LANES == 0:
        lanes = math.gcd(size, 4 * LANES)
    else:
        lanes = LANES if may_overlap else size if size < LANES else math.gcd(size, LANES)
    blocks = [
        f"for (int64_t b = 0; b < {size}; b += {lanes}) {{",
        f"const int64_t first = min_<int64_t>(b, {size - lanes});",
    ]
    each_lane = f"for (int64_t l = 0; l < {lanes}; l++)"

    def element(view: View) -> str:
        number = views.index(view)
        terms = [f"{name} * {axis.strides[number]}" for name, axis in others.items() if axis.strides[number]]
        terms += [f"(first + l) * {vector.strides[number]}"] * bool(vector.strides[number])
        return f"p{number}[{' + '.join(terms) or 0}]"

    def opening(reduced: bool) -> list[str]:
        own = [(name, axis) for name, axis in others.items() if axis.reduced == reduced]
        lines = [f"for (int64_t {name} = 0; {name} < {axis.size}; {name}++) {{" for name, axis in own]
        return lines + blocks * (vector.reduced == reduced)

    names = {view: f"r{number}" for number, view in enumerate(loop.reads)}
    before, after = [], []
    body = [f"const {TYPES[view.dtype]} {name} = {element(view)};" for view, name in names.items()]
    for number, statement in enumerate(loop.statements):
        name = f"v{number}"
        value = statement.formula.format(*(names[source] for source in statement.sources))
        if not statement.reduction:
            body.append(f"const {TYPES[statement.target.dtype]} {name} = {value};")
            names[statement.target] = name
            continue
        terms = math.prod(axis.size for axis in axes if axis.reduced) // (lanes if vector.reduced else 1)
        kind, start = _accumulator(statement, terms)
        before += [f"{kind} {name}[{lanes}];", SIMD, f"{each_lane} {name}[l] = {start};"]
        result = f"{name}[l]"
        if statement.reduction == "argmax":
            (position,) = (counter for counter, axis in others.items() if axis.reduced)
            better = f"({value} > {name}[l]) | (({value} != {value}) & ({name}[l] == {name}[l]))"
            before.append(f"int32_t {name}_at[{lanes}] = {{}};")
            body.append(f"{name}_at[l] = {better} ? int32_t({position}) : {name}_at[l];")
            result = f"{name}_at[l]"
        if vector.reduced and size % lanes:
            value = f"int32_t(l) >= int32_t(b - first) ? {value} : {start}"
        combine = "max_" if statement.reduction == "argmax" else statement.reduction
        body.append(f"{name}[l] = {combine}<{kind}>({name}[l], {value});")
        if not vector.reduced:
            after += [SIMD, f"{each_lane} {element(statement.target)} = {result};"]
            continue
        fold = f"for (int l = 1; l < {lanes}; l++) {name}[0] = {combine}({name}[0], {name}[l]);"
        after += [f"FOLD({name}, {combine})" if lanes == LANES else fold, f"{element(statement.target)} = {name}[0];"]
    body += [f"{element(view)} = {names[view]};" for view in loop.stored if view in names]

    outer = opening(reduced=False)
    simd = SIMD
    if threads > 1 and math.prod(loop.shape) >= LEAST_WORK_FOR_THREADS:
        parallel = f"#pragma omp parallel for num_threads({threads})"
        if lanes == size and not others and not totals:
            simd = parallel.replace("for", "for simd")
        elif (outer and size % lanes == 0) or any(not axis.reduced for axis in others.values()):
            outer = [parallel, *outer]
    inner = [*opening(reduced=True), simd, f"{each_lane} {{", *body]
    return _function(views, _closed([*outer, *before, *_closed(inner), *after]))


def indexing_function(step: Indexing) -> Function:
    shape = step.places.shape

    def offset(view: View, skipped: int | None = None) -> str:
        return " + ".join(f"{'at' if axis == skipped else f'i{axis}'} * {x}" for axis, x in enumerate(view.strides))

    values = f"p0[{offset(step.values)}]"
    table = f"p1[{offset(step.table, step.axis)}]"
    lines = [f"for (int64_t i{axis} = 0; i{axis} < {size}; i{axis}++) {{" for axis, size in enumerate(shape)]
    lines += [
        f"const uint64_t at = p2[{offset(step.places)}];",
        f"if (at >= {step.table.shape[step.axis]}) return false;",
    ]
    lines.append(f"{table} += {values};" if step.scatter else f"{values} = {table};")
    return _function([step.values, step.table, step.places], _closed(lines))


def _function(views: list[View], lines: list[str]) -> Function:
    parameters = ", ".join(f"{stored_type(view)}* __restrict p{number}" for number, view in enumerate(views))
    return Function("\n".join([f"({parameters}) {{", *lines, "return true;", "}"]), views)


def _closed(lines: list[str]) -> list[str]:
    return [*lines, "}" * sum(line.count("{") - line.count("}") for line in lines)]


def _joined_axes(loop: Loop, views: list[View]) -> list[Axis]:
    """Two axes become one if every view runs on from the end of one to the next step of the other."""
    axes = [
        Axis(size, tuple(view.strides[i] for view in views), i in loop.reduced) for i, size in enumerate(loop.shape)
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
    vectors = math.ceil(axis.size / LANES) if axis.size >= LANES else axis.size.bit_count()
    folds = 10 * sum(bool(statement.reduction) for statement in loop.statements) * axis.reduced
    return (vectors * work + folds) / axis.size + 1.5 * sum(stride > 1 for stride in axis.strides)


def _accumulator(statement: Statement, terms: int) -> tuple[str, str]:
    """Its type and its first value."""
    dtype = statement.sources[0].dtype if statement.reduction == "argmax" else statement.target.dtype
    if statement.reduction == "sum_":
        return "double" if dtype.is_floating_point and terms > MOST_FLOAT_TERMS else TYPES[dtype], "0"
    if dtype.is_floating_point:
        return TYPES[dtype], "__builtin_inff()" if statement.reduction == "min_" else "-__builtin_inff()"
    return "int64_t", "INT64_MAX" if statement.reduction == "min_" else "INT64_MIN"
