"""Steps the training envs. It owns their seeds, the episodes in progress and the recurrent state."""

import logging
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from rltrain import seeds
from rltrain.agents import Agent
from rltrain.envs import Pool
from rltrain.training.laps import Laps
from rltrain.types import Array, Clock, State, Step

logger = logging.getLogger(__name__)


class Collected(NamedTuple):
    step: Step
    episodes: list[tuple[int, float, int]]  # Of each that ended: its env's place in the step, its return and length.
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


@dataclass(slots=True)
class _Lane:
    """One env's episode in progress. Its seed and actions are enough to play it again."""

    index: int = -1  # Counts this env's episodes, and gives their seeds.
    seed: int = 0
    score: float = 0.0
    length: int = 0
    parts: list[Array] = field(default_factory=list)
    actions: bytearray = field(default_factory=bytearray)


class LocalCollector(Collector):
    def __init__(self, pool: Pool, count: int, agent: Agent, seed: int, replay: bool) -> None:
        """With `replay` false, a resume never repeats actions."""
        super().__init__(count)
        self.pool, self._agent, self._seed, self._replay = pool, agent, seed, replay
        self._lanes = [_Lane() for _ in range(count)]
        self._obs = pool.spaces.blank(count, agent.policy.memory_size)

    def start(self) -> None:
        self._begin_episodes(list(range(self.count)), self._obs.memory)

    def collect(self, clock: Clock) -> Collected:
        obs, pool = self._obs, self.pool
        self.laps.book("other")
        action, memory = self._agent.act(obs, clock)
        self.laps.book("acting")
        if action.dtype.kind == "f" and np.count_nonzero(np.isfinite(action)) != action.size:
            raise FloatingPointError("the policy's action is NaN or infinite")
        parts, rewards, scores, terminated, ended = zip(
            *pool.call("step", enumerate(pool.spaces.actions.to_env(action))), strict=True
        )
        self.laps.book("env")
        self._obs = pool.stack(parts, memory)
        step = Step(obs, action, np.array(rewards), np.array(terminated), np.array(ended), self._obs)
        for i, lane in enumerate(self._lanes):
            lane.parts = parts[i]
            lane.score += scores[i]
            lane.length += 1
            lane.actions += action[i].tobytes()
        if not any(ended):
            return Collected(step, [])
        over = [i for i in range(self.count) if ended[i]]
        episodes = [(i, self._lanes[i].score, self._lanes[i].length) for i in over]
        self.laps.book("other")
        self._begin_episodes(over, memory)
        self.laps.book("env")
        return Collected(step, episodes)

    def close(self) -> None:
        self.pool.close()

    def state_dict(self) -> State:
        blank = self.pool.spaces.actions.blank(1)
        layers = self.pool.call("save", ((i, None) for i in range(self.count)))
        episodes = [
            {"index": lane.index, "seed": lane.seed, "score": lane.score, "parts": lane.parts, "layers": saved}
            | {"actions": np.frombuffer(bytes(lane.actions), blank.dtype).reshape(-1, blank.shape[1])}
            for lane, saved in zip(self._lanes, layers, strict=True)
        ]
        return {"episodes": episodes, "memory": self._obs.memory}

    def load_state_dict(self, state: State) -> list[int]:
        episodes = state["episodes"]
        self._lanes = [
            _Lane(e["index"], e["seed"], e["score"], len(e["actions"]), e["parts"], bytearray(e["actions"].tobytes()))
            for e in episodes
        ]
        restored = self.pool.call("restore", enumerate(episodes)) if self._replay else [False] * self.count
        cut = [i for i in range(self.count) if not restored[i]]
        if cut:
            cause = "The env did not repeat its saved episode" if self._replay else "env.restore=reset"
            logger.warning(
                "%s, so the episode in progress was cut as a truncation in %d of %d envs. Training goes on, but will "
                "differ from a run that never stopped.",
                *(cause, len(cut), self.count),
            )
        self._begin_episodes(cut, state["memory"])
        return cut

    def _begin_episodes(self, lanes: list[int], memory: Array | None) -> None:
        for i in lanes:
            index = self._lanes[i].index + 1
            self._lanes[i] = _Lane(index, seeds.integer(self._seed, seeds.Stream.TRAINING_EPISODES, i, index))
        for i, parts in zip(lanes, self.pool.call("reset", [(i, self._lanes[i].seed) for i in lanes]), strict=True):
            self._lanes[i].parts = parts
        if memory is not None:
            memory = memory.copy()
            memory[lanes] = 0
        self._obs = self.pool.stack([lane.parts for lane in self._lanes], memory)
