"""The end of a run: choosing its policy, scoring that on other episodes, and saying what is wrong with it.

Each of the three may take a share of the steps that the run has trained for, so a slow env pays in proportion. On
hardware they take none: the first half of each evaluation chooses, and the second half scores.
"""

import logging
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rltrain.choosing.finals import GROWTH, Finalist, Finals, Scores
from rltrain.choosing.screening import Screening
from rltrain.config import candidates
from rltrain.config.trees import Config
from rltrain.envs import EnvFailure
from rltrain.jobs import accounts
from rltrain.jobs.players import Player, Players
from rltrain.measures import FAILED, RANDOM, RETURN, Measures, Objective
from rltrain.measures.comparing import Gap, gap, largest_rare_loss
from rltrain.measures.limits import worst_excess
from rltrain.randomness.seeds import Stream
from rltrain.runs import tables
from rltrain.runs.best import Kept
from rltrain.runs.recorder import Recorder
from rltrain.training import Trainer, diagnosis
from rltrain.training.evaluation import Played
from rltrain.types import Array

logger = logging.getLogger(__name__)

CHOOSING_SHARE = 0.12
SCREENING_SHARE = 1.0  # In place of that, with limits.
SCORING_SHARE = 0.04
DIAGNOSING_SHARE = 0.1
MOST_SCORED = 100  # Episodes, unless training has shown a rare loss.
MOST_EPISODES = 4000


class Chosen(NamedTuple):
    kept: Kept
    finalist: Finalist
    finals: Finals
    is_proven: bool = False  # To meet the limits.


