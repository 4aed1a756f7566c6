"""Where the loop's steps come from. A collector lets the agent act in a batch of envs, and keeps its memory."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from rltrain.agents import Agent
from rltrain.envs import EnvBatch, EpisodesLost, Finished
from rltrain.kernels import Backend
from rltrain.spaces.numbers import are_finite
from rltrain.training.laps import Laps
from rltrain.training.limits.greedy import GreedyEpisodes
from rltrain.types import Array, Clock, Observation, State, Step


class Collected(NamedTuple):
    step: Step
    episodes: list[Finished]
    infos: Sequence[dict[str, Any] | None]
    cut: Sequence[int] = ()  # The rows whose earlier episodes were abandoned midway.
    first_lane: int = 0  # The buffer lane of the step's first env.
    greedy: Array | None = None  # In a run with limits, the rows that did not explore.


class CollectorLost(Exception):
    """No more steps can be collected, but the learner's state is sound."""


class Collector:
    """What the loop asks of a source of steps."""

    plays = True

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

    def release(self) -> None:
        """Close the envs until the next step, for a simulator that an evaluation needs to itself."""

    @property
    def errors(self) -> int:
        """The failures of envs that have been skipped."""
        return 0

    def metrics(self) -> dict[str, float]:
        return {}

    def close(self) -> None:
        raise NotImplementedError

    def state_dict(self) -> State:
        raise NotImplementedError

    def load_state_dict(self, state: State) -> list[int]:
        """Gives the lanes whose episodes could not be restored, and have been replaced by new ones."""
        raise NotImplementedError


class NoCollector(Collector):
    """For an agent that learns from logged data alone. The clock's steps pass, and earn updates, with no env."""

    plays = False

    def state_dict(self) -> State:
        return {}

    def load_state_dict(self, state: State) -> list[int]:
        return []


class EnvCollector(Collector):
    """One that steps a batch of envs itself."""

    def __init__(self, envs: EnvBatch) -> None:
        super().__init__(envs.count)
        self._envs = envs
        self._released: State | None = None

    def release(self) -> None:
        self._released = self.state_dict()
        self._envs.close()

    @property
    def errors(self) -> int:
        return self._envs.failures.skipped

    def close(self) -> None:
        self._envs.close()

    def _reopen(self, state: State) -> list[int]:
        self._envs.open()
        cut = self.load_state_dict(state)
        self._released = None
        return cut


class LocalCollector(EnvCollector):
    def __init__(self, envs: EnvBatch, agent: Agent, has_limits: bool = False) -> None:
        super().__init__(envs)
        self._greedy = GreedyEpisodes(agent.policy, envs.count) if has_limits else None
        self._agent = agent
        self._obs = envs.spaces.blank(envs.count, agent.policy.memory_size)
        self._chosen: tuple[Array, Array | None] | None = None  # The actions and memory of a step that is not over.
        self._cut: list[int] = []

    def start(self) -> None:
        self._envs.start()
        self._obs = _with_memory(self._envs.obs, self._obs.memory)

    def collect(self, clock: Clock) -> Collected:
        if self._released is not None:
            self._cut = self._reopen(self._released)
        self.laps.book("other")
        action, memory = self._chosen = self._chosen or self._act(clock)
        self.laps.book("acting")
        while True:
            try:
                stepped = self._envs.step(action)
                break
            except EpisodesLost as lost:
                self._choose_again(lost.rows, action, memory, clock)
        self.laps.book("env")
        reward, terminated, ended, next_obs, finished, _, infos, idle = stepped
        obs, self._obs = self._obs, self._envs.obs
        if memory is not None:
            next_obs = _with_memory(next_obs, memory)
            if finished or idle is not None:
                memory = _forget(memory, ended if idle is None else ended | idle)
            self._obs = _with_memory(self._obs, memory)
        self._chosen = None
        collected = Collected(Step(obs, action, reward, terminated, ended, next_obs, idle), finished, infos, self._cut)
        self._cut = []
        if self._greedy is not None:
            collected = collected._replace(greedy=self._greedy.rows)
            if finished:
                self._greedy.restart([episode.row for episode in finished], clock)
        return collected

    def state_dict(self) -> State:
        own: State = {"memory": self._obs.memory, "chosen": self._chosen, "cut": self._cut}
        own["greedy"] = self._greedy and self._greedy.state_dict()
        return self._released or self._envs.state_dict() | own

    def load_state_dict(self, state: State) -> list[int]:
        cut = self._envs.load_state_dict(state)
        self._obs = _with_memory(self._envs.obs, _forget(state["memory"], cut))
        self._chosen = None if cut else state["chosen"]
        if (greedy := state["greedy"]) and self._greedy is not None:
            self._greedy.load_state_dict(greedy)
        return [*cut, *state["cut"]]

    def _act(self, clock: Clock) -> tuple[Array, Array | None]:
        action, memory = self._agent.act(self._obs, clock)
        if self._greedy is not None:
            action, memory = self._greedy.overrule(self._obs, action, memory)
        if action.dtype.kind == "f" and not are_finite(action):
            raise FloatingPointError("the policy's action is NaN or infinite")
        return action, memory

    def _choose_again(self, rows: list[int], action: Array, memory: Array | None, clock: Clock) -> None:
        """In place, for rows that have begun new episodes."""
        self._cut += rows
        self._obs = _with_memory(self._envs.obs, _forget(self._obs.memory, rows))
        new_action, new_memory = self._act(clock)
        action[rows] = new_action[rows]
        if memory is not None and new_memory is not None:
            memory[rows] = new_memory[rows]


def _with_memory(obs: Observation[Array], memory: Array | None) -> Observation[Array]:
    return obs if memory is None else Observation(obs.leaves, obs.mask, memory)


def _forget(memory: Array | None, lanes: Array | list[int]) -> Array | None:
    """A copy in which these lanes begin an episode."""
    if memory is not None:
        memory = memory.copy()
        memory[lanes] = 0
    return memory
