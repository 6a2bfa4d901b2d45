"""The estimators in which a row changes every column, and which so learn small batches together.

The cells of a few rows wait in a queue, until it has cost about what the whole model does.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from tallymeans._data.matrices import as_rows
from tallymeans._data.tallies.base import Tally
from tallymeans._data.values import are_moderate
from tallymeans._engine.lanes import LabelledRows
from tallymeans._kernels.arrays import Array, Floats, Labels
from tallymeans._kernels.shared.blocks import cells
from tallymeans.bayes.backlog import DETOUR_CELLS
from tallymeans.bayes.base import NaiveBayes
from tallymeans.bayes.families.family import Family
from tallymeans.bayes.families.likelihood import Likelihood

#: In bytes of a tally: what a waiting batch costs, and each of its cells.
_BATCH_COST, _CELL_COST = 2**14, 64


class Batch(NamedTuple):
    labels: Labels
    weights: Floats
    rows: Array  # by cell, counted from the head of the queue
    columns: Array
    values: Floats


@dataclass(frozen=True)
class Queue:
    """The tally is `base` plus the batches."""

    family: Family[Any]
    base: Any
    class_weights: Floats
    n_columns: int
    batches: tuple[Batch, ...] = ()
    n_rows: int = 0
    cost: float = 0

    def adding(self, labelled: LabelledRows, family: Family[Any]) -> Queue | None:
        """None unless the rows are few, and sure to be learned without an error."""
        rows, room = labelled.rows, self.base.nbytes
        cost = self.cost + _BATCH_COST + _CELL_COST * rows.n_rows * (1 + rows.cells_per_row)
        if room < max(8 * DETOUR_CELLS, cost):
            return None
        in_row, columns, values = cells(rows.block(slice(None)))
        weights = np.ones(rows.n_rows) if labelled.weights is None else labelled.weights.copy()
        if not (
            are_moderate(values, weights)
            and family.can_take(self.base, columns, values)
            and (self.batches or self.base.is_moderate)
        ):
            return None
        batch = Batch(labelled.labels, weights, self.n_rows + in_row, columns.copy(), values.copy())
        class_weights = self.class_weights + np.bincount(batch.labels, weights, labelled.n_labels)
        batches, n_rows = (*self.batches, batch), self.n_rows + rows.n_rows
        return Queue(family, self.base, class_weights, self.n_columns, batches, n_rows, cost)

    def tally(self) -> Any:
        if not self.batches:
            return self.base
        labels, weights, *places, values = map(np.concatenate, zip(*self.batches, strict=True))
        rows = as_rows(sparse.csr_array((values, tuple(places)), (self.n_rows, self.n_columns)), "")
        labelled = LabelledRows(rows, labels, len(self.class_weights), weights)
        return replace(self.base + self.family.tally(labelled), class_weights=self.class_weights)

    def whole(self) -> tuple[Any, Likelihood]:
        tally = self.tally()
        return tally, self.family.estimate(tally)


class QueueingNB[TallyType: Tally](NaiveBayes[TallyType]):
    def _learn_more(self, labelled: LabelledRows[Any], columns: dict[str, Any]) -> None:
        family = self._family(columns)
        assert isinstance(family, Family)
        if (queue := self._current_backlog()) is None:
            base = self._tally_so_far()
            queue = Queue(family, base, base.class_weights, self.n_features_in_)
        if (longer := queue.adding(labelled, family)) is None:
            return self._learn_onto(queue.tally(), labelled, columns)
        self._publish_backlog(longer, columns)
