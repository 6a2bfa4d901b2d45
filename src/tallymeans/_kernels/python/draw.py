"""Drawing rows by their share of the error."""

import numpy as np

from tallymeans._kernels.arguments import Dense, Floats, Labels, Positions
from tallymeans._kernels.python.distance import to_all
from tallymeans._kernels.reading import dense_values
from tallymeans._kernels.trials import best_trial, first_past

BACKEND = "python"


def choose_centres(
    source: Dense, weights: Floats | None, closest: Floats, shares: Floats, chosen: Positions
) -> int:
    """Run a round of greedy k-means++ for each row of `shares`, lowering `closest` as it goes.

    Returns the number of rounds, which end early if no error is left.
    """
    values, squares = dense_values(source), np.empty((len(closest), shares.shape[1]))
    weights = np.ones(len(closest)) if weights is None else weights
    for number, round_shares in enumerate(shares):
        running = np.cumsum(closest * weights)
        if running[-1] == 0:
            return number
        candidates = first_past(running, round_shares * running[-1])
        to_all(source, values[candidates].T, False, squares)
        np.minimum(squares, closest[:, None], out=squares)
        winner = best_trial((squares * weights[:, None]).sum(axis=0))
        chosen[number], closest[:] = candidates[winner], squares[:, winner]
    return len(shares)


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
