"""Loading torch quickly."""

import gc
import importlib
import sys


def preload(module: str) -> None:
    """Import a module that brings in torch, without the garbage collector.

    The objects of such an import live to the end of the process. Searching them for garbage, while they load and
    again at exit, takes a sixth of a short command's time. Users' code is loaded later, and is collected as usual.
    """
    if "torch" in sys.modules or not gc.isenabled():
        return
    gc.disable()
    try:
        importlib.import_module(module)
        gc.freeze()
    finally:
        gc.enable()
