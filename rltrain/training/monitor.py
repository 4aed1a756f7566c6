"""What a run records about itself: metrics, histograms, evaluations and findings. None of it changes training."""

import logging
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch

from rltrain.agents.weights import weights_of
from rltrain.envs import EnvFailure, Finished, video
from rltrain.kernels import to_array
from rltrain.measures import RANDOM, Measures
from rltrain.measures.limits import Limits, worst_excess
from rltrain.networks.custom import evaluating
from rltrain.runs import tables
from rltrain.runs.recorder import EpisodeRow, Recorder
from rltrain.training import diagnosis
from rltrain.training.collector import Collector
from rltrain.training.evaluation import Evaluator, Played
from rltrain.training.learner import Learner
from rltrain.types import Array

logger = logging.getLogger(__name__)


MOST_ENVS_APART = 64  # With more envs, TensorBoard gets one point for all episodes that end together.


class Scores(NamedTuple):
    returns: list[float]
    metrics: dict[str, float]  # The mean of each.


class Monitor:
    def __init__(self, learner: Learner, collector: Collector, evaluator: Evaluator | None, limits: Limits) -> None:
        self.agent = learner.agent
        self.buffer = learner.buffer
        self.clock = learner.clock
        self.collector = collector
        self.evaluator = evaluator
        self.learners = {"": learner}  # By what their curves' names begin with.
        self._learner = learner
        self._limits = limits
        self.rules = evaluator.baselines if evaluator else {}
        self.played: dict[str, Played | None] = {}  # Each baseline plays once, since its episodes never change.
        self.greedy: Played | None = None  # The latest evaluation.
        self._said: set[str] = set()

    def start(self, recorder: Recorder) -> None:
        self.recorder = recorder
        self._timed_steps = self.clock.steps

    def end_round(self) -> None:
        """Speed is measured over whole rounds, since an on-policy agent does all its learning at a rollout's end."""
        self.collector.laps.end_round(self.clock.steps - self._timed_steps)
        self._timed_steps = self.clock.steps

    def episodes(self, episodes: Sequence[Finished], idle: Array | None = None) -> None:
        """Before their step is counted. Envs' steps are numbered in order, so no two episodes share one."""
        numbers = range(1, self.collector.count + 1) if idle is None else np.cumsum(~idle).tolist()
        before = self.clock.run_steps
        rows = [EpisodeRow(before + numbers[x.row], x.total_reward, x.length, x.metrics) for x in episodes]
        self.recorder.episodes(rows, pooled=self.collector.count > MOST_ENVS_APART)

    def log(self) -> None:
        clock = self.clock
        values: dict[str, float] = {}
        for prefix, learner in self.learners.items():
            own = learner.metrics | learner.agent.scheduled(learner.clock) | learner.buffer.scheduled(learner.clock)
            values |= {prefix + name: value for name, value in own.items()}
        values |= {f"price/{name}": price for name, price in self._learner.prices.items()}
        self.recorder.updates(values, clock.run_steps)
        values |= {"buffer_size": len(self.buffer), "updates": clock.updates}
        scalars = {f"train/{name}": value for name, value in values.items()} | self.collector.metrics()
        if self.collector.errors:
            scalars["env/errors"] = self.collector.errors
        if not self.buffer.on_policy:
            self.end_round()
        self.recorder.scalars(scalars | self.collector.laps.report(), clock.run_steps)

    def histograms(self) -> None:
        """Of the weights, and of the errors and predicted returns of the latest batch."""
        found: dict[str, Array] = {}
        for prefix, learner in self.learners.items():
            agent = learner.agent
            found |= {f"weights/{prefix}{name}": to_array(p) for name, p in agent.named_parameters() if p.requires_grad}
            if latest := learner.latest:
                with evaluating(agent), torch.no_grad():
                    returns = agent.predicted_returns(latest.batch)
                factor = agent.units.factor
                if (errors := latest.update.errors) is not None:
                    found[f"train/{prefix}td_errors"] = errors / (factor if "td_error" in agent.value_metrics else 1)
                if returns is not None:
                    found[f"train/{prefix}value_distribution"] = to_array(returns) / factor
        self.recorder.histograms(found, self.clock.run_steps)

    def evaluate(self, train_seconds: float, abandon: Callable[[], object]) -> Scores | None:
        """None if it was abandoned."""
        agent = self.agent
        with evaluating(agent):
            measures = Measures([], [{}]) if self.evaluator is None else self._play(self.evaluator, abandon)
            if measures is None:
                return None
            held_out = {} if self._learner.lessons is None else self._learner.lessons.score()
        if not (measures.returns or held_out):
            return Scores([], {})
        measures = measures._replace(metrics=[own | held_out for own in measures.metrics])
        scored = {name: played.measures for name in self.rules if (played := self.played[name])}
        metrics = self.recorder.evaluation(self.clock, train_seconds, measures, scored, self._learner.prices)
        steps = 0 if self.greedy is None else self.greedy.steps
        self.recorder.keep(self.clock, weights_of(agent), agent.units.value_unit, measures, steps)
        return Scores(measures.returns, metrics)

    def _play(self, evaluator: Evaluator, abandon: Callable[[], object]) -> Measures | None:
        if evaluator.alone:
            self.collector.release()
        self.greedy = evaluator(self.agent.policy.greedy, abandon=abandon)
        for name in self.rules:
            self._baseline(name, abandon)
        if self.greedy is None or not self.rules.keys() <= self.played.keys():
            return None
        if evaluator.frame_rate:
            gif = video.Gif(evaluator.frame_rate)
            evaluator.film(self.agent.policy.greedy, gif.add)
            self.recorder.video(gif.encode(), self.clock.run_steps)
        return self.greedy.measures

    def diagnose(self, abandon: Callable[[], object]) -> None:
        """After an evaluation. A finding is told once. One candidate of several that fails is no fault."""
        is_alone = self.recorder.turns.current is None
        if self.evaluator is None or self.greedy is None or self.clock.steps < diagnosis.LEAST_STEPS or not is_alone:
            return
        if self.evaluator.is_hardware or (random := self._baseline(RANDOM, abandon)) is None:
            return
        if worst_excess(self._limits, random.measures) > 0:  # Its return is then no fair measure.
            return
        episodes = self.recorder.table(tables.EPISODES)
        evidence = diagnosis.Evidence(
            greedy=self.greedy,
            random=random,
            evaluations=self.recorder.table(tables.EVALUATIONS)["return_mean"],
            episodes=episodes[:0] if self.evaluator.held_out else episodes,  # Those of another env say nothing here.
            steps=self.clock.steps,
            actions=self.agent.spaces.actions,
            explained_variance=self.explained_variance(),
        )
        findings = diagnosis.diagnose(evidence)
        self.recorder.findings(findings, to_tell=findings.keys() - self._said)
        self._said.update(findings)

    def explained_variance(self) -> float | None:
        with evaluating(self.agent):
            return diagnosis.explained_variance(self.agent, self._learner.latest)

    def give_up(self, baseline: str, error: EnvFailure) -> None:
        loss = "check that it learns" if baseline == RANDOM else "be compared with it"
        logger.warning("With the baseline %s, %s. So the run cannot %s.", baseline, error, loss)
        self.played[baseline] = None

    def _baseline(self, name: str, abandon: Callable[[], object]) -> Played | None:
        if name not in self.played and self.evaluator is not None:
            try:
                if played := self.evaluator.baseline(self.rules.get(name), abandon):
                    self.played[name] = played
            except EnvFailure as error:
                self.give_up(name, error)
        return self.played.get(name)
