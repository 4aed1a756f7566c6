"""Marks that declare, at a constructor's argument, how stored runs depend on that setting.

    atoms: Annotated[int, Ge(2), Shapes]
    noise_hold: Annotated[Count, Fixed, IfMissing(0)]

Users' own classes can use them too. A mark on a setting that holds a whole part covers all of that part's keys.
"""

import types
import typing
from dataclasses import dataclass, replace
from typing import Annotated, Any


@dataclass(frozen=True)
class Mark:
    name: str
    condition: str | None = None
    class_only: bool = False

    def when(self, condition: str) -> "Mark":
        """The mark holds only while `condition`, another setting of the same class, is turned on."""
        return replace(self, condition=condition)

    @property
    def of_class(self) -> "Mark":
        """The mark covers the part's `_target_` alone. That class marks its own settings."""
        return replace(self, class_only=True)


Fixed = Mark("Fixed")
"""A resume may not change this setting, because the snapshot's contents depend on it."""

Shapes = Mark("Shapes")
"""The weights depend on this setting, in their shapes or their meaning. It is fixed, `init_from=` takes it from the
source run, and a command that gives another value is refused."""

Inherited = Mark("Inherited")
"""Like `Shapes`, except that a command with `init_from=` may give another value, as for an env in other units."""

RewardUnits = Mark("RewardUnits")
"""This setting is measured in the env's reward units. Giving it a value turns a preset's `scale_rewards` off."""

Scores = Mark("Scores")
"""Evaluations with another value of this setting cannot be compared, so changing it on resume starts `best/` anew."""

Incidental = Mark("Incidental")
"""This setting cannot affect what is learned, so reports and lists do not tell runs apart by it."""

Budget = Mark("Budget")
"""This setting ends the run. A repeated command may raise it."""

StepSize = Mark("StepSize")
"""Learning stops when this schedule reaches 0, so in a run that goes on for longer it starts again."""


@dataclass(frozen=True, eq=False)
class IfMissing:
    """The value for a config from before this setting existed. It must leave such a run as it was."""

    value: Any


def split_marks(annotation: Any) -> tuple[Any, tuple[Mark | IfMissing, ...]]:
    """The annotation without its marks, and the marks."""
    origin = typing.get_origin(annotation)
    arguments = typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        options, marks = zip(*map(split_marks, arguments), strict=True)
        return typing.Union[options], sum(marks, ())  # noqa: UP007 (the options are not known until now)
    if origin is not Annotated:
        return annotation, ()
    inner, inner_marks = split_marks(arguments[0])
    own = tuple(item for item in arguments[1:] if isinstance(item, Mark | IfMissing))
    bounds = [item for item in arguments[1:] if not isinstance(item, Mark | IfMissing)]
    return Annotated[inner, *bounds] if bounds else inner, inner_marks + own
