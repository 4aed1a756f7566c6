"""An explanation as one HTML page. Each plot is small and has an image of its own, so that they wrap on a phone."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rltrain.envs.making.tape import Taped
from rltrain.explanations import words
from rltrain.explanations.explaining import Explanation, Shown
from rltrain.explanations.importance import Response, is_clear
from rltrain.measures.limits import names_of
from rltrain.reports import pages
from rltrain.spaces import names
from rltrain.text.figures import figure
from rltrain.types import Array

MOST_INPUTS, MOST_ACTIONS, MOST_OPTIONS, MOST_BARS = 3, 4, 8, 15
COLOURS = ("#1259b3", "#d9822b", "#5c8a3a", "#8a5ca8")

Plot = tuple[str, str]
"""A title, and an image."""


def write_page(path: Path, explanation: Explanation) -> None:
    facts = explanation.facts
    effects = facts["importance"]
    with pages.plot_style():
        episodes = {kind: list(_episode(explanation, shown)) for kind, shown in explanation.episodes.items()}
        responses = [plot for response in explanation.responses for plot in _response(response)]
    returns = {
        kind: {name: figure(sum(own.rewards)) for name, own in shown.players.items()}
        for kind, shown in explanation.episodes.items()
    }
    largest = max((effect["effect"] for effect in effects), default=0)
    bars = [x | {"width": 100 * max(x["effect"], 0) / (largest or 1), "is_clear": is_clear(x)} for x in effects]
    pages.write(
        path,
        resources.files(__package__).joinpath("page.html"),
        facts=facts,
        words=words,
        episodes=episodes,
        returns=returns,
        responses=responses,
        bars=bars,
        most_bars=MOST_BARS,
        colours=COLOURS,
        limited=names_of(explanation.limits),
        is_narrowed=bool(explanation.spaces.mask_source or explanation.spaces.bounds_source),
    )


def _episode(explanation: Explanation, shown: Shown) -> Iterator[Plot]:
    def over_time(title: str, read: Callable[[Taped], Array], element: names.Element | None = None) -> Plot:
        axes = _axes("step")
        for number, episode in enumerate(list(shown.players.values())[: len(COLOURS)]):
            style: dict[str, Any] = {"zorder": 3, "lw": 1.3} if number == 0 else {"lw": 1, "alpha": 0.8}
            values = read(episode).astype(float)
            axes.plot(values, color=COLOURS[number], drawstyle="steps-post", marker="o" * (len(values) == 1), **style)
        if element is not None and 0 < len(element.values) <= MOST_OPTIONS:
            axes.set_yticks(element.values, [element.label(x)[:16] for x in element.values])
        return title, pages.embedded(axes.figure)

    for element in names.outputs(explanation.spaces.actions)[:MOST_ACTIONS]:
        yield over_time(f"Action: {element.name}", partial(Taped.action, element=element), element)
    for element in [response.element for response in explanation.responses[:MOST_INPUTS]]:
        yield over_time(f"Input: {element.name}", partial(Taped.input, element=element), element)
    for name in names_of(explanation.limits):
        yield over_time(f"Limited: {name}", partial(_told, name))
    yield over_time("Reward so far", lambda episode: np.cumsum(episode.rewards))


def _told(name: str, episode: Taped) -> Array:
    return np.array([np.nan if isinstance(x := info.get(name), str | None) else x for info in episode.infos])


def _response(response: Response) -> Iterator[Plot]:
    """Of many actions, those that move the most for their spread."""
    element = response.element
    moving = sorted(response.actions.items(), key=lambda pair: -pair[1].mean(1).std() / (pair[1].std() or 1))
    for output, taken in moving[:2]:
        axes = _axes(element.name[:50])
        style: dict[str, Any] = {"marker": "o", "ms": 3, "ls": "" if element.values else "-"}
        if 0 < len(output.values) <= MOST_OPTIONS:
            lines = [axes.plot(response.values, 100 * (taken == x).mean(1), **style)[0] for x in output.values]
            axes.legend(lines, list(map(output.label, output.values)), frameon=False, fontsize=8)
            axes.set(ylabel="% of situations", ylim=(-3, 103))
        else:
            axes.plot(response.values, taken.mean(1), color=COLOURS[0], **style)
            axes.fill_between(response.values, *np.quantile(taken, (0.1, 0.9), axis=1), color=COLOURS[0], alpha=0.15)
        if element.values and len(response.values) <= MOST_OPTIONS:
            axes.set_xticks(response.values, list(map(element.label, response.values)))
        yield f"{output.name} against {element.name}", pages.embedded(axes.figure)


def _axes(across: str) -> Axes:
    axes = Figure(figsize=(4.4, 2.0), layout="constrained").subplots()
    axes.set_xlabel(across)
    axes.grid(alpha=0.3)
    return axes
