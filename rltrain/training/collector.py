"""Where the loop's steps come from. A collector lets the agent act in a batch of envs, and keeps its memory."""

from typing import NamedTuple

import numpy as np

from rltrain.agents import Agent
from rltrain.envs import EnvBatch, Finished
from rltrain.kernels import Backend
from rltrain.training.laps import Laps
from rltrain.types import Array, Clock, Observation, State, Step


class Collected(NamedTuple):
    step: Step
    episodes: list[Finished]
    first_lane: int = 0  # The buffer lane of the step's first env.
    after_gap: bool = False  # These envs' earlier episodes were abandoned midway.


class CollectorLost(Exception):
    """No more steps can be collected, but the learner's state is sound."""


class Collector:
    """What the loop asks of a source of steps."""

    def __init__(self, count: int) -> None:
        self.count = count  # The envs in each step.
        self.laps = Laps()

    def start(self) -> None:
        """Begin a run that is not being resumed."""

    def use_backend(self, backend: Backend) -> None:
        """Hear how the learner's kernels run, before the first step."""

    def collect(self, clock: Clock) -> Collected | None:
        """One step of `count` envs, or None after waiting a while in vain."""
        raise NotImplementedError

    def metrics(self) -> dict[str, float]:
        return {}

    def close(self) -> None:
        raise NotImplementedError

    def state_dict(self) -> State:
        raise NotImplementedError

    def load_state_dict(self, state: State) -> list[int]:
        """Gives the lanes whose episodes could not be restored, and have been replaced by new ones."""
        raise NotImplementedError


class LocalCollector(Collector):
    def __init__(self, envs: EnvBatch, agent: Agent) -> None:
        super().__init__(envs.count)
        self._envs = envs
        self._agent = agent
        self._obs = envs.spaces.blank(envs.count, agent.policy.memory_size)

    def start(self) -> None:
        self._envs.start()
        self._obs = _with_memory(self._envs.obs, self._obs.memory)

    def collect(self, clock: Clock) -> Collected:
        obs = self._obs
        self.laps.book("other")
        action, memory = self._agent.act(obs, clock)
        self.laps.book("acting")
        if action.dtype.kind == "f" and np.count_nonzero(np.isfinite(action)) != action.size:
            raise FloatingPointError("the policy's action is NaN or infinite")
        reward, terminated, ended, next_obs, finished, _ = self._envs.step(action)
        self.laps.book("env")
        step = Step(obs, action, reward, terminated, ended, _with_memory(next_obs, memory))
        self._obs = _with_memory(self._envs.obs, _forget(memory, ended)) if finished else step.next_obs
        return Collected(step, finished)

    def close(self) -> None:
        self._envs.close()

    def state_dict(self) -> State:
        return self._envs.state_dict() | {"memory": self._obs.memory}

    def load_state_dict(self, state: State) -> list[int]:
        cut = self._envs.load_state_dict(state)
        self._obs = _with_memory(self._envs.obs, _forget(state["memory"], cut))
        return cut


def _with_memory(obs: Observation[Array], memory: Array | None) -> Observation[Array]:
    return obs if memory is None else Observation(obs.leaves, obs.mask, memory)


def _forget(memory: Array | None, lanes: Array | list[int]) -> Array | None:
    """A copy in which these lanes begin an episode."""
    if memory is not None:
        memory = memory.copy()
        memory[lanes] = 0
    return memory
