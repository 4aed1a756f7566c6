"""Judging those who play a game: by their return where all are on one side, and otherwise by matches."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rltrain.envs.games.factory import GameFactory
from rltrain.games.exploitability import Tree
from rltrain.games.lineup import Cast, Lineup, Player, rules_in
from rltrain.measures import RANDOM, RETURN, Measures, matches
from rltrain.randomness import seeds
from rltrain.spaces.games import Game, Seats
from rltrain.training.evaluation import Abandoned, Evaluator, Played
from rltrain.types import Array, State

OPPONENTS = "its opponents"  # Those that it trains against.
MOST_SIDES = 6  # With more, only some of them, evenly spread, play matches.


class Match(NamedTuple):
    """Episodes from one side against one rival."""

    against: str
    seat: str
    measures: Measures  # With that side's returns.
    margins: Array  # Over the best other side.
    steps: int
    checkpoint: int | None = None  # The rival's step, if it is an earlier policy of the same run.

    @property
    def row(self) -> State:
        about = {"against": self.against, "seat": self.seat, "checkpoint": self.checkpoint}
        return about | matches.tally(self.margins) | {"return_mean": float(np.mean(self.measures.returns))}


class Card(NamedTuple):
    """All that one evaluation finds."""

    measures: Measures
    steps: int  # Of those episodes.
    baselines: dict[str, Measures]  # Where there is one side, theirs on the same episodes.
    matches: list[Match]

    def noting(self, overall: dict[str, float]) -> "Card":
        """With metrics that are no episode's own. The first holds them, so that they get no interval."""
        first, *others = self.measures.metrics
        return self._replace(measures=self.measures._replace(metrics=[overall | first | overall, *others]))


@dataclass(frozen=True)
class Referee:
    """Its methods raise `Abandoned` once `abandon` comes true."""

    game: Game
    factory: GameFactory
    evaluator: Evaluator  # It says which episodes are played, and how many from each side.
    opponents: Cast
    tree: Tree | None  # Of a game that is small enough for its exploitability to be exact.
    abandon: Callable[[], object] = lambda: False

    @property
    def sides(self) -> Sequence[Seats]:
        own = self.game.own_sides
        return own[:: -(-len(own) // MOST_SIDES)]

    @property
    def at_random(self) -> Cast:
        return dict.fromkeys(range(len(self.game.roster.agents)))

    def on(self, stream: seeds.Stream, episodes: int, first: int = 0) -> "Referee":
        return replace(self, evaluator=replace(self.evaluator, stream=stream, episodes=episodes, first=first))

    def card(self, own: Cast, rivals: Mapping[str, Cast]) -> Card:
        """In a contest, the measures are against its opponents, or in self-play against random play."""
        if not self.game.is_contest:
            played = self._in_the_learners_seats(own)
            baselines = {name: self._in_the_learners_seats(rival).measures for name, rival in rivals.items()}
            return Card(played.measures, played.steps, baselines, [])
        usual = {} if self.game.is_self_play else {OPPONENTS: self.opponents}
        found = {name: self.matches(own, name, x) for name, x in {**usual, RANDOM: self.at_random, **rivals}.items()}
        main = next(iter(found.values()))
        card = Card(pooled(main), sum(x.steps for x in main), {}, [x for some in found.values() for x in some])
        scores = {f"{matches.SCORE}.{name}": matches.score([x.row for x in found[name]]) for name in rivals}
        return card.noting(self.exploitability(own) | scores)

    def matches(self, own: Cast, name: str, rival: Cast, checkpoint: int | None = None) -> list[Match]:
        """From each side. The rival takes the other sides, but in self-play the fixed opponents keep their seats."""
        game = self.game
        found = []
        for side in self.sides:
            fixed = {seat: x for seat, x in self.opponents.items() if game.is_self_play or seat in side}
            cast = {**rival, **{seat: own[seat] for seat in side if seat in game.learning_seats}, **fixed}
            played = self.play(cast, opens_at_random=not game.hides and all(map(_is_greedy, cast.values())))
            found.append(
                Match(name, game.roster.name_of(side), *self._seen_from(side, played), played.steps, checkpoint)
            )
        return found

    def exploitability(self, own: Cast) -> dict[str, float]:
        players = {seat: x for seat, x in own.items() if isinstance(x, Player) and not x.agent.policy.memory_size}
        is_known = self.tree is not None and len(players) == len(self.game.roster.agents)
        return {matches.EXPLOITABILITY: self.tree.exploitability(players)} if self.tree and is_known else {}

    def play(self, cast: Cast, opens_at_random: bool = False) -> Played:
        evaluator, lineup = self._prepare(cast, opens_at_random)
        if (played := evaluator(lineup, self.abandon)) is None:
            raise Abandoned
        return played

    def film(self, cast: Cast, show: Callable[[Array], None], episodes: int = 1) -> None:
        evaluator, lineup = self._prepare(cast, opens_at_random=False)
        evaluator.film(lineup, show, episodes)

    def _in_the_learners_seats(self, cast: Cast) -> Played:
        return self.play({**cast, **self.opponents})

    def _prepare(self, cast: Cast, opens_at_random: bool) -> tuple[Evaluator, Lineup]:
        """A user's function plays one episode at a time, since it may keep state."""
        game, evaluator = self.game, self.evaluator
        sequence = seeds.sequence(evaluator.seed, seeds.Stream.EVALUATION_ACTIONS, evaluator.stream, evaluator.first)
        lineup = Lineup(game.roster, cast, np.random.default_rng(sequence), opens_at_random)
        rules = rules_in(cast)
        sides = {game.roster.name_of(side): side for side in game.sides} if game.is_contest else None
        factory = self.factory.seated(rules=rules, reported=sides or self.factory.seating.reported)
        limit = factory.max_episode_steps or evaluator.max_steps  # The joint env ends it, and so reports the returns.
        own = replace(
            evaluator,
            factory=factory.changed(max_episode_steps=limit),
            spaces=replace(evaluator.spaces, time_limit=limit),
            memory_size=lineup.memory_size,
            envs=1 if any(rules.values()) else evaluator.envs,
        )
        return own, lineup

    def _seen_from(self, side: Seats, played: Played) -> tuple[Measures, Array]:
        """An episode that a failure of the env ended is its worst, and a loss."""
        names = [f"{RETURN}.{self.game.roster.name_of(other)}" for other in self.game.sides]
        own_name = names.pop(self.game.sides.index(side))
        own = played.measures.values(own_name)
        margins = own - np.max([played.measures.values(name) for name in names], axis=0)
        margins[np.abs(margins) < 1e-9 * self.game.stake] = 0
        returns = np.nan_to_num(own, nan=min(own[~np.isnan(own)], default=0.0)).tolist()
        metrics = [{key: x for key, x in episode.items() if key not in names} for episode in played.measures.metrics]
        return Measures(returns, metrics), np.nan_to_num(margins, nan=-self.game.stake)


def pooled(some: Sequence[Match]) -> Measures:
    """An episode of each in turn, so that the first few of them are a fair sample."""
    returns, metrics = (
        [x for row in zip(*own, strict=True) for x in row] for own in zip(*(x.measures for x in some), strict=True)
    )
    return Measures(returns, metrics)


def _is_greedy(player: object) -> bool:
    return isinstance(player, Player) and not player.samples
