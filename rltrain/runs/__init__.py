"""The run directory and all that is written to it or shown about it."""

from rltrain.runs.console import Display
from rltrain.runs.directory import RunDirectory
from rltrain.runs.recorder import Recorder
from rltrain.runs.snapshots import Snapshot

__all__ = ["Display", "Recorder", "RunDirectory", "Snapshot"]
