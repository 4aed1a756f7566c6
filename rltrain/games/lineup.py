"""Trained policies in the seats of a game, for whatever plays without learning."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rltrain.agents import Agent
from rltrain.agents.weights import load_policy_weights, part_of
from rltrain.envs.making.baselines import Rule
from rltrain.kernels import to_array
from rltrain.spaces.games import ACTS, Game, Roster, Team
from rltrain.types import Array, Clock, Observation


@dataclass(frozen=True, eq=False)
class Player:
    """A team's policy. It may come from another run, in which the same seats formed other teams."""

    agent: Agent  # Built only to act.
    team: Team  # As it was trained.
    samples: bool

    def act(self, obs: Observation[Array], rng: np.random.Generator) -> tuple[Array, Array | None]:
        self.agent.rng = rng
        noise = self.agent.noise_for(obs, Clock()) if self.samples else None
        return self.agent.policy.on_arrays(obs, noise)

    def chances(self, obs: Observation[Array]) -> Array:
        """Of each option of a Discrete action."""
        policy = self.agent.policy
        with torch.inference_mode():
            if self.samples and (found := policy.probabilities(policy.tensors(obs))) is not None:
                return to_array(found)
        return np.eye(self.team.spaces.actions.sizes[0])[policy.greedy(obs)[0][:, 0]]


Cast = Mapping[int, Player | Rule | None]
"""Who plays each seat. None is random play."""


class Understudies:
    """A copy of each learning team's policy, to play with any weights."""

    def __init__(self, game: Game, build: Callable[[Team], Agent], always_samples: bool = False) -> None:
        self._game = game
        agents = {team: build(team).eval() for team in game.learners}
        samples = game.samples or always_samples
        self._players = [Player(agent, team, samples and agent.is_stochastic) for team, agent in agents.items()]
        self.cast = {seat: player for player in self._players for seat in player.team.seats}

    def take(self, weights: Mapping[str, Tensor]) -> dict[int, Player]:
        for player in self._players:
            load_policy_weights(player.agent, part_of(weights, self._game.prefix(player.team)))
        return self.cast


class _Group(NamedTuple):
    """Seats of one team that have the same player."""

    player: Player
    team: Team
    seats: Array
    places: Array  # In that team.
    numbers: Array  # In the player's own.
    columns: Array  # [seats, elements] of the joint action.
    memory: Array  # [seats, size] of the joint memory.


class Lineup:
    """It is a `Choose` for the joint env. Seats with no `Player` are left to that env."""

    def __init__(self, roster: Roster, cast: Cast, rng: np.random.Generator, opens_at_random: bool = False) -> None:
        """With `opens_at_random`, each seat's first move is random, so that greedy players do not repeat one game."""
        self._roster = roster
        self.rng = rng
        self._random_moves = (len(roster.agents) if roster.takes_turns else 1) if opens_at_random else 0
        self.memory_size = 0
        self._groups: list[_Group] = []
        players = dict.fromkeys(own for _, own in sorted(cast.items()) if isinstance(own, Player))
        for player in players:
            for team in roster.teams:
                if seats := [seat for seat in team.seats if cast.get(seat) is player]:
                    self._add(player, team, seats)

    def __call__(self, obs: Observation[Array]) -> tuple[Array, Array | None]:
        records = self._roster.records(obs)
        joint = self._roster.blank_actions(len(records))
        memory = None if obs.memory is None else obs.memory.copy()
        self.move(records, joint, memory, records["status"] == ACTS)
        return joint, memory

    def move(self, records: Array, joint: Array, memory: Array | None, due: Array) -> None:
        """For the seats that are `due`, it writes into `joint` and `memory`."""
        for group in self._groups:
            if memory is not None and group.memory.size:
                rows, own = np.nonzero(records["status"][:, group.seats] > ACTS)
                memory[rows[:, None], group.memory[own]] = 0
            rows, own = np.nonzero(due[:, group.seats])
            if not len(rows):
                continue
            obs = self._roster.see(records, group.team, rows, group.places[own])
            obs = group.player.team.numbered(obs, group.numbers[own])
            if memory is not None and group.memory.size:
                obs = obs._replace(memory=memory[rows[:, None], group.memory[own]])
            action, remembered = group.player.act(obs, self.rng)
            if (is_early := records["moves"][rows] < self._random_moves).any():
                random = group.team.spaces.actions.sample(self.rng, len(rows), obs.mask)
                action = np.where(is_early[:, None], random, action)
            joint[rows[:, None], group.columns[own]] = action
            if memory is not None and remembered is not None:
                memory[rows[:, None], group.memory[own]] = remembered

    def _add(self, player: Player, team: Team, seats: list[int]) -> None:
        size = player.agent.policy.memory_size
        memory = self.memory_size + np.arange(len(seats) * size).reshape(len(seats), size)
        self.memory_size += memory.size
        places, numbers = (np.array([own.seats.index(seat) for seat in seats]) for own in (team, player.team))
        columns = np.array([self._roster.columns[seat] for seat in seats])
        self._groups.append(_Group(player, team, np.array(seats), places, numbers, columns, memory))


def rules_in(cast: Cast) -> dict[int, Rule | None]:
    return {seat: own for seat, own in cast.items() if not isinstance(own, Player)}
