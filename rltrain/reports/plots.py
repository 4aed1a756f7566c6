"""The figures of a report."""

import io
import textwrap
import warnings

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from rltrain.reports.comparison import Entry, Section
from rltrain.reports.statistics import SEEDS_FOR_INTERVAL, mean_interval
from rltrain.types import Array

MOST_PLOTTED = 10
MOST_POINTS = 60
STYLE = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False, "font.size": 9}


def draw(section: Section, formats: set[str]) -> dict[str, dict[str, bytes]]:
    """Each figure by name, in each format. Only the best `MOST_PLOTTED` settings are drawn."""
    entries = section.entries[:MOST_PLOTTED]
    files = {}
    with matplotlib.rc_context(STYLE), warnings.catch_warnings(action="ignore"):  # type: ignore[arg-type]
        figures = {axis: _curves(entries, axis) for axis in ("steps", "seconds") if section.is_one_env}
        for name, figure in (figures | {"scores": _scores(entries, section.is_one_env)}).items():
            figure.axes[0].set_title(textwrap.fill(section.title, 60))
            files[name] = {kind: _encode(figure, kind) for kind in formats}
    return files


def curve(group_xs: list[Array], group_ys: list[Array]) -> tuple[Array, Array, Array]:
    """Points, the mean over the seeds that span each, and its interval [2, points], which is NaN for too few."""
    start = max(xs[0] for xs in group_xs)
    end = max(xs[-1] for xs in group_xs)
    points = np.unique(np.concatenate(group_xs))
    points = points[points >= start] if len(points) <= MOST_POINTS else np.linspace(start, end, MOST_POINTS)
    values = [[np.interp(x, xs, ys) for xs, ys in zip(group_xs, group_ys, strict=True) if x <= xs[-1]] for x in points]
    band = [mean_interval(own) if len(own) >= SEEDS_FOR_INTERVAL else (np.nan, np.nan) for own in values]
    return points, np.array([np.mean(own) for own in values]), np.array(band).T


def _curves(entries: list[Entry], axis: str) -> Figure:
    figure = Figure(figsize=(5.6, 3.4 + 0.16 * len(entries)), layout="constrained")
    axes = figure.subplots()
    lines = []
    seen = []
    for entry in entries:
        runs = entry.groups[0].runs
        points, mean, band = curve([getattr(run, axis) for run in runs], [run.returns for run in runs])
        lines += axes.plot(points, mean, marker="o" if len(points) == 1 else None)
        axes.fill_between(points, *band, color=lines[-1].get_color(), alpha=0.18, linewidth=0)
        seen += [value for run in runs for value in run.returns]
    if margin := 0.1 * np.ptp(seen):  # The band of a few seeds can dwarf the curves.
        axes.set_ylim(min(seen) - margin, max(seen) + margin)
    axes.set(xlabel="environment steps" if axis == "steps" else "training seconds", ylabel="evaluation return")
    axes.grid(alpha=0.3)
    if axis == "steps":
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    figure.legend(lines, _names(entries, 66), loc="outside lower left", frameon=False)
    return figure


def _scores(entries: list[Entry], raw: bool) -> Figure:
    figure = Figure(figsize=(8, 1.2 + 0.4 * len(entries)), layout="constrained")
    axes = figure.subplots()
    for row, entry in enumerate(entries):
        scores = np.concatenate(entry.strata)
        color = f"C{row}"
        if entry.iqm.low is not None and entry.iqm.high is not None:
            axes.barh(row, entry.iqm.high - entry.iqm.low, 0.6, entry.iqm.low, color=color, alpha=0.25)
        axes.vlines(entry.iqm.value, row - 0.3, row + 0.3, color="black")
        axes.plot(scores, np.full(len(scores), row), "o", color=color, markersize=4)
    axes.use_sticky_edges = False
    axes.set_yticks(range(len(entries)), [textwrap.fill(name, 48) for name in _names(entries, 90)])
    axes.set(ylim=(len(entries) - 0.5, -0.5), xlabel="final return" if raw else "normalized final return")
    return figure


def _names(entries: list[Entry], width: int) -> list[str]:
    """With their ranks in the table, since long labels are cut."""
    names = [f"{rank}. {entry.label}" for rank, entry in enumerate(entries, 1)]
    return [name if len(name) <= width else name[: width - 1] + "…" for name in names]


def _encode(figure: Figure, kind: str) -> bytes:
    output = io.BytesIO()
    figure.savefig(output, format=kind, dpi=130, metadata={"Software" if kind == "png" else "Creator": None})
    return output.getvalue()
