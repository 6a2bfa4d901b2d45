"""One pass of k-means++: apply the last winner, and total each candidate's error by chunk."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tallymeans._engine.blocks import map_blocks
from tallymeans._engine.config import is_compiled, kernels
from tallymeans._engine.rows import ColumnRows, DenseRows, Rows
from tallymeans._kernels.arrays import Floats, Positions
from tallymeans._kernels.shared.blocks import Block
from tallymeans._kernels.shared.seeding import (
    CHUNK_ROWS,
    QUANTIZED_ROWS,
    QuantizedRows,
    add_trial_errors,
)
from tallymeans.cluster.assign.codebook import Codebook
from tallymeans.cluster.assign.dense import DenseCodebook
from tallymeans.cluster.assign.plan import bytes_for_bounds

#: Until there are this many centres, a trial wins too many rows for the filter to pay.
FIRST_QUANTIZED_ROUND = 6

_LEAST_CENTRES = 16
_COLUMN_RANGE = range(16, 2**16)  # past it, a product of cells could overflow
_ORIGIN_ROWS = 64


def trial_errors_of(
    trials: Codebook, rows: Rows, weights: Floats | None, closest: Floats
) -> Floats:
    """Lower `closest` by the first centre, and give each other one's error, chunk by chunk."""

    def measure(block: Any, span: slice, weights: Floats | None, errors: Floats) -> None:
        if isinstance(trials, DenseCodebook):
            return kernels.seed.try_centres(
                block, trials.by_column(), weights, closest[span], errors
            )
        sq_distances = np.empty((span.stop - span.start, trials.n_centres))
        trials.measure_all(block, sq_distances, False)
        add_trial_errors(sq_distances, weights, closest[span], errors)

    cost = trials.row_cost(rows, trials.n_centres)
    return _errors_by_chunk(rows, weights, trials.n_centres - 1, measure, cost)


def _errors_by_chunk(
    rows: Rows,
    weights: Floats | None,
    n_trials: int,
    measure: Callable[[Block, slice, Floats | None, Floats], None],
    cost: float,
) -> Floats:
    """Show `measure` each block with its weights and its part of a (chunks, trials) table."""
    errors = np.zeros((math.ceil(rows.n_rows / CHUNK_ROWS), n_trials))

    def task(block: Block, span: slice) -> None:
        chunks = slice(span.start // CHUNK_ROWS, math.ceil(span.stop / CHUNK_ROWS))
        measure(block, span, None if weights is None else weights[span], errors[chunks])

    map_blocks(rows, task, cost)
    return errors


def is_worth_quantizing(rows: Rows, k: int) -> bool:
    return (
        is_compiled()
        and isinstance(rows, DenseRows | ColumnRows)
        and k >= _LEAST_CENTRES
        and rows.n_columns in _COLUMN_RANGE
        and rows.n_rows * (rows.n_columns + 25) <= bytes_for_bounds(rows)
    )


class QuantizedTrials:
    """Dense rows in a byte a cell, which spare the trials most of their reading."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        sample = rows.take(np.linspace(0, rows.n_rows - 1, _ORIGIN_ROWS, dtype=np.intp))
        self._origin = np.median(sample.to_array(), axis=0)
        n_tiles, n_pairs = math.ceil(rows.n_rows / QUANTIZED_ROWS), math.ceil(rows.n_columns / 2)
        self._quantized = QuantizedRows(
            np.zeros((n_tiles, n_pairs, QUANTIZED_ROWS, 2), np.int8),
            np.zeros((n_tiles, 3, QUANTIZED_ROWS)),
        )

        def task(block: Any, span: slice) -> None:
            kernels.seed.quantize_rows(block, self._origin, self._from(span))

        map_blocks(rows, task, cost=20 + rows.n_columns)

    def _from(self, span: slice) -> QuantizedRows:
        first = span.start // QUANTIZED_ROWS
        return QuantizedRows(self._quantized.cells[first:], self._quantized.sizes[first:])

    def trial_errors(self, positions: Positions, weights: Floats | None, closest: Floats) -> Floats:
        """As `trial_errors_of`, with these rows as the centres."""
        centres = self._rows.take(positions).to_array()

        def measure(block: Any, span: slice, block_weights: Floats | None, errors: Floats) -> None:
            quantized, origin = self._from(span), self._origin
            kernels.seed.try_centres_quantized(
                block, quantized, centres, origin, block_weights, closest[span], errors
            )

        # The rows that a trial may win are read in full.
        cost = 6 + self._rows.n_columns * (0.1 + len(centres) / 60)
        return _errors_by_chunk(self._rows, weights, len(centres) - 1, measure, cost)
