"""The assigners of rows that are all at hand, dense or CSR."""

import functools
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tallymeans._data.values import require
from tallymeans._engine.blocks import shrinking_spans
from tallymeans._engine.config import kernels
from tallymeans._engine.lanes import LabelledRows
from tallymeans._engine.rows import SparseRows
from tallymeans._engine.threads import run_all
from tallymeans._kernels.arrays import Floats, Labels, Positions
from tallymeans._kernels.shared.blocks import Labelled
from tallymeans._kernels.shared.dense import MeanReport
from tallymeans._kernels.shared.sparse import SPARSE_STATS, SparseSums
from tallymeans.cluster.assign.assigner import Assigner, Assignment, farthest_rows
from tallymeans.cluster.assign.codebook import Codebook, weighted_sum
from tallymeans.cluster.assign.dense import DenseCodebook
from tallymeans.cluster.assign.plan import most_run_rows
from tallymeans.cluster.assign.sparse import SparseCodebook
from tallymeans.cluster.metric import Points
from tallymeans.cluster.update.sums import DenseSums, Means, Step


class InMemoryAssigner(Assigner):
    def __init__(self, points: Points, codebook: Codebook) -> None:
        super().__init__(points.metric, codebook)
        self.points = points
        self.labels: Labels = np.zeros(points.rows.n_rows, np.int32)

    def assignment(self) -> Assignment:
        sq_distances = self.codebook.own_distances(self.points.rows, self.labels)
        error = weighted_sum(sq_distances, self.points.weights)
        return Assignment(
            self.labels.copy(), sq_distances, error, int(np.count_nonzero(self.sizes))
        )

    def _farthest_rows(self, count: int) -> Floats:
        rows, weights, metric = self.points
        sq_distances = self.codebook.own_distances(rows, self.labels)
        chosen = farthest_rows(sq_distances, weights, metric.resolution(rows.n_columns), count)
        return rows.take(chosen).to_array()


class DenseAssigner(InMemoryAssigner):
    codebook: DenseCodebook

    def __init__(self, points: Points, centres: Floats) -> None:
        super().__init__(points, DenseCodebook(centres, points.rows))
        labelled = LabelledRows(points.rows, self.labels, len(centres), points.weights)
        self._sums = DenseSums(labelled, centres.copy(), most_run_rows(*centres.shape))
        #: The label under which each row is in the sums, while it is being moved.
        self._previous = np.full_like(self.labels, -1)
        self._is_first = True
        #: The next means, and the last: the two take turns, so that a step allocates nothing.
        self._means, self._last = Means.like(centres), Means.like(centres)

    @functools.cached_property
    def _job(self) -> tuple[Any, list[slice], bool]:
        """The search and its blocks. If those are the sums' stripes, it can update the sums too."""
        rows, (search, cost, unit) = self.points.rows, self.codebook.search()
        if stripes := self._sums.stripes_as_blocks(cost):
            return search, stripes, True
        return search, shrinking_spans(rows.n_rows, cost, unit, rows.block_limit), False

    def _assign(self) -> Floats:
        rows, sums, labels, previous = self.points.rows, self._sums, self.labels, self._previous
        (search, blocks, is_one_job), centres = self._job, self.codebook.centres

        def assign(span: slice) -> int | None:
            block, before = rows.block(span), None if self._is_first else previous[span]
            n_moved = search.assign(block, labels[span], before, span.start)
            if is_one_job and n_moved is not None and (n_moved or before is None):
                sums.move_block(block, span, previous)
            return n_moved

        require(None not in (counts := run_all(assign, blocks)))
        if not is_one_job and (self._is_first or any(counts)):
            n_updates = rows.n_rows if self._is_first else 2 * sum(filter(None, counts))
            sums.move_rows(previous, n_updates)
        self._is_first = False
        sums.exact_means(centres, self.metric.style, self._means)
        self._step = Step.of(self._means.report)
        return self._step.weights

    def _are_filled(self) -> bool:
        return self._step.are_filled

    def _update(self) -> Step:
        if self._step.shift:
            self.codebook.move_to_contiguous(self._means.centres)
            self._means, self._last = self._last, self._means
        return self._step


class SparseAssigner(InMemoryAssigner):
    """The clusters' sums are kept, and only the rows that changed cluster are moved."""

    codebook: SparseCodebook

    def __init__(self, points: Points, centres: Floats) -> None:
        super().__init__(points, SparseCodebook(*centres.shape))
        k, nowhere = len(centres), np.full_like(self.labels, -1)
        self._labelled = Labelled(self.labels, points.weights, range(k))
        self._kept = SparseSums(np.zeros(centres.shape), nowhere, np.zeros(k, SPARSE_STATS))
        self._kept_sizes, self._report = np.zeros(k, np.int64), MeanReport.blank(k)
        self.place(centres)

    def place(self, centres: Floats) -> None:
        super().place(centres)
        self._is_displaced = True

    def _assign(self) -> Positions:
        self.codebook.assign(self.points.rows, self.labels)
        return self._list_moves()

    def _list_moves(self) -> Positions:
        sizes = self._kept_sizes.copy()
        self._moves = kernels.sparse_means.list_moves(self._labelled, self._kept.labels, sizes)
        return sizes

    def _update(self) -> Step:
        starts, self._kept_sizes = self._moves.starts, self.sizes
        changed = (self._is_displaced | (starts[:-1:2] < starts[2::2])).nonzero()[0]
        self._kept.labels[:], self._is_displaced = self.labels, False
        # The clusters that did not change keep their figures, and the last step keeps its arrays.
        weights, sq_shifts, errors, unused = self._report
        self._report = MeanReport(weights.copy(), np.zeros_like(sq_shifts), errors.copy(), unused)
        self.codebook.average(
            self.points.rows, self._moves, self._kept, changed, self.metric.style, self._report
        )
        step = Step.of(self._report)
        require(step.shift + step.error < math.inf)
        if not step.shift:
            # No assignment follows, to replace the moves that have now been made.
            self._list_moves()
        return step


def assigner_for(points: Points) -> Callable[[Floats], InMemoryAssigner]:
    """Given centres, it makes the assigner that suits these rows."""
    return partial(SparseAssigner if isinstance(points.rows, SparseRows) else DenseAssigner, points)
