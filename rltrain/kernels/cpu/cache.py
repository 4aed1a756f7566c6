"""The on-disk cache of compiled libraries, shared by all of a user's runs."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from rltrain.system.locks import locked


@contextmanager
def directory() -> Iterator[Path]:
    """Where there is no home to write to, a temporary one, so that each run compiles for itself."""
    folder = None
    with suppress(OSError, RuntimeError):
        if chosen := os.environ.get("RLTRAIN_CACHE_DIR"):
            folder = Path(chosen).expanduser().absolute()
        else:
            folder = platformdirs.user_cache_path("rltrain")
        folder.mkdir(parents=True, exist_ok=True)
    if folder is not None and os.access(folder, os.W_OK | os.X_OK):
        yield folder
    else:
        with tempfile.TemporaryDirectory(prefix="rltrain-cache-", ignore_cleanup_errors=True) as scratch:
            yield Path(scratch)


@contextmanager
def entry(key: str, build: Callable[[Path], None]) -> Iterator[Path]:
    """The library with this key. `build` writes it if it is missing or damaged; parallel jobs wait for one build."""
    with directory() as folder, locked(folder / f"{key}.lock"):
        library = folder / f"{key}.so"
        if not _is_sound(library):
            build(partial := library.with_suffix(".partial"))
            library.with_suffix(".sha256").write_bytes(_digest(partial))
            partial.replace(library)
        yield library


def once(key: str, check: Callable[[], None]) -> None:
    """Call `check`, unless one with this key has returned before."""
    with directory() as folder:
        if not (mark := folder / f"{key}.checked").exists():
            check()
            with suppress(OSError):
                mark.touch()


def _is_sound(library: Path) -> bool:
    checksum = library.with_suffix(".sha256")
    return library.is_file() and checksum.is_file() and checksum.read_bytes() == _digest(library)


def _digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).hexdigest().encode()
