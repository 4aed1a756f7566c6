"""A batch whose observations also hold what the policy recalls of each episode."""

from typing import Any

import numpy as np

from rltrain.envs.stepping.batch import EnvBatch, EpisodesLost, Stepped
from rltrain.spaces import Spaces
from rltrain.types import Array, Observation, State


class Recalling(EnvBatch):
    def __init__(self, envs: EnvBatch, spaces: Spaces) -> None:
        """`envs` are open."""
        assert spaces.recall is not None
        self.spaces = spaces
        self.traits = envs.traits
        self.count = envs.count
        self.failures = envs.failures
        self._envs = envs
        self._recall = spaces.recall
        self._memory = np.zeros((envs.count, spaces.recall.memory_size), np.float32)  # By lane.

    def open(self) -> None:
        self._envs.open()

    def start(self) -> None:
        self._envs.start()
        self._restart(np.arange(self.count))

    def step(self, actions: Array) -> Stepped:
        lanes = self.playing
        try:
            stepped = self._envs.step(actions)
        except EpisodesLost as lost:
            self._restart(lanes[lost.rows])
            raise
        *leaves, recalled = self.obs.leaves
        self._memory[lanes] = memory = self._recall.after(recalled, leaves, actions)
        self.obs = next_obs = self._with_recall(stepped.next_obs, memory)
        if stepped.finished or stepped.idle is not None:
            self._restart(lanes[stepped.ended if stepped.idle is None else stepped.ended | stepped.idle])
        return stepped._replace(next_obs=next_obs)

    def ask(self, method: str, argument: Any) -> Any:
        return self._envs.ask(method, argument)

    def state_dict(self) -> State:
        return self._envs.state_dict() | {"recalled": self._memory.copy()}

    def load_state_dict(self, state: State) -> list[int]:
        cut = self._envs.load_state_dict(state)
        self._memory[:] = state["recalled"]
        self._restart(cut)
        return cut

    def close(self) -> None:
        self._envs.close()

    def _restart(self, lanes: Array | list[int]) -> None:
        self._memory[lanes] = 0
        self.playing = self._envs.playing
        self.obs = self._with_recall(self._envs.obs, self._memory[self.playing])

    def _with_recall(self, obs: Observation[Array], memory: Array) -> Observation[Array]:
        return Observation((*obs.leaves, self._recall.see(memory, obs.leaves)), obs.mask)
