"""Trial copies of an env: whether they repeat one another, can run side by side, and can be restored."""

import contextlib
import copy
import itertools
import logging
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any, NamedTuple

from rltrain.archives import encode_state
from rltrain.envs.failures import BrokenContract, EnvFailure, until_failure
from rltrain.envs.making.factory import EnvFactory
from rltrain.envs.making.randomness import TRIAL_STEPS
from rltrain.envs.stepping.batch import Carried, EnvBatch, Episodes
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


@contextlib.contextmanager
def after(seconds: float, function: Callable[[], object]) -> Iterator[None]:
    """If the block takes longer than that, another thread calls `function`."""
    timer = threading.Timer(seconds, function)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()


def one_copy(
    factory: EnvFactory, episodes: Episodes = TRIAL_EPISODES, spaces: Spaces | None = None
) -> closing[EnvBatch]:
    return closing(make_batch(factory.changed(on_error="stop"), 1, episodes, spaces))


def spaces_of(factory: EnvFactory) -> Spaces:
    with trying(), one_copy(factory) as envs:
        return envs.spaces


def compare(first: EnvBatch, factory: EnvFactory, expected: Trace, patience: float) -> Company:
    """`first` has given the `expected` steps. It may be closed afterwards. `patience` is in seconds."""
    steps = len(expected)
    try:
        trace = _trace_beside(first, factory, steps, patience)
    except (UsageError, EnvFailure) as error:
        return Company(refusal=describe(error.__cause__ or error))
    if trace is None:
        return Company(refusal="it waited until the first was closed")
    if trace == expected:
        return Company()
    first.close()
    for _ in range(ROUNDS):
        with one_copy(factory) as first:
            by_itself = _trace(first, steps) if _starts(first) else []
            if by_itself != expected or _trace_beside(first, factory, steps, patience) == expected:
                return Company(repeats=False)
    return Company(shares_state=True)


def carries_over(envs: EnvBatch) -> Carried:
    try:
        return envs.ask("carries_over", None)
    except EnvFailure:  # The run will meet that too.
        return Carried()


def generators_used(envs: EnvBatch) -> list[str]:
    """Those that a copy has drawn on, besides its `np_random`."""
    try:
        state = envs.state_dict()
        encode_state(state, {})
    except TypeError as error:
        raise UsageError(f"The state_dict of the env cannot be saved: {error}.") from error
    usage = state["episodes"][0]["usage"]
    return [] if usage is None else usage["used"]


def keeps_to_np_random(factory: EnvFactory) -> bool:
    """Whether a copy draws on no other generator in a whole trial, as each new batch would otherwise find out anew."""
    with trying(), contextlib.suppress(UsageError, EnvFailure), one_copy(factory) as envs:
        return _starts(envs) and len(_trace(envs, TRIAL_STEPS + 1)) > TRIAL_STEPS and not generators_used(envs)
    return False


def resumes_exactly(factory: EnvFactory, play: Play) -> bool:
    """From the middle of the second episode, if that is in reach, since an env may remember the first."""
    if factory.vector:
        with factory.folder(), closing(factory.make_vector(1)) as vector:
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


def _trace_beside(first: EnvBatch, factory: EnvFactory, steps: int, patience: float) -> Trace | None:
    """That of a new copy, while `first` plays other episodes between its steps.

    None if one had to wait for the other, as with a simulator that serves one client. Closing that other frees it.
    """
    waited = []

    def unless_stuck(other: EnvBatch) -> contextlib.AbstractContextManager[None]:
        return after(patience, lambda: (waited.append(True), other.close()))  # type: ignore[func-returns-value]

    trace: Trace = []
    with contextlib.ExitStack() as stack:
        with unless_stuck(first):
            second = stack.enter_context(one_copy(factory))
            if steps:
                second.start()
        own = _essences(second)
        with unless_stuck(second):
            company = _essences(first, seed=1) if steps and not waited and _starts(first) else iter(())
        while len(trace) < steps and not waited:
            with unless_stuck(first):
                step = next(own, None)
            if step is None or waited:
                break
            trace.append(step)
            with unless_stuck(second):
                next(company, None)
    return None if waited else trace


def _trace(envs: EnvBatch, steps: int) -> Trace:
    return list(itertools.islice(_essences(envs), steps))


def _essences(envs: EnvBatch, seed: int = 0) -> Iterator[Any]:
    with until_failure():
        for step in random_steps(envs, seed):
            yield step.essence


def _starts(envs: EnvBatch) -> bool:
    with until_failure():
        envs.start()
        return True
    return False
