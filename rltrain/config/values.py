"""Checking one value against a type annotation, and saying what it should have been."""

import functools
import math
import typing
from typing import Annotated, Any, Literal

import pydantic

from rltrain.config.yaml_files import dump_inline
from rltrain.errors import UsageError, did_you_mean


def is_plain(annotation: Any) -> bool:
    """Whether YAML can express it without a `_target_`."""
    origin = typing.get_origin(annotation)
    arguments = typing.get_args(annotation)
    if origin is Annotated:
        return is_plain(arguments[0])
    if origin in (list, tuple, dict):
        return all(argument is ... or is_plain(argument) for argument in arguments)
    return origin is Literal or annotation in (bool, int, float, str, type(None))


def validate(key: str, value: Any, options: list[Any]) -> Any:
    """The value as the first of the annotations `options` that takes it."""
    wanted = []
    for option in options:
        try:
            make = _adapter if _is_hashable(option) else pydantic.TypeAdapter
            result = make(option).validate_python(value)
        except pydantic.ValidationError as error:
            wanted.append(_wanted(error))
            continue
        if isinstance(value, bool) and not isinstance(result, bool):
            wanted.append("a number")
        elif isinstance(result, float) and not math.isfinite(result) and option is not float:
            wanted.append("a finite number")
        else:
            return list(result) if isinstance(result, tuple) else result
    literals = [option for option in options if typing.get_origin(option) is Literal]
    words = [str(word) for literal in literals for word in typing.get_args(literal)]
    raise UsageError(f"{key}={dump_inline(value)} must be {', or '.join(wanted)}.{did_you_mean(str(value), words)}")


@functools.cache
def _adapter(annotation: Any) -> "pydantic.TypeAdapter[Any]":
    return pydantic.TypeAdapter(annotation)


def _is_hashable(annotation: Any) -> bool:
    try:
        hash(annotation)
    except TypeError:
        return False
    return True


def _wanted(error: pydantic.ValidationError) -> str:
    detail = error.errors()[0]
    if detail["type"] in ("missing", "too_long"):
        return "a list of another length"
    text = detail["msg"].removeprefix("Input should be ").partition(", unable")[0].replace("None", "null")
    text = "a whole number" if detail["type"].startswith("int_") else text
    return f"a list whose entries are each {text}" if detail["loc"] else text
