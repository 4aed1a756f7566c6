"""Nested settings, as an experiment file or a Python dict holds them, as the words of a command line."""

import re
from collections.abc import Callable, Iterator, Mapping
from os import PathLike, fspath
from typing import Any

from hydra.core.override_parser.types import Quote, QuotedString

from rltrain.config import trees
from rltrain.config.overrides import PATH_KEYS
from rltrain.errors import UsageError

IsGroup = Callable[[str], bool]


def flatten(settings: Mapping[Any, Any], is_group: IsGroup, above: str = "") -> Iterator[tuple[str, Any]]:
    """Each dotted key with its value. A part with a `_target_` is one value, unless it is a whole group."""
    for name, value in settings.items():
        key = trees.join(above, name)
        if isinstance(value, Mapping) and value and ("_target_" not in value or ("." not in key and is_group(key))):
            yield from flatten(value, is_group, key)
        elif not (isinstance(value, Mapping) and is_group(key)):  # A group with no keys says nothing.
            yield key, value


def spell_key(key: str, is_group: IsGroup) -> str:
    """A group's `name` chooses its file, so that the group can hold values too. A plus sign goes to the front."""
    sign = "+" if "+" in key else ""
    key = key.replace("+", "")
    group = key.removesuffix(".name").replace(".", "/")
    return sign + (group if re.fullmatch(r"[\w/]+", group) and is_group(group) else key)


def spell(key: str, value: Any, is_group: IsGroup) -> str:
    if key.startswith("~"):
        return key
    if key in (*PATH_KEYS, "hydra.sweep.dir") and value is not None:
        return f"{key}={fspath(value) if isinstance(value, PathLike) else value}"
    return f"{key if isinstance(value, Mapping) else spell_key(key, is_group)}={spell_value(key, value)}"


def spell_value(key: str, value: Any) -> str:
    if hasattr(value, "tolist"):  # From NumPy.
        value = value.tolist()
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    if isinstance(value, int | float):
        return repr(value)
    if isinstance(value, str | PathLike):
        text = fspath(value)
        is_plain = re.fullmatch(r"(?!(true|false|null|inf|nan)$)[a-z_][\w./:-]*", text, re.IGNORECASE | re.ASCII)
        return text if is_plain else QuotedString(text, Quote.single).with_quotes()
    if isinstance(value, list | tuple):
        return f"[{','.join(spell_value(key, item) for item in value)}]"
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{name}:{spell_value(key, item)}" for name, item in value.items()) + "}"
    raise UsageError(
        f"{key} holds {value!r:.60}, which no config file could. Use numbers, text, lists and dicts, name a class "
        "with _target_, or give objects as env= and callbacks=."
    )


def words_of(settings: Mapping[Any, Any], is_group: IsGroup) -> list[str]:
    return [spell(key, value, is_group) for key, value in flatten(settings, is_group)]
