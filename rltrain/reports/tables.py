"""Tables for people: on the console, and as CSV that a spreadsheet will not take for formulas."""

import csv
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from rltrain.archives import write_atomically
from rltrain.text import printable

Rows = Sequence[Mapping[str, Any]]


def cell_text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.1f}" if abs(value) >= 100 else f"{value:.3g}"
    return "" if value is None else printable(str(value))


def print_table(rows: Rows) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    console = Console()
    for name in rows[0]:
        is_text = any(isinstance(row[name], str) for row in rows)
        table.add_column(Text(name.replace("_", " ")), justify="left" if is_text else "right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(cell_text(value)) for value in row.values()))
    if not console.is_terminal:
        console.width = 1000
    console.print(table)


def write_csv(path: Path, rows: Rows) -> None:
    def as_text(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value

    output = io.StringIO()
    csv.writer(output, lineterminator="\n").writerows([rows[0], *(map(as_text, row.values()) for row in rows)])
    write_atomically(path, output.getvalue().encode())
