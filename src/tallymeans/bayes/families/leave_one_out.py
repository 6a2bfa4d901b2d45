"""What the families share to score each row under the model of all the others.

The row is taken off the tally. One of weight above 1 stands for several, so one unit of it is taken
off. A word or category that only this row has is skipped, as a refitted vocabulary would skip it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tallymeans._engine.blocks import map_blocks
from tallymeans._engine.lanes import LabelledRows
from tallymeans._kernels.arrays import Array, Floats, Labels
from tallymeans._kernels.shared.blocks import Block, Columns, Dense, cells

_CELLS_AT_A_TIME = 2**16
#: A count is used up when no more than this share of it is left, which may be rounding.
_USED_UP = 1e-11


class OwnCells(NamedTuple):
    """A block's non-zero cells, with each row's label and the weight that is taken off."""

    span: slice
    row_labels: Labels
    row_units: Floats
    starts: Array
    columns: Array
    values: Floats

    def each(self, by_row: Array) -> Array:
        return np.repeat(by_row, np.diff(self.starts), axis=0)

    def sums(self, by_cell: Array) -> Floats:
        """Add along the first axis, row by row."""
        filled = np.flatnonzero(np.diff(self.starts))
        sums = np.zeros((len(self.row_labels), *by_cell.shape[1:]))
        sums[filled] = np.add.reduceat(by_cell, self.starts[filled], dtype=np.float64)
        return sums

    def only(self, is_chosen: Array) -> "OwnCells":
        chosen = np.flatnonzero(is_chosen)
        starts, columns = np.searchsorted(chosen, self.starts), self.columns[chosen]
        return self._replace(starts=starts, columns=columns, values=self.values[chosen])

    def own(self, table: Floats) -> Floats:
        """Each cell's entry in a C-ordered (classes, columns) table, for its row's class."""
        starts = self.row_labels * np.int64(table.shape[1])
        return table.reshape(-1).take(self.each(starts) + self.columns)


def units_of(labelled: LabelledRows) -> Floats:
    weights = labelled.weights
    return np.ones(len(labelled.labels)) if weights is None else np.minimum(weights, 1)


def less(counts: Floats, taken: Floats | float) -> Floats:
    """What is left of the counts, and exactly 0 if they are used up."""
    left = counts - taken
    left[~(left > _USED_UP * counts)] = 0
    return left


def map_cells(labelled: LabelledRows, use: Callable[[OwnCells], object], breadth: int = 1) -> None:
    """Show `use` every block. It makes arrays of about `breadth` values for each cell."""
    rows, units = labelled.rows, units_of(labelled)

    def task(block: Block, span: slice) -> None:
        if isinstance(block, Dense) and not isinstance(block.values, Columns):
            in_row, columns = np.divmod(np.flatnonzero(block.values != 0), rows.n_columns)
            values = block.values[in_row, columns].astype(np.float64)
        else:
            in_row, columns, values = cells(block)
            if not values.all():
                in_row, columns, values = (part[values != 0] for part in (in_row, columns, values))
        starts = np.searchsorted(in_row, np.arange(span.stop - span.start + 1))
        with np.errstate(all="ignore"):
            use(OwnCells(span, labelled.labels[span], units[span], starts, columns, values))

    most_rows = rows.rows_per(_CELLS_AT_A_TIME / max(breadth**0.5, breadth / 8))
    cost = 20 + rows.cells_per_row * (10 + 2 * breadth)
    map_blocks(rows, task, cost, most_rows=most_rows, unit=1)


def map_dense(labelled: LabelledRows, use: Callable[[Floats, slice], object]) -> None:
    """Show `use` every block as a dense copy."""
    rows = labelled.rows

    def task(_: Block, span: slice) -> None:
        with np.errstate(all="ignore"):
            use(rows.take(np.arange(span.start, span.stop)).to_array(), span)

    most_rows = _CELLS_AT_A_TIME // rows.n_columns
    map_blocks(rows, task, 20 + 40 * rows.n_columns, most_rows=most_rows, unit=1)
