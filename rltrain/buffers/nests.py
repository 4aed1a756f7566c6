"""Nested dicts, tuples and lists, taken apart and put together in the form of a given one."""

from collections.abc import Iterator, Mapping
from typing import Any


def flatten(form: Any, nest: Any, name: str = "item") -> dict[str, Any]:
    """The parts of `nest` at the leaves of `form`, by the expression that would reach each."""
    if isinstance(form, Mapping):
        if not isinstance(nest, Mapping) or nest.keys() != form.keys():
            found = f"has {list(nest)}" if isinstance(nest, Mapping) else f"is a {type(nest).__name__}"
            raise ValueError(f"{name} must be a dict with the keys {list(form)}, but {found}.")
        keys = list(form)
    elif isinstance(form, tuple | list):
        if not isinstance(nest, tuple | list) or len(nest) != len(form):
            raise ValueError(f"{name} must be a tuple or list of {len(form)} parts.")
        keys = list(range(len(form)))
    else:
        return {name: nest}
    return {k: v for key in keys for k, v in flatten(form[key], nest[key], f"{name}[{key!r}]").items()}


def rebuild(form: Any, leaves: Iterator[Any]) -> Any:
    if isinstance(form, Mapping):
        return {key: rebuild(child, leaves) for key, child in form.items()}
    if isinstance(form, tuple | list):
        children = [rebuild(child, leaves) for child in form]
        return type(form)(*children) if hasattr(form, "_fields") else type(form)(children)
    return next(leaves)
