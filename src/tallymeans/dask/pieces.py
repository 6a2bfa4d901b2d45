"""A Dask collection as pieces of rows, each with its labels and weights, and tasks on them."""

import contextlib
import itertools
import uuid
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import dask
import dask.array as da
import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from tallymeans._data.matrices import is_dask
from tallymeans._data.pairing import has_index
from tallymeans._engine.config import config_context
from tallymeans._kernels.arrays import Array

_FAN_IN = 8
_ORDERS_DIFFER = (
    "{}, so rows could be paired with other rows' values: dask.dataframe.from_pandas sorts a frame "
    "by its index. Keep {name} as a column of the same Dask frame, or pass sort=False."
)


class Piece(NamedTuple):
    number: int
    X: Any
    y: Any
    weights: Any

    def take(self, rows: Array) -> Piece:
        X = self.X.tocsr() if sparse.issparse(self.X) else self.X
        rest = (None if part is None else np.asarray(part)[rows] for part in self[2:])
        return Piece(self.number, getattr(X, "iloc", X)[rows], *rest)


def as_matrix(X: Any) -> Any:
    """X with whole rows in every block."""
    if not is_dask(X) or getattr(X, "ndim", None) != 2:
        raise TypeError(f"X must be a 2D Dask array or a Dask frame, not {type(X).__name__}.")
    if isinstance(X, da.Array) and X.numblocks[1] > 1:
        return X.rechunk({1: -1})
    return X


def _blocks(collection: Any) -> list[Any]:
    # Optimised apart, a frame and one of its columns may end up with different partitions.
    is_array = isinstance(collection, da.Array)
    return list(np.ravel(collection.to_delayed()) if is_array else collection.to_delayed(False))


def _lengths(collection: Any, blocks: list[Any]) -> tuple[int, ...]:
    if _has_known_lengths(collection):
        return collection.chunks[0]
    return dask.compute(*(task(_length, block) for block in blocks))


def _length(block: Any) -> int:
    return block.shape[0]


def _has_known_lengths(collection: Any) -> bool:
    return isinstance(collection, da.Array) and not np.isnan(collection.shape[0])


def _beside(X: Any, X_blocks: list[Any], column: Any, name: str) -> list[Any]:
    """The column's blocks, cut as X's are. Where lengths are unknown, each piece checks its own."""
    if column is None:
        return [None] * len(X_blocks)
    if is_dask(column):
        blocks = _blocks(column)
        if len(blocks) == len(X_blocks) and not (
            _has_known_lengths(X) and _has_known_lengths(column)
        ):
            return blocks
        ends = np.cumsum([0, *_lengths(column, blocks)])
    else:
        values = column if _has_own_index(column) else np.asarray(column)
        if values.ndim == 0:
            raise ValueError(f"{name} must have a value for each row, but it is {column!r}.")
        if not _has_own_index(column) and _was_sorted_by_dask(X):
            raise ValueError(_ORDERS_DIFFER.format(f"{name} has no index to match X's", name=name))
        blocks, ends = [shared(values)], np.array([0, len(values)])
    wanted = np.cumsum([0, *_lengths(X, X_blocks)])
    if wanted[-1] != ends[-1]:
        raise ValueError(f"X has {wanted[-1]} rows, but {name} has {ends[-1]}.")
    recut = []
    for start, stop in itertools.pairwise(wanted):
        first = min(int(np.searchsorted(ends, start, "right")) - 1, len(blocks) - 1)
        last = max(first + 1, int(np.searchsorted(ends, stop)))
        recut.append(task(_cut_out, blocks[first:last], start - ends[first], stop - ends[first]))
    return recut


def _has_own_index(column: Any) -> bool:
    """A range only counts the rows, and each partition of a file may start one afresh."""
    return has_index(column) and not isinstance(
        column.index, nw.get_native_namespace(column).RangeIndex
    )


def _was_sorted_by_dask(X: Any) -> bool:
    """`from_pandas` sorts a frame by its index unasked. Only its expression shows that it did."""
    if isinstance(X, da.Array):
        return False
    sources = (step for step in X.expr.walk() if type(step).__name__ == "FromPandas")
    return any(source.frame is not source.operand("frame") for source in sources)


