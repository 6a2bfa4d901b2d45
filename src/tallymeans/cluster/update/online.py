"""Centres that learn from one batch of rows after another."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import RandomState

from tallymeans._data.values import require
from tallymeans._engine.config import kernels
from tallymeans._engine.lanes import LabelledRows
from tallymeans._engine.steps import as_contiguous, copied
from tallymeans._kernels.arrays import Floats, Labels, Positions
from tallymeans._kernels.shared.blocks import Labelled
from tallymeans._kernels.shared.dense import MeanReport
from tallymeans.cluster.assign.codebook import Codebook
from tallymeans.cluster.assign.sparse import SparseCodebook
from tallymeans.cluster.metric import Points
from tallymeans.cluster.seeding.plusplus import random_rows
from tallymeans.cluster.update.sums import DenseSums, Means, Step

_AUTO_LIGHT = 0.05  # of the mean weight
#: Of the way to a row of the cluster, on either side of its centre. In many dimensions, a longer
#: step would leave both halves farther from the rows than their neighbours are.
_SPLIT_REACH = 0.01
_REVIEW_ROWS = 10  # for each centre, between looks at the light ones


class OnlineState(NamedTuple):
    """What each centre has absorbed so far, and the rows since light centres were looked at."""

    weights: Floats
    errors: Floats
    n_unreviewed: int

    @staticmethod
    def blank(n_centres: int) -> OnlineState:
        return OnlineState(np.zeros(n_centres), np.zeros(n_centres), 0)


class OnlineUpdater:
    """It calls `random` only if it must draw, since a generator takes long to copy."""

    def __init__(
        self, codebook: Codebook, state: OnlineState, random: Callable[[], RandomState]
    ) -> None:
        if len(state.weights) != codebook.n_centres:
            raise ValueError("The number of centres has changed since the last batch.")
        self.codebook, self.state, self._random = codebook, state, random

    def learn(
        self, batch: Points, reassignment_ratio: float | str, labels: Labels | None = None
    ) -> Step:
        """Move each centre to the mean of all the rows that it has won. Errors are from before."""
        # A long stream's moves are below float32's rounding, so only what is published is rounded.
        batch = batch._replace(metric=type(batch.metric)(float32=False))
        rows, k = batch.rows, self.codebook.n_centres
        if labels is None:
            labels = self.codebook.labels_of(rows)
        step = Step.of(self._blend(batch, labels, as_contiguous(self.state.weights)))
        weights, errors = step.weights, step.errors
        #: Which centres this batch has moved.
        self.is_moved = weights > 0
        require(step.error < np.inf)
        n_unreviewed = self.state.n_unreviewed + rows.n_rows
        # A review reads all the centres' cells, so it waits longer among sparse rows.
        rows_each = max(_REVIEW_ROWS, rows.n_columns / (3 + 3 * rows.cells_per_row))
        is_due = n_unreviewed >= rows_each * k and weights.any()
        self.state = OnlineState(
            self.state.weights + weights,
            self.state.errors + errors,
            0 if is_due else n_unreviewed,
        )
        if is_due and reassignment_ratio == "auto":
            self._move_useless(batch, labels)
        elif is_due:
            self._move_light(batch, float(reassignment_ratio))
        return step

    def _blend(self, batch: Points, labels: Labels, inherited: Floats) -> MeanReport:
        """Move each centre, as if it weighed `inherited`, to the mean of itself and its rows."""
        (rows, weights, metric), codebook, k = batch, self.codebook, len(inherited)
        if not isinstance(codebook, SparseCodebook):
            sums = DenseSums(LabelledRows(rows, labels, k, weights), codebook.centres)
            sums.add_all()
            means = Means.like(codebook.centres)
            sums.means(codebook.centres, metric.style, means, inherited)
            codebook.move_to(means.centres)
            return means.report._replace(errors=sums.totals("sq_sum"))
        sq_distances, report = codebook.own_distances(rows, labels), MeanReport.blank(k)
        errors = np.bincount(labels, sq_distances if weights is None else sq_distances * weights, k)
        labelled, nowhere = Labelled(labels, weights, range(k)), np.full_like(labels, -1)
        members = kernels.sparse_means.list_moves(labelled, nowhere, np.zeros(k, np.int64))
        codebook.average(rows, members, inherited, np.arange(k), metric.style, report)
        return report._replace(errors=errors.astype(np.float64))

    def fade(self, share: float) -> None:
        """Keep only this share of the weight of the rows seen so far."""
        weights, errors, n_unreviewed = self.state
        self.state = OnlineState(weights * share, errors * share, n_unreviewed)

    def _move_light(self, batch: Points, ratio: float) -> None:
        weights = self.state.weights
        n_light = int(np.count_nonzero(weights < ratio * weights.max()))
        n_moved = min(n_light, batch.rows.n_rows // 2, len(weights) - 1)
        if n_moved:
            by_weight = np.argsort(weights, kind="stable")
            chosen = random_rows(batch.rows.n_rows, batch.weights, n_moved, self._random())
            self._place(by_weight[:n_moved], batch.rows.take(chosen).to_array(), batch)
            weights[by_weight[:n_moved]] = weights[by_weight[n_moved]]

    def _move_useless(self, batch: Points, labels: Labels) -> None:
        """Use light centres to split the worst clusters, where that promises more than it costs."""
        weights, errors, _ = self.state
        is_light = weights < _AUTO_LIGHT * weights.sum() / len(weights)
        if len(light := is_light.nonzero()[0]) == 0:
            return
        counted = np.arange(len(labels)) if batch.weights is None else np.flatnonzero(batch.weights)
        sq_distances = self.codebook.nearest(self.codebook.as_rows(light), 2)[1][:, 1]
        # A centre that has won nothing yet may stand for a cluster too rare to have come up.
        row_weight = 1.0 if batch.weights is None else batch.weights[counted].mean()
        losses = (weights[light] + row_weight) * sq_distances
        present, first = np.unique(labels[counted], return_index=True)
        # A cautious guess at what splitting a cluster removes of its error.
        gains = np.where(is_light[present], 0, errors[present]) / 2 / batch.rows.n_columns**0.5
        cheapest = np.argsort(np.float32(losses / gains.max()), kind="stable")[: len(present)]
        worst = np.argsort(np.float32(-gains / gains.max()), kind="stable")[: len(cheapest)]
        pays = gains[worst] > losses[cheapest]
        if not pays.any():
            return
        freed, split = light[cheapest[pays]], present[worst[pays]]
        middles = self.codebook.centres[split]
        reach = _SPLIT_REACH * (batch.rows.take(counted[first[worst[pays]]]).to_array() - middles)
        self._place(np.r_[freed, split], np.r_[middles + reach, middles - reach], batch)
        # Both halves start light, so that they are quick to find their places. They keep the error
        # of a row, since the next batches are judged against it.
        kept = np.minimum(weights[split] / 2, weights.mean() / 4)
        errors[freed] = errors[split] = errors[split] * (kept / weights[split])
        weights[freed] = weights[split] = kept

    def _place(self, chosen: Positions, places: Floats, batch: Points) -> None:
        centres = copied(self.codebook.centres)
        centres[chosen] = batch.metric.centres(places)
        self.codebook.move_to(centres)
        self.is_moved[chosen] = True
