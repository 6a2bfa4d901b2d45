"""Sums of the logarithms of smoothed counts, from which each row has been taken off."""

import numpy as np

from tallymeans._kernels.arrays import Floats
from tallymeans._kernels.shared.bayes import WeightedCells, less


def add_logs(cells: WeightedCells, counts: Floats, added: Floats, out: Floats) -> None:
    """To out[s, row, c], add each cell's weight * log(count of class c - taken + added[s]).

    `counts` and `added` have a row for each column, or one for all. What is added is above 0.
    """
    classes = np.arange(out.shape[2])
    for row, label in enumerate(cells.labels):
        own = slice(*cells.starts[row : row + 2])
        columns, shares = cells.columns[own], (classes == label) == cells.is_own_taken
        left = less(counts[columns % len(counts)], cells.taken[own, None] * shares)
        logs = np.log(left + added[columns % len(added)].T[:, :, None])
        out[:, row] += (cells.weights[own, None] * logs).sum(axis=1)
