"""Drawing rows by their share of the error."""

import numpy as np

from tallymeans._kernels.arrays import Floats, Labels, Positions
from tallymeans._kernels.python.kmeans.dense.distance import to_all
from tallymeans._kernels.shared.blocks import Dense, dense_values
from tallymeans._kernels.shared.seeding import run_rounds


def choose_centres(
    source: Dense, weights: Floats | None, closest: Floats, fractions: Floats, chosen: Positions
) -> int:
    """`run_rounds`, on dense rows."""
    values = dense_values(source)

    def measure(candidates: Positions, sq_distances: Floats) -> None:
        to_all(source, values[candidates].T, False, sq_distances)

    return run_rounds(measure, weights, closest, fractions, chosen)


def draw_members(
    labels: Labels,
    sq_distances: Floats,
    weights: Floats | None,
    fractions: Floats,
    members: Positions,
) -> None:
    """For each cluster that has a share, the row at which its running error reaches that share.

    The other clusters' fractions are NaN.
    """
    errors = sq_distances if weights is None else sq_distances * weights
    for cluster in np.flatnonzero(fractions >= 0):
        rows = np.flatnonzero(labels == cluster)
        running = np.cumsum(errors[rows])
        members[cluster] = rows[np.searchsorted(running, fractions[cluster] * running[-1])]
