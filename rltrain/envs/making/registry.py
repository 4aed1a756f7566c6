"""From an env id to its Gymnasium spec, or to a message that says what to type instead."""

import contextlib
import importlib
import importlib.util
import re
import sys
from types import ModuleType

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from rltrain.envs.making import envpool, games, objects
from rltrain.errors import UsageError, describe_with_place, did_you_mean, install_command
from rltrain.randomness import generators
from rltrain.system.folders import Folder
from rltrain.system.imports import look_here_for
from rltrain.types import GIVEN_OBJECT, NO_ENV

_FOLDERS: dict[str, Folder] = {}  # By module.
OLD_GYM = "Write `import gymnasium as gym` in place of `import gym`, in the env and where it is registered."


def find_spec(env_id: str) -> EnvSpec:
    if env_id == NO_ENV:
        raise UsageError("This needs an env, and only agent=bc and agent=iql can train without one. Add env=ID.")
    module, _, name = env_id.rpartition(":")
    if module == GIVEN_OBJECT:
        return EnvSpec(name, entry_point=objects.find(env_id))
    if spec := games.library_spec(module, name):
        return spec
    if module:
        try:
            imported = import_module(module)
        except (Exception, SystemExit) as error:
            missing = error.name if isinstance(error, ModuleNotFoundError) else None
            fix = f" {OLD_GYM}" if missing == "gym" else ""
            if missing and f"{module}.".startswith(f"{missing}."):
                fix = " The module must be in the working directory or installed."
            raise UsageError(f"env={env_id}: importing {module} failed ({describe_with_place(error)}).{fix}") from error
    if module == "envpool" and not hasattr(imported, name):
        entry = "rltrain.envs.making.envpool:EnvPool"
        return EnvSpec(re.sub(r"[^\w.-]", "_", name), vector_entry_point=entry, kwargs={"task": name})
    if name not in gym.registry:
        _register_family(name)
    if name in gym.registry:
        return gym.registry[name]
    if module and callable(getattr(imported, name, None)):
        return EnvSpec(re.sub(r"[^\w.-]", "_", name), entry_point=env_id)
    if module and (spec := games.module_spec(imported, name)):
        return spec
    old_registry = getattr(sys.modules.get("gym.envs.registration"), "registry", ())
    if name in getattr(old_registry, "env_specs", old_registry):
        raise UsageError(f"{name} is registered only with the old Gym, and rltrain uses Gymnasium. {OLD_GYM}")
    if newer := replacement(name):
        raise UsageError(f"{name} has been retired. Use env={module}{':' if module else ''}{newer}.")
    if module:
        own = [key for key, value in vars(imported).items() if getattr(value, "__module__", None) == imported.__name__]
        hint = did_you_mean(name, [*own, *gym.registry])
        if getattr(getattr(imported, "gym", None), "__name__", None) == "gym":
            hint = f" It uses the old Gym. {OLD_GYM}"
        raise UsageError(f"{module} has no class or function named {name}, and registers no env with that id.{hint}")
    hint = did_you_mean(name, sorted(gym.registry, key=_version))
    raise UsageError(f"No env is registered as {name}.{hint or ' For your own, write env=my_module:MyEnv.'}")


def import_entry_point(spec: EnvSpec) -> None:
    """Apart from the constructor, so that this draws the same in a process that has imported the module already."""
    entry = spec.entry_point or spec.vector_entry_point
    if isinstance(entry, str) and (module := entry.partition(":")[0]) not in sys.modules:
        import_module(module)


def is_atari(env_id: str) -> bool:
    module, _, name = env_id.rpartition(":")
    if module == "envpool":
        return importlib.util.find_spec(module) is not None and envpool.is_atari(name)
    if module not in ("", "ale_py"):
        return False
    if name not in gym.registry:
        _register_family(name)
    return name in gym.registry and str(gym.registry[name].entry_point).startswith("ale_py.")


def explain(spec: EnvSpec, env_id: str, error: BaseException) -> str:
    """Why an env could not be made."""
    home = str(getattr(spec.entry_point, "__module__", spec.entry_point))
    if type(error) is ImportError and home.startswith("gymnasium.") and (newer := replacement(spec.id)):
        return f"{spec.id} has been retired. Use env={newer}."
    if isinstance(error, gym.error.DependencyNotInstalled):
        if extra := "atari" if home.startswith("ale_py") else "mujoco" if "mujoco" in home else None:
            return f"env={env_id} needs the {extra} extra. Run: {install_command(extra)}"
        if ".box2d" in home:
            return (
                f"env={env_id} needs Box2D, which has no ready-made package for Linux on ARM. Build it with: "
                f"{sys.executable} -m pip install swig && {sys.executable} -m pip install box2d-py"
            )
    fix = "Check env.kwargs and env.wrappers."
    if "num_envs" in str(error) or "VectorEnv" in str(error):
        fix = "If it is a vector env, set env.vector=true, and take its wrappers from gymnasium.wrappers.vector."
    if isinstance(error, ImportError | gym.error.DependencyNotInstalled):
        fix = "Install the package that it needs."
    if "Gym is incompatible" in str(error) or getattr(error, "name", None) == "gym":
        fix = OLD_GYM
    return f"Could not make {env_id} ({describe_with_place(error)}). {fix}"


def replacement(name: str) -> str | None:
    """The latest version of the same env, if `name` is an earlier one."""
    stem = name.rpartition("-v")[0]
    latest = max((known for known in gym.registry if known.rpartition("-v")[0] == stem), key=_version, default=None)
    return latest if stem and latest and 0 <= _version(name) < _version(latest) else None


def _version(name: str) -> int:
    match = re.search(r"-v(\d+)$", name)
    return int(match[1]) if match else -1


def import_module(module: str) -> ModuleType:
    look_here_for(module)
    with generators.seeded(0), _FOLDERS.setdefault(module, Folder()):  # A module may draw a layout as it loads.
        return importlib.import_module(module)


def folder_of(env_id: str) -> Folder:
    """A new one for a copy of the env, which starts where importing its module led."""
    return Folder(_FOLDERS.get(env_id.rpartition(":")[0], Folder()).path)


def _register_ale() -> None:
    ale = importlib.import_module("ale_py")
    ale.ALEInterface.setLoggerMode(ale.LoggerMode.Error)


def _register_family(name: str) -> None:
    """These packages register their envs only when asked."""
    family = name.lower().partition("/")[0]
    try:
        if family == "ale" or "noframeskip" in family:
            _register_ale()
        elif re.fullmatch(r"[A-Z]\w+-v[04]", name):  # It may be one of the older ids of a game, such as Breakout-v4.
            with contextlib.suppress(ImportError):
                _register_ale()
        elif family == "minatar" and not any(known.startswith("MinAtar/") for known in gym.registry):
            importlib.import_module("minatar.gym").register_envs()
    except ImportError as error:
        command = "pip install minatar" if family == "minatar" else install_command("atari")
        raise UsageError(f"env={name} needs a package that is not installed. Run: {command}") from error
