"""Reading one column of a sheet. A message about a cell names its row and its column."""

import shlex
import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from rltrain.data.tables import numerals
from rltrain.data.tables.files import HEAD_ROWS, Sheet, key_of
from rltrain.errors import UsageError, did_you_mean
from rltrain.spaces import FLOAT32_MAX
from rltrain.types import Array

MOST_CATEGORIES = 1000
MOST_SHOWN = 60
MONTHS = 12


class Column:
    def __init__(self, sheet: Sheet, name: str, role: str) -> None:
        places = [place for place, own in enumerate(sheet.header) if own == name]
        places = places or [place for place, own in enumerate(sheet.header) if own and key_of(own) == key_of(name)]
        if len(places) > 1:
            raise UsageError(f"{sheet.path} has {len(places)} columns named {name}. Rename all but one.")
        if not places:
            hint = did_you_mean(name, sheet.header)
            raise UsageError(f"{sheet.path} has no column {name}, for data.columns.{role}.{hint} {listing(sheet)}")
        self.name = name
        self.cells: pd.Series = sheet.cells[places[0]]
        self._sheet = sheet

    @property
    def is_empty(self) -> Array:
        if self.cells.dtype.kind in "biufM":
            return self.cells.isna().to_numpy()
        return (self.cells.astype("string").fillna("").str.strip() == "").to_numpy(bool)

    @property
    def is_text(self) -> bool:
        """Most of its cells are neither numbers nor flags, or some are words and none is a numeral."""
        is_word = numerals.parse(self.cells, self._sheet.decimal).isna().to_numpy()
        if not is_word.any():
            return False
        has_digit = self.cells.astype(str).str.contains(r"\d").to_numpy(bool)
        is_flag = self.cells[~is_word].nunique() > 1
        return bool(is_word.mean() > 0.5 or not (is_flag or has_digit[~is_word].any()))

    def keep(self, rows: Array) -> None:
        self.cells = self.cells.iloc[rows]

    def numbers(self) -> Array:
        values = numerals.parse(self.cells, self._sheet.decimal).to_numpy()
        mark = "point" if self._sheet.decimal == "." else "comma"
        self.refuse(np.isnan(values), f"which is no number with a decimal {mark}. Correct it, or data.decimal")
        self.refuse(np.abs(values) > FLOAT32_MAX, "which is too large. Correct it")
        return values

    def flags(self) -> Array:
        values = numerals.parse(self.cells, self._sheet.decimal).to_numpy()
        self.refuse(~np.isin(values, (0, 1)), "but it must be a flag, such as true or 0")
        return values == 1

    def groups(self) -> tuple[Array, list[str]]:
        """For each row, the number of its value, in the order that they first appear; and the values."""
        codes, distinct = pd.factorize(self.cells)
        texts = [f"{x:.15g}" if isinstance(x, float) else str(x).strip() for x in distinct.tolist()]
        merged, _ = pd.factorize(np.array([text if text.isdecimal() else key_of(text) for text in texts], object))
        return merged[codes], [texts[first] for first in np.unique(merged, return_index=True)[1]]

    def labels(self) -> list[str]:
        found = self.groups()[1]
        if len(found) > MOST_CATEGORIES:
            self.refuse(self.groups()[0] == 0, f"and {len(found) - 1:,} other texts, too many for categories")
        return sorted(found, key=key_of)

    def codes(self, labels: Sequence[str]) -> Array:
        known = {key_of(label): code for code, label in enumerate(labels)}
        groups, found = self.groups()
        codes = np.array([known.get(key_of(text), -1) for text in found])[groups]
        self.refuse(codes < 0, f"which is none of {', '.join(labels[:MOST_SHOWN])}. Correct it, or data.categories")
        return codes

    def order(self) -> Array:
        """The rank of each row's time, which is a number or a date."""
        some = self.cells.head(HEAD_ROWS)
        if self.cells.dtype.kind != "M" and numerals.parse(some, self._sheet.decimal).notna().mean() > 0.5:
            return self.numbers()
        codes, distinct = pd.factorize(self.cells)
        texts = pd.Series(distinct) if self.cells.dtype.kind == "M" else pd.Series(distinct).astype(str).str.strip()
        readings = [times for times in _dates(texts) if times.notna().all()]
        if not readings:
            best = max(_dates(texts), key=lambda times: times.count())
            self.refuse(best.isna().to_numpy()[codes], "which is no time or date. Write it as 2024-01-31 08:00")
        first, last = (times.rank(method="dense").to_numpy()[codes] for times in (readings[0], readings[-1]))
        self.refuse(first != last, "where the day or the month may come first. Write dates as 2024-01-31")
        return first

    def require_filled(self, but: Array | None = None) -> None:
        if (empty := self.is_empty & (True if but is None else ~but)).any():
            raise UsageError(f"In {self._place(empty)} is empty. Fill it in, or delete that episode's rows.")

    def refuse(self, wrong: Array, why: str) -> None:
        if wrong.any():
            cell = self.cells[wrong].sort_index().iloc[0]
            shown = repr(cell[:MOST_SHOWN]) if isinstance(cell, str) else cell
            raise UsageError(f"In {self._place(wrong)} holds {shown}, {why}.")

    def _place(self, wrong: Array) -> str:
        return f"{self._sheet.path}, row {self.cells.index[wrong].min()}, the column {self.name}"


def listing(sheet: Sheet) -> str:
    names = [name for name in sheet.header if name]
    more = f" and {len(names) - MOST_SHOWN} more" if len(names) > MOST_SHOWN else ""
    return f"Its columns are {', '.join(names[:MOST_SHOWN])}{more}."


def setting_to_fill(sheet: Sheet, roles: Sequence[str]) -> str:
    forms = {"observation": "[NAME,NAME]", "action": "[NAME]"}
    return " ".join(shlex.quote(f"data.columns.{role}={forms.get(role, 'NAME')}") for role in roles)


def _dates(texts: pd.Series) -> list[pd.Series]:
    """With the month first and with the day first. Most columns allow only one of those."""
    with warnings.catch_warnings(action="ignore"):
        plain = pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True)
        if plain.notna().all():
            return [plain]
        first, second = texts.str.extract(r"^(\d\d?)[./-](\d\d?)\b").astype(float).max()
        orders = (True,) if first > MONTHS else (False, True) if second <= MONTHS else (False,)
        alike = [pd.to_datetime(texts, dayfirst=own, errors="coerce", utc=True) for own in orders]
        if any(times.notna().all() for times in alike):
            return alike
        return [pd.to_datetime(texts, format="mixed", dayfirst=own, errors="coerce", utc=True) for own in orders]
