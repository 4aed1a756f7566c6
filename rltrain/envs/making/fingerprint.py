"""Noticing that the code of a user's env is not what a run was trained on.

It follows the functions and classes that are loaded, not their files, so it holds for a notebook's too. Comments and
layout do not count, and nor do libraries, or lists and dicts that may well change while an env runs.
"""

import functools
import hashlib
import inspect
import pkgutil
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import gymnasium as gym
import numpy as np

from rltrain.envs.making import objects
from rltrain.envs.making.factory import EnvFactory

LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
MOST_DEPTH = 40
MOST_ITEMS = 1000


def fingerprint(factory: EnvFactory) -> str | None:
    """It begins with Python's version, whose bytecode it depends on. None for an env with no code of the user's."""
    if factory.is_stock:
        return None
    factory.import_code()
    entry = (factory.vector and factory.spec.vector_entry_point) or factory.spec.entry_point
    maker = pkgutil.resolve_name(entry) if isinstance(entry, str) else entry
    walk = _Walk(home=str(getattr(maker, "__module__", "")).partition(".")[0])
    digest = hashlib.sha256()
    for piece in walk.pieces([maker, factory.spec.kwargs, factory.spec.max_episode_steps, factory.wrappers], 0):
        digest.update(piece if isinstance(piece, bytes) else piece.encode(errors="replace"))
    return f"{sys.implementation.cache_tag}:{digest.hexdigest()[:16]}"


def differ(old: Any, new: str | None) -> bool:
    comparable = isinstance(old, str) and new is not None and old.partition(":")[0] == new.partition(":")[0]
    return comparable and old != new


class _Walk:
    def __init__(self, home: str) -> None:
        self._home = home  # The env's own package, even if it is installed.
        self._seen: dict[int, Any] = {}  # Keeping the objects keeps their ids apart.

    def pieces(self, value: Any, depth: int) -> Iterator[str | bytes]:
        if value is None or isinstance(value, str | bytes | int | float | np.generic):
            yield repr(value)
        elif isinstance(value, np.ndarray):
            yield np.asarray(value).tobytes() if value.dtype.kind != "O" else b""
        elif isinstance(value, frozenset | set):
            yield repr(sorted(repr(item) for item in value if isinstance(item, str | int)))
        elif isinstance(value, gym.Space):
            yield repr(value)
        elif id(value) not in self._seen and depth < MOST_DEPTH:
            self._seen[id(value)] = value
            for part in self._parts(value):
                yield from self.pieces(part, depth + 1)

    def _parts(self, value: Any) -> list[Any]:
        if isinstance(value, list | tuple | dict):
            return list(value.items() if isinstance(value, dict) else value)[:MOST_ITEMS]
        if isinstance(value, functools.partial):
            return [value.func, value.args, value.keywords]
        if isinstance(value, property):
            return [value.fget]
        if isinstance(value, staticmethod | classmethod):
            return [value.__func__]
        if isinstance(value, CodeType):
            return [value.co_code, value.co_names, value.co_consts]
        if isinstance(value, gym.Env):  # A given instance. What it holds of an episode counts too.
            return [type(value), {name: item for name, item in vars(value).items() if not name.startswith("_")}]
        if isinstance(value, FunctionType) and value.__module__ == objects.__name__:
            return [inspect.getclosurevars(value).nonlocals["original"]]
        if not self._is_users(value.__module__ if isinstance(value, type | FunctionType) else type(value).__module__):
            return []
        if isinstance(value, FunctionType):
            return self._parts_of_function(value)
        if isinstance(value, type):
            return [value.__bases__, _constants(vars(value), sorted(vars(value)))]
        return [type(value), getattr(value, "__dict__", None)]

    def _parts_of_function(self, function: FunctionType) -> list[Any]:
        names = sorted(set(_names_in(function.__code__)))
        used = _constants(function.__globals__, names)
        modules = [item for item in used.values() if isinstance(item, ModuleType) and self._is_users(item.__name__)]
        enclosed = [cell.cell_contents for cell in function.__closure__ or () if cell != CellType()]
        defaults = [function.__defaults__, function.__kwdefaults__]
        return [function.__code__, defaults, enclosed, used, [_constants(vars(module), names) for module in modules]]

    def _is_users(self, module: str | None) -> bool:
        package = str(module).partition(".")[0]
        if package in (self._home, "gymnasium", "rltrain"):
            return package not in ("gymnasium", "rltrain")
        path = getattr(sys.modules.get(str(module)), "__file__", None)
        return module == "__main__" or (path is not None and not _is_installed(path, package))


@functools.cache
def _is_installed(path: str, package: str) -> bool:
    """Beside an installer's records, as in a folder that a .pth file adds, or else in one of Python's own folders."""
    file = Path(path)
    root = next((folder.parent for folder in reversed(file.parents) if folder.name == package), file.parent)
    return path.startswith(LIBRARIES) or any(root.glob("*.dist-info"))


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _constants(namespace: Any, names: list[str]) -> dict[str, Any]:
    """A list or a dict counts only if its name is in capitals, as a constant's is."""
    found = {name: namespace[name] for name in names if name in namespace}
    return {
        name: value
        for name, value in found.items()
        if (name.isupper() or not isinstance(value, list | dict | set))
        and (callable(value) or not name.startswith("__"))
    }