class Judge:
    """Its methods raise `Abandoned` after a signal. They change nothing that training depends on."""

    def __init__(self, config: Config, trainer: Trainer, recorder: Recorder, abandon: Callable[[], object]) -> None:
        assert trainer.monitor.evaluator is not None
        self._config = config
        self._trainer = trainer
        self._recorder = recorder
        self._evaluator = trainer.monitor.evaluator
        self._players = Players(config, self._evaluator, abandon)
        self._objective = Objective(trainer.settings.objective)
        self._limits = trainer.limits
        self._steps = trainer.clock.run_steps
        self._episodes = recorder.table(tables.EPISODES)
        is_comparable = self._objective.text == RETURN and not self._evaluator.held_out
        self._rare_loss = largest_rare_loss(self._episodes["return"]) if is_comparable else 0.0
        self._span = float(np.ptp(recorder.curve or [0.0]))
        self._finalists = {self._finalist(kept): kept for kept in recorder.shortlist.kept}

    def choose(self) -> Chosen:
        players = {x: self._players.policy(kept, Stream.CHOOSING_EPISODES) for x, kept in self._finalists.items()}

        def play(finalist: Finalist, episodes: int) -> tuple[Scores, int]:
            self._make_way()
            played = players[finalist].until(episodes)
            return self._scores(played.measures), played.steps

        finals = Finals(list(self._finalists), self._rare_loss, self._span)
        if self._limits:
            return self._screen(finals, players)
        winner = finals.hold(play, 0 if self._evaluator.is_hardware else CHOOSING_SHARE * self._steps)
        return Chosen(self._finalists[winner], winner, finals)

    def _screen(self, finals: Finals, players: dict[Finalist, Player]) -> Chosen:
        def play(finalist: Finalist, episodes: int) -> Measures:
            self._make_way()
            measures = players[finalist].until(episodes).measures
            finalist.fresh = self._scores(measures)
            return measures

        count = self._recorder.shortlist.ranking_episodes
        evaluated = {x: Measures(kept.returns[:count], kept.metrics[:count]) for x, kept in self._finalists.items()}
        screening = Screening(self._limits, evaluated, finals)
        winner = screening.hold(None if self._evaluator.is_hardware else play, SCREENING_SHARE * self._steps)
        return Chosen(self._finalists[winner], winner, finals, winner in screening.proven)

    def conclude(self, chosen: Chosen) -> None:
        """Score it, and record it as the run's policy."""
        findings = {} if self._limits else self._got_worse(chosen)  # A return falls as a price rises.
        if self._evaluator.is_hardware:
            measures, baselines = self._set_aside(chosen.kept)
        else:
            measures, baselines, found = self._score(chosen)
            findings = found | findings
        turns = self._recorder.turns
        account = accounts.of_choice(chosen.finalist, chosen.finals, measures, self._stream, self._objective, turns)
        is_current = chosen.kept.candidate == turns.current
        prices = self._trainer.learner.prices if is_current else turns.taken[str(chosen.kept.candidate)]["prices"]
        if self._limits:
            is_met = chosen.is_proven and worst_excess(self._limits, measures) <= 0
            account = accounts.with_limits(account, chosen.is_proven, is_met, len(self._finalists))
        self._recorder.hand_over(chosen.kept, measures, baselines, prices, account)
        findings |= self._beaten(measures, baselines)
        if failures := int(measures.values(FAILED).sum()):
            findings[FAILED] = diagnosis.env_failed(failures, len(measures.metrics))
        self._recorder.findings(findings, to_tell=findings)

    @property
    def _stream(self) -> Stream:
        """Of the reported episodes. With nothing to choose from, the last evaluation had no part in a choice."""
        is_reused = len(self._finalists) == 1 and self._trainer.monitor.greedy is not None
        return Stream.EVALUATION_EPISODES if is_reused or self._evaluator.is_hardware else Stream.REPORTED_EPISODES

    def _score(self, chosen: Chosen) -> tuple[Measures, dict[str, Measures], dict[str, str]]:
        monitor = self._trainer.monitor
        least = self._evaluator.episodes
        most = MOST_EPISODES if self._rare_loss else MOST_SCORED
        count = max(min(int(SCORING_SHARE * self._steps / chosen.finalist.length), most), least)
        count = max(count, len(chosen.finalist.fresh.merits)) if self._limits else count
        stream = self._stream
        is_reused = stream == Stream.EVALUATION_EPISODES
        self._make_way()
        agent = self._players.policy(chosen.kept, stream, monitor.greedy if is_reused else None)
        rivals = {
            name: self._players.baseline(
                monitor.rules.get(name), stream, monitor.played.get(name) if is_reused else None
            )
            for name in dict.fromkeys([*monitor.rules, RANDOM])
        }
        played = agent.until(count)
        findings = {}
        if self._steps >= diagnosis.LEAST_STEPS and (evidence := self._against_random(chosen, agent, rivals[RANDOM])):
            played = evidence.greedy
            findings = diagnosis.diagnose(evidence)
        baselines: dict[str, Measures] = {}
        allowance = DIAGNOSING_SHARE * self._steps / chosen.finalist.length / (1 + len(monitor.rules))
        while True:
            count = len(played.returns)
            baselines = {x: own.measures for x in monitor.rules if (own := self._try(x, rivals[x], count))}
            leads = [self._lead(played.measures, own) for name, own in baselines.items() if name != RANDOM]
            more = min(GROWTH * count, int(allowance), MOST_EPISODES)
            if more < 2 * count or not any(lead.lowest < 0 < lead.highest for lead in leads):
                return played.measures, baselines, findings
            played = agent.until(more)

    def _against_random(self, chosen: Chosen, agent: Player, random: Player) -> diagnosis.Evidence | None:
        """Both play on until it is clear, or the allowance is spent."""
        turn = self._recorder.turns.taken.get(chosen.kept.candidate or "", {"start": 0, "end": self._steps})
        episodes = self._episodes[(self._episodes["step"] > turn["start"]) & (self._episodes["step"] <= turn["end"])]
        episodes["step"] -= turn["start"]
        is_current = chosen.kept.candidate == self._recorder.turns.current
        is_newest = chosen.finalist is chosen.finals.newest(chosen.kept.candidate)
        count = self._evaluator.episodes
        while (played := self._try(RANDOM, random, count)) and worst_excess(self._limits, played.measures) <= 0:
            evidence = diagnosis.Evidence(
                greedy=agent.until(count),
                random=played,
                evaluations=self._recorder.table(tables.EVALUATIONS)["return_mean"],
                episodes=episodes[:0] if self._evaluator.held_out else episodes,
                steps=turn["end"] - turn["start"],
                actions=self._evaluator.spaces.actions,
                explained_variance=self._trainer.monitor.explained_variance() if is_current else None,
                final=True,
                may_go_on=is_newest and self._trainer.fraction_spent() == 1,
            )
            cost = chosen.finalist.length + played.steps / len(played.returns)
            more = min(GROWTH * count, int(DIAGNOSING_SHARE * self._steps / cost), MOST_EPISODES)
            if evidence.beats_random is not None or more < 1.25 * count:
                return evidence
            count = more
        return None

    def _try(self, name: str, baseline: Player, episodes: int) -> Played | None:
        failed = self._trainer.monitor.played
        if failed.get(name, True) is None:
            return None
        try:
            return baseline.until(episodes)
        except EnvFailure as error:
            self._trainer.monitor.give_up(name, error)
            return None

    def _set_aside(self, kept: Kept) -> tuple[Measures, dict[str, Measures]]:
        """The episodes of its evaluation that had no part in the choice."""
        start = self._recorder.shortlist.ranking_episodes if len(self._finalists) > 1 else 0
        baselines = {name: played.measures for name, played in self._trainer.monitor.played.items() if played}
        own, *others = (Measures(x.returns[start:], x.metrics[start:]) for x in (kept.measures, *baselines.values()))
        return own, dict(zip(baselines, others, strict=True))

    def _got_worse(self, chosen: Chosen) -> dict[str, str]:
        winner = chosen.finalist
        newest = chosen.finals.newest(winner.candidate)
        lead = chosen.finals.lead(winner, newest)
        if not np.isfinite(lead.mean) or winner.merit == newest.merit:
            return {}
        sign = self._objective.sign
        scores = sign * (newest.merit + lead.mean), sign * newest.merit
        message = diagnosis.got_worse(self._objective.name, scores[0], winner.step, scores[1], lead, self._span)
        return {"got_worse": message} if message else {}

    def _beaten(self, measures: Measures, baselines: dict[str, Measures]) -> dict[str, str]:
        name, sign = self._objective.name, self._objective.sign
        messages = [
            diagnosis.worse_than_baseline(name, rule, float(own.present(name).mean()), sign, self._lead(measures, own))
            for rule, own in baselines.items()
            if rule != RANDOM and len(own.present(name)) and worst_excess(self._limits, own) <= 0
        ]
        return {"worse_than_baseline": " ".join(filter(None, messages))} if any(messages) else {}

    def _finalist(self, kept: Kept) -> Finalist:
        config = candidates.config_of(self._config, kept.candidate)
        count = self._recorder.shortlist.ranking_episodes
        evaluated = Scores(*(values[:count] for values in self._scores(kept.measures)))
        remembers = bool(config["env"]["history"] or config["env"]["clock"] or config["network"].get("memory"))
        return Finalist(kept.candidate, kept.step, remembers, evaluated, kept.length or self._steps)

    def _lead(self, first: Measures, second: Measures) -> Gap:
        return gap(self._merits(first), self._merits(second), self._rare_loss)

    def _scores(self, measures: Measures) -> Scores:
        return Scores(self._merits(measures), np.array(measures.returns), measures.values(FAILED))

    def _merits(self, measures: Measures) -> Array:
        return self._objective.sign * measures.values(self._objective.name)

    def _make_way(self) -> None:
        if self._evaluator.alone:
            self._trainer.collector.release()
