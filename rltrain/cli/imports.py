"""Loading the large libraries."""

import contextlib
import gc
import importlib
import os
import signal
import sys
import threading
from collections.abc import Iterator


@contextlib.contextmanager
def _quitting_on_ctrl_c() -> Iterator[None]:
    """A library that is interrupted as it loads may raise anything, or abort. There is nothing to save yet."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handler = signal.signal(signal.SIGINT, lambda number, _: os._exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


def preload(module: str) -> None:
    """Import a module that brings in large libraries, without the garbage collector.

    The objects of such an import live to the end of the process. Searching them for garbage, while they load and
    again at exit, takes a sixth of a short command's time. Users' code is loaded later, and is collected as usual.
    """
    if "torch" in sys.modules or not gc.isenabled():
        return
    gc.disable()
    try:
        with _quitting_on_ctrl_c():
            importlib.import_module(module)
        gc.freeze()
    finally:
        gc.enable()
