"""Choosing the number of clusters."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import check_random_state

from tallymeans._base.names import feature_names
from tallymeans._base.parameters import check_option, check_whole
from tallymeans._base.printing import table_html, table_text
from tallymeans._data.errors import refuse, warn
from tallymeans._data.pairing import warn_of_other_order
from tallymeans._data.tallies.moments import MomentTally
from tallymeans._data.values import locate_bad_value
from tallymeans._data.weights import read_weights
from tallymeans._engine.lanes import LabelledRows
from tallymeans._kernels.arrays import Array, Floats, Labels
from tallymeans.cluster.base import BaseKMeans
from tallymeans.cluster.description import empty_rows_note
from tallymeans.cluster.judging import Sample, drawn_rows
from tallymeans.cluster.kmeans import KMeans
from tallymeans.cluster.method import Method, find_centres
from tallymeans.cluster.metric import RULES
from tallymeans.cluster.mixed.estimator import MixedKMeans
from tallymeans.cluster.seeding.plusplus import check_size

CRITERIA = {"calinski_harabasz": "Calinski-Harabasz", "silhouette": "silhouette"}
_DOMINANT_SHARE = 0.98


@dataclass(frozen=True, repr=False)
class KChoice:
    """What `choose_k` found. `inertia` and the two scores have an entry for each of `ks`.

    `n_empty` is the weight of the all-zero rows, which the cosine leaves out of all three.
    """

    best_k: int
    model: Any
    ks: Array
    inertia: Floats
    calinski_harabasz: Floats
    silhouette: Floats
    criterion: str
    n_empty: float = 0.0

    def _lines(self) -> list[tuple[Any, ...]]:
        marks = ["best" * (k == self.best_k) for k in self.ks.tolist()]
        lines = zip(
            self.ks, self.inertia, self.calinski_harabasz, self.silhouette, marks, strict=True
        )
        return [("k", "inertia", *CRITERIA.values(), ""), *lines]

    def __repr__(self) -> str:
        return "\n".join([table_text(self._lines()), *empty_rows_note(self.n_empty)])

    def _repr_html_(self) -> str:
        return table_html(self._lines(), *empty_rows_note(self.n_empty))


def choose_k(
    X: Any,
    ks: Iterable[int],
    estimator: Any = None,
    *,
    criterion: str = "calinski_harabasz",
    sample_weight: Any = None,
) -> KChoice:
    """Fit each number of clusters, and keep the one with the best score.

    Parameters
    ----------
    X : what the estimator takes
    ks : iterable of int
    estimator : KMeans, MiniBatchKMeans, MixedKMeans, or a pipeline that ends in one, optional
        Cloned for each k. The default is ``KMeans(random_state=0)``. A pipeline's other steps are
        fitted once, without the weights.
    criterion : "calinski_harabasz" or "silhouette", default="calinski_harabasz"
        The first is the variance between the clusters over that within them, each for its degrees
        of freedom. The second is taken on up to 2,000 rows. Both are 0 for k=1.
    sample_weight : array-like of shape (n_samples,), optional
    """
    check_option("criterion", criterion, tuple(CRITERIA))
    estimator = KMeans(random_state=0) if estimator is None else estimator
    warn_of_other_order(X=X, sample_weight=sample_weight)
    if isinstance(estimator, Pipeline) and len(estimator):
        steps, last = clone(estimator).steps[:-1], estimator[-1]
        rows = Pipeline([*steps, ("", "passthrough")]).fit_transform(X)
        choice = choose_k(rows, ks, last, criterion=criterion, sample_weight=sample_weight)
        whole = clone(estimator).set_params(steps=[*steps, (estimator.steps[-1][0], choice.model)])
        return replace(choice, model=whole)
    if not isinstance(estimator, BaseKMeans | MixedKMeans):
        refuse("estimator", estimator, "a K-means model of tallymeans, or a pipeline ending in one")
    survey = _survey_table if isinstance(estimator, MixedKMeans) else _survey_matrix
    data = survey(estimator, X, ks, sample_weight)
    inertias, scores, best = [], {name: list[float]() for name in CRITERIA}, None
    for k in data.ks:
        model, within, labels = data.fit(k)
        inertias.append(within)
        scores["calinski_harabasz"].append(_calinski_harabasz(data.total, within, k, data.n_rows))
        scores["silhouette"].append(data.sample.silhouette(labels))
        if (
            best is None
            or best.n_clusters == 1
            or scores[criterion][-1] > max(scores[criterion][:-1])
        ):
            best = model
    assert best is not None
    if data.sample.has_clusters(best.n_clusters):
        _warn_of_the_edge(best.n_clusters, [k for k in data.ks if k > 1])
    else:
        warn(
            f"X may have no clear clusters: the best k, {best.n_clusters}, explains about as much "
            "as it would of an even cloud of that shape."
        )
    tables = {
        name: np.array(each)
        for name, each in {"ks": data.ks, "inertia": inertias, **scores}.items()
    }
    return KChoice(best.n_clusters, best, **tables, criterion=criterion, n_empty=data.n_empty)


class _Survey(NamedTuple):
    """`fit` gives a model of k clusters, its inertia, and its labels for the sample."""

    ks: list[int]
    total: float  # the inertia of one cluster
    n_rows: float
    n_empty: float
    sample: Sample
    fit: Callable[[int], tuple[Any, float, Labels]]


def _survey_matrix(estimator: BaseKMeans, X: Any, ks: Any, sample_weight: Any) -> _Survey:
    rows, columns = clone(estimator)._read_first(X)
    tried, weights = _checked_ks(ks, rows.n_rows), read_weights(sample_weight, rows.n_rows)
    check_size(rows.n_rows, rows.n_columns, tried[-1])
    weights, n_empty = estimator._counted_weights(rows, weights)
    if n_empty and (n_counted := np.count_nonzero(np.asarray(weights))) <= tried[-1]:
        raise ValueError(f"ks goes up to {tried[-1]}, but only {n_counted} rows are not empty.")
    with locate_bad_value(rows, RULES), np.errstate(all="ignore"):
        points = estimator._points(rows, weights)
        whole = find_centres(points, Method(1, refine=False), check_random_state(0))
    if estimator.metric == "euclidean":
        labelled = LabelledRows(rows, whole.assignment.labels, 1, weights)
        _warn_of_one_column(feature_names(SimpleNamespace(**columns), None), labelled)
    drawn = drawn_rows(rows.n_rows, weights)

    def fit(k: int) -> tuple[Any, float, Labels]:
        model = clone(estimator).set_params(n_clusters=k).fit(X, sample_weight=weights)
        if hasattr(model, "labels_"):
            return model, model.inertia_, model.labels_[drawn]
        return model, -model.score(X, None, weights), model.predict(X)[drawn]

    total, sample = (
        points.metric.inertia(whole.error),
        Sample(points.rows.take(drawn), estimator.metric),
    )
    return _Survey(tried, total, _size(rows.n_rows, weights), n_empty, sample, fit)


def _survey_table(estimator: MixedKMeans, X: Any, ks: Any, sample_weight: Any) -> _Survey:
    whole = clone(estimator).set_params(n_clusters=1).fit(X, sample_weight=sample_weight)
    n_rows = len(whole.labels_)
    tried, weights = _checked_ks(ks, n_rows), read_weights(sample_weight, n_rows)
    drawn = drawn_rows(n_rows, weights)

    def fit(k: int) -> tuple[Any, float, Labels]:
        # The kinds are known by now, and so are the columns that are left out.
        model = clone(estimator).set_params(n_clusters=k, columns=whole.columns_)
        model.fit(X, sample_weight=weights).set_params(columns=estimator.columns)
        return model, model.inertia_, model.labels_[drawn]

    sample = Sample(whole._encoded(X).take(drawn).rows, "euclidean")
    return _Survey(tried, whole.inertia_, _size(n_rows, weights), 0.0, sample, fit)


def _size(n_rows: int, weights: Floats | None) -> float:
    """Weights that sum to less than their rows are shares, not repeats."""
    return n_rows if weights is None else max(float(weights.sum()), int(np.count_nonzero(weights)))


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


def _warn_of_one_column(names: Array, labelled: LabelledRows) -> None:
    with np.errstate(all="ignore"):
        variances = MomentTally.of(labelled).column_moments()[1]
    if np.count_nonzero(variances) > 1 and variances.max() >= _DOMINANT_SHARE * variances.sum():
        warn(
            f"Column {names[variances.argmax()]!r} holds "
            f"{variances.max() / variances.sum():.1%} of the variance, so the clusters follow it "
            "alone. Scale the columns first, with StandardScaler for one."
        )


def _warn_of_the_edge(best_k: int, tried: list[int]) -> None:
    if best_k in (tried[0], tried[-1]) and best_k > 2:
        warn(f"The best k, {best_k}, is at the edge of the range: try a wider one.")
