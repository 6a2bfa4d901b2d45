"""Running sums of dense clusters, kept up to date by moving only the rows that changed."""

import numpy as np

from tallymeans._kernels.arguments import ClusterSums, Dense, Labelled, Labels
from tallymeans._kernels.python.reading import dense_values, is_owned, row_weights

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
