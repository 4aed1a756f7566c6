"""The command of a sweep, kept in its directory so that `resume=` can repeat it."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from rltrain.archives import write_atomically
from rltrain.config import overrides, own_runs, trees, trust
from rltrain.config.compose import Composer
from rltrain.config.trees import Config
from rltrain.errors import UsageError
from rltrain.runs import upgrade
from rltrain.sweeps.grid import DIRECTORY_KEYS, SweepLine

NAME = "sweep.json"
FORMAT = 2
# The other launchers read pickles from the sweep's directory, or start servers.
HARMLESS_HYDRA_WORD = re.compile(
    r"hydra/launcher=(basic|joblib)|(hydra/sweeper|hydra\.launcher\.n_jobs|hydra\.sweeper\.[a-z]\w*)=\w+"
)


def grants_trust(word: str) -> bool:
    """Only the command being typed may."""
    return word.partition("=")[0].lstrip("+~").strip() == "trust_code"


def exists(directory: Path) -> bool:
    return (directory / NAME).exists()


class StoredSweep(NamedTuple):
    composer: Composer
    words: list[str]
    identity: Config  # What the user's memory of their own sweeps knows it by.


def write(directory: Path, composer: Composer, words: Sequence[str]) -> None:
    words = [word for word in words if word.partition("=")[0] not in DIRECTORY_KEYS and not grants_trust(word)]
    folder = composer.config_dir and str(composer.config_dir)
    content = {"format": FORMAT, "words": words, "config_dir": folder, "config_name": composer.config_name}
    write_atomically(directory / NAME, json.dumps(content, indent=1).encode())
    if not any(place.is_relative_to(directory) for place in (Path.cwd(), composer.config_dir or Path.cwd())):
        own_runs.remember(directory, _identity(content), foreign_code(composer, SweepLine.parse(words)))


def read(directory: Path) -> StoredSweep:
    try:
        stored = json.loads((directory / NAME).read_bytes())
        if stored["format"] > FORMAT:
            raise UsageError(f"{directory} is from a newer rltrain. Upgrade rltrain.")
        content = upgrade.sweep(stored, directory)
        config_dir = content["config_dir"] and Path(content["config_dir"])
        words = [word for word in map(str, content["words"]) if not grants_trust(word)]
        return StoredSweep(Composer(config_dir, str(content["config_name"])), words, _identity(stored))
    except (json.JSONDecodeError, UnicodeError, KeyError, TypeError, RecursionError) as error:
        raise UsageError(f"{directory / NAME} is damaged. Run the sweep's first command again.") from error


def _identity(content: Config) -> Config:
    """Its config files may name any module of the working directory."""
    return content | {"working_directory": str(Path.cwd())}


def foreign_code(composer: Composer, line: SweepLine) -> list[str]:
    """A launcher's settings can hold shell commands, and a config directory anything, so those need trust too."""
    found = [f"the files in {composer.config_dir}"] if composer.config_dir else []
    found += [f"the config {composer.config_name}"] if composer.config_name != "config" else []
    found += [word for word in line.hydra if not HARMLESS_HYDRA_WORD.fullmatch(word)]
    if found:
        return found
    swept = [word for key, o in line.swept.items() if not o.is_interval_sweep() for word in line.choices(key, composer)]
    for word in (*line.fixed, *swept):
        key, _, text = word.partition("=")
        if key.lstrip("+") in overrides.PATH_KEYS:
            found += trust.foreign_code({"path": text})
        elif _may_name_a_file(word, composer):
            found.append(word)
        else:
            override = overrides.parse_word(word)
            is_id = override.key_or_group == "env" and not isinstance(override.value(), dict)
            setting: Config = {}
            trees.put(setting, "env.id" if is_id else override.key_or_group, override.value())
            found += trust.foreign_code(setting)
    return found


def _may_name_a_file(word: str, composer: Composer) -> bool:
    """Hydra joins a group and its choice into a path, which can lead out of the built-in files."""
    key, _, text = overrides.as_choice(word, composer.is_group).partition("=")
    key = key.lstrip("+~")
    if not re.fullmatch(r"\w+([./]\w+)*", key) or trees.within(key, "defaults", "choices", "hydra", "trust_code"):
        return True
    is_choice = composer.is_group(key) and not isinstance(overrides.parse_word(word).value(), dict)
    return is_choice and not re.fullmatch(r"(\w[\w.:-]*(/\w[\w.:-]*)*)?", overrides.unquote(text))
