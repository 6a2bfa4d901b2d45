"""The user's matrix, handed to kernels a block at a time and never copied whole."""

import copy
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Literal, Self, TypeVar

import numpy as np

from tallymeans._engine.config import kernels
from tallymeans._engine.threads import run_all
from tallymeans._kernels.arguments import Array, Block, Columns, Dense, Floats, Sparse
from tallymeans._kernels.reading import cells

Result = TypeVar("Result")

#: Input that needs converting is converted once, and kept, if it has no more cells than this.
FEW_CELLS = 2**20

_CONVERTED_BLOCK_CELLS = 2**19
_STEP_BYTES = 2**21
_COPIED_BYTES = 2**20  # by one thread at a time


def cut(span: range, size: int) -> list[slice]:
    return [slice(start, min(start + size, span.stop)) for start in span[::size]]


def is_readable(array: Array) -> bool:
    """Whether kernels can read the array where it lies."""
    dtype = array.dtype
    return dtype.kind in "biuf" and dtype.itemsize <= 8 and dtype.isnative and array.flags.aligned


def packed(array: Array) -> Array:
    """The array in C order and aligned, which one that came over a network may not be."""
    return array if array.flags.c_contiguous and array.flags.aligned else array.copy()


def in_steps(table: Array, task: Callable[[slice], Result], axis: int = 0) -> list[Result]:
    """Work through a model's table along an axis, on threads. Ctrl-C is seen between the steps."""
    length = table.shape[axis]
    if table.nbytes <= _STEP_BYTES:
        return [task(slice(0, length))]
    return run_all(task, cut(range(length), max(1, _STEP_BYTES * length // table.nbytes)))


def by_columns(function: Callable[..., tuple[Array, ...]], *tables: Array) -> tuple[Array, ...]:
    """Call a function that treats each column alone, in steps. Columns are every table's last axis.

    A table of a single column stands for all of them.
    """
    largest = max(tables, key=np.size)
    if largest.nbytes <= _STEP_BYTES:
        return function(*tables)

    def of(columns: slice) -> tuple[Array, ...]:
        return function(*(t if t.shape[-1] == 1 else t[..., columns] for t in tables))

    n_columns = largest.shape[-1]
    results = tuple(np.empty((*r.shape[:-1], n_columns), r.dtype) for r in of(slice(1)))

    def fill(columns: slice) -> None:
        for result, part in zip(results, of(columns), strict=True):
            result[..., columns] = part

    in_steps(largest, fill, axis=-1)
    return results


def copy_into(target: Array, source: Array) -> None:
    """For two tables of one shape, in any orders."""
    if target.shape[0] < target.shape[1]:
        target, source = target.T, source.T
    in_steps(target, lambda span: np.copyto(target[span], source[span], "same_kind"))


def copied(table: Array, dtype: Any = None, order: Literal["C", "K"] = "K") -> Array:
    copy_into(target := np.empty_like(table, dtype, order), table)
    return target


def aligned_zeros(n_rows: int, width: int, dtype: Any) -> Array:
    """A table that starts on a cache line."""
    n_bytes = n_rows * width * np.dtype(dtype).itemsize
    memory = np.zeros(n_bytes + 64, np.uint8)
    start = -memory.__array_interface__["data"][0] % 64
    return memory[start : start + n_bytes].view(dtype).reshape(n_rows, width)


class Shaped:
    """Anything with rows of cells."""

    n_rows: int
    n_columns: int

    @property
    def cells_per_row(self) -> float:
        return self.n_columns

    def holding(self, n_cells: float) -> int:
        """How many rows, at least one, hold about this many cells."""
        return max(1, int(n_cells / (1 + self.cells_per_row)))


class Rows(Shaped, ABC):
    """A matrix of real numbers. `factors`, if any, multiply its rows as they are read."""

    dtype: np.dtype[Any]
    factors: Floats | None = None
    #: The most rows that one block should hold.
    block_limit: int = 2**30

    @abstractmethod
    def block(self, span: slice) -> Block:
        """Consecutive rows, for a kernel."""

    @abstractmethod
    def take(self, positions: Array) -> "Rows":
        """A copy of a few rows."""

    def to_array(self) -> Floats:
        """The values as a dense float64 array: for a few rows only."""
        return self.take(np.arange(self.n_rows)).to_array()

    def for_many_passes(self) -> "Rows":
        return self

    def scaled(self, factors: Floats | None) -> Self:
        rows = copy.copy(self)
        rows.factors = factors
        return rows

    def _factors_of(self, chosen: slice | Array) -> Floats | None:
        return None if self.factors is None else self.factors[chosen]

    def _times_factors(self, values: Floats) -> Floats:
        return values if self.factors is None else values * self.factors[:, None]


class DenseRows(Rows):
    def __init__(self, values: Array, factors: Floats | None = None) -> None:
        self.values, self.factors, self.dtype = values, factors, values.dtype
        self.n_rows, self.n_columns = values.shape

    def block(self, span: slice) -> Dense:
        return Dense(self.values[span], None if self.factors is None else self.factors[span])

    def take(self, positions: Array) -> "DenseRows":
        values, factors = self.values, self._factors_of(positions)
        n_rows = max(1, _COPIED_BYTES // values[:1].nbytes)
        # `take` would first copy all of an array that is not packed.
        if len(positions) <= 2 * n_rows or not values.flags.c_contiguous:
            return DenseRows(values[positions], factors)
        out = np.empty((len(positions), self.n_columns), self.dtype)
        spans = cut(range(len(positions)), n_rows)
        run_all(lambda span: values.take(positions[span], 0, out[span], "clip"), spans)
        return DenseRows(out, factors)

    def to_array(self) -> Floats:
        return self._times_factors(self.values.astype(np.float64, order="C"))


class ColumnRows(Rows):
    """A frame's rows, read in place from its columns."""

    def __init__(self, columns: Columns) -> None:
        self._columns, self.dtype = columns, columns.dtype
        self.n_rows, self.n_columns = columns.shape

    def block(self, span: slice) -> Dense:
        return Dense(self._columns[span], self._factors_of(span))

    def take(self, positions: Array) -> DenseRows:
        whole, chosen = Dense(self._columns), np.ascontiguousarray(positions, np.int64)
        out = np.empty((len(chosen), self.n_columns))
        spans = cut(range(len(chosen)), max(64, self.holding(_COPIED_BYTES / 8)))
        run_all(lambda span: kernels.gather.take_rows(whole, chosen[span], out[span]), spans)
        return DenseRows(out.astype(self.dtype, copy=False), self._factors_of(positions))


class ConvertedRows(Rows):
    """Rows that kernels cannot read in place: `convert` makes an array of the chosen ones."""

    def __init__(
        self, convert: Callable[[Any], Array], shape: tuple[int, ...], dtype: np.dtype[Any]
    ) -> None:
        self._convert, self.dtype = convert, dtype
        self.n_rows, self.n_columns = shape
        self.block_limit = max(1, _CONVERTED_BLOCK_CELLS // self.n_columns)

    def block(self, span: slice) -> Dense:
        return Dense(self._convert(span), self._factors_of(span))

    def take(self, positions: Array) -> DenseRows:
        return DenseRows(self._convert(positions), self._factors_of(positions))

    def for_many_passes(self) -> Rows:
        """Many passes repay keeping more cells than one does."""
        if self.n_rows * self.n_columns > 4 * FEW_CELLS:
            return self
        return DenseRows(self._convert(slice(None)), self.factors)


def converted(convert: Callable[[Any], Array], shape: tuple[int, ...], dtype: Any) -> Rows:
    if shape[0] * shape[1] <= FEW_CELLS:
        return DenseRows(convert(slice(None)))
    return ConvertedRows(convert, shape, dtype)


class SparseRows(Rows):
    """CSR rows, in which no column is repeated. They need not be sorted."""

    def __init__(self, whole: Sparse) -> None:
        self._whole, self.factors, self.dtype = whole, whole.factors, whole.values.dtype
        self.n_rows, self.n_columns = len(whole.indptr) - 1, whole.n_columns

    @functools.cached_property
    def cells_per_row(self) -> float:
        return int(self._whole.indptr[-1]) / max(1, self.n_rows)

    def block(self, span: slice) -> Sparse:
        values, indices, indptr, n_columns, longest_row, _ = self._whole
        start, stop, _ = span.indices(self.n_rows)
        return Sparse(
            values,
            indices,
            indptr[start : stop + 1],
            n_columns,
            longest_row,
            self._factors_of(span),
        )

    def take(self, positions: Array) -> "SparseRows":
        values, indices, indptr, n_columns, longest_row, _ = self._whole
        firsts = indptr[positions].astype(np.int64)
        starts = np.concatenate([[0], np.cumsum(indptr[positions + 1] - firsts)])
        new_values, new_indices = (np.empty(starts[-1], old.dtype) for old in (values, indices))
        kernels.gather.take_runs(values, firsts, starts, new_values)
        kernels.gather.take_runs(indices, firsts, starts, new_indices)
        factors = self._factors_of(positions)
        return SparseRows(Sparse(new_values, new_indices, starts, n_columns, longest_row, factors))

    def pattern(self) -> "SparseRows":
        """The same rows, with 1 in every stored cell."""
        ones = np.broadcast_to(1.0, len(self._whole.values))
        return SparseRows(self._whole._replace(values=ones, factors=None))

    def to_array(self) -> Floats:
        dense = np.zeros((self.n_rows, self.n_columns))

        def fill(span: slice) -> None:
            rows, columns, values = cells(self.block(span))
            dense[span][rows, columns] = values

        in_steps(dense, fill)
        return dense
