"""A game's evaluations during training."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from rltrain.agents.weights import joined, weights_of
from rltrain.envs import video
from rltrain.games.league import Checkpoint, League
from rltrain.games.lineup import Cast, Understudies
from rltrain.games.referee import Card, Referee
from rltrain.measures.matches import RATING, show_matches
from rltrain.runs.best import serialize
from rltrain.training.collector import Collector
from rltrain.training.evaluation import Abandoned
from rltrain.training.learner import Learner
from rltrain.training.monitor import Monitor, Scores

logger = logging.getLogger(__name__)

VALUE_UNIT = "value_unit"  # Among a team's weights, what its value of 1 is worth.


@dataclass(frozen=True)
class Jury:
    """All that it takes to evaluate some weights."""

    referee: Referee
    understudies: Understudies
    baselines: Mapping[str, Cast]
    league: League | None  # In self-play.

    def card(self, referee: Referee, weights: Mapping[str, Tensor], step: int) -> Card:
        own = self.understudies.take(weights)
        card = referee.card(own, self.baselines)
        return card if self.league is None else self.league.rated(card, referee, own, step)


def weights_of_all(learners: Mapping[str, Learner]) -> dict[str, Tensor]:
    agents = {prefix: learner.agent for prefix, learner in learners.items()}
    return joined({key: weights_of(x) | {VALUE_UNIT: torch.tensor(x.units.value_unit)} for key, x in agents.items()})


class GameMonitor(Monitor):
    def __init__(self, learners: Mapping[str, Learner], collector: Collector, jury: Jury) -> None:
        """The `learners` are by the prefix of their tensors' names."""
        super().__init__(next(iter(learners.values())), collector, jury.referee.evaluator, ())
        if len(learners) > 1:
            game = jury.referee.game
            self.learners = {f"{team.name}/": learners[game.prefix(team)] for team in game.learners}
        self._by_prefix = learners
        self._jury = jury

    def evaluate(self, train_seconds: float, abandon: Callable[[], object]) -> Scores | None:
        jury, step = self._jury, self.clock.run_steps
        referee = replace(jury.referee, abandon=abandon)
        if referee.evaluator.alone:
            self.collector.release()
        weights = weights_of_all(self._by_prefix)
        try:
            card = jury.card(referee, weights, step)
        except Abandoned:
            return None
        if rate := referee.evaluator.frame_rate:
            gif = video.Gif(rate)
            referee.film({**jury.understudies.cast, **referee.opponents}, gif.add)
            self.recorder.video(gif.encode(), step)
        metrics = self.recorder.evaluation(self.clock, train_seconds, card.measures, card.baselines, {})
        rows = [match.row for match in card.matches]
        self.recorder.matches(rows, step)
        latest = rows[-1]["checkpoint"] if rows else None
        for line in show_matches([row for row in rows if row["checkpoint"] in (None, latest)]):
            logger.info("  %s", line)
        if jury.league is not None:
            jury.league.admit(Checkpoint(step, metrics[RATING], serialize(weights)))
        self.recorder.keep(self.clock, weights, self.agent.units.value_unit, card.measures, card.steps)
        return Scores(card.measures.returns, metrics)

    def diagnose(self, abandon: Callable[[], object]) -> None:
        """A game is diagnosed only at its end."""
