"""The end of a game's run: choosing its policy, scoring that on other episodes, and saying what is wrong with it."""

from collections.abc import Callable
from dataclasses import replace
from statistics import fmean

import numpy as np
import safetensors.torch

from rltrain.choosing.finals import Finalist, Finals, Scores
from rltrain.games.lineup import Cast
from rltrain.games.referee import OPPONENTS, Card, Referee, pooled
from rltrain.games.trainer import GameTrainer
from rltrain.jobs import accounts
from rltrain.jobs.verdict import Chosen
from rltrain.measures import FAILED, RANDOM, RETURN, Measures, Objective
from rltrain.measures.comparing import gap
from rltrain.measures.matches import EXPLOITABILITY, RATING, SCORE
from rltrain.randomness.seeds import Stream
from rltrain.runs.best import Kept
from rltrain.runs.recorder import Recorder
from rltrain.text.figures import counted, figure
from rltrain.training import diagnosis

# Of the steps that the run has trained for.
CHOOSING_SHARE = 0.04
SCORING_SHARE = 0.01
MOST_SCORED = 200  # Episodes from each side.


class GameJudge:
    """Its methods raise `Abandoned` after a signal."""

    def __init__(self, trainer: GameTrainer, recorder: Recorder, abandon: Callable[[], object]) -> None:
        self._jury = trainer.jury
        self._referee = replace(trainer.jury.referee, abandon=abandon)
        self._recorder = recorder
        self._objective = Objective(trainer.settings.objective)
        self._steps = trainer.clock.run_steps
        self._finalists = {self._finalist(kept): kept for kept in recorder.shortlist.kept}
        if self._referee.evaluator.alone:
            trainer.collector.release()

    def choose(self) -> Chosen:
        """Exploitability is exact. Otherwise the finalists play the same new episodes, against the same field."""
        is_overall = self._is_overall(self._objective.name)
        span = 0.0 if is_overall else float(np.ptp(self._recorder.curve or [0.0]))
        finals = Finals(list(self._finalists), 0.0, span)
        if self._objective.name == EXPLOITABILITY:
            winner = max(self._finalists, key=lambda finalist: (finalist.merit, finalist.step))
        else:
            played: dict[Finalist, list[tuple[Measures, int]]] = {finalist: [] for finalist in self._finalists}
            winner = finals.hold(lambda x, count: self._play(x, played[x], count), CHOOSING_SHARE * self._steps)
        return Chosen(self._finalists[winner], winner, finals)

    def conclude(self, chosen: Chosen) -> None:
        kept, referee = chosen.kept, self._referee
        affordable = int(SCORING_SHARE * self._steps / chosen.finalist.length / len(referee.sides))
        referee = referee.on(Stream.REPORTED_EPISODES, max(min(affordable, MOST_SCORED), referee.evaluator.episodes))
        card = self._jury.card(referee, safetensors.torch.load(kept.weights), kept.step)
        turns = self._recorder.turns
        account = accounts.of_choice(
            chosen.finalist, chosen.finals, card.measures, Stream.REPORTED_EPISODES, self._objective, turns
        )
        if self._objective.name == EXPLOITABILITY:
            account["chosen"]["reason"] = "These weights are the least exploitable of all that were evaluated."
        self._recorder.hand_over(kept, card.measures, card.baselines, {}, account)
        self._recorder.summary["matches"] = [match.row for match in card.matches]
        findings = self._findings(referee, card)
        self._recorder.findings(findings, to_tell=findings)

    def _play(self, finalist: Finalist, played: list[tuple[Measures, int]], episodes: int) -> tuple[Scores, int]:
        """`played` is what it has played so far, in rounds."""
        jury, game = self._jury, self._referee.game
        own = jury.understudies.take(safetensors.torch.load(self._finalists[finalist].weights))
        rivals: dict[str, Cast] = {OPPONENTS: self._referee.opponents}
        if jury.league is not None:
            rivals = {RANDOM: self._referee.at_random, **jury.baselines}
        pairings = len(self._referee.sides) * (len(rivals) + len(jury.league.checkpoints if jury.league else []))
        done = sum(len(measures.returns) for measures, _ in played) // pairings
        if (more := -(-episodes // pairings) - done) > 0:
            referee = self._referee.on(Stream.CHOOSING_EPISODES, more, first=done)
            if game.is_contest:
                found = [match for name, rival in rivals.items() for match in referee.matches(own, name, rival)]
                found += jury.league.matches(referee, own) if jury.league else []
                played.append((pooled(found), sum(match.steps for match in found)))
            else:
                played.append(referee.card(own, {})[:2])
        whole = Measures(
            *([x for own in columns for x in own] for columns in zip(*(x for x, _ in played), strict=True))
        )
        name, sign = (
            (RETURN, 1) if self._is_overall(self._objective.name) else (self._objective.name, self._objective.sign)
        )
        return Scores(sign * whole.values(name), np.array(whole.returns), whole.values(FAILED)), sum(
            x for _, x in played
        )

    def _finalist(self, kept: Kept) -> Finalist:
        measures = kept.measures
        merits = self._objective.sign * measures.values(self._objective.name)
        count = 1 if self._is_overall(self._objective.name) else len(merits)
        scores = Scores(merits[:count], np.array(measures.returns[:count]), measures.values(FAILED))
        return Finalist(None, kept.step, False, scores, kept.length or self._steps)

    @staticmethod
    def _is_overall(name: str) -> bool:
        """No single episode has such a metric."""
        return name in (RATING, EXPLOITABILITY) or name.startswith(f"{SCORE}.")

    def _findings(self, referee: Referee, card: Card) -> dict[str, str]:
        findings = {}
        own = card.measures.returns
        # An equilibrium need not exploit random play, and its own figure says more.
        if self._steps >= diagnosis.LEAST_STEPS and self._objective.name != EXPLOITABILITY:
            random = referee.card(referee.at_random, {}).measures.returns
            if (lead := gap(own, random)).lowest <= 0:
                is_clear = lead.highest <= 0 or not lead.error
                verdict = "are no better" if is_clear else "have not proved better"
                advice = "Check that the observations show what the rewards depend on. Then train for longer."
                if referee.game.is_self_play and referee.game.samples and lead.highest >= 0:
                    advice = (
                        "In some games, such as rock-paper-scissors, even an equilibrium only ties with random play. "
                        "If yours is not one of them, train for longer."
                    )
                findings["no_better_than_random" if is_clear else "cannot_tell"] = (
                    f"The agents {verdict} than random play: they score {figure(fmean(own))}, where random play in "
                    f"their seats scores {figure(fmean(random))}, on {counted(len(own), 'episode')}. {advice}"
                )
        messages = [
            diagnosis.worse_than_baseline(RETURN, name, fmean(other.returns), 1, gap(own, other.returns))
            for name, other in card.baselines.items()
            if name != RANDOM
        ]
        for name in self._jury.baselines if referee.game.is_self_play else ():
            margins = np.mean([match.margins for match in card.matches if match.against == name], axis=0)
            if gap(margins, np.zeros_like(margins)).highest < 0:
                messages.append(f"The policy loses to the baseline {name}, by {figure(-margins.mean())} on average.")
        if any(messages):
            findings["worse_than_baseline"] = " ".join(filter(None, messages))
        if failures := int(card.measures.values(FAILED).sum()):
            findings[FAILED] = diagnosis.env_failed(failures, len(own))
        return findings
