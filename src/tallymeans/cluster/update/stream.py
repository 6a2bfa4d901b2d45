"""The codebooks of `partial_fit`, which one batch leaves ready for the next."""

from typing import Any, NamedTuple

import numpy as np

from tallymeans._engine.blocks import even_spans
from tallymeans._engine.rows import Rows, SparseRows
from tallymeans._engine.steps import copied
from tallymeans._engine.threads import run_all
from tallymeans._kernels.arrays import Array, Floats
from tallymeans._kernels.shared.blocks import sparse_rows
from tallymeans._kernels.shared.dense import CentreStyle
from tallymeans.cluster.assign.codebook import Codebook
from tallymeans.cluster.assign.dense import DenseCodebook
from tallymeans.cluster.assign.sparse import SparseCodebook
from tallymeans.cluster.metric import Metric

_MOST_KEPT_ROWS = 2**14  # the bounds for a larger batch are not kept for the next


def _attributes(centres: Floats, table: Array) -> dict[str, Any]:
    """`table` is a copy of the centres, in the dtype in which they are published."""
    return {"cluster_centers_": table, "_unrounded": centres if table.dtype == np.float32 else None}


class DenseStream:
    """The searcher has the centres as published. Its bounds from before a step serve after it."""

    backlog = None

    def __init__(self, rows: Rows, centres: Floats, published: Floats, will_label: bool) -> None:
        self.learner = DenseCodebook(centres)
        self.searcher = DenseCodebook(published, rows if will_label else None)
        self._published = np.empty(published.shape)

    def suits(self, rows: Rows, will_label: bool) -> bool:
        n_bounded = self.searcher.n_bounded_rows
        has_room = rows.n_rows <= n_bounded if will_label else n_bounded == 0
        return has_room and not isinstance(rows, SparseRows)

    def publish(self, metric: Metric, is_moved: Array) -> tuple[dict[str, Any], Codebook]:
        """The centres' attributes, and a codebook of exactly those centres."""
        centres = self.learner.centres
        table = np.empty(centres.shape, metric.dtype)

        def write(span: slice) -> None:
            table[span] = centres[span]
            self._published[span] = table[span]

        run_all(write, even_spans(len(table), 2 * table.shape[1]))
        self.searcher.move_to(self._published)
        return _attributes(centres, table), self.searcher

    def close(self) -> bool:
        """Make ready for the next batch. Returns whether it is small enough to be kept."""
        self.searcher.forget_rows()
        return self.searcher.n_bounded_rows <= _MOST_KEPT_ROWS


class SparseBacklog(NamedTuple):
    """The centres are `base`, but for those that have moved since, whose cells it holds."""

    base: Floats
    moved: dict[int, tuple[Array, Floats]]
    metric: Metric

    def attributes(self) -> dict[str, Any]:
        centres = copied(self.base)
        for number, (columns, values) in self.moved.items():
            centres[number] = 0
            centres[number, columns] = values
        return _attributes(centres, copied(centres, self.metric.dtype, "C"))


class SparseStream:
    """A step costs the cells of the centres that it moves. The whole table is made when read."""

    def __init__(self, centres: Floats, metric: Metric) -> None:
        self.learner = self.searcher = self._rounded = SparseCodebook.of(centres)
        if metric.style.float32:
            self._rounded = SparseCodebook.of(centres.astype(np.float32))
        self.backlog = SparseBacklog(copied(centres), {}, metric)

    def suits(self, rows: Rows, will_label: bool) -> bool:
        return isinstance(rows, SparseRows)

    def publish(self, metric: Metric, is_moved: Array) -> tuple[dict[str, Any], Codebook]:
        if len(moved := is_moved.nonzero()[0]):
            rows = self.learner.as_rows(moved)
            cells = zip(moved.tolist(), sparse_rows(rows.block(slice(None))), strict=True)
            # A view would keep all of this step's centres alive.
            held = {number: (columns.copy(), values) for number, (columns, values) in cells}
            self.backlog = self.backlog._replace(moved=self.backlog.moved | held)
            if self._rounded is not self.learner:
                self._rounded.move_some(moved, rows, CentreStyle(float32=True))
        return {"_backlog": self.backlog}, self._rounded

    def close(self) -> bool:
        return True


Stream = DenseStream | SparseStream
