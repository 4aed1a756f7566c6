"""Playing copies of a game, with the learning teams in most seats."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rltrain.envs import EnvBatch, EpisodesLost, Finished
from rltrain.games.bench import Bench
from rltrain.games.lineup import Cast, Lineup
from rltrain.games.sparring import Sparring
from rltrain.spaces.games import ACTS, Game
from rltrain.training.collector import EnvCollector
from rltrain.types import Array, Clock, State, Step


class Round(NamedTuple):
    """One step of every copy."""

    steps: list[Step | None]  # Those of each learning team that ended with it.
    episodes: list[Finished]
    infos: Sequence[dict[str, Any] | None]
    cut: list[int]  # The copies whose earlier episodes were abandoned midway.


class GameCollector(EnvCollector):
    def __init__(
        self,
        envs: EnvBatch,
        game: Game,
        benches: list[Bench],
        opponents: Cast,
        sparring: Sparring | None,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(envs)
        self.benches = benches
        self.game = game
        self._roster = game.roster
        self._sparring = sparring
        self._rng = rng
        self._others = Lineup(game.roster, {**opponents, **(sparring.partners.cast if sparring else {})}, rng)
        self._memory = np.zeros((envs.count, self._others.memory_size), np.float32)
        self._learning = np.isin(range(len(game.roster.agents)), game.learning_seats)
        self._learns = np.tile(self._learning, (envs.count, 1))  # In the episodes in progress.
        self._joint = game.roster.blank_actions(envs.count)
        self._unmoved = np.ones(envs.count, bool)  # The copies that have no row in `_joint` yet.
        self._cut: list[int] = []

    def start(self) -> None:
        self._envs.start()
        self._seat(list(range(self.count)))

    def play(self, clock: Clock) -> Round:
        if self._released is not None:
            self._reopen(self._released)
        if self._sparring is not None:
            self._sparring.follow(clock, self._rng)
        self.laps.book("other")
        while True:
            self._move(clock)
            self.laps.book("acting")
            try:
                stepped = self._envs.step(self._joint)
                break
            except EpisodesLost as lost:
                self._abandon(lost.rows)
        self.laps.book("env")
        self._unmoved[:] = True
        records = self._roster.records(stepped.next_obs)
        steps = [bench.finish(records) for bench in self.benches]
        if stepped.finished:
            self._seat([episode.row for episode in stepped.finished])
        cut, self._cut = self._cut, []
        return Round(steps, stepped.finished, stepped.infos, cut)

    def state_dict(self) -> State:
        return self._released or self._envs.state_dict() | {
            "benches": [bench.state_dict() for bench in self.benches],
            "sparring": self._sparring and self._sparring.state_dict(),
            "rng": self._rng.bit_generator.state,
            "memory": self._memory,
            "learns": self._learns,
            "joint": self._joint,
            "unmoved": self._unmoved,
            "cut": self._cut,
        }

    def load_state_dict(self, state: State) -> list[int]:
        """The next `Round` names the copies whose episodes could not be restored."""
        lost = self._envs.load_state_dict(state)
        for bench, saved in zip(self.benches, state["benches"], strict=True):
            bench.load_state_dict(saved)
        if self._sparring is not None:
            self._sparring.load_state_dict(state["sparring"])
        self._rng.bit_generator.state = state["rng"]
        if self._memory.shape == state["memory"].shape:  # A resume may have brought other opponents.
            self._memory[:] = state["memory"]
        self._learns[:], self._joint[:], self._unmoved[:] = state["learns"], state["joint"], state["unmoved"]
        self._cut = list(state["cut"])
        self._abandon(lost)
        return []

    def _move(self, clock: Clock) -> None:
        records = self._roster.records(self._envs.obs)
        due: Array = (records["status"] == ACTS) & self._unmoved[:, None]
        for bench in self.benches:
            bench.move(records, self._joint, due & self._learns, clock)
        self._others.move(records, self._joint, self._memory, due & ~self._learns)
        self._unmoved[:] = False

    def _abandon(self, envs: list[int]) -> None:
        self._cut += envs
        self._unmoved[envs] = True
        for bench in self.benches:
            bench.abandon(envs)
        self._seat(envs)

    def _seat(self, envs: list[int]) -> None:
        self._memory[envs] = 0
        if self._sparring is not None:
            self._learns[envs] = self._learning
            for env in envs:
                self._sparring.seat(self._learns[env], self._rng)
