"""A config is nested dicts and lists. These reach into one by dotted keys."""

from collections.abc import Iterator
from typing import Any

Config = dict[str, Any]

ABSENT: Any = object()


def leaves(node: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Each dotted key with its value. A list, or an empty dict, is one value."""
    if isinstance(node, dict) and (node or not key):
        for name, child in node.items():
            yield from leaves(child, join(key, name))
    else:
        yield key, node


def join(key: str, name: object) -> str:
    return f"{key}.{name}" if key else str(name)


def get(node: Any, key: str) -> Any:
    for name in key.split(".") if key else []:
        if isinstance(node, dict):
            node = node.get(name, ABSENT)
        else:
            node = node[int(name)] if isinstance(node, list) and name.isdigit() and int(name) < len(node) else ABSENT
    return node


def put(config: Config, key: str, value: Any) -> None:
    """Dicts merge, missing parents are made, and `ABSENT` deletes."""
    above, _, name = key.rpartition(".")
    if not isinstance(get(config, above), dict | list):
        put(config, above, {})
    parent, old = get(config, above), get(config, key)
    index = int(name) if isinstance(parent, list) else name
    if value is ABSENT:
        del parent[index]
    elif isinstance(value, dict) and isinstance(old, dict) and value and _same_target(old, value):
        for child_name, child in value.items():
            put(old, str(child_name), child)
    else:
        parent[index] = value


def within(key: str, *others: str) -> bool:
    return any(key == other or key.startswith(other + ".") for other in others)


def differences(old: Config, new: Config) -> dict[str, tuple[Any, Any]]:
    before, after = dict(leaves(old)), dict(leaves(new))
    pairs = {key: (before.get(key, ABSENT), after.get(key, ABSENT)) for key in before | after}
    return {key: pair for key, pair in pairs.items() if pair[0] != pair[1]}


def _same_target(old: Config, new: Config) -> bool:
    """A dict that names another class replaces the old one, whose arguments would not suit it."""
    return new.get("_target_", old.get("_target_")) == old.get("_target_")
