"""Rows divided among centres: the assign-and-tally step under Lloyd's iterations."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from tallymeans._engine.config import kernels
from tallymeans._engine.rows import Rows, copied, packed
from tallymeans._kernels.arguments import Array, CentreStyle, Floats, Labels, Positions
from tallymeans.cluster.codebook import Codebook, styled


class Points(NamedTuple):
    """What is being clustered."""

    rows: Rows
    weights: Floats | None
    style: CentreStyle

    @property
    def resolution(self) -> float:
        """A squared distance up to this is only the rounding of unit rows and centres."""
        if not self.style.unit:
            return 0.0
        # A norm adds a square for each column, and is off by up to half an epsilon for each.
        error = (self.rows.n_columns + 16) * np.finfo(np.float64).eps
        return float(error + 16 * self.style.single * np.finfo(np.float32).eps) ** 2


def centre_attributes(centres: Floats, points: Points) -> dict[str, Any]:
    """All that an estimator needs to predict with these centres."""
    return {
        "cluster_centers_": copied(centres, "f4" if points.style.single else "f8", "C"),
        "n_features_in_": centres.shape[1],
        "_n_features_out": len(centres),
    }


class Step(NamedTuple):
    """What a move to the means did."""

    weights: Floats  # by cluster
    errors: Floats  # by cluster: the weighted sum of squared distances
    shift: float  # the sum of the centres' squared moves
    error: float
    relative_move: float  # the mean of each squared move over its own cluster's variance

    @staticmethod
    def of(weights: Floats, shifts: Floats, errors: Floats) -> "Step":
        totals = kernels.means.add_up_step(packed(weights), packed(shifts), packed(errors))
        return Step(weights, errors, *totals)


class Partition(ABC):
    """Between calls, every label is the row's nearest centre."""

    def __init__(self, points: Points, codebook: Codebook) -> None:
        self.points, self.codebook = points, codebook
        self.labels: Labels = np.zeros(points.rows.n_rows, np.int32)
        #: Whether every row lies on a centre, with centres to spare.
        self.is_saturated = False

    @abstractmethod
    def _assign(self) -> Array:
        """Label the rows for the codebook's centres, and return the clusters' weights or sizes."""

    @abstractmethod
    def _recentre(self) -> Step:
        """Move the codebook's centres to their clusters' means."""

    def advance(self) -> Step:
        """One of Lloyd's iterations."""
        if self.is_saturated:
            # A mean of equal rows can round away from them.
            zeros = np.zeros(self.codebook.n_centres)
            return Step.of(zeros, zeros, zeros)
        step = self._recentre()
        if step.shift:
            self.settle()
        return step

    def move_to(self, centres: Floats) -> None:
        self._place(centres)
        self.settle()

    def _place(self, centres: Floats) -> None:
        """Put the centres somewhere other than at their clusters' means."""
        self.codebook.move_to(centres)

    def own_distances(self) -> Floats:
        return self.codebook.own_distances(self.points.rows, self.labels)

    def settle(self) -> None:
        """Assign the rows, and move centres that get none to the rows that are served worst.

        A centre that lies on a row keeps it, so each round fills a cluster for good. A round that
        fills none has met the limit of the arithmetic.
        """
        self.is_saturated, weights = False, self._assign()
        for _ in range(len(weights)):
            if np.count_nonzero(weights) == len(weights):
                return
            empty = np.flatnonzero(weights == 0)
            if len(refills := self._refills(len(empty))) == 0:
                break
            centres, moved = copied(self.codebook.centres), empty[: len(refills)]
            centres[moved] = styled(refills, self.points.style)
            self._place(centres)
            if not (weights := self._assign())[moved].any():
                break
        self.is_saturated = not weights.all()

    def _refills(self, count: int) -> Floats:
        chosen = farthest_rows(self.own_distances(), self.points, count)
        return self.points.rows.take(chosen).to_array()


def farthest_rows(squares: Floats, points: Points, count: int) -> Positions:
    """Up to `count` rows that have weight and do not lie on their centre, farthest first."""
    eligible = squares > points.resolution
    if points.weights is not None:
        eligible &= points.weights > 0
    candidates = np.flatnonzero(eligible)
    # Equal rows are equally far, so different distances are sure to be different rows.
    distinct = np.unique(-squares[candidates], return_index=True)[1][:count]
    n_more = min(count, len(candidates)) - len(distinct)
    spread = np.linspace(len(candidates) - 1, 0, n_more, endpoint=False, dtype=np.intp)
    return candidates[np.concatenate([distinct, spread])].astype(np.int64)
