"""A first filter for nearest centres. This twin measures every distance."""

import numpy as np

from tallymeans._kernels.arrays import Floats, Labels
from tallymeans._kernels.python.kmeans.dense import distance
from tallymeans._kernels.shared.blocks import Dense


class Sieve:
    """The origin and scale say where a compiled sieve is sharpest, and change no label."""

    def __init__(self, centres: Floats, origin: Floats, scale: float) -> None:
        self._centres, self._table = centres, np.empty(centres.shape[::-1])

    def pack(self, span: slice) -> bool:
        """Make these centres ready. If it returns False for any, the sieve must not be used."""
        self._table[:, span] = self._centres[span].T
        return True

    def nearest(self, source: Dense, indices: Labels, sq_distances: Floats | None) -> int | None:
        """Give each row its nearest centres in order, ties to the lowest index.

        Returns how many distances were measured, or None if one of the nearest is not finite.
        """
        to_all = np.empty((len(indices), len(self._centres)))
        distance.to_all(source, self._table, True, to_all)
        smallest = np.empty(indices.shape) if sq_distances is None else sq_distances
        distance.keep_smallest(to_all, indices, smallest)
        return to_all.size if np.isfinite(smallest).all() else None
