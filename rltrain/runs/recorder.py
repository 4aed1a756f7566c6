"""Writes everything in a run directory, and puts it back as it was at a snapshot."""

import contextlib
import json
import logging
import platform
import statistics
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
from torch import Tensor

from rltrain.archives import Archive, ArchiveWriter, discard, write_atomically, write_state
from rltrain.figures import figure
from rltrain.runs import snapshots
from rltrain.runs.console import Display
from rltrain.runs.directory import RunDirectory
from rltrain.runs.snapshots import Snapshot
from rltrain.runs.tensorboard import EventLog
from rltrain.spaces import Spaces
from rltrain.types import Array, Clock, Episode, State

logger = logging.getLogger(__name__)

HEADERS = dict(
    zip(snapshots.TABLES, [b"step,return,length\n", b"step,train_seconds,return_mean,return_std\n"], strict=True)
)


@dataclass(frozen=True)
class Description:
    """What stays the same while one process trains."""

    config_text: str
    hparams: dict[str, Any]
    env_id: str
    spaces: Spaces
    backend: str
    threads: int
    keep_snapshots: int


class Recorder:
    def __init__(self, directory: RunDirectory, about: Description, display: Display) -> None:
        self.directory = directory
        self._about = about
        self._display = display
        versions = {name: metadata.version(name) for name in ("rltrain", "torch", "gymnasium", "numpy")}
        self.summary: State = {"status": "running", "env_id": about.env_id, **Clock().counters(), "train_seconds": 0.0}
        self.summary |= {"snapshot_seconds": 0.0, "backend": about.backend, "return_mean": None, "return_std": None}
        self.summary |= {"best_return_mean": None, "diagnosis": {}, "threads": about.threads, "env_errors": 0}
        self.summary["versions"] = versions | {"python": platform.python_version()}
        self.latest: Archive | None = None  # The newest snapshot in this directory.
        self._best: State | None = None  # The counters of the best evaluation so far.
        self._best_weights = b""
        self._files = contextlib.ExitStack()

    def open(self, snapshot: Snapshot | None, new_task: Sequence[str] = ()) -> None:
        """Begin the logs, or cut them back to `snapshot`, which may come from another directory.

        `new_task` lists the changes since the snapshot that make its scores incomparable with those to come.
        """
        directory = self.directory
        about = self._about
        directory.snapshots.mkdir(exist_ok=True)
        write_atomically(directory.config, about.config_text.encode())
        self._tables = {}
        for name, header in HEADERS.items():
            write_atomically(directory.path / name, snapshot.read(name) if snapshot else header)
            self._tables[name] = self._files.enter_context((directory.path / name).open("ab"))
        step = None
        kept = {}
        source = None
        if snapshot is not None:
            step = snapshot.state["trainer"]["counters"]["steps"]
            kept = snapshot.state["recorder"]["events"]
            source = snapshot.path.parent.parent / "tensorboard"
            self._resume(snapshot, new_task)
        elif directory.best.exists():
            discard(directory.best)
        self._events = EventLog(directory.path / "tensorboard", step, dict(kept), source)
        self._files.callback(self._events.close)
        if not any(path.name in kept for path in (directory.path / "tensorboard").iterdir()):
            self._events.hparams(about.hparams)
            self._events.text("config", about.config_text, 0)
        elif snapshot is not None and snapshot.read(snapshots.CONFIG) != about.config_text.encode():
            self._events.text("config", about.config_text, self.summary["steps"] + 1)
        directory.write_summary(self.summary)

    def episode(self, episode: Episode) -> None:
        self._tables["episodes.csv"].write(f"{episode.step},{episode.total_reward!r},{episode.length}\n".encode())
        self._events.scalars({"episode/return": episode.total_reward, "episode/length": episode.length}, episode.step)
        self._display.episode(episode.total_reward)

    def scalars(self, values: dict[str, float], step: int) -> None:
        self._events.scalars(values, step)

    def histograms(self, values: dict[str, Array], step: int) -> None:
        for tag, array in values.items():
            self._events.histogram(tag, array, step)

    def video(self, gif: bytes, step: int) -> None:
        self._events.gif("eval/video", gif, step)

    def progress(self, clock: Clock, fraction: float | None) -> None:
        self._flush()
        self._display.progress(clock.steps, fraction)

    def evaluation(
        self, clock: Clock, train_seconds: float, returns: list[float], weights: Callable[[], dict[str, Tensor]]
    ) -> None:
        mean = float(np.mean(returns))
        std = statistics.pstdev(returns)  # Unlike NumPy's, it is exactly 0 for equal returns.
        self._tables["evaluations.csv"].write(f"{clock.steps},{train_seconds:.3f},{mean!r},{std!r}\n".encode())
        self._events.scalars({"eval/return_mean": mean, "eval/return_std": std}, clock.steps)
        self.summary |= {**clock.counters(), "train_seconds": train_seconds, "return_mean": mean, "return_std": std}
        if self._best is None or mean >= self.summary["best_return_mean"]:
            self._best = clock.counters()
            self._best_weights = _serialize(weights())
            self.summary["best_return_mean"] = mean
            self._write_best(self.directory.best, self._about.config_text.encode())
        self._flush()
        self.directory.write_summary(self.summary)
        logger.info("Step %s: evaluation return %s ± %s", f"{clock.steps:,}", figure(mean), figure(std))

    def table(self, name: str) -> Array:
        """The rows of one of the CSV files so far, since the task last changed."""
        self._flush()
        rows = (self.directory.path / name).read_text().splitlines()[1:]
        table = np.loadtxt(rows, delimiter=",", ndmin=2) if rows else np.zeros((0, HEADERS[name].count(b",") + 1))
        return table[table[:, 0] > max((change["step"] for change in self.summary.get("changes", [])), default=0)]

    def findings(self, findings: dict[str, str], to_tell: Collection[str]) -> None:
        """What is wrong with the learning at present, by name."""
        self.summary["diagnosis"] = findings
        for name, message in findings.items():
            if name in to_tell:
                logger.info("Diagnosis: %s", message, extra={"style": "yellow"})

    def snapshot(
        self, clock: Clock, train_seconds: float, agent: dict[str, Tensor], trainer: State, buffer: State | None
    ) -> None:
        start = time.perf_counter()
        self._flush()
        self.summary |= {**clock.counters(), "train_seconds": train_seconds}
        recorder = {"summary": self.summary, "best": self._best, "events": self._events.lengths()}
        with ArchiveWriter(self.directory.snapshots / f"step-{int(clock.steps):09d}", self.latest) as writer:
            self._add_policy(writer, _serialize(agent), self._about.config_text.encode())
            for name in HEADERS:
                writer.add(name, (self.directory.path / name).read_bytes())
            if self._best is not None:
                writer.add(snapshots.BEST, self._best_weights)
            write_state(writer, "state", {"trainer": trainer, "recorder": recorder, "has_buffer": buffer is not None})
            if buffer is not None:
                write_state(writer, "buffer", buffer)
            self.latest = writer.commit({"kind": "snapshot", "counters": clock.counters()})
        for path in self.directory.snapshot_paths()[self._about.keep_snapshots :]:
            discard(path)
        self.directory.write_summary(self.summary)
        self.summary["snapshot_seconds"] += time.perf_counter() - start
        logger.debug("Saved %s", self.latest.path)

    def close(self, clock: Clock, train_seconds: float, status: str, reason: str) -> None:
        self.summary |= {**clock.counters(), "train_seconds": train_seconds, "status": status, "reason": reason}
        try:
            self._files.close()
        finally:
            self.directory.write_summary(self.summary)

    def _resume(self, snapshot: Snapshot, new_task: Sequence[str]) -> None:
        saved = snapshot.state["recorder"]
        self.summary |= saved["summary"] | {key: self.summary[key] for key in ("backend", "threads", "versions")}
        self._best = saved["best"]
        if self._best is not None:
            self._best_weights = snapshot.read(snapshots.BEST)
        if new_task:
            self._begin_task(snapshot, new_task)
        if self._best is not None:
            self._write_best(self.directory.best, self._about.config_text.encode())
        elif self.directory.best.exists():
            discard(self.directory.best)
        if snapshot.path.parent == self.directory.snapshots:
            self.latest = snapshot
            paths = self.directory.snapshot_paths()
            for path in paths[: paths.index(snapshot.path)]:  # Newer, so they failed their check. Keep them aside.
                path.rename(path.with_name(f"damaged-{path.name}-{time.time_ns()}"))

    def _begin_task(self, snapshot: Snapshot, changes: Sequence[str]) -> None:
        """The best weights so far are set aside, with the config that they were scored under."""
        step = int(self.summary["steps"])
        if self._best is not None:
            self._write_best(kept := self.directory.path / f"best-until-step-{step}", snapshot.read(snapshots.CONFIG))
            logger.info("Earlier scores cannot be compared with new ones, so best/ starts anew. The old is %s", kept)
        self._best = None
        self.summary |= {"return_mean": None, "return_std": None, "best_return_mean": None, "diagnosis": {}}
        self.summary["changes"] = [*self.summary.get("changes", []), {"step": step, "settings": list(changes)}]

    def _write_best(self, path: Path, config: bytes) -> None:
        with ArchiveWriter(path) as writer:
            self._add_policy(writer, self._best_weights, config)
            writer.commit({"kind": "policy", "counters": self._best, "return_mean": self.summary["best_return_mean"]})

    def _add_policy(self, writer: ArchiveWriter, tensors: bytes, config: bytes) -> None:
        writer.add(snapshots.CONFIG, config)
        writer.add(snapshots.SPACES, json.dumps(self._about.spaces.to_json()).encode())
        writer.add(snapshots.AGENT, tensors)

    def _flush(self) -> None:
        self._events.flush()
        for table in self._tables.values():
            table.flush()


def _serialize(tensors: dict[str, Tensor]) -> bytes:
    """A step that diverges can still report a finite loss, so the weights are checked before they are kept."""
    copies = {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
    for name, tensor in copies.items():
        if tensor.is_floating_point() and not tensor.isfinite().all():
            raise FloatingPointError(f"the agent's tensor {name} is NaN or infinite")
    return safetensors.torch.save(copies)
