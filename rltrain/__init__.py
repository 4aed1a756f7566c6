"""Train a reinforcement-learning agent on a Gymnasium environment with one command."""

import importlib
from typing import TYPE_CHECKING, Any

from rltrain.errors import Interrupted, TrainingError, UsageError

if TYPE_CHECKING:
    from rltrain.api import load_env, load_policy, train
    from rltrain.training import Callback

__all__ = ["Callback", "Interrupted", "TrainingError", "UsageError", "load_env", "load_policy", "train"]

_HOMES = {"Callback": "training", "load_env": "api", "load_policy": "api", "train": "api"}


def __getattr__(name: str) -> Any:
    """Imported on first use, so that `rltrain --help` and env workers do not wait for torch."""
    if name in _HOMES:
        return getattr(importlib.import_module(f"rltrain.{_HOMES[name]}"), name)
    if name == "buffers":
        return importlib.import_module("rltrain.buffers")
    raise AttributeError(f"module 'rltrain' has no attribute {name!r}")
