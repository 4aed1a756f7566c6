"""A rollout whose lanes fill at different rates, as those of a game's seats do."""

from typing import Any

import numpy as np

from rltrain.buffers.rollout import Rollout, columns_of
from rltrain.types import Clock, State, Step


class UnevenRollout(Rollout):
    """Each lane's steps follow one another with no gap. It is ready once one lane is full, and the rest is idle."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self._filled = np.zeros(self.lanes, np.int64)

    def add(self, step: Step, first_lane: int = 0) -> None:
        rows = self._filled[step.lanes]
        for column, part in zip(self._columns, columns_of(step), strict=True):
            column[rows, step.lanes] = part
        self._filled[step.lanes] += 1
        self.position = int(self._filled.max())

    def cut_episode(self, lane: int) -> None:
        if self._filled[lane]:
            self._steps.ended[self._filled[lane] - 1, lane] = True

    def __len__(self) -> int:
        return int(self._filled.sum())

    def sample(self, clock: Clock) -> Step:
        self._idle[:] = np.arange(self.rollout_steps)[:, None] >= self._filled
        for column in self._columns:  # What earlier rollouts left there is in no snapshot.
            column[self._idle] = 0
        short = np.flatnonzero(self._idle[-1] & ~self._idle[0])
        self._steps.ended[self._filled[short] - 1, short] = True  # It bootstraps, as at the end of a full lane.
        self._filled[:] = 0
        return super().sample(clock)

    def state_dict(self) -> State:
        unused = np.arange(self.rollout_steps)[:, None] >= self._filled
        state = super().state_dict() | {"filled": self._filled, "idle": unused[: self.position]}
        state["columns"] = [column.copy() for column in state["columns"]]
        for column in state["columns"]:
            column[state["idle"]] = 0
        return state

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self._filled[:] = state["filled"]
