"""Cutting every cluster in two, across the main axis of a sample of its rows."""

from typing import Any

import numpy as np
from numpy.random import RandomState

from tallymeans._engine.blocks import even_spans
from tallymeans._engine.config import kernels
from tallymeans._engine.threads import run_all
from tallymeans._kernels.arrays import Floats, Labels
from tallymeans._kernels.shared.refine import Pieces
from tallymeans.cluster.metric import Points

#: A cluster's sample has at least this many rows, and more if they are narrow, or fewer if huge.
_SAMPLE_ROWS = 128
_SAMPLE_CELLS = 2**10, 2**19
#: What stands for the weight of a cluster that has no rows, as a share of the heaviest one's.
NO_WEIGHT = 1e-100


def split_all(
    points: Points, labels: Labels, sq_distances: Floats, centres: Floats, random: RandomState
) -> tuple[Pieces, float]:
    """Cluster c becomes pieces 2 c and 2 c + 1. Also returns the error before the cuts."""
    (rows, weights, metric), (k, d) = points, centres.shape
    counts, totals, errors = tallies = np.zeros((3, k))
    kernels.split.tally_members(labels, sq_distances, weights, tallies)
    np.maximum(totals, totals.max() * NO_WEIGHT, out=totals)
    least, most = map(rows.rows_per, _SAMPLE_CELLS)
    size = max(8, least, min(_SAMPLE_ROWS, most))
    # Half the sample is drawn by error, so that it has the outliers.
    rates = np.empty((2, k))
    rates[0] = np.where(counts > size, size / 2 / totals, np.inf)
    rates[1] = np.where(errors > 0, size / 2 / errors, 0)
    starts = np.zeros(k + 1, np.int64)
    starts[1:] = np.minimum(counts, size).cumsum()
    members, stands_for = np.zeros(starts[-1], np.int64), np.zeros(starts[-1])
    phases = np.asarray(random.random_sample(k))
    kernels.split.sample_members(
        labels, sq_distances, weights, rates, phases, starts, members, stands_for
    )
    signs, means = random.random_sample(len(members)) - 0.5, metric.means(centres, errors / totals)
    halves, shares = np.empty((k, 2, d)), np.empty((k, 2))

    def task(span: slice) -> None:
        some = slice(starts[span.start], starts[span.stop])
        block: Any = rows.take(members[some]).block(slice(None))
        own_starts = starts[span.start : span.stop + 1] - some.start
        own_means = np.ascontiguousarray(means[span])
        kernels.split.split_clusters(
            block, stands_for[some], signs[some], own_starts, own_means, halves[span], shares[span]
        )

    run_all(task, even_spans(k, 10 * d + len(members) / k * (60 + 2 * rows.cells_per_row)))
    return Pieces(halves.reshape(2 * k, d), (shares * totals[:, None]).ravel()), errors.sum()
