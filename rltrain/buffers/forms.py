"""The form of a library buffer's items: nested dicts, tuples and lists."""

import functools
import operator
from collections.abc import Iterable
from typing import Any

import optree

NAMESPACE = "rltrain"


class Form:
    def __init__(self, nest: Any) -> None:
        with optree.dict_insertion_ordered(True, namespace=NAMESPACE):  # A saved buffer's columns have this order.
            self._paths, leaves, self._tree = optree.tree_flatten_with_path(
                nest, none_is_leaf=True, namespace=NAMESPACE
            )
        self.leaves: dict[str, Any] = dict(zip(map(_name, self._paths), leaves, strict=True))
        branches = dict.fromkeys(path[:depth] for path in self._paths for depth in range(len(path)))
        self._branches = {path: _at(nest, path) for path in branches}  # Outer ones come first.

    def take_apart(self, items: Any) -> dict[str, Any]:
        """What they have at each leaf, which may itself be a list. A list may also stand for a tuple."""
        for path, wanted in self._branches.items():
            found = _at(items, path)
            if isinstance(wanted, dict):
                if not hasattr(found, "keys") or found.keys() != wanted.keys():
                    has = f"has {list(found)}" if hasattr(found, "keys") else f"is a {type(found).__name__}"
                    raise ValueError(f"{_name(path)} must be a dict with the keys {list(wanted)}, but {has}.")
            elif not isinstance(found, tuple | list) or len(found) != len(wanted):
                raise ValueError(f"{_name(path)} must be a tuple or list of {len(wanted)} parts.")
        return {name: _at(items, path) for name, path in zip(self.leaves, self._paths, strict=True)}

    def put_together(self, leaves: Iterable[Any]) -> Any:
        return self._tree.unflatten(leaves)


def _at(nest: Any, path: tuple[Any, ...]) -> Any:
    return functools.reduce(operator.getitem, path, nest)


def _name(path: tuple[Any, ...]) -> str:
    return "item" + "".join(f"[{key!r}]" for key in path)
