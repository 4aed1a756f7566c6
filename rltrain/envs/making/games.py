"""Telling a game from an env for one agent, and the ids that stand for the games of libraries."""

import contextlib
import importlib
import importlib.util
import re
from collections.abc import Callable
from types import ModuleType
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator

from rltrain.errors import UsageError, did_you_mean, needing_extra

HERE = "rltrain.envs.making.games"
NOT_GYMNASIUMS = "must inherit from the gymnasium.Env class"  # What `gymnasium.make` says of any other object.
MAKERS = ("parallel_env", "env")  # Those of a PettingZoo module. All agents move in one step of the first.


def has_a_tuple_of_agents(env: Any, count: int) -> bool:
    spaces = env.observation_space, env.action_space
    return all(isinstance(space, gym.spaces.Tuple) and len(space) == count for space in spaces)


def is_open_spiels(game: Any) -> bool:
    return hasattr(game, "new_initial_state")


def is_game(made: Any) -> bool:
    """PettingZoo's envs give each agent's spaces by a method, or in the past by a dict."""
    has_spaces = callable(getattr(made, "action_space", None)) or hasattr(made, "action_spaces")
    return is_open_spiels(made) or (has_spaces and not isinstance(made, gym.Env))


def construct(spec: EnvSpec, kwargs: dict[str, Any]) -> Any:
    entry: Any = spec.entry_point
    maker: Callable[..., Any] = load_env_creator(entry) if isinstance(entry, str) else entry
    return maker(**spec.kwargs | kwargs)


def makes_a_game(spec: EnvSpec, kwargs: dict[str, Any]) -> bool:
    made = construct(spec, kwargs)
    getattr(made, "close", lambda: None)()
    return is_game(made)


def library_spec(module: str, name: str) -> EnvSpec | None:
    """For open_spiel:NAME, and for an id in PettingZoo's registry after the module that registers it."""
    plain = re.sub(r"[^\w.-]", "_", name)
    if module == "open_spiel":
        return EnvSpec(plain, f"{HERE}:load_open_spiel", kwargs={"game": name})
    if module in ("pettingzoo", "mpe2") and not name.isidentifier():
        return EnvSpec(plain, f"{HERE}:load_pettingzoo", kwargs={"id": name})
    return None


def module_spec(package: ModuleType, name: str) -> EnvSpec | None:
    """For a module that makes a PettingZoo env, as mpe2:simple_spread_v4 does."""
    path = f"{package.__name__}.{name}"
    if not (name.isidentifier() and hasattr(package, "__path__") and importlib.util.find_spec(path)):
        return None
    module = importlib.import_module(path)
    return next((EnvSpec(name, f"{path}:{maker}") for maker in MAKERS if callable(getattr(module, maker, None))), None)


def load_pettingzoo(id: str, **kwargs: Any) -> Any:
    with needing_extra("multiagent", f"env=pettingzoo:{id}"):
        import pettingzoo
        from pettingzoo.env_registry.exceptions import PettingZooRegistryError

        if id.startswith("mpe/"):
            import mpe2  # noqa: F401 (it registers its envs)
    for api in ("parallel", "aec"):
        with contextlib.suppress(PettingZooRegistryError):
            spec = pettingzoo.spec(api, id)
            break
    else:
        hint = did_you_mean(id, [*pettingzoo.aec_registry, *pettingzoo.parallel_registry])
        raise UsageError(f"PettingZoo has no env registered as {id}.{hint}")
    return pettingzoo.make(api, spec, **kwargs)


def load_open_spiel(game: str, render_mode: str | None = None, **parameters: Any) -> Any:
    with needing_extra("multiagent", f"env=open_spiel:{game}"):
        import pyspiel
    kinds = {kind.short_name: kind for kind in pyspiel.registered_games()}
    name = game.partition("(")[0]
    if name not in kinds:
        raise UsageError(f"OpenSpiel has no game named {name}.{did_you_mean(name, kinds)}")
    known = kinds[name].parameter_specification
    for key in parameters.keys() - known.keys():
        raise UsageError(f"{name} has no parameter {key}. Its parameters are {', '.join(known) or 'none'}.")
    given = pyspiel.game_parameters_from_string(game) | parameters
    # What one seat has learned then serves the others too.
    own_view = {key: True for key in known if key == "egocentric_obs_tensor"}
    return pyspiel.load_game(given.pop("name"), own_view | given)
