"""Drawing mini-batches."""

import numpy as np
from numpy.random import RandomState

from tallymeans._kernels.arrays import Positions
from tallymeans.cluster.metric import Points


class Sampler:
    """Draws rows by weight."""

    def __init__(self, points: Points, random: RandomState) -> None:
        self.points, self.random = points, random
        self._running = None if points.weights is None else np.cumsum(points.weights)
        self.total_weight = float(
            points.rows.n_rows if self._running is None else self._running[-1]
        )

    def draw(self, size: int) -> Points:
        """A batch whose rows weigh, together, what as many rows do on average."""
        rows, _, metric = self.points
        mean_weight = self.total_weight / rows.n_rows
        weights = None if self._running is None else np.full(size, mean_weight)
        return Points(rows.take(self._positions(size)), weights, metric)

    def sample(self, size: int) -> Points:
        """A batch, or all the rows if that is no more."""
        is_all = size >= self.points.rows.n_rows or self.total_weight == 0
        return self.points if is_all else self.draw(size)

    def _positions(self, size: int) -> Positions:
        goals = np.sort(self.random.random_sample(size)) * self.total_weight
        if self._running is None:
            return goals.astype(np.int64)
        return np.searchsorted(self._running, goals, side="right")
