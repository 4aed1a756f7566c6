"""A batch of ordinary envs, each with an episode of its own. Its subclasses say where the envs live."""

import itertools
import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rltrain.envs.failures import EnvFailure, Failures
from rltrain.envs.making.factory import EnvFactory
from rltrain.envs.stepping.batch import EnvBatch, Episodes, EpisodesLost, Finished, Stepped
from rltrain.envs.stepping.simulator import NOTHING_SAVED, Transition
from rltrain.errors import UsageError
from rltrain.measures import FAILED
from rltrain.randomness import seeds
from rltrain.types import Array, Observation, State

logger = logging.getLogger(__name__)

Calls = Iterable[tuple[int, Any]]
"""A lane and an argument for each call."""


class SomeFailed(Exception):
    """Each call has its result, or an `EnvFailure` in its place."""

    def __init__(self, results: list[Any]) -> None:
        super().__init__()
        self.results = results


@dataclass(slots=True)
class _Episode:
    """One in progress. Its seed and actions are enough to play it again."""

    number: int = -1
    seed: int = 0
    score: float = 0.0
    length: int = 0
    failed: bool = False
    parts: list[Array] = field(default_factory=list)  # Its latest observation.
    actions: bytearray = field(default_factory=bytearray)


class SeparateEnvs(EnvBatch):
    def __init__(self, factory: EnvFactory, count: int, episodes: Episodes) -> None:
        self.count = count
        self._factory = factory
        self._plan = episodes
        self._episodes = {lane: _Episode() for lane in range(count)}  # Of the playing lanes, in the order of the rows.
        self._waiting = iter(range(episodes.first, episodes.first + (episodes.total or 0)))
        self._taken: dict[int, Transition] = {}  # Of the lanes that did step while others were lost.
        self._has_told = False  # Of an episode that failed.
        self.failures = Failures(factory.on_error, factory.max_errors)
        self._saved: list[State] = [NOTHING_SAVED] * count  # What each env last said of its own state.

    def call(self, method: str, calls: Calls) -> list[Any]:
        """Call a method of `Simulator` in some lanes. Raises `SomeFailed`."""
        raise NotImplementedError

    def rebuild(self, lane: int) -> None:
        """Put a new env in place of one that has failed."""
        raise NotImplementedError

    def start(self) -> None:
        lanes = list(range(self.count))
        if self._plan.in_turn and self._plan.first:
            self.ask("pass_over", self._plan.first)
        self._replace(lanes, self._begin(lanes))

    def step(self, actions: Array) -> Stepped:
        observed, rewards, scores, terminated, ended, infos = zip(*self._transitions(actions))  # noqa: B905
        frame = self.require("render", [0])[0] if self._plan.film else None
        rows = self._ending(ended) if self._plan.max_steps or True in ended else None
        if rows:  # Before anything is recorded, so that a failure here leaves the whole step to be taken again.
            lanes = self.playing[rows].tolist()
            metrics = self.require("metrics", lanes)
            following = self._begin(lanes)
        taken = actions.tobytes()
        width = len(taken) // len(observed)
        for row, episode in enumerate(self._episodes.values()):
            episode.parts = observed[row]
            episode.score += scores[row]
            episode.length += 1
            episode.actions += taken[row * width : (row + 1) * width]
        self.obs = self._stack(observed)
        stepped = Stepped(np.array(rewards), np.array(terminated), np.array(ended), self.obs, [], frame, infos)
        if rows:
            for row, lane, own in zip(rows, lanes, metrics, strict=True):
                episode = self._episodes[lane]
                found = {FAILED: 1.0} if episode.failed else own
                stepped.finished.append(
                    Finished(row, episode.number, episode.score, episode.length, not ended[row], found)
                )
            stepped.ended[rows] = True
            self._replace(lanes, following)
        return stepped

    def state_dict(self) -> State:
        blank = self.spaces.actions.blank(1)
        for lane, own in self._attempt("save", dict.fromkeys(self._episodes)).items():
            if not isinstance(own, EnvFailure):
                self._saved[lane] = own
            elif not self.failures.stopped:
                raise self.failures.stop(own)
        episodes = [
            {
                "index": episode.number,
                "seed": episode.seed,
                "score": episode.score,
                "parts": episode.parts,
                "actions": np.frombuffer(bytes(episode.actions), blank.dtype).reshape(-1, blank.shape[1]),
                "failed": self.failures.stopped,
                **self._saved[lane],
            }
            for lane, episode in self._episodes.items()
        ]
        return {"episodes": episodes, "errors": self.failures.skipped}

    def load_state_dict(self, state: State) -> list[int]:
        self.failures.skipped = state["errors"]
        for lane, saved in enumerate(state["episodes"]):
            self._episodes[lane] = _Episode(
                number=saved["index"],
                seed=saved["seed"],
                score=saved["score"],
                length=len(saved["actions"]),
                parts=saved["parts"],
                actions=bytearray(saved["actions"].tobytes()),
            )
        replay = self._factory.restore == "replay"
        restored = self._attempt("restore", dict(enumerate(state["episodes"]))) if replay else {}
        for lane, result in restored.items():
            if isinstance(result, EnvFailure):
                self._skip(lane, result)
        cut = [lane for lane in range(self.count) if restored.get(lane) is not True]
        if cut:
            logger.warning(
                "%s, so the episode in progress was cut as a truncation in %d of %d envs. Training goes on, but will "
                "differ from a run that never stopped.",
                "The env did not repeat its saved episode" if replay else "env.restore=reset",
                len(cut),
                self.count,
                extra={"once": not replay},
            )
        self._replace(cut, self._begin(cut))
        return cut

    def ask(self, method: str, argument: Any) -> Any:
        result = self._attempt(method, {0: argument})[0]
        if isinstance(result, EnvFailure):
            raise result
        return result

    def require(self, method: str, lanes: Iterable[int]) -> list[Any]:
        """Call a method that takes no argument, and skip no failure."""
        results = list(self._attempt(method, dict.fromkeys(lanes)).values())
        for result in results:
            if isinstance(result, EnvFailure):
                raise self.failures.stop(result)
        return results

    def _attempt(self, method: str, calls: dict[int, Any]) -> dict[int, Any]:
        try:
            results = self.call(method, calls.items())
        except SomeFailed as some:
            results = some.results
        return dict(zip(calls, results, strict=True))

    def _transitions(self, actions: Array) -> Sequence[Transition]:
        bounds = self.spaces.bounds_in(self.obs.leaves)
        calls = zip(self._episodes, self.spaces.actions.to_env(actions, bounds))  # noqa: B905 (the keyword is slow)
        if self._taken:
            new = self._attempt("step", {lane: action for lane, action in calls if lane not in self._taken})
            results = [self._taken.get(lane) or new[lane] for lane in self._episodes]
        else:
            try:
                return self.call("step", calls)
            except SomeFailed as some:
                results = some.results
        by_lane: dict[int, Any] = dict(zip(self._episodes, results, strict=True))
        lost = [lane for lane, result in by_lane.items() if isinstance(result, EnvFailure)]
        if not lost:
            self._taken = {}
            return results
        if self._plan.total is not None:
            return [self._given_up(lane, result) if lane in lost else result for lane, result in by_lane.items()]
        self._taken = {lane: result for lane, result in by_lane.items() if lane not in lost}
        for lane in lost:
            self._skip(lane, by_lane[lane])
        self._episodes |= self._reset({lane: self._substitute(lane, self._episodes[lane]) for lane in lost})
        self._replace([], {})
        raise EpisodesLost([row for row, lane in enumerate(self._episodes) if lane in lost])

    def _given_up(self, lane: int, failure: EnvFailure) -> Transition:
        """Among a total of episodes, none takes the place of one that fails, since the policy may be the cause."""
        self.failures.allow(failure)
        if not self._has_told:
            logger.warning("An env failed: %s. Such episodes count as %s.", failure, FAILED, exc_info=failure)
            self._has_told = True
        self._make_anew(lane)
        episode = self._episodes[lane]
        episode.failed = True
        return Transition(episode.parts, 0.0, 0.0, terminated=True, ended=True, info=None)

    def _skip(self, lane: int, failure: EnvFailure) -> None:
        self.failures.skip(failure, f"Env {lane}", "Its episode is cut")
        self._make_anew(lane)

    def _make_anew(self, lane: int) -> None:
        try:
            self.rebuild(lane)
        except (UsageError, EnvFailure) as error:
            self._skip(lane, EnvFailure(f"it could not be made anew ({error})"))

    def _ending(self, ended: Sequence[bool]) -> list[int]:
        cap = self._plan.max_steps
        return [row for row, episode in enumerate(self._episodes.values()) if ended[row] or episode.length + 1 == cap]

    def _begin(self, lanes: list[int]) -> dict[int, _Episode]:
        """The next episode of each of these lanes, as long as there are any left."""
        plan = self._plan
        if plan.total is None:
            return self._reset({lane: self._substitute(lane, self._episodes[lane]) for lane in lanes})
        numbers = zip(lanes, itertools.islice(self._waiting, len(lanes)), strict=False)
        return self._reset({lane: _Episode(n, seeds.integer(plan.seed, plan.stream, n)) for lane, n in numbers})

    def _substitute(self, lane: int, episode: _Episode) -> _Episode:
        """The one to play next if `episode` goes no further. Among a total, it takes that one's place."""
        plan = self._plan
        if plan.total is None:
            return _Episode(episode.number + 1, seeds.integer(plan.seed, plan.stream, lane, episode.number + 1))
        return _Episode(episode.number, seeds.integer(episode.seed, plan.stream))

    def _reset(self, episodes: dict[int, _Episode]) -> dict[int, _Episode]:
        for lane, result in self._attempt("reset", {lane: episode.seed for lane, episode in episodes.items()}).items():
            while isinstance(result, EnvFailure):
                self._skip(lane, result)
                episodes[lane] = self._substitute(lane, episodes[lane])
                result = self._attempt("reset", {lane: episodes[lane].seed})[lane]
            episodes[lane].parts = result
        return episodes

    def _replace(self, lanes: list[int], following: dict[int, _Episode]) -> None:
        if self._plan.total is not None:  # The rows stay in the order of their episodes, whichever lanes play them.
            for lane in lanes:
                del self._episodes[lane]
        self._episodes |= following
        self.playing = np.fromiter(self._episodes, np.int64)
        latest = [episode.parts for episode in self._episodes.values()]
        self.obs = self._stack(latest) if latest else self.spaces.blank(0)

    def _stack(self, rows: Sequence[Sequence[Array]]) -> Observation[Array]:
        if len(rows) == len(rows[0]) == 1:
            return Observation((rows[0][0][None],))
        if len(rows) == 1:
            parts = [part[None] for part in rows[0]]
        else:
            parts = [np.array(column) for column in zip(*rows, strict=True)]
        mask = parts.pop() if self.spaces.mask_source else None
        return Observation(tuple(parts), mask)
