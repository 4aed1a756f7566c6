"""A whole game as one Gymnasium env. Its observation is the bytes of a `Roster.record`, and its action a row with the
action of every seat, in the units of `rltrain.spaces`."""

import functools
import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rltrain.envs.failures import BrokenContract
from rltrain.envs.games.table import Table, Turn
from rltrain.envs.making.baselines import Rule, checked
from rltrain.envs.reading import contract, mask_sources
from rltrain.envs.reading.metrics import numbers_in
from rltrain.measures import RETURN
from rltrain.spaces import Misfit, Spaces, masks
from rltrain.spaces.games import ACTS, TERMINATED, TRUNCATED, WAITS, Roster, Seats
from rltrain.spaces.sets import Outgrown
from rltrain.types import Array, State

ONE_EPISODE_EACH = "knights_archers_zombies"  # A used copy of this env does not repeat what a new one does.


class Seating(NamedTuple):
    roster: Roster
    rules: Mapping[int, Rule | None]  # The seats that play by themselves, by a function or at random.
    scored: Seats  # The env's reward is the mean of theirs.
    reported: Mapping[str, Seats]  # The last info has the mean return of each of these.


class JointEnv(gym.Env[Array, Array]):
    def __init__(
        self, make: Callable[[], Table], seating: Seating, limit: int | None, reduced: Collection[str], masked: bool
    ) -> None:
        """`reduced` are the metrics that are summed or averaged over steps. With `masked`, no mask may go unused."""
        self._make = make
        self._seating = seating
        self._limit = limit
        self._reduced = reduced
        self._masked = masked
        roster = self._roster = seating.roster
        self.observation_space = gym.spaces.Box(0, 255, (roster.record.itemsize,), np.uint8)
        self.action_space = gym.spaces.Box(-np.inf, np.inf, (roster.columns[-1].stop,))
        record = np.zeros(1, roster.record)
        self._bytes = record.view(np.uint8)
        self._status, self._reward, self._state = (record[name][0] for name in ("status", "reward", "state"))
        self._moves = record["moves"]
        self._spaces: list[Spaces] = []
        self._parts: list[list[Array]] = []  # By seat, its own part of each of its team's fields.
        for seat in range(len(roster.agents)):
            team = roster.team_of(seat)
            self._spaces.append(team.spaces)
            self._parts.append([record[name][0, team.seats.index(seat), ...] for name in roster.fields[team.name]])
            if team.spaces.mask_source:
                self._parts[-1][-1][...] = True
        self._blank = self._bytes.copy()
        self._is_used: bool = False
        self._sit_down()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        if self._is_used and ONE_EPISODE_EACH in type(self.table.for_rules).__module__:
            self.table.close()
            self._sit_down()
        self._is_used = True
        if None in self._seating.rules.values():  # Apart from the game's own generator, which gets the same seed.
            self._chance = np.random.default_rng([seed or 0, 1])
        self._bytes[:] = self._blank
        self._returns = [0.0] * len(self._spaces)
        self._live: set[int] = set()
        self._metrics: dict[int, dict[str, float]] = {}  # The latest of each seat.
        self._take(self.table.reset(seed or 0))
        if not self._acting:
            raise BrokenContract("no agent has a move after a reset")
        return self._bytes, {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        turns, rewards = self.table.step({seat: self._action(seat, action) for seat in self._acting})
        self._moves[0] = moves = self._moves.item() + 1
        if self._limit and moves >= self._limit:
            turns = self._cut(turns)
        self._status.fill(WAITS)
        self._reward.fill(0)
        for seat, reward in rewards.items():
            self._reward[seat] = reward
            self._returns[seat] += reward
        info = self._take(turns)
        scored = self._seating.scored
        score = sum(rewards.get(seat, 0.0) for seat in scored) / len(scored) if rewards else 0.0
        if self._acting:
            return self._bytes, score, False, False, info
        is_cut = any(turn.status == TRUNCATED for turn in turns)
        return self._bytes, score, not is_cut, is_cut, self._last_info(info)

    def render(self) -> Any:
        return self.table.render()

    def close(self) -> None:
        self.table.close()

    def _sit_down(self) -> None:
        table = self.table = self._make()
        usual = {"render_modes": ["rgb_array"], "render_fps": 2}
        self.metadata = dict(getattr(table.env, "metadata", usual))
        # As an attribute, their `sample()` is seeded for each episode like that of any env's spaces.
        self._own_actions = gym.spaces.Tuple([table.spaces(seat)[1] for seat in range(len(table.agents))])
        self._functions = {
            seat: checked(_for_agent(rule, table.agents[seat]), table.for_rules, self._own_actions[seat])
            for seat, rule in self._seating.rules.items()
            if rule is not None
        }

    def _action(self, seat: int, row: Array) -> Any:
        spaces, parts, columns = self._spaces[seat], self._parts[seat], self._roster.columns[seat]
        if spaces.actions.kind == "Discrete" and seat not in self._seating.rules:
            return int(row.item(columns.start)) + spaces.actions.starts[0]
        mask = parts[-1] if spaces.mask_source else None
        if seat in self._functions:
            action = self._functions[seat](self._acting[seat])
            if (
                mask is not None
                and spaces.actions.kind == "Discrete"
                and not mask[int(action) - spaces.actions.starts[0]]
            ):
                raise BrokenContract(f"its function returned {action!r:.40}, which the action mask forbids")
            return action
        if seat in self._seating.rules:
            own = spaces.actions.sample(self._chance, 1, None if mask is None else mask[None])
        else:
            own = row[None, columns.start : columns.stop]
        within = spaces.bounds_in(parts)
        return spaces.actions.to_env(own, None if within is None else within[None])[0]

    def _cut(self, turns: list[Turn]) -> list[Turn]:
        waiting = sorted(self._live - {turn.seat for turn in turns})
        ended = [turn._replace(status=TRUNCATED) if turn.status == ACTS else turn for turn in turns]
        return ended + [Turn(seat, TRUNCATED, self.table.observe(seat), {}) for seat in waiting]

    def _take(self, turns: list[Turn]) -> dict[str, float]:
        """Write them into the record. Gives the mean over them of each number in their infos."""
        self._acting: dict[int, Any] = {}
        fresh = []
        for turn in turns:
            seat, status, _, info = turn
            spaces = self._spaces[seat]
            try:
                if status != TERMINATED:  # Then nothing is learned from what it sees, and some games show nothing.
                    self.table.write(turn, spaces, self._parts[seat])
            except ValueError as error:
                kind = Misfit if isinstance(error, Misfit) else ValueError
                named = kind(f"for {self._roster.agents[seat]}, {error}")
                raise contract.bad_output(error if isinstance(error, Outgrown) else named) from error
            self._status[seat] = status
            if status == ACTS:
                self._acting[seat] = self.table.observation_in(turn) if seat in self._functions else None
                self._live.add(seat)
            else:
                self._live.discard(seat)
            if info:
                if (
                    self._masked
                    and masks.KEY in info
                    and spaces.actions.sizes
                    and spaces.mask_source in (None, "picks")
                ):
                    raise BrokenContract(mask_sources.ONLY_IN_STEP[:-1])
                self._metrics[seat] = numbers_in(info)
                fresh.append(self._metrics[seat])
        if len(self._state):
            self._state[:] = np.ravel(self.table.whole_state())
        return _means(fresh) if fresh else {}

    def _last_info(self, fresh: dict[str, float]) -> dict[str, float]:
        """An agent that finished earlier counts with its own last info."""
        info = {name: mean for name, mean in _means(self._metrics.values()).items() if name not in self._reduced}
        info |= {name: mean for name, mean in fresh.items() if name in self._reduced}
        for name, seats in self._seating.reported.items():
            info[f"{RETURN}.{name}"] = sum(self._returns[seat] for seat in seats) / len(seats)
        return info


class SavedJointEnv(JointEnv):
    """For a game that has `state_dict` and `load_state_dict`, and so needs no replay."""

    def state_dict(self) -> State:
        progress = {name: getattr(self.table, name) for name in self.table.progress}
        return {
            "game": self.table.for_rules.state_dict(),
            "table": progress,
            "record": self._bytes.copy(),
            "chance": self._chance.bit_generator.state if hasattr(self, "_chance") else None,
            "own": [self._returns, sorted(self._live), self._metrics, self._acting],
        }

    def load_state_dict(self, state: State) -> None:
        self.table.for_rules.load_state_dict(state["game"])
        vars(self.table).update(state["table"])
        self._bytes[:] = state["record"]
        if state["chance"] and hasattr(self, "_chance"):
            self._chance.bit_generator.state = state["chance"]
        self._returns, live, self._metrics, self._acting = state["own"]
        self._live = set(live)


def _for_agent(rule: Rule, agent: Any) -> Rule:
    """A function asks whose turn it is with a parameter named agent."""
    try:
        return functools.partial(rule, agent=agent) if "agent" in inspect.signature(rule).parameters else rule
    except ValueError:  # Some compiled functions have no signature.
        return rule


def _means(rows: Collection[dict[str, float]]) -> dict[str, float]:
    values: dict[str, list[float]] = {}
    for row in rows:
        for name, value in row.items():
            values.setdefault(name, []).append(value)
    return {name: sum(own) / len(own) for name, own in values.items()}
