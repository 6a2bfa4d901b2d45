"""K-means' steps on CSR rows."""

import math
from typing import Any

import numpy as np

from tallymeans._base.matrices import is_plain_array
from tallymeans._base.values import require
from tallymeans._engine.blocks import map_blocks, task_count
from tallymeans._engine.config import kernels
from tallymeans._engine.rows import Rows, SparseRows, aligned_zeros, copy_into, cut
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
from tallymeans._kernels.trials import add_trial_errors
from tallymeans.cluster.codebook import Codebook, count_moves
from tallymeans.cluster.partition import Partition, Points, Step

_CELLS_AT_A_TIME = 2**19
_FEW_PRODUCTS = 2**22  # more would keep Ctrl-C waiting, in a call that is not cut up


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

    @property
    def centres(self) -> Floats:
        return self._held.table.T

    def move_to(self, centres: Floats) -> None:
        held = self._held
        copy_into(held.table, centres.T)
        held.norms[:] = 0
        for columns in cut(
            range(len(held.table)), 64 * math.ceil(_CELLS_AT_A_TIME / 64 / len(centres))
        ):
            kernels.sparse_means.summarize(held, range(columns.start, columns.stop))

    def move_to_rows(self, rows: Rows, positions: Positions) -> None:
        k = self.n_centres
        one_each = Members(positions, np.arange(2 * k + 1) // 2)
        self.average(rows, one_each, None, np.arange(k), CentreStyle(), np.empty((3, k)))

    def average(
        self,
        rows: Rows,
        members: Members,
        past: SparseSums | Floats | None,
        clusters: Positions,
        style: CentreStyle,
        reports: Floats,
    ) -> None:
        """Move the listed centres to their means, as the kernel of this name does."""
        whole: Any = rows.block(slice(None))
        cost = len(members.rows) * (10 + 1.5 * rows.cells_per_row)
        if past is not None:
            # The centres keep the cells of earlier rows too.
            cost += len(clusters) * min(rows.n_columns, 3 * rows.n_rows * rows.cells_per_row)

        def task(some: Positions) -> None:
            kernels.sparse_means.average(whole, members, past, some, self._held, style, reports)

        # Each task sets up scratch as wide as the matrix.
        n_tasks = min(len(clusters), task_count(cost / (1 + rows.n_columns / 25_000)))
        run_all(task, [clusters[first::n_tasks].copy() for first in range(n_tasks)])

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
        labelled, nowhere = Labelled(labels, weights, range(k)), np.full_like(labels, -1)
        members = kernels.sparse_means.list_moves(labelled, nowhere, np.zeros(k, np.int64))
        self.average(rows, members, inherited, np.arange(k), style, reports := np.empty((3, k)))
        return reports[1], errors.astype(np.float64)

    def as_rows(self, chosen: Positions) -> Rows:
        table = self._held.table
        is_held = np.unpackbits(self._held.support[chosen].view(np.uint8), bitorder="little")
        row, column = np.divmod(np.flatnonzero(is_held.view(bool)), len(is_held) // len(chosen))
        values = table[column, chosen[row]]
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
        k, nowhere = len(centres), np.full_like(self.labels, -1)
        self._labelled = Labelled(self.labels, points.weights, range(k))
        self._kept = SparseSums(np.zeros(centres.shape), nowhere, np.zeros((k, 4)))
        self._kept_sizes, self._reports = np.zeros(k, np.int64), np.zeros((3, k))
        self._place(centres)

    def _place(self, centres: Floats) -> None:
        super()._place(centres)
        self._is_displaced = True

    def _assign(self) -> Positions:
        self.codebook.assign(self.points.rows, self.labels)
        self._list_moves()
        return self._sizes

    def _list_moves(self) -> None:
        self._sizes = self._kept_sizes.copy()
        self._moves = kernels.sparse_means.list_moves(
            self._labelled, self._kept.labels, self._sizes
        )

    def _recentre(self) -> Step:
        rows, _, style = self.points
        starts, self._kept_sizes = self._moves.starts, self._sizes
        changed = (self._is_displaced | (starts[:-1:2] < starts[2::2])).nonzero()[0]
        self._kept.labels[:], self._reports[1], self._is_displaced = self.labels, 0, False
        self.codebook.average(rows, self._moves, self._kept, changed, style, self._reports)
        step = Step.of(*self._reports.copy())
        require(step.shift + step.error < math.inf)
        if not step.shift:
            # No assignment follows, to replace the moves that have now been made.
            self._list_moves()
        return step


def _blank_coarse_table(n_columns: int, k: int) -> Array:
    """Its rows touch as few cache lines as they can."""
    width = 2 ** (k - 1).bit_length() if k < 32 else math.ceil(k / 16) * 16
    return aligned_zeros(n_columns + 16, width, np.uint16)


def label_few_cells(rows: Rows, centres: Any, labels: Labels) -> bool:
    """Try to label rows that have too few cells to repay making a codebook."""
    return (
        isinstance(rows, SparseRows)
        and rows.n_rows * (8 + rows.cells_per_row) <= 2 * rows.n_columns
        and is_plain_array(centres)
        and rows.n_rows * rows.cells_per_row * len(centres) <= _FEW_PRODUCTS
        and centres.shape[1] == rows.n_columns
        and kernels.sparse_distance.assign_few_cells(
            rows.block(slice(None)), Dense(centres), labels
        )
    )
