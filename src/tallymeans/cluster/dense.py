"""K-means' steps on dense rows."""

import math
from typing import Any

import numpy as np

from tallymeans._base.values import require
from tallymeans._engine.blocks import LabelledRows, map_blocks
from tallymeans._engine.config import kernels
from tallymeans._engine.rows import DenseRows, Rows
from tallymeans._kernels.arguments import (
    CentreStyle,
    ClusterSums,
    Floats,
    Labels,
    Positions,
)
from tallymeans.cluster.codebook import Codebook, count_moves, styled
from tallymeans.cluster.partition import Partition, Points, Step
from tallymeans.cluster.plan import plan_search

#: Sums are taken afresh once this many times their size has been added and taken away.
_MOST_TRAFFIC = 1e4


class DenseCodebook(Codebook):
    """With `bounded_rows`, it keeps bounds for them, and must assign them once after each move."""

    def __init__(self, centres: Floats, bounded_rows: Rows | None = None) -> None:
        self.n_centres, self._bounded_rows = len(centres), bounded_rows
        self._search: Any = None
        self._bounds = None
        self.move_to(centres)

    @property
    def centres(self) -> Floats:
        return self._centres

    def move_to(self, centres: Floats) -> None:
        self._centres = np.ascontiguousarray(centres)
        self._table: Floats | None = None
        if self._search is not None:
            self._search.move_to(self._centres)

    def move_to_rows(self, rows: Rows, positions: Positions) -> None:
        self.move_to(rows.take(positions).to_array())

    def _start_search(self) -> None:
        self._plan = plan = plan_search(self._centres, self._bounded_rows)
        self._search = kernels.assign.Search(self._centres, plan)
        if self._bounded_rows is not None:
            n_runs = math.ceil(self._bounded_rows.n_rows / plan.run_rows)
            self._bounds = np.zeros((n_runs, 1 + plan.n_groups, plan.run_rows), np.float32)

    def assign(self, rows: Rows, labels: Labels) -> int:
        if self._search is None:
            self._start_search()
        search, bounds, run_rows = self._search, self._bounds, self._plan.run_rows

        def task(block: Any, span: slice) -> int | None:
            kept = None if bounds is None else bounds[span.start // run_rows :]
            return search.assign(block, labels[span], kept)

        cost = 2 + rows.n_columns / 6 + self.n_centres * (rows.n_columns + 4) / 100
        if bounds is None:
            return count_moves(map_blocks(rows, task, cost))
        return count_moves(map_blocks(rows, task, cost / 3, unit=run_rows))

    def blend(
        self,
        rows: Rows,
        labels: Labels,
        weights: Floats | None,
        inherited: Floats,
        style: CentreStyle,
    ) -> tuple[Floats, Floats]:
        old = self._centres
        sums = ClusterSums(old, np.zeros_like(old), np.zeros((len(old), 4)))
        labelled = LabelledRows(rows, labels, len(old), weights)
        _move_rows(labelled, np.full_like(labels, -1), sums, rows.n_rows)
        total = inherited + sums.ledger[:, 0]
        means = np.divide(sums.offsets, np.where(total > 0, total, 1)[:, None], out=sums.offsets)
        means += old
        self.move_to(_publishable(means, old, style))
        return _row_squares(self._centres - old), sums.ledger[:, 1]

    def as_rows(self) -> Rows:
        return DenseRows(self._centres)

    def _by_column(self) -> Floats:
        if self._table is None:
            self._table = self._centres.T.copy()
        return self._table

    def measure_all(self, block: Any, out: Floats, deciding: bool) -> bool:
        return kernels.distance.to_all(block, self._by_column(), deciding, out)

    def measure_own(self, block: Any, labels: Labels, out: Floats) -> None:
        kernels.distance.to_own(block, self._centres, labels, out)

    def measure_trials(
        self, block: Any, weights: Floats | None, closest: Floats, errors: Floats
    ) -> None:
        kernels.distance.try_centres(block, self._by_column(), weights, closest, errors)

    def cell_cost(self, n_centres: int) -> float:
        return 0.25 + n_centres / 30


class DensePartition(Partition):
    def __init__(self, points: Points, centres: Floats) -> None:
        super().__init__(points, DenseCodebook(centres, points.rows))
        k = len(centres)
        self._labelled = LabelledRows(points.rows, self.labels, k, points.weights)
        #: The label under which each row is in the sums.
        self._counted = np.full_like(self.labels, -1)
        self._sums = ClusterSums(
            np.full(centres.shape, np.nan), np.zeros(centres.shape), np.zeros((k, 4))
        )
        self._is_new = True

    def _assign(self) -> Floats:
        n_moved = self.codebook.assign(self.points.rows, self.labels)
        if self._is_new or n_moved:
            self._count(len(self.labels) if self._is_new else 2 * n_moved)
            self._is_new = False
            if (worn := self._worn_clusters()).any():
                # First about a member, then if that was an outlier about the mean.
                self._recount(worn, np.nan)
                if (worn := self._worn_clusters()).any():
                    self._recount(worn, self._sums.anchors[worn] + self._mean_offsets[worn])
                    self._worn_clusters()
        return self._sums.ledger[:, 0]

    def _count(self, n_updates: int) -> None:
        _move_rows(self._labelled, self._counted, self._sums, n_updates)
        self._counted[:] = self.labels

    def _recount(self, chosen: Any, anchors: Floats | float) -> None:
        self._sums.anchors[chosen] = anchors
        self._sums.offsets[chosen] = self._sums.ledger[chosen] = 0
        members = chosen[self.labels]
        self._counted[members] = -1
        self._count(int(np.count_nonzero(members)))

    def _worn_clusters(self) -> Any:
        """Work out the means and errors, and say which have lost too many digits."""
        weight, spread, weight_traffic, spread_traffic = self._sums.ledger.T
        self._mean_offsets = self._sums.offsets / np.where(weight > 0, weight, 1)[:, None]
        self._scatter = spread - weight * _row_squares(self._mean_offsets)
        return ~(
            (weight_traffic <= _MOST_TRAFFIC * weight)
            & (spread_traffic <= _MOST_TRAFFIC * self._scatter)
        )

    def _recentre(self) -> Step:
        old, weights = self.codebook.centres, self._sums.ledger[:, 0].copy()
        means = self._sums.anchors + self._mean_offsets
        new = _publishable(means, old, self.points.style)
        errors = (
            self._scatter if new is means else self._scatter + weights * _row_squares(new - means)
        )
        require(bool(errors.sum() < np.inf))
        step = Step(weights, _row_squares(new - old), errors)
        if step.shifts.any():
            self.codebook.move_to(new)
        return step


def _move_rows(labelled: LabelledRows, previous: Labels, sums: ClusterSums, n_updates: int) -> None:
    rows = labelled.rows

    def add(_: int, block: Any, owned: Any, span: slice) -> None:
        kernels.means.move_rows(block, owned, previous[span], sums)

    labelled.visit(add, cost=0.2 + n_updates / rows.n_rows * (10 + rows.n_columns / 3))


def _publishable(means: Floats, old: Floats, style: CentreStyle) -> Floats:
    if style.unit:
        # Rows that cancel out have no direction.
        means = np.where(_row_squares(means)[:, None] > 0, means, old)
    return styled(means, style)


def _row_squares(values: Floats) -> Floats:
    return np.einsum("ij,ij->i", values, values)
