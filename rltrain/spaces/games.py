"""Who plays an env with several agents, and the record that holds what all of them see after a step.

Each agent has a *seat*, which is its number among all agents, and a *place*, which is its number within its team.
"""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from rltrain.spaces.actions import Actions
from rltrain.spaces.observations import OVERVIEW, Leaf, Spaces
from rltrain.spaces.sets import SetLeaf
from rltrain.types import Array, Observation, State

WAITS, ACTS, TERMINATED, TRUNCATED = range(4)
"""A seat's status. One that is dead, or has not joined yet, waits."""

NUMBER = "agent_number"
Kind = Literal["cooperation", "competition", "mixture"]
Seats = tuple[int, ...]


@dataclass(frozen=True)
class Team:
    """Agents that share a policy."""

    name: str
    seats: Seats
    spaces: Spaces  # Of each, as the env gives them.

    def policy_spaces(self, overview: int = 0) -> Spaces:
        """With the agent's place before its own leaves, and after them what only a central critic sees."""
        number = [Leaf((NUMBER,), (), "int64", (len(self.seats),), (0,))] if len(self.seats) > 1 else []
        last = [Leaf((OVERVIEW,), (overview,), "float32")] if overview else []
        return replace(self.spaces, leaves=(*number, *self.spaces.leaves, *last))

    def numbered(self, obs: Observation[Array], places: Array) -> Observation[Array]:
        return obs._replace(leaves=(places, *obs.leaves)) if len(self.seats) > 1 else obs


@dataclass(frozen=True)
class Roster:
    agents: tuple[str, ...]
    teams: tuple[Team, ...]
    takes_turns: bool
    state_size: int = 0  # Of the env's `state()`, if that shows more than the observations do.

    @cached_property
    def fields(self) -> dict[str, list[str]]:
        """By team, those of a record that hold its leaves and then its masks."""
        counts = {team.name: len(team.spaces.blank(0).parts()) for team in self.teams}
        return {name: [f"{name}/{part}" for part in range(count)] for name, count in counts.items()}

    @cached_property
    def record(self) -> np.dtype[Any]:
        """`reward` is what the latest step paid each seat, and `moves` counts the episode's steps."""
        count = len(self.agents)
        layout: list[Any] = [("reward", "f8", (count,)), ("moves", "i8"), ("status", "u1", (count,))]
        for team in self.teams:
            parts = team.spaces.blank(len(team.seats)).parts()
            layout += [(name, x.dtype, x.shape) for name, x in zip(self.fields[team.name], parts, strict=True)]
        return np.dtype([*layout, ("state", "f4", (self.state_size,))], align=True)

    @cached_property
    def columns(self) -> list[range]:
        """Each seat's, in the row that holds the actions of all."""
        widths = [self.team_of(seat).spaces.actions.dimensions for seat in range(len(self.agents))]
        return list(itertools.starmap(range, itertools.pairwise(itertools.accumulate(widths, initial=0))))

    @property
    def overview_size(self) -> int:
        return self.state_size or sum(math.prod(self.record[name].shape) for name in self._plain_fields)

    @cached_property
    def _plain_fields(self) -> list[str]:
        """Those of leaves that are no sets."""
        pairs = [pair for team in self.teams for pair in zip(self.fields[team.name], team.spaces.leaves, strict=False)]
        return [name for name, leaf in pairs if not isinstance(leaf, SetLeaf)]

    @property
    def rooms(self) -> dict[str, int]:
        return {key: room for team in self.teams for key, room in team.spaces.rooms.items()}

    def with_rooms(self, rooms: Mapping[str, int]) -> "Roster":
        return replace(self, teams=tuple(replace(team, spaces=team.spaces.with_rooms(rooms)) for team in self.teams))

    def team_of(self, seat: int) -> Team:
        return next(team for team in self.teams if seat in team.seats)

    def name_of(self, seats: Seats) -> str:
        if len(seats) == 1:
            return self.agents[seats[0]]
        return next((team.name for team in self.teams if team.seats == seats), f"side_of_{self.agents[seats[0]]}")

    def records(self, obs: Observation[Array]) -> Array:
        """The whole game's observation is the bytes of a record."""
        return obs.leaves[0].view(self.record)[:, 0]

    def blank_actions(self, count: int) -> Array:
        return np.zeros((count, self.columns[-1].stop), np.float32)

    def see(self, records: Array, team: Team, rows: Array, places: Array) -> Observation[Array]:
        parts = [records[name][rows, places] for name in self.fields[team.name]]
        mask = parts.pop() if team.spaces.mask_source else None
        return Observation(tuple(parts), mask)

    def overview(self, records: Array) -> Array:
        """The state, or else the latest observation of every agent."""
        if self.state_size:
            return records["state"]
        return np.concatenate(
            [records[name].reshape(len(records), -1) for name in self._plain_fields], 1, dtype=np.float32
        )


