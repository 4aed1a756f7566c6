"""Copying a run's config, metrics and summary to experiment trackers, each from a process of its own."""

from rltrain.trackers.base import BUILT_IN, Point, TrackedRun, Tracker

__all__ = ["BUILT_IN", "Point", "TrackedRun", "Tracker"]
