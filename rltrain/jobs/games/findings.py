"""A survey of a game, in words."""

from collections.abc import Iterator, Mapping

import numpy as np

from rltrain.envs.games.relations import varying
from rltrain.envs.games.survey import GameSurvey
from rltrain.jobs.findings import Line, copy_lines
from rltrain.spaces import Spaces, masks
from rltrain.spaces.games import Game, GameSpaces, Roster, Seats
from rltrain.text.figures import counted, figure
from rltrain.types import State

MOST_NAMED = 6


def about_game(spaces: Spaces) -> State | None:
    """For a run's summary."""
    if not isinstance(spaces, GameSpaces):
        return None
    game = spaces.game
    agents = game.roster.agents
    return {
        "kind": game.kind,
        "teams": {team.name: [agents[seat] for seat in team.seats] for team in game.roster.teams},
        "sides": [[agents[seat] for seat in side] for side in game.sides],
        "self_play": game.is_self_play,
        "samples": game.samples,
    }


def game_lines(game: Game, opponents: Mapping[str, str]) -> Iterator[Line]:
    roster = game.roster
    sides = " against ".join(roster.name_of(side) for side in game.sides[:MOST_NAMED])
    relation = {
        "cooperation": "cooperation: their returns rise and fall together",
        "competition": f"competition: {sides}",
        "mixture": f"a mixture of rivalry and common interest: {sides}",
    }[game.kind]
    if game.kind == "mixture" and not game.is_contest:
        relation = "a mixture: each has its own return, and none gains by another's loss"
    moves = "that take turns" if roster.takes_turns else "that move at once"
    yield "game", f"{counted(len(roster.agents), 'agent')} {moves}, in {relation}"
    for team in roster.teams:
        role = f"played by {opponents[team.name]}" if team.name in opponents else "learns"
        yield f"team {team.name}", f"{_named(roster, team.seats)}; {role}"
    if game.is_contest:
        hidden = "some is hidden or left to chance, so the policy samples its actions"
        yield "information", hidden if game.hides else "nothing is hidden, so the policy is greedy"
    if game.overview:
        yield "critic", "sees the env's state()" if roster.state_size else "sees the observations of all agents"


def doubt(found: GameSurvey) -> str | None:
    if found.factory.game != "auto" or varying(found.seen.outcomes).any():
        return None
    other = "cooperation" if found.game.is_contest else "competition"
    return (
        f"The returns of {len(found.seen.rewards):,} random steps never varied, so the game is taken for a "
        f"{found.game.kind}. If it is not, set env.game={other}."
    )


def check_lines(found: GameSurvey) -> Iterator[Line]:
    """Those of `rltrain check`."""
    game, seen = found.game, found.seen
    yield from game_lines(game, found.factory.opponents)
    if text := doubt(found):
        yield "doubt", text
    for team in game.roster.teams:
        yield from (
            (f"{team.name} {leaf.name}", f"{leaf.dtype} of shape {leaf.shape}") for leaf in team.spaces.observed
        )
        yield f"{team.name} actions", team.spaces.actions.describe()
        yield f"{team.name} masks", masks.describe(team.spaces)
    if seen.lengths:
        span = f"{min(seen.lengths):,} to {max(seen.lengths):,}"
        yield "episodes", f"{len(seen.lengths):,} of {span} steps, of which a time limit ended {seen.cut:,}"
        means = np.mean(seen.returns, axis=0)
        groups = game.sides if game.is_contest else [team.seats for team in game.roster.teams]
        yield "random play", ", ".join(f"{game.roster.name_of(x)} {figure(means[list(x)].mean())}" for x in groups)
    else:
        yield "episodes", f"none ended in {len(seen.rewards):,} steps. Set env.max_episode_steps if they never do"
    if (play := found.copies.play) and play.rewards:
        yield "metrics", ", ".join(sorted(play.metrics)) or "none"
        yield "speed", f"{len(play.rewards) / play.seconds:,.0f} steps a second, in one copy"
    yield from copy_lines(found.copies, found.factory)


def _named(roster: Roster, seats: Seats) -> str:
    more = f" and {len(seats) - MOST_NAMED} more" if len(seats) > MOST_NAMED else ""
    return ", ".join(roster.agents[seat] for seat in seats[:MOST_NAMED]) + more
