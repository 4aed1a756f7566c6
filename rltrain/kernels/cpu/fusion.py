"""Joining loops over the same shape, so that numbers pass between them in registers, and dropping unused work."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from rltrain.kernels.cpu.steps import Loop, Step, View


def fuse(steps: list[Step], outputs: Collection[int]) -> list[Step]:
    """`outputs` are the storages that outlast a run."""
    steps = _merge(_rates_first(_prune(steps, outputs), outputs), backward=False)
    return _prune(_merge(steps[::-1], backward=True)[::-1], outputs)


def _rates_first(steps: list[Step], outputs: Collection[int]) -> list[Step]:
    """Single numbers that follow from the inputs alone, such as `1 - tau`, would otherwise keep two loops apart."""
    pending = Counter(view.storage for step in steps for view in step.writes)
    early: list[Step] = []
    rest: list[Step] = []
    for step in steps:
        is_scalar = isinstance(step, Loop) and not step.shape
        is_new = all(pending[view.storage] == 1 and view.storage not in outputs for view in step.writes)
        if is_scalar and is_new and not any(pending[view.storage] for view in step.reads):
            early.append(step)
            pending.subtract(view.storage for view in step.writes)
        else:
            rest.append(step)
    return early + rest


@dataclass
class _Group:
    """A step, with the views that it touches in each storage."""

    step: Step
    reads: dict[int, set[View]] = field(default_factory=dict)
    writes: dict[int, set[View]] = field(default_factory=dict)

    def note(self, step: Step) -> "_Group":
        for found, views in ((self.reads, step.reads), (self.writes, step.writes)):
            for view in views:
                found.setdefault(view.storage, set()).add(view)
        return self

    def conflicts(self, other: "_Group") -> list[tuple[View, View]]:
        """The pairs of views that fix the order of the two."""
        sides = ((self.writes, other.reads), (self.reads, other.writes), (self.writes, other.writes))
        shared = [(own[storage], others[storage]) for own, others in sides for storage in own.keys() & others.keys()]
        return [(a, b) for own, others in shared for a in own for b in others if a.may_overlap(b)]


def _merge(steps: list[Step], backward: bool) -> list[Step]:
    """Each loop joins the latest step that it has to follow, if it can. Going `backward`, it joins the first user."""
    groups: list[_Group] = []
    users: dict[int, set[int]] = {}  # The groups that touch each storage.
    for step in steps:
        new = _Group(step).note(step)
        storages = new.reads.keys() | new.writes.keys()
        place = len(groups)
        for number in sorted({number for storage in storages for number in users.get(storage, ())}, reverse=True):
            group = groups[number]
            if conflicts := group.conflicts(new):
                if isinstance(step, Loop) and isinstance(group.step, Loop) and _can_join(group.step, step, conflicts):
                    first, second = (step, group.step) if backward else (group.step, step)
                    group.note(step).step = Loop(first.statements + second.statements)
                    place = number
                break
        if place == len(groups):
            groups.append(new)
        for storage in storages:
            users.setdefault(storage, set()).add(place)
    return [group.step for group in groups]


def _can_join(first: Loop, second: Loop, conflicts: Iterable[tuple[View, View]]) -> bool:
    """Each element may depend only on the same element of the other loop."""
    if first.shape != second.shape or len({first.reduced, second.reduced} - {frozenset()}) > 1:
        return False
    totals = {statement.target for statement in (*first.statements, *second.statements) if statement.reduction}
    return all(a == b and a not in totals for a, b in conflicts)


def _prune(steps: list[Step], outputs: Collection[int]) -> list[Step]:
    needed = set(outputs)
    kept: list[Step] = []
    for step in reversed(steps):
        stored = [view for view in dict.fromkeys(step.writes) if view.storage in needed]
        if not stored:
            continue
        if isinstance(step, Loop):
            wanted = set(stored)
            statements = []
            for statement in reversed(step.statements):
                if statement.target in wanted:
                    wanted.remove(statement.target)
                    wanted.update(statement.sources)
                    statements.append(statement)
            step = Loop(statements[::-1], stored)
        needed.update(view.storage for view in step.reads)
        kept.append(step)
    return kept[::-1]
