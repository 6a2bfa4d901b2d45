"""Nearest centres of dense rows, by measuring every distance."""

import numpy as np

from tallymeans._kernels.arrays import Floats, Labels
from tallymeans._kernels.python.kmeans.dense import distance
from tallymeans._kernels.shared.blocks import Dense
from tallymeans._kernels.shared.dense import SearchPlan

BACKEND = "python"
GROUP_UNIT = 16
I16_IS_FASTER = False

_CELLS_AT_A_TIME = 2**17


def relabel(sq_distances: Floats, labels: Labels) -> int | None:
    """Count the labels that change; None if a row has no finite distance."""
    nearest = sq_distances.argmin(axis=1)
    n_moved = int(np.count_nonzero(nearest != labels))
    labels[:] = nearest
    return n_moved if np.isfinite(sq_distances.min(axis=1)).all() else None


class Search:
    """Finds nearest centres, once they have been moved in. This twin keeps no bounds."""

    def __init__(self, centres: Floats, plan: SearchPlan) -> None:
        self._table, self._order = np.empty_like(centres.T), plan.order

    def move(self, centres: Floats, slots: slice) -> None:
        """Replace the centres at these places in the plan's order."""
        self._table[:, self._order[slots]] = centres[self._order[slots]].T

    def finish_move(self) -> None:
        """Follows a move of all the slots. Every row must then be assigned once before the next."""

    def forget_bounds(self) -> None:
        """The next rows to be assigned are new ones."""

    def assign(
        self, source: Dense, labels: Labels, previous: Labels | None, first_row: int
    ) -> int | None:
        """Update the labels and count the changes; None if a row has no finite distance."""
        if previous is not None:
            previous[:] = labels
        k = self._table.shape[1]
        n_moved, step = 0, max(1, _CELLS_AT_A_TIME // k)
        for start in range(0, len(labels), step):
            rows = slice(start, start + step)
            factors = None if source.factors is None else source.factors[rows]
            sq_distances = np.empty((len(labels[rows]), k))
            distance.to_all(Dense(source.values[rows], factors), self._table, True, sq_distances)
            if (changes := relabel(sq_distances, labels[rows])) is None:
                return None
            n_moved += changes
        return n_moved
