"""Reading the text in columns of numbers or dates, by the spelling that each was found to have."""

import math
from typing import Any, NamedTuple

import numpy as np

from tallymeans._data.errors import warn
from tallymeans._data.table.cells import date_text
from tallymeans._data.table.columns import Column, ParsedColumn
from tallymeans._data.table.reading import Table
from tallymeans._data.table.schema import ColumnKind, Schema
from tallymeans._data.table.spelling import (
    CURRENCY,
    MISSING_MARKERS,
    PLAIN_NUMERAL,
    POINT,
    Readings,
    date_readings,
    doubt_about,
    number_readings,
    tidied,
)
from tallymeans._kernels.arrays import Array, Floats

TRUTHS = {"true": {"": 1.0}, "false": {"": 0.0}}


class Cell(NamedTuple):
    """A distinct cell. With no readings it is a stray word, or with no text a wrong type."""

    text: str | None
    readings: Readings

    @staticmethod
    def of(cell: Any, column: Column, is_dates: bool) -> Cell:
        if not isinstance(cell, str):
            value = column.number_of(cell, is_dates)
            return Cell(None, {} if value is None else {"": value})
        if not (text := tidied(cell)) or text.lower() in MISSING_MARKERS:
            return Cell(text, {"": math.nan})
        if is_dates:
            return Cell(text, date_readings(text))
        if text.isdecimal():
            return Cell(text, {"": float(text)})
        return Cell(text, TRUTHS.get(text.lower()) or number_readings(text))

    @property
    def is_missing(self) -> bool:
        return math.isnan(self.readings.get("", 0))

    @property
    def is_plain(self) -> bool:
        """Whether any reader of files would take it as it is."""
        return "" in self.readings or bool(PLAIN_NUMERAL.fullmatch(self.text or ""))


class Cells:
    """A column's distinct cells, read as numbers or as dates."""

    def __init__(self, column: Column, is_dates: bool) -> None:
        self._column, self._is_dates = column, is_dates
        distinct, self._codes = column.distinct()
        self.all = [Cell.of(cell, column, is_dates) for cell in distinct]

    def rows_where(self, flags: Any) -> Array:
        return np.array([*flags, False])[self._codes]

    def settled(self, kind: ColumnKind) -> ColumnKind:
        """With the spelling that they show, unless it has one already."""
        texts = [cell.text for cell in self.all if cell.text and cell.readings]
        if len(signs := {sign for text in texts for sign in CURRENCY.findall(text)}) > 1:
            raise ValueError(
                f"Column {self._column.name!r} has amounts in {' and '.join(sorted(signs))}. "
                "Convert them to one currency, or give it the kind 'categorical' in `columns`."
            )
        kind = kind._replace(is_percent=kind.is_percent or any("%" in text for text in texts))
        telling = [cell for cell in self.all if cell.readings and "" not in cell.readings]
        if kind.spelling or all(cell.is_plain for cell in telling):
            return kind
        sure = {next(iter(cell.readings)): cell for cell in telling if len(cell.readings) == 1}
        if len(sure) == 2:
            shown = " and ".join(f"{name} ({cell.text!r})" for name, cell in sure.items())
            raise ValueError(
                f"Column {self._column.name!r} is written with both {shown}. Write it one way, or "
                "give it the kind 'categorical' in `columns`."
            )
        return kind._replace(spelling=next(iter(sure), ""))

    def values(self, spelling: str) -> Floats:
        """Stray words are missing."""
        values = []
        for cell in self.all:
            if "" in cell.readings or spelling in cell.readings:
                values.append(cell.readings.get(spelling, cell.readings.get("")))
            elif not cell.readings and cell.text is not None:
                values.append(math.nan)
            elif not spelling and (len(cell.readings) == 1 or (cell.readings and cell.is_plain)):
                values.append(cell.readings.get(POINT, next(iter(cell.readings.values()))))
            else:
                self._refuse(cell, spelling)
        return np.array([*values, math.nan])[self._codes]

    def _refuse(self, cell: Cell, spelling: str) -> None:
        column, is_bad = self._column, self.rows_where(other is cell for other in self.all)
        if not cell.readings:
            column.refuse(is_bad, f"must hold {'dates' if self._is_dates else 'numbers'}")
        if spelling:
            column.refuse(is_bad, f"is read with {spelling}")
        show = date_text if self._is_dates else "{:.15g}".format
        both = " or ".join(f"{show(value)} ({name})" for name, value in cell.readings.items())
        choices = " or ".join(f"columns={{{column.name!r}: {name!r}}}" for name in cell.readings)
        raise ValueError(
            f"Column {column.name!r} can be read in two ways: {column.first_of(is_bad)}, which may "
            f"be {both}. To choose, fit with {choices}."
        )

    def doubts(self, kind: ColumnKind) -> list[str]:
        name, found = self._column.name, []
        if any(is_stray := [not cell.readings for cell in self.all]):
            rows, what = self.rows_where(is_stray), "dates" if self._is_dates else "numbers"
            found.append(
                f"Column {name!r} holds {what}, but {self._column.first_of(rows)}. "
                f"Such cells, {rows.sum():,} in all, are taken as missing."
            )
        texts = [cell.text for cell in self.all if cell.text and cell.readings]
        if doubt := doubt_about(texts, self._is_dates, kind.spelling):
            found.append(f"In column {name!r}, {doubt}.")
        is_percent = ["%" in (cell.text or "") and bool(cell.readings) for cell in self.all]
        if any(is_percent) and not kind.is_percent:
            found.append(
                f"Column {name!r} was fitted without percent signs, but "
                f"{self._column.first_of(self.rows_where(is_percent))}. The sign is ignored, so "
                "divide such cells by 100 if the fit had fractions."
            )
        return found


def parsed(table: Table, schema: Schema, may_settle: bool = False) -> tuple[Table, Schema]:
    """The table with its columns of numbers and dates ready to be encoded.

    With `may_settle`, a column that has no spelling yet takes the one that these rows show.
    """
    columns, schema = dict(table.columns), dict(schema)
    for name, column in table.columns.items():
        if (kind := schema[name]).is_numeric and not column.is_typed():
            cells = Cells(column, kind.is_dates)
            schema[name] = kind = cells.settled(kind) if may_settle else kind
            columns[name] = ParsedColumn(column, cells.values(kind.spelling))
            for doubt in cells.doubts(kind):
                warn(doubt)
    return Table(list(columns.values()), table.n_rows), schema


def settled(table: Table, schema: Schema) -> Schema:
    """With the spellings that these rows show."""
    return schema | {
        name: Cells(column, kind.is_dates).settled(kind)
        for name, column in table.columns.items()
        if (kind := schema[name]).is_numeric and not column.is_typed()
    }
