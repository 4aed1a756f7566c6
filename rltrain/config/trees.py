"""A config is nested dicts and lists. These reach into one by dotted keys."""

import enum
from collections.abc import Iterator
from typing import Any

Config = dict[str, Any]


class _Absent(enum.Enum):
    VALUE = 0


ABSENT: Any = _Absent.VALUE  # The value of a missing key. As a member of an enum, it is still itself when copied.


def leaves(node: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Each dotted key with its value. A list, or an empty dict, is one value."""
    if isinstance(node, dict) and (node or not key):
        for name, child in node.items():
            yield from leaves(child, join(key, name))
    else:
        yield key, node


def is_part(node: Any) -> bool:
    return isinstance(node, dict) and "_target_" in node


def parts(node: Any, key: str = "") -> Iterator[tuple[str, Config]]:
    """Each dict that has a `_target_`, with its dotted key."""
    if is_part(node):
        yield key, node
    if isinstance(node, dict | list):
        for name, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield from parts(child, join(key, name))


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
    old = get(config, key)
    if value is ABSENT and old is ABSENT:
        return
    if old is ABSENT and not isinstance(get(config, above), dict):
        put(config, above, {})
    parent = get(config, above)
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
    before = dict(leaves(old))
    after = dict(leaves(new))
    pairs = {key: (before.get(key, ABSENT), after.get(key, ABSENT)) for key in before | after}
    return {key: pair for key, pair in pairs.items() if pair[0] != pair[1]}


def _same_target(old: Config, new: Config) -> bool:
    """A dict that names another class replaces the old one, whose arguments would not suit it."""
    return new.get("_target_", old.get("_target_")) == old.get("_target_")
