"""Choosing the number of clusters."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_random_state

from tallymeans._base.names import feature_names
from tallymeans._base.parameters import check_whole
from tallymeans._base.printing import table_text
from tallymeans._data.errors import refuse, warn
from tallymeans._data.matrices import as_rows
from tallymeans._data.pairing import warn_of_other_order
from tallymeans._data.tallies.moments import MomentTally
from tallymeans._data.values import locate_bad_value
from tallymeans._data.weights import read_weights
from tallymeans._engine.lanes import LabelledRows
from tallymeans._kernels.arrays import Array, Floats
from tallymeans.cluster.assign.in_memory import assigner_for
from tallymeans.cluster.base import BaseKMeans
from tallymeans.cluster.description import empty_rows_note
from tallymeans.cluster.kmeans import KMeans
from tallymeans.cluster.lloyd import Lloyd
from tallymeans.cluster.metric import RULES
from tallymeans.cluster.seeding.plusplus import check_size
from tallymeans.cluster.seeding.starts import start_from
from tallymeans.cluster.trainer import train

_DOMINANT_SHARE = 0.98


@dataclass(frozen=True, repr=False)
class KChoice:
    """What `choose_k` found. `inertia` and `calinski_harabasz` have an entry for each of `ks`.

    `n_empty` is the weight of the all-zero rows, which the cosine leaves out of both.
    """

    best_k: int
    model: Any
    ks: Array
    inertia: Floats
    calinski_harabasz: Floats
    n_empty: float = 0.0

    def __repr__(self) -> str:
        marks = ["best" * (k == self.best_k) for k in self.ks.tolist()]
        rows = zip(self.ks, self.inertia, self.calinski_harabasz, marks, strict=True)
        table = table_text([("k", "inertia", "Calinski-Harabasz", ""), *rows])
        return "\n".join([table, *empty_rows_note(self.n_empty)])


def choose_k(
    X: Any, ks: Iterable[int], estimator: Any = None, *, sample_weight: Any = None
) -> KChoice:
    """Cluster X for each k, and keep the fit with the highest Calinski-Harabasz score.

    The score is the variance between the clusters over that within them, each for its degrees of
    freedom. It is not defined for k=1, which gets 0.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (n_samples, n_features)
    ks : iterable of int
    estimator : KMeans or MiniBatchKMeans, optional
        Cloned for each k. The default is ``KMeans(random_state=0)``.
    sample_weight : array-like of shape (n_samples,), optional
    """
    estimator = KMeans(random_state=0) if estimator is None else estimator
    if not isinstance(estimator, BaseKMeans):
        refuse("estimator", estimator, "a KMeans or MiniBatchKMeans of tallymeans")
    rows = as_rows(X, "choose_k")
    tried, weights = _checked_ks(ks, rows.n_rows), read_weights(sample_weight, rows.n_rows)
    warn_of_other_order(X=X, sample_weight=sample_weight)
    check_size(rows.n_rows, rows.n_columns, tried[-1])
    weights, n_empty = estimator._counted_weights(rows, weights)
    if n_empty and (n_counted := np.count_nonzero(np.asarray(weights))) <= tried[-1]:
        raise ValueError(f"ks goes up to {tried[-1]}, but only {n_counted} rows are not empty.")
    with locate_bad_value(rows, RULES), np.errstate(all="ignore"):
        points = estimator._points(rows, weights)
        start = start_from("k-means++", 1, X, points, check_random_state(0))
        whole = train(assigner_for(points), [start], Lloyd())
    total_weight = rows.n_rows if weights is None else weights.sum()
    # Weights that sum to less than their rows are shares, not repeats.
    n_rows = max(total_weight, rows.n_rows if weights is None else int(np.count_nonzero(weights)))
    inertias, scores, best = [], [], None
    for k in tried:
        model = clone(estimator).set_params(n_clusters=k).fit(X, sample_weight=weights)
        within = model.inertia_ if hasattr(model, "labels_") else -model.score(X, None, weights)
        inertias.append(within)
        scores.append(_calinski_harabasz(points.metric.inertia(whole.error), within, k, n_rows))
        if best is None or scores[-1] > max(scores[:-1]):
            best = model
    assert best is not None
    if estimator.metric == "euclidean":
        _warn_of_one_column(best, LabelledRows(rows, whole.assignment.labels, 1, weights))
    _warn_of_the_edge(best.n_clusters, [k for k in tried if k > 1])
    return KChoice(
        best.n_clusters, best, np.array(tried), np.array(inertias), np.array(scores), n_empty
    )


def _checked_ks(ks: Any, n_rows: int) -> list[int]:
    tried = list(ks) if isinstance(ks, Iterable) else []
    for k in tried:
        check_whole("ks", k, 1)
    if not tried or max(tried) < 2:
        refuse("ks", ks, "some numbers of clusters, such as range(2, 11)")
    if max(tried) >= n_rows:
        raise ValueError(f"ks goes up to {max(tried)}, but must stay below the {n_rows} rows.")
    return sorted(set(map(int, tried)))


def _calinski_harabasz(total: float, within: float, k: int, n_rows: float) -> float:
    if k == 1 or total <= within:
        return 0.0
    return (total - within) / within * (n_rows - k) / (k - 1) if within else np.inf


def _warn_of_one_column(model: BaseKMeans, labelled: LabelledRows) -> None:
    with np.errstate(all="ignore"):
        variances = MomentTally.of(labelled).column_moments()[1]
    if np.count_nonzero(variances) > 1 and variances.max() >= _DOMINANT_SHARE * variances.sum():
        warn(
            f"Column {feature_names(model, None)[variances.argmax()]!r} holds "
            f"{variances.max() / variances.sum():.1%} of the variance, so the clusters follow it "
            "alone. Scale the columns first, with StandardScaler for one."
        )


def _warn_of_the_edge(best_k: int, tried: list[int]) -> None:
    if best_k in (tried[0], tried[-1]):
        advice = "X may have no clear clusters" if best_k == 2 else "try a wider range"
        warn(f"The best k, {best_k}, is at the edge of the range: {advice}.")
