"""The K-means estimator."""

from typing import Any, Self

import numpy as np
from sklearn.callback import with_callbacks

from tallymeans._base.estimator import all_or_nothing
from tallymeans._base.parameters import check_flag, check_number, check_option
from tallymeans._base.progress import Task
from tallymeans._base.seeds import generator_for
from tallymeans._data.pairing import warn_of_other_order
from tallymeans._data.values import locate_bad_value
from tallymeans._data.weights import read_weights
from tallymeans.cluster.base import BaseKMeans
from tallymeans.cluster.lloyd import Lloyd, Solution
from tallymeans.cluster.method import Method, find_centres
from tallymeans.cluster.metric import RULES, Metric, metric_for
from tallymeans.cluster.seeding.starts import count_starts


class KMeans(BaseKMeans):
    """K-means with exact labels, which escapes local optima, and is quick among many clusters.

    Parameters
    ----------
    n_clusters : int, default=8
    init : "auto", "k-means++", "random", array of shape (n_clusters, n_features) or callable
        On large, dense problems, and unless `refine` is False, "auto" finds the centres by an
        approximate search. Otherwise it is "k-means++". A callable is called as
        ``init(X, n_clusters, random_state=...)``.
    n_init : "auto" or int, default="auto"
        How many starts to keep the best of. "auto" is 10 for "random" or a callable, else 1.
    max_iter : int, default=300
        The most iterations in one descent, or passes in one stage of the search.
    tol : "auto" or float, default="auto"
        A number stops the fit when the centres' summed squared move is at most that share of the
        columns' mean variance. "auto" is 1e-4, but also waits until the moves are small beside
        the clusters' own sizes, so that an outlier cannot end the fit. The search has a rule of its
        own, and a number makes Lloyd's iterations follow it.
    atol : float, default=0.0
        Stop once the norm of the centres' move is at most this. It replaces ``tol="auto"``.
    refine : "auto" or bool, default="auto"
        Whether to split all the clusters and merge them back, in rounds that are kept if they gain.
        "auto" does so while it pays, for at most `max_iter` more iterations and a last descent, and
        not from given centres or after a descent that has not converged. True spends up to ten
        times that. In the search, `max_iter` caps each stage either way.
    max_samples : int or float, optional
        Learn the centres from this many random rows, or this share of them. The labels and inertia
        are still those of all the rows.
    metric : "euclidean" or "cosine", default="euclidean"
        With "cosine", rows count at unit length and distances are 1 - cosine. An all-zero row is
        at 1 from every centre: it gets label 0 and moves none.
    keep_history : bool, default=False
    verbose : int, default=0
    random_state : int or RandomState, optional
    copy_x, algorithm
        Accepted as in scikit-learn, to no effect: X is never changed, and the method follows
        from the shape of the problem.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        float32 for float32 input, else float64.
    labels_ : ndarray of shape (n_samples,)
    inertia_ : float
        The weighted sum of squared distances to the centres, or of 1 - cosine.
    n_iter_ : int
        The iterations from the start, before any refinement, or the search's passes over all rows.
    history_ : ndarray of shape (steps, n_clusters, n_features)
        With `keep_history`: the centres from the start to the end, kept moves included.
    n_features_in_, feature_names_in_
        The number of columns and, after a fit on a data frame, their names.
    """

    _optional_attributes = (*BaseKMeans._optional_attributes, "history_", "labels_")

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "auto",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float | str = "auto",
        atol: float = 0.0,
        refine: bool | str = "auto",
        max_samples: float | None = None,
        metric: str = "euclidean",
        keep_history: bool = False,
        verbose: int = 0,
        random_state: Any = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.atol = atol
        self.refine = refine
        self.max_samples = max_samples
        self.metric = metric
        self.keep_history = keep_history
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm

    @classmethod
    def from_centers(cls, centers: Any, metric: str = "euclidean") -> Self:
        """Make a fitted model from centres that were found elsewhere, such as by faiss.

        Parameters
        ----------
        centers : array, sparse matrix or data frame of shape (n_clusters, n_features)
            They are copied. float32 stays float32, and a frame's names become the model's.
        metric : "euclidean" or "cosine", default="euclidean"
            Under the cosine, they are scaled to unit length.
        """
        rows, attributes = (model := cls(metric=metric))._read_first(centers)
        model.n_clusters = rows.n_rows
        model._check_parameters()
        model._check_size(rows)
        measure = metric_for(metric, rows.dtype)
        with np.errstate(all="ignore"):
            centres = measure.given_centres(rows.to_array())
        model._publish(attributes | measure.centre_attributes(centres))
        return model

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("tol", self.tol, also=("auto",))
        check_number("atol", self.atol)
        check_flag("refine", self.refine, also=("auto",))
        check_flag("keep_history", self.keep_history)
        check_flag("copy_x", self.copy_x)
        check_option("algorithm", self.algorithm, ("lloyd", "elkan"))

    @all_or_nothing
    @with_callbacks
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, **params: Any) -> Self:
        """Find the centres.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
            A row of weight 0 gets a label, and has no other effect.
        **params
            Metadata for callbacks, such as `X_val`, under scikit-learn's metadata routing.
        """
        self._check_parameters()
        rows, attributes = self._read_first(X)
        self._check_size(rows)
        rows = rows.for_many_passes()
        weights = read_weights(sample_weight, rows.n_rows)
        warn_of_other_order(X=X, sample_weight=sample_weight)
        method = self._method()
        task = Task.of_fit(self, X, y, sample_weight, params, None)
        with locate_bad_value(rows, RULES), np.errstate(all="ignore"):
            points = self._points(rows, weights)
            best = find_centres(points, method, generator_for(self.random_state), task, X)
        attributes |= self._label_attributes(points, weights, best.assignment.labels, best.error)
        return self._publish_solution(best, points.metric, attributes, task)

    def _method(self) -> Method:
        flags = bool(self.keep_history), bool(self.verbose)
        lloyd = Lloyd(self.max_iter, self.tol, self.atol, *flags)
        k, n_starts = int(self.n_clusters), count_starts(self.init, self.n_init, 10)
        return Method(k, self.init, n_starts, lloyd, self.refine, self.max_samples)

    def _publish_solution(
        self, best: Solution, metric: Metric, attributes: dict[str, Any], task: Task
    ) -> Self:
        self._warn_of_spare_centres(best.assignment.n_filled)
        attributes |= metric.centre_attributes(best.centres) | {"n_iter_": best.descent.n_iter}
        if self.keep_history:
            dtype = attributes["cluster_centers_"].dtype
            attributes["history_"] = np.array(best.descent.history, dtype)
        self._publish(attributes)
        task.end(dict)
        return self
