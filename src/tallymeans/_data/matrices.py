"""Turning arrays, sparse matrices and data frames into rows that kernels can read."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from tallymeans._data.errors import ParameterError
from tallymeans._data.frames import frame_rows, is_dense_frame, small_frame_values
from tallymeans._engine.blocks import map_blocks
from tallymeans._engine.config import kernels
from tallymeans._engine.rows import DenseRows, Rows, SparseRows, converted, is_readable
from tallymeans._engine.steps import as_contiguous
from tallymeans._kernels.shared.blocks import Sparse

_INDEX_TYPES = (np.dtype(np.int32), np.dtype(np.int64))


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


def refuse_lazy(X: Any, name: str) -> None:
    if is_dask(X):
        raise TypeError(
            f"{name} is a Dask collection, which this call would load whole. Use "
            "tallymeans.dask.fit(estimator, X, y) and tallymeans.dask.predict(estimator, X)."
        )
    if nw.dependencies.is_polars_lazyframe(X):
        raise TypeError(
            f"{name} is a lazy frame, whose rows are needed: call {name}.collect() first."
        )


def check_width(n_columns: int, n_fitted: int, owner: str) -> None:
    if n_columns != n_fitted:
        raise ValueError(
            f"X has {n_columns} features, but {owner} is expecting {n_fitted} features as input."
        )


def as_rows(X: Any, owner: str) -> Rows:
    """Check the form of X. Its values are checked by the kernels that read them."""
    if is_plain_array(X):
        return DenseRows(np.asarray(X))
    if is_plain_csr(X):
        return _sparse_rows(X)
    if isinstance(X, Rows):
        return X
    if (values := small_frame_values(X)) is not None:
        return DenseRows(values)
    refuse_lazy(X, "X")
    if is_dense_frame(X):
        return frame_rows(X)
    try:
        checked = check_array(
            X, accept_sparse="csr", dtype="numeric", ensure_all_finite=False, estimator=owner
        )
        if checked.dtype.kind == "O":
            checked = checked.astype(np.float64)
    except OverflowError, TypeError, ValueError:
        _blame_object(X)
        raise
    if sparse.issparse(checked):
        return _sparse_rows(checked if is_readable(checked.data) else checked.astype(np.float64))
    if checked.dtype.kind not in "biuf":
        raise TypeError(f"X must hold real numbers, but its dtype is {checked.dtype}.")
    dtype = np.dtype(np.float32 if checked.dtype.char == "f" else np.float64)
    if np.ma.is_masked(X):
        return converted(lambda rows: X[rows].astype(dtype).filled(np.nan), X.shape, dtype)
    if is_readable(checked):
        return DenseRows(checked)
    return converted(lambda rows: checked[rows].astype(dtype), checked.shape, dtype)


def _blame_object(X: Any) -> None:
    """Name the first cell that is not a number, if X is a matrix of Python objects."""
    is_objects = isinstance(X, list | tuple) or getattr(X, "dtype", None) == np.dtype(object)
    if not is_objects or (cells := np.asarray(X, object)).ndim != 2:
        return
    for (row, column), cell in np.ndenumerate(cells):
        try:
            float(0 if cell is None else cell)
        except (OverflowError, TypeError, ValueError) as error:
            raise ParameterError(
                f"X must hold real numbers, but row {row}, column {column} does not: {error}"
            ) from None


def _sparse_rows(X: Any) -> SparseRows:
    indices, indptr = (
        as_contiguous(array if array.dtype in _INDEX_TYPES else array.astype(np.int64))
        for array in (X.indices, X.indptr)
    )
    n_rows, n_columns = X.shape
    if n_columns >= 2**31:
        raise ValueError(f"X has {n_columns:,} columns, and the limit is {2**31 - 1:,}.")
    if (
        indptr.shape != (n_rows + 1,)
        or indptr[0] != 0
        or indptr[-1] > min(len(indices), len(X.data))
        or np.count_nonzero(indptr[1:] < indptr[:-1])
    ):
        raise ValueError("X is a malformed CSR matrix: its indptr does not fit its cells.")
    longest = indptr[1] if n_rows == 1 else (indptr[1:] - indptr[:-1]).max()
    rows = SparseRows(Sparse(X.data, indices, indptr, n_columns, int(longest)))
    inspect: Any = kernels.csr.inspect
    faults = map_blocks(rows, lambda block, _: inspect(block), cost=5 + rows.cells_per_row / 2)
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
