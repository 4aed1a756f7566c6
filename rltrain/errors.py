"""The errors that rltrain reports in one message, without a traceback."""

import contextlib
import difflib
import linecache
import shlex
import signal
import sys
import traceback
from collections.abc import Iterable, Iterator
from importlib import metadata

NOT_THE_USERS = {"rltrain", "gymnasium", "hydra", "omegaconf", *sys.stdlib_module_names}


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


def describe_with_place(error: BaseException) -> str:
    """The same, and the line of the user's code that it came from, if it did."""
    frames: list[tuple[bool, str, int]] = []
    cause: BaseException | None = error
    while cause is not None and not frames:  # Libraries often raise an exception of their own in place of the first.
        for frame, line in traceback.walk_tb(cause.__traceback__):
            if str(frame.f_globals.get("__name__")).partition(".")[0] not in NOT_THE_USERS:
                frames.append(("site-packages" not in frame.f_code.co_filename, frame.f_code.co_filename, line))
        cause = cause.__cause__ or cause.__context__
    text = describe(error).partition(" was raised from the environment creator")[0]
    if not frames:
        return text
    _, path, line = max(reversed(frames), key=lambda frame: frame[0])
    source = linecache.getline(path, line).strip()
    return f"{text}, at {path}, line {line}" + (f": {source}" if source else "")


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
