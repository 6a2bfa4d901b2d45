"""Nearest centres of dense rows, by measuring every distance."""

import numpy as np

from tallymeans._kernels.arguments import Dense, Floats, Labels, SearchPlan
from tallymeans._kernels.python import distance

BACKEND = "python"
CODES_ARE_FASTER = False

_CELLS_AT_A_TIME = 2**17


def relabel(squares: Floats, labels: Labels) -> int | None:
    """Count the labels that change; None if a row has no finite distance."""
    nearest = squares.argmin(axis=1)
    n_moved = int(np.count_nonzero(nearest != labels))
    labels[:] = nearest
    return n_moved if np.isfinite(squares.min(axis=1)).all() else None


class Search:
    """Finds nearest centres. This twin has no use for the plan, and keeps no bounds."""

    def __init__(self, centres: Floats, plan: SearchPlan) -> None:
        self.move_to(centres)

    def move_to(self, centres: Floats) -> None:
        """Replace the centres. Every row must have been assigned once since the last move."""
        self._table = centres.T.copy()

    def assign(self, source: Dense, labels: Labels, first_row: int) -> int | None:
        """Update the labels and count the changes; None if a row has no finite distance."""
        k = self._table.shape[1]
        n_moved, step = 0, max(1, _CELLS_AT_A_TIME // k)
        for start in range(0, len(labels), step):
            rows = slice(start, start + step)
            factors = None if source.factors is None else source.factors[rows]
            squares = np.empty((len(labels[rows]), k))
            distance.to_all(Dense(source.values[rows], factors), self._table, True, squares)
            if (changes := relabel(squares, labels[rows])) is None:
                return None
            n_moved += changes
        return n_moved
