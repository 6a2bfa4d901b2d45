"""K-means' steps on dense rows."""

from typing import Any

import numpy as np

from tallymeans._engine.blocks import LabelledRows, map_blocks
from tallymeans._engine.config import kernels
from tallymeans._engine.rows import ConvertedRows, DenseRows, Rows, cut, packed
from tallymeans._kernels.arguments import (
    CentreStyle,
    ClusterSums,
    Floats,
    Labels,
    Positions,
)
from tallymeans.cluster.codebook import Codebook, count_moves
from tallymeans.cluster.partition import Partition, Points, Step
from tallymeans.cluster.plan import plan_search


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
        self._centres = packed(centres)
        self._table: Floats | None = None
        if self._search is not None:
            self._search.move_to(self._centres)

    def move_to_rows(self, rows: Rows, positions: Positions) -> None:
        self.move_to(rows.take(positions).to_array())

    def assign(self, rows: Rows, labels: Labels) -> int:
        if self._search is None:
            self._plan = plan_search(self._centres, self._bounded_rows)
            self._search = kernels.assign.Search(self._centres, self._plan)

        def task(block: Any, span: slice) -> int | None:
            return self._search.assign(block, labels[span], span.start)

        cost = 2 + rows.n_columns / 6 + self.n_centres * (rows.n_columns + 4) / 100
        if self._bounded_rows is None:
            return count_moves(map_blocks(rows, task, cost))
        # Among few columns, bounds save most of the work from the first steps on.
        cost = cost / 3 if self._plan.narrow else cost
        return count_moves(map_blocks(rows, task, cost, unit=self._plan.run_rows))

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
        new, reports = np.empty_like(old), np.empty((3, len(old)))
        kernels.means.find_means(sums, inherited, old, style, new, reports)
        self.move_to(new)
        return reports[0], sums.ledger[:, 1]

    def as_rows(self, chosen: Positions) -> Rows:
        return DenseRows(self._centres[chosen])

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
        kernels.seed.try_centres(block, self._by_column(), weights, closest, errors)

    def cell_cost(self, n_centres: int) -> float:
        return 0.25 + n_centres / 30


class DensePartition(Partition):
    def __init__(self, points: Points, centres: Floats) -> None:
        super().__init__(points, DenseCodebook(centres, points.rows))
        k = len(centres)
        self._labelled = LabelledRows(points.rows, self.labels, k, points.weights)
        #: The label under which each row is in the sums.
        self._counted = np.full_like(self.labels, -1)
        self._sums = _blank_sums(*centres.shape)
        self._is_new = True

    def _assign(self) -> Floats:
        n_moved = self.codebook.assign(self.points.rows, self.labels)
        if self._is_new or n_moved:
            self._count(len(self.labels) if self._is_new else 2 * n_moved)
            self._is_new = False
        if self._find_means():
            # Count afresh about a member, and then if that was an outlier about the mean.
            self._recount(self._reports[2] > 0, np.nan)
            if self._find_means():
                worn = self._reports[2] > 0
                anchors, offsets, ledger = (table[worn] for table in self._sums)
                self._recount(worn, anchors + offsets / ledger[:, :1])
                self._find_means()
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

    def _find_means(self) -> int:
        """Work out the next centres, and count the clusters whose sums have lost digits."""
        old = self.codebook.centres
        self._means, self._reports = np.empty_like(old), np.empty((3, len(old)))
        return kernels.means.find_means(
            self._sums, None, old, self.points.style, self._means, self._reports
        )

    def _recentre(self) -> Step:
        step = Step.of(self._sums.ledger[:, 0].copy(), self._reports[0], self._reports[1])
        if step.shift:
            self.codebook.move_to(self._means)
        return step


def _blank_sums(k: int, d: int) -> ClusterSums:
    return ClusterSums(np.full((k, d), np.nan), np.zeros((k, d)), np.zeros((k, 4)))


def cluster_sums(labelled: LabelledRows) -> ClusterSums:
    """Each cluster's sums about its first row."""
    sums = _blank_sums(labelled.n_labels, labelled.rows.n_columns)
    _move_rows(labelled, np.full_like(labelled.labels, -1), sums, labelled.rows.n_rows)
    return sums


def _move_rows(labelled: LabelledRows, previous: Labels, sums: ClusterSums, n_updates: int) -> None:
    rows = labelled.rows
    if isinstance(rows, ConvertedRows) and n_updates < rows.n_rows / 2:
        # Converting the few rows that moved beats converting them all.
        moved = np.flatnonzero(labelled.labels != previous)
        for span in cut(range(len(moved)), rows.block_limit):
            piece = labelled.take(moved[span])
            _move_rows(piece, previous[moved[span]], sums, 2 * piece.rows.n_rows)
        return

    def add(_: int, block: Any, owned: Any, span: slice) -> None:
        kernels.means.move_rows(block, owned, previous[span], sums)

    labelled.visit(add, cost=0.2 + n_updates / rows.n_rows * (10 + rows.n_columns / 3))
