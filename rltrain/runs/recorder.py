"""Writes everything in a run directory, and puts it back as it was at a snapshot."""

import contextlib
import logging
import platform
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from importlib import metadata
from typing import Any, NamedTuple

import torch
from torch import Tensor

from rltrain.archives import Archive, ArchiveWriter, discard, write_atomically, write_state
from rltrain.measures import Measures, Objective
from rltrain.measures.limits import Limits, names_of
from rltrain.runs import scoreboard, snapshots, tables
from rltrain.runs.best import Kept, Shortlist, add_policy, serialize
from rltrain.runs.console import Display
from rltrain.runs.directory import RunDirectory
from rltrain.runs.snapshots import Snapshot
from rltrain.runs.tensorboard import EventLog
from rltrain.runs.turns import Turns
from rltrain.spaces import Spaces
from rltrain.trackers import Tracker
from rltrain.trackers.relay import Relay
from rltrain.types import Array, Clock, State

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Description:
    """What stays the same while one process trains."""

    config_text: str
    hparams: dict[str, Any]
    spaces: Spaces
    keep_snapshots: int
    objective: Objective
    limits: Limits
    named_metrics: Collection[str]
    trackers: dict[str, Tracker]
    facts: State  # For the summary.
    ranking_episodes: int | None  # If only the first few of an evaluation may have a part in choosing a policy.


class EpisodeRow(NamedTuple):
    step: int  # Its last.
    total_reward: float
    length: float
    metrics: dict[str, float]


