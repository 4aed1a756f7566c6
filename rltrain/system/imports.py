"""When Python may import from the working directory, which could be a stranger's run or hold a stray `random.py`."""

import contextlib
import importlib.util
import os
import sys
from collections.abc import Iterator
from pathlib import Path

SAFE_PATH = "PYTHONSAFEPATH"
OURS = "rltrain"  # Python takes any value. This one shows that the user did not set it.


def look_here_for(module: str) -> None:
    """Call this only for a module that the user has named or trusted.

    If it is not installed, the working directory joins the search path. It goes last, so it can shadow no library.
    """
    package = module.partition(".")[0]
    if package.isidentifier() and package not in sys.modules and importlib.util.find_spec(package) is None:
        if str(Path.cwd()) not in sys.path:
            sys.path.append(str(Path.cwd()))
        importlib.invalidate_caches()


@contextlib.contextmanager
def safe_children() -> Iterator[None]:
    """Libraries start workers with `python -m`, which would put the working directory first."""
    was_set = SAFE_PATH in os.environ
    os.environ.setdefault(SAFE_PATH, OURS)
    try:
        yield
    finally:
        if not was_set:
            del os.environ[SAFE_PATH]


def release_own_children() -> None:
    """In such a worker, so that a simulator's scripts start as they would anywhere else."""
    if os.environ.get(SAFE_PATH) == OURS:
        del os.environ[SAFE_PATH]
