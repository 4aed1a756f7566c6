"""Finding a game's agents, their teams and their spaces."""

import re
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import gymnasium as gym
import numpy as np

from rltrain.envs.games.table import Table, Turn, read_turn
from rltrain.envs.making.factory import EnvFactory
from rltrain.envs.reading import bound_sources, mask_sources, set_sources
from rltrain.envs.trials import rooms
from rltrain.errors import UsageError, did_you_mean
from rltrain.spaces import Spaces, leaves_of
from rltrain.spaces.actions import actions_of
from rltrain.spaces.games import ACTS, Roster, Seats, Team

MOST_AGENTS = 1000
MOST_OVERVIEW = 4096  # Numbers.


def find_roster(table: Table, factory: EnvFactory) -> Roster:
    """It plays until an agent of each team has moved, since a mask may be in its info, and with sets for longer.

    Raises `ValueError` for an observation that does not fit its space.
    """
    names = tuple(map(str, table.agents))
    if not 0 < len(names) <= MOST_AGENTS or len(set(names)) < len(names):
        raise UsageError(f"A game needs 1 to {MOST_AGENTS:,} agents with different ids, but has {names!s:.100}.")
    teams = _teams(table, names, factory.teams, factory.opponents)
    team_of = {seat: name for name, seats in teams.items() for seat in seats}
    found: dict[str, Spaces] = {}
    rng = np.random.default_rng(0)
    sizes = rooms.Sizes()
    turns = table.reset(0)
    state_size = _state_size(table, turns)
    for step in range(rooms.STEPS):
        actions = {}
        for turn in (turn._replace(observation=table.observation_in(turn)) for turn in turns if turn.status == ACTS):
            if team_of[turn.seat] not in found:
                found[team_of[turn.seat]] = _spaces(table, turn, factory)
            spaces = found[team_of[turn.seat]]
            sizes.see(spaces, parts := [part[None] for part in read_turn(spaces, turn)])
            row = spaces.actions.sample(rng, 1, parts[-1] if spaces.mask_source else None)
            actions[turn.seat] = spaces.actions.to_env(row, spaces.bounds_in(parts))[0]
        sizes.episodes += not actions
        has_sets = any(spaces.sets for spaces in found.values())
        if len(found) == len(teams) and (not has_sets or sizes.episodes == rooms.EPISODES):
            break
        turns = table.step(actions).turns if actions else table.reset(step + 1)
    for name in teams.keys() - found.keys():
        seat = teams[name][0]
        found[name] = _spaces(table, Turn(seat, ACTS, table.spaces(seat)[0].sample(), {}), factory)
    roster = Roster(names, tuple(Team(x, seats, found[x]) for x, seats in teams.items()), table.takes_turns, state_size)
    return roster.with_rooms(sizes.rooms(factory.set_room))


def _teams(
    table: Table, names: Sequence[str], given: Mapping[str, Any], opponents: Mapping[str, str]
) -> dict[str, Seats]:
    """An agent that is named as an opponent is a team by itself."""
    teams = {str(name): _seats(table, names, f"env.teams.{name}", agents) for name, agents in given.items()}
    teams |= {name: (names.index(name),) for name in map(str, opponents) if name in names and name not in teams}
    taken = [seat for seats in teams.values() for seat in seats]
    for seat in {seat for seat in taken if taken.count(seat) > 1}:
        raise UsageError(f"env.teams and env.opponents put {names[seat]} in two teams. Name its team as the opponent.")
    alike: list[list[int]] = []
    for seat in (seat for seat in range(len(names)) if seat not in taken):
        own = _stem(names[seat]), table.spaces(seat)
        group = next((x for x in alike if (_stem(names[x[0]]), table.spaces(x[0])) == own), None)
        alike.append([seat]) if group is None else group.append(seat)
    stems = [_stem(names[seats[0]]) for seats in alike]
    for stem, seats in zip(stems, alike, strict=True):
        is_free = stems.count(stem) == 1 and stem not in teams and (stem not in names or len(seats) == 1)
        name = stem if is_free else names[seats[0]]
        if name in teams:
            raise UsageError(f"env.teams.{name} has the id of an agent that is not in it. Give it another name.")
        teams[name] = tuple(seats)
    for name in opponents.keys() - teams.keys():
        hint = did_you_mean(str(name), [*teams, *names]) or f" The teams are {', '.join(teams)}."
        raise UsageError(f"env.opponents.{name} names no team and no agent.{hint}")
    if teams.keys() <= opponents.keys():
        raise UsageError(
            f"env.opponents leaves no team to learn. Name only some agents, as in env.opponents.{names[-1]}."
        )
    return dict(sorted(teams.items(), key=lambda pair: pair[1]))


def _seats(table: Table, names: Sequence[str], key: str, given: Any) -> Seats:
    agents = list(map(str, given if isinstance(given, list) else [given]))
    if not agents or not re.fullmatch(r"[\w-]{1,60}", key.removeprefix("env.teams.")):
        raise UsageError(f"{key} needs a name of letters and digits, and a list of agents, as in [{names[0]}].")
    for agent in agents:
        if agent not in names:
            raise UsageError(f"{key} names {agent}, but the game's agents are {', '.join(names[:20])}.")
    seats = tuple(sorted(map(names.index, set(agents))))
    for seat in seats:
        if table.spaces(seat) != table.spaces(seats[0]):
            raise UsageError(
                f"{key} has {names[seats[0]]} and {names[seat]}, whose spaces differ, so they cannot share a policy. "
                "Put them in different teams. They can still cooperate."
            )
    return seats


def _stem(name: str) -> str:
    return re.sub(r"[\W_]*\d+$", "", name) or "agent"


def _spaces(table: Table, turn: Turn, factory: EnvFactory) -> Spaces:
    seen, done = table.spaces(turn.seat)
    spaces = Spaces(tuple(leaves_of(seen)), actions_of(done))
    spaces = set_sources.with_sets(spaces, factory, getattr(table.env, "metadata", {}), shared=True)
    layers, first = [SimpleNamespace(observation_space=seen)], (turn.observation, dict(turn.info))
    if factory.action_mask and spaces.actions.sizes:
        name = factory.action_mask if isinstance(factory.action_mask, str) else None
        spaces = mask_sources.with_masks(spaces, layers, first, name)
    if factory.action_bounds and spaces.actions.low:
        spaces = bound_sources.with_bounds(spaces, layers, first)
    if not spaces.leaves:
        raise UsageError(f"The observations of {table.agents[turn.seat]} hold no numbers to learn from.")
    return set_sources.with_picks(spaces)


def _state_size(table: Table, turns: list[Turn]) -> int:
    """0 for a state that is no array of numbers, is too large, or only joins the observations, which are at hand."""
    try:
        state = np.asarray(table.whole_state(), np.float32).ravel()
        seen: list[Any] = [gym.spaces.flatten(table.spaces(turn.seat)[0], table.observation_in(turn)) for turn in turns]
    except Exception:
        return 0
    is_flat = seen and all(isinstance(own, np.ndarray) and own.ndim == 1 for own in seen)
    is_new = not (is_flat and np.array_equal(state, np.concatenate(seen, dtype=np.float32)))
    return state.size if is_new and state.size <= MOST_OVERVIEW and np.isfinite(state).all() else 0
