"""Writing a benchmark's table into docs/benchmarks.md."""

import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs/benchmarks.md"


def caption() -> str:
    about = Path("/proc/cpuinfo").read_text()
    name = re.search(r"model name\s*: (.*)", about)
    return f"*CPU: {name[1] if name else 'unnamed'}{' with AVX-512' * ('avx512f' in about)}.*"


def table(header: Sequence[str], rows: Iterable[Sequence[str]], whole: bool = True) -> None:
    """Print each row as it is measured. If they are the `whole` table, it replaces the one with this header."""
    lines = [_line(header), _line(["---"] * len(header))]
    print(*lines, sep="\n")
    for row in rows:
        lines.append(_line(row))
        print(lines[-1], flush=True)
    if whole:
        text = "\n".join([*lines, "", caption(), ""])
        pattern = rf"^{re.escape(lines[0])}\n(\|.*\n)*(\n\*CPU: .*\n)?"
        page, found = re.subn(pattern, lambda _: text, PAGE.read_text(), flags=re.MULTILINE)
        if found != 1:
            sys.exit(f"{PAGE} has no table with that header.")
        PAGE.write_text(page)


def _line(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"
