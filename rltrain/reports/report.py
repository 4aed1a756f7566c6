"""Putting a report together, and writing its files."""

import base64
import re
import sys
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2

from rltrain.archives import write_atomically
from rltrain.errors import UsageError
from rltrain.reports import plots
from rltrain.reports.comparison import sections
from rltrain.reports.grouping import group_runs
from rltrain.reports.reading import read_runs
from rltrain.reports.tables import cell_text, print_table, write_csv
from rltrain.system.paths import check_output
from rltrain.text import printable

ALTERNATIVES = {"steps": "Return against steps", "seconds": "Return against time", "scores": "Each seed's final score"}


def write_report(
    directories: Sequence[Path], output: Path, csv: Path | None, plot_dir: Path | None, plot_format: str
) -> None:
    check_output(output, (".html", ".htm"))
    if csv is not None:
        check_output(csv, (".csv",))
    if plot_dir is not None and plot_dir.exists() and not plot_dir.is_dir():
        raise UsageError(f"--plots needs a directory, but {plot_dir} is a file.")
    runs, skipped = read_runs(directories)
    tasks, repeats = group_runs(runs)
    for line in (skipped := skipped + repeats):
        print(f"Warning: {printable(line)}", file=sys.stderr)
    if not runs:
        raise UsageError(f"There is no run with an evaluation under {', '.join(map(str, directories))}.")

    parts: list[dict[str, Any]] = []
    for number, section in enumerate(sections(tasks), 1):
        figures = plots.draw(section, {"svg", plot_format} if plot_dir else {"svg"})
        images = {name: base64.b64encode(files["svg"]).decode() for name, files in figures.items()}
        parts.append(
            {"section": section, "rows": section.rows(), "comparisons": section.comparisons(), "images": images}
        )
        if plot_dir is not None:
            plot_dir.mkdir(parents=True, exist_ok=True)
            stem = re.sub(r"[^\w-]+", "-", section.title)[:60]
            for name, files in figures.items():
                write_atomically(plot_dir / f"{number}-{stem}-{name}.{plot_format}", files[plot_format])

    template = jinja2.Template(resources.files(__package__).joinpath("page.html").read_text("utf-8"), autoescape=True)
    page = template.render(
        parts=parts, skipped=skipped, cell_text=cell_text, alternatives=ALTERNATIVES, most_plotted=plots.MOST_PLOTTED
    )
    write_atomically(output, page.encode(errors="replace"))
    rows, comparisons = ([row for part in parts for row in part[name]] for name in ("rows", "comparisons"))
    if csv is not None:
        write_csv(csv, rows)
    for table in filter(None, (rows, comparisons)):
        print_table(table)
        print()
    print(f"The report is {output}")
