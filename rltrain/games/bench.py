"""A learning team's seats in all copies of a game. Each is a lane, whose step lasts from one of its moves until its
next turn or its end, and earns all that it is paid meanwhile."""

import numpy as np

from rltrain.agents import Agent
from rltrain.spaces.games import ACTS, TERMINATED, WAITS, Game, Team
from rltrain.spaces.numbers import are_finite
from rltrain.types import Array, Clock, Observation, State, Step


class Bench:
    def __init__(self, game: Game, team: Team, agent: Agent, envs: int) -> None:
        self.team = team
        self.agent = agent
        self._game = game
        self._seats = np.array(team.seats)
        self._columns = np.array([game.roster.columns[seat] for seat in team.seats])
        self._size = len(team.seats)
        self.lanes = envs * self._size
        self.rows = envs if game.roster.takes_turns else self.lanes  # That its agent acts on at once.
        self._obs = agent.spaces.blank(self.lanes, agent.policy.memory_size)  # Of the steps that are open.
        self._action = agent.spaces.actions.blank(self.lanes)
        self._reward = np.zeros(self.lanes)
        self._open = np.zeros(self.lanes, bool)
        self._memory = np.zeros((self.lanes, agent.policy.memory_size), np.float32)

    def move(self, records: Array, joint: Array, due: Array, clock: Clock) -> None:
        """Open a step in each of its seats that is `due`, and write the action into `joint`."""
        own = due[:, self._seats]
        if not own.any():
            return
        # A kernel's shapes are fixed, so it also acts for seats that have no move.
        lanes = np.arange(len(own)) * self._size + own.argmax(1) if self.rows < self.lanes else np.arange(self.lanes)
        obs = self._see(records, lanes)
        action, memory = self.agent.act(obs, clock)
        rows = np.flatnonzero(own.ravel()[lanes])
        lanes, action = lanes[rows], action[rows]
        if action.dtype.kind == "f" and not are_finite(action):
            raise FloatingPointError("the policy's action is NaN or infinite")
        for kept, part in zip(self._obs.parts(), obs.parts(), strict=True):
            kept[lanes] = part[rows]
        if memory is not None:
            self._memory[lanes] = memory[rows]
        self._action[lanes] = action
        self._reward[lanes] = 0
        self._open[lanes] = True
        joint[lanes[:, None] // self._size, self._columns[lanes % self._size]] = action

    def finish(self, records: Array) -> Step | None:
        """The steps that end with these records, if any do."""
        self._reward += records["reward"][:, self._seats].ravel()
        status = records["status"][:, self._seats].ravel()
        lanes = np.flatnonzero(self._open & (status != WAITS))
        if not len(lanes):
            return None
        status = status[lanes]
        step = Step(
            obs=self._obs.map(lambda part: part[lanes]),
            action=self._action[lanes],
            reward=self._reward[lanes],
            terminated=status == TERMINATED,
            ended=status != ACTS,
            next_obs=self._see(records, lanes),
            lanes=lanes,
        )
        self._open[lanes] = False
        self._memory[lanes[step.ended]] = 0
        return step

    def lanes_of(self, envs: list[int]) -> list[int]:
        return [env * self._size + place for env in envs for place in range(self._size)]

    def abandon(self, envs: list[int]) -> None:
        self._open[self.lanes_of(envs)] = False
        self._memory[self.lanes_of(envs)] = 0

    def state_dict(self) -> State:
        return {"arrays": list(self._arrays)}

    def load_state_dict(self, state: State) -> None:
        for array, saved in zip(self._arrays, state["arrays"], strict=True):
            array[...] = saved

    @property
    def _arrays(self) -> tuple[Array, ...]:
        return *self._obs.parts(), self._action, self._reward, self._open, self._memory

    def _see(self, records: Array, lanes: Array) -> Observation[Array]:
        roster = self._game.roster
        envs, places = np.divmod(lanes, self._size)
        leaves, mask, _ = self.team.numbered(roster.see(records, self.team, envs, places), places)
        if self._game.overview:
            leaves = (*leaves, roster.overview(records)[envs])
        return Observation(leaves, mask, self._memory[lanes] if self._memory.size else None)
