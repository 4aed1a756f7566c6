"""Paths as users type them."""

from collections.abc import Collection
from os import PathLike
from pathlib import Path

from rltrain.errors import UsageError


def absolute(path: str | PathLike[str]) -> Path:
    try:
        return Path(path).expanduser().resolve()
    except RuntimeError:  # A name that begins with a tilde but is no user's.
        return Path(path).resolve()


def shortened(path: Path) -> str:
    """From the working directory, if it is under that."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def check_output(path: Path, suffixes: Collection[str]) -> None:
    if path.suffix.lower() not in suffixes or path.is_dir():
        raise UsageError(f"Cannot write {path}: give a file name that ends in {' or '.join(suffixes)}.")
    if not path.parent.is_dir():
        raise UsageError(f"Cannot write {path}: make the directory {path.parent} first.")
