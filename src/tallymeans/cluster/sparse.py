"""K-means' steps on CSR rows."""

import math
from typing import Any

import numpy as np

from tallymeans._base.matrices import is_plain_array
from tallymeans._base.values import require
from tallymeans._engine.blocks import map_blocks, task_count
from tallymeans._engine.config import kernels
from tallymeans._engine.rows import Rows, SparseRows, cut
from tallymeans._engine.threads import run_all
from tallymeans._kernels.arguments import (
    Array,
    CentreStyle,
    Dense,
    Floats,
    Labelled,
    Labels,
    Members,
    Positions,
    Sparse,
    SparseCentres,
    SparseSums,
)
from tallymeans._kernels.python.seed import add_trial_errors
from tallymeans.cluster.codebook import Codebook, count_moves
from tallymeans.cluster.partition import Partition, Points, Step

#: A cluster's error is a difference of sums; this share of its squared norm may be rounding.
_ERROR_ROUNDING = 1e-13


class SparseCodebook(Codebook):
    def __init__(self, n_centres: int, n_columns: int) -> None:
        """All the centres start at the origin."""
        self.n_centres = n_centres
        self._held = SparseCentres(
            np.zeros((n_columns, n_centres)),
            _blank_coarse_table(n_columns, n_centres),
            np.zeros((n_centres, math.ceil(n_columns / 64)), np.uint64),
            np.zeros((2, n_centres)),
        )
        #: Set by `move_to`, after which the centres' support no longer covers any kept sums.
        self.is_displaced = True

    @property
    def centres(self) -> Floats:
        return self._held.table.T

    def move_to(self, centres: Floats) -> None:
        self._held.table[:] = centres.T
        kernels.sparse_means.summarize(self._held)
        self.is_displaced = True

    def move_to_rows(self, rows: Rows, positions: Positions) -> None:
        each = np.arange(self.n_centres + 1)
        members = Members(positions, each)
        self.average(rows, members, each[:-1], CentreStyle(), np.empty((self.n_centres, 4)))

    def average(
        self, rows: Rows, members: Members, clusters: Positions, style: CentreStyle, reports: Floats
    ) -> None:
        """Move the listed centres to their members' mean."""
        whole: Any = rows.block(slice(None))
        n_members = len(members.rows) * len(clusters) / self.n_centres
        cost = 3 * n_members * rows.cells_per_row
        if members.inherited is not None or members.sums is not None:
            # The centres keep the cells of earlier rows too.
            cost += len(clusters) * min(rows.n_columns, 3 * rows.n_rows * rows.cells_per_row)
        # Each task sets up scratch as wide as the matrix.
        n_tasks = task_count(cost / (2 + rows.n_columns / 50_000))
        run_all(
            lambda part: kernels.sparse_means.average(
                whole, members, clusters[part], self._held, style, reports
            ),
            cut(range(len(clusters)), max(1, math.ceil(len(clusters) / n_tasks))),
        )

    def assign(self, rows: Rows, labels: Labels) -> int:
        def task(block: Any, span: slice) -> int | None:
            return kernels.sparse_distance.assign(block, self._held, labels[span])

        return count_moves(map_blocks(rows, task, self.row_cost(rows, self.n_centres) / 2))

    def blend(
        self,
        rows: Rows,
        labels: Labels,
        weights: Floats | None,
        inherited: Floats,
        style: CentreStyle,
    ) -> tuple[Floats, Floats]:
        k, squares = self.n_centres, self.own_distances(rows, labels)
        errors = np.bincount(labels, squares if weights is None else squares * weights, k)
        members = _members(labels, k, weights)._replace(inherited=inherited)
        self.average(rows, members, np.arange(k), style, reports := np.empty((k, 4)))
        return reports[:, 1], errors.astype(np.float64)

    def as_rows(self, chosen: Positions) -> Rows:
        table = self._held.table
        is_held = np.unpackbits(self._held.support[chosen].view(np.uint8), bitorder="little")
        row, column = np.divmod(np.flatnonzero(is_held.view(bool)), len(is_held) // len(chosen))
        values = table[column, chosen[row]]
        # A row without weight leaves bits in the support, but no values.
        row, column, values = (part[values != 0] for part in (row, column, values))
        starts = np.searchsorted(row, np.arange(len(chosen) + 1))
        return SparseRows(Sparse(values, column, starts, len(table), int(np.diff(starts).max())))

    def measure_all(self, block: Any, out: Floats, deciding: bool) -> bool:
        return kernels.sparse_distance.to_all(block, self._held, deciding, out)

    def measure_own(self, block: Any, labels: Labels, out: Floats) -> None:
        kernels.sparse_distance.to_own(block, self._held, labels, out)

    def measure_trials(
        self, block: Any, weights: Floats | None, closest: Floats, errors: Floats
    ) -> None:
        squares = np.empty((len(closest), self.n_centres))
        self.measure_all(block, squares, False)
        add_trial_errors(squares, weights, closest, errors)

    def cell_cost(self, n_centres: int) -> float:
        return 1.5 + n_centres / 6


class SparsePartition(Partition):
    """The clusters' sums are kept, and only the rows that changed cluster are moved."""

    codebook: SparseCodebook

    def __init__(self, points: Points, centres: Floats) -> None:
        super().__init__(points, SparseCodebook(*centres.shape))
        self.codebook.move_to(centres)

    def _start_sums(self) -> None:
        k, nowhere = self.codebook.n_centres, np.full_like(self.labels, -1)
        sums = np.zeros((k, self.points.rows.n_columns))
        self._kept, self._reports = SparseSums(sums, nowhere, np.zeros((k, 2))), np.zeros((k, 4))
        self.codebook.is_displaced = False

    def _assign(self) -> Floats:
        self.codebook.assign(self.points.rows, self.labels)
        return np.bincount(self.labels, self.points.weights, self.codebook.n_centres).astype(float)

    def _recentre(self) -> Step:
        rows, row_weights, style = self.points
        whole: Any = rows.block(slice(None))
        if self.codebook.is_displaced:
            self._start_sums()
        labelled = Labelled(self.labels, row_weights, range(self.codebook.n_centres))
        clusters, joining, starts = kernels.sparse_means.take_out_leavers(
            whole, labelled, self._kept, self._reports
        )
        self._reports[:, 1] = 0
        members = Members(joining, starts, row_weights, sums=self._kept.sums)
        self.codebook.average(rows, members, clusters, style, self._reports)
        weights, shifts, errors, magnitudes = self._reports.T.copy()
        step = Step.of(weights, shifts, np.maximum(errors - _ERROR_ROUNDING * magnitudes, 0))
        require(step.shift + step.error < math.inf)
        return step


def _blank_coarse_table(n_columns: int, k: int) -> Array:
    """Its rows touch as few cache lines as they can."""
    width = 2 ** (k - 1).bit_length() if k < 32 else math.ceil(k / 16) * 16
    memory = np.zeros((n_columns + 16) * width + 32, np.uint16)
    start = -memory.ctypes.data % 64 // 2
    return memory[start : start - 32].reshape(-1, width)


def _members(labels: Labels, k: int, weights: Floats | None) -> Members:
    # NumPy sorts 16-bit keys by counting.
    order = np.argsort(labels.astype(np.uint16) if k <= 2**16 else labels, kind="stable")
    starts = np.concatenate([[0], np.cumsum(np.bincount(labels, minlength=k))])
    return Members(order, starts, weights)


def label_few_cells(rows: Rows, centres: Any, labels: Labels) -> bool:
    """Try to label rows that have too few cells to repay making a codebook."""
    return (
        isinstance(rows, SparseRows)
        and rows.n_rows * (8 + rows.cells_per_row) <= 2 * rows.n_columns
        and is_plain_array(centres)
        and centres.shape[1] == rows.n_columns
        and kernels.sparse_distance.assign_few_cells(
            rows.block(slice(None)), Dense(centres), labels
        )
    )
