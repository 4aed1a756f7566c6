"""Numbers and flags as spreadsheets write them."""

import re
from collections.abc import Mapping

import pandas as pd

TRUTHS = dict.fromkeys(("true", "yes", "on", "wahr", "vrai", "ja", "oui"), "1")
TRUTHS |= dict.fromkeys(("false", "no", "off", "falsch", "faux", "nein", "non"), "0")
SPACERS = "[\\s'\u2019\u00a0\u202f\u2009]"
OTHER = {".": ",", ",": "."}


class Ambiguous(ValueError):
    """Either mark could be the decimal one."""


def decimal_mark(columns: Mapping[str, pd.Series], favours_comma: bool) -> str:
    """The one that most cells need. 1,234 needs neither, and nor does 1.234 in a file with semicolons."""
    votes = dict.fromkeys(OTHER, 0)
    unclear = []
    for name, cells in columns.items():
        texts = cells[cells.map(lambda cell: isinstance(cell, str))]
        point, comma = parse(texts, "."), parse(texts, ",")
        votes["."] += (point.notna() & comma.isna()).sum()
        votes[","] += (comma.notna() & point.isna()).sum()
        differing = texts[point.notna() & comma.notna() & (point != comma)]
        unclear += [(row, name, text) for row, text in differing.items() if favours_comma or "," in text]
    if unclear and not any(votes.values()):
        row, name, text = min(unclear)
        raise Ambiguous(
            f"row {row} has {text!r} in the column {name}, where the mark may be for decimals or for thousands. Set "
            "data.decimal=point or data.decimal=comma"
        )
    return max(votes, key=votes.__getitem__)


def parse(cells: pd.Series, decimal: str) -> pd.Series:
    """NaN for a cell that is no number or flag."""
    if cells.dtype.kind in "biuf":
        return cells.astype(float)
    codes, distinct = pd.factorize(cells)
    values = pd.Series(distinct, dtype=object)
    is_text = values.map(lambda value: isinstance(value, str)).astype(bool)
    is_number = values.map(pd.api.types.is_number).astype(bool)
    numbers = pd.concat([_from_text(values[is_text].astype("string"), decimal), values[is_number].astype(float)])
    return pd.Series(numbers.reindex(codes).to_numpy(float), cells.index)


def _from_text(texts: pd.Series, decimal: str) -> pd.Series:
    mark, other = re.escape(decimal), re.escape(OTHER[decimal])
    texts = texts.str.lower().str.replace("\u2212", "-").str.replace(f"^{SPACERS}+|{SPACERS}+$", "", regex=True)
    texts = (
        texts.replace(TRUTHS).str.replace(r"^\((.+)\)$", r"-\1", regex=True).str.replace(r"^(.+)-$", r"-\1", regex=True)
    )
    whole = rf"(\d+|[1-9]\d{{0,2}}(({other}|{SPACERS})\d{{3}})+)"
    is_valid = texts.str.fullmatch(rf"[-+]?({whole}({mark}\d*)?|{mark}\d+)(e[-+]?\d+)?").astype(bool)
    return texts[is_valid].str.replace(f"{other}|{SPACERS}", "", regex=True).str.replace(decimal, ".").astype(float)
