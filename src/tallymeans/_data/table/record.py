"""One row of a table, as a service is asked about, read without an array for each column.

It takes only cells that call for no warning and no error. Any other row is read as a table.
"""

import functools
import math
from collections.abc import Hashable, Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from tallymeans._data.table.cells import category_of
from tallymeans._data.table.columns import Column, ParsedColumn
from tallymeans._data.table.parsing import Cell
from tallymeans._data.table.reading import Table
from tallymeans._data.table.schema import ColumnKind, Schema
from tallymeans._data.table.spelling import doubt_about


class Record(Table):
    """`row` has the cells as they are encoded: numbers, with NaN if missing, or categories."""

    n_rows = 1
    row: dict[Hashable, Any]

    def __init__(
        self, cells: Mapping[Hashable, Any], row: dict[Hashable, Any], kinds: Schema
    ) -> None:
        self._cells, self.row, self._kinds, self.n_columns = cells, row, kinds, len(row)

    @functools.cached_property
    def columns(self) -> dict[Hashable, Column]:  # type: ignore[override]
        columns = {}
        for name, value in self.row.items():
            column = Column(name, np.fromiter([self._cells[name]], object, 1), range(1))
            is_numeric = self._kinds[name].is_numeric
            columns[name] = ParsedColumn(column, np.array([value])) if is_numeric else column
        return columns


def as_record(X: Any, kinds: Schema) -> Record | None:
    """For a model that knows its columns by name."""
    if (cells := _cells_of(X)) is None:
        return None
    row: dict[Hashable, Any] = {}
    try:
        for name, kind in kinds.items():
            if kind.kind == "drop":
                continue
            if type(cell := cells[name]) not in (str, int, float) and not _is_single(cell):
                return None
            if kind.kind == "categorical":
                value: Any = category_of(cell)
            else:
                value = cell if kind.kind == "text" else _number(cell, kind)
            if isinstance(value, float) and math.isinf(value):
                return None
            row[name] = value
    except ArithmeticError, LookupError, TypeError, ValueError:
        return None
    return Record(cells, row, kinds) if row else None


def _is_single(cell: Any) -> bool:
    """Whether it is one value of a type that a column takes. An unhashable one raises TypeError."""
    hash(cell)
    return not (np.ndim(cell) or isinstance(cell, complex))


def _number(cell: Any, kind: ColumnKind) -> float:
    """Raises LookupError for a cell that takes more than one reading."""
    if type(cell) in (int, float) and not kind.is_dates:
        return float(cell)
    text, readings = Cell.of(cell, _NAMELESS, kind.is_dates)
    if text and (
        ("%" in text and not kind.is_percent) or doubt_about([text], kind.is_dates, kind.spelling)
    ):
        raise LookupError
    return readings[kind.spelling if kind.spelling in readings else ""]


_NAMELESS = Column(None, np.zeros(0), range(0))


def _cells_of(X: Any) -> Mapping[Hashable, Any] | None:
    if type(X) is list and len(X) == 1:
        X = X[0] if type(X[0]) is dict else None
    if type(X) is dict:
        return X
    if getattr(X, "shape", ())[:1] != (1,):
        return None
    if nw.dependencies.is_pandas_dataframe(X):
        # narwhals takes a millisecond for this.
        names, dtypes, cells = X.columns.tolist(), X.dtypes.tolist(), X.to_numpy(object)[0].tolist()
    elif nw.dependencies.is_polars_dataframe(X):
        frame = nw.from_native(X, eager_only=True)
        names, dtypes, cells = frame.columns, frame.schema.dtypes(), frame.row(0)
    else:
        return None
    # A narrow float is compared in its own type, which a Python number forgets.
    is_narrow = any(map(_is_narrow_float, dtypes))
    return (
        None if is_narrow or len(set(names)) < len(names) else dict(zip(names, cells, strict=True))
    )


def _is_narrow_float(dtype: Any) -> bool:
    if isinstance(dtype, nw.dtypes.DType):
        return dtype.is_float() and dtype != nw.Float64
    inner = getattr(getattr(dtype, "categories", None), "dtype", dtype)
    return getattr(inner, "kind", None) == "f" and inner.itemsize < 8
