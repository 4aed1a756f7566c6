"""One agent with its settings, as `agent=auto` proposes it."""

import math
from typing import Any, NamedTuple

Given = dict[str, Any]
"""The values that the user set, by dotted key."""


class Candidate(NamedTuple):
    name: str
    agent: str
    preset: str
    values: dict[str, Any]  # By dotted key, on top of the preset.
    reasons: dict[str, str]
    dropped: tuple[str, ...] = ()  # The keys of the preset that do not apply.


def number(given: Given, key: str, default: float = math.inf) -> float:
    """A value of the wrong kind is reported later, by the config check."""
    value = given.get(key)
    return value if isinstance(value, int | float) and value > 0 else default
