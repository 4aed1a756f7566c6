"""The on-disk cache of compiled libraries, shared by all of a user's runs."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from rltrain.system.locks import locked


@contextmanager
def directory() -> Iterator[Path]:
    """Where there is no home to write to, a temporary one, so that each run compiles for itself."""
    folder = None
    with suppress(OSError, RuntimeError):
        if chosen := os.environ.get("RLTRAIN_CACHE_DIR"):
            folder = Path(chosen).expanduser().absolute()
        else:
            folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rltrain"
        folder.mkdir(parents=True, exist_ok=True)
    if folder is not None and os.access(folder, os.W_OK | os.X_OK):
        yield folder
    else:
        with tempfile.TemporaryDirectory(prefix="rltrain-cache-", ignore_cleanup_errors=True) as scratch:
            yield Path(scratch)


@contextmanager
def entries(keys: Sequence[str], build: Callable[[dict[str, Path]], None]) -> Iterator[list[Path]]:
    """The library for each key. `build` writes those that are missing or damaged; parallel jobs wait for one build."""
    with directory() as folder, ExitStack() as locks:
        for key in sorted(set(keys)):  # In one order, so that no two jobs wait for each other.
            locks.enter_context(locked(folder / f"{key}.lock"))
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
