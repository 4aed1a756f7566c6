"""The command of a sweep, kept in its directory so that `resume=` can repeat it."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from rltrain.archives import write_atomically
from rltrain.config import overrides, trees, trust
from rltrain.config.compose import Composer
from rltrain.errors import UsageError
from rltrain.sweeps.grid import DIRECTORY_KEYS, SweepLine

NAME = "sweep.json"
FORMAT = 1
# The other launchers read pickles from the sweep's directory, or start servers.
HARMLESS_HYDRA_WORD = re.compile(
    r"hydra/launcher=(basic|joblib)|(hydra/sweeper|hydra\.launcher\.n_jobs|hydra\.sweeper\.[a-z]\w*)=\w+"
)


def grants_trust(word: str) -> bool:
    """Only the command being typed may."""
    return word.partition("=")[0].lstrip("+~").strip() == "trust_code"


def exists(directory: Path) -> bool:
    return (directory / NAME).exists()


def write(directory: Path, composer: Composer, words: Sequence[str]) -> None:
    content = {
        "format": FORMAT,
        "words": [word for word in words if word.partition("=")[0] not in DIRECTORY_KEYS and not grants_trust(word)],
        "config_dir": composer.config_dir and str(composer.config_dir),
        "config_name": composer.config_name,
    }
    write_atomically(directory / NAME, json.dumps(content, indent=1).encode())


def read(directory: Path) -> tuple[Composer, list[str]]:
    try:
        content = json.loads((directory / NAME).read_bytes())
        if content["format"] > FORMAT:
            raise UsageError(f"{directory} is from a newer rltrain. Upgrade rltrain.")
        config_dir = content["config_dir"] and Path(content["config_dir"])
        words = [word for word in map(str, content["words"]) if not grants_trust(word)]
        return Composer(config_dir, str(content["config_name"])), words
    except (json.JSONDecodeError, UnicodeError, KeyError, TypeError, RecursionError) as error:
        raise UsageError(f"{directory / NAME} is damaged. Run the sweep's first command again.") from error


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
            name = "id" if override.key_or_group == "env" else override.key_or_group.rpartition(".")[2]
            found += trust.foreign_code({"setting": {name: override.value()}})
    return found


def _may_name_a_file(word: str, composer: Composer) -> bool:
    """Hydra joins a group and its choice into a path, which can lead out of the built-in files."""
    key, _, text = overrides.as_choice(word, composer.is_group).partition("=")
    key = key.lstrip("+~")
    if not re.fullmatch(r"\w+([./]\w+)*", key) or trees.within(key, "defaults", "choices", "hydra", "trust_code"):
        return True
    is_choice = composer.is_group(key) and not isinstance(overrides.parse_word(word).value(), dict)
    return is_choice and not re.fullmatch(r"(\w[\w.:-]*(/\w[\w.:-]*)*)?", overrides.unquote(text))
