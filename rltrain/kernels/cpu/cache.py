"""The on-disk cache of compiled libraries, shared by all of a user's runs."""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock


def directory() -> Path:
    if chosen := os.environ.get("RLTRAIN_CACHE_DIR"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rltrain"


@contextmanager
def entries(keys: Sequence[str], build: Callable[[dict[str, Path]], None]) -> Iterator[list[Path]]:
    """The library for each key. `build` writes those that are missing or damaged; parallel jobs wait for one build."""
    folder = directory()
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as locks:
        for key in sorted(set(keys)):  # In one order, so that no two jobs wait for each other.
            locks.enter_context(FileLock(folder / f"{key}.lock"))
        if missing := {key: folder / f"{key}.partial" for key in keys if not _is_sound(folder / f"{key}.so")}:
            build(missing)
        for partial in missing.values():
            partial.with_suffix(".sha256").write_bytes(_digest(partial))
            partial.replace(partial.with_suffix(".so"))
        yield [folder / f"{key}.so" for key in keys]


def _is_sound(library: Path) -> bool:
    checksum = library.with_suffix(".sha256")
    return library.is_file() and checksum.is_file() and checksum.read_bytes() == _digest(library)


def _digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).hexdigest().encode()
