"""Envs that a Python caller hands over as a class, a function or an instance, in place of an id."""

import contextlib
import copy
import re
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym

from rltrain.envs.making import games
from rltrain.errors import UsageError
from rltrain.types import GIVEN_OBJECT

Env = gym.Env[Any, Any]

_given = threading.local()


@contextlib.contextmanager
def named(env: Any) -> Iterator[str]:
    """An id for the env. If nothing could import it by name, the id holds only inside this block."""
    if isinstance(env, str):
        yield env
        return
    if isinstance(env, gym.vector.VectorEnv):
        raise UsageError(
            "env= cannot take a vector env that is already made, since evaluations need copies of their own. Give its "
            "class, or a function that takes num_envs, and set env.vector=true."
        )
    if games.is_game(env) and not isinstance(env, type):
        raise UsageError("env= cannot take a game that is already made. Give its class, or a function that makes it.")
    if not (isinstance(env, gym.Env) or callable(env)):
        raise UsageError(f"env= takes an id, a Gymnasium env, or a class or function that makes one, not {env!r:.80}.")
    module = getattr(env, "__module__", None) or "__main__"
    name = getattr(env, "__name__", None)
    if name and module != "__main__" and getattr(sys.modules.get(module), name, None) is env:
        yield f"{module}:{name}"
        return
    source = env.unwrapped if isinstance(env, gym.Env) else getattr(env, "func", env)
    name = re.sub(r"\W+", "", getattr(source, "__name__", type(source).__name__), flags=re.ASCII) or "env"
    env_id = f"{GIVEN_OBJECT}:{name}"
    before = _makers()
    _given.makers = before | {env_id: _copies_of(env) if isinstance(env, gym.Env) else env}
    try:
        yield env_id
    finally:
        _given.makers = before


def find(env_id: str) -> Callable[..., Env]:
    if env_id not in _makers():
        raise UsageError(
            f"This run's env, {env_id.partition(':')[2]}, was a Python object, which no command can import. Give it "
            "again, as env= to rltrain.train or rltrain.evaluate, or as env=MODULE:NAME to rltrain evaluate."
        )
    return _makers()[env_id]


def _makers() -> dict[str, Callable[..., Env]]:
    return getattr(_given, "makers", {})


def _copies_of(instance: Env) -> Callable[..., Env]:
    """Training works on copies. An instance that holds a connection, say, cannot be copied, and is lent instead."""
    try:
        original = copy.deepcopy(instance)
    except Exception:
        original = None
    loans: list[Env] = []

    def make(**kwargs: Any) -> Env:
        if unknown := [key for key, value in kwargs.items() if (key, value) != ("render_mode", instance.render_mode)]:
            raise UsageError(f"An env instance is already made, so it takes no {unknown[0]}=. Give its class as env=.")
        return _Loan(instance, loans) if original is None else copy.deepcopy(original)

    return make


class _Loan(gym.Wrapper[Any, Any, Any, Any]):
    """Its owner closes the env."""

    def __init__(self, env: Env, loans: list[Env]) -> None:
        if loans:
            raise RuntimeError("the instance that was given cannot be copied")
        super().__init__(env)
        self._loans = loans
        loans.append(self)

    def close(self) -> None:
        self._loans.clear()