class Recorder:
    def __init__(
        self, directory: RunDirectory, about: Description, display: Display, snapshot: Snapshot | None, turns: Turns
    ) -> None:
        """It goes on from `snapshot`, which may come from another directory. Nothing is written until `open`."""
        self.directory = directory
        self._about = about
        self._config = about.config_text.encode()
        self._display = display
        versions = {name: metadata.version(name) for name in ("rltrain", "torch", "gymnasium", "numpy")}
        self._facts = about.facts | {"objective": about.objective.text}
        machine = {"python": platform.python_version(), "instructions": torch.backends.cpu.get_cpu_capability()}
        self._facts["versions"] = versions | machine
        self.summary: State = {"status": "running", **Clock().counters(), "train_seconds": 0.0, "snapshot_seconds": 0.0}
        self.summary |= scoreboard.BLANK | {"env_errors": 0, "game": None} | self._facts
        self.latest: Archive | None = None  # The newest snapshot in this directory.
        self.turns = turns
        self.shortlist = Shortlist(about.objective, about.ranking_episodes, about.limits)
        self._scores = scoreboard.Scoreboard(about.objective, about.named_metrics, about.limits)
        self._relays: list[Relay] = []
        self._files = contextlib.ExitStack()
        self._from = snapshot
        self._event_lengths: dict[str, int] = {}
        if snapshot is not None:
            self._load(snapshot)

    def open(self, new_task: Sequence[str]) -> None:
        """Begin the logs, or cut them back to the snapshot.

        `new_task` lists the changes since the snapshot that make its scores incomparable with those to come.
        """
        directory = self.directory
        snapshot = self._from
        directory.snapshots.mkdir(exist_ok=True)
        write_atomically(directory.config, self._config)
        self._tables = self._files.enter_context(contextlib.closing(tables.Tables(directory.path, snapshot)))
        if snapshot is not None:
            self._resume(snapshot, new_task)
        if self.shortlist.best is not None:
            self._write_best()
        elif directory.best.exists():
            discard(directory.best)
        self._open_events(snapshot, new_task)
        directory.write_summary(self.summary)
        for name, tracker in self._about.trackers.items():
            self._relays.append(Relay(name, tracker, directory.path, self._about.hparams))

    def episodes(self, rows: Sequence[EpisodeRow], pooled: bool) -> None:
        """If `pooled`, TensorBoard gets only their means."""
        metrics = self._scores.episodes(row.metrics for row in rows)
        returns = [row.total_reward for row in rows]
        self._tables.add_row(tables.EPISODES, "\n".join([f"{x.step},{x.total_reward!r},{x.length}" for x in rows]))
        self._tables.add_values(tables.EPISODE_METRICS, *zip([row.step for row in rows], metrics, strict=True))
        self._display.episodes(returns)
        if pooled:
            metrics = [Measures([], metrics).means() if any(metrics) else {}]
            rows = [EpisodeRow(rows[-1].step, sum(returns) / len(rows), sum(x.length for x in rows) / len(rows), {})]
        for row, own in zip(rows, metrics, strict=True):
            scalars = {"episode/return": row.total_reward, "episode/length": row.length}
            self._events.scalars(scalars | _tagged("episode/metrics", own), row.step)

    def updates(self, values: dict[str, float], step: int) -> None:
        self._tables.add_values(tables.UPDATES, (step, values))

    def scalars(self, values: dict[str, float], step: int) -> None:
        self._events.scalars(values, step)

    def histograms(self, values: dict[str, Array], step: int) -> None:
        for tag, array in values.items():
            self._events.histogram(tag, array, step)

    def video(self, gif: bytes, step: int) -> None:
        self._events.gif("eval/video", gif, step)

    def progress(self, clock: Clock, fraction: float | None, training: dict[str, float]) -> None:
        self._flush()
        self._display.progress(clock.run_steps, fraction, self._scores.curve, self._scores.gauges(training))
        for relay in self._relays:
            relay.prompt()

    def evaluation(
        self,
        clock: Clock,
        train_seconds: float,
        played: Measures,
        baselines: dict[str, Measures],
        prices: dict[str, float],
    ) -> dict[str, float]:
        """Gives the mean of each metric."""
        step = clock.run_steps
        found = self._scores.evaluation(step, played, baselines, prices)
        mean = found["return_mean"]
        scalars = {}
        if mean is not None:  # A run with no env has only metrics.
            self._tables.add_row(tables.EVALUATIONS, f"{step},{train_seconds:.3f},{mean!r},{found['return_std']!r}")
            scalars = {"eval/return_mean": mean, "eval/return_std": found["return_std"]}
        self._tables.add_values(tables.EVALUATION_METRICS, (step, found["metrics"]))
        scalars |= _tagged("eval/metrics", found["metrics"])
        scalars |= _limit_scalars(found["constraints"])
        for name, baseline in found["baselines"].items():
            own = {"return_mean": baseline["return_mean"]} | _tagged("metrics", baseline["metrics"])
            scalars |= _tagged(f"baseline/{name}", own | _limit_scalars(baseline.get("constraints", {})))
        self._events.scalars(scalars, step)
        highest = self.summary["best_return_mean"]
        self.summary |= found | {"best_return_mean": mean if highest is None else max(mean, highest)}
        self._bring_up_to_date(clock, train_seconds)
        return found["metrics"]

    def matches(self, rows: list[State], step: int) -> None:
        """Those of a game's latest evaluation, or of its chosen policy."""
        self.summary["matches"] = rows
        for row in rows:
            shares = {name: row[name] / row["episodes"] for name in ("wins", "draws", "losses")}
            if row["checkpoint"] is None:
                tag = f"matches/{row['against']}/{row['seat']}"
                self._events.scalars(_tagged(tag, shares | {"return_mean": row["return_mean"]}), step)

    def keep(self, clock: Clock, weights: dict[str, Tensor], value_unit: float, played: Measures, steps: int) -> None:
        """After `evaluation`, whose episodes took these `steps`."""
        objective = self._about.objective
        before = self.shortlist.best, self._hands_over_best
        kept = Kept(
            **self._whose(clock),
            weights=serialize(weights),
            value_unit=value_unit,
            return_mean=self.summary["return_mean"],
            score=objective.score(self.summary),
            returns=played.returns,
            metrics=list(map(self._scores.admit, played.metrics)),
            length=steps / len(played.returns) if played.returns else None,
        )
        self.shortlist.add(kept)
        best = self.shortlist.best or kept
        if (best, self._hands_over_best) != before:
            self._write_best()
        self.summary |= {"best_score": best.score} | scoreboard.UNCHOSEN
        self._flush()
        self.directory.write_summary(self.summary)

    def hand_over(
        self, chosen: Kept, played: Measures, baselines: dict[str, Measures], prices: dict[str, float], account: State
    ) -> None:
        """The run's scores become those of its `chosen` policy. `account` has the summary's fields on the choice."""
        self.shortlist.chosen = chosen
        self._write_best()
        found = self._scores.fields(played, baselines, prices)
        self.summary |= found | account | {"best_score": self._about.objective.score(found)}
        scalars = {"return_mean": found["return_mean"], "step": chosen.step} | _tagged("metrics", found["metrics"])
        scalars |= _limit_scalars(found["constraints"])
        self._events.scalars(_tagged("chosen", scalars), self.summary["steps"])

    def describe_backend(self, facts: State) -> None:
        """Each candidate has its own."""
        self.summary |= facts

    @property
    def curve(self) -> list[float]:
        """The objective at each evaluation."""
        return self._scores.curve

    def table(self, name: str) -> Array:
        """The rows of one of the wide CSV files so far, since the task last changed."""
        table = self._tables.read(name)
        return table[table["step"] > max((change["step"] for change in self.summary.get("changes", [])), default=0)]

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
        self._bring_up_to_date(clock, train_seconds)
        recorder: State = {
            "summary": self.summary | scoreboard.UNCHOSEN,  # A run that goes on chooses again.
            "events": self._events.lengths(),
            "scores": self._scores.state_dict(),
            "turns": self.turns.state_dict(),
            **self.shortlist.state_dict(),
        }
        with ArchiveWriter(self.directory.snapshots / f"step-{int(clock.run_steps):09d}", self.latest) as writer:
            add_policy(writer, serialize(agent), self._config, self._about.spaces)
            for name, content in self._tables.contents().items():
                writer.add(name, content)
            for name, weights in self.shortlist.files():
                writer.add(name, weights)
            write_state(writer, "state", {"trainer": trainer, "recorder": recorder, "has_buffer": buffer is not None})
            if buffer is not None:
                write_state(writer, "buffer", buffer)
            self.latest = writer.commit(
                {"kind": "snapshot", **self._whose(clock), "hands_over_best": self._hands_over_best}
            )
        for path in self.directory.snapshot_paths()[self._about.keep_snapshots :]:
            discard(path)
        self.directory.write_summary(self.summary)
        self.summary["snapshot_seconds"] += time.perf_counter() - start
        logger.debug("Saved %s", self.latest.path)

    def close(self, clock: Clock, train_seconds: float, status: str, reason: str) -> None:
        self._bring_up_to_date(clock, train_seconds)
        self.summary |= {"status": status, "reason": reason}
        with contextlib.ExitStack() as afterwards:
            for relay in self._relays:
                afterwards.callback(relay.finish)
            afterwards.callback(self.directory.write_summary, self.summary)
            self._files.close()

    @property
    def _hands_over_best(self) -> bool:
        """Among several candidates, the newest weights may be those of one that has hardly begun."""
        return self.shortlist.chosen is not None or (self.turns.current is not None and bool(self.shortlist.kept))

    def _write_best(self) -> None:
        assert self.shortlist.best is not None
        self.shortlist.best.write(self.directory.best, self._config, self._about.spaces, self._hands_over_best)

    def _whose(self, clock: Clock) -> State:
        return {
            "counters": clock.run_counters(),
            "candidate": self.turns.current,
            "earlier_steps": clock.earlier["steps"],
        }

    def _bring_up_to_date(self, clock: Clock, train_seconds: float) -> None:
        self.summary |= clock.run_counters()
        self.summary |= {"train_seconds": train_seconds, "training_metrics": self._scores.training_metrics()}

    def _open_events(self, snapshot: Snapshot | None, new_task: Sequence[str]) -> None:
        folder = self.directory.path / "tensorboard"
        step = self.summary["steps"]
        kept = self._event_lengths
        source = snapshot.path.parent.parent / "tensorboard" if snapshot else None
        self._events = EventLog(folder, step if snapshot else None, dict(kept), source)
        self._files.callback(self._events.close)
        if not any(path.name in kept for path in folder.iterdir()):
            self._events.hparams(self._about.hparams)
            self._describe(0)
        elif snapshot is not None and snapshot.read(snapshots.CONFIG) != self._config:
            self._describe(step + 1)
        if new_task:  # A step in this curve marks the change.
            stage = len(self.summary["changes"])
            self._events.scalars({"env/stage": stage - 1}, step)
            self._events.scalars({"env/stage": stage}, step + 1)

    def _describe(self, step: int) -> None:
        self._events.text("config", self._about.config_text, step)
        if self._about.hparams.get("trainer.baselines") or self._about.limits:
            self._events.draw_together(self._about.objective.name, names_of(self._about.limits))

    def _load(self, snapshot: Snapshot) -> None:
        saved = snapshot.state["recorder"]
        before, now = saved["summary"]["versions"], self.summary["versions"]
        if changes := [f"{name} was {x} and is now {now[name]}" for name, x in before.items() if now.get(name, x) != x]:
            logger.warning("The run goes on, but may differ from one that never stopped: %s.", ", ".join(changes))
        self.summary |= {key: saved["summary"][key] for key in self.summary} | self._facts
        if "changes" in saved["summary"]:  # It is there only if the task has changed.
            self.summary["changes"] = saved["summary"]["changes"]
        self.shortlist.load(snapshot)
        self._scores.load_state_dict(saved["scores"])
        self._event_lengths = dict(saved["events"])

    def _resume(self, snapshot: Snapshot, new_task: Sequence[str]) -> None:
        if new_task:
            self._begin_task(snapshot, new_task)
        if snapshot.path.parent == self.directory.snapshots:
            self.latest = snapshot
            paths = self.directory.snapshot_paths()
            for path in paths[: paths.index(snapshot.path)]:  # Newer, so they failed their check. Keep them aside.
                path.rename(path.with_name(f"damaged-{path.name}-{time.time_ns()}"))

    def _begin_task(self, snapshot: Snapshot, changes: Sequence[str]) -> None:
        """The best weights so far are set aside, with the config that they were scored under."""
        step = int(self.summary["steps"])
        if snapshot.state["recorder"]["best"] is not None:
            kept = self.directory.path / f"best-until-step-{step}"
            best = Kept.of(snapshot.state["recorder"]["best"], snapshot.read(snapshots.BEST))
            best.write(kept, snapshot.read(snapshots.CONFIG), self._about.spaces, is_handed_over=False)
            logger.info("Earlier scores cannot be compared with new ones, so best/ starts anew. The old is %s", kept)
        self.shortlist.kept.clear()
        self._scores.forget_scores()
        self.summary |= scoreboard.BLANK
        self.summary["changes"] = [*self.summary.get("changes", []), {"step": step, "settings": list(changes)}]

    def _flush(self) -> None:
        self._events.flush()
        self._tables.flush()


def _tagged(prefix: str, values: dict[str, float]) -> dict[str, float]:
    return {f"{prefix}/{name}": value for name, value in values.items()}


def _limit_scalars(constraints: State) -> dict[str, float]:
    found: dict[str, float] = {}
    for name, own in constraints.items():
        low, high = own["confidence_interval"] or (None, None)
        values = {key: own[key] for key in ("value", "min", "max", "price")} | {"low": low, "high": high}
        found |= {f"constraints/{name}/{key}": value for key, value in values.items() if value is not None}
    return found
