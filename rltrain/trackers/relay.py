"""In the run's process: prompting each tracker's process now and then, and never waiting for it during training."""

import importlib.util
import logging
import pkgutil
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rltrain.errors import UsageError, describe, did_you_mean, install_command
from rltrain.system.workers import Worker, WorkerDied
from rltrain.trackers.base import BUILT_IN, TrackedRun, Tracker

logger = logging.getLogger(__name__)

EVERY_SECONDS = 2.0
PATIENCE_SECONDS = 300.0  # MLflow retries a request for about four minutes.
NOTICE_SECONDS = 10.0


def find_trackers(entries: Sequence[Any]) -> dict[str, Tracker]:
    """Those of `trainer.trackers`, by name."""
    found = {}
    for entry in entries:
        if isinstance(entry, str) and entry in BUILT_IN:
            if importlib.util.find_spec(entry) is None:
                raise UsageError(f"The tracker {entry} needs the {entry} extra. Run: {install_command(entry)}")
            found[entry] = pkgutil.resolve_name(BUILT_IN[entry])()
        elif isinstance(entry, Tracker):
            name = type(entry).__name__
            found[f"{name}-{len(found)}" if name in found else name] = entry
        else:
            raise UsageError(
                f"Each of trainer.trackers must be mlflow, wandb, or a _target_ with the methods start, log and "
                f"finish; {entry!r:.80} is not.{did_you_mean(str(entry), BUILT_IN)}"
            )
    return found


class Relay:
    """A tracker that fails or stalls costs one notice. A later resume sends it what it has missed."""

    def __init__(self, name: str, tracker: Tracker, run_dir: Path, settings: dict[str, Any]) -> None:
        self._name = name
        self._asked_at: float | None = None
        self._next = 0.0
        self._worker: Worker | None = None
        sweep = next((folder for folder in run_dir.parents[:2] if (folder / "sweep.json").exists()), None)
        title = str(run_dir.relative_to(sweep or run_dir.parent))
        run = TrackedRun(None, title, sweep.name if sweep else None, settings, run_dir / "trackers")
        try:
            run.folder.mkdir(exist_ok=True)
            self._worker = Worker(_courier, tracker, run, run.folder / f"{name}.json")
        except Exception as error:
            self._give_up(f"could not start ({describe(error)})")

    def prompt(self) -> None:
        if self._asked_at is not None:
            caught_up = self._answer(wait=False)
            self._next = time.monotonic() + EVERY_SECONDS * bool(caught_up)
        if self._asked_at is None and time.monotonic() >= self._next:
            self._ask(last=False)

    def finish(self) -> None:
        """After the run's last writes."""
        try:
            if self._asked_at is not None:
                self._answer(wait=True)
            while self._worker is not None:
                self._ask(last=True)
                if self._answer(wait=True):
                    break
        finally:
            if self._worker is not None:
                self._worker.close()
                self._worker = None

    def _ask(self, last: bool) -> None:
        if self._worker is not None:
            self._worker.send("deliver", last)
            self._asked_at = time.monotonic()

    def _answer(self, wait: bool) -> bool:
        """Whether it has caught up."""
        assert self._worker is not None and self._asked_at is not None
        left = self._asked_at + PATIENCE_SECONDS - time.monotonic()
        if wait and left > NOTICE_SECONDS and not self._worker.pipe.poll(NOTICE_SECONDS):
            logger.info("Waiting for the tracker %s. The run is saved, so Ctrl-C loses nothing else.", self._name)
            left -= NOTICE_SECONDS
        if not self._worker.pipe.poll(max(left, 0) if wait else 0):
            if wait:  # During training, its silence costs nothing.
                self._give_up(f"has not answered for {PATIENCE_SECONDS:g} seconds")
            return False
        self._asked_at = None
        try:
            answer = self._worker.receive()
        except WorkerDied as error:
            answer = f"its process {error}"
        if isinstance(answer, str):
            self._give_up(f"failed ({answer})")
        return answer is True

    def _give_up(self, fate: str) -> None:
        logger.warning("The tracker %s %s. The run goes on without it, and keeps its own logs.", self._name, fate)
        if self._worker is not None:
            self._worker.kill()
            self._worker.close()
        self._worker = self._asked_at = None


def _courier(*arguments: Any) -> Any:
    from rltrain.trackers.courier import Courier

    return Courier(*arguments)
