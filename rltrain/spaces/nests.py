"""Batches in the env's form: dicts and tuples, with a row for each env in every array or list."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import optree


def row(nest: Any, index: int) -> Any:
    return _map(lambda column: column if np.isscalar(column) else column[index], nest)


def rows(nest: Any) -> list[Any]:
    """Raises `ValueError` unless all its columns are equally long."""
    (count,) = set(optree.tree_leaves(_map(len, nest)))
    return [row(nest, index) for index in range(count)]


def _map(function: Callable[[Any], Any], nest: Any) -> Any:
    def apply(leaf: Any) -> Any:  # To optree, a mapping of a user's own class is a leaf.
        return _map(function, dict(leaf)) if isinstance(leaf, Mapping) else function(leaf)

    return optree.tree_map(apply, nest, is_leaf=lambda node: isinstance(node, list))
