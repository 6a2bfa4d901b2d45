"""Centres made ready for CSR rows."""

import math
from typing import Any

import numpy as np

from tallymeans._data.values import require
from tallymeans._engine.blocks import busy_threads, map_blocks, task_count
from tallymeans._engine.config import kernels
from tallymeans._engine.rows import Rows, SparseRows
from tallymeans._engine.steps import copy_into, cut
from tallymeans._engine.threads import run_all
from tallymeans._kernels.arrays import Array, Floats, Labels, Positions, aligned_zeros
from tallymeans._kernels.shared.blocks import Sparse
from tallymeans._kernels.shared.dense import CentreStyle, MeanReport
from tallymeans._kernels.shared.sparse import Members, SparseCentres, SparseSums
from tallymeans.cluster.assign.codebook import Codebook

_CELLS_AT_A_TIME = 2**19


class SparseCodebook(Codebook):
    def __init__(self, n_centres: int, n_columns: int) -> None:
        """All the centres start at the origin."""
        self.n_centres = n_centres
        self._held = SparseCentres(
            np.zeros((n_columns, n_centres)),
            _blank_bf16_table(n_columns, n_centres),
            np.zeros((n_centres, math.ceil(n_columns / 64)), np.uint64),
            np.zeros((2, n_centres)),
        )

    @staticmethod
    def of(centres: Array) -> SparseCodebook:
        (codebook := SparseCodebook(*centres.shape)).move_to(centres)
        return codebook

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
        self.average(rows, one_each, None, np.arange(k), CentreStyle(), MeanReport.blank(k))

    def move_some(self, chosen: Positions, rows: Rows, style: CentreStyle) -> None:
        """Move these centres, which are in order, each to its row."""
        starts = chosen.searchsorted(np.arange(2 * self.n_centres + 1) // 2)
        one_each = Members(np.arange(len(chosen)), starts)
        self.average(rows, one_each, None, chosen, style, MeanReport.blank(self.n_centres))

    def average(
        self,
        rows: Rows,
        members: Members,
        past: SparseSums | Floats | None,
        clusters: Positions,
        style: CentreStyle,
        report: MeanReport,
    ) -> None:
        """Move the listed centres to their means, as the kernel of this name does."""
        whole: Any = rows.block(slice(None))
        cost = len(members.rows) * (10 + 1.5 * rows.cells_per_row)
        if past is not None:
            # The centres keep the cells of earlier rows too.
            cost += len(clusters) * min(rows.n_columns, 3 * rows.n_rows * rows.cells_per_row)

        def task(some: Positions) -> None:
            kernels.sparse_means.average(whole, members, past, some, self._held, style, report)

        # Each task sets up scratch as wide as the matrix.
        overhead = 3 * rows.n_columns
        n_tasks = min(len(clusters), task_count(cost, overhead), 16 * busy_threads(cost, overhead))
        run_all(task, [clusters[first::n_tasks].copy() for first in range(n_tasks)])

    def assign(self, rows: Rows, labels: Labels) -> None:
        def task(block: Any, span: slice) -> int | None:
            return kernels.sparse_distance.assign(block, self._held, labels[span])

        require(None not in map_blocks(rows, task, self.row_cost(rows, self.n_centres) / 2))

    def as_rows(self, chosen: Positions) -> SparseRows:
        table = self._held.table
        is_held = np.unpackbits(self._held.support[chosen].view(np.uint8), bitorder="little")
        row, column = np.divmod(np.flatnonzero(is_held.view(bool)), len(is_held) // len(chosen))
        values = table[column, chosen[row]]
        kept = values != 0
        row, column, values = row[kept], column[kept], values[kept]
        starts = np.searchsorted(row, np.arange(len(chosen) + 1))
        return SparseRows(Sparse(values, column, starts, len(table), int(np.diff(starts).max())))

    def measure_all(self, block: Any, out: Floats, deciding: bool) -> bool:
        return kernels.sparse_distance.to_all(block, self._held, deciding, out)

    def measure_own(self, block: Any, labels: Labels, out: Floats) -> None:
        kernels.sparse_distance.to_own(block, self._held, labels, out)

    def cell_cost(self, n_centres: int) -> float:
        return 1.5 + n_centres / 6


def _blank_bf16_table(n_columns: int, k: int) -> Array:
    """Its rows touch as few cache lines as they can."""
    width = 2 ** (k - 1).bit_length() if k < 32 else math.ceil(k / 16) * 16
    return aligned_zeros(n_columns + 16, width, np.uint16)
