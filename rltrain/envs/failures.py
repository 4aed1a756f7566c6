"""The ways in which an env fails, and which failures a run goes on after."""

import contextlib
import logging
from collections.abc import Iterator
from typing import Literal

from rltrain.errors import UsageError

logger = logging.getLogger(__name__)

OnError = Literal["stop", "skip"] | None


class EnvFailure(Exception):
    """An env raised, or returned something unusable. The message completes "Training stopped at step N: ..."."""

    skippable = True  # Another episode, in a new copy of the env, may well go right.


@contextlib.contextmanager
def until_failure() -> Iterator[None]:
    """For trials: a skippable failure ends the block, and is left for the run to meet."""
    try:
        yield
    except EnvFailure as failure:
        if not failure.skippable:
            raise


class BrokenContract(EnvFailure):
    """The env does not do what Gymnasium asks of it, so trying again is of no use."""

    skippable = False


class SeveralAgents(UsageError):
    """The env is a game. Whatever can play one catches this."""

    def __init__(self, message: str = "") -> None:
        super().__init__(message or "The env has several agents, and this works only with one. See docs/games.md.")


class SeveralRewards(BrokenContract):
    """A step paid a list, which is right only if the env has a Tuple of agents."""


class NoRoom(EnvFailure):
    """Its argument is an `Outgrown`. Skipping such episodes would leave out the largest problems."""

    skippable = False

    @property
    def enough(self) -> dict[str, int]:
        return self.args[0].enough


class Hung(EnvFailure):
    """A call took longer than `env.step_timeout`."""


class TooManyFailures(EnvFailure):
    skippable = False


class Failures:
    """Those of one batch of envs."""

    def __init__(self, on_error: OnError, max_errors: int) -> None:
        self.skipped = 0
        self.stopped = False  # One was not skipped, so an env may be in the middle of a step.
        self._on_error = on_error
        self._max_errors = max_errors

    def allow(self, failure: EnvFailure) -> None:
        """Raise it, unless the settings allow going on."""
        is_allowed = self._on_error == "skip" or (isinstance(failure, Hung) and self._on_error is None)
        if not (failure.skippable and is_allowed):
            raise self.stop(failure)

    def skip(self, failure: EnvFailure, subject: str, loss: str) -> None:
        """Count it and say so, if the settings allow that. Otherwise raise it. The caller then makes the env anew."""
        self.allow(failure)
        if self.skipped >= self._max_errors:
            message = f"{failure}. That is one failure more than env.max_errors={self._max_errors} allows"
            raise self.stop(TooManyFailures(message)) from failure
        self.skipped += 1
        logger.warning(
            "%s failed: %s. %s, and it is made anew (%d of at most %d times).",
            *(subject, failure, loss, self.skipped, self._max_errors),
            exc_info=failure,
        )

    def stop(self, failure: EnvFailure) -> EnvFailure:
        self.stopped = True
        return failure
