"""A pool of a run's earlier policies. A policy that must go on beating all of them cannot go round in circles."""

from collections.abc import Callable

import numpy as np
import safetensors.torch
from torch import Tensor

from rltrain.games.lineup import Understudies
from rltrain.runs.best import serialize
from rltrain.spaces.games import Game
from rltrain.types import Array, Clock, State

POOL = 20  # The policies that it keeps, and that join it in the course of the schedules.
CHANGES = 10  # Of the partner, between two that join.


class Sparring:
    def __init__(
        self, game: Game, share: float, partners: Understudies, present: Callable[[], dict[str, Tensor]]
    ) -> None:
        """`present` gives the learners' weights."""
        self.partners = partners
        self._sides = game.own_sides
        self._share = share
        self._present = present
        self._pool: list[bytes] = []
        self._partner = 0
        self._changes = -1

    def seat(self, learns: Array, rng: np.random.Generator) -> None:
        """For a new episode, it may leave the learners only one side, by clearing the flags of the other seats."""
        if rng.random() < self._share:
            own = self._sides[rng.integers(len(self._sides))]
            learns[[seat for seat in range(len(learns)) if seat not in own]] = False

    def follow(self, clock: Clock, rng: np.random.Generator) -> None:
        changes = clock.steps * POOL * CHANGES // clock.schedule_steps
        if changes == self._changes:
            return
        if changes // CHANGES > self._changes // CHANGES:
            if len(self._pool) == POOL:
                self._pool.pop(rng.integers(POOL))
            self._pool.append(serialize(self._present()))
        self._changes = changes
        self._partner = int(rng.integers(len(self._pool)))
        self._load()

    def state_dict(self) -> State:
        return {"pool": self._pool, "partner": self._partner, "changes": self._changes}

    def load_state_dict(self, state: State) -> None:
        self._pool, self._partner, self._changes = list(state["pool"]), state["partner"], state["changes"]
        if self._pool:
            self._load()

    def _load(self) -> None:
        self.partners.take(safetensors.torch.load(self._pool[self._partner]))
