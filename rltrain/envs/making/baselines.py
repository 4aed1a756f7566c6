"""Playing an env by the user's own function, to score that beside the agent."""

import functools
import inspect
import itertools
from collections.abc import Callable
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np

from rltrain.envs.failures import BrokenContract
from rltrain.envs.making.factory import EnvFactory
from rltrain.envs.making.registry import import_module
from rltrain.envs.making.wrappers import Env, layers, translators
from rltrain.errors import UsageError, describe_with_place, did_you_mean
from rltrain.measures import RANDOM

ROUNDING = 1e-6

Rule = Callable[..., Any]
"""From one observation to an action for `env.step`. It may also ask for the env."""


def find_rule(name: str, role: str = "baseline") -> Rule | None:
    """None stands for random play."""
    if name == RANDOM:
        return None
    module, _, function = name.partition(":")
    if not (module and function):
        raise UsageError(
            f"The {role} {name} must be random, a run's directory, or MODULE:FUNCTION, as in my_module:my_rule."
        )
    try:
        imported = import_module(module)
    except (Exception, SystemExit) as error:
        raise UsageError(f"The {role} {name}: importing {module} failed ({describe_with_place(error)}).") from error
    rule = getattr(imported, function, None)
    if not callable(rule) or isinstance(rule, type):
        hint = did_you_mean(function, [key for key in vars(imported) if key != function])
        raise UsageError(f"The {role} {name}: {module} has no function named {function}.{hint}")
    return rule


def played_by(rule: Rule, factory: EnvFactory, depth: int = 0) -> EnvFactory:
    """Its envs take the rule's actions, whatever they are given. The rule sees no frame stack.

    It plays beneath `depth` of the wrappers that change observations or actions. Rewards still pass through them all.
    """
    return factory.changed(single_wrappers=[*factory.single_wrappers, functools.partial(_ruled, rule, depth)])


def _ruled(rule: Rule, depth: int, env: Env) -> Env:
    if not depth:
        return _Ruled(env, rule)
    skipped = translators(env)[:depth]
    for layer in itertools.takewhile(lambda layer: layer is not skipped[-1], layers(env)):
        is_plain = isinstance(layer, gym.RewardWrapper) or type(layer).__module__.startswith(("gymnasium.", "rltrain."))
        if not (is_plain or layer in skipped):
            raise UsageError(f"{type(layer).__name__} may pay for actions, and would not see the baseline's.")
    skipped[-1].env = _Ruled(skipped[-1].env, rule)
    return env


def _given_env(rule: Rule, env: Any) -> Rule:
    """A function asks for it with a parameter named env, or with a second one that has no default."""
    try:
        parameters = inspect.signature(rule).parameters
    except ValueError:  # Some compiled functions have none to read.
        return rule
    required = [name for name, x in parameters.items() if x.default is x.empty and x.kind <= x.POSITIONAL_OR_KEYWORD]
    if required[:1] == ["env"]:
        return functools.partial(rule, env) if len(required) > 1 else lambda _: rule(env)
    if len(required) > 1:
        return lambda observation: rule(observation, env)
    return functools.partial(rule, env=env) if "env" in parameters else rule


def checked(rule: Rule, env: Any, space: gym.Space[Any]) -> Rule:
    """It takes only the observation, and raises `BrokenContract` unless it gives an action of that space."""
    bound = _given_env(rule, env)

    def choose(observation: Any) -> Any:
        try:
            action = bound(observation)
        except Exception as error:
            raise BrokenContract(f"its function raised {describe_with_place(error)}") from error
        if not _fits(space, action):
            raise BrokenContract(
                f"its function returned {action!r:.80}, but the actions are {space!s:.120}. Keep them "
                "inside that, as with np.clip"
            )
        return action

    return choose


class _Ruled(gym.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: Env, rule: Rule) -> None:
        super().__init__(env)
        self._rule = checked(rule, env.unwrapped, env.action_space)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self._observation, info = self.env.reset(seed=seed, options=options)
        return self._observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        self._observation, reward, terminated, truncated, info = self.env.step(self._rule(self._observation))
        return self._observation, reward, terminated, truncated, info


def _fits(space: Any, action: Any) -> bool:
    """Its form may be loose, since envs take lists for arrays. Its values may be outside only by rounding."""
    try:
        if isinstance(space, gym.spaces.Dict):
            return all(_fits(child, action[key]) for key, child in space.items())
        if isinstance(space, gym.spaces.Tuple):
            return all(_fits(child, own) for child, own in zip(space, action, strict=True))
        values = np.asarray(action, float).reshape(space.shape)
    except (LookupError, TypeError, ValueError):
        return False
    if isinstance(space, gym.spaces.Box):
        slack = ROUNDING * np.abs(values)
        return bool((np.isfinite(values) & (values + slack >= space.low) & (values - slack <= space.high)).all())
    return bool((values % 1 == 0).all()) and space.contains(values.astype(space.dtype)[()])
