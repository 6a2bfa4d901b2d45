"""Squared distances and nearest centres of CSR rows.

A distance is the stored cells' (x - c)^2, in order, plus the rest of the centre's squared norm.
That rest is a difference of two sums, each carried to twice the usual precision.
"""

from typing import Any

import numpy as np

from tallymeans._kernels.arrays import Array, Floats, Labels
from tallymeans._kernels.python.kmeans.dense.assign import relabel
from tallymeans._kernels.shared.blocks import Sparse, sparse_rows, sum_in_order
from tallymeans._kernels.shared.sparse import CANCELLATION_LIMIT, SparseCentres


def sum_exactly(values: Floats, high: Any = 0.0, low: Any = 0.0) -> tuple[Floats, Floats]:
    """Add along the first axis to `high`, and what that rounds away to `low` (Knuth's two-sum)."""
    first = np.zeros((1, *values.shape[1:]))
    totals = np.cumsum(np.concatenate([first + high, values]), axis=0)
    arrived = totals[1:] - totals[:-1]
    lost = (totals[:-1] - (totals[1:] - arrived)) + (values - arrived)
    return totals[-1], sum_in_order(np.concatenate([first + low, lost]))


@np.errstate(all="ignore")
def _measure(columns: Array, values: Floats, centres: SparseCentres, chosen: slice) -> Floats:
    table, (norm_high, norm_low) = centres.table[:, chosen], centres.norms[:, chosen]
    entries = table[columns]
    stored = sum_in_order((values[:, None] - entries) ** 2)
    high, low = sum_exactly(entries**2)
    sq_distances = stored + ((norm_high - high) + (norm_low - low))
    for centre in np.flatnonzero(~(sq_distances >= CANCELLATION_LIMIT * norm_high)):
        sq_distances[centre] = stored[centre] + sum_in_order(
            np.delete(table[:, centre], columns) ** 2
        )
    return sq_distances


def to_all(block: Sparse, centres: SparseCentres, deciding: bool, out: Floats) -> bool:
    """Distances to every centre, and whether all are finite.

    Unless `deciding`, a compiled kernel may take a short cut that changes the last bits.
    """
    for row, (columns, values) in enumerate(sparse_rows(block)):
        out[row] = _measure(columns, values, centres, slice(None))
    return bool(np.isfinite(out).all())


def to_own(block: Sparse, centres: SparseCentres, labels: Labels, out: Floats) -> None:
    """The distance from each row to the centre that its label names."""
    for row, (columns, values) in enumerate(sparse_rows(block)):
        out[row] = _measure(columns, values, centres, slice(labels[row], labels[row] + 1))[0]


def assign(block: Sparse, centres: SparseCentres, labels: Labels) -> int | None:
    """Update the labels and count the changes; None if a row has no finite distance."""
    sq_distances = np.empty((len(labels), centres.table.shape[1]))
    to_all(block, centres, True, sq_distances)
    return relabel(sq_distances, labels)
