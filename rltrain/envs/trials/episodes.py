"""What a few whole episodes show of a problem, however its env spells it. None of it depends on the clock."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rltrain.envs.failures import until_failure
from rltrain.envs.making.factory import EnvFactory
from rltrain.envs.trials.copies import one_copy
from rltrain.envs.trials.play import FIRST_EPISODES, Play, reading_of
from rltrain.types import Array

LUCK = 0.5  # Idling explains the rewards if subtracting its own leaves under this share of their variance.
OFFSET = 0.01  # Rewards are mostly a constant if their variance is under this share of their mean square.


class Shape(NamedTuple):
    length: int | None = None  # That of every random episode, whether a time limit or the env itself ends it.
    ends_early: bool = False  # Random episodes differ in length.
    shows_time: bool = False  # With a length: some element of the observation tells the step's number.
    is_mostly_luck: bool = False  # With a length: most of the rewards' variance is the same whatever is done.
    has_offset: bool = False  # With a length: every reward includes a large constant.
    is_final: bool = False  # With a length: the env terminates there, so that end is the problem's own.
    is_immediate: bool = False  # With a length: an action changed its own reward, and nothing after it.
    longest: int | None = None  # Of the random episodes.


def is_unsettled(seen: Play, most_steps: int) -> bool:
    """Whether more random steps could change the `Shape`."""
    lengths = {episode.length for episode in seen.episodes}
    return len(seen.episodes) < FIRST_EPISODES and len(lengths) < 2 and len(seen.rewards) < most_steps


def shape_of(seen: Play, time_limit: int | None) -> Shape:
    """All but what takes another play: `is_mostly_luck` and `is_immediate`."""
    lengths = [episode.length for episode in seen.episodes[:FIRST_EPISODES] if episode.is_whole]
    if not lengths:
        return Shape(length=time_limit)
    if len(set(lengths)) > 1:
        return Shape(ends_early=True, longest=max(lengths))
    steps = sum(lengths)
    rewards = np.array(seen.rewards[:steps])
    return Shape(
        length=lengths[0],
        longest=lengths[0],
        shows_time=lengths[0] == 1 or _shows_time(seen.readings[:steps], len(lengths)),
        has_offset=bool(0 < rewards.var() < OFFSET * np.mean(rewards**2)),
        is_final=seen.episodes[0].terminated,
    )


def is_mostly_luck(factory: EnvFactory, seen: Play, length: int) -> bool:
    """It plays the same episodes again, idly and then with one random action for each. No other copy may be open.

    Fresh random actions may cancel out and leave a system as idling would, which held ones do not.
    """
    episodes = min(len(seen.episodes), FIRST_EPISODES)
    random = np.array(seen.rewards[: episodes * length])
    idle = _rewards(factory, episodes * length, holds=False)
    if len(idle) != len(random) or not np.var(random - idle) < LUCK * random.var():
        return False
    held = _rewards(factory, episodes * length, holds=True)
    return len(held) == len(idle) and bool(np.var(held - idle) < LUCK * held.var())


def is_immediate(factory: EnvFactory, seen: Play, length: int) -> bool:
    """It plays the same episodes again, with other actions at half of the steps. No other copy may be open.

    Each last step keeps its action, since a payment for earlier ones is most likely there.
    """
    steps = min(len(seen.episodes), FIRST_EPISODES) * length
    rng = np.random.default_rng(1)
    differs = (rng.random(steps) < 0.5) & (np.arange(steps) % length < length - 1)
    matters = False
    with one_copy(factory) as envs:
        actions = envs.spaces.actions
        with until_failure():
            envs.start()
            for step, action in enumerate(seen.actions[:steps]):
                mask = envs.obs.mask
                if mask is not None and not actions.are_legal(action, mask).all():
                    return False
                stepped = envs.step(actions.sample(rng, 1, mask) if differs[step] else action)
                is_paid_otherwise = stepped.reward.item() != seen.rewards[step]
                if (
                    (is_paid_otherwise and not differs[step])
                    or stepped.ended.item() != (step % length == length - 1)
                    or not np.array_equal(reading_of(stepped.next_obs), seen.readings[step])
                ):
                    return False
                matters |= is_paid_otherwise
            return matters
    return False


def _rewards(factory: EnvFactory, steps: int, holds: bool) -> Array:
    """Fewer if the env fails."""
    rng = np.random.default_rng(0)
    rewards: list[float] = []
    with one_copy(factory) as envs:
        actions = envs.spaces.actions
        held = actions.sample(rng, 1)
        with until_failure():
            envs.start()
            while len(rewards) < steps:
                mask = envs.obs.mask
                is_held = holds and (mask is None or actions.are_legal(held, mask).all())
                stepped = envs.step(held if is_held else envs.spaces.idle(envs.obs))
                rewards.append(stepped.reward.item())
                held = actions.sample(rng, 1) if stepped.finished else held
    return np.array(rewards)


def _shows_time(readings: Sequence[Array], episodes: int) -> bool:
    by_episode = np.reshape(readings, (episodes, len(readings) // episodes, len(readings[0])))
    changes = np.diff(by_episode[0], axis=0)
    is_monotonic = (changes > 0).all(0) | (changes < 0).all(0)
    return episodes > 1 and bool((is_monotonic & (by_episode == by_episode[0]).all((0, 1))).any())
