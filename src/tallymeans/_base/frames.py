"""A data frame of numbers as rows, read in place wherever its columns allow."""

import math
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from tallymeans._engine.rows import FEW_CELLS, ColumnRows, DenseRows, Rows, converted, is_readable
from tallymeans._kernels.arguments import Array, Columns


def is_dense_frame(X: Any) -> bool:
    is_sparse = nw.dependencies.is_pandas_dataframe(X) and hasattr(X, "sparse")
    return nw.dependencies.is_into_dataframe(X) and min(X.shape) > 0 and not is_sparse


def frame_rows(X: Any) -> Rows:
    is_pandas = nw.dependencies.is_pandas_dataframe(X)
    frame = X if is_pandas else nw.from_native(X, eager_only=True)
    if is_pandas:
        kinds = {dtype: dtype.kind for dtype in set(frame.dtypes)}
        dtypes = list(frame.dtypes)
    else:
        dtypes = frame.schema.dtypes()
        kinds = {dtype: _kind_of(dtype) for dtype in set(dtypes)}
    for name, column_dtype in zip(frame.columns, dtypes, strict=True):
        if kinds[column_dtype] not in "biufO":
            raise TypeError(f"X must hold real numbers, but column {name!r} is {column_dtype}.")
    all_single = all(str(dtype).lower() == "float32" for dtype in kinds)
    dtype = np.dtype(np.float32 if all_single else np.float64)

    def convert(rows: Any) -> Array:
        part = frame.iloc[rows] if is_pandas else frame[rows]
        try:
            return _to_floats(part, is_pandas, dtype)
        except (OverflowError, TypeError, ValueError):
            for position, name in enumerate(frame.columns):
                column = part.iloc[:, [position]] if is_pandas else part.select(name)
                try:
                    _to_floats(column, is_pandas, dtype)
                except (OverflowError, TypeError, ValueError) as error:
                    raise ValueError(f"Column {name!r} must hold numbers: {error}") from None
            raise

    if len(kinds) == 1:
        head = frame.iloc[:2] if is_pandas else frame[:2]
        if np.may_share_memory(sample := head.to_numpy(), head.to_numpy()) and is_readable(sample):
            return DenseRows(frame.to_numpy())
    # Among few cells, converting them all costs less than asking the frame for each column.
    if math.prod(frame.shape) > FEW_CELLS and (columns := _column_views(frame, is_pandas)):
        return ColumnRows(Columns(tuple(columns), range(len(frame)), dtype))
    return converted(convert, frame.shape, dtype)


def _column_views(frame: Any, is_pandas: bool) -> list[Array] | None:
    """Every column as an array of numbers, if none has to be copied for that."""
    views = []
    for column in (series for _, series in frame.items()) if is_pandas else frame.iter_columns():
        if is_pandas:
            is_plain = isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf"
        else:
            is_plain = (
                column.dtype.is_integer() or column.dtype.is_float()
            ) and not column.null_count()
            is_plain = is_plain and getattr(column.to_native(), "n_chunks", int)() == 1
        if not (is_plain and is_readable(view := column.to_numpy())):
            return None
        views.append(view)
    return views


def _kind_of(dtype: Any) -> str:
    """The letter that NumPy would have for a narwhals dtype, as far as it matters here."""
    if dtype.is_numeric() or dtype == nw.Boolean:
        return "f"
    return "O" if dtype in (nw.Object, nw.Unknown) else "U"


def _to_floats(part: Any, is_pandas: bool, dtype: np.dtype[Any]) -> Array:
    if not is_pandas:
        return np.require(part.to_numpy(), dtype, ["A"])
    try:
        return np.require(part.to_numpy(dtype), dtype, ["A"])
    except (TypeError, ValueError):
        # pd.NA has no float value of its own.
        return part.to_numpy(object, na_value=np.nan).astype(dtype)
