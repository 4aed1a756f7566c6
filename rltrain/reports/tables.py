"""Tables for people: on the console, and as CSV that a spreadsheet will not take for formulas."""

import csv
import io
import shutil
import sys
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from rich.cells import cell_len

from rltrain.archives import write_atomically
from rltrain.text.escapes import as_cell, printable

Rows = Sequence[Mapping[str, Any]]

GAP = "  "
NARROWEST_TEXT = 24  # Text is wrapped to this width before a table is cut in parts.


class _Column(NamedTuple):
    title: str
    cells: list[str]
    is_text: bool

    @property
    def widest(self) -> int:
        return max(map(cell_len, [self.title, *self.cells]))

    @property
    def narrowest(self) -> int:
        """With its title broken between words."""
        body = max(map(cell_len, self.cells))
        return max(*map(cell_len, self.title.split() or [""]), min(body, NARROWEST_TEXT) if self.is_text else body, 1)


def cell_text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.1f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"
    return "" if value is None else printable(str(value))


def title_of(name: str) -> str:
    """A metric keeps its own spelling."""
    return printable(name.removeprefix("metrics.") if name.startswith("metrics.") else name.replace("_", " "))


def filled(rows: Rows) -> list[dict[str, Any]]:
    """Without the columns that are empty in every row."""
    names = [name for name in _names(rows) if any(row.get(name) not in (None, "") for row in rows)]
    return [{name: row.get(name) for name in names} for row in rows]


def print_table(rows: Rows, key: str | None = None) -> None:
    """On a terminal that is too narrow, text wraps, and then the table goes on below, with its `key` column again."""
    columns = _columns(filled(rows))
    room = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    parts = _parts(list(columns.values()), columns.get(key or ""), room)
    print("\n\n".join("\n".join(_lines(part, _widths(part, room))) for part in parts))


def width_of(rows: Rows) -> int:
    return _span([column.widest for column in _columns(filled(rows)).values()])


def _columns(rows: Rows) -> dict[str, _Column]:
    return {
        name: _Column(title_of(name), [cell_text(r[name]) for r in rows], any(isinstance(r[name], str) for r in rows))
        for name in _names(rows)
    }


def write_csv(path: Path, rows: Rows) -> None:
    names = _names(rows)
    output = io.StringIO()
    lines: list[list[Any]] = [names, *([row.get(name) for name in names] for row in rows)]
    csv.writer(output, lineterminator="\n").writerows(
        [as_cell(x) if isinstance(x, str) else x for x in line] for line in lines
    )
    write_atomically(path, output.getvalue().encode(errors="replace"))


def _names(rows: Rows) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))


def _parts(columns: list[_Column], key: _Column | None, room: int) -> list[list[_Column]]:
    parts: list[list[_Column]] = [[]]
    for column in columns:
        if parts[-1] and _span([own.narrowest for own in (*parts[-1], column)]) > room:
            parts.append([] if key is None or key is column else [key])
        parts[-1].append(column)
    return parts


def _widths(columns: list[_Column], room: int) -> list[int]:
    """Spare room goes to the cells first, the shorter ones before the longer, and then to the titles."""
    widths = [column.narrowest for column in columns]
    for wishes in ([max(map(cell_len, own.cells)) for own in columns], [own.widest for own in columns]):
        for index in sorted(range(len(columns)), key=wishes.__getitem__):
            widths[index] += max(min(wishes[index] - widths[index], room - _span(widths)), 0)
    return widths


def _span(widths: list[int]) -> int:
    return sum(widths) + len(GAP) * (len(widths) - 1)


def _lines(columns: list[_Column], widths: list[int]) -> Iterator[str]:
    rule = "─" if (sys.stdout.encoding or "").lower().startswith("utf") else "-"
    for number, row in enumerate(zip(*([column.title, *column.cells] for column in columns), strict=True)):
        wrapped = [
            [text] if cell_len(text) <= width else textwrap.wrap(text, width)
            for text, width in zip(row, widths, strict=True)
        ]
        for pieces in zip_longest(*wrapped, fillvalue=""):
            padded = []
            for piece, width, column in zip(pieces, widths, columns, strict=True):
                padding = " " * (width - cell_len(piece))
                padded.append(piece + padding if column.is_text else padding + piece)
            yield GAP.join(padded).rstrip()
        if number == 0:
            yield rule * _span(widths)
