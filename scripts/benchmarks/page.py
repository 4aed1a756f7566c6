"""Writing a benchmark's table into docs/benchmarks.md, between the markers that bear its name."""

import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs/benchmarks.md"


def cpu() -> str:
    about = Path("/proc/cpuinfo").read_text()
    found = re.search(r"model name\s*: (.*)", about)
    name = found[1] if found else "unnamed"
    return f"{name} with AVX-512" if "avx512f" in about else name


def table(name: str, header: Sequence[str], rows: Iterable[Sequence[str]], whole: bool = True) -> None:
    """Print each row as it is measured. If they are the `whole` table, write it into the page."""
    lines = head(header)
    print(*lines, sep="\n")
    for row in rows:
        lines.append(line(row))
        print(lines[-1], flush=True)
    if whole:
        PAGE.write_text(with_table(PAGE.read_text(), name, [*lines, "", f"*CPU: {cpu()}.*"]))


def with_table(text: str, name: str, lines: Sequence[str]) -> str:
    """The markers may have nothing between them, as for a table that has yet to be measured."""
    start, end = f"<!-- table: {name} -->\n", "<!-- end -->"
    block = "\n".join([start, *lines, "", end])
    text, found = re.subn(f"{re.escape(start)}.*?{end}", lambda _: block, text, flags=re.DOTALL)
    if found != 1:
        sys.exit(f"{PAGE} needs one line {start.strip()}, with a line {end} after it.")
    return text


def head(header: Sequence[str]) -> list[str]:
    return [line(header), line(["---"] * len(header))]


def line(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"
