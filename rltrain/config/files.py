"""The YAML files of the config groups: which there are, and what Hydra makes of a choice of them."""

import copy
from pathlib import Path
from typing import Any

from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra.core.object_type import ObjectType
from hydra.types import RunMode
from omegaconf import OmegaConf

from rltrain.config import overrides, trees
from rltrain.config.resolving import readable_errors
from rltrain.config.sources import RENAMED, search_path
from rltrain.config.trees import Config

_BUILT_IN: dict[tuple[str, ...], Config] = {}  # Hydra takes 0.2 s to compose, which adds up over a sweep's jobs.


class ConfigFiles:
    """It keeps clear of Hydra's global state, so it also works inside a sweep or a user's own Hydra program."""

    def __init__(self, config_dir: Path | None = None, config_name: str = "config") -> None:
        if version.getbase() is None or not version.base_at_least("1.2"):
            version.setbase("1.3")
        self.config_dir = config_dir and config_dir.absolute()
        self.config_name = config_name.removesuffix(".yaml")
        self.loader = ConfigLoaderImpl(search_path(config_dir))
        self._files = self.loader.repository
        self._loaded = _BUILT_IN if config_dir is None else {}

    def is_group(self, name: str) -> bool:
        return self._files.group_exists(name)

    def options(self, group: str) -> list[str]:
        return self._files.get_group_options(group)

    def exists(self, path: str) -> bool:
        return self._files.config_exists(path)

    def is_users(self, path: str) -> bool:
        return self.config_dir is not None and (self.config_dir / f"{path}.yaml").is_file()

    def load(self, choices: dict[str, str]) -> Config:
        """The groups' files alone. `choices` has a word for each group that is not at its default."""
        key = (self.config_name, *choices.values())
        if key not in self._loaded:
            with readable_errors():
                self._loaded[key] = self._load_files(list(choices.values()))
        return copy.deepcopy(self._loaded[key])

    def keys_in(self, path: str, package: str = "") -> list[str]:
        """The keys that one file sets."""
        keys = [key for key, _ in trees.leaves(self.read(path), package)]
        ignored = ("defaults", "preset", overrides.COMMAND_KEY, *overrides.INVOCATION)
        return [key for key in keys if not trees.within(key, *ignored)]

    def keys_in_user_files(self, choices: dict[str, str]) -> list[str]:
        """The keys that files in the config directory set, apart from presets."""
        if self.config_dir is None:
            return []
        packages = self.packages(choices)
        return [key for path in filter(self.is_users, packages) for key in self.keys_in(path, packages[path])]

    def presets(self) -> list[str]:
        agents = self._files.get_group_options("preset", ObjectType.GROUP)
        return [f"{agent}/{name}" for agent in agents for name in self.options(f"preset/{agent}")]

    def packages(self, choices: dict[str, str]) -> dict[str, str]:
        """Each file that these choices load, and the key under which its contents go."""
        key = ("packages of", self.config_name, *choices.values())
        if key not in self._loaded:
            found = self.loader.compute_defaults_list(self.config_name, list(choices.values()), RunMode.RUN).defaults
            self._loaded[key] = {
                str(entry.config_path): entry.package or ""
                for entry in found
                if not entry.package or not trees.within(entry.package, "hydra")
            }
        return self._loaded[key]

    def read(self, path: str) -> Config:
        if (key := ("file", path)) not in self._loaded:
            result: Any = self._files.load_config(path)
            self._loaded[key] = OmegaConf.to_container(result.config)  # type: ignore[assignment]
        return copy.deepcopy(self._loaded[key])

    def _load_files(self, words: list[str]) -> Config:
        loaded = self.loader.load_configuration(self.config_name, words, RunMode.RUN)
        used = {group: name for group, name in loaded.hydra.runtime.choices.items() if not group.startswith("hydra")}
        config: Any = OmegaConf.to_container(OmegaConf.masked_copy(loaded, [k for k in loaded if k != "hydra"]))  # type: ignore[misc]
        config["choices"] = config.get("choices") or {
            group: RENAMED.get(name, name) for group, name in sorted(used.items()) if name is not None
        }
        return config
