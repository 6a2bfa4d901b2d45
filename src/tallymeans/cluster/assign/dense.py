"""Centres made ready for dense rows."""

from typing import Any

from tallymeans._engine.blocks import map_blocks, map_spans
from tallymeans._engine.config import kernels
from tallymeans._engine.rows import DenseRows, Rows
from tallymeans._engine.steps import as_contiguous
from tallymeans._kernels.arrays import Floats, Labels, Positions
from tallymeans._kernels.shared.dense import PANEL_SIZE
from tallymeans.cluster.assign.codebook import Codebook, count_moves
from tallymeans.cluster.assign.plan import plan_search


class DenseCodebook(Codebook):
    """With `bounded_rows`, it keeps bounds for them, and must assign them once after each move."""

    def __init__(self, centres: Floats, bounded_rows: Rows | None = None) -> None:
        self.n_centres, self._bounded_rows = len(centres), bounded_rows
        self._search: Any = None
        self.move_to(centres)

    @property
    def centres(self) -> Floats:
        return self._centres

    def move_to(self, centres: Floats) -> None:
        self._centres = as_contiguous(centres)
        self._table: Floats | None = None
        if self._search is not None:
            k, d = centres.shape
            map_spans(
                k, lambda slots: self._search.move(self._centres, slots), 30 + 3 * d, PANEL_SIZE
            )
            self._search.finish_move()

    def move_to_rows(self, rows: Rows, positions: Positions) -> None:
        self.move_to(rows.take(positions).to_array())

    def assign(self, rows: Rows, labels: Labels, previous: Labels | None = None) -> int:
        """`previous`, if given, receives the labels as they were."""
        if self._search is None:
            self._plan = plan_search(self._centres, self._bounded_rows)
            self._search = kernels.assign.Search(self._centres, self._plan)

        def task(block: Any, span: slice) -> int | None:
            before = None if previous is None else previous[span]
            return self._search.assign(block, labels[span], before, span.start)

        cost = 2 + rows.n_columns / 6 + self.n_centres * (rows.n_columns + 4) / 100
        if self._bounded_rows is None:
            return count_moves(map_blocks(rows, task, cost))
        # Among few columns, bounds save most of the work from the first steps on.
        cost = cost / 3 if self._plan.is_hamerly else cost
        return count_moves(map_blocks(rows, task, cost, unit=self._plan.run_rows))

    def as_rows(self, chosen: Positions) -> Rows:
        return DenseRows(self._centres[chosen])

    def by_column(self) -> Floats:
        if self._table is None:
            self._table = self._centres.T.copy()
        return self._table

    def measure_all(self, block: Any, out: Floats, deciding: bool) -> bool:
        return kernels.distance.to_all(block, self.by_column(), deciding, out)

    def measure_own(self, block: Any, labels: Labels, out: Floats) -> None:
        kernels.distance.to_own(block, self._centres, labels, out)

    def cell_cost(self, n_centres: int) -> float:
        return 0.25 + n_centres / 30
