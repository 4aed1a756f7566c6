"""Where Hydra finds config files: the user's directory, the package, and then any env id with no file."""

import re
from pathlib import Path
from typing import Any

from hydra._internal.config_search_path_impl import ConfigSearchPathImpl
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.plugins import Plugins
from hydra.plugins.config_source import ConfigResult, ConfigSource
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rltrain.config import yaml_files
from rltrain.errors import UsageError

RENAMED = {"LunarLander-v2": "LunarLander-v3", "LunarLanderContinuous-v2": "LunarLanderContinuous-v3"}
"""Retired ids whose successors are close enough to run in their place."""
ATARI_ID = r"ALE/|\w+NoFrameskip-v"


def family(env_id: str) -> str | None:
    """The name under preset/AGENT/ that serves a whole suite of games."""
    name = env_id.rpartition(":")[2]
    if re.match(ATARI_ID, name):
        return "atari"
    if re.search(r"-v[04]$", name) or env_id.startswith(
        "envpool:"
    ):  # Only the registry can tell Breakout-v4 from Hopper-v4.
        from rltrain.envs.making.registry import is_atari

        return "atari" if is_atari(env_id) else None
    return "minatar" if name.startswith("MinAtar/") else None


def search_path(config_dir: Path | None) -> ConfigSearchPathImpl:
    for source in (UserFiles, EnvIds):
        Plugins.instance().register(source)
    path: Any = create_config_search_path("pkg://rltrain.conf")
    if config_dir is not None:
        if not config_dir.is_dir():
            raise UsageError(f"--config-dir {config_dir} is not a directory.")
        path.prepend("user", f"{UserFiles.scheme()}://{config_dir.absolute()}", SearchPathQuery(provider="main"))
    path.prepend("env-ids", f"{EnvIds.scheme()}://", SearchPathQuery(provider="schema"))
    return path


class UserFiles(FileConfigSource):
    """Hydra's file source, reading through `yaml_files`."""

    @staticmethod
    def scheme() -> str:
        return "rltrain-file"

    def load_config(self, config_path: str) -> ConfigResult:
        path = Path(self.path, self._normalize_file_name(config_path))
        text = yaml_files.read_text(path)
        yaml_files.refuse_no_break_spaces(text, path)
        try:
            config = OmegaConf.create(yaml_files.parse(text, path))
        except OmegaConfBaseException as error:
            raise UsageError(f"{path}, key {error.full_key}: {str(error).splitlines()[0]}") from error
        header = self._get_header_dict(re.sub(r"(?m)^---[ \t]*$", "", text))  # Hydra would stop looking at this line.
        return ConfigResult(self.provider, self.full_path(), config, header)


class EnvIds(ConfigSource):
    """Answers for `env/ANYTHING` with the default env settings and that id. It comes last, so a real file wins."""

    def __init__(self, provider: str, path: str) -> None:
        super().__init__(provider=provider, path=path)

    @staticmethod
    def scheme() -> str:
        return "rltrain-env"

    def load_config(self, config_path: str) -> ConfigResult:
        env_id = config_path.removeprefix("env/").removesuffix(".yaml")
        base = "atari" if re.match(ATARI_ID, env_id) else "default"
        config = {"defaults": [f"/env/{base}@_here_", "_self_"], "id": env_id}
        return ConfigResult(self.provider, self.full_path(), OmegaConf.create(config), {"package": "env"})

    def available(self) -> bool:
        return True

    def is_group(self, config_path: str) -> bool:
        return False

    def is_config(self, config_path: str) -> bool:
        return config_path.startswith("env/")

    def list(self, config_path: str, results_filter: Any) -> list[str]:
        return []
