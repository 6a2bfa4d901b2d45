"""Running sums of dense clusters, kept up to date by moving only the rows that changed."""

import numpy as np

from tallymeans._kernels.arguments import (
    MOST_TRAFFIC,
    CentreStyle,
    ClusterSums,
    Dense,
    Floats,
    Labelled,
    Labels,
)
from tallymeans._kernels.reading import dense_values, is_owned, row_weights, sum_in_order

BACKEND = "python"


@np.errstate(all="ignore")
def move_rows(
    source: Dense, labelled: Labelled, previous: Labels, cluster_sums: ClusterSums
) -> None:
    """In row order, take each row out of its previous cluster (-1: none) and add it to its new."""
    anchors, offsets, ledger = cluster_sums
    weights = row_weights(labelled)
    moved = np.flatnonzero((previous != labelled.labels) & (weights > 0))
    clusters = np.column_stack([previous[moved], labelled.labels[moved]]).ravel()
    signed = np.column_stack([-weights[moved], weights[moved]]).ravel()
    owned = is_owned(clusters, labelled)
    clusters, signed = clusters[owned], signed[owned]
    values = dense_values(source)[np.repeat(moved, 2)[owned]]

    met, first = np.unique(clusters, return_index=True)
    unset = np.isnan(anchors[met, 0])
    anchors[met[unset]] = values[first[unset]]
    gaps = values - anchors[clusters]
    spread = signed * (gaps**2).sum(axis=1)
    np.add.at(offsets, clusters, signed[:, None] * gaps)
    np.add.at(ledger, clusters, np.column_stack([signed, spread, abs(signed), abs(spread)]))


@np.errstate(all="ignore")
def find_means(
    cluster_sums: ClusterSums,
    inherited: Floats | None,
    old: Floats,
    style: CentreStyle,
    new: Floats,
    reports: Floats,
) -> int:
    """Write the means to `new`, each anchor weighing `inherited`. A centre without rows stays.

    The rows of `reports` are each centre's squared move, its rows' squared error about it, and
    whether the cluster's sums are too worn to trust. Returns how many are.
    """
    anchors, offsets, ledger = cluster_sums
    weight, spread, weight_traffic, spread_traffic = ledger.T
    means = anchors + offsets / (weight if inherited is None else weight + inherited)[:, None]
    if style.unit:
        norms = np.sqrt(sum_in_order((means**2).T))[:, None]
        means = np.where(norms > 0, means / norms, old)
    filled = weight > 0
    new[:] = np.where(filled[:, None], means.astype(np.float32) if style.single else means, old)

    own_offsets = offsets / weight[:, None]
    scatter = spread - weight * (own_offsets**2).sum(axis=1)
    errors = scatter + weight * ((new - anchors - own_offsets) ** 2).sum(axis=1)
    sound = (weight_traffic <= MOST_TRAFFIC * weight) & (spread_traffic <= MOST_TRAFFIC * scatter)
    worn = np.where(filled, ~sound, weight_traffic > 0)
    reports[:] = ((new - old) ** 2).sum(axis=1), np.where(filled, errors, 0), worn
    return int(worn.sum())


@np.errstate(all="ignore")
def add_up_step(weights: Floats, shifts: Floats, errors: Floats) -> tuple[float, float, float]:
    """The sum of the squared moves, that of the errors, and the mean relative move.

    A cluster's relative move is its squared move as a share of its variance before it.
    """
    gains = weights * shifts
    shares = gains / np.maximum(errors + gains, 5e-324)
    shift, error, share = sum_in_order(np.column_stack([shifts, errors, shares])).tolist()
    return shift, error, share / len(weights)
