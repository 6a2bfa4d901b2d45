"""Drawing rows by their share of the error."""

import numpy as np

from tallymeans._kernels.arguments import Dense, Floats, Labels, Positions
from tallymeans._kernels.python.distance import to_all
from tallymeans._kernels.reading import dense_values
from tallymeans._kernels.trials import run_rounds

BACKEND = "python"


def choose_centres(
    source: Dense, weights: Floats | None, closest: Floats, shares: Floats, chosen: Positions
) -> int:
    """`run_rounds`, on dense rows."""
    values = dense_values(source)

    def measure(candidates: Positions, squares: Floats) -> None:
        to_all(source, values[candidates].T, False, squares)

    return run_rounds(measure, weights, closest, shares, chosen)


def draw_members(
    labels: Labels, squares: Floats, weights: Floats | None, shares: Floats, members: Positions
) -> None:
    """For each cluster that has a share, the row at which its running error reaches that share.

    The other clusters' shares are NaN.
    """
    errors = squares if weights is None else squares * weights
    for cluster in np.flatnonzero(shares >= 0):
        rows = np.flatnonzero(labels == cluster)
        running = np.cumsum(errors[rows])
        members[cluster] = rows[np.searchsorted(running, shares[cluster] * running[-1])]
