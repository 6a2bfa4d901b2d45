"""Centres of CSR rows. This twin has no use for their bf16 table."""

import numpy as np

from tallymeans._kernels.arrays import Array, Floats, Labels, Positions
from tallymeans._kernels.python.kmeans.sparse.sparse_distance import sum_exactly
from tallymeans._kernels.shared.blocks import (
    Labelled,
    Sparse,
    row_weights,
    sparse_row,
    sum_in_order,
)
from tallymeans._kernels.shared.dense import CentreStyle, MeanReport
from tallymeans._kernels.shared.sparse import (
    ERROR_ROUNDING,
    LEAST_REMAINDER,
    SPARSE_STATS,
    Members,
    SparseCentres,
    SparseSums,
)


@np.errstate(all="ignore")
def summarize(source: SparseCentres, columns: range) -> None:
    """Bring the other fields in line with these columns of the table, adding on to the norms.

    The columns start at a multiple of 64, and must come in order.
    """
    entries = source.table[columns.start : columns.stop]
    source.norms[:] = sum_exactly(entries**2, *source.norms)
    bits, first = np.packbits(entries.T != 0, axis=1, bitorder="little"), columns.start // 8
    source.support.view(np.uint8)[:, first : first + bits.shape[1]] = bits


def _summarize_one(centres: SparseCentres, centre: int) -> None:
    entries = centres.table[:, centre]
    centres.norms[:, centre] = sum_exactly(entries**2)
    bits = np.packbits(entries != 0, bitorder="little")
    centres.support[centre].view(np.uint8)[: len(bits)] = bits


def list_moves(labelled: Labelled, previous: Labels, sizes: Positions) -> Members:
    """List the rows with weight whose label has changed, and bring the clusters' sizes up to date.

    A previous label of -1 is no cluster.
    """
    moved = np.flatnonzero((labelled.labels != previous) & (row_weights(labelled) > 0))
    left = moved[previous[moved] >= 0]
    lists = np.concatenate([2 * previous[left], 2 * labelled.labels[moved] + 1])
    counts = np.bincount(lists, minlength=2 * len(sizes))
    sizes += counts[1::2] - counts[::2]
    rows = np.concatenate([left, moved])[np.argsort(lists, kind="stable")]
    return Members(rows, np.concatenate([[0], np.cumsum(counts)]), labelled.weights)


@np.errstate(all="ignore")
def average(
    source: Sparse,
    members: Members,
    past: SparseSums | Floats | None,
    clusters: Positions,
    target: SparseCentres,
    style: CentreStyle,
    report: MeanReport,
) -> None:
    """Move the listed centres to the mean of their rows; one without weight stays.

    `past` is what the members join: kept sums, or the old centres with these weights, or nothing.
    Only kept sums have leavers. The errors in the report leave out what may be rounding.
    """
    weights = np.ones(len(source.indptr) - 1) if members.weights is None else members.weights
    for cluster in clusters:
        first, middle, stop = members.starts[2 * cluster : 2 * cluster + 3]
        joiners, inherited = members.rows[middle:stop], 0.0
        sums, stats = np.zeros(source.n_columns), np.zeros(1, SPARSE_STATS)
        if isinstance(past, SparseSums):
            sums, stats = past.sums[cluster], past.cluster_stats[cluster : cluster + 1]
            leavers = members.rows[first:middle]
            if not all(_take_out(source, row, weights[row], sums, stats) for row in leavers):
                sums[:] = stats[:] = 0
                joiners = np.flatnonzero((past.labels == cluster) & (weights > 0))
        elif past is not None:
            inherited = past[cluster]
        for row in joiners:
            columns, values = sparse_row(source, row)
            sums[columns] += weights[row] * values
            stats["weight"] += weights[row]
            stats["sq_sum"] += weights[row] * sum_in_order(values**2)
        total, sq_sum = stats["weight"][0], stats["sq_sum"][0]
        report.weights[cluster], report.sq_shifts[cluster], report.errors[cluster] = total, 0, 0
        if total == 0:
            continue
        old = target.table[:, cluster].copy()
        new = (inherited * old + sums) / (inherited + total)
        if style.spherical:
            norm = np.sqrt(sum_in_order(new**2))
            new = new / norm if norm > 0 else old
        if style.float32:
            new = new.astype(np.float32).astype(np.float64)
        target.table[:, cluster] = new
        _summarize_one(target, cluster)
        error = sq_sum - 2 * sum_in_order(new * sums) + total * target.norms[0, cluster]
        report.errors[cluster] = np.maximum(error - ERROR_ROUNDING * sq_sum, 0)
        report.sq_shifts[cluster] = sum_in_order((new - old) ** 2)


def _take_out(source: Sparse, row: int, weight: float, sums: Floats, stats: Array) -> bool:
    """Returns whether the sums are still sound: none has cancelled, and most of the rows stay."""
    columns, values = sparse_row(source, row)
    taken, before = weight * values, sums[columns]
    sums[columns] -= taken
    is_mostly_kept = True
    for name, loss in ("weight", weight), ("sq_sum", weight * sum_in_order(values**2)):
        stats[name] -= loss
        stats[f"lost_{name}"] += loss
        is_mostly_kept &= not stats[f"lost_{name}"][0] > stats[name][0]
    has_cancelled = np.minimum(abs(before), abs(before - taken)) / LEAST_REMAINDER < abs(taken)
    return is_mostly_kept and not has_cancelled.any()
