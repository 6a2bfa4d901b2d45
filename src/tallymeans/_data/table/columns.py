"""One column of a table as it was loaded, read as numbers, categories or texts."""

import datetime
import functools
import sys
from collections.abc import Hashable
from decimal import Decimal
from numbers import Real
from typing import Any, Literal, NoReturn

import narwhals.stable.v2 as nw
import numpy as np

from tallymeans._data.frames import floats_of
from tallymeans._data.numbering import number_values
from tallymeans._data.table.cells import EPOCH, Category, category_of
from tallymeans._data.table.spelling import seconds_of
from tallymeans._engine.config import kernels
from tallymeans._kernels.arrays import Array, Floats

type Content = Literal["numbers", "dates", "booleans", "categories", "text", "nothing"]

_LETTERS: dict[Any, str] = {
    nw.Boolean: "b",
    nw.Date: "M",
    nw.Datetime: "M",
    nw.Duration: "m",
    nw.Categorical: "C",
    nw.Enum: "C",
}
_FEW_TEXTS = 5000  # are numbered as Python strings sooner than a frame can plan a query
_SECOND = np.timedelta64(1, "s")


class Column:
    """`cells` is a NumPy array or a narwhals series.

    `rows` says where each cell stands in the user's table, for error messages.
    """

    def __init__(self, name: Hashable, cells: Any, rows: range | Array) -> None:
        self.name, self._cells, self._rows = name, cells, rows

    @staticmethod
    def of_series(name: Hashable, series: nw.Series[Any]) -> Column:
        """One that wraps a plain array is read as that, which is quicker."""
        native, rows = series.to_native(), range(len(series))
        if isinstance(dtype := getattr(native, "dtype", None), np.dtype) and dtype.kind not in "mM":
            return Column(name, native.to_numpy(), rows)
        # Arrow can neither take from views of strings nor match them.
        is_views = dtype is None and str(native.type) == "string_view"
        return Column(name, series.cast(nw.String) if is_views else series, rows)

    def __len__(self) -> int:
        return len(self._rows)

    def take(self, rows: Any) -> Column:
        if isinstance(rows, slice) and rows == slice(None):
            return self
        cells = self._cells[rows]
        if isinstance(self._rows, range) and not isinstance(rows, slice):
            return Column(self.name, cells, self._rows.start + rows)
        return Column(self.name, cells, self._rows[rows])

    def cell(self, row: int) -> Any:
        cell = self._cells[row]
        return cell.item() if isinstance(cell, np.number | np.str_) else cell

    def first_of(self, is_chosen: Array) -> str:
        row = int(is_chosen.argmax())
        return f"row {self._rows[row]} is {self.cell(row)!r:.80}"

    def refuse(self, is_bad: Array, complaint: str) -> NoReturn:
        raise ValueError(f"Column {self.name!r} {complaint}, but {self.first_of(is_bad)}.")

    def _kind(self) -> str:
        """NumPy's letter for the dtype, with "C" for categories."""
        dtype = self._cells.dtype
        if not isinstance(self._cells, nw.Series):
            if dtype.kind == "c":
                raise ValueError(f"Complex data not supported: see column {self.name!r}.")
            return dtype.kind
        if dtype.is_numeric():
            return "i" if dtype.is_integer() else "f"
        if dtype.is_nested():
            raise TypeError(f"Column {self.name!r} must hold single values, not {dtype}.")
        return _LETTERS.get(dtype.base_type(), "O")

    def is_all_strings(self) -> bool:
        """Whether its dtype says so, and no cell is missing."""
        cells = self._cells
        return isinstance(cells, nw.Series) and cells.dtype == nw.String and not cells.null_count()

    def is_typed(self) -> bool:
        """Whether its dtype is one of numbers or times, so that it holds no text."""
        return self._kind() in "biufmM"

    def content(self) -> Content:
        """By the cells' types alone. Any mix, and whatever text may stand for, is "text"."""
        kind = self._kind()
        if kind in "iufmM":
            if np.isnan(self.numbers(kind == "M")).all():
                return "nothing"
            return "dates" if kind == "M" else "numbers"
        cells = self.distinct()[0]

        def are_all(types: Any) -> bool:
            return all(isinstance(cell, types) or self._category_of(cell) is None for cell in cells)

        if are_all(()):
            return "nothing"
        if kind == "C":
            return "categories"
        if are_all(bool | np.bool_):
            return "booleans"
        return "numbers" if are_all(Real | Decimal | datetime.timedelta) else "text"

    def numbers(self, dates: bool) -> Array:
        """float32 or float64, with NaN for a missing cell. Times are seconds, from 1970 in UTC.

        A column that is not typed must be parsed first.
        """
        kind = self._kind()
        values = self._seconds() if kind in "mM" else self._floats()
        if dates != (kind == "M") and not np.isnan(values).all():
            self.refuse(~np.isnan(values), f"must hold {'dates' if dates else 'numbers'}")
        return self._finite(values)

    def _finite(self, values: Array) -> Array:
        if (is_infinite := np.isinf(values)).any():
            self.refuse(is_infinite, "must not contain infinity")
        return values

    def categories(self) -> tuple[list[Category | None], Array]:
        """A list, which may repeat itself and ends in None, and each row's position in it."""
        cells, codes = self.distinct()
        found = [*map(self._category_of, cells), None]
        if infinite := [at for at, category in enumerate(found) if category in (np.inf, -np.inf)]:
            self.refuse(np.isin(codes, infinite), "must not contain infinity")
        return found, codes

    def texts(self) -> Array:
        cells, codes = self.distinct()
        texts = [cell if isinstance(cell, str) else self._category_of(cell) for cell in cells]
        return np.array([None if t is None else str(t) for t in [*texts, None]], object)[codes]

    def _floats(self) -> Array:
        cells = self._cells
        if isinstance(cells, nw.Series):
            return floats_of(cells)
        return np.asarray(cells, np.float32 if cells.dtype == np.float32 else np.float64)

    def _seconds(self) -> Array:
        cells = self._cells
        if isinstance(cells, nw.Series) and (cells := cells.to_numpy()).dtype.kind == "O":
            # Some libraries give dates that have gaps as Python objects.
            distinct, codes = self.distinct()
            seconds = [self.number_of(cell, self._kind() == "M") for cell in distinct]
            return np.array([*seconds, None], np.float64)[codes]
        if cells.dtype.kind == "M":
            cells = cells.astype("M8[us]") - np.datetime64(EPOCH)
        return cells / _SECOND

    def distinct(self) -> tuple[list[Any], Array]:
        """The distinct cells, and each row's position among them, which may be -1 if missing."""
        cells, kind = self._cells, self._kind()
        if isinstance(cells, nw.Series):
            # narwhals has no such method, and its steps take pandas several times as long.
            if hasattr(native := cells.to_native(), "factorize"):
                codes, distinct = native.factorize()
                return list(distinct.to_numpy()), codes
            is_few = len(cells) < _FEW_TEXTS and cells.dtype in (nw.String, nw.Categorical, nw.Enum)
            if not is_few and cells.dtype not in (nw.Object, nw.Unknown):
                return self._distinct_in_frame()
            cells = np.fromiter(cells.to_list(), object, len(cells))
        elif kind not in "OT":
            return _distinct_in_array(cells)
        try:
            return kernels.distinct.number_objects(cells.astype(object, copy=False))
        except TypeError as error:
            raise TypeError(
                f"Column {self.name!r} must hold single values: "
                f"each argument must be a string or a number ({error})."
            ) from None

    def _distinct_in_frame(self) -> tuple[list[Any], Array]:
        cells = self._cells
        if cells.dtype.is_float():
            return _distinct_in_array(cells.to_numpy())
        if cells.dtype.is_numeric() or cells.dtype.is_temporal():
            # As Python objects, these may lose their unit or scale, so they are matched by rank.
            ranks = cells.rank("dense").cast(nw.Int64).fill_null(0).to_numpy()
            return cells.drop_nulls().unique().sort().to_list(), ranks - 1
        distinct = cells.drop_nulls().unique().to_list()
        if not distinct:
            return [], np.full(len(cells), -1, np.int32)
        codes = cells.replace_strict(distinct, list(range(len(distinct))), return_dtype=nw.Int32)
        return distinct, codes.fill_null(-1).to_numpy()

    def _category_of(self, cell: Any) -> Category | None:
        try:
            return category_of(cell)
        except (OverflowError, TypeError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"Cannot read column {self.name!r}: {error}.") from None

    def number_of(self, cell: Any, dates: bool) -> float | None:
        """For a cell that is not text: NaN if it is missing, and None if it is something else."""
        if (category := self._category_of(cell)) is None:
            return np.nan
        if dates:
            return seconds_of(category) if isinstance(category, str) else None
        if isinstance(category, str):
            return None
        return float(category) if abs(category) <= sys.float_info.max else np.inf


def _distinct_in_array(cells: Array) -> tuple[list[Any], Array]:
    distinct, codes = number_values(cells)
    return list(distinct), codes


class FactorizedColumn(Column):
    """It keeps its distinct cells once it has found them, at the cost of a code for each row."""

    def __init__(self, column: Column) -> None:
        super().__init__(column.name, column._cells, column._rows)
        self.distinct = functools.cache(column.distinct)  # type: ignore[method-assign]


class ParsedColumn(Column):
    """Text that has been read as numbers or dates. It still shows its cells as they were."""

    def __init__(self, column: Column, values: Floats) -> None:
        super().__init__(column.name, column._cells, column._rows)
        self._values = values

    def take(self, rows: Any) -> ParsedColumn:
        return ParsedColumn(super().take(rows), self._values[rows])

    def numbers(self, dates: bool) -> Floats:
        return self._finite(self._values)
