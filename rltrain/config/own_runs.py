"""The user's memory of the runs and sweeps that they started, which therefore need no permission to run their code.

It is kept outside those directories. It holds for one place, one config, and the files that the config's modules were
found in. So a directory that was copied in or edited, or a module that now comes from elsewhere, still needs trust.
"""

import contextlib
import hashlib
import importlib.machinery
import importlib.util
import json
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import platformdirs

from rltrain.archives import write_atomically
from rltrain.config.overrides import INVOCATION


def remember(directory: Path, content: dict[str, Any], names: Collection[str]) -> None:
    """`names` are those of the code that `content` would run. With nowhere to write, nothing is remembered."""
    origins = {name: _origin(name) for name in names}
    if origins and not any(Path(place).is_relative_to(directory) for found in origins.values() for place in found):
        with contextlib.suppress(OSError, RuntimeError):
            entry = _entry(directory, content)
            entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_atomically(entry, json.dumps({"directory": str(directory), "origins": origins}).encode())


def knows(path: Path, content: dict[str, Any], names: Collection[str]) -> bool:
    """`path` is the directory, or its `best/` or one of its snapshots."""
    for directory in (path, *path.parents[:2]):
        with contextlib.suppress(OSError, RuntimeError, ValueError, KeyError):
            origins = json.loads(_entry(directory, content).read_bytes())["origins"]
            return all(origins[name] == _origin(name) for name in names)
    return False


def _entry(directory: Path, content: dict[str, Any]) -> Path:
    settings = {key: value for key, value in content.items() if key not in INVOCATION}
    name = hashlib.sha256(ascii((str(directory), settings)).encode()).hexdigest()
    return platformdirs.user_state_path("rltrain") / "own-runs" / name


def _origin(name: str) -> list[str]:
    """Where the package that `name` begins with would be imported from. This imports nothing."""
    package = re.split(r"[.:]", name)[0]
    if not package.isidentifier() or package == "__main__":
        return []
    try:
        spec = importlib.util.find_spec(package) or importlib.machinery.PathFinder.find_spec(package, [str(Path.cwd())])
    except ValueError:  # A module that was made by hand.
        return []
    places = [] if spec is None else [spec.origin] if spec.origin else spec.submodule_search_locations or []
    return [str(Path(place).resolve()) for place in places]
