"""Turning arrays, sparse matrices and data frames into rows that kernels can read."""

import functools
import math
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from tallymeans._engine.blocks import map_blocks
from tallymeans._engine.config import kernels
from tallymeans._engine.rows import ConvertedRows, DenseRows, Rows, SparseRows, is_readable
from tallymeans._kernels.arguments import Array, Sparse

_INDEX_TYPES = (np.dtype(np.int32), np.dtype(np.int64))
#: Converted input of at most this many cells is kept, so that later passes need not convert it.
_KEPT_CELLS = 2**20


def is_plain_array(X: Any) -> bool:
    return type(X) in (np.ndarray, np.memmap) and X.ndim == 2 and X.size > 0 and is_readable(X)


def is_plain_csr(X: Any) -> bool:
    return (
        isinstance(X, sparse.csr_matrix | sparse.csr_array)
        and X.ndim == 2
        and min(X.shape) > 0
        and is_readable(X.data)
    )


def is_dask(X: Any) -> bool:
    return type(X).__module__.startswith(("dask.", "dask_expr."))


def refuse_dask(X: Any, name: str) -> None:
    if is_dask(X):
        raise TypeError(
            f"{name} is a Dask collection, which this call would load whole. Use "
            "tallymeans.dask.fit(estimator, X, y) and tallymeans.dask.predict(estimator, X)."
        )


def as_rows(X: Any, owner: str) -> Rows:
    """Check the form of X. Its values are checked by the kernels that read them."""
    if is_plain_array(X):
        return DenseRows(np.asarray(X))
    if is_plain_csr(X):
        return _sparse_rows(X)
    if isinstance(X, Rows):
        return X
    refuse_dask(X, "X")
    if nw.dependencies.is_into_dataframe(X) and min(X.shape) > 0 and not _is_sparse_frame(X):
        return _frame_rows(X)
    if nw.dependencies.is_polars_lazyframe(X):
        raise TypeError(f"{owner} needs the rows of the lazy frame: call X.collect() first.")
    checked = check_array(
        X, accept_sparse="csr", dtype="numeric", ensure_all_finite=False, estimator=owner
    )
    if sparse.issparse(checked):
        return _sparse_rows(checked if is_readable(checked.data) else checked.astype(np.float64))
    if checked.dtype.kind not in "biufO":
        raise TypeError(f"X must hold real numbers, but its dtype is {checked.dtype}.")
    dtype = np.dtype(np.float32 if checked.dtype.char == "f" else np.float64)
    if np.ma.is_masked(X):
        return _converted(lambda rows: X[rows].astype(dtype).filled(np.nan), X.shape, dtype)
    if is_readable(checked):
        return DenseRows(checked)
    return _converted(lambda rows: checked[rows].astype(dtype), checked.shape, dtype)


def _converted(convert: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Rows:
    if shape[0] * shape[1] <= _KEPT_CELLS:
        return DenseRows(convert(slice(None)))
    return ConvertedRows(convert, shape, dtype)


def _sparse_rows(X: Any) -> SparseRows:
    indices, indptr = (
        np.require(array, array.dtype if array.dtype in _INDEX_TYPES else np.int64, ["C", "A"])
        for array in (X.indices, X.indptr)
    )
    n_rows, n_columns = X.shape
    if n_columns >= 2**31:
        raise ValueError(f"X has {n_columns:,} columns, and the limit is {2**31 - 1:,}.")
    if (
        indptr.shape != (n_rows + 1,)
        or indptr[0] != 0
        or indptr[-1] > min(len(indices), len(X.data))
        or (indptr[1:] < indptr[:-1]).any()
    ):
        raise ValueError("X is a malformed CSR matrix: its indptr does not fit its cells.")
    rows = SparseRows(Sparse(X.data, indices, indptr, n_columns, int(np.diff(indptr).max())))
    faults = map_blocks(
        rows, lambda _, span: kernels.csr.inspect(rows.block(span)), cost=5 + rows.cells_per_row / 2
    )
    if any(outside for outside, _ in faults):
        raise ValueError(
            f"X is a malformed CSR matrix: it has a column index outside 0 to {n_columns - 1}."
        )
    if any(repeated for _, repeated in faults):
        # Built afresh, since the matrix may carry a stale note that it has no repeats.
        summed = sparse.csr_array((X.data, indices, indptr), shape=X.shape, copy=True)
        summed.sum_duplicates()
        return _sparse_rows(summed)
    return rows


def _is_sparse_frame(X: Any) -> bool:
    return nw.dependencies.is_pandas_dataframe(X) and hasattr(X, "sparse")


def _frame_rows(X: Any) -> Rows:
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
        except (TypeError, ValueError):
            for position, name in enumerate(frame.columns):
                column = part.iloc[:, [position]] if is_pandas else part.select(name)
                try:
                    _to_floats(column, is_pandas, dtype)
                except (TypeError, ValueError) as error:
                    raise ValueError(f"Column {name!r} must hold numbers: {error}") from None
            raise

    if len(kinds) == 1:
        head = frame.iloc[:2] if is_pandas else frame[:2]
        if np.may_share_memory(sample := head.to_numpy(), head.to_numpy()) and is_readable(sample):
            return DenseRows(frame.to_numpy())
    # Slicing a frame costs far more than slicing its columns' arrays.
    if math.prod(frame.shape) > _KEPT_CELLS and (columns := _column_views(frame, is_pandas)):
        return ConvertedRows(functools.partial(_side_by_side, columns, dtype), frame.shape, dtype)
    return _converted(convert, frame.shape, dtype)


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
        if not is_plain:
            return None
        views.append(column.to_numpy())
    return views


def _side_by_side(columns: list[Array], dtype: np.dtype[Any], rows: Any) -> Array:
    joined = np.concatenate([column[rows] for column in columns], dtype=dtype)
    return joined.reshape(len(columns), -1).T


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
