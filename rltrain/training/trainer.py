"""The loop: collect, learn, and do the periodic work."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from typing import Literal

from rltrain.agents.weights import joined
from rltrain.envs import EnvFailure
from rltrain.errors import UsageError
from rltrain.kernels import Kernel
from rltrain.measures import Measures
from rltrain.measures.limits import limits_of, worst_excess
from rltrain.randomness import generators
from rltrain.runs.recorder import Recorder
from rltrain.system.signals import Signals
from rltrain.training.callbacks import Callbacks, Run
from rltrain.training.chores import Chores, Stopwatch
from rltrain.training.collector import Collector, CollectorLost
from rltrain.training.diagnosis import PATIENCE_STEPS
from rltrain.training.evaluation import Evaluator
from rltrain.training.learner import Learner
from rltrain.training.monitor import Monitor
from rltrain.training.settings import Settings
from rltrain.types import State

logger = logging.getLogger(__name__)

REFRESH_SECONDS = 0.25

Phase = Literal["between", "collecting", "learning", "evaluating", "saving"]


class Trainer:
    def __init__(self, settings: Settings, learner: Learner, collector: Collector, evaluator: Evaluator | None) -> None:
        self.limits = limits_of(settings.constraints, evaluator.factory.metrics if evaluator else {})
        self.settings = settings
        self.until = settings  # The same, with the budgets that end this candidate's turn.
        self.learner = learner  # In a game, the first team's.
        self.learners = {"": learner}  # By the prefix of their tensors' names.
        self.spaces = learner.agent.spaces
        self.collector = collector
        self.clock = learner.clock
        self.view = Run(learner.agent, self.clock, metrics=learner.metrics)
        self.monitor = Monitor(learner, collector, evaluator, self.limits)
        self.watch = Stopwatch()
        self.reason: str | None = None  # Why the run is over, once it is.
        self.phase: Phase = "between"  # After a failure, the one that it happened in.
        self.callbacks = Callbacks(settings.callbacks)
        self._earlier_errors = 0  # Those of other candidates' envs.
        looks_closely = learner.keeper is not None and evaluator is not None and not evaluator.is_hardware
        self._chores = Chores(settings, learner.is_cloning, looks_closely)

    def run(self, recorder: Recorder, signals: Signals, conclude: Callable[[], bool]) -> None:
        """Until a budget, a callback or a signal ends it. `reason` stays None after a signal.

        `conclude` is called between the last evaluation and the last snapshot, and says whether it came to its end.
        """
        self._recorder = recorder
        self._signals = signals
        self.reason = None
        self.view.run_dir = recorder.directory.path
        self.view._write = recorder.scalars
        self.watch.start()
        self.monitor.start(recorder)
        try:
            self._loop()
            self._finish(conclude)
        except (Exception, SystemExit) as error:
            self._save_if_sound(error)
            raise

    def end(self, recorder: Recorder, status: str, reason: str) -> None:
        """Tell the callbacks, once, and close the records."""
        told = self.view.status != "running"
        self.view.status = status
        try:
            if not told:
                self.callbacks.call("on_end", self.view)
        finally:
            recorder.summary["env_errors"] = self.env_errors
            recorder.close(self.clock, self.watch.train_seconds, status, reason)

    def rehearse(self) -> list[Kernel]:
        """The kernels of all learners, which then know their shapes."""
        return self.learner.rehearse(self.collector.count)

    def follow(self, other: "Trainer") -> None:
        """Take over the run from another candidate."""
        own = self.clock.counters()
        self.clock.earlier = {name: count - own[name] for name, count in other.clock.run_counters().items()}
        self.watch.load_state_dict(other.watch.state_dict())
        self.callbacks = other.callbacks
        self._earlier_errors = other.env_errors - self.collector.errors

    @property
    def valid_return(self) -> float | None:
        """The latest evaluation's, unless that broke a limit."""
        is_broken = self.limits and worst_excess(self.limits, Measures([], [self.view.evaluation_metrics])) > 0
        return None if is_broken else self.view.return_mean

    @property
    def env_errors(self) -> int:
        return self._earlier_errors + self.collector.errors

    def state_dict(self) -> State:
        """Everything but the agent and the buffer, which a snapshot keeps in files of their own."""
        return {
            "learner": self.learner.state_dict(),
            "seconds": self.watch.state_dict(),
            "done_at": self._chores.state_dict(),
            "earlier_errors": self._earlier_errors,
            "reason": self.reason,
            "stopping": self.view.stopping and self.reason is None,
            "returns": self.view.returns,
            "evaluation_metrics": self.view.evaluation_metrics,
            "collector": self.collector.state_dict(),
            "callbacks": self.callbacks.state_dict(),
            "generators": generators.state_dict(),
        }

    def load_state_dict(self, state: State, buffer: State | None) -> None:
        if buffer is not None:
            self.learner.buffer.load_state_dict(buffer)
        self.learner.load_state_dict(state["learner"])
        self.watch.load_state_dict(state["seconds"])
        self._chores.load_state_dict(state["done_at"])
        self._earlier_errors = state["earlier_errors"]
        self.reason = state["reason"]
        self.view.stopping = state["stopping"]
        self.view.evaluated(state["returns"], dict(state["evaluation_metrics"]))
        self.callbacks.load_state_dict(state["callbacks"])
        if buffer is None and self.collector.plays:
            self.learner.refill()
        if state["collector"] is None:
            self.collector.start()
        else:
            for lane in self.collector.load_state_dict(state["collector"]):
                self.learner.buffer.cut_episode(lane)
        generators.load_state_dict(state["generators"])

    def _loop(self) -> None:
        next_chore = 0.0
        next_refresh = 0.0
        self.callbacks.call("on_start", self.view)
        self._clone()
        self.collector.laps.skip()
        self._learn()
        while not self._signals.received and not self._ending():
            if self.clock.steps >= next_chore:
                for name in self._chores.due(self.clock.steps):
                    if not self._ending():
                        self._do(name)
                next_chore = self._chores.next_due(self.clock.steps)
                continue
            if self.collector.plays:
                self._collect()
            else:
                self.learner.count_steps(1)
            self._learn()
            if self.watch.read() >= next_refresh:
                next_refresh = self.watch.seconds + REFRESH_SECONDS
                self._recorder.progress(self.clock, self.fraction_spent(), self.view.metrics)

    def _clone(self) -> None:
        lessons = self.learner.lessons
        if lessons is None or not lessons.cloning:
            return
        logger.info("Cloning the data's policy, in %s updates.", f"{lessons.clone_updates:,}")
        self.phase = "learning"
        while lessons.cloning and not self._signals.received:
            self.learner.metrics.update(lessons.clone())
        self.phase = "between"
        self.watch.read()

    def _collect(self) -> None:
        self.phase = "collecting"
        collected = self.collector.collect(self.clock)
        if collected is None:
            self.phase = "between"
            return
        self.phase = "learning"
        if collected.episodes:
            self.monitor.episodes(collected.episodes, collected.step.idle)
        self.learner.store(collected)
        self.phase = "between"
        self.view.step = collected.step
        self.view.infos = collected.infos
        self.callbacks.call("on_step", self.view)

    def _learn(self) -> None:
        follows = self.callbacks.follows_updates
        for learner in self.learners.values():
            while learner.is_due and not self.view.stopping:
                self.phase = "learning"
                learner.learn(self.collector.laps, follows)
                self.phase = "between"
                if learner.buffer.on_policy:
                    self.monitor.end_round()
                if follows:
                    self.callbacks.call("on_update", self.view)
            learner.rest()

    def _ending(self) -> str | None:
        if self.view.stopping:
            return "a callback"
        return self.until.spent(self.clock, self.watch.seconds, self.valid_return)

    def fraction_spent(self) -> float | None:
        return self.settings.fraction_spent(self.clock, self.watch.seconds)

    def _finish(self, conclude: Callable[[], bool]) -> None:
        if reason := self._ending():
            for name in self._chores.left_at_the_end(self.clock.steps):
                self._do(name)
            # A signal during the last evaluation leaves it, and so the end of the run, to the resume.
            if self._chores.done_at["eval"] == self.clock.steps:
                with self._aside("evaluating"):
                    self.reason = reason if conclude() else None
        self._recorder.progress(self.clock, self.fraction_spent(), self.view.metrics)
        self._do("snapshot")

    def _do(self, chore: str) -> None:
        if chore == "eval" and self.settings.eval_episodes:
            self._evaluate()
            return
        if chore == "log":
            self.monitor.log()
        elif chore == "histogram":
            self.monitor.histograms()
        self._chores.done_at[chore] = self.clock.steps
        if chore == "snapshot":
            self._save()

    def _evaluate(self) -> None:
        with self._aside("evaluating"):
            scores = self.monitor.evaluate(self.watch.train_seconds, abandon=lambda: self._signals.received)
        if scores is None:
            return
        self._chores.done_at["eval"] = self.clock.steps
        self.view.evaluated(scores.returns, scores.metrics)
        self.callbacks.call("on_evaluation", self.view)
        if ((self.fraction_spent() or 0) >= 0.5 or self.clock.steps >= PATIENCE_STEPS) and not self._ending():
            with self._aside("evaluating"):
                self.monitor.diagnose(lambda: self._signals.received)

    def _save(self) -> None:
        with self._aside("saving"):
            buffer = self._buffer_state() if self.settings.snapshot_buffer else None
            tensors = joined({prefix: learner.agent.state_dict() for prefix, learner in self.learners.items()})
            self._recorder.snapshot(self.clock, self.watch.train_seconds, tensors, self.state_dict(), buffer)

    def _buffer_state(self) -> State:
        return self.learner.buffer.state_dict()

    def _save_if_sound(self, error: BaseException) -> None:
        """Unless the failure has left the agent or the buffer half changed."""
        self.reason = None
        phase = self.phase
        unsound = {
            "collecting": not isinstance(error, EnvFailure | CollectorLost | UsageError),
            "learning": True,
            "saving": isinstance(error, OSError),
        }
        if self.clock.steps and not unsound.get(phase):
            try:
                self._do("snapshot")
            except Exception:
                logger.debug("No snapshot could be taken after the failure:", exc_info=True)
            self.phase = phase

    @contextlib.contextmanager
    def _aside(self, phase: Phase) -> Iterator[None]:
        """For work whose time is not training's."""
        self.phase = phase
        yield
        self.phase = "between"
        self.watch.end_chore()
        self.collector.laps.skip()
