"""The YAML files of the config groups: which there are, and what Hydra makes of a choice of them."""

import copy
from pathlib import Path
from typing import Any

from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.defaults_list import create_defaults_list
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
        return copy.deepcopy(self._composed(choices)["config"])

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
        return self._composed(choices)["packages"]

    def read(self, path: str) -> Config:
        if (key := ("file", path)) not in self._loaded:
            result: Any = self._files.load_config(path)
            self._loaded[key] = OmegaConf.to_container(result.config)  # type: ignore[assignment]
        return copy.deepcopy(self._loaded[key])

    def _composed(self, choices: dict[str, str]) -> Config:
        key = (self.config_name, *choices.values())
        if key not in self._loaded:
            with readable_errors():
                self._loaded[key] = self._compose(list(choices.values()))
        return self._loaded[key]

    def _compose(self, words: list[str]) -> Config:
        """As `load_configuration` does, but without Hydra's own settings, which would take most of the time."""
        parsed, files = self.loader._parse_overrides_and_create_caching_repo(self.config_name, words)
        self.loader.validate_sweep_overrides_legal(parsed, RunMode.RUN, from_shell=True)
        may_name_hydra = self.config_dir is not None or any("hydra" in word for word in words)
        found = create_defaults_list(files, self.config_name, parsed, prepend_hydra=may_name_hydra, skip_missing=False)
        entries = [entry for entry in found.defaults if not trees.within(entry.package or "", "hydra")]
        config: Any = OmegaConf.to_container(self.loader._compose_config_from_defaults_list(entries, files))
        config.pop("hydra", None)
        used = {group: name for group, name in found.overrides.known_choices.items() if not group.startswith("hydra")}
        config["choices"] = config.get("choices") or {
            group: RENAMED.get(name, name) for group, name in sorted(used.items()) if name is not None
        }
        return {"config": config, "packages": {str(entry.config_path): entry.package or "" for entry in entries}}
