"""The loop: collect, update, periodic work. It never asks what kind of agent or buffer it has."""

import logging
import math
import time

import numpy as np
import torch

from rltrain.agents import Agent
from rltrain.buffers import Buffer
from rltrain.runs import Recorder
from rltrain.system.signals import Signals
from rltrain.training.callbacks import Callbacks, Run
from rltrain.training.collector import Collector, CollectorLost
from rltrain.training.diagnosis import PATIENCE_STEPS
from rltrain.training.evaluation import Evaluator
from rltrain.training.monitor import Monitor
from rltrain.training.settings import Settings
from rltrain.types import Clock, Episode, State

logger = logging.getLogger(__name__)

REFRESH_SECONDS = 0.25


class Trainer:
    def __init__(
        self, settings: Settings, agent: Agent, buffer: Buffer, collector: Collector, evaluator: Evaluator
    ) -> None:
        buffer.check_pacing(settings.warmup_steps, settings.update_every, settings.updates_per_round)
        self.settings = settings
        self.agent = agent
        self.buffer = buffer
        self.collector = collector
        self.callbacks = Callbacks(settings.callbacks)
        self.clock = Clock(warmup_steps=settings.warmup_steps, schedule_steps=settings.schedule_steps or 1)
        self.view = Run(agent, self.clock)
        self.monitor = Monitor(agent, buffer, collector, evaluator, self.clock, film=settings.eval_video)
        self.reason: str | None = None  # Why the run is over, once it is.
        self._chores = {"log": self._log, "histogram": self._histograms, "eval": self._evaluate, "snapshot": self.save}
        self._done_at = dict.fromkeys(self._chores, 0)
        self._refill_from = 0  # The step at which the buffer was last empty.
        self._evaluation: float | None = None
        self._seconds = self._chore_seconds = 0.0
        self._collecting = False

    @property
    def train_seconds(self) -> float:
        """The time in the loop, less evaluations and snapshots."""
        return self._seconds - self._chore_seconds

    @property
    def present_step(self) -> int:
        """The number of the step being taken, or else of the latest."""
        return self.clock.steps + self.collector.count * self._collecting

    def run(self, recorder: Recorder, signals: Signals) -> None:
        """Until a budget, a callback or a signal ends it. `reason` stays None after a signal."""
        self.recorder = recorder
        self.signals = signals
        self.reason = None
        self.view.run_dir = recorder.directory.path
        self.view._write = recorder.scalars
        self._origin = time.perf_counter() - self._seconds
        self.monitor.start(recorder, self.train_seconds)
        next_chore = 0.0
        next_refresh = 0.0
        self.callbacks.call("on_start", self.view)
        self.collector.laps.skip()
        while not signals.received and not self._ending():
            if self.clock.steps >= next_chore:
                next_chore = self._do_chores()
                continue
            if self._collect():
                self._learn()
            self._seconds = time.perf_counter() - self._origin
            if self._seconds >= next_refresh:
                next_refresh = self._seconds + REFRESH_SECONDS
                recorder.progress(self.clock, self.settings.fraction_spent(self.clock, self._seconds))
        self._finish()

    def end(self, recorder: Recorder, status: str, reason: str) -> None:
        """Tell the callbacks, once, and close the records."""
        told = self.view.status != "running"
        self.view.status = status
        try:
            if not told:
                self.callbacks.call("on_end", self.view)
        finally:
            recorder.close(self.clock, self.train_seconds, status, reason)

    def _collect(self) -> bool:
        clock = self.clock
        count = self.collector.count
        self._collecting = True
        try:
            collected = self.collector.collect(clock)
        except CollectorLost:
            self.save()
            raise
        self._collecting = False
        if collected is None:
            return False
        step, episodes, first_lane, after_gap = collected
        for lane in range(first_lane, first_lane + count) if after_gap else ():
            self.buffer.cut_episode(lane)
        self.buffer.add(self.agent.observe(step, clock), first_lane)
        for episode in episodes:  # Envs' steps are numbered in order, so no two episodes share one.
            self.recorder.episode(Episode(clock.steps + episode.row + 1, episode.total_reward, episode.length))
        clock.steps += count
        clock.episodes += len(episodes)
        self.view.step = step
        self.callbacks.call("on_step", self.view)
        return True

    def _learn(self) -> None:
        clock = self.clock
        settings = self.settings
        laps = self.collector.laps
        since_warmup = clock.steps - self._refill_from - settings.warmup_steps
        for _ in range(settings.updates_due(since_warmup - self.collector.count, since_warmup)):
            if not self.buffer.ready or clock.updates == settings.max_updates or self.view.stopping:
                return
            laps.book("other")
            batch = self.buffer.sample(clock)
            laps.book("sampling")
            metrics, errors = self.agent.update(batch, clock)
            laps.book("updating")
            if not math.isfinite(sum(metrics.values())):
                name = next(name for name, value in metrics.items() if not math.isfinite(value))
                raise FloatingPointError(f"the {name.replace('_', ' ')} is NaN or infinite")
            if errors is not None:
                self.buffer.report(errors)
                laps.book("sampling")
            clock.updates += 1
            self.view.metrics.update(metrics)
            self.callbacks.call("on_update", self.view)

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
        self.recorder.progress(self.clock, self.settings.fraction_spent(self.clock, self._seconds))
        self.save()

    def _log(self) -> None:
        self.monitor.log(self.view.metrics, self.train_seconds)
        self._done_at["log"] = self.clock.steps

    def _histograms(self) -> None:
        self.monitor.histograms()
        self._done_at["histogram"] = self.clock.steps

    def _evaluate(self) -> None:
        if self.settings.eval_episodes:
            returns = self.monitor.evaluate(self.train_seconds, abandon=lambda: self.signals.received)
            self._count_chore_time()
            if returns is None:
                return
            self.view.returns = returns
            self._evaluation = float(np.mean(returns))
            self.callbacks.call("on_evaluation", self.view)
            halfway = (self.settings.fraction_spent(self.clock, self._seconds) or 0) >= 0.5
            if (halfway or self.clock.steps >= PATIENCE_STEPS) and not self._ending():
                self._diagnose(final=False)
        self._done_at["eval"] = self.clock.steps

    def _diagnose(self, final: bool) -> None:
        out_of_budget = final and self.settings.fraction_spent(self.clock, self._seconds) == 1
        self.monitor.diagnose(lambda: self.signals.received, final, out_of_budget)
        self._count_chore_time()

    def save(self) -> None:
        self._done_at["snapshot"] = self.clock.steps
        buffer = self.buffer.state_dict() if self.settings.snapshot_buffer else None
        self.recorder.snapshot(self.clock, self.train_seconds, self.agent.state_dict(), self.state_dict(), buffer)
        self._count_chore_time()

    def _count_chore_time(self) -> None:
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
            "collector": self.collector.state_dict(),
            "callbacks": self.callbacks.state_dict(),
            "torch_rng": torch.get_rng_state().numpy(),  # Only a user's network draws on it, as for dropout.
        }

    def load_state_dict(self, state: State, buffer: State | None) -> None:
        for name, count in state["counters"].items():
            setattr(self.clock, name, count)
        self._seconds, self._chore_seconds = state["seconds"]
        self._done_at = state["done_at"]
        self._refill_from = state["refill_from"]
        self._evaluation = state["evaluation"]
        self.view.metrics = state["metrics"]
        self.view.returns = state["returns"]
        self.view.stopping = state["stopping"]
        self.callbacks.load_state_dict(state["callbacks"])
        torch.set_rng_state(torch.tensor(state["torch_rng"]))
        if buffer is not None:
            self.buffer.load_state_dict(buffer)
        else:
            self._refill_from = self.clock.steps
            logger.warning(
                "This snapshot has no buffer. The policy will refill it for %d steps before updates go on at their "
                "usual rate, and the run will differ from one that never stopped.",
                self.settings.warmup_steps,
            )
        for lane in self.collector.load_state_dict(state["collector"]):
            self.buffer.cut_episode(lane)
