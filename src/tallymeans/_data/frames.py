"""A data frame of numbers as rows, read in place wherever its columns allow."""

import math
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from tallymeans._engine.rows import FEW_CELLS, ColumnRows, DenseRows, Rows, converted, is_readable
from tallymeans._kernels.arrays import Array
from tallymeans._kernels.shared.blocks import Columns

_SMALL_CELLS = 2**14
_POLARS_LETTERS = {"Float32": "f", "Float64": "d", "Int32": "i", "Int64": "l", "UInt8": "B"}


def column_names(X: Any) -> list[Any] | None:
    """Of a pandas or Polars frame."""
    if nw.dependencies.is_pandas_dataframe(X):
        return X.columns.tolist()
    return X.columns if nw.dependencies.is_polars_dataframe(X) else None


def small_frame_values(X: Any) -> Array | None:
    """Of a pandas or Polars frame of plain numbers, which narwhals would take longer to open."""
    if nw.dependencies.is_pandas_dataframe(X) and 0 < X.size <= _SMALL_CELLS:
        dtypes: set[str] = {d.char if isinstance(d, np.dtype) else "O" for d in X.dtypes.tolist()}
    elif nw.dependencies.is_polars_dataframe(X) and 0 < X.height * X.width <= _SMALL_CELLS:
        dtypes = {_POLARS_LETTERS.get(type(d).__name__, "O") for d in X.dtypes}
    else:
        return None
    if not dtypes <= set("?bBhHiIlfd"):
        return None
    return np.require(X.to_numpy(), np.float32 if dtypes == {"f"} else np.float64, "A")


def is_dense_frame(X: Any) -> bool:
    is_sparse = nw.dependencies.is_pandas_dataframe(X) and hasattr(X, "sparse")
    return nw.dependencies.is_into_dataframe(X) and min(X.shape) > 0 and not is_sparse


def frame_rows(X: Any) -> Rows:
    if getattr(getattr(X, "columns", None), "has_duplicates", False):
        # narwhals takes no repeated names, and a matrix needs none.
        X = X.set_axis(range(X.shape[1]), axis=1)
    frame = nw.from_native(X, eager_only=True)
    # Dtypes that NumPy's letters describe are quicker to ask than narwhals' schema.
    dtypes = list(getattr(X, "dtypes", [None]))
    is_like_numpy = hasattr(dtypes[0], "kind")
    dtypes = dtypes if is_like_numpy else frame.schema.dtypes()
    kinds = {dtype: _kind_of(dtype) for dtype in set(dtypes)}
    if bad := {dtype for dtype, kind in kinds.items() if kind not in "biufO"}:
        name, found = next(
            pair for pair in zip(frame.columns, dtypes, strict=True) if pair[1] in bad
        )
        raise TypeError(f"X must hold real numbers, but column {name!r} is {found}.")
    is_float32 = all(str(dtype).lower() == "float32" for dtype in kinds)
    dtype = np.dtype(np.float32 if is_float32 else np.float64)
    if len(kinds) == 1 and hasattr(X, "to_numpy"):
        head = X if len(frame) <= 2 else frame[:2].to_native()
        if np.may_share_memory(sample := head.to_numpy(), head.to_numpy()) and is_readable(sample):
            return DenseRows(X.to_numpy())
    # Among few cells, converting them all costs less than asking the frame for each column.
    if math.prod(frame.shape) > FEW_CELLS and (columns := _column_views(frame)):
        return ColumnRows(Columns(tuple(columns), range(len(frame)), dtype))

    def convert(rows: Any) -> Array:
        part = frame if isinstance(rows, slice) and rows == slice(None) else frame[rows]
        try:
            # Asked for no dtype, pandas may join the columns as integers, which have no NaN.
            values = part.to_native().to_numpy(dtype) if is_like_numpy else part.to_numpy()
            return np.require(values, dtype, ["A"])
        except OverflowError, TypeError, ValueError:
            return np.array([_converted(column) for column in part.iter_columns()], dtype).T

    return converted(convert, frame.shape, dtype)


def _column_views(frame: nw.DataFrame[Any]) -> list[Array] | None:
    """Every column as an array of numbers, if none has to be copied for that."""
    if nw.dependencies.is_pandas_dataframe(whole := frame.to_native()) and all(
        isinstance(dtype, np.dtype) for dtype in whole.dtypes
    ):
        # Wrapping each of thousands of columns would take longer than a fit.
        arrays = [column.to_numpy() for _, column in whole.items()]
        return arrays if all(map(is_readable, arrays)) else None
    views = []
    for column in frame.iter_columns():
        native = column.to_native()
        if isinstance(dtype := getattr(native, "dtype", None), np.dtype):
            is_plain = dtype.kind in "biuf"
        else:
            is_plain = column.dtype.is_integer() or column.dtype.is_float()
            is_plain = is_plain and getattr(native, "n_chunks", int)() == 1
            is_plain = is_plain and not column.null_count()
        if not (is_plain and is_readable(view := native.to_numpy())):
            return None
        views.append(view)
    return views


def _kind_of(dtype: Any) -> str:
    """NumPy's letter for the dtype, as far as it matters here."""
    if hasattr(dtype, "kind"):
        return dtype.kind
    if dtype.is_numeric() or dtype == nw.Boolean:
        return "f"
    return "O" if dtype in (nw.Object, nw.Unknown) else "U"


def _converted(column: nw.Series[Any]) -> Array:
    """For a column that NumPy cannot convert as it is: a null, such as pandas' NA, has no float."""
    try:
        if column.dtype.is_numeric() or column.dtype == nw.Boolean:
            return floats_of(column)
        cells = np.asarray(column.to_native(), object)
        return np.where(column.is_null().to_numpy(), np.nan, cells).astype(np.float64)
    except (NotImplementedError, OverflowError, TypeError, ValueError) as error:
        raise ValueError(f"Column {column.name!r} must hold numbers: {error}") from None


def floats_of(column: nw.Series[Any]) -> Array:
    """float32 if it is that, else float64, with NaN for a null."""
    if not column.dtype.is_integer():
        return column.cast(nw.Float32 if column.dtype == nw.Float32 else nw.Float64).to_numpy()
    # Arrow refuses to cast an integer that a float would round.
    if not column.null_count():
        return column.to_numpy().astype(np.float64)
    return np.where(column.is_null().to_numpy(), np.nan, column.fill_null(0).to_numpy())
