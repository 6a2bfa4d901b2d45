"""Weighted sums of cells by label and column, and the weight of those that CSR does not store."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from tallymeans._data.tallies.base import Tally, add_up
from tallymeans._data.values import require
from tallymeans._engine.config import kernels
from tallymeans._engine.lanes import LabelledRows
from tallymeans._engine.rows import SparseRows
from tallymeans._engine.steps import by_columns
from tallymeans._kernels.arrays import Floats
from tallymeans._kernels.shared.blocks import Block, Labelled

#: A difference below this share of the sums that it came from has lost too many digits.
_CANCELLED = 2.0**-10


@dataclass(frozen=True)
class CountTally(Tally):
    counts: Floats

    @staticmethod
    def of(labelled: LabelledRows) -> CountTally:
        k, d = labelled.n_labels, labelled.rows.n_columns

        def add(block: Block, owned: Labelled, class_weights: Floats, counts: Floats) -> None:
            require(kernels.count.add_counts(block, owned, class_weights, counts))

        parts = labelled.tally(lambda: np.zeros((k, d)), add, 0.25, table_bytes=8 * k * d)
        return add_up(CountTally(*part) for part in parts)


def unstored_weights(labelled: LabelledRows, class_weights: Floats, stored: Floats) -> Floats:
    """By label and column, the weight of the CSR rows that store no cell there.

    It is what the stored cells leave of the label's weight, unless light rows were rounded away.
    """

    def subtract(stored: Floats) -> tuple[Any, Any]:
        unstored = class_weights[:, None] - stored
        return unstored, (unstored < _CANCELLED * stored).any(axis=0)

    unstored, has_cancelled = by_columns(subtract, stored)
    if labelled.weights is None or not has_cancelled.any():
        return unstored
    assert isinstance(labelled.rows, SparseRows)
    pattern, rest = labelled.rows.pattern(), labelled.weights.copy()
    unstored[:] = 0
    # Whole multiples of a unit this coarse add up exactly, so weights go some digits at a time.
    # Every round lowers the unit at least a millionfold, and the least float64 leaves no rest.
    while total := rest.sum():
        unit = max(math.ldexp(1, math.frexp(total)[1] - 52), math.ulp(0))
        digits = np.floor(rest / unit) * unit
        exact = CountTally.of(LabelledRows(pattern, labelled.labels, labelled.n_labels, digits))
        unstored += exact.class_weights[:, None] - exact.counts
        rest -= digits
    return unstored
