"""In a tracker's process: reading what the run has written, and passing on what the tracker does not have yet."""

import contextlib
import dataclasses
import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

from rltrain.archives import write_atomically
from rltrain.errors import describe
from rltrain.trackers.base import Point, TrackedRun, Tracker

MOST_EVENTS = 500  # In one call, so that a long backlog does not look like a stall.


class Courier:
    """No tracker can take points back. So its record is not in snapshots, and steps that a resume repeats stay out."""

    def __init__(self, tracker: Tracker, run: TrackedRun, record: Path) -> None:
        self._tracker = tracker
        self._run = run
        self._record = record
        self._run_dir = run.folder.parent
        self._loaders: list[Any] = []
        self._state: dict[str, Any] = {}

    def deliver(self, last: bool) -> bool | str:
        """Says whether it has caught up, or else what went wrong."""
        try:
            if not self._state:
                self._start()
            events = list(itertools.islice(self._events(), MOST_EVENTS))
            self._send(events)
            if last and len(events) < MOST_EVENTS:
                self._tracker.finish(json.loads((self._run_dir / "summary.json").read_bytes()))
        except (Exception, SystemExit) as error:
            return describe(error)
        return len(events) < MOST_EVENTS

    def close(self) -> None:
        """Only `deliver` may end the tracker's run."""

    def _start(self) -> None:
        state: dict[str, Any] = {"id": None, "sent": {}}
        with contextlib.suppress(FileNotFoundError):
            state = json.loads(self._record.read_bytes())
        self._state = state | {"id": self._tracker.start(dataclasses.replace(self._run, id=state["id"]))}
        self._save()
        paths = sorted(self._run_dir.glob("tensorboard/*.rltrain"))
        self._loaders = [LegacyEventFileLoader(str(path)) for path in paths]

    def _events(self) -> Iterator[Any]:
        for loader in self._loaders:
            yield from loader.Load()

    def _send(self, events: list[Any]) -> None:
        sent = self._state["sent"]
        points = []
        for event in events:
            for value in event.summary.value:
                if value.HasField("simple_value") and event.step > sent.get(value.tag, -1):
                    points.append(Point(value.tag, event.step, value.simple_value))
                    sent[value.tag] = event.step
        if points:
            self._tracker.log(points)
            self._save()

    def _save(self) -> None:
        write_atomically(self._record, json.dumps(self._state).encode())
