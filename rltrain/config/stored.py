"""The config.yaml of a run or a snapshot: its settings, and the command that chose them."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from rltrain.config import trees, yaml_files
from rltrain.config.overrides import COMMAND_KEY, INVOCATION
from rltrain.config.signatures import GROUPS
from rltrain.config.trees import ABSENT, Config
from rltrain.errors import UsageError
from rltrain.runs import upgrade

Changes = dict[str, tuple[Any, Any]]
"""The old and the new value of each dotted key that differs."""

MOST_SHOWN = 12


class Stored(NamedTuple):
    config: Config
    command: list[str] | None  # None if it has no record, as a fork has none.

    def text(self) -> str:
        return yaml_files.dump(self.config if self.command is None else self.config | {COMMAND_KEY: self.command})


def parse(text: str, path: Path) -> Stored:
    return _split(yaml_files.parse(text, path), path)


def read(path: Path) -> Stored:
    return parse(yaml_files.read_text(path), path)


def read_one_of_many(path: Path) -> Stored:
    """Quickly, and only to look at."""
    return _split(yaml_files.parse(yaml_files.read_text(path), path, quickly=True), path)


def _split(config: Config, path: Path) -> Stored:
    command = config.pop(COMMAND_KEY, None)
    if not all(isinstance(config.get(key), dict) for key in (*GROUPS, "choices")):
        raise UsageError(f"{path} is not the whole config of a run.")
    return Stored(upgrade.config(config), [str(word) for word in command] if isinstance(command, list) else None)


def changes(old: Config, new: Config, within: Iterable[str] | None = None) -> Changes:
    """All that differ in what the run is, or only those `within` some keys."""
    found = {key: pair for key, pair in trees.differences(old, new).items() if not trees.within(key, *INVOCATION)}
    return found if within is None else {key: pair for key, pair in found.items() if trees.within(key, *within)}


def show(changed: Changes) -> list[str]:
    return [f"{key}: {show_value(old)} -> {show_value(new)}" for key, (old, new) in changed.items()]


def show_value(value: Any) -> str:
    return "(not set)" if value is ABSENT else yaml_files.dump_inline(value)


def indented(lines: list[str]) -> str:
    """The first few, each on a new line."""
    if len(lines) > MOST_SHOWN:
        lines = [*lines[:MOST_SHOWN], f"and {len(lines) - MOST_SHOWN} more"]
    return "".join(f"\n  {line}" for line in lines)
