"""Running sums of dense clusters, kept up to date by moving only the rows that changed."""

import numpy as np

from tallymeans._kernels.arrays import Floats, Labels
from tallymeans._kernels.shared.blocks import (
    Dense,
    Labelled,
    dense_values,
    is_owned,
    row_weights,
    sum_in_order,
)
from tallymeans._kernels.shared.dense import MOST_TURNOVER, CentreStyle, ClusterSums, MeanReport


@np.errstate(all="ignore")
def move_rows(
    source: Dense, labelled: Labelled, previous: Labels, cluster_sums: ClusterSums, first_row: int
) -> None:
    """In row order, take each row out of its previous cluster (-1: none) and add it to its new."""
    anchors, offsets, cluster_stats, stripe_starts = cluster_sums
    weights = row_weights(labelled)
    moved = np.flatnonzero((previous != labelled.labels) & (weights > 0))
    clusters = np.column_stack([previous[moved], labelled.labels[moved]]).ravel()
    signed = np.column_stack([-weights[moved], weights[moved]]).ravel()
    owned = is_owned(clusters, labelled)
    clusters, signed = clusters[owned], signed[owned]
    rows = np.repeat(moved, 2)[owned]
    entries = stripe_starts.searchsorted(first_row + rows, "right") - 1, clusters
    diffs = dense_values(source)[rows] - anchors[clusters]
    sq_sums = signed * (diffs**2).sum(axis=1)
    np.add.at(offsets, entries, signed[:, None] * diffs)
    added = {
        "weight": signed,
        "sq_sum": sq_sums,
        "abs_weight": abs(signed),
        "abs_sum": abs(sq_sums),
    }
    for name, values in added.items():
        np.add.at(cluster_stats[name], entries, values)


@np.errstate(all="ignore")
def find_means(
    cluster_sums: ClusterSums,
    inherited: Floats | None,
    old: Floats,
    style: CentreStyle,
    new: Floats,
    report: MeanReport,
    clusters: slice,
) -> bool:
    """Write these clusters' means, each anchor weighing `inherited`. An empty one stays put.

    Returns whether any needs to be recomputed.
    """
    anchors, old = cluster_sums.anchors[clusters], old[clusters]
    offsets, stats = sum_in_order(cluster_sums.offsets[:, clusters]), cluster_sums.cluster_stats
    weight, sq_sum, abs_weight, abs_sum = (
        sum_in_order(stats[name][:, clusters])
        for name in ("weight", "sq_sum", "abs_weight", "abs_sum")
    )
    total = weight if inherited is None else weight + inherited[clusters]
    means = anchors + offsets / total[:, None]
    if style.spherical:
        norms = np.sqrt(sum_in_order((means**2).T))[:, None]
        means = np.where(norms > 0, means / norms, old)
    filled = weight > 0
    means = np.where(filled[:, None], means.astype(np.float32) if style.float32 else means, old)

    own_offsets = offsets / weight[:, None]
    scatter = sq_sum - weight * (own_offsets**2).sum(axis=1)
    errors = scatter + weight * ((means - anchors - own_offsets) ** 2).sum(axis=1)
    is_sound = (abs_weight <= MOST_TURNOVER * weight) & (abs_sum <= MOST_TURNOVER * scatter)
    new[clusters], report.weights[clusters] = means, weight
    report.sq_shifts[clusters] = ((means - old) ** 2).sum(axis=1)
    report.errors[clusters] = np.where(filled, errors, 0)
    report.needs_recompute[clusters] = np.where(filled, ~is_sound, abs_weight > 0)
    return bool(report.needs_recompute[clusters].any())


@np.errstate(all="ignore")
def add_up_step(report: MeanReport) -> tuple[float, float, float, bool]:
    """The sums of the squared moves and errors, the mean relative move, and if none is empty.

    A cluster's relative move is its squared move as a share of its variance before it.
    """
    weights, shifts, errors, _ = report
    gains = weights * shifts
    fractions = gains / np.maximum(errors + gains, 5e-324)
    shift, error, share = sum_in_order(np.column_stack([shifts, errors, fractions])).tolist()
    return shift, error, share / len(weights), bool(weights.all())
