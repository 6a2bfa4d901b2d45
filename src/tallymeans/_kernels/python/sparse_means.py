"""Centres of CSR rows. This twin has no use for their coarse table."""

import numpy as np

from tallymeans._kernels.arguments import (
    LEAST_REMAINDER,
    CentreStyle,
    Floats,
    Labelled,
    Members,
    Positions,
    Sparse,
    SparseCentres,
    SparseSums,
)
from tallymeans._kernels.python.reading import row_weights, sparse_row, sum_in_order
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
def list_changes(
    source: Sparse, labelled: Labelled, kept: SparseSums, reports: Floats
) -> tuple[Positions, Positions]:
    """The rows and starts of the `Members` that bring the sums up to date with the labels.

    A cluster that has lost more than it holds is emptied and listed whole, so that no digits go.
    """
    labels, (sums, counted, lost) = labelled.labels, kept
    left = np.flatnonzero((labels != counted) & (counted >= 0))
    weights = row_weights(labelled)[left]
    norms = np.array([sum_in_order(sparse_row(source, row)[1] ** 2) for row in left.tolist()])
    leaving = np.array(
        [np.bincount(counted[left], x, len(sums)) for x in (weights, weights * norms)]
    )
    lost += leaving
    is_worn = np.logical_or(*(lost + leaving > reports[:, [0, 3]].T))
    sums[is_worn] = reports[is_worn] = lost[:, is_worn] = 0
    came, left = (
        np.flatnonzero((labels != counted) | is_worn[labels]),
        left[~is_worn[counted[left]]],
    )
    clusters = np.concatenate([labels[came], counted[left]])
    order = np.lexsort((np.concatenate([came, left]), clusters))
    counted[:] = labels
    return np.concatenate([came, ~left])[order], clusters[order].searchsorted(range(len(sums) + 1))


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
    about the new centre, and their squared norm, which bounds the rounding in that error. With
    kept sums, the weight and the norm go on from the cluster's last report.
    """
    for cluster in clusters:
        sums, total, magnitude = np.zeros(source.n_columns), 0.0, 0.0
        if members.sums is not None:
            sums, total, magnitude = members.sums[cluster], reports[cluster, 0], reports[cluster, 3]
        for entry in members.rows[members.starts[cluster] : members.starts[cluster + 1]]:
            row, sign = (entry, 1) if entry >= 0 else (~entry, -1)
            columns, values = sparse_row(source, row)
            weight = sign * (1.0 if members.weights is None else members.weights[row])
            sums[columns] += weight * values
            if entry < 0:
                sums[columns[abs(sums[columns]) < LEAST_REMAINDER * abs(weight * values)]] = 0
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
