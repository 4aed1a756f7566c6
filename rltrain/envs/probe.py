"""Trying an env before a run, on copies that the run does not use."""

import contextlib
import logging
import time
import warnings
from collections.abc import Iterator
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from rltrain import generators
from rltrain.envs.batch import BrokenContract, EnvBatch, EnvFailure, Episodes
from rltrain.envs.factory import EnvFactory
from rltrain.envs.pools import make_batch
from rltrain.errors import UsageError, describe
from rltrain.seeds import Stream

STEPS = 12
SECONDS = 1.0  # A slow env gets fewer steps.
ROUNDS = 4  # Copies count as sharing a simulator once company has changed this many tries, and nothing else has.

NORMALIZING_KEYS = {
    "NormalizeObservation": "agent.normalize_observations=true",
    "NormalizeReward": "agent.scale_rewards=true",
}
UNREPEATABLE = (
    "Two copies of the env gave different steps for the same seed and actions. So this run cannot be repeated, a "
    "resume will not be exact, and evaluation may play another problem than training. Begin reset with "
    "`super().reset(seed=seed)`, and draw from self.np_random, not from an unseeded generator or the clock."
)

Trace = list[Any]
"""All that a batch gave in some steps."""


class Findings(NamedTuple):
    alone: str | None = None  # Why only one copy may be open at a time.
    repeats: bool = True  # Whether the same seeds and actions gave the same steps.
    normalizers: tuple[str, ...] = ()

    def faults(self, several: bool) -> list[str]:
        """What would make a run's results wrong, if it trains on one copy or on `several`."""
        found = []
        if self.normalizers:
            keys = " ".join(NORMALIZING_KEYS[name] for name in self.normalizers)
            found.append(
                f"The env is wrapped in {' and '.join(self.normalizers)}, whose statistics neither evaluation, a "
                f"resume nor an exported policy would have, so scores would be wrong. Take that out and set {keys}, "
                "which agent=auto does by itself."
            )
        if self.alone and several:
            found.append(
                f"Only one copy of this env can run at a time: {self.alone}. Set env.num_envs=1, with no "
                "trainer.actors; or env.subprocess=true with no env.workers, if each process can have a simulator "
                "of its own."
            )
        return found


def probe(factory: EnvFactory, steps: int = STEPS) -> Findings:
    """Raises `UsageError` for a broken contract. With `env.restore=reset` it takes no step."""
    if factory.is_stock:
        return Findings()
    if factory.workers != "auto" and factory.workers < factory.num_envs:  # Copies will share a process.
        factory = factory.changed(subprocess=False, step_timeout=None)
    with trying():
        return compare_copies(factory, 0 if factory.restore == "reset" else steps)


@contextlib.contextmanager
def trying() -> Iterator[None]:
    """It leaves no trace. Gymnasium's warnings will come again if there is a run."""
    logger = logging.getLogger(__package__)
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), generators.seeded(0):
            yield
    except BrokenContract as error:
        raise UsageError(f"This env cannot be trained on: {error}.") from error
    finally:
        logger.setLevel(level)


def one_copy(factory: EnvFactory, episodes: Episodes | None = None) -> closing[EnvBatch]:
    return closing(make_batch(factory.changed(on_error="stop"), 1, episodes or Episodes(0, Stream.PROBE)))


def random_steps(envs: EnvBatch, seed: int = 0) -> Iterator[Any]:
    """What each step gave, in a form that can be compared. A failure ends them, and is left for the run to meet."""
    rng = np.random.default_rng(seed)
    try:
        while True:
            seen = [part.tobytes() for part in envs.obs.parts()]
            stepped = envs.step(envs.spaces.actions.sample(rng, 1, envs.obs.mask))
            yield seen, stepped.reward.item(), stepped.terminated.item(), stepped.ended.item()
    except BrokenContract:
        raise
    except EnvFailure:
        return


def compare_copies(factory: EnvFactory, steps: int) -> Findings:
    with one_copy(factory) as first:
        findings = Findings(normalizers=first.traits.normalizers)
        expected = _trace(first, steps, deadline=time.monotonic() + SECONDS)
        steps = len(expected)
        try:
            if _trace_beside(first, factory, steps) == expected:
                return findings
        except (UsageError, EnvFailure) as error:
            cause = describe(error.__cause__ or error)
            return findings._replace(alone=f"a second copy failed while the first was open ({cause})")
    for _ in range(ROUNDS):
        with one_copy(factory) as first:
            if _trace(first, steps) != expected or _trace_beside(first, factory, steps) == expected:
                return findings._replace(repeats=False)
    return findings._replace(alone="its copies share one simulator, so stepping one changes what another returns")


def _trace_beside(first: EnvBatch, factory: EnvFactory, steps: int) -> Trace:
    """That of a new copy, while `first` plays other episodes between its steps."""
    with one_copy(factory) as second:
        if not steps:
            return []
        second.start()
        company = random_steps(first, seed=1) if _starts(first) else iter(())
        trace = []
        for _, step in zip(range(steps), random_steps(second), strict=False):
            trace.append(step)
            next(company, None)
        return trace


def _starts(envs: EnvBatch) -> bool:
    try:
        envs.start()
    except EnvFailure as error:
        if not error.skippable:
            raise
        return False
    return True


def _trace(envs: EnvBatch, steps: int, deadline: float = np.inf) -> Trace:
    trace: Trace = []
    if steps and _starts(envs):
        for _, step in zip(range(steps), random_steps(envs), strict=False):
            trace.append(step)
            if len(trace) >= 2 and time.monotonic() > deadline:
                break
    return trace
