"""Letting temporary tensors share memory, which saves copies and keeps more of a program in the CPU's cache."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from rltrain.kernels.cpu.steps import Loop, Step, View

Moves = dict[int, tuple[int, int]]
"""For each storage that is given up, the one that takes its elements, and how many elements further on."""


class _Use(NamedTuple):
    time: int
    view: View
    writes: bool


def share_memory(steps: list[Step], sizes: Mapping[int, int], fixed: Collection[int]) -> list[Step]:
    """`sizes` are those of the storages, in bytes. The `fixed` ones outlast a run."""
    return _work_in_place(_drop_copies(steps, sizes, fixed), sizes, fixed)


def _drop_copies(steps: list[Step], sizes: Mapping[int, int], fixed: Collection[int]) -> list[Step]:
    """A tensor that is copied into another, as each gradient is into the flat one, is worked out there at once."""
    uses = _uses(steps)
    moves: Moves = {}
    kept = []
    for time, step in enumerate(steps):
        if isinstance(step, Loop) and len(step.statements) == 1:
            target, formula, sources, reduction = step.statements[0]
            if formula == "{0}" and not reduction and _can_move(sources[0], target, time, uses, sizes):
                source = sources[0].storage
                if source not in moves and source not in fixed and target.storage not in fixed:
                    moves[source] = target.storage, target.offset
                    continue
        kept.append(step)
    return _moved(kept, moves)


def _can_move(source: View, target: View, time: int, uses: dict[int, list[_Use]], sizes: Mapping[int, int]) -> bool:
    """The target's place must be free until the copy, and neither may change after it."""
    count = math.prod(source.shape)
    is_whole = source.offset == 0 and source.last + 1 == count == sizes[source.storage] / source.dtype.itemsize
    if not is_whole or source.storage == target.storage or source.strides != target.strides:
        return False
    rivals = [use for use in uses[target.storage] if use.time != time and use.view.may_overlap(target)]
    return all(use.time > time and not use.writes for use in rivals) and all(
        use.view.dtype == target.dtype and not (use.writes and use.time > time) for use in uses[source.storage]
    )


def _work_in_place(steps: list[Step], sizes: Mapping[int, int], fixed: Collection[int]) -> list[Step]:
    """A loop writes a new tensor over one that it is the last to read."""
    uses = _uses(steps)
    moves: Moves = {}

    def is_only_use(use: _Use, neighbours: list[_Use]) -> bool:
        return use.view.storage not in fixed and [other for other in neighbours if other.time == use.time] == [use]

    for time, step in enumerate(steps):
        if not isinstance(step, Loop):
            continue
        dying = [x for x in step.reads if uses[x.storage][-1].time == time]
        dying = [x for x in dying if is_only_use(_Use(time, x, False), uses[x.storage][-2:])]
        for number, (target, _, _, reduction) in enumerate(step.statements):
            own = uses[target.storage][:2]
            if (
                reduction
                or target not in step.stored
                or own[0].time != time
                or not is_only_use(_Use(time, target, True), own)
            ):
                continue
            needed = {source for later in step.statements[number + 1 :] for source in later.sources}
            for old in dying:
                is_alike = (
                    replace(old, storage=target.storage) == target and sizes[old.storage] == sizes[target.storage]
                )
                if is_alike and old not in needed:
                    moves[target.storage] = old.storage, 0
                    dying.remove(old)
                    break
    return _moved(steps, moves)


def _uses(steps: list[Step]) -> dict[int, list[_Use]]:
    """Of each storage, in their order. A write counts even if it stays in registers, since loops go by views."""
    uses: dict[int, list[_Use]] = {}
    for time, step in enumerate(steps):
        for views, writes in ((step.reads, False), (step.writes, True)):
            for view in views:
                uses.setdefault(view.storage, []).append(_Use(time, view, writes))
    return uses


def _moved(steps: list[Step], moves: Moves) -> list[Step]:
    def move(view: View) -> View:
        while view.storage in moves:
            storage, offset = moves[view.storage]
            view = replace(view, storage=storage, offset=view.offset + offset)
        return view

    def is_affected(step: Step) -> bool:
        return any(view.storage in moves for view in (*step.reads, *step.writes))

    return [_with_views(step, move) if is_affected(step) else step for step in steps]


def _with_views(value: Any, change: Callable[[View], View]) -> Any:
    if isinstance(value, View):
        return change(value)
    if isinstance(value, Loop):
        return Loop(_with_views(value.statements, change), _with_views(value.stored, change))
    if isinstance(value, dict):
        return {key: _with_views(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [_with_views(item, change) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    return value
