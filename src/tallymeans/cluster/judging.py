"""How clear some clusters are, judged on a sample of the rows."""

from typing import Any

import numpy as np
from numpy.random import RandomState
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.metrics import pairwise_distances

from tallymeans._engine.rows import DenseRows, Rows, SparseRows
from tallymeans._kernels.arrays import Floats, Labels, Positions
from tallymeans._kernels.shared.blocks import cells
from tallymeans.cluster.method import Method, find_centres
from tallymeans.cluster.metric import Euclidean

_SAMPLE_ROWS = 2000
_MOST_AXES = 30
_CLEARER = 1.1  # than an even cloud, for clusters to count as there


def drawn_rows(n_rows: int, weights: Floats | None) -> Positions:
    """All the rows that have weight if they are few and equal, and else a draw by weight."""
    counted, random = (
        np.arange(n_rows) if weights is None else np.flatnonzero(weights),
        RandomState(0),
    )
    if weights is not None and np.ptp(weights[counted]):
        return np.sort(random.choice(n_rows, _SAMPLE_ROWS, p=weights / weights.sum()))
    if len(counted) <= _SAMPLE_ROWS:
        return counted
    return np.sort(random.choice(counted, _SAMPLE_ROWS, replace=False))


class Sample:
    """Some rows as the model sees them."""

    def __init__(self, rows: Rows, metric: str) -> None:
        self._points: Any
        if isinstance(rows, SparseRows):
            in_row, in_column, values = cells(rows.block(slice(None)))
            self._points = sparse.csr_array(
                (values, (in_row, in_column)), (rows.n_rows, rows.n_columns)
            )
        else:
            # Distances go through norms here, which would lose the digits of rows far from 0.
            self._points = (values := rows.to_array()) - values[0]
        self._points = self._points / (abs(self._points).max() or 1)
        self._distances = pairwise_distances(self._points) ** (2 if metric == "cosine" else 1)

    def silhouette(self, labels: Labels) -> float:
        """0 where it is not defined: for one cluster, or for one to a row."""
        _, own, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        if not 1 < len(sizes) < len(labels):
            return 0.0
        # One sparse product is ten times as fast as scikit-learn's loop, and k is tried many times.
        rows = np.arange(len(labels))
        to_cluster = sparse.csr_array((1 / sizes[own], (own, rows))) @ self._distances
        with np.errstate(invalid="ignore"):
            inner = to_cluster[own, rows] * sizes[own] / (sizes[own] - 1)
            to_cluster[own, rows] = np.inf
            outer = to_cluster.min(axis=0)
            # A row alone in its cluster scores 0.
            return float(np.nan_to_num((outer - inner) / np.maximum(inner, outer)).mean())

    def has_clusters(self, k: int) -> bool:
        """Whether k clusters explain more than they do of an even cloud with the same main axes.

        Of all shapes with one peak, an even one gains most from being cut up. The gap statistic
        (Tibshirani, Walther and Hastie, 2001) makes the same comparison.
        """
        n, d = self._points.shape
        if not self._distances.any():
            return False
        if n < 3 * k:
            return True
        if d > _MOST_AXES + 1 and n > _MOST_AXES + 1:
            points = PCA(_MOST_AXES, svd_solver="arpack", random_state=0).fit_transform(
                self._points
            )
        else:
            points = self._points.toarray() if sparse.issparse(self._points) else self._points
            points = PCA(svd_solver="full").fit_transform(points)
        random = RandomState(0)
        even = np.array([random.permutation(n) for _ in points.T]).T
        even = (even - even.mean()) / even.std() * points.std(axis=0)
        (between, within), (even_between, even_within) = (
            _split(each, k) for each in (points, even)
        )
        return between * even_within > _CLEARER * even_between * within


@np.errstate(all="ignore")
def _split(points: Floats, k: int) -> tuple[float, float]:
    """The error between k clusters of these centred points, and within them."""
    rows = DenseRows(np.ascontiguousarray(points))
    within = find_centres(Euclidean().points(rows), Method(k), RandomState(0)).error
    return float((points**2).sum()) - within, within
