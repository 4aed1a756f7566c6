"""What a run records about itself: metrics, histograms and evaluations. None of it changes the training."""

from collections.abc import Callable

from rltrain.agents import Agent
from rltrain.buffers import Buffer
from rltrain.envs import video
from rltrain.runs import Recorder
from rltrain.training.collector import Collector
from rltrain.training.evaluation import Evaluator
from rltrain.types import Clock


class Monitor:
    def __init__(
        self, agent: Agent, buffer: Buffer, collector: Collector, evaluator: Evaluator, clock: Clock, film: bool
    ) -> None:
        self.agent = agent
        self.buffer = buffer
        self.collector = collector
        self.evaluator = evaluator
        self.clock = clock
        self._frame_rate = video.frame_rate(evaluator.factory) if film else None

    def start(self, recorder: Recorder, train_seconds: float) -> None:
        self.recorder = recorder
        self._logged = (self.clock.steps, train_seconds)

    def log(self, metrics: dict[str, float], train_seconds: float) -> None:
        clock = self.clock
        steps, seconds = self._logged
        values = metrics | self.agent.scheduled(clock) | self.buffer.scheduled(clock)
        values |= {"buffer_size": len(self.buffer), "updates": clock.updates}
        scalars = {f"train/{name}": value for name, value in values.items()} | self.collector.metrics()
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
        with self.agent.evaluating():
            returns = self.evaluator(self.agent.policy, abandon=abandon)
            if returns is None:
                return None
            if self._frame_rate:
                gif = video.Gif(self._frame_rate)
                self.evaluator.film(self.agent.policy, gif.add)
                self.recorder.video(gif.encode(), self.clock.steps)
        self.recorder.evaluation(self.clock, train_seconds, returns, self.agent.weights)
        return returns
