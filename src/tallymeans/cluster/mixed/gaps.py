"""K-means on rows with missing cells, which add nothing to a distance or to a mean."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from tallymeans._kernels.arrays import Floats, Labels
from tallymeans._kernels.shared.dense import MeanReport
from tallymeans.cluster.assign import codebook_for
from tallymeans.cluster.assign.assigner import Assigner, Assignment, farthest_rows
from tallymeans.cluster.assign.codebook import weighted_sum
from tallymeans.cluster.metric import Euclidean
from tallymeans.cluster.mixed.features import Encoded, Features
from tallymeans.cluster.update.sums import Step


def each_block(
    features: Features, encoded: Encoded, centres: Floats, use: Callable[[Floats, slice], None]
) -> None:
    """Show `use` each block's squared distances to all the centres."""
    # Against a missing cell's zeros, a centre's own square in that column was counted.
    by_column = np.add.reduceat(centres**2, features.starts[:-1], axis=1)

    def correct(sq_distances: Floats, span: slice) -> None:
        is_missing = encoded.is_missing[span]
        sq_distances -= np.einsum("ij,kj->ik", is_missing, by_column)
        sq_distances[is_missing.all(axis=1)] = 0
        use(np.maximum(sq_distances, 0, out=sq_distances), span)

    codebook_for(rows := encoded.rows, centres).each_block(rows, correct, deciding=True)


def nearest(features: Features, encoded: Encoded, centres: Floats) -> tuple[Labels, Floats]:
    """Each row's centre, and its squared distance."""
    codebook, labels = codebook_for(rows := encoded.rows, centres), np.zeros(rows.n_rows, np.int32)
    codebook.assign(rows, labels)
    least, gappy = (
        codebook.own_distances(rows, labels),
        np.flatnonzero(encoded.is_missing.any(axis=1)),
    )

    def keep(sq_distances: Floats, span: slice) -> None:
        labels[gappy[span]], least[gappy[span]] = (
            sq_distances.argmin(axis=1),
            sq_distances.min(axis=1),
        )

    if len(gappy):
        each_block(features, encoded.take(gappy), centres, keep)
    return labels, least


class GappyAssigner(Assigner):
    def __init__(
        self, features: Features, encoded: Encoded, weights: Floats | None, centres: Floats
    ) -> None:
        super().__init__(Euclidean(), codebook_for(encoded.rows, centres))
        self._features, self._encoded = features, encoded
        self._weights = np.ones(len(encoded.is_missing)) if weights is None else weights
        self._is_there = (~encoded.is_missing).astype(np.float64)

    def _assign(self) -> Floats:
        self._labels, self._sq_distances = nearest(
            self._features, self._encoded, self.codebook.centres
        )
        return np.bincount(self._labels, self._weights, self.codebook.n_centres).astype(np.float64)

    def _update(self) -> Step:
        old, n, report = self.codebook.centres, len(self._labels), MeanReport.blank(len(self.sizes))
        members = sparse.csc_array((self._weights, self._labels, np.arange(n + 1)), (len(old), n))
        sums = members.tocsr() @ self._encoded.matrix
        observed = (members @ self._is_there).repeat(np.diff(self._features.starts), axis=1)
        # A cluster in which a column is always missing says nothing of it.
        new = np.tile(self._features.middle, (len(old), 1))
        np.divide(
            sums.toarray() if sparse.issparse(sums) else sums, observed, new, where=observed > 0
        )
        report.weights[:], report.sq_shifts[:] = self.sizes, ((new - old) ** 2).sum(axis=1)
        report.errors[:] = members @ self._sq_distances
        self.codebook.move_to(new)
        return Step.of(report)

    def _farthest_rows(self, count: int) -> Floats:
        # Taking away a missing cell's square leaves rounding behind.
        chosen = farthest_rows(self._sq_distances, self._weights, 1e-12, count)
        return self._encoded.rows.take(chosen).to_array()

    def assignment(self) -> Assignment:
        error = weighted_sum(self._sq_distances, self._weights)
        return Assignment(
            self._labels, self._sq_distances, error, int(np.count_nonzero(self.sizes))
        )
