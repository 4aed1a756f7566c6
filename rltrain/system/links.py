"""Keeping writes inside a directory that someone else may have prepared."""

import shutil
import stat
from collections.abc import Iterable
from pathlib import Path

from rltrain.errors import UsageError


def refuse_links(paths: Iterable[Path]) -> None:
    """Each must be a plain file, a plain directory, or nothing."""
    for path in paths:
        try:
            mode = path.lstat().st_mode
        except (FileNotFoundError, NotADirectoryError):
            continue
        if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
            kind = "a link" if stat.S_ISLNK(mode) else "a special file"
            raise UsageError(
                f"{path} is {kind}, so writing to it could change something elsewhere. Delete it, or put a copy of "
                "what it stands for in its place."
            )


def detach(path: Path) -> None:
    """Before a file is changed in place, give it contents of its own if it has another name, as in a backup."""
    if path.is_file() and path.stat().st_nlink > 1:
        copy = path.with_name(f".partial-{path.name}")
        copy.unlink(missing_ok=True)
        shutil.copyfile(path, copy).replace(path)
