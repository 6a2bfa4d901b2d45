"""Blocks of rows as every kernel takes them, and as float64 for the code that has no kernel."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tallymeans._kernels.arrays import Array, Floats, Labels


@dataclass(frozen=True)
class Columns:
    """Some rows of a frame whose columns are separate arrays, of any real dtypes."""

    arrays: tuple[Array, ...]
    rows: range
    dtype: np.dtype[Any]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.arrays)

    def __getitem__(self, chosen: slice | Array) -> Any:
        """As for an array: consecutive rows are a view, and listed ones a copy."""
        if isinstance(chosen, slice):
            return Columns(self.arrays, self.rows[chosen], self.dtype)
        return np.array([array[self.rows.start + chosen] for array in self.arrays], self.dtype).T

    def astype(self, dtype: Any) -> Array:
        return self[np.arange(len(self.rows))].astype(dtype)


class Dense(NamedTuple):
    """Rows of any strides, each to be multiplied by its factor if there are any."""

    values: Array | Columns
    factors: Floats | None = None


class Sparse(NamedTuple):
    """CSR rows. `indptr` may be a slice: it points into the whole matrix's cells."""

    values: Array
    indices: Array
    indptr: Array
    n_columns: int
    longest_row: int
    factors: Floats | None = None


type Block = Dense | Sparse


class Labelled(NamedTuple):
    """A block's labels and weights. A tally takes only the rows whose label it owns."""

    labels: Labels
    weights: Floats | None
    owned: range


class Cells(NamedTuple):
    """Every cell that a block holds, in storage order."""

    rows: Array
    columns: Array
    values: Floats


def dense_values(block: Dense) -> Floats:
    values = block.values.astype(np.float64)
    return values if block.factors is None else values * block.factors[:, None]


def cells(block: Block) -> Cells:
    if isinstance(block, Dense):
        places = np.indices(block.values.shape)
        return Cells(places[0].ravel(), places[1].ravel(), dense_values(block).ravel())
    stored = slice(block.indptr[0], block.indptr[-1])
    rows = np.repeat(np.arange(len(block.indptr) - 1), np.diff(block.indptr))
    values = block.values[stored].astype(np.float64)
    if block.factors is not None:
        values *= block.factors[rows]
    return Cells(rows, block.indices[stored], values)


def sparse_row(block: Sparse, row: int) -> tuple[Array, Floats]:
    """The columns and values that a row stores."""
    stored = slice(block.indptr[row], block.indptr[row + 1])
    factor = 1.0 if block.factors is None else block.factors[row]
    return block.indices[stored], block.values[stored].astype(np.float64) * factor


def sparse_rows(block: Sparse) -> Iterator[tuple[Array, Floats]]:
    return (sparse_row(block, row) for row in range(len(block.indptr) - 1))


def is_owned(labels: Array, labelled: Labelled) -> Array:
    return (labels >= labelled.owned.start) & (labels < labelled.owned.stop)


def row_weights(labelled: Labelled) -> Floats:
    return np.ones(len(labelled.labels)) if labelled.weights is None else labelled.weights


def owned_cells(
    block: Block, labelled: Labelled, class_weights: Floats
) -> tuple[Array, Array, Floats, Floats]:
    """Add the owned rows to `class_weights`; give their cells' label, column, value and weight."""
    owned, weights = is_owned(labelled.labels, labelled), row_weights(labelled)
    np.add.at(class_weights, labelled.labels[owned], weights[owned])
    rows, columns, values = cells(block)
    kept = owned[rows]
    return labelled.labels[rows[kept]], columns[kept], values[kept], weights[rows[kept]]


def sum_in_order(values: Floats) -> Floats:
    """Add along the first axis one by one, which `np.sum` does not."""
    return np.cumsum(values, axis=0)[-1] if len(values) else np.zeros(values.shape[1:])
