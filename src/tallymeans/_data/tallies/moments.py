"""Means and variances by label and column, as sums that merge."""

from dataclasses import dataclass

import numpy as np

from tallymeans._data.fields import COUNTS, Fields
from tallymeans._data.tallies.base import Tally, add_up
from tallymeans._data.tallies.counts import unstored_weights
from tallymeans._data.values import require
from tallymeans._engine.config import kernels
from tallymeans._engine.lanes import LabelledRows
from tallymeans._engine.rows import SparseRows
from tallymeans._engine.steps import by_cells, by_columns
from tallymeans._kernels.arrays import Floats
from tallymeans._kernels.shared.blocks import Block, Labelled

_WIDEST_VECTOR = 8


@dataclass(frozen=True)
class MomentTally(Tally):
    """By label and column: the observed weight, the mean, and the sum of squared deviations.

    The mean is an anchor, one of the values seen, plus an offset. Data far from the origin so
    keeps its digits, and the scatter is exactly zero just when all the values are equal.
    """

    weight: Floats
    anchor: Floats
    offset: Floats
    scatter: Floats

    @staticmethod
    def of(labelled: LabelledRows) -> MomentTally:
        k, d = labelled.n_labels, labelled.rows.n_columns
        width = -(-d // _WIDEST_VECTOR) * _WIDEST_VECTOR

        def add(block: Block, owned: Labelled, weights: Floats, tables: list[Floats]) -> None:
            require(kernels.moments.add_moments(block, owned, weights, *tables))

        parts = labelled.tally(
            lambda: [np.zeros((k, 4, width)), np.zeros((k, d))], add, 0.5, 40 * k * width
        )
        tallies = (MomentTally(w, *tables[0][:, :, :d].transpose(1, 0, 2)) for w, tables in parts)
        tally = add_up(tallies)
        if not isinstance(labelled.rows, SparseRows):
            return tally
        stored, zero = add_up((t[1] for _, t in parts)), np.zeros((1, 1))
        unstored = unstored_weights(labelled, tally.class_weights, stored)
        return tally + MomentTally(np.zeros(k), unstored, zero, zero, zero)

    @staticmethod
    def restored(fields: Fields, class_weights: Floats, n_columns: int) -> MomentTally:
        """From the stored `tables`."""
        rules = {"weight": COUNTS, "anchor": "finite", "offset": "finite", "scatter": COUNTS}
        shape = len(class_weights), n_columns
        return MomentTally(class_weights, *(fields.table(n, shape, r) for n, r in rules.items()))

    def __add__(self, other: MomentTally) -> MomentTally:
        tables = by_cells(_merged, *self.tables.values(), *other.tables.values())
        return MomentTally(self.class_weights + other.class_weights, *tables)

    def diffs_from(self, points: Floats) -> Floats:
        """Each mean less these points, with all its digits; 0 where nothing was seen."""
        return np.where(self.weight > 0, (self.anchor - points) + self.offset, 0)

    def column_moments(self) -> tuple[Floats, ...]:
        """Each column's mean and variance over all classes."""
        return by_columns(_pooled, *self.tables.values())


def _merged(*tables: Floats) -> tuple[Floats, ...]:
    """Two tallies' tables by Chan, Golub and LeVeque's rule, keeping the heavier side's anchor."""
    weights, anchors, offsets, scatters = zip(tables[:4], tables[4:], strict=True)
    weight, keep = weights[0] + weights[1], weights[0] >= weights[1]
    diff = (anchors[1] - anchors[0]) + (offsets[1] - offsets[0])
    step = np.minimum(*weights) / np.where(weight > 0, weight, 1) * diff
    return (
        weight,
        np.where(keep, *anchors),
        np.where(keep, offsets[0] + step, offsets[1] - step),
        scatters[0] + scatters[1] + step * np.maximum(*weights) * diff,
    )


def _pooled(weight: Floats, anchor: Floats, offset: Floats, scatter: Floats) -> tuple[Floats, ...]:
    origin = np.take_along_axis(anchor, weight.argmax(axis=0)[None], axis=0)[0]
    total = weight.sum(axis=0)
    total[total == 0] = 1
    diffs = np.where(weight > 0, (anchor - origin) + offset, 0)
    shift = (weight * diffs).sum(axis=0) / total
    return origin + shift, (scatter + weight * (diffs - shift) ** 2).sum(axis=0) / total
