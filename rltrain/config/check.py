"""Checking a config against the signatures of the classes that it names, before any is built."""

import inspect
import sys
import types
import typing
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from hydra._internal.utils import _locate

from rltrain.config import trees
from rltrain.config.compose import GROUPS
from rltrain.config.overrides import suggest_key
from rltrain.config.trees import Config
from rltrain.config.values import is_plain, validate
from rltrain.config.yaml_files import dump_inline
from rltrain.errors import UsageError, describe, did_you_mean
from rltrain.ranges import Count

TOP_LEVEL: dict[str, Any] = {
    "seed": Count,
    "device": str,
    "compile": bool | Literal["auto"],
    "run_dir": str | None,
    "resume": str | None,
    "init_from": str | None,
    "trust_code": bool,
    "preset": str,
    "choices": dict[str, str],
}
SUPPLIED = ("self", "spaces", "network", "seed", "device", "obs", "action", "frames", "sampling")
"""The arguments that the builder gives to a group's class."""


def check(config: Config) -> Config:
    """The config with each value in its proper type, so that 1e6 steps is a whole number."""
    for key in config.keys() - {*TOP_LEVEL, *GROUPS}:
        raise UsageError(f"There is no setting {key}.{suggest_key({k: v for k, v in config.items() if k != key}, key)}")
    for key in (*TOP_LEVEL, *GROUPS):
        if key not in config:
            raise UsageError(f"The setting {key} is missing.")
    return {
        key: check_group(config, key) if key in GROUPS else _value(key, config[key], TOP_LEVEL[key]) for key in config
    }


def check_group(config: Config, group: str) -> Config:
    if not _is_part(config.get(group)):
        raise UsageError(f"{group} has no _target_. Begin your file with a defaults list that names a built-in one.")
    return check_part(group, config[group])


def find_target(key: str, name: Any) -> Callable[..., Any]:
    use_working_directory()
    try:
        return _locate(str(name))
    except Exception as error:
        raise UsageError(
            f"{key}._target_={name} cannot be imported ({describe(error.__cause__ or error)}). "
            "Write module.Name, for a module that is in the working directory or installed."
        ) from error


def use_working_directory() -> None:
    """Users' modules may be there. It goes last, so that a stray file cannot shadow a library."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))


def _is_part(node: Any) -> bool:
    return isinstance(node, dict) and "_target_" in node


def check_part(key: str, node: Config) -> Config:
    target = find_target(key, node["_target_"])
    parameters, open_ended = _parameters(target)
    if key in GROUPS:
        parameters = {name: p for name, p in parameters.items() if name not in SUPPLIED}
    checked = {}
    for name, value in node.items():
        child = trees.join(key, name)
        if name in parameters:  # Users write `size: int = None`, so a default of None always goes.
            is_default = value is None and parameters[name].default is None
            checked[name] = None if is_default else _value(child, value, parameters[name].annotation)
        elif open_ended or name in ("_target_", "_partial_", "_args_"):
            checked[name] = _value(child, value, Any)
        else:
            hint = did_you_mean(child, [trees.join(key, known) for known in parameters], cutoff=0.8)
            raise UsageError(f"{node['_target_']} has no setting {child}.{hint or f' Remove it, or add ~{child}.'}")
    for name, parameter in parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY and parameter.default is parameter.empty and name not in node:
            raise UsageError(f"{node['_target_']} needs {key}.{name}. Set it with +{key}.{name}=VALUE.")
    return checked


def _parameters(target: Callable[..., Any]) -> tuple[dict[str, inspect.Parameter], bool]:
    """Those of a class include its bases', as long as it passes keywords on. Also says whether any keyword goes."""
    found: dict[str, inspect.Parameter] = {}
    functions = [target]
    if isinstance(target, type):
        functions = [vars(kind)["__init__"] for kind in target.__mro__[:-1] if "__init__" in vars(kind)]
    for function in functions:
        try:
            own = inspect.signature(function).parameters.values()
        except (TypeError, ValueError):
            break
        try:
            hints = typing.get_type_hints(function, include_extras=True)
        except Exception:  # A user's annotation that cannot be evaluated is merely not checked.
            hints = {}
        named = {
            p.name: p.replace(annotation=hints.get(p.name, Any))
            for p in own
            if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
        }
        found = named | found
        if all(p.kind is not p.VAR_KEYWORD for p in own):
            return found, False
    return found, True


def _value(key: str, value: Any, annotation: Any) -> Any:
    is_union = typing.get_origin(annotation) in (typing.Union, types.UnionType)
    options = typing.get_args(annotation) if is_union else (annotation,)
    plain = [option for option in options if is_plain(option)]
    if len(plain) == len(options) or (plain and not isinstance(value, dict | list)):
        return validate(key, value, plain)
    if _is_part(value):
        return check_part(key, value)
    if Any not in options and key.partition(".")[0] in GROUPS:
        _check_container(key, value, options)
    if isinstance(value, dict):
        return {name: _value(trees.join(key, name), child, Any) for name, child in value.items()}
    if isinstance(value, list):
        return [_value(trees.join(key, i), child, Any) for i, child in enumerate(value)]
    return value


def _check_container(key: str, value: Any, options: tuple[Any, ...]) -> None:
    """For a list or dict of anything, or one of rltrain's own classes."""
    kind = typing.get_origin(options[0]) or options[0]
    if kind in (list, dict) and len(options) == 1 and not isinstance(value, kind):
        raise UsageError(
            f"{key}={dump_inline(value)} must be a {kind.__name__}: {key}={'[...]' if kind is list else '{...}'}."
        )
    if any(str(getattr(option, "__module__", "")).startswith("rltrain.") for option in options):
        raise UsageError(f"{key}={dump_inline(value)} needs a _target_. Set its keys one by one; --cfg job lists them.")
