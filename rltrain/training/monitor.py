"""What a run records about itself: metrics, histograms, evaluations and findings. None of it changes training."""

import logging
from collections.abc import Callable

from rltrain.agents import Agent
from rltrain.buffers import Buffer
from rltrain.envs import EnvFailure, video
from rltrain.runs import Recorder
from rltrain.runs.console import ONCE
from rltrain.training import diagnosis
from rltrain.training.collector import Collector
from rltrain.training.evaluation import Evaluator, Played
from rltrain.types import Clock

logger = logging.getLogger(__name__)


class Monitor:
    def __init__(self, agent: Agent, buffer: Buffer, collector: Collector, evaluator: Evaluator, clock: Clock) -> None:
        self.agent = agent
        self.buffer = buffer
        self.collector = collector
        self.evaluator = evaluator
        self.clock = clock
        self._greedy: Played | None = None
        self._random: Played | None = None
        self._said: set[str] = set()

    def start(self, recorder: Recorder, train_seconds: float) -> None:
        self.recorder = recorder
        self._logged = (self.clock.steps, train_seconds)

    def log(self, metrics: dict[str, float], train_seconds: float) -> None:
        clock = self.clock
        steps, seconds = self._logged
        values = metrics | self.agent.scheduled(clock) | self.buffer.scheduled(clock)
        values |= {"buffer_size": len(self.buffer), "updates": clock.updates}
        scalars = {f"train/{name}": value for name, value in values.items()} | self.collector.metrics()
        if self.collector.errors:
            scalars["env/errors"] = self.collector.errors
        if clock.steps > steps:
            scalars["time/steps_per_second"] = (clock.steps - steps) / (train_seconds - seconds)
            scalars |= self.collector.laps.shares()
        self.recorder.scalars(scalars, clock.steps)
        self._logged = clock.steps, train_seconds

    def histograms(self) -> None:
        with self.agent.evaluating():
            self.recorder.histograms(self.agent.histograms(), self.clock.steps)

    def evaluate(self, train_seconds: float, abandon: Callable[[], object]) -> list[float] | None:
        """Each episode's return, or None if it was abandoned."""
        if self.evaluator.alone:
            self.collector.release()
        with self.agent.evaluating():
            self._greedy = self.evaluator(self.agent.policy, abandon=abandon)
            if self._greedy is None:
                return None
            if self.evaluator.frame_rate:
                gif = video.Gif(self.evaluator.frame_rate)
                self.evaluator.film(self.agent.policy, gif.add)
                self.recorder.video(gif.encode(), self.clock.steps)
        self.recorder.evaluation(self.clock, train_seconds, self._greedy.returns, self.agent.weights)
        return self._greedy.returns

    def diagnose(self, abandon: Callable[[], object], final: bool, out_of_budget: bool = False) -> None:
        """After an evaluation. A finding is told once during the run, and again at its end if it still holds."""
        if self._greedy is None or self.clock.steps < diagnosis.LEAST_STEPS:
            return
        try:
            self._random = self._random or self.evaluator(None, abandon=abandon)
        except EnvFailure as error:
            logger.warning("Under random actions, %s. So the run cannot check that it learns.", error, extra=ONCE)
        if self._random is None:
            return
        with self.agent.evaluating():
            explained = diagnosis.explained_variance(self.agent)
        evidence = diagnosis.Evidence(
            greedy=self._greedy,
            random=self._random,
            evaluations=self.recorder.table("evaluations.csv")[:, 2],
            episodes=self.recorder.table("episodes.csv"),
            steps=self.clock.steps,
            actions=self.agent.spaces.actions,
            explained_variance=explained,
            final=final,
            out_of_budget=out_of_budget,
        )
        findings = diagnosis.diagnose(evidence)
        self.recorder.findings(findings, to_tell=findings.keys() if final else findings.keys() - self._said)
        self._said.update(findings)
