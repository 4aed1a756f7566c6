"""The one training loop and its helpers."""

from rltrain.training.callbacks import Callback, Run
from rltrain.training.settings import Settings
from rltrain.training.trainer import Trainer

__all__ = ["Callback", "Run", "Settings", "Trainer"]
