"""From an env id to its Gymnasium spec, or to a message that says what to type instead."""

import importlib
import re

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from rltrain.errors import UsageError, describe, did_you_mean, install_command


def find_spec(env_id: str) -> EnvSpec:
    module, _, name = env_id.rpartition(":")
    if module:
        try:
            imported = importlib.import_module(module)
        except Exception as error:
            raise UsageError(
                f"env={env_id}: importing {module} failed ({describe(error)}). "
                "The module must be in the working directory or installed."
            ) from error
    if name not in gym.registry:
        _register_family(name)
    if name in gym.registry:
        return gym.registry[name]
    if module and callable(getattr(imported, name, None)):
        return EnvSpec(re.sub(r"[^\w.-]", "_", name), entry_point=env_id)
    if newer := replacement(name):
        raise UsageError(f"{name} has been retired. Use env={module}{':' if module else ''}{newer}.")
    if module:
        own = [key for key, value in vars(imported).items() if getattr(value, "__module__", None) == imported.__name__]
        hint = did_you_mean(name, [*own, *gym.registry])
        raise UsageError(f"{module} has no class or function named {name}, and registers no env with that id.{hint}")
    hint = did_you_mean(name, sorted(gym.registry, key=_version))
    raise UsageError(f"No env is registered as {name}.{hint or ' For your own, write env=my_module:MyEnv.'}")


def replacement(name: str) -> str | None:
    """The latest version of the same env, if `name` is an earlier one."""
    stem = name.rpartition("-v")[0]
    latest = max((known for known in gym.registry if known.rpartition("-v")[0] == stem), key=_version, default=None)
    return latest if stem and latest and 0 <= _version(name) < _version(latest) else None


def _version(name: str) -> int:
    match = re.search(r"-v(\d+)$", name)
    return int(match[1]) if match else -1


def _register_family(name: str) -> None:
    """These packages register their envs only when asked."""
    family = name.lower().partition("/")[0]
    try:
        if family == "ale" or "noframeskip" in family:
            ale = importlib.import_module("ale_py")
            ale.ALEInterface.setLoggerMode(ale.LoggerMode.Error)
        elif family == "minatar" and not any(known.startswith("MinAtar/") for known in gym.registry):
            importlib.import_module("minatar.gym").register_envs()
    except ImportError as error:
        command = "pip install minatar" if family == "minatar" else install_command("atari")
        raise UsageError(f"env={name} needs a package that is not installed. Run: {command}") from error
