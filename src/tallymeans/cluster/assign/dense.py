"""Centres made ready for dense rows."""

import math
from functools import partial
from typing import Any

import numpy as np

from tallymeans._data.values import require
from tallymeans._engine.blocks import even_spans, map_blocks
from tallymeans._engine.config import kernels
from tallymeans._engine.rows import DenseRows, Rows
from tallymeans._engine.steps import as_contiguous, in_steps
from tallymeans._engine.threads import run_all
from tallymeans._kernels.arrays import Floats, Labels, Positions, aligned_zeros
from tallymeans._kernels.shared.dense import PANEL_SIZE, NormTable
from tallymeans._kernels.shared.seeding import CHUNK_ROWS
from tallymeans.cluster.assign.codebook import Codebook
from tallymeans.cluster.assign.plan import plan_search
from tallymeans.cluster.assign.sieve import MANY_ROWS, Sieve, is_worth_sifting

_LEAST_SIFTED = 128  # centres, for each row's nearest few
#: The shares of the centres that a row may measure before the sieve is the slower way.
_MOST_FOR_LABELS, _MOST_FOR_NEAREST = 1 / 24, 1 / 4


class DenseCodebook(Codebook):
    """With `bounded_rows`, it keeps bounds for them, and must assign them once after each move.

    One that `is_lasting` serves many calls, so that even one row repays making a table.
    """

    def __init__(
        self, centres: Floats, bounded_rows: Rows | None = None, *, is_lasting: bool = False
    ) -> None:
        self.n_centres, self._is_lasting = len(centres), is_lasting
        self.n_bounded_rows = 0 if bounded_rows is None else bounded_rows.n_rows
        self._plan = partial(plan_search, bounded_rows=bounded_rows)
        self._search: tuple[Any, float, int] | None = None
        self.move_to(centres)

    @property
    def centres(self) -> Floats:
        return self._centres

    def move_to(self, centres: Floats) -> None:
        self.move_to_contiguous(as_contiguous(centres))

    def move_to_contiguous(self, centres: Floats) -> None:
        self._centres = centres
        self._table: Floats | None = None
        self._norm_table: NormTable | None = None
        self._sieve: Sieve | None = None
        if self._search is not None:
            self._pack(self._search[0])

    def _pack(self, search: Any) -> None:
        run_all(partial(search.move, self._centres), self._slots)
        search.finish_move()

    def move_to_rows(self, rows: Rows, positions: Positions) -> None:
        self.move_to(rows.take(positions).to_array())

    def _sift(self, rows: Rows, indices: Labels, sq_distances: Floats | None, most: float) -> bool:
        if not (self._is_lasting or rows.n_rows >= MANY_ROWS):
            return False
        if self._sieve is None:
            self._sieve = Sieve(self._centres)
        return self._sieve.rank(rows, indices, sq_distances, most)

    def rank(self, rows: Rows, indices: Labels, smallest: Floats) -> None:
        is_sifted = self.n_centres >= max(_LEAST_SIFTED, indices.shape[1] / _MOST_FOR_NEAREST * 2)
        if not (is_sifted and self._sift(rows, indices, smallest, _MOST_FOR_NEAREST)):
            super().rank(rows, indices, smallest)

    def assign(self, rows: Rows, labels: Labels) -> None:
        is_sifted = not self.n_bounded_rows and is_worth_sifting(*self._centres.shape)
        if is_sifted and self._sift(rows, labels[:, None], None, _MOST_FOR_LABELS):
            return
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
            plan, (k, d) = self._plan(self._centres), self._centres.shape
            cost, is_bounded = 2 + d / 6 + k * (d + 4) / 100, self.n_bounded_rows > 0
            # Among few columns, bounds save most of the work from the first steps on.
            cost = cost / 2 if is_bounded and plan.is_hamerly else cost
            unit = plan.run_rows if is_bounded else CHUNK_ROWS
            self._slots = even_spans(k, 30 + 3 * d, PANEL_SIZE)
            self._pack(search := kernels.assign.Search(self._centres, plan))
            self._search = search, cost, unit
        return self._search

    def forget_rows(self) -> None:
        """After a search, make ready for as many other rows, or fewer."""
        # The old plan would keep the user's batch alive.
        self._plan = partial(plan_search, bounded_rows=None)
        if self._search is not None:
            self._search[0].forget_bounds()

    def as_rows(self, chosen: Positions) -> Rows:
        return DenseRows(self._centres[chosen])

    def by_column(self) -> Floats:
        if self._table is None:
            self._table = self._centres.T.copy()
        return self._table

    def measure_all(self, block: Any, out: Floats, deciding: bool) -> bool:
        if deciding or not (self._is_lasting and _suits_norms(*self._centres.shape)):
            return kernels.distance.to_all(block, self.by_column(), deciding, out)
        if self._norm_table is None:
            self._norm_table = _norm_table(self._centres)
        return kernels.distance.to_all_by_norms(block, self._norm_table, out)

    def measure_own(self, block: Any, labels: Labels, out: Floats) -> None:
        kernels.distance.to_own(block, self._centres, labels, out)

    def cell_cost(self, n_centres: int) -> float:
        return 0.25 + n_centres / 30


def _suits_norms(k: int, d: int) -> bool:
    return k >= 12 and d >= 16


@np.errstate(all="ignore")
def _norm_table(centres: Floats) -> NormTable:
    (k, d), n_panels = centres.shape, math.ceil(len(centres) / PANEL_SIZE)
    origin = np.median(centres[::n_panels], axis=0)
    panels = aligned_zeros(n_panels * 8 * math.ceil(d / 8), PANEL_SIZE, np.float64)
    panels = panels.reshape(n_panels, -1, PANEL_SIZE)
    sq_norms = np.empty((n_panels, PANEL_SIZE))

    def fill(span: slice) -> None:
        moved = np.zeros((span.stop - span.start, PANEL_SIZE, d))
        some = centres[span.start * PANEL_SIZE : min(k, span.stop * PANEL_SIZE)]
        np.subtract(some, origin, out=moved.reshape(-1, d)[: len(some)])
        panels[span, :d] = moved.swapaxes(1, 2)
        sq_norms[span] = np.einsum("psj,psj->ps", moved, moved)

    in_steps(panels, fill)
    return NormTable(centres, origin, panels, sq_norms.ravel())
