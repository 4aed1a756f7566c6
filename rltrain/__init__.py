"""Train a reinforcement-learning agent on a Gymnasium environment with one command."""

import importlib

TYPE_CHECKING = False  # `python -m rltrain` runs this file while the working directory can still shadow `typing`.
if TYPE_CHECKING:
    from rltrain.api import evaluate, explain, load_env, load_policy, train, write_data
    from rltrain.errors import Interrupted, TrainingError, UsageError
    from rltrain.training import Callback

__all__ = [
    "Callback",
    "Interrupted",
    "TrainingError",
    "UsageError",
    "evaluate",
    "explain",
    "load_env",
    "load_policy",
    "train",
    "write_data",
]

_HOMES = {"Callback": "training", "Interrupted": "errors", "TrainingError": "errors", "UsageError": "errors"}


def __getattr__(name: str) -> object:
    """Imported on first use, so that `rltrain --help` and env workers do not wait for torch."""
    if name in __all__:
        return getattr(importlib.import_module(f"rltrain.{_HOMES.get(name, 'api')}"), name)
    if name == "buffers":
        return importlib.import_module("rltrain.buffers")
    raise AttributeError(f"module 'rltrain' has no attribute {name!r}")
