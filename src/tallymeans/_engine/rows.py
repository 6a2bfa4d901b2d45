"""The user's matrix, handed to kernels a block at a time and never copied whole."""

import copy
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from tallymeans._engine.config import kernels
from tallymeans._engine.steps import cut, in_steps
from tallymeans._engine.threads import run_all
from tallymeans._kernels.arrays import Array, Floats
from tallymeans._kernels.shared.blocks import Block, Columns, Dense, Sparse, cells

#: Input that needs converting is converted once, and kept, if it has no more cells than this.
FEW_CELLS = 2**20

_CONVERTED_BLOCK_CELLS = 2**19
_COPIED_BYTES = 2**20  # by one thread at a time


def is_readable(array: Array) -> bool:
    """Whether kernels can read the array where it lies."""
    dtype = array.dtype
    return dtype.kind in "biuf" and dtype.itemsize <= 8 and dtype.isnative and array.flags.aligned


class Shaped(ABC):
    """Anything with rows of cells."""

    n_rows: int
    n_columns: int

    @abstractmethod
    def take(self, positions: Array) -> Any:
        """A copy of a few rows."""

    @property
    def cells_per_row(self) -> float:
        return self.n_columns

    def rows_per(self, n_cells: float) -> int:
        """How many rows, at least one, hold about this many cells."""
        return max(1, int(n_cells / (1 + self.cells_per_row)))


class Rows(Shaped):
    """A matrix of real numbers. `factors`, if any, multiply its rows as they are read."""

    dtype: np.dtype[Any]
    factors: Floats | None = None
    #: The most rows that one block should hold.
    block_limit: int = 2**30

    @abstractmethod
    def block(self, span: slice) -> Block:
        """Consecutive rows, for a kernel."""

    @abstractmethod
    def take(self, positions: Array) -> Rows: ...

    def to_array(self) -> Floats:
        """The values as a dense float64 array: for a few rows only."""
        return self.take(np.arange(self.n_rows)).to_array()

    def for_many_passes(self) -> Rows:
        return self

    def subset(self, positions: Array) -> Rows:
        """As `take`, for any number of rows: dense ones are gathered only as they are read."""

        def gather(chosen: Any) -> Any:
            return self.take(positions[chosen]).block(slice(None)).values

        rows = ConvertedRows(gather, (len(positions), self.n_columns), self.dtype)
        return rows.scaled(self._factors_of(positions))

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

    def take(self, positions: Array) -> DenseRows:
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
        spans = cut(range(len(chosen)), max(64, self.rows_per(_COPIED_BYTES / 8)))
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

    def take(self, positions: Array) -> SparseRows:
        values, indices, indptr, n_columns, longest_row, _ = self._whole
        firsts = indptr[positions].astype(np.int64)
        starts = np.concatenate([[0], np.cumsum(indptr[positions + 1] - firsts)])
        new_values, new_indices = (np.empty(starts[-1], old.dtype) for old in (values, indices))
        kernels.gather.take_runs(values, firsts, starts, new_values)
        kernels.gather.take_runs(indices, firsts, starts, new_indices)
        factors = self._factors_of(positions)
        return SparseRows(Sparse(new_values, new_indices, starts, n_columns, longest_row, factors))

    def subset(self, positions: Array) -> SparseRows:
        return self.take(positions)

    def compressed(self) -> tuple[Array, SparseRows]:
        """The columns that it stores, or else the first; and the same rows with those alone."""
        whole = self._whole
        columns, places = np.unique(whole.indices[: whole.indptr[-1]], return_inverse=True)
        columns = columns.astype(np.int64) if len(columns) else np.zeros(1, np.int64)
        values = whole.values[: len(places)]
        return columns, SparseRows(
            Sparse(values, places, whole.indptr, len(columns), whole.longest_row, self.factors)
        )

    def pattern(self) -> SparseRows:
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
