"""The figures of a report, and that of one run."""

import textwrap
from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from rltrain.measures import RETURN, Objective
from rltrain.measures.intervals import mean_interval
from rltrain.reports.comparison import Entry, Section
from rltrain.reports.curves import Curve, thinned
from rltrain.reports.limits import limits_in, swept
from rltrain.reports.pages import encode, plot_style
from rltrain.reports.reading import RunCurve
from rltrain.reports.statistics import SEEDS_FOR_INTERVAL
from rltrain.text.figures import figure as figure_of
from rltrain.types import Array

MOST_PLOTTED = 10
MOST_POINTS = 60
MOST_PANELS = 8
FARTHEST_BASELINE = 2.0  # In heights of the curves. Beyond that, the axis does not grow to show it.
DASHES = ("--", ":", "-.")
DIAGNOSTICS = ["loss", "critic_loss", "actor_loss", "q_mean", "q1_mean", "value_mean", "entropy", "choice_entropy"]
DIAGNOSTICS += ["explained_variance", "kl", "td_error", "epsilon", "temperature", "gradient_norm"]


class NotebookFigure(Figure):
    """A notebook shows it even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        return encode(self, "png")


def draw(section: Section, formats: set[str]) -> dict[str, dict[str, bytes]]:
    """Each figure by name, in each format. Only the best `MOST_PLOTTED` settings are drawn."""
    entries = section.entries[:MOST_PLOTTED]
    files = {}
    with plot_style():
        axes = ("steps", "seconds") if section.runs[0].has_env else ("steps",)
        figures = {axis: _curves(section, entries, axis) for axis in axes if section.is_one_env}
        figures["scores"] = _scores(section, entries)
        for figure in figures.values():
            figure.axes[0].set_title(textwrap.fill(section.title, 60))
        if swept(section):
            figures["limits"] = _against_limits(section)
        if section.is_one_env:
            figures |= _details(section, entries)
        for name, figure in figures.items():
            files[name] = {kind: encode(figure, kind) for kind in formats}
    return files


def draw_run(curves: dict[str, Curve], summary: dict[str, Any], names: list[str]) -> Figure:
    """Each name is a tag, or else the return or a metric, which is drawn for training, evaluation and baselines."""
    with plot_style():
        figure = NotebookFigure(figsize=(4.6 * min(len(names), 2), 3.2 * -(-len(names) // 2)), layout="constrained")
        for axes, name in zip(_grid(figure, len(names), 2), names, strict=True):
            if name in curves:
                axes.plot(*thinned(curves[name], 10 * MOST_POINTS))
            else:
                tags = ("episode/return", "eval/return_mean")
                training, evaluation = tags if name == RETURN else (f"episode/metrics/{name}", f"eval/metrics/{name}")
                if training in curves:
                    axes.plot(*thinned(curves[training], MOST_POINTS), color="C0", alpha=0.35, label="training")
                if evaluation in curves:
                    axes.plot(*curves[evaluation], color="C0", marker="o", markersize=3, label="evaluation")
                levels = {key: Objective(name).score(own) for key, own in summary["baselines"].items()}
                _draw_baselines(axes, levels)
                axes.legend(frameon=False)
            _finish(axes, "steps", name, [change["step"] for change in summary.get("changes", [])])
    return figure


def curve(group_xs: list[Array], group_ys: list[Array], bands: bool = True) -> tuple[Array, Array, Array]:
    """Points, the mean over the seeds that span each, and its interval [2, points], which is NaN for too few."""
    start = max(xs[0] for xs in group_xs)
    end = max(xs[-1] for xs in group_xs)
    points = np.unique(np.concatenate(group_xs))
    points = points[points >= start] if len(points) <= MOST_POINTS else np.linspace(start, end, MOST_POINTS)
    values = [[np.interp(x, xs, ys) for xs, ys in zip(group_xs, group_ys, strict=True) if x <= xs[-1]] for x in points]
    band = [mean_interval(own) if bands and len(own) >= SEEDS_FOR_INTERVAL else (np.nan, np.nan) for own in values]
    return points, np.array([np.mean(own) for own in values]), np.array(band).T


def _curves(section: Section, entries: list[Entry], axis: str) -> Figure:
    name = section.objective.name
    baselines = {label: means.get(name) for label, means in section.baselines().items()}
    figure = Figure(figsize=(5.6, 3.4 + 0.16 * (len(entries) + len(baselines))), layout="constrained")
    axes = figure.subplots()
    lines = _draw_seeds(axes, [[_evaluated(run, name, axis) for run in entry.runs] for entry in entries])
    levels = _draw_baselines(axes, baselines)
    changes = {step for entry in entries for run in entry.runs for step in run.changes if axis == "steps"}
    _finish(axes, axis, f"evaluation {name}", changes)
    if not section.runs[0].has_env:
        axes.set_xlabel("updates")
    names = [*_names(section, entries, 66), *(str(line.get_label()) for line in levels)]
    figure.legend([*lines, *levels], names, loc="outside lower left", frameon=False)
    return figure


def _against_limits(section: Section) -> Figure:
    """A dot for each seed, or a cross if it misses its limits. The line joins the means of the dots."""
    sweeps = list(swept(section).items())[:MOST_PANELS]
    figure = Figure(figsize=(4.6 * min(len(sweeps), 2), 3.2 * -(-len(sweeps) // 2)), layout="constrained")
    for axes, ((name, side), entries) in zip(_grid(figure, len(sweeps), 2), sweeps, strict=True):
        within: dict[float, list[float]] = {}
        for bound, entry in entries:
            for run, score in zip(entry.runs, entry.strata[0], strict=True):
                axes.plot(bound, score, "x" if run.shortfall else "o", color="C3" if run.shortfall else "C0", ms=4)
                if not run.shortfall:
                    within.setdefault(bound, []).append(score)
        axes.plot(list(within), [np.mean(scores) for scores in within.values()], color="C0")
        axes.set(xlabel=f"the {side} of {name} (x: missed)", ylabel=f"final {section.footing.measure}")
        axes.grid(alpha=0.3)
    return figure


def _details(section: Section, entries: list[Entry]) -> dict[str, Figure]:
    """Small panels, in the colours of the main curves."""
    others = [name for name in (RETURN, *section.metrics) if name != section.objective.name]
    others = others if section.runs[0].has_env else []
    logged = {name for entry in entries for run in entry.runs for name in run.updates}
    changes = {step for entry in entries for run in entry.runs for step in run.changes}
    figures = {}
    for kind, names in {"metrics": others, "diagnostics": [name for name in DIAGNOSTICS if name in logged]}.items():
        if not (names := names[:MOST_PANELS]):
            continue
        size = (2.8 * min(len(names), 4), 2.2 * -(-len(names) // 4))
        figures[kind] = figure = Figure(figsize=size, layout="constrained")
        for axes, name in zip(_grid(figure, len(names), 4), names, strict=True):
            tables = [[run.evaluations if kind == "metrics" else run.updates for run in own.runs] for own in entries]
            _draw_seeds(
                axes, [[thinned(t[name], MOST_POINTS) for t in own if name in t] for own in tables], kind == "metrics"
            )
            if kind == "metrics":
                _draw_baselines(axes, {label: means.get(name) for label, means in section.baselines().items()})
                for number, entry in enumerate(entries):
                    for limit in (limit for limit in limits_in(entry) if limit.name == name):
                        axes.axhline(limit.bound, color=f"C{number}", ls=":", lw=1)
            _finish(axes, "steps", "", changes)
            axes.set_title(textwrap.fill(name, 30), fontsize=9)
    return figures


def _evaluated(run: RunCurve, name: str, axis: str) -> Curve:
    steps, values = run.evaluations[name]
    return Curve(steps if axis == "steps" else np.interp(steps, run.steps, run.seconds), values)


def _draw_seeds(axes: Axes, groups: list[list[Curve]], bands: bool = True) -> list[Line2D]:
    """The mean of each group."""
    lines = []
    for number, own in enumerate(groups):
        if own:
            points, mean, band = curve([xs for xs, _ in own], [ys for _, ys in own], bands)
            lines += axes.plot(points, mean, color=f"C{number}", marker="o" if len(points) == 1 else None)
            if bands:
                axes.fill_between(points, *band, color=f"C{number}", alpha=0.18, linewidth=0)
    seen = np.concatenate([values for own in groups for _, values in own])
    if bands and (margin := 0.1 * np.ptp(seen)):  # The band of a few seeds can dwarf the curves.
        axes.set_ylim(seen.min() - margin, seen.max() + margin)
    return lines


def _draw_baselines(axes: Axes, levels: dict[str, float | None]) -> list[Line2D]:
    """One that is far off, as random play often is, would flatten the curves. So the legend has its number."""
    lines = []
    low, high = axes.get_ylim()
    reach = FARTHEST_BASELINE * (high - low)
    near = [low, high]
    for number, (name, level) in enumerate(levels.items()):
        if level is not None:
            style = DASHES[number % len(DASHES)]
            lines.append(axes.axhline(level, color="0.25", ls=style, lw=1, label=f"{name}: {figure_of(level)}"))
            if low - reach < level < high + reach:
                near += [level - 0.05 * (high - low), level + 0.05 * (high - low)]
    if lines:
        axes.set_ylim(min(near), max(near))
    return lines


def _finish(axes: Axes, axis: str, label: str, changes: Iterable[int]) -> None:
    for step in changes:
        axes.axvline(step, color="0.5", linewidth=1)
        axes.text(step, 0.02, " task changed", transform=axes.get_xaxis_transform(), color="0.4", fontsize=7)
    axes.set(xlabel="environment steps" if axis == "steps" else "training seconds", ylabel=label)
    axes.grid(alpha=0.3)
    if axis == "steps":
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def _grid(figure: Figure, count: int, columns: int) -> list[Axes]:
    return [figure.add_subplot(-(-count // columns), min(count, columns), number + 1) for number in range(count)]


def _scores(section: Section, entries: list[Entry]) -> Figure:
    figure = Figure(figsize=(8, 1.2 + 0.4 * len(entries)), layout="constrained")
    axes = figure.subplots()
    for row, entry in enumerate(entries):
        scores = np.concatenate(entry.strata)
        color = f"C{row}"
        if entry.iqm.low is not None and entry.iqm.high is not None:
            axes.barh(row, entry.iqm.high - entry.iqm.low, 0.6, entry.iqm.low, color=color, alpha=0.25)
        axes.vlines(entry.iqm.value, row - 0.3, row + 0.3, color="black")
        axes.plot(scores, np.full(len(scores), row), "o", color=color, markersize=4)
    label = f"final {section.footing.measure}" if section.is_one_env else "normalized final score"
    axes.use_sticky_edges = False
    axes.set_yticks(range(len(entries)), [textwrap.fill(name, 48) for name in _names(section, entries, 90)])
    axes.set(ylim=(len(entries) - 0.5, -0.5), xlabel=label)
    return figure


def _names(section: Section, entries: list[Entry], width: int) -> list[str]:
    """With their ranks in the table, and without the words that they all have, since long labels are cut."""
    shared = set.intersection(*(set(entry.title.split()) for entry in entries)) if len(entries) > 1 else set()
    own = [" ".join(word for word in entry.title.split() if word not in shared) or entry.title for entry in entries]
    names = [f"{section.place(entry)}. {text}" for entry, text in zip(entries, own, strict=True)]
    return [name if len(name) <= width else name[: width - 1] + "…" for name in names]
