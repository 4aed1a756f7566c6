"""A run directory: its layout, its lock and its summary."""

import contextlib
import itertools
import json
import os
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from filelock import Timeout

from rltrain.archives import recover, write_atomically
from rltrain.errors import UsageError
from rltrain.runs import upgrade
from rltrain.runs.tables import LONG, WIDE
from rltrain.system.links import refuse_links
from rltrain.system.locks import is_held, locked
from rltrain.types import State

LOCK = ".lock"
LOCK_SECONDS = 1.0  # A job that was just killed may take a moment to go.
OWN_NAMES = ("config.yaml", "summary.json", *WIDE, *LONG, "train.log", "tensorboard", "best", "winner", "trackers")


class RunDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.yaml"
        self.snapshots = path / "snapshots"
        self.best = path / "best"
        self.winner = path / "winner"  # It holds the winning candidate's config.

    @property
    def exists(self) -> bool:
        """`snapshots/` is made first, so it marks a run however early that was killed."""
        return self.snapshots.is_dir()

    @classmethod
    @contextlib.contextmanager
    def claim(cls, path: Path, unique: bool = False) -> Iterator["RunDirectory"]:
        cls(path)._refuse_foreign_files()
        with locked_directory(path, unique, in_use=lambda folder: cls(folder).exists) as claimed:
            directory = cls(claimed)
            directory._refuse_links()
            recover(directory.path)
            directory._refuse_links()  # Recovering renames things.
            recover(directory.snapshots)
            yield directory

    @staticmethod
    def default_path(*words: str) -> Path:
        name = "_".join([time.strftime("%Y-%m-%d_%H-%M-%S"), *words])
        return Path("runs", re.sub(r"[^\w.-]+", "-", name)[:120]).absolute()

    def snapshot_paths(self) -> list[Path]:
        """Newest first."""
        paths = [path for path in self.snapshots.glob("step-*") if re.fullmatch(r"step-\d+", path.name)]
        return sorted(paths, key=lambda path: int(path.name.removeprefix("step-")), reverse=True)

    def read_summary(self) -> State:
        """Empty if it is missing or unreadable: snapshots hold all that it is made from."""
        try:
            return self.require_summary()
        except (OSError, ValueError, TypeError):
            return {}

    def require_summary(self) -> State:
        return upgrade.summary(dict(json.loads((self.path / "summary.json").read_bytes())))

    def status(self, summary: State) -> str:
        """A run that was killed outright could not say so in its summary."""
        return "killed" if summary["status"] == "running" and not is_held(self.path / LOCK) else str(summary["status"])

    def write_summary(self, summary: State) -> None:
        write_atomically(self.path / "summary.json", json.dumps(summary, indent=2).encode() + b"\n")

    def _refuse_links(self) -> None:
        refuse_links([self.snapshots, *(self.path / name for name in OWN_NAMES)])
        refuse_links([*self.path.glob(".replaced-*"), *self.path.glob("best-*")])
        refuse_links([*self.snapshots.glob("*"), *self.path.glob("tensorboard/*")])

    def _refuse_foreign_files(self) -> None:
        taken = [name for name in OWN_NAMES if os.path.lexists(self.path / name)]
        if taken and not self.exists:
            raise UsageError(
                f"{self.path} is not a run directory, but has a {taken[0]} that a run would overwrite. "
                "Choose another run_dir."
            )


@contextlib.contextmanager
def locked_directory(path: Path, unique: bool, in_use: Callable[[Path], bool]) -> Iterator[Path]:
    """Make the directory if need be, and lock it. What was made here is removed again unless it came `in_use`.

    With `unique`, a number is added to the name until it is new.
    """
    lock = contextlib.ExitStack()
    try:
        made = [folder for folder in path.parents if not folder.exists()]
        if unique:
            path = _make_unique(path)
        if unique or not path.exists():
            made.insert(0, path)
        path.mkdir(parents=True, exist_ok=True)
        refuse_links(path.glob(f"{LOCK}*"))
        if (path / LOCK).is_file() and (path / LOCK).stat().st_size and (path / LOCK).stat().st_nlink > 1:
            (path / LOCK).unlink()  # Locking would empty the other file too.
        lock.enter_context(locked(path / LOCK, LOCK_SECONDS))
    except Timeout:
        raise UsageError(f"Another process is training in {path}. Wait for it, or choose another run_dir.") from None
    except OSError as error:
        raise UsageError(f"Cannot use the directory {path} ({error.strerror}). Set run_dir.") from error
    with lock:
        try:
            yield path
        finally:
            if not in_use(path):
                with contextlib.suppress(OSError):
                    (path / LOCK).unlink(missing_ok=True)
                    lock.close()  # A marker file goes only now.
                    for folder in made:
                        folder.rmdir()


def _make_unique(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    for number in itertools.count(1):
        candidate = path if number == 1 else path.with_name(f"{path.name}_{number}")
        with contextlib.suppress(FileExistsError):
            candidate.mkdir()
            break
    return candidate
