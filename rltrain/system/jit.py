"""Compiling a loop over arrays with Numba."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def jit(function: Function) -> Function:
    try:
        return cast(Function, numba.njit(cache=True)(function))
    except RuntimeError:  # Neither the package nor a home directory can be written to, so there is no cache.
        return cast(Function, numba.njit(function))
