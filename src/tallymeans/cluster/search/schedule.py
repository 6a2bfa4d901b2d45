"""The order of a search: a sample that grows in stages, each improved while that pays."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import RandomState

from tallymeans._base.progress import Task
from tallymeans._engine.config import with_settings_fixed
from tallymeans._kernels.arrays import Floats, Labels, Positions
from tallymeans.cluster.lloyd import Lloyd, LloydResult
from tallymeans.cluster.metric import Points
from tallymeans.cluster.refine.proposal import NEIGHBOURS, Proposal, propose
from tallymeans.cluster.refine.rounds import Effort, refine
from tallymeans.cluster.samples import shuffled
from tallymeans.cluster.search.descent import Descent
from tallymeans.cluster.search.partition import Partition
from tallymeans.cluster.search.rows import ShuffledRows, TooFineError
from tallymeans.cluster.seeding.plusplus import check_scale

_STAGE_GROWTH = 4
_FULL_PATIENCE = 60
#: A quick search refines a stage only if that gained this much in the last, or if the new rows
#: raise the mean error by more than fitting to few rows explains.
_LARGE_GAIN, _SURPRISE = 0.01, 1.2
_FIRST_STAGE, _MANY_ROWS = 8, 30  # rows a cluster: the fewest, and enough to show its shape
#: Rounding to 16 bits blurs a squared distance below about this share of the two squared norms.
_BLUR = 1e-6


class Found(NamedTuple):
    """Centres, and the labels of the rows that they were found from, whose error is a rough one."""

    centres: Floats
    positions: Positions
    labels: Labels
    error: float
    n_batches: int
    descent: LloydResult


class Thoroughness(NamedTuple):
    """`refine` is as in `KMeans`. A quick search takes each row once, unless refinement pays.

    A sample it takes twice, if that has enough rows for the gain to carry over to the others.
    """

    refine: bool | str = "auto"
    is_quick: bool = False
    batch_size: int | None = None
    is_sample: bool = False


@with_settings_fixed
def search(
    points: Points,
    k: int,
    lloyd: Lloyd,
    thoroughness: Thoroughness,
    random: RandomState,
    task: Task,
) -> Found:
    """Search among the rows that have weight. Raises TooFineError if 16 bits will not do."""
    order = shuffled(points, random)
    rows = ShuffledRows(points, order, least_held=4 * k)
    _check_weights(rows.weights, k, thoroughness.is_quick)
    partition, n = Partition(rows, k), len(order)
    descent = Descent(partition, random, thoroughness.batch_size)
    stage = _Stage(descent, lloyd, random, task)
    n_stages = 1 + max(0, int(math.log(n / k / _FIRST_STAGE, _STAGE_GROWTH)))
    is_unsettled, mean_error, is_auto = True, 0.0, thoroughness.refine == "auto"
    for size in [math.ceil(n / _STAGE_GROWTH**power) for power in range(n_stages)][::-1]:
        tolerance = _tolerance(size, k, rows.n_columns) / (1 if is_auto else 10)
        stage.grow(size, tolerance)
        is_unsettled |= partition.error() > _SURPRISE * mean_error * size
        if is_unsettled or not thoroughness.is_quick:
            is_unsettled = refine(stage, Effort(0, tolerance, stage.passes_left)) > _LARGE_GAIN
        mean_error = partition.error() / size
        if not thoroughness.is_quick:
            stage.descend()
            patience = (
                _patience(size / k, tolerance, stage.split_share) if is_auto else _FULL_PATIENCE
            )
            if patience > 2 * stage.proposal_cost:
                refine(stage, Effort(patience, tolerance, stage.passes_left))
        elif thoroughness.is_sample and size == n >= _MANY_ROWS * k:
            stage.descend(most_passes=1)
        if task.is_called_off:
            break
    n, error = partition.n_admitted, partition.error() * rows.mean_weight / rows.scale**2
    result = LloydResult(stage.n_passes, stage.has_converged, stage.history)
    labels = partition.members.labels[:n]
    check_scale(points.rows, centres := stage.centres())
    return Found(centres, order[:n], labels, error, descent.n_batches, result)


def _check_weights(weights: Floats | None, k: int, is_quick: bool) -> None:
    """A row that outweighs a cluster drags it away from the other rows of its batch.

    Further passes repair that, until Hartigan's rule also magnifies the row's rounding.
    """
    if weights is not None:
        typical_cluster = np.median(weights) * len(weights) / k
        if weights.max() > typical_cluster * (1 if is_quick else 4):
            raise TooFineError


def _tolerance(n_rows: int, k: int, n_columns: int) -> float:
    """The least share of the error that a pass should gain.

    A pass costs more with more clusters; and with few rows in each, small gains mostly fit the
    sample's noise. Among many columns a descent ends abruptly. Among few it creeps on, so a small
    gain says less of what is left.
    """
    return min(5e-7 * k + 150 * (k / n_rows) ** 2, 0.002 + n_columns / 20_000, 0.02)


def _patience(rows_each: float, tolerance: float, split_share: float) -> float:
    """A bold round gains about 0.1%, or more where a split removes much of the error."""
    # Among a few rows, a split removes much whatever their shape.
    return max(min(6, 0.0012 / tolerance), 12 * split_share * (rows_each > _MANY_ROWS))


class _Stage:
    """Descent and refinement among the rows admitted so far."""

    proposal_cost = 1.0

    def __init__(self, descent: Descent, lloyd: Lloyd, random: RandomState, task: Task) -> None:
        self._descent, self._partition = descent, descent.partition
        self._lloyd, self._random, self._task = lloyd, random, task
        self.history = [self.centres()] if lloyd.keep_history else []
        self.split_share = 0.0

    @property
    def passes_left(self) -> int:
        return 0 if self._task.is_called_off else self._lloyd.max_iter - self.n_passes

    def centres(self) -> Floats:
        return self._partition.rows.points.metric.centres(self._partition.centres())

    def grow(self, size: int, tolerance: float) -> None:
        self._tolerance, self.n_passes = tolerance, 0
        self._descent.admit(size)
        self._pass(scans=False)
        self.has_converged = False

    def descend(self, most_passes: float = math.inf) -> None:
        last = self.n_passes + most_passes
        while self.passes_left and not self.has_converged and self.n_passes < last:
            self._descent.repack(self._partition.admitted())
            self._pass()

    def _pass(self, scans: bool = True, deficit: float = 0) -> None:
        partition, step = self._partition, self._task.subtask("iteration")
        least_gain = self._tolerance * partition.error()
        self.has_converged = self._descent.scan_and_sweep(least_gain, scans, deficit) <= least_gain
        self.n_passes += 1
        # A small sample may have too few distinct rows to tell by.
        if partition.n_admitted == len(partition.rows.order):
            self._check_resolution()
        metric = partition.rows.points.metric
        step.end(lambda: metric.centre_attributes(self.centres()))
        if self._lloyd.keep_history:
            self.history.append(self.centres())
        if self._lloyd.verbose:
            error = partition.error() * partition.rows.mean_weight / partition.rows.scale**2
            print(f"Pass {self.n_passes} over {partition.n_admitted} rows, inertia {error}.")

    def _check_resolution(self) -> None:
        partition, clusters = self._partition, self._partition.clusters
        # A row that is alone in its cluster has no error, however it is rounded.
        extent = (clusters.weights * clusters.centres.sizes[:, 1])[clusters.counts > 1].sum()
        if partition.error() <= _BLUR * (1 + partition.rows.n_columns / 256) * extent:
            raise TooFineError

    def propose(self, is_bold: bool) -> Proposal | None:
        if not (self.passes_left and self._partition.error()):
            return None
        partition, rows, n = self._partition, self._partition.rows, self._partition.n_admitted
        weights = None if rows.weights is None else rows.weights[:n]
        points = Points(rows.points.rows.subset(rows.order[:n]), weights, rows.points.metric)
        sq_distances = partition.members.sq_distances[:n].astype(np.float64)
        sq_distances /= np.float64(rows.scale) ** 2
        near = self._descent.neighbours()[:, : 1 + NEIGHBOURS]
        labels, centres = partition.members.labels[:n], partition.centres()
        proposal = propose(points, labels, sq_distances, centres, near, is_bold, self._random)
        self.split_share = proposal.split_share
        return proposal

    def attempt(self, proposal: Proposal, most_passes: float) -> tuple[float, int]:
        partition, before = self._partition, (self.n_passes, self.has_converged, len(self.history))
        labels = partition.members.labels[: partition.n_admitted].copy()
        explained, error = partition.explained(), partition.error()
        displaced = partition.place(proposal.changed, proposal.centres, proposal.weights)
        self._descent.rehouse(displaced, with_trial=proposal.gain > _LARGE_GAIN)
        self._pass(deficit=-partition.gain_since(explained))
        if partition.gain_since(explained) <= 0:
            partition.relabel(labels)
            self.has_converged, self.history[before[2] :] = before[1], []
            return 0.0, 1
        if proposal.gain <= 0:
            # Or the next round would get the credit for the rest of this descent.
            self.descend()
        return partition.gain_since(explained) / error, self.n_passes - before[0]