def _cut_out(blocks: list[Any], start: int, stop: int) -> Any:
    whole = blocks[0] if len(blocks) == 1 else _concatenated(blocks)
    return getattr(whole, "iloc", whole)[start:stop]


def pieces_of(X: Any, y: Any, sample_weight: Any) -> list[Any]:
    X = as_matrix(X)
    blocks = _blocks(X)
    columns = _beside(X, blocks, y, "y"), _beside(X, blocks, sample_weight, "sample_weight")
    return [
        task(_piece, number, *parts)
        for number, parts in enumerate(zip(blocks, *columns, strict=True))
    ]


def _piece(number: int, X: Any, y: Any, weights: Any) -> Piece | None:
    for name, column in (("y", y), ("sample_weight", weights)):
        if column is not None and len(column) != X.shape[0]:
            raise ValueError(
                f"Partition {number} has {X.shape[0]} rows of X but {len(column)} of {name}: "
                "partition them alike."
            )
        is_indexed = _has_own_index(X) or _has_own_index(column)
        if is_indexed and has_index(X) and has_index(column) and not X.index.equals(column.index):
            cause = f"The indexes of X and {name} differ in partition {number}"
            raise ValueError(_ORDERS_DIFFER.format(cause, name=name))
    return Piece(number, X, y, weights) if X.shape[0] else None


def shared(value: Any) -> Any:
    """One copy of the value, for all the tasks that take it."""
    return dask.delayed(value, traverse=False)


def task(function: Callable[..., Any], *arguments: Any) -> Any:
    return dask.delayed(_alone, pure=False)(
        function, *arguments, dask_key_name=f"{function.__name__.strip('_')}-{uuid.uuid4().hex}"
    )


def _alone(function: Callable[..., Any], *arguments: Any) -> Any:
    with config_context(n_threads=1):
        return function(*arguments)


def on_each(function: Callable[..., Any], pieces: Sequence[Any], *arguments: Any) -> list[Any]:
    """A task for each piece. An empty piece gives None."""
    handed = list(map(shared, arguments))
    return [task(_on_piece, function, piece, *handed) for piece in pieces]


def _on_piece(function: Callable[..., Any], piece: Piece | None, *arguments: Any) -> Any:
    if piece is None:
        return None
    with placing_errors(f"partition {piece.number}"):
        return function(piece, *arguments)


@contextlib.contextmanager
def placing_errors(place: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        error.args = (f"In {place}: {error}",)
        raise


def in_a_tree(combine: Callable[[list[Any]], Any], results: list[Any]) -> Any:
    """Combine neighbours, always in the same order. Results of None are passed over."""
    while True:
        groups = (results[first : first + _FAN_IN] for first in range(0, len(results), _FAN_IN))
        results = [task(_combine, combine, *group) for group in groups]
        if len(results) <= 1:
            return results[0]


def _combine(combine: Callable[[list[Any]], Any], *results: Any) -> Any:
    present = [result for result in results if result is not None]
    return combine(present) if present else None


def joined(pieces: list[Piece]) -> Piece:
    """Samples from several pieces, as one."""
    _, *parts = zip(*pieces, strict=True)
    return Piece(0, *(None if blocks[0] is None else _concatenated(blocks) for blocks in parts))


def _concatenated(blocks: Sequence[Any]) -> Any:
    if has_index(blocks[0]):
        return nw.get_native_namespace(blocks[0]).concat(blocks)
    if any(map(sparse.issparse, blocks)):
        return sparse.vstack(blocks, format="csr")
    return np.concatenate(blocks)


def same_columns(columns: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """The attributes that describe X's columns, on which the pieces must agree."""
    for other in columns[1:]:
        if differing := [
            key for key in other if not np.array_equal(other[key], columns[0].get(key, ()))
        ]:
            first, second = columns[0].get(differing[0]), other[differing[0]]
            raise ValueError(f"The partitions of X differ in their columns: {first} and {second}.")
    return columns[0]
