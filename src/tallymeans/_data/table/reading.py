"""A data frame, records or an array as columns of any type, found by name."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from tallymeans._data.matrices import check_width, refuse_lazy
from tallymeans._data.table.cells import folded, is_missing
from tallymeans._data.table.columns import Column
from tallymeans._engine.rows import Shaped
from tallymeans._engine.threads import run_all
from tallymeans._kernels.arrays import Array

#: Among fewer, work on a column is all Python, which threads would only slow.
LEAST_ROWS_FOR_THREADS = 5000


class Table(Shaped):
    #: A lone row's cells by name, if they are ready to be encoded: see `record.py`.
    row: dict[Hashable, Any] | None = None

    def __init__(self, columns: list[Column], n_rows: int) -> None:
        self.columns = {column.name: column for column in columns}
        self.n_rows, self.n_columns = n_rows, len(columns)

    def select(self, names: Iterable[Hashable]) -> Table:
        return Table([self.columns[name] for name in names], self.n_rows)

    def take(self, rows: slice | Array) -> Table:
        n_rows = len(range(self.n_rows)[rows] if isinstance(rows, slice) else rows)
        if isinstance(rows, slice) and n_rows == self.n_rows:
            return self
        return Table([column.take(rows) for column in self.columns.values()], n_rows)


def map_columns(task: Callable[[Any], Any], items: Sequence[Any], n_rows: int) -> list[Any]:
    """As `run_all`, for tasks on columns of this many rows."""
    return run_all(task, items) if n_rows >= LEAST_ROWS_FOR_THREADS else list(map(task, items))


def has_names(X: Any) -> bool:
    """Whether it is a frame, or records."""
    return nw.dependencies.is_into_dataframe(X) or _is_records(X)


def as_table(X: Any, owner: str) -> Table:
    """An array's columns are named by their positions."""
    refuse_lazy(X, "X")
    if not has_names(X):
        array = _as_matrix(X, owner)
        rows = range(len(array))
        return Table([Column(j, cells, rows) for j, cells in enumerate(array.T)], len(array))
    names, table_of = _opened(X, owner)
    if not names:
        raise ValueError(f"{owner} needs at least one row and column, but X has no columns.")
    return table_of(names)


class Texts(Table):
    """One column, which was given as a plain sequence of strings."""


def as_texts(X: Any, name: Hashable, is_sure: bool = False) -> Texts | None:
    """None unless X is one flat sequence with strings in it; or if sure, with only gaps."""
    if isinstance(X, str | bytes):
        raise ValueError("Expected a table or a sequence of texts, not one string: pass a list.")
    if nw.dependencies.is_into_series(X):
        X = nw.from_native(X, series_only=True).to_list()
    elif hasattr(X, "to_pylist") and not has_names(X):
        X = X.to_pylist()
    elif isinstance(X, Iterator) or (getattr(X, "ndim", 0) == 1 and not sparse.issparse(X)):
        X = list(X)
    if not (isinstance(X, list | tuple) and X):
        return None
    first = next(
        (cell for cell in X if np.ndim(cell) or not is_missing(cell)), "" if is_sure else None
    )
    if not isinstance(first, str):
        return None
    return Texts([Column(name, np.fromiter(X, object, len(X)), range(len(X)))], len(X))


def matching_table(
    X: Any, owner: str, names: Sequence[Hashable], needed: Sequence[Hashable], by_name: bool
) -> Table:
    """The needed ones of a fitted model's columns: by name if X has names too, else by position."""
    if by_name and has_names(X):
        known, table_of = _opened(X, owner, needed)
        table, names = table_of(_matched(known, names, needed)), needed
    else:
        table = as_table(X, owner)
        check_width(table.n_columns, len(names), owner)
    for name, column in zip(names, table.columns.values(), strict=True):
        column.name = name
    return Table(list(table.columns.values()), table.n_rows)


def _matched(
    known: Sequence[Hashable], names: Sequence[Hashable], needed: Sequence[Hashable]
) -> Sequence[Hashable]:
    """X's name for each needed column: the same, or else the only one that is spelt like it."""
    exact = set(known)
    if not (missing := [name for name in needed if name not in exact]):
        return needed
    alike: dict[Hashable, list[Hashable]] = {}
    for name in exact.difference(names):
        alike.setdefault(folded(name), []).append(name)
    claims = Counter(map(folded, missing))
    found = {name: alike.get(folded(name), []) for name in missing}
    if lacking := [name for name in missing if len(found[name]) != 1 or claims[folded(name)] > 1]:
        raise ValueError(f"X lacks the column(s) {lacking[:10]}, which the model was fitted on.")
    return [found[name][0] if name in found else name for name in needed]


def _opened(
    X: Any, owner: str, needed: Sequence[Hashable] | None = None
) -> tuple[Sequence[Hashable], Callable[[Sequence[Any]], Table]]:
    """The names of a frame's or of records' columns, and what makes a table of some of them."""
    column_of: Callable[[Any], Column]
    names: Sequence[Hashable]
    if not _is_records(X):
        frame = _open_frame(X, needed)
        names, n_rows = frame.columns, len(frame)
        column_of = lambda name: Column.of_series(name, frame.get_column(name))  # noqa: E731
    else:
        names, n_rows, cells_of = _open_records(X)

        def column_of(name: Hashable) -> Column:
            return Column(name, np.fromiter(cells_of(name), object, n_rows), range(n_rows))

    if n_rows == 0:
        raise ValueError(f"{owner} needs at least one row, but X has none.")
    return names, lambda chosen: Table(list(map(column_of, chosen)), n_rows)


def _is_records(X: Any) -> bool:
    """One dict, a list of dicts or of labelled series, or a dict of columns."""
    if isinstance(X, Mapping):
        return not sparse.issparse(X)  # one format of which is a dict
    return isinstance(X, list | tuple) and len(X) > 0 and _is_record(X[0])


def _open_records(X: Any) -> tuple[list[Hashable], int, Callable[[Hashable], Iterable[Any]]]:
    """The columns' names, the number of rows, and what gives a column's cells."""
    if isinstance(X, Mapping) and X and all(np.ndim(cells) == 1 for cells in X.values()):
        if len(lengths := set(map(len, X.values()))) > 1:
            raise ValueError("X is a dict of columns, but they differ in length.")
        return list(X), lengths.pop(), X.__getitem__
    rows = [X] if isinstance(X, Mapping) else X
    if not all(map(_is_record, rows)):
        raise ValueError("X mixes rows that have names for their cells with rows that have none.")
    records = [row if isinstance(row, Mapping) else row.to_dict() for row in rows]
    names = list(dict.fromkeys(key for row in records for key in row))
    return names, len(records), lambda name: (row.get(name) for row in records)


def _is_record(row: Any) -> bool:
    if nw.dependencies.is_pandas_like_series(row):
        return row.index.tolist() != list(range(len(row)))
    return isinstance(row, Mapping)


def _open_frame(X: Any, needed: Sequence[Hashable] | None = None) -> nw.DataFrame[Any]:
    """pandas lets names repeat, which does no harm among columns that are not needed."""
    if getattr(getattr(X, "columns", None), "has_duplicates", False):
        is_repeat = X.columns.duplicated(keep=False)
        if used := [name for name in X.columns[is_repeat] if needed is None or name in needed]:
            raise ValueError(f"X has more than one column named {used[0]!r}.")
        X = X.loc[:, ~is_repeat]
    return nw.from_native(X, eager_only=True)


def _as_matrix(X: Any, owner: str) -> Array:
    if sparse.issparse(X):
        raise TypeError(f"{owner} takes no sparse input. The estimators for matrices do.")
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
