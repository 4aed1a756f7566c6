"""The loop: collect, update, periodic work. It never asks what kind of agent or buffer it has."""

import logging
import math
import time

import numpy as np

from rltrain import generators
from rltrain.agents import Agent
from rltrain.buffers import Buffer
from rltrain.buffers.base import LONGEST_ROUND
from rltrain.envs import EnvFailure
from rltrain.envs.baselines import find_rule
from rltrain.errors import UsageError
from rltrain.runs import Recorder
from rltrain.system.signals import Signals
from rltrain.training.callbacks import Callbacks, Run
from rltrain.training.collector import Collector, CollectorLost
from rltrain.training.diagnosis import PATIENCE_STEPS
from rltrain.training.evaluation import Evaluator
from rltrain.training.lessons import Lessons
from rltrain.training.monitor import Monitor
from rltrain.training.settings import Settings
from rltrain.types import Clock, State

logger = logging.getLogger(__name__)

REFRESH_SECONDS = 0.25
MOST_ENVS_APART = 64  # With more envs, TensorBoard gets one point for all episodes that end together.


class Trainer:
    def __init__(
        self,
        settings: Settings,
        agent: Agent,
        buffer: Buffer,
        collector: Collector,
        evaluator: Evaluator | None,
        lessons: Lessons | None = None,
    ) -> None:
        buffer.check_pacing(settings.warmup_steps, settings.update_every, settings.updates_per_round)
        self.settings = settings
        self.agent = agent
        self.buffer = buffer
        self.collector = collector
        self.lessons = lessons
        self.callbacks = Callbacks(settings.callbacks)
        clones = lessons is not None and lessons.cloning  # A clone plays its own warm-up, and is evaluated before it.
        self.clock = Clock(
            warmup_steps=0 if clones else settings.warmup_steps, schedule_steps=settings.schedule_steps or 1
        )
        self.view = Run(agent, self.clock)
        baselines = {name: find_rule(name) for name in settings.baselines}
        self.monitor = Monitor(agent, buffer, collector, evaluator, lessons, baselines, self.clock)
        self.reason: str | None = None  # Why the run is over, once it is.
        self._chores = {"log": self._log, "histogram": self._histograms, "eval": self._evaluate, "snapshot": self.save}
        self._done_at = dict.fromkeys(self._chores, 0) | {"eval": -1 if clones else 0}
        self._refill_from = 0  # The step at which the buffer was last empty.
        self._evaluation: float | None = None
        self._seconds = self._chore_seconds = 0.0
        self._owed = 0  # The updates that the latest step has earned, and that have not been made yet.
        self._sound = True  # False while a failure would leave the agent or the buffer half changed.
        self._collecting = False
        self._chore: str | None = None
        # The most updates that go to a GPU together. A callback that follows updates must see each on its own.
        self._longest_round = agent.can_queue and (1 if self.callbacks.has("on_update") else LONGEST_ROUND)

    @property
    def train_seconds(self) -> float:
        """The time in the loop, less evaluations and snapshots."""
        return self._seconds - self._chore_seconds

    @property
    def present_step(self) -> int:
        """The number of the step being taken, or else of the latest."""
        return self.clock.steps + self.collector.count * self._collecting

    @property
    def doing(self) -> str:
        if self._collecting:
            return f"the env to finish step {self.present_step:,}"
        chores = {"eval": "the evaluation's envs to finish a step", "snapshot": "the snapshot to be written"}
        return chores.get(self._chore or "", "the update or a callback to finish")

    def run(self, recorder: Recorder, signals: Signals) -> None:
        """Until a budget, a callback or a signal ends it. `reason` stays None after a signal."""
        self.recorder = recorder
        self.signals = signals
        self.reason = None
        self.view.run_dir = recorder.directory.path
        self.view._write = recorder.scalars
        self._origin = time.perf_counter() - self._seconds
        self.monitor.start(recorder)
        try:
            self._loop()
            self._finish()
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
            recorder.summary["env_errors"] = self.collector.errors
            recorder.close(self.clock, self.train_seconds, status, reason)

    def _loop(self) -> None:
        next_chore = 0.0
        next_refresh = 0.0
        self.callbacks.call("on_start", self.view)
        self._clone()
        self.collector.laps.skip()
        self._learn()
        while not self.signals.received and not self._ending():
            if self.clock.steps >= next_chore:
                next_chore = self._do_chores()
                continue
            if self.collector.plays:
                self._collect()
            else:
                self._count_steps(1)
            self._learn()
            self._seconds = time.perf_counter() - self._origin
            if self._seconds >= next_refresh:
                next_refresh = self._seconds + REFRESH_SECONDS
                self._show_progress()

    def _clone(self) -> None:
        if self.lessons is None or not self.lessons.cloning:
            return
        logger.info("Cloning the data's policy, in %s updates.", f"{self.lessons.clone_updates:,}")
        self._sound = False
        while self.lessons.cloning and not self.signals.received:
            self.view.metrics.update(self.lessons.clone())
        self._sound = True
        self._seconds = time.perf_counter() - self._origin

    def _show_progress(self) -> None:
        self.recorder.progress(self.clock, self.settings.fraction_spent(self.clock, self._seconds), self.view.metrics)

    def _collect(self) -> None:
        clock = self.clock
        self._collecting = True
        self._sound = False
        try:
            collected = self.collector.collect(clock)
        except (EnvFailure, CollectorLost, UsageError):
            self._sound = True
            raise
        self._collecting = False
        if collected is None:
            self._sound = True
            return
        step, episodes, infos, cut, first_lane = collected
        for row in cut:
            self.buffer.cut_episode(first_lane + row)
        self.buffer.add(self.agent.observe(step, clock), first_lane)
        count = step.count
        if episodes:  # Envs' steps are numbered in order, so no two episodes share one.
            numbers = range(1, count + 1) if step.idle is None else np.cumsum(~step.idle).tolist()
            rows = [(clock.steps + numbers[x.row], x.total_reward, x.length, x.metrics) for x in episodes]
            self.recorder.episodes(rows, pooled=self.collector.count > MOST_ENVS_APART)
            if self.lessons is not None:
                self.lessons.see([episode.total_reward for episode in episodes])
        clock.episodes += len(episodes)
        self._count_steps(count)
        self._sound = True
        self.view.step = step
        self.view.infos = infos
        self.callbacks.call("on_step", self.view)

    def _count_steps(self, count: int) -> None:
        self.clock.steps += count
        since_warmup = self.clock.steps - self._refill_from - self.settings.warmup_steps
        self._owed = self.settings.updates_due(since_warmup - count, since_warmup)

    def _learn(self) -> None:
        clock = self.clock
        laps = self.collector.laps
        while (
            self._owed and self.buffer.ready and clock.updates != self.settings.max_updates and not self.view.stopping
        ):
            self._sound = False
            laps.book("other")
            if self._longest_round:
                left = (self.settings.max_updates or math.inf) - clock.updates
                batches = [self.buffer.sample(clock) for _ in range(int(min(self._owed, self._longest_round, left)))]
                laps.book("sampling")
                updates = self.agent.update_round(batches, clock)
            else:
                batch = self.buffer.sample(clock)
                laps.book("sampling")
                updates = [self.agent.update(batch, clock)]
            if self.lessons is not None:
                for update in updates:
                    update.metrics.update(self.lessons.imitate(clock))
            laps.book("updating")
            for number, (metrics, errors) in enumerate(updates, 1):
                if not math.isfinite(sum(metrics.values())):
                    name = next(name for name, value in metrics.items() if not math.isfinite(value))
                    raise FloatingPointError(f"the {name.replace('_', ' ')} is NaN or infinite")
                if errors is not None:
                    self.buffer.report(errors, len(updates) - number)
                self.view.metrics.update(metrics)
            laps.book("sampling")
            clock.updates += len(updates)
            self._owed -= len(updates)
            self._sound = True
            if self.buffer.on_policy:
                self.monitor.end_round()
            self.callbacks.call("on_update", self.view)
        self._owed = 0

    def _save_if_sound(self, error: BaseException) -> None:
        self.reason = None
        if self._sound and self.clock.steps and not (self._chore == "snapshot" and isinstance(error, OSError)):
            try:
                self.save()
            except Exception:
                logger.debug("No snapshot could be taken after the failure:", exc_info=True)

    def _ending(self) -> str | None:
        return "a callback" if self.view.stopping else self.settings.spent(self.clock, self._seconds, self._evaluation)

    def _do_chores(self) -> float:
        """Do the periodic work that is due, and give the step at which more will be."""
        upcoming = math.inf
        for name, chore in self._chores.items():
            if every := getattr(self.settings, f"{name}_every"):
                if self.clock.steps // every > self._done_at[name] // every and not self._ending():
                    chore()
                upcoming = min(upcoming, (self.clock.steps // every + 1) * every)
        return upcoming

    def _finish(self) -> None:
        if reason := self._ending():
            for name in ("log", "histogram", "eval") if self.settings.histogram_every else ("log", "eval"):
                if self._done_at[name] < self.clock.steps:
                    self._chores[name]()
            # A signal during the last evaluation leaves it, and so the end of the run, to the resume.
            self.reason = reason if self._done_at["eval"] == self.clock.steps else None
            if self.reason:
                self._diagnose(final=True)
        self._show_progress()
        self.save()

    def _log(self) -> None:
        self.monitor.log(self.view.metrics)
        self._done_at["log"] = self.clock.steps

    def _histograms(self) -> None:
        self.monitor.histograms()
        self._done_at["histogram"] = self.clock.steps

    def _evaluate(self) -> None:
        if not self.settings.eval_episodes:
            self._done_at["eval"] = self.clock.steps
            return
        self._chore = "eval"
        scores = self.monitor.evaluate(self.train_seconds, abandon=lambda: self.signals.received)
        self._count_chore_time()
        if scores is None:
            return
        self._done_at["eval"] = self.clock.steps
        self.view.returns, self.view.evaluation_metrics = scores
        self._evaluation = float(np.mean(self.view.returns)) if self.view.returns else None
        self.callbacks.call("on_evaluation", self.view)
        halfway = (self.settings.fraction_spent(self.clock, self._seconds) or 0) >= 0.5
        if (halfway or self.clock.steps >= PATIENCE_STEPS) and not self._ending():
            self._diagnose(final=False)

    def _diagnose(self, final: bool) -> None:
        self._chore = "eval"
        out_of_budget = final and self.settings.fraction_spent(self.clock, self._seconds) == 1
        self.monitor.diagnose(lambda: self.signals.received, final, out_of_budget)
        self._count_chore_time()

    def save(self) -> None:
        self._chore = "snapshot"
        self._done_at["snapshot"] = self.clock.steps
        buffer = self.buffer.state_dict() if self.settings.snapshot_buffer else None
        self.recorder.snapshot(self.clock, self.train_seconds, self.agent.state_dict(), self.state_dict(), buffer)
        self._count_chore_time()

    def forget_evaluations(self) -> None:
        """For when the next ones will measure something else."""
        self._evaluation = None
        self.view.returns = []
        self.view.evaluation_metrics = {}

    def _count_chore_time(self) -> None:
        self._chore = None
        now = time.perf_counter() - self._origin
        self._chore_seconds += now - self._seconds
        self._seconds = now
        self.collector.laps.skip()

    def state_dict(self) -> State:
        """Everything but the agent and the buffer, which a snapshot keeps in files of their own."""
        return {
            "counters": self.clock.counters(),
            "seconds": [self._seconds, self._chore_seconds],
            "reason": self.reason,
            "stopping": self.view.stopping and self.reason is None,
            "done_at": self._done_at,
            "refill_from": self._refill_from,
            "evaluation": self._evaluation,
            "metrics": self.view.metrics,
            "returns": self.view.returns,
            "evaluation_metrics": self.view.evaluation_metrics,
            "collector": self.collector.state_dict(),
            "callbacks": self.callbacks.state_dict(),
            "owed": self._owed,
            "lessons": self.lessons and self.lessons.state_dict(),
            "generators": generators.state_dict(),
        }

    def load_state_dict(self, state: State, buffer: State | None) -> None:
        if (self.lessons is None) != (state.get("lessons") is None):
            raise UsageError("A resume cannot add or remove data.path. Start a new run from this one with init_from=.")
        if self.lessons is not None:
            self.lessons.load_state_dict(state["lessons"])
        for name, count in state["counters"].items():
            setattr(self.clock, name, count)
        self._seconds, self._chore_seconds = state["seconds"]
        self._done_at = state["done_at"]
        self._refill_from = state["refill_from"]
        self._evaluation = state["evaluation"]
        self.view.metrics = state["metrics"]
        self.view.returns = state["returns"]
        self.view.evaluation_metrics = state.get("evaluation_metrics", {})
        self.view.stopping = state["stopping"]
        self.callbacks.load_state_dict(state["callbacks"])
        self._owed = state.get("owed", 0)
        if buffer is not None:
            self.buffer.load_state_dict(buffer)
        elif self.collector.plays:
            self._refill_from = self.clock.steps
            logger.warning(
                "This snapshot has no buffer. The policy will refill it for %d steps before updates go on at their "
                "usual rate, and the run will differ from one that never stopped.",
                self.settings.warmup_steps,
            )
        for lane in self.collector.load_state_dict(state["collector"]):
            self.buffer.cut_episode(lane)
        generators.load_state_dict(state.get("generators") or {"torch": state["torch_rng"]})
