"""What the user sees while a run goes on: a live bar on a terminal or in a notebook, plain lines anywhere else."""

import contextlib
import faulthandler
import logging
import statistics
import sys
import time
from collections import deque
from collections.abc import Iterator, Sequence
from datetime import timedelta
from pathlib import Path

from rich.console import Console
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from rltrain.runs import live
from rltrain.system.links import detach
from rltrain.text.escapes import printable, printable_lines
from rltrain.text.figures import counted, figure

logger = logging.getLogger("rltrain")

ONCE = {"once": True}  # As the `extra` of a message that need not be repeated.
PLAIN_LINE_SECONDS = 10.0
SPEED_WINDOW = 40  # Refreshes over which speed and time left are measured.


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """The reader has gone, as `tee` does on Ctrl-C. The run still has a snapshot to write."""
        self.quiet = True


class _OneLineEach(logging.Formatter):
    """So that no text from a saved config can pass for an entry of the log."""

    def format(self, record: logging.LogRecord) -> str:
        line = f"{self.formatTime(record)} {record.levelname} {printable(record.getMessage())}"
        return printable_lines(f"{line}\n{self.formatException(record.exc_info)}") if record.exc_info else line


class Display(logging.Handler):
    """Also shows the `rltrain` logger's messages, and copies them to the run's log file once there is one."""

    def __init__(self) -> None:
        super().__init__()
        self._in_notebook = Console().is_jupyter
        terminal = False if self._in_notebook else None  # A kernel asks for colour, but cannot move a cursor.
        self._console = _Console(
            markup=False, highlight=False, emoji=False, force_jupyter=False, force_terminal=terminal
        )
        self._live: live.InTerminal | live.InNotebook | None = None
        self._returns: deque[float] = deque(maxlen=20)
        self._marks: deque[tuple[float, int, float]] = deque(maxlen=SPEED_WINDOW)
        self._printed = time.monotonic()
        self._file: logging.FileHandler | None = None
        self._early: list[logging.LogRecord] = []
        self._said: set[str] = set()

    @contextlib.contextmanager
    def active(self) -> Iterator["Display"]:
        level = logger.level
        propagate = logger.propagate
        dumped_crashes = faulthandler.is_enabled()
        logger.addHandler(self)
        logger.setLevel(logging.DEBUG)
        logger.propagate = False
        try:
            yield self
        finally:
            self.end_progress()
            logger.removeHandler(self)
            logger.setLevel(level)
            logger.propagate = propagate
            if self._file is not None:
                faulthandler.disable()
                if dumped_crashes:
                    faulthandler.enable(sys.__stderr__ or 2)
                with contextlib.suppress(OSError):
                    self._file.close()

    def log_to(self, path: Path) -> None:
        """A crash in native code, such as a segmentation fault, leaves its traceback there too."""
        detach(path)
        self._file = logging.FileHandler(path, encoding="utf-8", errors="backslashreplace")
        self._file.setFormatter(_OneLineEach())
        faulthandler.enable(self._file.stream or 2)
        self._file.handleError = lambda record: None  # type: ignore[method-assign] # A full disk is reported once.
        for record in self._early:
            self._file.handle(record)

    def emit(self, record: logging.LogRecord) -> None:
        if getattr(record, "once", False):
            if record.getMessage() in self._said:
                return
            self._said.add(record.getMessage())
        if self._file is None:
            self._early.append(record)
        else:
            self._file.handle(record)
        if record.levelno >= logging.WARNING:
            self._print(f"Warning: {record.getMessage()}", "yellow")
        elif record.levelno >= logging.INFO:
            self._print(record.getMessage(), getattr(record, "style", ""))

    def panel(self, facts: dict[str, str]) -> None:
        logger.debug("Starting: %s", "; ".join(f"{name} {fact}" for name, fact in facts.items()))
        facts = {name: printable(fact) for name, fact in facts.items()}
        if not self._console.is_terminal:
            for name, fact in facts.items():
                self._print(f"{name}: {fact}")
            return
        table = Table.grid(padding=(0, 2))
        table.add_column(style="bold cyan")
        table.add_column(overflow="fold")
        for name, fact in facts.items():
            table.add_row(Text(name), Text(fact))
        self._console.print(Panel(table, title="rltrain", title_align="left", expand=False))

    def episodes(self, returns: Sequence[float]) -> None:
        self._returns.extend(returns)

    def progress(self, steps: int, fraction: float | None, curve: Sequence[float], gauges: Sequence[str]) -> None:
        now = time.monotonic()
        self._marks.append((now, steps, fraction or 0.0))
        if self._console.is_terminal or self._in_notebook:
            self._live = self._live or (live.InNotebook() if self._in_notebook else live.InTerminal(self._console))
            self._live.show(fraction, self._line(fraction), live.sparkline(curve), printable(", ".join(gauges)))
        elif now - self._printed >= PLAIN_LINE_SECONDS:
            self._printed = now
            logger.info("%s", self._line(fraction))

    def end_progress(self) -> None:
        if self._live is not None:
            self._live.stop()
            self._live = None

    def _line(self, fraction: float | None) -> str:
        then, steps_then, fraction_then = self._marks[0]
        now, steps, _ = self._marks[-1]
        words = [counted(steps, "step") + ("" if fraction is None else f" ({fraction:.0%})")]
        if now > then:
            words.append(f"{(steps - steps_then) / (now - then):,.0f}/s")
        if fraction is not None and fraction > fraction_then:
            left = (1 - fraction) * (now - then) / (fraction - fraction_then)
            words.append(f"{timedelta(seconds=round(min(left, 1e9)))} left")
        if self._returns:
            words.append(f"recent return {figure(statistics.fmean(self._returns))}")
        return ", ".join(words)

    def _print(self, text: str, style: str = "") -> None:
        """Never wrapped, so that a printed command can be pasted."""
        encoding = self._console.encoding
        text = printable_lines(text)
        with contextlib.suppress(OSError):
            self._console.print(Text(text.encode(encoding, "replace").decode(encoding), style), soft_wrap=True)
