"""What the trainer is given: rows that stay divided among centres as those move."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from tallymeans._engine.steps import copied, in_steps
from tallymeans._kernels.arrays import Array, Floats, Labels, Positions
from tallymeans._kernels.shared.dense import MeanReport
from tallymeans.cluster.assign.codebook import Codebook
from tallymeans.cluster.metric import Metric
from tallymeans.cluster.update.sums import Step


class Assignment(NamedTuple):
    """Each row's centre and squared distance from it, where the rows are at hand."""

    labels: Labels
    sq_distances: Floats
    error: float  # the weighted sum of the squared distances
    n_filled: int  # clusters that have any weight


class Assigner(ABC):
    """Once `settle` has been called, every label is the row's nearest centre between calls."""

    def __init__(self, metric: Metric, codebook: Codebook) -> None:
        self.metric, self.codebook = metric, codebook
        #: The clusters' weights, or their numbers of rows that have any.
        self.sizes: Array
        #: Whether every row lies on a centre, with centres to spare.
        self.is_saturated = False

    @abstractmethod
    def _assign(self) -> Array:
        """Label the rows for the codebook's centres, and return the clusters' sizes."""

    @abstractmethod
    def _update(self) -> Step:
        """Move the codebook's centres to their clusters' means."""

    @abstractmethod
    def _farthest_rows(self, count: int) -> Floats:
        """Up to this many different rows that their centres serve worst."""

    @abstractmethod
    def assignment(self) -> Assignment: ...

    def _are_filled(self) -> bool:
        return bool(self.sizes[self.sizes.argmin()])

    def advance(self) -> Step:
        """One of Lloyd's iterations."""
        if self.is_saturated:
            # A mean of equal rows can round away from them.
            return Step.of(MeanReport.blank(self.codebook.n_centres))
        step = self._update()
        if step.shift:
            self.settle()
        return step

    def move_to(self, centres: Floats) -> None:
        self.place(centres)
        self.settle()

    def place(self, centres: Floats) -> None:
        """Put the centres somewhere other than at their clusters' means."""
        self.codebook.move_to(centres)

    def settle(self) -> None:
        """Assign the rows, and move centres that get none to the rows that are served worst.

        A centre that lies on a row keeps it, so each round fills a cluster for good. A round that
        fills none has met the limit of the arithmetic.
        """
        self.is_saturated, self.sizes = False, self._assign()
        for _ in range(len(self.sizes)):
            if self._are_filled():
                return
            empty = np.flatnonzero(self.sizes == 0)
            if len(refills := self._farthest_rows(len(empty))) == 0:
                break
            centres, moved = copied(self.codebook.centres), empty[: len(refills)]
            centres[moved] = self.metric.centres(refills)
            self.place(centres)
            self.sizes = self._assign()
            if not self.sizes[moved].any():
                break
        self.is_saturated = not self.sizes.all()


def cluster_weights(labels: Labels, weights: Floats | None, k: int) -> Floats:
    """In steps, since `bincount` first copies its labels to 64 bits."""

    def count(span: slice) -> Array:
        return np.bincount(labels[span], None if weights is None else weights[span], k)

    return sum(in_steps(labels, count), np.zeros(k))


def farthest_rows(
    sq_distances: Floats, weights: Floats | None, resolution: float, count: int
) -> Positions:
    """Up to `count` rows that have weight and do not lie on their centre, farthest first."""
    eligible = sq_distances > resolution
    if weights is not None:
        eligible &= weights > 0
    candidates = np.flatnonzero(eligible)
    # Equal rows are equally far, so different distances are sure to be different rows.
    distinct = np.unique(-sq_distances[candidates], return_index=True)[1][:count]
    n_more = min(count, len(candidates)) - len(distinct)
    spread = np.linspace(len(candidates) - 1, 0, n_more, endpoint=False, dtype=np.intp)
    return candidates[np.concatenate([distinct, spread])].astype(np.int64)
