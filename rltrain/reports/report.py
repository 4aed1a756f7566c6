"""Putting a report together, and writing its files."""

import re
import sys
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

from rltrain.archives import write_atomically
from rltrain.errors import UsageError
from rltrain.reports import pages, plots
from rltrain.reports.comparison import sections
from rltrain.reports.grouping import group_runs
from rltrain.reports.limits import limit_rows
from rltrain.reports.reading import read_runs
from rltrain.reports.tables import Rows, cell_text, filled, print_table, title_of, write_csv
from rltrain.system.paths import check_output
from rltrain.text.escapes import printable

ALTERNATIVES = {
    "steps": "The score against steps",
    "seconds": "The score against time",
    "scores": "Each seed's final score",
    "limits": "The final score against the limit",
    "metrics": "The other measures of evaluations against steps",
    "diagnostics": "Training diagnostics against steps",
}
MOST_PRINTED_METRICS = 6


class Outputs(NamedTuple):
    page: Path
    csv: Path | None
    plots: Path | None
    plot_format: str


def write_report(directories: Sequence[Path], outputs: Outputs, objective: str | None, compared: Sequence[str]) -> None:
    output = outputs.page
    csv = outputs.csv
    plot_dir = outputs.plots
    plot_format = outputs.plot_format
    check_output(output, (".html", ".htm"))
    if csv is not None:
        check_output(csv, (".csv",))
    if plot_dir is not None and plot_dir.exists() and not plot_dir.is_dir():
        raise UsageError(f"--plots needs a directory, but {plot_dir} is a file.")
    runs, skipped = read_runs(directories)
    tasks, left_out = group_runs(runs, objective, compared) if runs else ({}, [])
    for line in (skipped := skipped + left_out):
        print(f"Warning: {printable(line)}", file=sys.stderr)
    if not tasks:
        raise UsageError(f"There is no run with an evaluation under {', '.join(map(str, directories))}.")

    parts: list[dict[str, Any]] = []
    for number, section in enumerate(sections(tasks), 1):
        figures = plots.draw(section, {"svg", plot_format} if plot_dir else {"svg"})
        images = {name: pages.address_of(files["svg"]) for name, files in figures.items()}
        tables = {"rows": section.rows(), "baselines": section.baseline_rows(), "comparisons": section.comparisons()}
        tables["limits"] = limit_rows(section)
        parts.append({"section": section, "images": images, "runs": section.run_rows(), **tables})
        if plot_dir is not None:
            plot_dir.mkdir(parents=True, exist_ok=True)
            stem = re.sub(r"[^\w-]+", "-", section.title)[:60]
            for name, files in figures.items():
                write_atomically(plot_dir / f"{number}-{stem}-{name}.{plot_format}", files[plot_format])

    pages.write(
        output,
        resources.files(__package__).joinpath("page.html"),
        parts=parts,
        skipped=skipped,
        shown=_shown,
        cell_text=cell_text,
        title_of=title_of,
        alternatives=ALTERNATIVES,
        most_plotted=plots.MOST_PLOTTED,
    )
    if csv is not None:
        write_csv(csv, [row for part in parts for row in part["rows"]])
    for part in parts:
        section = part["section"]
        hidden = {f"metrics.{name}" for name in section.metrics[MOST_PRINTED_METRICS:]}
        print(printable(f"{section.title}, by {section.objective.text}" if section.is_one_env else section.title))
        if section.footing.remark:
            print(printable(section.footing.remark))
        for rows in filter(None, (part["rows"], part["baselines"], part["limits"], part["comparisons"])):
            print_table([{k: v for k, v in row.items() if k not in hidden} for row in _shown(rows)], key="rank")
            print()
    print(f"The report is {output}")


def _shown(rows: Rows) -> Rows:
    """Without what a section's title says, and without columns that say nothing."""
    silent = ["env", "objective"]
    if not any(row.get("unfinished") for row in rows):
        silent.append("unfinished")
    return filled([{name: value for name, value in row.items() if name not in silent} for row in rows])
