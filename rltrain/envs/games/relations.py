"""What random play shows of a game: who gains with whom, and whether anything is hidden."""

from contextlib import closing
from dataclasses import dataclass, field, replace

import numpy as np

from rltrain.envs.games.factory import GameFactory
from rltrain.envs.stepping.pools import make_batch
from rltrain.envs.trials.copies import TRIAL_EPISODES, trying
from rltrain.measures import FAILED
from rltrain.spaces.games import ACTS, Game, Kind, Roster, Seats, joint_spaces
from rltrain.types import Array

ENOUGH_EPISODES = 300
ENOUGH_STEPS = 5000
LEAST_TELLING = 20  # Episodes whose returns are not the usual ones.
STRETCH = 50  # Steps. With too few episodes, the rewards of such stretches stand in for returns.
MOST_FAILURES = 10
LEAST_REPEATS = 10
# Correlations of returns.
ALLIED = 0.7
OPPOSED = -0.2
ZERO_SUM = -0.9
SURE = 2.5  # Standard errors.


@dataclass
class Seen:
    rewards: list[Array] = field(default_factory=list)  # Of each seat, in each step.
    returns: list[Array] = field(default_factory=list)  # Of each seat, in each whole episode.
    lengths: list[int] = field(default_factory=list)
    cut: int = 0  # The episodes that a time limit ended.
    moves: int = 0  # Those of all seats.
    repeats: int = 0  # Moves that had been made before, on the same observation.
    has_surprise: bool = False  # Such a move led somewhere else, or the next agent could not tell two moves apart.

    @property
    def length(self) -> float:
        """Of an episode, on average."""
        return float(np.mean(self.lengths or [len(self.rewards) or 1]))

    @property
    def telling(self) -> int:
        return int((np.array(self.returns) != np.median(self.returns, axis=0)).any(1).sum()) if self.returns else 0

    @property
    def outcomes(self) -> Array:
        """[samples, seats]"""
        if len(self.returns) >= LEAST_TELLING or len(self.rewards) < 2 * STRETCH:
            return np.array(self.returns or self.rewards)
        return np.add.reduceat(self.rewards, range(0, len(self.rewards), STRETCH))


def play(factory: GameFactory, most_steps: int) -> Seen:
    """How long it plays does not depend on the clock."""
    roster = factory.seating.roster
    seen, rng, moves = Seen(), np.random.default_rng(0), _Moves()
    plan = replace(TRIAL_EPISODES, keep_info=False)
    failures = start = 0
    with trying(), closing(make_batch(factory.changed(on_error="skip"), 1, plan, joint_spaces(roster))) as envs:
        envs.start()
        while len(seen.rewards) < most_steps and failures < MOST_FAILURES:
            before = roster.records(envs.obs)
            row = _random_row(roster, before, rng)
            stepped = envs.step(row)
            after = roster.records(stepped.next_obs)
            seen.rewards.append(after["reward"][0])
            seen.moves += int((before["status"] == ACTS).sum())
            if any(FAILED in episode.metrics for episode in stepped.finished):
                failures += 1
                del seen.rewards[start:]
            elif roster.takes_turns:
                moves.note(seen, _in_sight(roster, before), row.tobytes(), _in_sight(roster, after), after["reward"][0])
            if stepped.finished and len(seen.rewards) > start:
                seen.returns.append(np.sum(seen.rewards[start:], axis=0))
                seen.lengths.append(len(seen.rewards) - start)
                seen.cut += not stepped.terminated[0]
                start = len(seen.rewards)
                is_long = len(seen.returns) >= ENOUGH_EPISODES or start >= ENOUGH_STEPS
                if is_long and len(seen.returns) % 10 == 0 and seen.telling >= LEAST_TELLING:
                    break
    return seen


