"""Finding the class that a `_target_` names, and reading its settings from its constructor."""

import functools
import inspect
import types
import typing
from collections.abc import Callable, Iterator
from typing import Annotated, Any, Literal, NamedTuple

from hydra._internal.utils import _locate

from rltrain.errors import UsageError, describe_with_place
from rltrain.marks import Fixed, IfMissing, Incidental, Mark, Scores, Shapes, split_marks
from rltrain.marks.ranges import Count
from rltrain.system.imports import look_here_for

GROUPS = ("agent", "buffer", "network", "env", "trainer")
SUPPLIED = ("spaces", "network", "seed", "device", "role", "learner", "obs", "action", "frames", "sampling", "goals")
"""The arguments that the builder gives to a group's class."""


class Setting(NamedTuple):
    annotation: Any  # Without its marks.
    marks: tuple[Mark | IfMissing, ...]
    default: Any = inspect.Parameter.empty
    required: bool = False


class Signature(NamedTuple):
    settings: dict[str, Setting]
    open_ended: bool  # It takes any other keyword too.


TOP_LEVEL = {
    key: Setting(*split_marks(annotation))
    for key, annotation in {
        "seed": Annotated[Count, Fixed],
        "device": Annotated[str, Incidental],
        "compile": Annotated[bool | Literal["auto"], Incidental],
        "run_dir": str | None,
        "resume": str | None,
        "init_from": str | None,
        "trust_code": bool,
        "preset": Annotated[str, Fixed],
        "choices": Annotated[dict[str, str], Fixed],
        "agent": Annotated[Any, Fixed.of_class],
        "buffer": Annotated[Any, Fixed.of_class],
        "network": Annotated[Any, Fixed, Shapes.of_class],
        "env": Annotated[Any, Fixed.of_class],
        "eval_env": Annotated[Any, Scores],
        "data": Any,
        "trainer": Any,
        "candidates": Any,
    }.items()
}
"""The keys that belong to no class."""


def find_target(key: str, name: Any) -> Callable[..., Any]:
    look_here_for(str(name))
    try:
        return _locate(str(name))
    except (Exception, SystemExit) as error:
        cause = describe_with_place(error.__cause__ or error)
        fix = "" if ", line " in cause else " Write module.Name, for a module in the working directory or installed."
        raise UsageError(f"{key}._target_={name} cannot be imported ({cause}).{fix}") from error


@functools.cache
def signature_of(target: Callable[..., Any]) -> Signature:
    """A class also has the settings of its bases, as long as it passes keywords on, and always keeps their marks."""
    functions = [target]
    if isinstance(target, type):
        functions = [vars(kind)["__init__"] for kind in target.__mro__[:-1] if "__init__" in vars(kind)]
    settings: dict[str, Setting] = {}
    open_ended = True
    for own in map(_own_signature, functions):
        for name, setting in own.settings.items():
            if name in settings:
                settings[name] = settings[name]._replace(marks=settings[name].marks + setting.marks)
            elif open_ended:
                settings[name] = setting
        open_ended = open_ended and own.open_ended
    return Signature(settings, open_ended)


def _own_signature(function: Callable[..., Any]) -> Signature:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return Signature({}, open_ended=True)
    settings: dict[str, Setting] = {}
    open_ended = False
    for parameter in parameters:
        annotation = _evaluate(parameter, function)
        if typing.get_origin(annotation) is typing.Unpack and parameter.kind is parameter.VAR_KEYWORD:
            settings.update(_typed_keywords(*typing.get_args(annotation)))
        elif parameter.kind is parameter.VAR_KEYWORD:
            open_ended = True
        elif parameter.kind is not parameter.VAR_POSITIONAL and parameter.name != "self":
            required = parameter.kind is parameter.KEYWORD_ONLY and parameter.default is parameter.empty
            settings[parameter.name] = Setting(*split_marks(annotation), parameter.default, required)
    return Signature(settings, open_ended)


def _typed_keywords(keywords: Any) -> Iterator[tuple[str, Setting]]:
    """The settings behind `**common: Unpack[SomeTypedDict]`."""
    for name, annotation in typing.get_type_hints(keywords, include_extras=True).items():
        yield name, Setting(*split_marks(annotation), required=name in keywords.__required_keys__)


def _evaluate(parameter: inspect.Parameter, function: Callable[..., Any]) -> Any:
    """One at a time, so that an annotation of a user's that cannot be evaluated costs no other its marks."""
    if parameter.annotation is parameter.empty:
        return Any
    holder = types.SimpleNamespace(__annotations__={"value": parameter.annotation})
    try:
        names = getattr(inspect.unwrap(function), "__globals__", {})
        return typing.get_type_hints(holder, names, include_extras=True)["value"]
    except Exception:
        return Any
