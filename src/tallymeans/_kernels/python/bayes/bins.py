"""Fine histograms by class, and the bins that are cut from them."""

import math

import numpy as np
from scipy.special import xlogy

from tallymeans._kernels.arrays import Array, Floats, Labels, Positions
from tallymeans._kernels.shared.bins import TIE, cells_of


def count_cells(
    values: Floats, labels: Labels, weights: Floats | None, k: int, shift: int, most: int
) -> tuple[int, Positions, Floats]:
    weights = np.ones(len(values)) if weights is None else weights
    counted = ~np.isnan(values) & (weights > 0)
    distinct = np.unique(values[counted])
    while len(cells := np.unique(cells_of(distinct, shift))) > most:
        shift += 1
    table = np.zeros((len(cells), k))
    places = cells.searchsorted(cells_of(values[counted], shift))
    np.add.at(table, (places, labels[counted]), weights[counted])
    return shift, cells, table


def mdl_cuts(weights: Floats, is_start: Array) -> None:
    pending = [(0, weights.shape[1])]
    while pending:
        first, stop = pending.pop()
        is_start[first], cells = True, weights[:, first:stop].T
        running = np.cumsum(cells, axis=0)
        whole, left, total = running[-1], running[:-1], running[-1].sum()
        if stop - first < 2 or total <= 1 or np.count_nonzero(whole) < 2:
            continue
        right = np.cumsum(cells[:0:-1], axis=0)[::-1]
        remaining = _information(left) + _information(right)
        best = int(np.argmax(remaining <= remaining.min() + TIE * abs(remaining.min())))
        sides = np.array([whole, left[best], right[best]])
        n_classes, information = np.count_nonzero(sides, axis=1), _information(sides)
        tables = n_classes * information / sides.sum(axis=1)
        price = math.log(total - 1) + math.log(3 ** int(n_classes[0]) - 2)
        if information[0] - remaining[best] > price - (tables[0] - tables[1] - tables[2]):
            pending += [(first, first + best + 1), (first + best + 1, stop)]


def find_bins(values: Floats, cuts: Floats, out: Labels) -> None:
    out[:] = np.where(np.isnan(values), 0, 1 + cuts.searchsorted(values))


def _information(weights: Floats) -> Floats:
    """The entropy of the classes along the last axis, times their weight."""
    total = weights.sum(axis=-1)
    return xlogy(total, total) - xlogy(weights, weights).sum(axis=-1)
