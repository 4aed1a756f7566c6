"""Composing a config: the groups' files, then the preset, then the command line."""

import contextlib
import copy
import logging
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra.core.object_type import ObjectType
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rltrain.config import overrides, trees
from rltrain.config.declarations import Declarations
from rltrain.config.overrides import Overrides
from rltrain.config.sources import RENAMED, family, search_path
from rltrain.config.trees import ABSENT, Config
from rltrain.errors import UsageError, did_you_mean

logger = logging.getLogger(__name__)

GROUPS = ("agent", "buffer", "network", "env", "trainer")
NAME_FLAG = "--config-name="
_BUILT_IN: dict[tuple[str, ...], Config] = {}  # Hydra takes 0.2 s to compose, which adds up over a sweep's jobs.


class Composer:
    """It keeps clear of Hydra's global state, so it also works inside a sweep or a user's own Hydra program."""

    def __init__(self, config_dir: Path | None = None, config_name: str = "config") -> None:
        if version.getbase() is None or not version.base_at_least("1.2"):
            version.setbase("1.3")
        self.config_dir = config_dir and config_dir.absolute()
        self.config_name = config_name.removesuffix(".yaml")
        self.loader = ConfigLoaderImpl(search_path(config_dir))
        self._files = self.loader.repository
        self._loaded = _BUILT_IN if config_dir is None else {}

    def flags(self) -> list[str]:
        """What gives another process the same files."""
        return [NAME_FLAG + self.config_name, *([f"--config-dir={self.config_dir}"] if self.config_dir else [])]

    def is_group(self, name: str) -> bool:
        return self._files.group_exists(name)

    def options(self, group: str) -> list[str]:
        return self._files.get_group_options(group)

    def parse(self, words: Sequence[str]) -> Overrides:
        return overrides.parse(words, self.is_group)

    def record(self, given: Overrides) -> list[str]:
        """What a run keeps of its command."""
        return given.words if self.config_name == "config" else [NAME_FLAG + self.config_name, *given.words]

    def parse_record(self, words: Sequence[str]) -> tuple[str, Overrides]:
        """The config name and the overrides of a recorded command. A record can grant no trust."""
        names = [word.removeprefix(NAME_FLAG) for word in words if word.startswith(NAME_FLAG)]
        given = self.parse([word for word in words if not word.startswith(NAME_FLAG)])
        return names[0] if names else "config", self.parse(given.words)

    def compose(self, given: Overrides) -> Config:
        """Plain data, with its interpolations still in it."""
        return self.with_values(self.read_files(given), given)

    def read_files(self, given: Overrides) -> Config:
        """The groups' files and the preset, without the command line's values."""
        choices = {group: word for group, word in given.choices.items() if group != "preset"}
        for group in choices:
            self._check_choice(group, given)
        with readable_errors():
            config = self.load(choices)
            if "choices" in self._read(self.config_name):  # As a run or a study wrote it, with its preset's values.
                config |= dict.fromkeys(overrides.PATH_KEYS) | {"preset": "none"}
                config.pop(overrides.COMMAND_KEY, None)
            name = self._preset_name(config, given)
            if name != "none":
                config = self._with_preset(name, self._read(f"preset/{name}"), config, choices)
        return config | {"preset": name}

    def with_values(self, files: Config, given: Overrides) -> Config:
        config = copy.deepcopy(files)
        keys = [override.key_or_group for override in given.values if not override.is_add()]
        if any(trees.get(config, key) is ABSENT and not trees.within(key, *overrides.OPEN_KEYS) for key in keys):
            config = Declarations(given.drafted(config)).complete(config)  # The files may be older than the key.
        given.apply(config)
        if (env_id := trees.get(config, "env.id")) in list(RENAMED):
            logger.info("Gymnasium has retired %s, so this runs %s.", env_id, RENAMED[env_id])
            config["env"]["id"] = RENAMED[env_id]
        return config

    def load(self, choices: dict[str, str]) -> Config:
        """The groups' files alone. `choices` has a word for each group that is not at its default."""
        key = (self.config_name, *choices.values())
        if key not in self._loaded:
            with readable_errors():
                self._loaded[key] = self._load_files(list(choices.values()))
        return copy.deepcopy(self._loaded[key])

    def keys_in(self, path: str, package: str = "") -> list[str]:
        """The keys that one file sets."""
        keys = [key for key, _ in trees.leaves(self._read(path), package)]
        ignored = ("defaults", "preset", overrides.COMMAND_KEY, *overrides.INVOCATION)
        return [key for key in keys if not trees.within(key, *ignored)]

    def keys_in_user_files(self, choices: dict[str, str]) -> list[str]:
        """The keys that files in the config directory set, presets apart."""
        if self.config_dir is None:
            return []
        packages = self._file_packages(choices)
        own = [path for path in packages if (self.config_dir / f"{path}.yaml").is_file()]
        return [key for path in own for key in self.keys_in(path, packages[path])]

    def presets(self) -> list[str]:
        agents = self._files.get_group_options("preset", ObjectType.GROUP)
        return [f"{agent}/{name}" for agent in agents for name in self.options(f"preset/{agent}")]

    def _check_choice(self, group: str, given: Overrides) -> None:
        name = given.choice(group)
        options = self.options(group)
        if group == "env" and name not in (None, "", "null"):
            return
        if name not in options and not given.choices[group].startswith("~"):
            hint = did_you_mean(str(name), options)
            raise UsageError(f"There is no {group}={name}.{hint} The choices are {', '.join(options)}.")

    def _load_files(self, words: list[str]) -> Config:
        loaded = self.loader.load_configuration(self.config_name, words, RunMode.RUN)
        used = {group: name for group, name in loaded.hydra.runtime.choices.items() if not group.startswith("hydra")}
        config: Any = OmegaConf.to_container(OmegaConf.masked_copy(loaded, [k for k in loaded if k != "hydra"]))  # type: ignore[misc]
        config["choices"] = config.get("choices") or {
            group: RENAMED.get(name, name) for group, name in sorted(used.items()) if name is not None
        }
        return config

    def _preset_name(self, config: Config, given: Overrides) -> str:
        name = given.choice("preset") or config["preset"]
        if name == "auto":
            trial = copy.deepcopy(config)
            Overrides(values=[o for o in given.values if o.key_or_group in ("env", "env.id")]).apply(trial)
            env_id = str(trees.get(trial, "env.id"))
            used = config["choices"]
            own_file = [used["env"]] if env_id == trees.get(config, "env.id") else []
            names = [
                f"{used['agent']}/{env}" for env in (*own_file, RENAMED.get(env_id, env_id), family(env_id)) if env
            ]
            return next((name for name in names if self._files.config_exists(f"preset/{name}")), "none")
        if name != "none" and not self._files.config_exists(f"preset/{name}"):
            hint = did_you_mean(str(name), ["auto", "none", *self.presets()])
            raise UsageError(f"There is no preset={name}.{hint} Use auto, none, or AGENT/ENV.")
        return name

    def _with_preset(self, name: str, preset: Config, config: Config, choices: dict[str, str]) -> Config:
        """A preset gives way to every file that the command line chose, beyond the agent's and a bare env id's."""
        own = {group: f"{group}={option}" for group, option in preset.pop("choices", {}).items()}
        base = own | {group: word for group, word in choices.items() if group == "agent"}
        config = self.load(own | choices) if own else config
        baseline = self._file_packages(base)
        chosen = [
            key
            for path, package in self._file_packages(own | choices).items()
            if path not in baseline
            for key, _ in trees.leaves(self._read(path), package)
        ]
        for key, value in trees.leaves(preset):
            if trees.get(config, key) is ABSENT and not trees.within(key, *overrides.OPEN_KEYS):
                if trees.get(self.load(base), key) is ABSENT:  # Not a key of a part that was swapped out.
                    raise UsageError(
                        f"The preset {name} sets {key}, which is no setting.{overrides.suggest_key(config, key)}"
                    )
            elif not trees.within(key, *chosen):
                trees.put(config, key, value)
        return config

    def _file_packages(self, choices: dict[str, str]) -> dict[str, str]:
        found = self.loader.compute_defaults_list(self.config_name, list(choices.values()), RunMode.RUN).defaults
        return {
            str(entry.config_path): entry.package or ""
            for entry in found
            if not entry.package or not trees.within(entry.package, "hydra")
        }

    def _read(self, path: str) -> Config:
        result: Any = self._files.load_config(path)
        return OmegaConf.to_container(result.config)  # type: ignore[return-value]


def resolve(config: Config) -> Config:
    """Fill in the interpolations. The paths to resume and start from stay as they were typed."""
    kept = {key: config.get(key) for key in ("resume", "init_from")}
    with readable_errors():
        resolved: Any = OmegaConf.to_container(
            OmegaConf.create(config | dict.fromkeys(kept)), resolve=True, throw_on_missing=True
        )
    return resolved | kept


@contextlib.contextmanager
def readable_errors() -> Iterator[None]:
    """Hydra's and OmegaConf's errors, as one line."""
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            yield
    except OmegaConfBaseException as error:
        raise UsageError(f"{error.full_key or 'The config'}: {str(error).splitlines()[0]}") from error
    except HydraException as error:
        raise UsageError(" ".join(str(error).partition("Config search path")[0].split())) from error
