"""Trying a run's logged actions in its env, to see that the data has the env's rewards."""

import contextlib
import itertools
import time
from collections.abc import Iterable, Iterator

import numpy as np

from rltrain.data.matching import LEAST_PAIRS, Steps, mismatch
from rltrain.envs import EnvBatch, EnvFactory, EnvFailure
from rltrain.envs.trials.copies import one_copy, trying
from rltrain.errors import UsageError
from rltrain.spaces import Spaces
from rltrain.text.figures import figure
from rltrain.types import Array, Episode

MOST_STEPS = 2000
MOST_SECONDS = 3.0
OPENING = 20  # The steps of each episode. Later on, the env would have drifted far from what was logged.
MOST_INPUTS = 256

Row = tuple[Array, float]


def require_same_rewards(episodes: Iterable[Episode], name: str, factory: EnvFactory, spaces: Spaces) -> None:
    """`spaces` are those of one frame, which the `episodes` have."""
    if factory.restore == "reset" or factory.atari or sum(np.prod(leaf.shape) for leaf in spaces.leaves) > MOST_INPUTS:
        return
    openings = list(itertools.islice(episodes, MOST_STEPS // 10))
    logged = list(itertools.islice((row for episode in openings for row in _logged(episode)), MOST_STEPS))
    played: list[Row] = []
    end = time.monotonic() + MOST_SECONDS
    plain = factory.changed(frame_stack=1)
    with trying(), contextlib.suppress(EnvFailure), one_copy(plain, spaces=spaces) as envs:
        for row in itertools.islice(_played(envs, openings), MOST_STEPS):
            played.append(row)
            if time.monotonic() > end:
                break
    if len(played) >= LEAST_PAIRS and (means := mismatch(_steps(logged), _steps(played))):
        raise UsageError(
            f"The rewards in {name} are not those of {factory.id}. Some of its steps pay {figure(means[0])} on "
            f"average, where like steps of the env pay {figure(means[1])}. Write the data with the env's reward, in "
            "the same units and with the same sign. If they are the same after all, set data.check_rewards=false."
        )


def _logged(episode: Episode) -> Iterator[Row]:
    for t, reward in enumerate(episode.reward[:OPENING]):
        yield _joined(*(leaf[t : t + 2] for leaf in episode.obs.leaves), episode.action[t]), reward


def _played(envs: EnvBatch, episodes: list[Episode]) -> Iterator[Row]:
    actions = envs.spaces.actions
    for episode in itertools.cycle(episodes):
        envs.start()
        for action in episode.action[:OPENING, None]:
            obs = envs.obs
            is_legal = obs.mask is None or actions.are_legal(action, obs.mask).all()
            taken = action if is_legal else envs.spaces.idle(obs)
            stepped = envs.step(taken)
            pairs = zip(obs.leaves, stepped.next_obs.leaves, strict=True)
            yield _joined(*map(np.concatenate, pairs), taken), stepped.reward.item()
            if stepped.finished:
                break


def _joined(*parts: Array) -> Array:
    return np.concatenate([np.ravel(part) for part in parts], dtype=np.float64)


def _steps(rows: list[Row]) -> Steps:
    return Steps(*map(np.array, zip(*rows, strict=True)))
