"""Limits are about the policy as it will be played. So some of training's episodes are played without exploring."""

import numpy as np

from rltrain.agents import Policy
from rltrain.networks.custom import evaluating
from rltrain.types import Array, Clock, Observation, State

EVERY = 3  # Episodes.


class GreedyEpisodes:
    def __init__(self, policy: Policy, count: int) -> None:
        self.rows = np.zeros(count, bool)  # The envs that are playing one.
        self._policy = policy
        self._begun = 0

    def restart(self, rows: list[int], clock: Clock) -> None:
        self.rows = self.rows.copy()
        for row in rows if clock.steps >= clock.warmup_steps else ():
            self.rows[row] = self._begun % EVERY == 0
            self._begun += 1

    def overrule(self, obs: Observation[Array], action: Array, memory: Array | None) -> tuple[Array, Array | None]:
        if not self.rows.any():
            return action, memory
        with evaluating(self._policy):
            own_action, own_memory = self._policy.greedy(obs)
        if memory is not None and own_memory is not None:
            memory = np.where(self.rows[:, None], own_memory, memory)
        return np.where(self.rows[:, None], own_action, action).astype(action.dtype), memory

    def state_dict(self) -> State:
        return {"rows": self.rows, "begun": self._begun}

    def load_state_dict(self, state: State) -> None:
        self.rows = np.array(state["rows"])
        self._begun = state["begun"]