@dataclass(frozen=True)
class Game:
    roster: Roster
    learners: tuple[Team, ...]  # The others are opponents, which do not learn.
    kind: Kind
    sides: tuple[Seats, ...]  # The agents of a side do not gain from one another's losses.
    hides: bool  # An agent cannot see all that decides the outcome of its move.
    stake: float = field(compare=False)  # The widest margin by which one side beat the others in random play.
    overview: int = 0  # The size of what a central critic sees, if there is one.

    @cached_property
    def learning_seats(self) -> Seats:
        return tuple(sorted(seat for team in self.learners for seat in team.seats))

    @cached_property
    def own_sides(self) -> tuple[Seats, ...]:
        """Those on which some agent learns."""
        return tuple(side for side in self.sides if set(side) & set(self.learning_seats))

    @property
    def is_contest(self) -> bool:
        return len(self.sides) > 1

    @property
    def is_self_play(self) -> bool:
        return len(self.own_sides) > 1

    @property
    def samples(self) -> bool:
        """A rival could exploit a policy that always does the same with a secret."""
        return self.is_contest and self.hides

    def with_rooms(self, rooms: Mapping[str, int]) -> "Game":
        roster = self.roster.with_rooms(rooms)
        names = [team.name for team in self.learners]
        return replace(self, roster=roster, learners=tuple(team for team in roster.teams if team.name in names))

    def prefix(self, team: Team) -> str:
        """Of the names of its tensors."""
        return f"team{[own.name for own in self.roster.teams].index(team.name)}."


@dataclass(frozen=True)
class GameSpaces(Spaces):
    """Those of the whole game as one env, which is the form in which its copies are stepped."""

    game: Game = field(kw_only=True)

    @staticmethod
    def of(game: Game) -> "GameSpaces":
        joint = joint_spaces(game.roster)
        return GameSpaces(joint.leaves, joint.actions, game=game)

    @property
    def rooms(self) -> dict[str, int]:
        return self.game.roster.rooms

    def with_rooms(self, rooms: Mapping[str, int]) -> Any:
        return GameSpaces.of(self.game.with_rooms(rooms))

    def to_json(self) -> State:
        game = self.game
        roster = game.roster
        teams = [{"name": team.name, "seats": team.seats, "spaces": team.spaces.to_json()} for team in roster.teams]
        own = {x.name: getattr(game, x.name) for x in fields(Game)} | {"learners": [x.name for x in game.learners]}
        return {"game": own | {"roster": {x.name: getattr(roster, x.name) for x in fields(Roster)} | {"teams": teams}}}


def joint_spaces(roster: Roster) -> Spaces:
    width = roster.columns[-1].stop
    actions = Actions("Box", (width,), "float32", low=(-math.inf,) * width, high=(math.inf,) * width)
    return Spaces((Leaf((), (roster.record.itemsize,), "uint8"),), actions)


def spaces_from_json(state: State) -> Spaces:
    """Of one agent or of a game."""
    if "game" not in state:
        return Spaces.from_json(state)
    game = state["game"]
    saved = game["roster"]
    teams = tuple(Team(x["name"], tuple(x["seats"]), Spaces.from_json(x["spaces"])) for x in saved["teams"])
    roster = Roster(tuple(saved["agents"]), teams, saved["takes_turns"], saved["state_size"])
    learners = tuple(team for team in teams if team.name in game["learners"])
    facts = {name: game[name] for name in ("kind", "hides", "stake", "overview")}
    return GameSpaces.of(Game(roster, learners, sides=tuple(map(tuple, game["sides"])), **facts))
