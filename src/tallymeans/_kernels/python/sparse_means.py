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
def take_out_leavers(
    source: Sparse, labelled: Labelled, kept: SparseSums, reports: Floats
) -> tuple[Positions, Positions, Positions]:
    """Take the rows that changed cluster out of their old sums and reports.

    Returns the clusters that changed, and the rows and starts of the `Members` still to be added.
    A cluster is worn if it has lost more than it holds, or if one of its sums has cancelled. Its
    report is then emptied, and all its rows are listed.
    """
    labels, weights, (sums, counted, lost) = labelled.labels, row_weights(labelled), kept
    is_worn, is_changed = np.zeros((2, len(sums)), bool)
    for row in np.flatnonzero((labels != counted) & (counted >= 0)).tolist():
        cluster, (columns, values) = counted[row], sparse_row(source, row)
        taken, before = weights[row] * values, sums[cluster, columns]
        is_cancelled = (abs(before - taken) < LEAST_REMAINDER * abs(taken)) | (before == 0)
        sums[cluster, columns] -= taken
        loss = weights[row] * np.array([1, sum_in_order(values**2)])
        lost[cluster] += loss
        reports[cluster, [0, 3]] -= loss
        is_worn[cluster] |= (is_cancelled & (taken != 0)).any()
        is_worn[cluster] |= (lost[cluster] > reports[cluster, [0, 3]]).any()
        is_changed[cluster] = True
    reports[is_worn] = lost[is_worn] = 0
    listed = np.flatnonzero((labels != counted) | is_worn[labels])
    listed = listed[np.argsort(labels[listed], kind="stable")]
    is_changed[labels[listed]], counted[:] = True, labels
    return np.flatnonzero(is_changed), listed, labels[listed].searchsorted(range(len(sums) + 1))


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
    kept sums, the weight and the norm go on from the cluster's report; no weight means no sums.
    """
    for cluster in clusters:
        sums, total, magnitude = np.zeros(source.n_columns), 0.0, 0.0
        if members.sums is not None:
            sums, total, magnitude = members.sums[cluster], reports[cluster, 0], reports[cluster, 3]
            if total == 0:
                sums[:] = 0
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
