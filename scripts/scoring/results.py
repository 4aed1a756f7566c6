"""results.json, which has the latest result of each row. It has a line for each, so that git can merge them."""

import json
from pathlib import Path

from scoring.rows import Result
from scoring.tasks import all_rows

PATH = Path(__file__).with_name("results.json")


def load() -> dict[str, Result]:
    """In the order of the tables. A result counts only while its row has the same command and seeds."""
    stored = {name: Result(**fields) for name, fields in json.loads(PATH.read_text()).items()}
    return {
        name: stored[name]
        for name, table, row in all_rows()
        if name in stored and (stored[name].command, stored[name].seeds) == (row.command, list(table.seeds_of(row)))
    }


def save(results: dict[str, Result]) -> None:
    lines = []
    for name, _, _ in all_rows():
        if name in results:
            fields = {key: value for key, value in vars(results[name]).items() if value is not None}
            lines.append(f"{json.dumps(name)}: {json.dumps(fields)}")
    PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n")
