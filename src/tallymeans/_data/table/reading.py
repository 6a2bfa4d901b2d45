"""A data frame or an array as columns of any type, found by name."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from tallymeans._data.matrices import check_width, refuse_lazy
from tallymeans._data.table.columns import Column
from tallymeans._engine.rows import Shaped
from tallymeans._engine.threads import run_all
from tallymeans._kernels.arrays import Array

#: Among fewer, work on a column is all Python, which threads would only slow.
LEAST_ROWS_FOR_THREADS = 5000


class Table(Shaped):
    def __init__(self, columns: list[Column], n_rows: int) -> None:
        self.columns = {column.name: column for column in columns}
        self.n_rows, self.n_columns = n_rows, len(columns)

    def select(self, names: Iterable[Hashable]) -> "Table":
        return Table([self.columns[name] for name in names], self.n_rows)

    def take(self, rows: slice | Array) -> "Table":
        n_rows = len(range(self.n_rows)[rows] if isinstance(rows, slice) else rows)
        if isinstance(rows, slice) and n_rows == self.n_rows:
            return self
        return Table([column.take(rows) for column in self.columns.values()], n_rows)


def map_columns(task: Callable[[Any], Any], items: Sequence[Any], n_rows: int) -> list[Any]:
    """As `run_all`, for tasks on columns of this many rows."""
    return run_all(task, items) if n_rows >= LEAST_ROWS_FOR_THREADS else list(map(task, items))


def is_frame(X: Any) -> bool:
    return nw.dependencies.is_into_dataframe(X)


def as_table(X: Any, owner: str) -> Table:
    """An array's columns are named by their positions."""
    refuse_lazy(X, "X")
    if not is_frame(X):
        array = _as_matrix(X, owner)
        rows = range(len(array))
        return Table([Column(j, cells, rows) for j, cells in enumerate(array.T)], len(array))
    frame = _open_frame(X)
    if 0 in X.shape:
        raise ValueError(f"{owner} needs at least one row and column, but X is {X.shape}.")
    return _frame_table(frame, frame.columns)


def matching_table(
    X: Any, owner: str, names: Sequence[Hashable], needed: Sequence[Hashable], by_name: bool
) -> Table:
    """The needed ones of a fitted model's columns: by name if X has names too, else by position."""
    if not (by_name and is_frame(X)):
        table = as_table(X, owner)
        check_width(table.n_columns, len(names), owner)
        for name, column in zip(names, table.columns.values(), strict=True):
            column.name = name
        return Table(list(table.columns.values()), table.n_rows)
    known = set((frame := _open_frame(X, needed)).columns)
    if missing := [name for name in needed if name not in known]:
        raise ValueError(f"X lacks the column(s) {missing[:10]}, which the model was fitted on.")
    if len(X) == 0:
        raise ValueError(f"{owner} needs at least one row, but X is {X.shape}.")
    return _frame_table(frame, needed)


def _open_frame(X: Any, needed: Sequence[Hashable] | None = None) -> nw.DataFrame[Any]:
    """pandas lets names repeat, which does no harm among columns that are not needed."""
    if getattr(getattr(X, "columns", None), "has_duplicates", False):
        is_repeat = X.columns.duplicated(keep=False)
        if used := [name for name in X.columns[is_repeat] if needed is None or name in needed]:
            raise ValueError(f"X has more than one column named {used[0]!r}.")
        X = X.loc[:, ~is_repeat]
    return nw.from_native(X, eager_only=True)


def _frame_table(frame: nw.DataFrame[Any], names: Sequence[Any]) -> Table:
    return Table([Column.of_series(name, frame.get_column(name)) for name in names], len(frame))


def _as_matrix(X: Any, owner: str) -> Array:
    if sparse.issparse(X):
        raise TypeError(f"{owner} takes no sparse input. The other Naive Bayes models do.")
    if np.ma.is_masked(X):
        X = np.where(X.mask, None, X.data)
    # Left to itself, NumPy would turn the numbers among strings into text.
    array = np.asarray(X, object if isinstance(X, list | tuple) else None)
    if array.ndim != 2:
        raise ValueError(
            f"Expected a data frame or a 2D array with rows of one length, but X has shape "
            f"{array.shape}. Reshape your data: one row is [row], and one column is frame[[name]]."
        )
    if 0 in array.shape:
        lacking = "0 sample(s)" if len(array) == 0 else "0 feature(s)"
        raise ValueError(
            f"Found array with {lacking} (shape={array.shape}) while a minimum of 1 is required."
        )
    return array
