"""Means and variances by label and column, as sums that merge."""

import functools
import operator
from dataclasses import dataclass

import numpy as np

from tallymeans._base.labels import place
from tallymeans._base.values import require
from tallymeans._engine.blocks import LabelledRows
from tallymeans._engine.config import kernels
from tallymeans._engine.rows import SparseRows
from tallymeans._kernels.arguments import Block, Floats, Labelled, Labels

_WIDEST_VECTOR = 8


@dataclass(frozen=True)
class MomentTally:
    """By label and column: the observed weight, the mean, and the sum of squared deviations.

    The mean is an anchor, one of the values seen, plus an offset. Data far from the origin so
    keeps its digits, and the scatter is exactly zero just when all the values are equal.
    """

    class_weights: Floats
    weight: Floats
    anchor: Floats
    offset: Floats
    scatter: Floats

    @staticmethod
    def of(labelled: LabelledRows) -> "MomentTally":
        k, d = labelled.n_labels, labelled.rows.n_columns
        width = -(-d // _WIDEST_VECTOR) * _WIDEST_VECTOR

        def add(tables: tuple[Floats, Floats, Floats], block: Block, owned: Labelled) -> None:
            require(kernels.moments.add_moments(block, owned, *tables))

        def finish(class_weights: Floats, moments: Floats, stored: Floats) -> MomentTally:
            tally = MomentTally(class_weights, *moments[:, :, :d].transpose(1, 0, 2))
            if not isinstance(labelled.rows, SparseRows):
                return tally
            unstored, zero = np.maximum(class_weights[:, None] - stored, 0), np.zeros((1, 1))
            return tally + MomentTally(np.zeros(k), unstored, zero, zero, zero)

        parts = labelled.tally(
            lambda: (np.zeros(k), np.zeros((k, 4, width)), np.zeros((k, d))),
            add,
            0.5,
            table_bytes=40 * k * width,
        )
        return functools.reduce(operator.add, (finish(*part) for part in parts))

    def __add__(self, other: "MomentTally") -> "MomentTally":
        """Chan, Golub and LeVeque's rule, keeping the heavier side's anchor."""
        weight, keep = self.weight + other.weight, self.weight >= other.weight
        gap = (other.anchor - self.anchor) + (other.offset - self.offset)
        share = np.minimum(self.weight, other.weight) / np.where(weight > 0, weight, 1)
        step = share * gap
        return MomentTally(
            self.class_weights + other.class_weights,
            weight,
            np.where(keep, self.anchor, other.anchor),
            np.where(keep, self.offset + step, other.offset - step),
            self.scatter + other.scatter + step * np.maximum(self.weight, other.weight) * gap,
        )

    def placed(self, positions: Labels, n_classes: int) -> "MomentTally":
        return MomentTally(*(place(table, positions, n_classes) for table in vars(self).values()))

    def gaps_from(self, points: Floats) -> Floats:
        """Each mean less these points, with all its digits; 0 where nothing was seen."""
        return np.where(self.weight > 0, (self.anchor - points) + self.offset, 0)

    def column_moments(self) -> tuple[Floats, Floats]:
        """Each column's mean and variance over all classes."""
        anchor = np.take_along_axis(self.anchor, self.weight.argmax(axis=0)[None], axis=0)[0]
        total = self.weight.sum(axis=0)
        total[total == 0] = 1
        gaps = self.gaps_from(anchor)
        offset = (self.weight * gaps).sum(axis=0) / total
        scatter = (self.scatter + self.weight * (gaps - offset) ** 2).sum(axis=0)
        return anchor + offset, scatter / total
