"""What a run records about itself: metrics, histograms, evaluations and findings. None of it changes training."""

import logging
from collections.abc import Callable

from rltrain.agents import Agent
from rltrain.buffers import Buffer
from rltrain.envs import EnvFailure, video
from rltrain.envs.baselines import Rule
from rltrain.measures import RANDOM, Measures
from rltrain.runs import Recorder, tables
from rltrain.training import diagnosis
from rltrain.training.collector import Collector
from rltrain.training.evaluation import Evaluator, Played
from rltrain.training.lessons import Lessons
from rltrain.types import Clock

logger = logging.getLogger(__name__)


class Monitor:
    def __init__(
        self,
        agent: Agent,
        buffer: Buffer,
        collector: Collector,
        evaluator: Evaluator | None,
        lessons: Lessons | None,
        baselines: dict[str, Rule | None],
        clock: Clock,
    ) -> None:
        self.agent = agent
        self.buffer = buffer
        self.collector = collector
        self.evaluator = evaluator
        self.clock = clock
        self._lessons = lessons
        self._baselines = baselines
        self._played: dict[str, Played | None] = {}  # Each baseline plays once, since its episodes never change.
        self._greedy: Played | None = None
        self._said: set[str] = set()

    def start(self, recorder: Recorder) -> None:
        self.recorder = recorder
        self._timed_steps = self.clock.steps

    def end_round(self) -> None:
        """Speed is measured over whole rounds, since an on-policy agent does all its learning at a rollout's end."""
        self.collector.laps.end_round(self.clock.steps - self._timed_steps)
        self._timed_steps = self.clock.steps

    def log(self, metrics: dict[str, float]) -> None:
        clock = self.clock
        values = metrics | self.agent.scheduled(clock) | self.buffer.scheduled(clock)
        self.recorder.updates(values, clock.steps)
        values |= {"buffer_size": len(self.buffer), "updates": clock.updates}
        scalars = {f"train/{name}": value for name, value in values.items()} | self.collector.metrics()
        if self.collector.errors:
            scalars["env/errors"] = self.collector.errors
        if not self.buffer.on_policy:
            self.end_round()
        self.recorder.scalars(scalars | self.collector.laps.report(), clock.steps)

    def histograms(self) -> None:
        with self.agent.evaluating():
            self.recorder.histograms(self.agent.histograms(), self.clock.steps)

    def evaluate(
        self, train_seconds: float, abandon: Callable[[], object]
    ) -> tuple[list[float], dict[str, float]] | None:
        """Each episode's return and each metric's mean, or None if it was abandoned."""
        agent = self.agent
        with agent.evaluating():
            measures = Measures([], [{}]) if self.evaluator is None else self._play(self.evaluator, abandon)
            if measures is None:
                return None
            held_out = {} if self._lessons is None else self._lessons.score()
        if not (measures.returns or held_out):
            return [], {}
        measures = measures._replace(metrics=[own | held_out for own in measures.metrics])
        scored = {name: played.measures for name in self._baselines if (played := self._played[name])}
        metrics = self.recorder.evaluation(self.clock, train_seconds, measures, scored)
        self.recorder.keep_if_best(self.clock, agent.weights, agent.value_unit)
        return measures.returns, metrics

    def _play(self, evaluator: Evaluator, abandon: Callable[[], object]) -> Measures | None:
        if evaluator.alone:
            self.collector.release()
        self._greedy = evaluator(self.agent.policy.greedy, abandon=abandon)
        for name in self._baselines:
            self._baseline(name, abandon)
        if self._greedy is None or not self._baselines.keys() <= self._played.keys():
            return None
        if evaluator.frame_rate:
            gif = video.Gif(evaluator.frame_rate)
            evaluator.film(self.agent.policy.greedy, gif.add)
            self.recorder.video(gif.encode(), self.clock.steps)
        return self._greedy.measures

    def diagnose(self, abandon: Callable[[], object], final: bool, out_of_budget: bool = False) -> None:
        """After an evaluation. A finding is told once during the run, and again at its end if it still holds."""
        if self.evaluator is None or self._greedy is None or self.clock.steps < diagnosis.LEAST_STEPS:
            return
        if (random := self._baseline(RANDOM, abandon)) is None:
            return
        episodes = self.recorder.table(tables.EPISODES)
        with self.agent.evaluating():
            explained = diagnosis.explained_variance(self.agent)
        evidence = diagnosis.Evidence(
            greedy=self._greedy,
            random=random,
            evaluations=self.recorder.table(tables.EVALUATIONS)[:, 2],
            episodes=episodes[:0] if self.evaluator.held_out else episodes,  # Those of another env say nothing here.
            steps=self.clock.steps,
            actions=self.agent.spaces.actions,
            explained_variance=explained,
            final=final,
            out_of_budget=out_of_budget,
        )
        findings = diagnosis.diagnose(evidence)
        self.recorder.findings(findings, to_tell=findings.keys() if final else findings.keys() - self._said)
        self._said.update(findings)

    def _baseline(self, name: str, abandon: Callable[[], object]) -> Played | None:
        if name not in self._played and self.evaluator is not None:
            try:
                if played := self.evaluator.baseline(self._baselines.get(name), abandon):
                    self._played[name] = played
            except EnvFailure as error:
                loss = "check that it learns" if name == RANDOM else "be compared with it"
                logger.warning("With the baseline %s, %s. So the run cannot %s.", name, error, loss)
                self._played[name] = None
        return self._played.get(name)
