"""The one routine that plays an env at random, and what it saw."""

import itertools
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from rltrain.envs.failures import EnvFailure
from rltrain.envs.reading.metrics import numbers_in
from rltrain.envs.stepping.batch import EnvBatch, Finished
from rltrain.types import Array, Observation

OPENING_STEPS = 100
FIRST_EPISODES = 5
LARGEST_READING = 512  # Elements of a leaf.


class Seen(NamedTuple):
    """One step of one copy."""

    obs: Observation[Array]
    action: Array
    reward: float
    terminated: bool
    ended: bool
    next_obs: Observation[Array]
    info: dict[str, Any] | None
    finished: list[Finished]
    seconds: float

    @property
    def essence(self) -> tuple[Any, ...]:
        """What another copy should repeat."""
        return [part.tobytes() for part in self.obs.parts()], self.reward, self.terminated, self.ended


class Outcome(NamedTuple):
    """One episode."""

    length: int
    total_reward: float
    terminated: bool
    is_whole: bool  # The env ended it.
    metrics: dict[str, float]


@dataclass
class Play:
    opening: list[Seen] = field(default_factory=list)  # The first steps, in full.
    rewards: list[float] = field(default_factory=list)
    readings: list[Array] = field(default_factory=list)  # The small leaves of the first episodes' observations.
    actions: list[Array] = field(default_factory=list)  # Those of the same episodes.
    episodes: list[Outcome] = field(default_factory=list)
    lowest: list[Array] = field(default_factory=list)  # Of each element of each leaf of the observations.
    highest: list[Array] = field(default_factory=list)
    # If they are followed: each number in `info`, and whether it has risen (1) or fallen (-1) within an episode.
    courses: dict[str, set[int]] = field(default_factory=dict)
    seconds: float = 0.0  # In the env's steps.
    failure: EnvFailure | None = None  # What ended it. The run will meet that too, and can save itself or skip it.

    def within(self, steps: int) -> "Play":
        """Without the episodes that ended later, since how long it went on may have depended on the clock."""
        count = sum(end <= steps for end in itertools.accumulate(episode.length for episode in self.episodes))
        return replace(self, episodes=self.episodes[:count])

    @property
    def metrics(self) -> list[str]:
        return list(dict.fromkeys(name for episode in self.episodes for name in episode.metrics))


def random_steps(envs: EnvBatch, seed: int = 0) -> Iterator[Seen]:
    """Of one copy that has started."""
    rng = np.random.default_rng(seed)
    while True:
        obs = envs.obs
        action = envs.spaces.actions.sample(rng, 1, obs.mask)
        start = time.perf_counter()
        stepped = envs.step(action)
        yield Seen(
            obs=obs,
            action=action,
            reward=stepped.reward.item(),
            terminated=stepped.terminated.item(),
            ended=stepped.ended.item(),
            next_obs=stepped.next_obs,
            info=stepped.infos[0],
            finished=stepped.finished,
            seconds=time.perf_counter() - start,
        )


def play(envs: EnvBatch, goes_on: Callable[[Play], bool], follows_infos: bool = False) -> Play:
    """Raises `BrokenContract`."""
    seen = Play()
    if not goes_on(seen):
        return seen
    try:
        envs.start()
        seen.lowest = seen.highest = [leaf[0] for leaf in envs.obs.leaves]
        latest: dict[str, float] = {}
        for step in random_steps(envs):
            _note(seen, step)
            for name, value in numbers_in(step.info).items() if follows_infos else ():
                seen.courses.setdefault(name, set()).update({int(np.sign(value - latest.get(name, value)))} - {0})
                latest[name] = value
            latest = {} if step.ended else latest
            if not goes_on(seen):
                break
    except EnvFailure as failure:
        if not failure.skippable:
            raise
        seen.failure = failure
    return seen


def reading_of(obs: Observation[Array]) -> Array:
    return np.concatenate([[], *(x[0].ravel() for x in obs.leaves if x.size <= LARGEST_READING)])


def _note(seen: Play, step: Seen) -> None:
    if len(seen.opening) < OPENING_STEPS:
        seen.opening.append(step)
    seen.rewards.append(step.reward)
    if len(seen.episodes) < FIRST_EPISODES:
        seen.readings.append(reading_of(step.next_obs))
        seen.actions.append(step.action)
    seen.seconds += step.seconds
    seen.lowest = [np.minimum(old, new[0]) for old, new in zip(seen.lowest, step.next_obs.leaves, strict=True)]
    seen.highest = [np.maximum(old, new[0]) for old, new in zip(seen.highest, step.next_obs.leaves, strict=True)]
    seen.episodes += [
        Outcome(x.length, x.total_reward, step.terminated, not x.capped, x.metrics) for x in step.finished
    ]
