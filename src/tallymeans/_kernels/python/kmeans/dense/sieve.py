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

    def assign(self, source: Dense, labels: Labels) -> None:
        """Give each row its nearest centre, or -1. A compiled sieve gives -1 wherever in doubt."""
        sq_distances = np.empty((len(labels), len(self._centres)))
        distance.to_all(source, self._table, True, sq_distances)
        labels[:] = np.where(sq_distances.min(axis=1) < np.inf, sq_distances.argmin(axis=1), -1)
