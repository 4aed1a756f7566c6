"""Finding run directories, and what sets their settings apart."""

import functools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from rltrain.config import trees, yaml_files
from rltrain.config.declarations import Declarations
from rltrain.config.overrides import INVOCATION
from rltrain.config.trees import ABSENT, Config
from rltrain.errors import UsageError
from rltrain.marks import Incidental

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


def labels(all_settings: Sequence[Config], first: Sequence[str]) -> list[list[str]]:
    """For each, a word for the `first` keys, then each choice and each value that differs among those alike so far.

    A choice of file brings many values with it, which would otherwise all be listed.
    """
    named = [list(first) for _ in all_settings]
    for choices in (True, False):
        alike: dict[str, list[int]] = {}
        for index, (own, keys) in enumerate(zip(all_settings, named, strict=True)):
            alike.setdefault(repr([(key, own.get(key)) for key in keys]), []).append(index)
        for indices in alike.values():
            one = all_settings[indices[0]]
            others = [all_settings[index] for index in indices if all_settings[index] != one]
            varying = {key for other in others for key in one | other if other.get(key, ABSENT) != one.get(key, ABSENT)}
            varying = {key for key in varying if trees.within(key, "choices", "preset") == choices}
            for index in indices:
                named[index] += [key for key in all_settings[index] if key in varying]
    return [
        [_word(key, own.get(key)) for key in keys if own.get(key) != {}]
        for own, keys in zip(all_settings, named, strict=True)
    ]


def _word(key: str, value: object) -> str:
    return f"{key.removeprefix('choices.')}={value if type(value) in (str, int) else yaml_files.dump_inline(value)}"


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
