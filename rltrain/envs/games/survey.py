"""What there is to know of a game before a run."""

from typing import NamedTuple

from rltrain.envs.games import relations
from rltrain.envs.games.factory import GameFactory
from rltrain.envs.games.relations import Seen
from rltrain.envs.making.factory import EnvFactory
from rltrain.envs.survey import Ask, Survey, survey
from rltrain.spaces.games import Game

LEAST_STEPS = 1000
MOST_STEPS = 30_000
BUDGET_SHARE = 1 / 30


class GameSurvey(NamedTuple):
    factory: GameFactory
    game: Game
    seen: Seen
    copies: Survey  # Of the joint env, with every seat playing at random.


def steps_for(budget: float) -> int:
    return int(min(max(BUDGET_SHARE * budget, LEAST_STEPS), MOST_STEPS))


def survey_copies(factory: GameFactory, ask: Ask) -> Survey:
    return survey(factory.seated(rules=dict.fromkeys(range(len(factory.seating.roster.agents)))), ask)


def survey_game(plain: EnvFactory, steps: int, ask: Ask) -> GameSurvey:
    """Raises `UsageError` for a broken contract, and `EnvFailure` for an env that fails as it is opened."""
    factory = GameFactory.of(plain)
    seen = relations.play(factory, steps)
    return GameSurvey(factory, relations.game_of(factory, seen), seen, survey_copies(factory, ask))
