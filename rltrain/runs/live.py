"""The progress display that redraws itself, in a terminal or in a notebook."""

import contextlib
import html
from collections.abc import Sequence
from typing import Any

import numpy as np
from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

BLOCKS = "▁▂▃▄▅▆▇█"
WIDTH = 16  # Of the bar and the curve.


def sparkline(values: Sequence[float]) -> str:
    """With more values than fit, each block is the mean of several."""
    if not values:
        return ""
    means = np.array([part.mean() for part in np.array_split(np.array(values), min(len(values), WIDTH))])
    heights = (means - means.min()) / (np.ptp(means) or 1) * (len(BLOCKS) - 1)
    return "".join(BLOCKS[round(height)] for height in heights)


class InTerminal:
    def __init__(self, console: Console) -> None:
        self._has_blocks = console.encoding.startswith("utf")
        self._live = Live(console=console, auto_refresh=False)
        self._live.start()

    def show(self, fraction: float | None, pace: str, curve: str, gauges: str) -> None:
        rows = Table.grid(padding=(0, 1))
        rows.add_column(width=WIDTH, style="cyan")
        rows.add_row(ProgressBar(1.0, fraction or 0.0, width=WIDTH, pulse=fraction is None), Text(pace))
        rows.add_row(Text(curve if self._has_blocks else ""), Text(gauges))
        with contextlib.suppress(OSError):  # The terminal has hung up.
            self._live.update(rows, refresh=True)

    def stop(self) -> None:
        with contextlib.suppress(OSError):
            self._live.stop()


class InNotebook:
    """One output that is updated in place. It needs no widgets, so it also shows in a saved notebook."""

    def __init__(self) -> None:
        from IPython.display import DisplayHandle

        self._handle: Any = DisplayHandle()
        self._handle.display({"text/plain": ""}, raw=True)

    def show(self, fraction: float | None, pace: str, curve: str, gauges: str) -> None:
        bar = "<progress></progress>" if fraction is None else f'<progress value="{fraction:.4f}"></progress>'
        page = f"<div>{bar} {html.escape(pace)}<br><code>{curve}</code> {html.escape(gauges)}</div>"
        self._handle.update({"text/html": page, "text/plain": f"{pace}\n{curve} {gauges}"}, raw=True)

    def stop(self) -> None:
        """Its last state stays."""
