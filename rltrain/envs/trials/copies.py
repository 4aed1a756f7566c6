"""Trial copies of an env: whether they repeat one another, can run side by side, and can be restored."""

import contextlib
import copy
import itertools
import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import closing
from typing import Any, NamedTuple

from rltrain.archives import encode_state
from rltrain.envs.failures import BrokenContract, EnvFailure
from rltrain.envs.making.factory import EnvFactory
from rltrain.envs.stepping.batch import EnvBatch, Episodes
from rltrain.envs.stepping.pools import make_batch
from rltrain.envs.stepping.vector import saving
from rltrain.envs.trials.play import OPENING_STEPS, Play, random_steps
from rltrain.errors import UsageError, describe
from rltrain.randomness import generators
from rltrain.randomness.seeds import Stream
from rltrain.spaces import Spaces

ROUNDS = 4  # Copies count as sharing a simulator once company has changed this many tries, and nothing else has.
TRIAL_EPISODES = Episodes(0, Stream.PROBE, total=sys.maxsize, keep_info=True)

Trace = list[Any]
"""The essence of each of some steps."""


class Company(NamedTuple):
    """What a second copy shows."""

    refusal: str | None = None  # What it raised while the first was open.
    shares_state: bool = False  # Stepping one changes what the other returns.
    repeats: bool = True  # The same seeds and actions gave the same steps.

    @property
    def alone(self) -> bool:
        """Only one copy may be open at a time."""
        return self.refusal is not None or self.shares_state


@contextlib.contextmanager
def trying() -> Iterator[None]:
    """It leaves no trace. Gymnasium's warnings will come again if there is a run."""
    logger = logging.getLogger("rltrain.envs")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), generators.seeded(0):
            yield
    except BrokenContract as error:
        raise UsageError(f"This env cannot be trained on: {error}.") from error
    finally:
        logger.setLevel(level)


def one_copy(factory: EnvFactory, episodes: Episodes = TRIAL_EPISODES) -> closing[EnvBatch]:
    return closing(make_batch(factory.changed(on_error="stop"), 1, episodes))


def spaces_of(factory: EnvFactory) -> Spaces:
    with trying(), one_copy(factory) as envs:
        return envs.spaces


def compare(first: EnvBatch, factory: EnvFactory, expected: Trace) -> Company:
    """`first` has given the `expected` steps. It may be closed afterwards."""
    steps = len(expected)
    try:
        if _trace_beside(first, factory, steps) == expected:
            return Company()
    except (UsageError, EnvFailure) as error:
        return Company(refusal=describe(error.__cause__ or error))
    first.close()
    for _ in range(ROUNDS):
        with one_copy(factory) as first:
            by_itself = _trace(first, steps) if _starts(first) else []
            if by_itself != expected or _trace_beside(first, factory, steps) == expected:
                return Company(repeats=False)
    return Company(shares_state=True)


def generators_used(envs: EnvBatch) -> list[str]:
    """Those that a copy has drawn on, besides its `np_random`."""
    try:
        state = envs.state_dict()
        encode_state(state, {})
    except TypeError as error:
        raise UsageError(f"The state_dict of the env cannot be saved: {error}.") from error
    usage = state["episodes"][0]["usage"]
    return [] if usage is None else usage["used"]


def resumes_exactly(factory: EnvFactory, play: Play) -> bool:
    """From the middle of the second episode, if that is in reach, since an env may remember the first."""
    if factory.vector:
        with closing(factory.make_vector(1)) as vector:
            return saving.can_be_saved(vector)
    if play.failure:
        return False
    steps = max(min(OPENING_STEPS, len(play.rewards) // 4), 1)
    as_in_training = Episodes(0, Stream.PROBE)
    with one_copy(factory, as_in_training) as envs:
        envs.start()
        if len(play.episodes) > 1:
            any(ended for *_, ended in itertools.islice(_essences(envs), len(play.rewards)))
        _trace(envs, play.episodes[1].length // 2 if len(play.episodes) > 1 else steps)
        state = copy.deepcopy(envs.state_dict())
        expected = _trace(envs, steps)
    with one_copy(factory, as_in_training) as envs:
        return not envs.load_state_dict(state) and _trace(envs, steps) == expected


def _trace_beside(first: EnvBatch, factory: EnvFactory, steps: int) -> Trace:
    """That of a new copy, while `first` plays other episodes between its steps."""
    with one_copy(factory) as second:
        if not steps:
            return []
        second.start()
        company = _essences(first, seed=1) if _starts(first) else iter(())
        trace = []
        for step in itertools.islice(_essences(second), steps):
            trace.append(step)
            next(company, None)
        return trace


def _trace(envs: EnvBatch, steps: int) -> Trace:
    return list(itertools.islice(_essences(envs), steps))


def _essences(envs: EnvBatch, seed: int = 0) -> Iterator[Any]:
    """A failure ends them, and is left for the run to meet."""
    try:
        for step in random_steps(envs, seed):
            yield step.essence
    except EnvFailure as failure:
        if not failure.skippable:
            raise


def _starts(envs: EnvBatch) -> bool:
    try:
        envs.start()
    except EnvFailure as failure:
        if not failure.skippable:
            raise
        return False
    return True
