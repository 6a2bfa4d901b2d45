"""What the families share to score each row under the model of all the others.

The row is taken off the tally. One of weight above 1 stands for several, so one unit of it is taken
off. A word or category that only this row has is skipped, as a refitted vocabulary would skip it.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tallymeans._engine.blocks import map_blocks
from tallymeans._engine.config import kernels
from tallymeans._engine.lanes import LabelledRows
from tallymeans._engine.steps import cut
from tallymeans._engine.threads import run_all
from tallymeans._kernels.arrays import Array, Floats, Labels
from tallymeans._kernels.shared.bayes import WeightedCells
from tallymeans._kernels.shared.blocks import Block, Columns, Dense, cells

_CELLS_AT_A_TIME = 2**16
_LOGS_AT_A_TIME = 2**20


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

    def only(self, is_chosen: Array) -> OwnCells:
        chosen = np.flatnonzero(is_chosen)
        starts, columns = np.searchsorted(chosen, self.starts), self.columns[chosen]
        return self._replace(starts=starts, columns=columns, values=self.values[chosen])

    def add_logs(
        self, out: Floats, weights: Any, counts: Floats, taken: Floats, added: Floats, *, own: bool
    ) -> None:
        """As the kernel. `taken` comes off each row's `own` class, or else off the others."""
        cells = WeightedCells(
            self.starts,
            np.ascontiguousarray(self.columns, np.int64),
            np.ascontiguousarray(weights, np.float64),
            taken,
            np.ascontiguousarray(self.row_labels, np.int32),
            own,
        )
        kernels.smoothed_logs.add_logs(cells, counts, added, out)

    def own(self, table: Floats) -> Floats:
        """Each cell's entry in a C-ordered (classes, columns) table, for its row's class."""
        starts = self.row_labels * np.int64(table.shape[1])
        return table.reshape(-1).take(self.each(starts) + self.columns)


def side_by_side(grid: Sequence[Floats]) -> Floats:
    """Smoothings as the kernel takes them: (columns, smoothings), with one row if all are alike."""
    is_alike = all(alphas.strides == (0,) for alphas in grid)
    return np.stack([alphas[:1] if is_alike else alphas for alphas in grid], axis=1)


def units_of(labelled: LabelledRows) -> Floats:
    weights = labelled.weights
    return np.ones(len(labelled.labels)) if weights is None else np.minimum(weights, 1)


def map_cells(
    labelled: LabelledRows,
    use: Callable[[OwnCells], object],
    breadth: int = 1,
    cell_cost: float = 0,
) -> None:
    """Show `use` every block. It makes arrays of about `breadth` values for each cell."""
    rows, units = labelled.rows, units_of(labelled)

    def task(block: Block, span: slice) -> None:
        if isinstance(block, Dense) and not isinstance(block.values, Columns):
            in_row, columns = np.divmod(np.flatnonzero(block.values != 0), rows.n_columns)
            values = block.values[in_row, columns].astype(np.float64)
        else:
            in_row, columns, values = cells(block)
            if not values.all():
                kept = values != 0
                in_row, columns, values = in_row[kept], columns[kept], values[kept]
        starts = np.searchsorted(in_row, np.arange(span.stop - span.start + 1))
        with np.errstate(all="ignore"):
            use(OwnCells(span, labelled.labels[span], units[span], starts, columns, values))

    most_rows = rows.rows_per(_CELLS_AT_A_TIME / max(breadth**0.5, breadth / 8))
    cost = 20 + rows.cells_per_row * (10 + 2 * breadth + cell_cost)
    map_blocks(rows, task, cost, most_rows=most_rows, unit=1)


def add_by_cells(
    labelled: LabelledRows, score: Callable[[OwnCells], Floats], scores: Floats
) -> Iterator[Floats]:
    """Add each block's scores, by alpha, row and class, and then give them by alpha."""

    def add(cells: OwnCells) -> None:
        scores[:, cells.span] += score(cells)

    n_scores = scores[:, 0].size
    map_cells(
        labelled, add, 1 + int(4 * n_scores / (1 + labelled.rows.cells_per_row)), n_scores / 2
    )
    return iter(scores)


def column_logs(counts: Floats, added: Floats, n_columns: int, taken: float) -> Floats:
    """By smoothing and class, the sum over all the columns of log(count - taken + added)."""
    shape = added.shape[1], 1, counts.shape[1]

    def add(span: slice) -> Floats:
        columns, ones = np.arange(span.start, span.stop), np.ones(span.stop - span.start)
        row = OwnCells(span, np.full(1, -1), ones[:1], np.array([0, len(ones)]), columns, ones)
        row.add_logs(logs := np.zeros(shape), ones, counts, taken * ones, added, own=False)
        return logs[:, 0]

    if len(counts) == len(added) == 1:
        return n_columns * add(slice(0, 1))
    spans = cut(range(n_columns), max(64, _LOGS_AT_A_TIME // math.prod(shape)))
    return functools.reduce(np.add, run_all(add, spans))


def map_dense(labelled: LabelledRows, use: Callable[[Floats, slice], object]) -> None:
    """Show `use` every block as a dense copy."""
    rows = labelled.rows

    def task(_: Block, span: slice) -> None:
        with np.errstate(all="ignore"):
            use(rows.take(np.arange(span.start, span.stop)).to_array(), span)

    most_rows = _CELLS_AT_A_TIME // rows.n_columns
    map_blocks(rows, task, 20 + 40 * rows.n_columns, most_rows=most_rows, unit=1)
