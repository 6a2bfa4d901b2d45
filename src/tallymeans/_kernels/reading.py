"""Blocks as float64, for the twins and for the rare steps that have no kernel."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tallymeans._kernels.arguments import Array, Block, Dense, Floats, Labelled, Sparse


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
