"""Measures in words."""

from collections.abc import Iterable, Sequence

from rltrain.measures.episodes import FAILED, RATES, RETURN, SUCCESS, Objective
from rltrain.text.figures import figure
from rltrain.types import State


def show(name: str, value: float, interval: Sequence[float] | None = None, signed: bool = False) -> str:
    """A value and its interval. Success and failure are percentages."""

    def text(number: float) -> str:
        plain = f"{100 * round(number, 3) + 0.0:g}%" if name in RATES and abs(value) <= 1 else figure(number)
        return f"+{plain}" if signed and number > 0 else plain

    return text(value) + (f" ({text(interval[0])} to {text(interval[1])})" if interval else "")


def foremost(names: Iterable[str], objective: Objective) -> list[str]:
    """Failures of the env, the objective and success first."""
    return sorted(names, key=lambda name: (name != FAILED, name != objective.name, name != SUCCESS))


def show_range(own: State) -> str:
    """Of an entry of a summary's `constraints`."""
    words = {"min": "at least", "max": "at most"}
    return " and ".join(f"{text} {own[side]:g}" for side, text in words.items() if own[side] is not None)


def show_limit(name: str, own: State) -> str:
    """Its value is a plain number, as its limit is."""
    if own["value"] is None:
        return f"{name} is missing from every episode, and must be {show_range(own)}"
    interval = own["confidence_interval"]
    shown = f"{own['value']:.4g}" + (" ({:.4g} to {:.4g})".format(*interval) if interval else "")
    return f"{name} {shown} {'meets' if own['met'] else 'BREAKS'} its limit of {show_range(own)}"


def show_baseline(name: str, baseline: State, objective: Objective) -> list[str]:
    """Lines for a result of `Measures.against`."""
    lines = [f"Against the baseline {name}, on the same episodes:"]
    for measure in [RETURN, *foremost(baseline["metrics"], objective)]:
        own = baseline["return_mean"] if measure == RETURN else baseline["metrics"][measure]
        line = f"  {measure}: the baseline has {show(measure, own)}"
        if gap := baseline["differences"].get(measure):
            line += f", and the agent differs by {show(measure, gap['mean'], gap['confidence_interval'], signed=True)}"
        lines.append(line)
    return lines + [f"  The baseline's {show_limit(*pair)}" for pair in baseline.get("constraints", {}).items()]
