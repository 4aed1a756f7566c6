"""A batch of ordinary envs, each with an episode of its own. Its subclasses say where the envs live."""

import itertools
import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rltrain import seeds
from rltrain.envs.batch import EnvBatch, Episodes, Finished, Stepped
from rltrain.envs.factory import EnvFactory
from rltrain.types import Array, Observation, State

logger = logging.getLogger(__name__)

Calls = Iterable[tuple[int, Any]]
"""A lane and an argument for each call. An argument of None is left out."""


@dataclass(slots=True)
class _Episode:
    """One in progress. Its seed and actions are enough to play it again."""

    number: int = -1
    seed: int = 0
    score: float = 0.0
    length: int = 0
    parts: list[Array] = field(default_factory=list)  # Its latest observation.
    actions: bytearray = field(default_factory=bytearray)


class SeparateEnvs(EnvBatch):
    def __init__(self, factory: EnvFactory, count: int, episodes: Episodes) -> None:
        self.count = count
        self._plan = episodes
        self._replay = factory.restore == "replay"
        self._episodes = {lane: _Episode() for lane in range(count)}  # Of the playing lanes, in the order of the rows.
        self._waiting = iter(range(episodes.total or 0))

    def call(self, method: str, calls: Calls) -> list[Any]:
        """Call a method of `Simulator` in some lanes. Raises `EnvFailure`."""
        raise NotImplementedError

    def start(self) -> None:
        self._begin_episodes(range(self.count))

    def step(self, actions: Array) -> Stepped:
        results = self.call("step", zip(self._episodes, self.spaces.actions.to_env(actions), strict=True))
        parts, rewards, scores, terminated, ended = zip(*results, strict=True)
        finished = []
        for row, episode in enumerate(self._episodes.values()):
            episode.parts = parts[row]
            episode.score += scores[row]
            episode.length += 1
            episode.actions += actions[row].tobytes()
            if ended[row] or episode.length == self._plan.max_steps:
                finished.append(Finished(row, episode.number, episode.score, episode.length, not ended[row]))
        self.obs = self._stack(parts)
        frame = self.call("render", [(0, None)])[0] if self._plan.film else None
        stepped = Stepped(np.array(rewards), np.array(terminated), np.array(ended), self.obs, finished, frame)
        if finished:
            rows = [episode.row for episode in finished]
            stepped.ended[rows] = True
            self._begin_episodes(self.playing[rows].tolist())
        return stepped

    def state_dict(self) -> State:
        blank = self.spaces.actions.blank(1)
        layers = self.call("save", zip(self._episodes, itertools.repeat(None)))
        episodes = [
            {
                "index": episode.number,
                "seed": episode.seed,
                "score": episode.score,
                "parts": episode.parts,
                "layers": saved,
                "actions": np.frombuffer(bytes(episode.actions), blank.dtype).reshape(-1, blank.shape[1]),
            }
            for episode, saved in zip(self._episodes.values(), layers, strict=True)
        ]
        return {"episodes": episodes}

    def load_state_dict(self, state: State) -> list[int]:
        for lane, saved in enumerate(state["episodes"]):
            self._episodes[lane] = _Episode(
                number=saved["index"],
                seed=saved["seed"],
                score=saved["score"],
                length=len(saved["actions"]),
                parts=saved["parts"],
                actions=bytearray(saved["actions"].tobytes()),
            )
        restored = self.call("restore", enumerate(state["episodes"])) if self._replay else [False] * self.count
        cut = [lane for lane in range(self.count) if not restored[lane]]
        if cut:
            logger.warning(
                "%s, so the episode in progress was cut as a truncation in %d of %d envs. Training goes on, but will "
                "differ from a run that never stopped.",
                "The env did not repeat its saved episode" if self._replay else "env.restore=reset",
                len(cut),
                self.count,
            )
        self._begin_episodes(cut)
        return cut

    def _begin_episodes(self, lanes: Iterable[int]) -> None:
        begun = [lane for lane in lanes if self._next_episode(lane)]
        first_observations = self.call("reset", [(lane, self._episodes[lane].seed) for lane in begun])
        for lane, parts in zip(begun, first_observations, strict=True):
            self._episodes[lane].parts = parts
        self.playing = np.fromiter(self._episodes, np.int64)
        latest = [episode.parts for episode in self._episodes.values()]
        self.obs = self._stack(latest) if latest else self.spaces.blank(0)

    def _next_episode(self, lane: int) -> bool:
        """Says whether there is one left for this lane."""
        plan = self._plan
        if plan.total is None:
            number = self._episodes[lane].number + 1
            self._episodes[lane] = _Episode(number, seeds.integer(plan.seed, plan.stream, lane, number))
            return True
        del self._episodes[lane]  # The rows stay in the order of their episodes, whichever lanes play them.
        for number in itertools.islice(self._waiting, 1):
            self._episodes[lane] = _Episode(number, seeds.integer(plan.seed, plan.stream, number))
        return lane in self._episodes

    def _stack(self, rows: Sequence[Sequence[Array]]) -> Observation[Array]:
        if len(rows) == 1:
            parts = [part[None] for part in rows[0]]
        else:
            parts = [np.array(column) for column in zip(*rows, strict=True)]
        mask = parts.pop() if self.spaces.mask_source else None
        return Observation(tuple(parts), mask)
