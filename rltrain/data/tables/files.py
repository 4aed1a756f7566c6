"""A table's file as a frame of cells under its header. Rows keep the numbers that a spreadsheet shows."""

import contextlib
import io
import unicodedata
import warnings
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import clevercsv
import pandas as pd

from rltrain.data.tables import numerals
from rltrain.errors import UsageError, describe
from rltrain.system.ram import require_bytes
from rltrain.text.decoding import decoded

HEAD_ROWS = 300  # The header is among these.
SAMPLE = 50_000  # Characters.
MEMORY_PER_BYTE = 8


class Sheet(NamedTuple):
    path: Path
    header: list[str]  # Empty for a column with no name.
    cells: pd.DataFrame  # Its columns are numbered.
    decimal: str


def key_of(name: object) -> str:
    """Spellings of one name or one category have the same."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).replace("_", " ").casefold().split()).rstrip(".")


def read_sheet(path: Path, wanted: Collection[str], as_text: Collection[str], decimal: str | None) -> Sheet:
    """The header is the first row with the most of the `wanted` names, or failing that with the most names."""
    if not path.is_file():
        raise UsageError(f"data.path={path} does not exist.")
    require_bytes(MEMORY_PER_BYTE * path.stat().st_size, f"The table {path}", "Keep fewer rows or columns.")
    keys = set(map(key_of, wanted))
    with _blaming(path):
        if path.suffix.lower() == ".parquet":
            cells = pd.read_parquet(path)
            cells = cells.reset_index(drop=not any(cells.index.names))
            header, cells.columns, cells.index = list(map(str, cells.columns)), range(cells.shape[1]), cells.index + 1
        elif path.suffix.lower() == ".xlsx":
            sheets = pd.read_excel(path, None, header=None, dtype=object, engine="calamine", **_LITERAL).values()
            whole = max(sheets, key=lambda sheet: _header_row(sheet, keys)[0])
            row = _header_row(whole, keys)[1]
            header, cells = _names(whole, row), whole.iloc[row + 1 :].infer_objects()
            cells.index += 1
        else:
            return _read_text(path, keys, set(map(key_of, as_text)), decimal)
        cells = cells.dropna(how="all")
        return Sheet(path, header, cells, decimal or _decimal(cells.head(HEAD_ROWS), header, keys, False))


_LITERAL: dict[str, Any] = {"keep_default_na": False, "na_values": [""]}  # "None" and "NA" may be categories.


def _read_text(path: Path, keys: set[str], as_text: set[str], decimal: str | None) -> Sheet:
    if not (data := decoded(path.read_bytes(), path).encode()).strip():
        raise UsageError(f"{path} is empty.")
    sample = data[:SAMPLE].decode(errors="ignore")
    dialect = clevercsv.Sniffer().sniff(sample[: sample.rfind("\n") + 1] or sample, [",", ";", "\t", "|"])
    separator = (dialect and dialect.delimiter) or ","
    width = max(line.count(separator) for line in sample.split("\n")) + 1
    options = _LITERAL | {"sep": separator, "header": None, "names": range(width), "skip_blank_lines": False}
    options |= {"skipinitialspace": True, "low_memory": False}
    head = pd.read_csv(io.BytesIO(data), dtype=object, nrows=HEAD_ROWS, **options)
    row = _header_row(head, keys)[1]
    header = _names(head, row)
    decimal = decimal or _decimal(
        head.iloc[row + 1 :].rename(lambda n: n + 1), header, keys - as_text, separator == ";"
    )
    texts = {column: object for column, name in enumerate(header) if key_of(name) in as_text}
    cells = pd.read_csv(io.BytesIO(data), skiprows=row + 1, decimal=decimal, dtype=texts, **options)
    cells.index += row + 2
    last = max(column for column, name in enumerate(header) if name)
    for _, beyond in cells.iloc[:, last + 1 :].items():
        if (numbers := numerals.parse(beyond.dropna(), decimal).dropna()).size:
            raise UsageError(
                f"In {path}, row {numbers.index[0]} has more cells than the header has names. Name that column, or "
                f"put quotes around any cell that holds {separator!r}."
            )
    return Sheet(path, header, cells.dropna(how="all"), decimal)


def _header_row(cells: pd.DataFrame, keys: set[str]) -> tuple[tuple[int, int], int]:
    """How well it fits, and its place."""
    rows = [{key_of(name) for name in _names(cells, row) if name} for row in range(min(len(cells), HEAD_ROWS))]
    fits = [(len(names & keys), sum(any(map(str.isalpha, name)) for name in names)) for names in rows]
    return max(fits, default=(0, 0)), fits.index(max(fits)) if fits else 0


def _names(cells: pd.DataFrame, row: int) -> list[str]:
    return ["" if pd.isna(name) else str(name).strip() for name in cells.iloc[row]]


def _decimal(head: pd.DataFrame, header: list[str], keys: set[str], favours_comma: bool) -> str:
    named = {name: head[column] for column, name in enumerate(header) if key_of(name) in keys}
    return numerals.decimal_mark(named, favours_comma)


@contextlib.contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except UsageError:
        raise
    except numerals.Ambiguous as error:
        raise UsageError(f"In {path}, {error}.") from error
    except Exception as error:
        raise UsageError(
            f"{path} cannot be read as a table ({describe(error)}). Save it again, with a header."
        ) from error
