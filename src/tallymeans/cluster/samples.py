"""Learning from some of the rows. Only those that have weight are ever drawn."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.random import RandomState

from tallymeans._data.errors import refuse
from tallymeans._kernels.arrays import Positions
from tallymeans.cluster.assign.plan import bytes_for_bounds
from tallymeans.cluster.metric import Points

#: With this many rows a cluster, a sample's centres are within 0.05% of the best for all the rows.
AMPLE_ROWS = 2000
_PILE_ROWS = 2**20


def check_max_samples(max_samples: Any, k: int) -> None:
    if isinstance(max_samples, Integral):
        is_sound = not isinstance(max_samples, bool) and int(max_samples) >= k
    else:
        is_sound = max_samples is None or (
            isinstance(max_samples, Real) and 0 < float(max_samples) <= 1
        )
    if not is_sound:
        expected = (
            f"None, a whole number of at least n_clusters={k}, or a share above 0 and up to 1"
        )
        refuse("max_samples", max_samples, expected)


def n_counted(points: Points) -> int:
    return points.rows.n_rows if points.weights is None else int(np.count_nonzero(points.weights))


def counted_rows(points: Points) -> Positions:
    weights = points.weights
    return np.arange(points.rows.n_rows) if weights is None else np.flatnonzero(weights)


def sample_size(max_samples: float | None, n_rows: int, k: int) -> int:
    """A share is never less than a row for each cluster."""
    if max_samples is None:
        return n_rows
    size = max_samples if isinstance(max_samples, Integral) else math.ceil(max_samples * n_rows)
    return min(n_rows, max(k, int(size)))


def draw_sample(points: Points, size: int, random: RandomState) -> Points:
    """The same rows, of which only `size` keep any weight. If that is all, the points themselves.

    Uneven weights take priority sampling (Duffield, Lund and Thorup, 2007): heavy rows are sure to
    stay, and a light one that stays stands for those that go.
    """
    if size >= n_counted(points):
        return points
    counted, kept = counted_rows(points), np.zeros(points.rows.n_rows)
    if points.weights is None or np.ptp(weights := points.weights[counted]) == 0:
        kept[_at_random(counted, size, random)] = 1 if points.weights is None else weights[0]
    else:
        priorities = weights / weights.max() / (1 - random.random_sample(len(counted)))
        order = np.argpartition(-priorities, size)
        drawn, threshold = order[:size], priorities[order[size]] * weights.max()
        kept[counted[drawn]] = np.maximum(weights[drawn], threshold)
    return points._replace(weights=kept)


def _at_random(positions: Positions, size: int, random: RandomState) -> Positions:
    """The first of them after a shuffle. Many are dealt into piles first, for Ctrl-C's sake."""
    if (n_piles := min(255, math.ceil(len(positions) / _PILE_ROWS))) == 1:
        return random.permutation(positions)[:size]
    piles, drawn = random.randint(n_piles, size=len(positions), dtype=np.uint8), []
    for pile in range(n_piles):
        drawn.append(random.permutation(positions[np.flatnonzero(piles == pile)])[:size])
        if (size := size - len(drawn[-1])) == 0:
            break
    return np.concatenate(drawn)


def shuffled(points: Points, random: RandomState) -> Positions:
    """In the order in which they would be drawn by weight."""
    order = _at_random(positions := counted_rows(points), len(positions), random)
    if points.weights is None or np.ptp(weights := points.weights[order]) == 0:
        return order
    # Each waits a random time, less if it is heavy. The first 16 bits of that sort by counting.
    waits = (random.standard_exponential(len(order)) * (weights.max() / weights)).astype("f4")
    return order[np.argsort((waits.view(np.uint32) >> 16).astype(np.uint16), kind="stable")]


def compacted(points: Points) -> Points:
    """Only the rows that have weight. They are copied if that leaves room for their bounds."""
    (rows, weights, metric), sample = points, counted_rows(points)
    is_small = len(sample) * rows.n_columns * rows.dtype.itemsize <= bytes_for_bounds(rows) / 4
    some = rows.take(sample) if is_small else rows.subset(sample)
    if weights is None or ((weights := weights[sample]) == 1).all():
        return Points(some, None, metric)
    return Points(some, weights, metric)
