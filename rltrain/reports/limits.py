"""How the settings of a report stand against their limits."""

from collections.abc import Iterator
from statistics import fmean
from typing import Any

from rltrain.measures import show_range
from rltrain.measures.limits import Limit, in_summary
from rltrain.reports.comparison import Entry, Section


def limit_rows(section: Section) -> list[dict[str, Any]]:
    """Over several seeds, `low` and `high` span all their intervals."""
    return [
        {"rank": section.place(entry), "of": who, "metric": name, "limit": show_range(seeds[0]), **_pooled(seeds)}
        for entry in (section.entries if section.is_one_env else [])
        for who, name, seeds in _standings(entry)
    ]


def limits_in(entry: Entry) -> list[Limit]:
    return in_summary(entry.runs[0].limits)


def swept(section: Section) -> dict[tuple[str, str], list[tuple[float, Entry]]]:
    """By metric and side, the limits whose bounds differ between settings, each in order."""
    found: dict[tuple[str, str], list[tuple[float, Entry]]] = {}
    for entry in section.entries if section.is_one_env else []:
        for limit in limits_in(entry):
            found.setdefault((limit.name, limit.side), []).append((limit.bound, entry))
    return {key: sorted(own, key=lambda pair: pair[0]) for key, own in found.items() if len(dict(own)) > 1}


def _standings(entry: Entry) -> Iterator[tuple[str, str, list[Any]]]:
    players = {"the agent": [run.limits for run in entry.runs]}
    for run in entry.runs:
        for baseline, own in run.baseline_limits.items():
            players.setdefault(baseline, []).append(own)
    for who, seeds in players.items():
        for name in seeds[0]:
            yield who, name, [own[name] for own in seeds if name in own]


def _pooled(seeds: list[Any]) -> dict[str, Any]:
    values, prices = ([own[key] for own in seeds if own[key] is not None] for key in ("value", "price"))
    ends = [end for own in seeds for end in own["interval"]]
    return {
        "value": fmean(values) if values else None,
        "low": min(ends, default=None),
        "high": max(ends, default=None),
        "seeds_within": f"{sum(own['met'] for own in seeds)} of {len(seeds)}",
        "price": fmean(prices) if prices else None,
    }
