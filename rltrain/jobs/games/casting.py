"""Finding what the name of an opponent or a baseline stands for, and making sure that it can play."""

import contextlib
import itertools
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from pathlib import Path

from rltrain.envs import EnvFailure
from rltrain.envs.games.factory import GameFactory
from rltrain.envs.making.baselines import Rule, find_rule
from rltrain.envs.survey import Survey
from rltrain.envs.trials.copies import trying
from rltrain.errors import UsageError
from rltrain.games.exploitability import Tree
from rltrain.games.lineup import Cast
from rltrain.games.referee import Referee
from rltrain.jobs.games.trained import players_of
from rltrain.jobs.trained import Trained
from rltrain.measures import RANDOM
from rltrain.spaces.games import Game, Roster, joint_spaces
from rltrain.system.paths import absolute
from rltrain.training.evaluation import Abandoned, Evaluator

TRIAL_MOVES = 5  # Of each seat.

Load = Callable[[Path], Trained]


def referee_for(game: Game, factory: GameFactory, copies: Survey, load: Load, **settings: int) -> Referee:
    """`settings` are an `Evaluator`'s seed, episodes, envs and max_steps."""
    game = game.with_rooms(factory.seating.roster.rooms)
    if factory.seating.roster != game.roster:
        raise UsageError(
            f"The agents of {factory.id}, or their spaces, are not those that the policy trains with. Keep the "
            "settings and wrappers that shape them as they are in training."
        )
    evaluator = Evaluator(
        factory,
        joint_spaces(game.roster),
        epsilon=0.0,
        alone=copies.company.alone,
        in_turn=copies.carries_over,
        renders=copies.traits.renders,
        **settings,  # type: ignore[arg-type]
    )
    referee = Referee(game, factory, evaluator, {}, Tree.of(factory) if game.is_self_play else None)
    opponents: dict[int, object] = {}
    for team in game.roster.teams:
        if team not in game.learners:
            given = factory.opponents.get(team.name, RANDOM)
            opponents |= _cast(referee, f"opponent {given}", given, team.seats, load)
    return replace(referee, opponents=opponents)  # type: ignore[arg-type]


def rivals_for(referee: Referee, given: Mapping[str, str | Rule], load: Load) -> dict[str, Cast]:
    """In a contest they play against the learners, and otherwise in their place."""
    game = referee.game
    seats = game.learning_seats
    if game.is_contest and not game.is_self_play:
        seats = tuple(seat for side in game.sides if side not in game.own_sides for seat in side)
    return {name: _cast(referee, f"baseline {name}", own, seats, load) for name, own in given.items()}


def _cast(referee: Referee, title: str, given: str | Rule, seats: Collection[int], load: Load) -> Cast:
    if isinstance(given, str) and given != RANDOM and absolute(given).is_dir():
        try:
            return _trained(referee.game.roster, load(absolute(given)), seats)
        except UsageError as error:
            raise UsageError(f"With the {title}: {error}") from error
    cast = dict.fromkeys(seats, find_rule(given, title.partition(" ")[0]) if isinstance(given, str) else given)
    if given != RANDOM:
        steps, most = itertools.count(), TRIAL_MOVES * len(referee.game.roster.agents)
        try:
            with trying(), contextlib.suppress(Abandoned):
                replace(referee, abandon=lambda: next(steps) >= most).play({**referee.at_random, **cast})
        except (UsageError, EnvFailure) as error:
            cause = error.__cause__ if isinstance(error, UsageError) and error.__cause__ else error
            raise UsageError(f"With the {title}, {cause}.") from error
    return cast


def _trained(roster: Roster, trained: Trained, seats: Collection[int]) -> Cast:
    if trained.game is None or trained.game.roster.agents != roster.agents:
        raise UsageError("It was not trained in a game with these agents.")
    players = players_of(trained)
    for seat in seats:
        if seat not in players:
            raise UsageError(f"It has no policy for {roster.agents[seat]}, which was an opponent in that run.")
        if players[seat].team.spaces.with_rooms(roster.rooms) != roster.team_of(seat).spaces:
            raise UsageError(f"It was trained with other spaces for {roster.agents[seat]}.")
    return {seat: players[seat] for seat in seats}
