"""Checking a config against the signatures of the classes that it names, before any is built."""

import types
import typing
from collections.abc import Collection
from typing import Any

from rltrain.config import candidates, trees
from rltrain.config.declarations import Declarations
from rltrain.config.overrides import suggest_key
from rltrain.config.signatures import GROUPS, SUPPLIED, TOP_LEVEL, find_target, signature_of
from rltrain.config.trees import Config
from rltrain.config.values import is_plain, validate
from rltrain.config.yaml_files import dump_inline
from rltrain.data.settings import LISTED_COLUMNS, SINGLE_COLUMNS, DataSettings
from rltrain.errors import UsageError, did_you_mean
from rltrain.marks.ranges import PositiveInt
from rltrain.system.paths import absolute


def check(config: Config) -> Config:
    """The config with each value in its proper type, so that 1e6 steps is a whole number."""
    for key in config.keys() - TOP_LEVEL.keys():
        raise UsageError(f"There is no setting {key}.{suggest_key({k: v for k, v in config.items() if k != key}, key)}")
    for key in TOP_LEVEL:
        if key not in config:
            raise UsageError(f"The setting {key} is missing.")
    config = config | {"eval_env": _check_eval_env(config["eval_env"]), "data": _check_data(config["data"])}
    checked = {
        key: check_group(config, key) if key in GROUPS else _value(key, config[key], TOP_LEVEL[key].annotation)
        for key in config
        if key != "candidates"
    }
    return checked | {"candidates": _check_candidates(checked | {"candidates": config["candidates"]})}


def check_group(config: Config, group: str) -> Config:
    """A setting that the config lacks gets the value that its class declares with `IfMissing`, if it does."""
    if not trees.is_part(config.get(group)):
        raise UsageError(f"{group} has no _target_. Begin your file with a defaults list that names a built-in one.")
    section = {group: config[group]}
    return check_part(group, Declarations(section).complete(section)[group])


def _check_candidates(config: Config) -> Config:
    given = config["candidates"]
    budgets = [f"{name}.{key}" for name in given for key in candidates.OWN_BUDGET] if isinstance(given, dict) else []
    if not isinstance(given, dict) or any(trees.get(given, key) in (None, trees.ABSENT) for key in budgets):
        raise UsageError("candidates is for agent=auto to fill in. Leave it as it was, or set candidates={}.")
    found = {}
    for name, own in given.items():
        plain = check(candidates.config_of(config, name))
        found[name] = {key: plain[key] for key in own if key in candidates.WHOLE}
        found[name] |= {section: {key: plain[section][key] for key in own[section]} for section in candidates.BY_KEY}
    return found


def _check_eval_env(given: Any) -> Config:
    kinds = {"id": str, "kwargs": dict[str, Any], "wrappers": list[Any], "max_episode_steps": PositiveInt}
    _require_keys("eval_env", given, kinds, "To name an env, write eval_env.id=ID.")
    checked = {name: x if x is None else _value(f"eval_env.{name}", x, kinds[name]) for name, x in given.items()}
    return checked | {"kwargs": checked["kwargs"] or {}}


def _check_data(given: Any) -> Config:
    """Its path becomes absolute, so that a resume finds it from any directory."""
    settings = signature_of(DataSettings).settings
    _require_keys("data", given, settings, "To name a data set, write data.path=DIR.")
    checked = {name: _value(f"data.{name}", value, settings[name].annotation) for name, value in given.items()}
    columns = checked["columns"]
    _require_keys("data.columns", columns, [*SINGLE_COLUMNS, *LISTED_COLUMNS], "Write data.columns.reward=NAME.")
    checked["columns"] = {
        role: own if own is None else _texts(f"data.columns.{role}", own, role in LISTED_COLUMNS)
        for role, own in columns.items()
    }
    if not isinstance(checked["categories"], dict):
        raise UsageError("data.categories has a list for each column, as in data.categories.mode=[idle,eco,boost].")
    checked["categories"] = {str(k): _texts(f"data.categories.{k}", x, True) for k, x in checked["categories"].items()}
    if checked["path"] == "":
        raise UsageError("data.path= needs a path.")
    return checked | {"path": checked["path"] and str(absolute(checked["path"]))}


def _texts(key: str, given: Any, is_list: bool) -> Any:
    """A column's name may look like a number, and one name may stand for a list."""
    items = given if isinstance(given, list) else [given]
    if any(isinstance(item, dict | list | None) for item in items) or not (is_list or len(items) == 1):
        raise UsageError(f"{key}={dump_inline(given)} must be {'a list of names' if is_list else 'one name'}.")
    return list(map(str, items)) if is_list else str(items[0])


def _require_keys(section: str, given: Any, names: Collection[str], advice: str) -> None:
    if not isinstance(given, dict):
        raise UsageError(f"{section}={dump_inline(given)} must be a set of keys. {advice}")
    for name in given.keys() - names:
        raise UsageError(f"There is no setting {section}.{name}. Its keys are {', '.join(names)}.")
    for name in names - given.keys():
        raise UsageError(f"The setting {section}.{name} is missing.")


def check_part(key: str, node: Config) -> Config:
    signature = signature_of(find_target(key, node["_target_"]))
    settings = signature.settings
    if key in GROUPS:
        settings = {name: setting for name, setting in settings.items() if name not in SUPPLIED}
    checked = {}
    for name, value in node.items():
        child = trees.join(key, name)
        if name in settings:  # Users write `size: int = None`, so a default of None always goes.
            is_default = value is None and settings[name].default is None
            checked[name] = None if is_default else _value(child, value, settings[name].annotation)
        elif signature.open_ended or name in ("_target_", "_partial_", "_args_"):
            checked[name] = _value(child, value, Any)
        else:
            hint = did_you_mean(child, [trees.join(key, known) for known in settings], cutoff=0.8)
            raise UsageError(f"{node['_target_']} has no setting {child}.{hint or f' Remove it, or add ~{child}.'}")
    for name, setting in settings.items():
        if setting.required and name not in node:
            raise UsageError(f"{node['_target_']} needs {key}.{name}. Set it with +{key}.{name}=VALUE.")
    return checked


def _value(key: str, value: Any, annotation: Any) -> Any:
    is_union = typing.get_origin(annotation) in (typing.Union, types.UnionType)
    options = typing.get_args(annotation) if is_union else (annotation,)
    plain = [option for option in options if is_plain(option)]
    if len(plain) == len(options) or (plain and not isinstance(value, dict | list)):
        return validate(key, value, plain)
    if trees.is_part(value):
        return check_part(key, value)
    if Any not in options and key.partition(".")[0] in (*GROUPS, "eval_env"):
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
