"""Playing an env by the user's own function, to score that beside the agent."""

import functools
from collections.abc import Callable
from typing import Any, SupportsFloat

import gymnasium as gym

from rltrain.envs.failures import BrokenContract
from rltrain.envs.making.factory import EnvFactory
from rltrain.envs.making.registry import import_module
from rltrain.envs.making.wrappers import Env
from rltrain.errors import UsageError, describe_with_place, did_you_mean
from rltrain.measures import RANDOM

Rule = Callable[[Any], Any]
"""From one observation to an action for `env.step`."""


def find_rule(name: str) -> Rule | None:
    """None stands for random play."""
    if name == RANDOM:
        return None
    module, _, function = name.partition(":")
    if not (module and function):
        raise UsageError(f"The baseline {name} must be random, or MODULE:FUNCTION, as in my_module:my_rule.")
    try:
        imported = import_module(module)
    except (Exception, SystemExit) as error:
        raise UsageError(f"The baseline {name}: importing {module} failed ({describe_with_place(error)}).") from error
    rule = getattr(imported, function, None)
    if not callable(rule) or isinstance(rule, type):
        hint = did_you_mean(function, [key for key in vars(imported) if key != function])
        raise UsageError(f"The baseline {name}: {module} has no function named {function}.{hint}")
    return rule


def played_by(rule: Rule, factory: EnvFactory) -> EnvFactory:
    """Its envs take the rule's actions, whatever they are given. The rule sees no frame stack."""
    return factory.changed(single_wrappers=[*factory.single_wrappers, functools.partial(_Ruled, rule=rule)])


class _Ruled(gym.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: Env, rule: Rule) -> None:
        super().__init__(env)
        self._rule = rule

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self._observation, info = self.env.reset(seed=seed, options=options)
        return self._observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        try:
            action = self._rule(self._observation)
        except Exception as error:
            raise BrokenContract(f"its function raised {describe_with_place(error)}") from error
        if not _fits(self.action_space, action):
            raise BrokenContract(
                f"its function returned {action!r:.80}, but the actions are {self.action_space!s:.120}"
            )
        self._observation, reward, terminated, truncated, info = self.env.step(action)
        return self._observation, reward, terminated, truncated, info


def _fits(space: gym.Space[Any], action: Any) -> bool:
    """Loosely, since envs take lists for arrays and clip amounts. A wrong choice could pass for another, though."""
    if isinstance(space, gym.spaces.Discrete):
        return (
            action is not None
            and getattr(action, "size", 1) == 1
            and action in range(space.start, space.start + space.n)
        )
    return action is not None
