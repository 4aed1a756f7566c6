"""The one training loop and its helpers."""

import importlib
from typing import TYPE_CHECKING

from rltrain.training.settings import Settings

if TYPE_CHECKING:
    from rltrain.training.callbacks import Callback, Run
    from rltrain.training.trainer import Trainer

__all__ = ["Callback", "Run", "Settings", "Trainer"]

_HOMES = {"Callback": "callbacks", "Run": "callbacks", "Trainer": "trainer"}


def __getattr__(name: str) -> object:
    """Imported on first use, so that reports can read the marks on `Settings` without waiting for torch."""
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
