"""Centres made ready for dense rows."""

from functools import partial
from typing import Any

import numpy as np

from tallymeans._data.values import require
from tallymeans._engine.blocks import even_spans, map_blocks
from tallymeans._engine.config import kernels
from tallymeans._engine.rows import DenseRows, Rows
from tallymeans._engine.steps import as_contiguous
from tallymeans._engine.threads import run_all
from tallymeans._kernels.arrays import Floats, Labels, Positions
from tallymeans._kernels.shared.dense import PANEL_SIZE
from tallymeans._kernels.shared.seeding import CHUNK_ROWS
from tallymeans.cluster.assign.codebook import Codebook
from tallymeans.cluster.assign.plan import plan_search
from tallymeans.cluster.assign.sieve import is_worth_sifting, sift


class DenseCodebook(Codebook):
    """With `bounded_rows`, it keeps bounds for them, and must assign them once after each move."""

    def __init__(self, centres: Floats, bounded_rows: Rows | None = None) -> None:
        self.n_centres, self._bounded_rows = len(centres), bounded_rows
        self._search: tuple[Any, float, int] | None = None
        self.move_to(centres)

    @property
    def centres(self) -> Floats:
        return self._centres

    def move_to(self, centres: Floats) -> None:
        self._centres = as_contiguous(centres)
        self._table: Floats | None = None
        if self._search is not None:
            self._pack(self._search[0])

    def _pack(self, search: Any) -> None:
        run_all(partial(search.move, self._centres), self._slots)
        search.finish_move()

    def move_to_rows(self, rows: Rows, positions: Positions) -> None:
        self.move_to(rows.take(positions).to_array())

    def assign(self, rows: Rows, labels: Labels) -> None:
        is_sifted = self._bounded_rows is None and is_worth_sifting(
            rows.n_rows, *self._centres.shape
        )
        if not is_sifted or (sifted := sift(rows, self._centres)) is None:
            return self._search_all(rows, labels)
        if len(in_doubt := np.flatnonzero(sifted < 0)):
            self._search_all(rows.subset(in_doubt), rest := np.zeros(len(in_doubt), np.int32))
            sifted[in_doubt] = rest
        labels[:] = sifted

    def _search_all(self, rows: Rows, labels: Labels) -> None:
        search, cost, unit = self.search()
        counts = map_blocks(
            rows,
            lambda block, span: search.assign(block, labels[span], None, span.start),
            cost,
            unit=unit,
        )
        require(None not in counts)

    def search(self) -> tuple[Any, float, int]:
        """The kernels' search, its cost for a row, and the rows at whose multiples blocks start."""
        if self._search is None:
            plan, (k, d) = plan_search(self._centres, self._bounded_rows), self._centres.shape
            cost, is_bounded = 2 + d / 6 + k * (d + 4) / 100, self._bounded_rows is not None
            # Among few columns, bounds save most of the work from the first steps on.
            cost = cost / 2 if is_bounded and plan.is_hamerly else cost
            unit = plan.run_rows if is_bounded else CHUNK_ROWS
            self._slots = even_spans(k, 30 + 3 * d, PANEL_SIZE)
            self._pack(search := kernels.assign.Search(self._centres, plan))
            self._search = search, cost, unit
        return self._search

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
