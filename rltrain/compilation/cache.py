"""The on-disk cache of compiled libraries, shared by all of a user's runs."""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock


def directory() -> Path:
    if chosen := os.environ.get("RLTRAIN_CACHE_DIR"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rltrain"


@contextmanager
def entry(key: str, build: Callable[[Path], None]) -> Iterator[Path]:
    """The library for `key`, built first if it is missing or damaged. Parallel jobs wait for one build."""
    folder = directory()
    folder.mkdir(parents=True, exist_ok=True)
    library, checksum = folder / f"{key}.so", folder / f"{key}.sha256"
    with FileLock(folder / f"{key}.lock"):
        if not (library.is_file() and checksum.is_file() and checksum.read_bytes() == _digest(library)):
            partial = folder / f"{key}.partial"
            build(partial)
            checksum.write_bytes(_digest(partial))
            partial.replace(library)
        yield library


def _digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).hexdigest().encode()
