"""K-means on rows with missing cells, which add nothing to a distance or to a mean."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from tallymeans._kernels.arrays import Floats, Labels, Positions
from tallymeans.cluster.assign import codebook_for
from tallymeans.cluster.assign.assigner import Assignment, farthest_rows
from tallymeans.cluster.assign.codebook import weighted_sum
from tallymeans.cluster.assign.in_memory import SparseAssigner
from tallymeans.cluster.metric import Euclidean
from tallymeans.cluster.mixed.features import Encoded, Features
from tallymeans.cluster.update.sums import Step

#: What taking away the missing cells' part of a distance, or of a cluster's weight, leaves behind.
_ROUNDING = 1e-12


def each_block(
    features: Features, encoded: Encoded, centres: Floats, use: Callable[[Floats, slice], None]
) -> None:
    """Show `use` each block's squared distances to all the centres."""
    # Against a missing cell's zeros, a centre's own square in that column was counted.
    by_column = np.add.reduceat(centres**2, features.starts[:-1], axis=1)

    def correct(sq_distances: Floats, span: slice) -> None:
        is_missing = encoded.is_missing[span]
        gappy = np.flatnonzero(is_missing.any(axis=0))
        sq_distances -= np.einsum("ji,jk->ki", is_missing.T[gappy] * 1.0, by_column.T[gappy]).T
        if len(gappy) == is_missing.shape[1]:
            sq_distances[is_missing.all(axis=1)] = 0
        use(np.maximum(sq_distances, 0, out=sq_distances), span)

    codebook_for(rows := encoded.rows, centres).each_block(rows, correct, deciding=True)


def nearest(features: Features, encoded: Encoded, centres: Floats) -> tuple[Labels, Floats]:
    """Each row's centre, and its squared distance."""
    codebook = codebook_for(rows := encoded.rows, centres)
    labels = codebook.labels_of(rows)
    least, gappy = codebook.own_distances(rows, labels), encoded.gappy_rows()
    if len(gappy):
        labels[gappy], least[gappy] = _nearest_by_cells(features, encoded.take(gappy), centres)
    return labels, least


def _nearest_by_cells(features: Features, gappy: Encoded, centres: Floats) -> tuple[Labels, Floats]:
    labels, least = np.empty(len(gappy.is_missing), np.int32), np.empty(len(gappy.is_missing))

    def keep(sq_distances: Floats, span: slice) -> None:
        labels[span] = own = sq_distances.argmin(axis=1)
        least[span] = sq_distances[np.arange(len(own)), own]

    each_block(features, gappy, centres, keep)
    return labels, least


class GappyAssigner(SparseAssigner):
    """It treats a missing cell as zeros, and then corrects the labels and the means."""

    def __init__(
        self, features: Features, encoded: Encoded, weights: Floats | None, centres: Floats
    ) -> None:
        rows = encoded._replace(matrix=sparse.csr_array(encoded.matrix)).rows
        super().__init__(Euclidean().points(rows, weights), centres)
        self._features, self._encoded, self._positions = features, encoded, encoded.gappy_rows()
        self._gappy = encoded.take(self._positions)
        self._missing_rows, self._missing_columns = self._gappy.is_missing.nonzero()

    def _assign(self) -> Positions:
        self.codebook.assign(self.points.rows, self.labels)
        found = _nearest_by_cells(self._features, self._gappy, self.codebook.centres)
        self.labels[self._positions] = found[0]
        return self._list_moves()

    def _update(self) -> Step:
        old, weights = self.codebook.centres.copy(), self.points.weights
        super()._update()
        sizes, widths = self._report.weights[:, None], np.diff(self._features.starts)
        rows = self._positions[self._missing_rows]
        places = self.labels[rows].astype(np.intp) * len(widths) + self._missing_columns
        missing = np.bincount(
            places, None if weights is None else weights[rows], len(old) * len(widths)
        )
        observed = (1 - missing.reshape(len(old), -1) / sizes).repeat(widths, axis=1)
        # A cluster in which a column is always missing says nothing of it.
        new = np.tile(self._features.middle, (len(old), 1))
        np.divide(self.codebook.centres, observed, new, where=observed > _ROUNDING)
        self.place(new)
        self._list_moves()
        return Step.of(self._report._replace(sq_shifts=((new - old) ** 2).sum(axis=1)))

    def _farthest_rows(self, count: int) -> Floats:
        chosen = farthest_rows(
            self.assignment().sq_distances, self.points.weights, _ROUNDING, count
        )
        return self.points.rows.take(chosen).to_array()

    def assignment(self) -> Assignment:
        labels, sq_distances = nearest(self._features, self._encoded, self.codebook.centres)
        error = weighted_sum(sq_distances, self.points.weights)
        return Assignment(labels, sq_distances, error, int(np.count_nonzero(self.sizes)))
