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
_AMPLE_ROWS = 2000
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


def draw_sample(points: Points, size: int, random: RandomState) -> Positions | None:
    """Different rows, evenly and in order. None if that would be all."""
    if size >= n_counted(points):
        return None
    is_drawn = np.zeros(points.rows.n_rows, bool)
    is_drawn[_at_random(counted_rows(points), size, random)] = True
    return np.flatnonzero(is_drawn)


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


def ample_size(points: Points, k: int) -> int:
    """A sample whose centres are about as good as any. Uneven weights call for more rows."""
    if points.weights is None:
        return _AMPLE_ROWS * k
    shares = points.weights / points.weights.max()
    return round(_AMPLE_ROWS * k * n_counted(points) * (shares**2).sum() / shares.sum() ** 2)


def shuffled(points: Points, sample: Positions | None, random: RandomState) -> Positions:
    """In the order in which they would be drawn by weight."""
    positions = counted_rows(points) if sample is None else sample
    order = _at_random(positions, len(positions), random)
    if points.weights is None or np.ptp(weights := points.weights[order]) == 0:
        return order
    # Each waits a random time, less if it is heavy. The first 16 bits of that sort by counting.
    waits = (random.standard_exponential(len(order)) * (weights.max() / weights)).astype("f4")
    return order[np.argsort((waits.view(np.uint32) >> 16).astype(np.uint16), kind="stable")]


def points_at(points: Points, sample: Positions) -> Points:
    """They are copied only if that leaves room for their bounds."""
    rows, weights, metric = points
    is_small = len(sample) * rows.n_columns * rows.dtype.itemsize <= bytes_for_bounds(rows) / 4
    some = rows.take(sample) if is_small else rows.subset(sample)
    return Points(some, None if weights is None else weights[sample], metric)
