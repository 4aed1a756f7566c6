"""Finding run directories, and what sets their settings apart."""

import functools
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from rltrain.config import trees, yaml_files
from rltrain.config.declarations import Declarations
from rltrain.config.overrides import INVOCATION
from rltrain.config.trees import ABSENT, Config
from rltrain.errors import UsageError
from rltrain.marks import Incidental
from rltrain.system.paths import shortened

MOST_UNTYPED = 2
LONGEST_VALUE = 48
TORCHLESS_PARTS = {"env": "rltrain.envs.EnvFactory", "trainer": "rltrain.training.Settings"}


def run_directories(directories: Sequence[Path]) -> list[Path]:
    for directory in directories:
        if not directory.is_dir():
            raise UsageError(f"{directory} is not a directory. Give runs, sweeps, or folders that hold them.")
    return list(dict.fromkeys(path for directory in directories for path in _find(directory)))


def settings_of(config: Config, kept: Sequence[str] = ()) -> Config:
    """By dotted key, those that can affect what is learned, and any within the `kept` keys."""
    found = {key: value for key, value in trees.leaves(config) if _matters(key) or (kept and trees.within(key, *kept))}
    if found.get("trainer.schedule_steps") == found.get("trainer.total_steps"):  # It was only filled in.
        found["trainer.schedule_steps"] = None
    if config["candidates"]:  # Their settings follow from the others, but for a change of the presets.
        found["candidates"] = list(config["candidates"])
    return found


def typed_keys(command: Sequence[str] | None) -> list[str] | None:
    """None if there is no record of what was typed."""
    return (
        None if command is None else ["seed", *(re.sub(r"^[+~]+|=.*", "", word, flags=re.DOTALL) for word in command)]
    )


def name_of(paths: Sequence[Path]) -> str:
    """What the user has called these runs, less any seed. A name that rltrain made up only repeats the settings."""
    names = [path.name for path in paths]
    if any("=" in name or re.match(r"\d{4}-\d\d-\d\d_", name) for name in names):
        return ""
    stems = {re.sub(r"([\W_]*seed|[\W_]+s)?[\W_]*\d+$", "", name) for name in names}
    return names[0] if len(names) == 1 else stems.pop() if len(stems) == 1 else ""


def labels(
    all_settings: Sequence[Config], first: Sequence[str], typed: Sequence[Sequence[str] | None] | None = None
) -> list[list[str]]:
    """For each, a word for the `first` keys, then for each choice and each value that differs among those alike so far.

    Of those, it keeps what was `typed`. Only where that leaves two alike does it add a few others.
    """
    named = [list(first) for _ in all_settings]
    for choices in (True, False):
        for indices in _alike(all_settings, named):
            varying = _varying([all_settings[index] for index in indices])
            for index in indices:
                own = [key for key in all_settings[index] if key in varying and _is_choice(key) == choices]
                words = typed[index] if typed else None
                named[index] += own if words is None else [key for key in own if _was_typed(key, words)]
    for indices in _alike(all_settings, named) if typed else ():
        varying = _varying([all_settings[index] for index in indices])
        for index in indices:
            named[index] += sorted(varying & all_settings[index].keys(), key=_prominence)[:MOST_UNTYPED]
    return [
        [_word(key, own.get(key)) for key in keys if own.get(key) != {}]
        for own, keys in zip(all_settings, named, strict=True)
    ]


def _alike(all_settings: Sequence[Config], named: Sequence[Sequence[str]]) -> list[list[int]]:
    alike: dict[str, list[int]] = {}
    for index, (own, keys) in enumerate(zip(all_settings, named, strict=True)):
        alike.setdefault(repr([(key, own.get(key)) for key in keys]), []).append(index)
    return list(alike.values())


def _varying(all_settings: Sequence[Config]) -> set[str]:
    one = all_settings[0]
    others = [own for own in all_settings if own != one]
    return {key for other in others for key in one | other if other.get(key, ABSENT) != one.get(key, ABSENT)}


def _is_choice(key: str) -> bool:
    """A choice of file brings many values with it, which would otherwise all be listed."""
    return trees.within(key, "choices", "preset")


def _was_typed(key: str, words: Sequence[str]) -> bool:
    if _is_choice(key):
        return key.removeprefix("choices.") in [word.replace(".", "/") for word in words]
    return trees.within(key, *(word for word in words if "." in word or word == key))


def _prominence(key: str) -> tuple[bool, str]:
    return not _is_choice(key), key


def _word(key: str, value: object) -> str:
    value = shortened(Path(value)) if key == "data.path" and isinstance(value, str) else value
    text = str(value) if type(value) in (str, int) else yaml_files.dump_inline(value)
    return f"{key.removeprefix('choices.')}={text if len(text) <= LONGEST_VALUE else '…' + text[1 - LONGEST_VALUE :]}"


@functools.cache
def _matters(key: str) -> bool:
    return not trees.within(key, "candidates", *INVOCATION, *_incidental_keys())


@functools.cache
def _incidental_keys() -> list[str]:
    return Declarations({key: {"_target_": target} for key, target in TORCHLESS_PARTS.items()}).keys(Incidental)


def _find(directory: Path) -> Iterator[Path]:
    for folder, subfolders, files in os.walk(directory):
        subfolders.sort()
        if "summary.json" in files or ("snapshots" in subfolders and "config.yaml" in files):
            subfolders.clear()
            yield Path(folder)
