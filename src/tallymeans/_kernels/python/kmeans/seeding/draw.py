"""Whole rounds of greedy k-means++ in one call, for few dense rows."""

from tallymeans._kernels.arrays import Floats, Positions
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
