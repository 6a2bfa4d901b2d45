"""Lloyd's step over Dask pieces: centres go out to the workers, and sums come back."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tallymeans._data.matrices import as_rows
from tallymeans._data.tallies.base import add_up
from tallymeans._data.tallies.moments import MomentTally
from tallymeans._data.values import TOO_LARGE, locate_bad_value
from tallymeans._data.weights import read_weights
from tallymeans._engine.lanes import LabelledRows
from tallymeans._engine.rows import SparseRows
from tallymeans._engine.steps import as_contiguous
from tallymeans._kernels.arrays import Floats, Labels
from tallymeans._kernels.shared.dense import CentreStyle, MeanReport
from tallymeans.cluster.assign import codebook_for
from tallymeans.cluster.assign.assigner import Assigner, Assignment, farthest_rows
from tallymeans.cluster.assign.codebook import Codebook
from tallymeans.cluster.assign.dense import DenseCodebook
from tallymeans.cluster.metric import RULES, Metric, Points
from tallymeans.cluster.update.sums import DenseSums, Step
from tallymeans.dask.pieces import Piece, in_a_tree, on_each


def points_of(piece: Piece, metric: Metric) -> Points:
    rows = as_rows(piece.X, "KMeans")
    weights = read_weights(piece.weights, rows.n_rows, may_be_zero=True)
    with locate_bad_value(rows, RULES):
        return metric.points(rows, weights)


def assigned(points: Points, centres: Floats) -> tuple[Codebook, Labels]:
    codebook = codebook_for(points.rows, centres)
    with locate_bad_value(points.rows, RULES):
        return codebook, codebook.labels_of(points.rows)


class DaskAssigner(Assigner):
    """It holds no labels: every round works them out afresh, so a lost worker loses nothing."""

    def __init__(self, pieces: list[Any], metric: Metric, centres: Floats) -> None:
        super().__init__(metric, DenseCodebook(centres))
        self._pieces = pieces

    def _assign(self) -> Floats:
        tallies = on_each(_tally, self._pieces, self.metric, self.codebook.centres)
        self._sums: MomentTally = in_a_tree(_add_up, tallies).compute()
        return self._sums.class_weights

    def _errors(self) -> Floats:
        """Each cluster's squared error about the codebook's centre."""
        sums = self._sums
        diffs = sums.diffs_from(self.codebook.centres)
        return sums.scatter.sum(axis=1) + sums.class_weights * (diffs**2).sum(axis=1)

    def assignment(self) -> Assignment:
        if not (error := float(self._errors().sum())) < np.inf:
            raise ValueError(TOO_LARGE)
        return Assignment(
            np.empty(0, np.int32), np.empty(0), error, int(np.count_nonzero(self.sizes))
        )

    def _update(self) -> Step:
        old, means = self.codebook.centres, self._sums.anchor + self._sums.offset
        new = self.metric.centres(means)
        # Unit rows can cancel, and leave no direction.
        new = np.where(np.isnan(new) & (means == 0), old, new)
        self.codebook.move_to(new)
        report = MeanReport.blank(len(new))
        report.weights[:], report.errors[:] = self.sizes, self._errors()
        report.sq_shifts[:] = ((new - old) ** 2).sum(axis=1)
        return Step.of(report)

    def _farthest_rows(self, count: int) -> Floats:
        found = on_each(_farthest, self._pieces, self.metric, self.codebook.centres, count)
        return in_a_tree(_farthest_of_all, found).compute().rows


@np.errstate(all="ignore")
def _tally(piece: Piece, metric: Metric, centres: Floats) -> MomentTally:
    points, k = points_of(piece, metric), len(centres)
    labelled = LabelledRows(points.rows, assigned(points, centres)[1], k, points.weights)
    if isinstance(points.rows, SparseRows):
        tally = MomentTally.of(labelled)
        # No cell is missing, so one weight a cluster will do.
        return replace(tally, weight=tally.class_weights[:, None])
    sums = DenseSums(labelled, centres.copy())
    # About members, the sums follow from the labels alone, so a fit can come to rest exactly.
    sums.recompute(np.ones(k, bool))
    weights = sums.exact_means(as_contiguous(centres), CentreStyle()).report.weights
    offsets = sums.tables.offsets[:, :k].sum(axis=0)
    offset, scatter = offsets / np.where(weights > 0, weights, 1)[:, None], np.zeros_like(offsets)
    # Only a cluster's whole scatter is ever used.
    scatter[:, 0] = np.maximum(sums.totals("sq_sum") - np.einsum("ij,ij->i", offset, offsets), 0)
    return MomentTally(weights, weights[:, None], sums.tables.anchors, offset, scatter)


@np.errstate(all="ignore")
def _add_up(tallies: list[MomentTally]) -> MomentTally:
    return add_up(tallies)


class _Candidates(NamedTuple):
    rows: Floats
    sq_distances: Floats
    n_wanted: int


def _farthest(piece: Piece, metric: Metric, centres: Floats, count: int) -> _Candidates:
    points = points_of(piece, metric)
    codebook, labels = assigned(points, centres)
    sq_distances = codebook.own_distances(points.rows, labels)
    chosen = farthest_rows(sq_distances, points.weights, metric.resolution(centres.shape[1]), count)
    return _Candidates(points.rows.take(chosen).to_array(), sq_distances[chosen], count)


def _farthest_of_all(found: list[_Candidates]) -> _Candidates:
    rows, sq_distances = (
        np.concatenate([f.rows for f in found]),
        np.concatenate([f.sq_distances for f in found]),
    )
    chosen = farthest_rows(sq_distances, None, 0, found[0].n_wanted)
    return _Candidates(rows[chosen], sq_distances[chosen], found[0].n_wanted)
