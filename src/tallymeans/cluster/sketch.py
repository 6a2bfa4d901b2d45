"""A byte-a-cell sketch of dense rows, which spares k-means++ most of its reading."""

import math
from typing import Any

import numpy as np

from tallymeans._engine.blocks import map_blocks
from tallymeans._engine.config import is_compiled, kernels
from tallymeans._engine.rows import ColumnRows, DenseRows, Rows
from tallymeans._kernels.arguments import SKETCH_ROWS, Floats, Positions, Sketch
from tallymeans.cluster.codebook import errors_by_chunk
from tallymeans.cluster.plan import bytes_for_bounds

#: Until there are this many centres, a trial wins too many rows for the sketch to pay.
FIRST_SKETCHED_ROUND = 6

_LEAST_CENTRES = 16
_COLUMN_RANGE = range(16, 2**16)  # past it, a product of codes could overflow
_ORIGIN_ROWS = 64


def is_worth_sketching(rows: Rows, k: int) -> bool:
    return (
        is_compiled()
        and isinstance(rows, DenseRows | ColumnRows)
        and k >= _LEAST_CENTRES
        and rows.n_columns in _COLUMN_RANGE
        and rows.n_rows * (rows.n_columns + 25) <= bytes_for_bounds(rows)
    )


class SketchedRows:
    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        sample = rows.take(np.linspace(0, rows.n_rows - 1, _ORIGIN_ROWS, dtype=np.intp))
        self._origin = np.median(sample.to_array(), axis=0)
        n_tiles, n_pairs = math.ceil(rows.n_rows / SKETCH_ROWS), math.ceil(rows.n_columns / 2)
        self._sketch = Sketch(
            np.zeros((n_tiles, n_pairs, SKETCH_ROWS, 2), np.int8),
            np.zeros((n_tiles, 3, SKETCH_ROWS)),
        )

        def task(block: Any, span: slice) -> None:
            kernels.seed.sketch_rows(block, self._origin, self._from(span))

        map_blocks(rows, task, cost=20 + rows.n_columns)

    def _from(self, span: slice) -> Sketch:
        first = span.start // SKETCH_ROWS
        return Sketch(self._sketch.codes[first:], self._sketch.sizes[first:])

    def trial_errors(self, positions: Positions, weights: Floats | None, closest: Floats) -> Floats:
        """As `Codebook.trial_errors`, with these rows as the centres."""
        centres = self._rows.take(positions).to_array()

        def measure(block: Any, span: slice, block_weights: Floats | None, errors: Floats) -> None:
            sketch, origin = self._from(span), self._origin
            kernels.seed.try_sketched_centres(
                block, sketch, centres, origin, block_weights, closest[span], errors
            )

        cost = 3 + self._rows.n_columns * (0.05 + len(centres) / 150)
        return errors_by_chunk(self._rows, weights, len(centres) - 1, measure, cost)
