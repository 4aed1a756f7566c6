"""Filling in a config's interpolations."""

import contextlib
import copy
import warnings
from collections.abc import Iterator
from typing import Any

from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rltrain.config.trees import Config
from rltrain.errors import UsageError


def resolve(config: Config) -> Config:
    """Fill in the interpolations. The paths to resume and start from stay as they were typed."""
    kept = {key: config.get(key) for key in ("resume", "init_from")}
    if "${" not in (text := repr(config)) and "???" not in text:  # OmegaConf is slow, which adds up over a sweep.
        return copy.deepcopy(config)
    with readable_errors():
        resolved: Any = OmegaConf.to_container(
            OmegaConf.create(config | dict.fromkeys(kept)), resolve=True, throw_on_missing=True
        )
    return resolved | kept


def resolve_group(config: Config, group: str) -> Config:
    """One group's interpolations alone, for when the rest of the config is not final yet."""
    with readable_errors():
        whole = OmegaConf.create(config | {"resume": None, "init_from": None})
        return {group: OmegaConf.to_container(whole[group], resolve=True, throw_on_missing=True)}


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
