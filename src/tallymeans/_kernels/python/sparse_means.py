"""Centres of CSR rows. This twin has no use for their coarse table."""

import numpy as np

from tallymeans._kernels.arguments import (
    CentreStyle,
    Floats,
    Members,
    Positions,
    Sparse,
    SparseCentres,
)
from tallymeans._kernels.python.reading import sparse_row, sum_in_order
from tallymeans._kernels.python.sparse_distance import sum_exactly

BACKEND = "python"


@np.errstate(all="ignore")
def summarize(source: SparseCentres) -> None:
    """Bring the other fields in line with the table."""
    for centre in range(source.table.shape[1]):
        _summarize_one(source, centre)


def _summarize_one(centres: SparseCentres, centre: int) -> None:
    entries = centres.table[:, centre]
    centres.norms[:, centre] = sum_exactly(entries**2)
    bits = np.packbits(entries != 0, bitorder="little")
    centres.support[centre].view(np.uint8)[: len(bits)] = bits


@np.errstate(all="ignore")
def average(
    source: Sparse,
    members: Members,
    clusters: Positions,
    target: SparseCentres,
    style: CentreStyle,
    reports: Floats,
) -> None:
    """Move the listed centres to the mean of their members; one without weight stays.

    A cluster's report is its members' weight, the centre's squared move, their squared error
    about the new centre, and their squared norm, which bounds the rounding in that error.
    """
    for cluster in clusters:
        sums, total, magnitude = np.zeros(source.n_columns), 0.0, 0.0
        for row in members.rows[members.starts[cluster] : members.starts[cluster + 1]]:
            columns, values = sparse_row(source, row)
            weight = 1.0 if members.weights is None else members.weights[row]
            sums[columns] += weight * values
            total += weight
            magnitude += weight * float(sum_in_order(values**2))
        reports[cluster] = 0
        if total == 0:
            continue
        old = target.table[:, cluster].copy()
        inherited = 0.0 if members.inherited is None else members.inherited[cluster]
        new = (inherited * old + sums) / (inherited + total)
        if style.unit:
            norm = np.sqrt(sum_in_order(new**2))
            new = new / norm if norm > 0 else old
        if style.single:
            new = new.astype(np.float32).astype(np.float64)
        target.table[:, cluster] = new
        _summarize_one(target, cluster)
        error = magnitude - 2 * sum_in_order(new * sums) + total * target.norms[0, cluster]
        reports[cluster] = total, sum_in_order((new - old) ** 2), error, magnitude