def game_of(factory: GameFactory, seen: Seen) -> Game:
    roster = factory.seating.roster
    outcomes = seen.outcomes.reshape(-1, len(roster.agents))
    kind, sides = _relations(roster, outcomes)
    if factory.game == "cooperation":
        kind, sides = "cooperation", (tuple(range(len(roster.agents))),)
    elif factory.game == "competition":
        kind, sides = "competition", sides if len(sides) > 1 else _apart(roster)
    is_open = roster.takes_turns and seen.repeats >= LEAST_REPEATS and not seen.has_surprise
    by_side = np.sort([outcomes[:, side].mean(1) for side in sides], axis=0)
    return Game(
        roster,
        learners=tuple(team for team in roster.teams if team.name not in factory.opponents),
        kind=kind,
        sides=sides,
        hides=not is_open if factory.hides is None else factory.hides,
        stake=float((by_side[-1] - by_side[0]).max(initial=0)) or 1.0,
    )


def varying(outcomes: Array) -> Array:
    """Which seats' returns vary at all."""
    return np.asarray(~np.isclose(outcomes, outcomes[:1], rtol=1e-9, atol=0).all(0))


def _relations(roster: Roster, outcomes: Array) -> tuple[Kind, tuple[Seats, ...]]:
    from scipy.sparse.csgraph import connected_components

    everyone = (tuple(range(len(roster.agents))),)
    varies = varying(outcomes)
    if not varies.any():  # Two that take turns are nearly always rivals.
        return ("competition", _apart(roster)) if roster.takes_turns and len(varies) == 2 else ("cooperation", everyone)
    correlations = np.zeros((len(varies),) * 2)
    correlations[np.ix_(varies, varies)] = np.corrcoef(outcomes[:, varies].T)
    allied = correlations > ALLIED
    for seat in np.flatnonzero(~varies).tolist():  # It goes with its team.
        allied[seat, next((mate for mate in roster.team_of(seat).seats if varies[mate]), varies.argmax())] = True
    count, labels = connected_components(allied, directed=False)
    if count == 1:
        return "cooperation", everyone
    sides = tuple(tuple(np.flatnonzero(labels == label).tolist()) for label in range(count))
    is_constant_sum = outcomes.sum(1).std() < 1e-3 * outcomes.std(0).max()
    if is_constant_sum or (count == 2 and correlations[np.ix_(*sides)].min() < ZERO_SUM):
        return "competition", sides
    return "mixture", sides if correlations.min() < min(OPPOSED, -SURE / np.sqrt(len(outcomes))) else everyone


def _apart(roster: Roster) -> tuple[Seats, ...]:
    teams = tuple(team.seats for team in roster.teams)
    return teams if len(teams) > 1 else tuple((seat,) for seat in teams[0])


def _random_row(roster: Roster, record: Array, rng: np.random.Generator) -> Array:
    row = roster.blank_actions(1)
    for seat in np.flatnonzero(record["status"][0] == ACTS).tolist():
        team = roster.team_of(seat)
        mask = record[roster.fields[team.name][-1]][:, team.seats.index(seat)] if team.spaces.mask_source else None
        row[:, roster.columns[seat]] = team.spaces.actions.sample(rng, 1, mask)
    return row


def _in_sight(roster: Roster, record: Array) -> tuple[int, int] | None:
    """The seat whose turn it is, and a digest of what it sees."""
    for seat in np.flatnonzero(record["status"][0] == ACTS).tolist():
        team = roster.team_of(seat)
        return seat, hash(tuple(record[name][0, team.seats.index(seat)].tobytes() for name in roster.fields[team.name]))
    return None


class _Moves:
    """With nothing hidden and no chance, an observation and a move decide what follows, and that shows the move."""

    def __init__(self) -> None:
        self._outcomes: dict[object, object] = {}
        self._causes: dict[object, bytes] = {}

    def note(
        self, seen: Seen, before: tuple[int, int] | None, move: bytes, after: tuple[int, int] | None, paid: Array
    ) -> None:
        outcome = after, paid.tolist()
        seen.repeats += (before, move) in self._outcomes
        seen.has_surprise |= self._outcomes.setdefault((before, move), outcome) != outcome
        if before and after and before[0] != after[0]:
            seen.has_surprise |= self._causes.setdefault((before, after), move) != move
