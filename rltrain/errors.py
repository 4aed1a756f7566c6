"""The errors that rltrain reports in one message, without a traceback."""

import contextlib
import difflib
import shlex
import signal
import sys
from collections.abc import Iterable, Iterator
from importlib import metadata


class UsageError(ValueError):
    """A mistake in the user's input, found before any work starts. The command exits with status 2."""


class TrainingError(RuntimeError):
    """A failure while running. The command exits with status 1."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped the run. If training had begun, it has a snapshot to resume from."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.number = number

    def __str__(self) -> str:
        return signal.Signals(self.number).name


def did_you_mean(name: str, choices: Iterable[str], cutoff: float = 0.6) -> str:
    """A sentence that offers the nearest choice, with a leading space; empty when none is near."""
    lowered = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(name.lower(), lowered, n=1, cutoff=cutoff)
    return f" Did you mean {lowered[matches[0]]}?" if matches else ""


def describe(error: BaseException) -> str:
    """One line that says what a foreign exception was."""
    lines = str(error).strip().splitlines()
    return f"{type(error).__name__}: {lines[0]}" if lines else type(error).__name__


def install_command(extra: str) -> str:
    """The pip command for an extra's packages. It names them, since rltrain itself is on no package index."""
    marker = f'extra == "{extra}"'
    packages = [line.partition(";")[0].strip() for line in metadata.requires("rltrain") or [] if marker in line]
    return shlex.join([sys.executable, "-m", "pip", "install", *packages])


@contextlib.contextmanager
def needing_extra(extra: str, user: str) -> Iterator[None]:
    """Around the imports that `user`, a feature's name, needs."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UsageError(f"{user} needs the {extra} extra. Run: {install_command(extra)}") from error
