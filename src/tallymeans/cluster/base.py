"""What the K-means estimators share: checks, and for matrices everything after the fit."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from tallymeans._base.estimator import Estimator
from tallymeans._base.names import feature_names
from tallymeans._base.parameters import check_option, check_whole
from tallymeans._base.prepared import prepared
from tallymeans._data.errors import as_floats, refuse, warn
from tallymeans._data.fields import COUNTS, Fields
from tallymeans._data.matrices import as_rows, is_plain_array
from tallymeans._data.pairing import warn_of_other_keys, warn_of_other_order
from tallymeans._data.values import locate_bad_value
from tallymeans._data.weights import read_weights
from tallymeans._engine.config import backend_name, kernels
from tallymeans._engine.lanes import LabelledRows
from tallymeans._engine.rows import Rows, SparseRows, is_readable
from tallymeans._engine.steps import copied, in_steps
from tallymeans._kernels.arrays import Array, Floats, Labels
from tallymeans.cluster.assign import lasting_codebook
from tallymeans.cluster.assign.codebook import Codebook, weighted_sum
from tallymeans.cluster.description import Description, describe_clusters
from tallymeans.cluster.metric import METRICS, RULES, Points, metric_for
from tallymeans.cluster.samples import check_max_samples
from tallymeans.cluster.seeding.plusplus import check_size

_FEW_PRODUCTS = 2**15  # for labels; ranking takes longer to plan, and has no quicker filter


class Clusterer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Estimator):
    """Any of the K-means estimators, for matrices or for tables."""

    n_clusters: int
    n_init: int | str
    max_iter: int
    random_state: Any
    labels_: Labels

    def _check_parameters(self) -> None:
        check_whole("n_clusters", self.n_clusters, 1)
        check_whole("n_init", self.n_init, 1, also=("auto",))
        check_whole("max_iter", self.max_iter, 1)

    def _check_loaded(self) -> None:
        self._check_parameters()

    def _warn_of_spare_centres(self, n_filled: int) -> None:
        if n_filled < self.n_clusters:
            warn(
                f"Number of distinct clusters ({n_filled}) found smaller than n_clusters "
                f"({self.n_clusters}). Possibly due to duplicate points in X.",
                ConvergenceWarning,
            )

    def fit_predict(
        self, X: Any, y: Any = None, sample_weight: Any = None, **params: Any
    ) -> Labels:
        """Fit, and return each row's cluster."""
        self.fit(X, y, sample_weight, **params)
        return self.labels_ if hasattr(self, "labels_") else self.predict(X)

    def fit_transform(
        self, X: Any, y: Any = None, sample_weight: Any = None, **params: Any
    ) -> Array:
        """Fit, and return each row's distance to each centre."""
        return self.fit(X, y, sample_weight, **params).transform(X)


class BaseKMeans(Clusterer):
    init: Any
    max_samples: float | None
    metric: str
    verbose: int
    cluster_centers_: Array
    _sealed_attributes = ("cluster_centers_",)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_max_samples(self.max_samples, self.n_clusters)
        check_option("metric", self.metric, tuple(METRICS))
        if not isinstance(self.verbose, np.bool_):
            check_whole("verbose", self.verbose, 0)
        if isinstance(self.init, str):
            check_option("init", self.init, ("auto", "k-means++", "random"))
        elif not callable(self.init) and np.ndim(self.init) == 0:
            refuse("init", self.init, "'auto', 'k-means++', 'random', centres or a callable")

    def _read_first(self, X: Any) -> tuple[Rows, dict[str, Any]]:
        rows, columns = super()._read_first(X)
        warn_of_other_keys("init", self.init, columns.get("feature_names_in_"), "columns")
        return rows, columns

    def _check_size(self, rows: Rows) -> None:
        check_size(rows.n_rows, rows.n_columns, self.n_clusters)

    def _label_attributes(
        self, points: Points, weights: Floats | None, labels: Labels, error: float
    ) -> dict[str, Any]:
        """`weights` are the user's, and `error` the sum of squares under those of the points."""
        rows, _, metric = points
        labels[metric.blank_rows(rows)] = 0
        return {
            "labels_": labels,
            "inertia_": metric.inertia(error, metric.blank_weight(rows, weights)),
        }

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def _fitted_centres(self) -> Floats:
        centres = self.cluster_centers_
        if not is_plain_array(centres):
            centres = as_floats("cluster_centers_", centres)
        if centres.shape[1:] != (self.n_features_in_,) or not centres.size:
            raise ValueError(f"cluster_centers_ must be (clusters, {self.n_features_in_}).")
        if not all(in_steps(centres, lambda span: np.isfinite(centres[span]).all())):
            raise ValueError("cluster_centers_ contains NaN or infinity.")
        return centres if centres.dtype == np.float64 else copied(centres, np.float64)

    def _prepare(self, rows: Rows, weights: Floats | None = None) -> tuple[Points, Codebook]:
        key = isinstance(rows, SparseRows), backend_name(), rows.n_columns
        sources = (self.cluster_centers_,)
        codebook = prepared(
            self, key, sources, lambda: lasting_codebook(rows, self._fitted_centres())
        )
        return self._points(rows, weights), codebook

    def _points(self, rows: Rows, weights: Floats | None = None) -> Points:
        return metric_for(self.metric, rows.dtype).points(rows, weights)

    def _nearest_few(self, X: Any, n: int) -> tuple[Labels, Floats] | None:
        """For a call so small that planning it would take longer. None leaves it to the plan."""
        state = self.__dict__
        centres = state.get("cluster_centers_")
        if (
            type(X) is type(centres) is np.ndarray
            and X.ndim == centres.ndim == 2
            and 0 < len(X) * centres.size <= _FEW_PRODUCTS * (1 if n == 1 else 8)
            and X.shape[1] == state.get("n_features_in_")
            and n <= len(centres)
            and self.metric == "euclidean"
            and "feature_names_in_" not in state
            and is_readable(X)
        ):
            table = prepared(self, ("by column", X.shape[1]), (centres,), self._centres_by_column)
            return kernels.distance.nearest_few(X, table, n)
        return None

    def _centres_by_column(self) -> Floats:
        return self._fitted_centres().T.copy()

    def predict(self, X: Any) -> Labels:
        """The nearest centre of each row, ties going to the lowest index."""
        if (found := self._nearest_few(X, 1)) is not None:
            return found[0][:, 0]
        rows = self._read(X)
        with locate_bad_value(rows, RULES):
            points, codebook = self._prepare(rows)
            labels = codebook.labels_of(points.rows)
        if len(blank := points.metric.blank_rows(points.rows)):
            labels[blank] = 0
        return labels

    def transform(self, X: Any) -> Array:
        """The distance from each row to each centre: Euclidean, or 1 - cosine."""
        rows = self._read(X)
        single = rows.dtype == np.float32 and np.asarray(self.cluster_centers_).dtype == np.float32
        out = np.empty((rows.n_rows, len(self.cluster_centers_)), "f4" if single else "f8")

        def write(sq_distances: Floats, span: slice) -> None:
            points.metric.distances(sq_distances, points.rows, span, out[span])

        with locate_bad_value(rows, RULES):
            points, codebook = self._prepare(rows)
            codebook.each_block(points.rows, write, deciding=False)
        return out

    def nearest(self, X: Any, n: int = 1) -> tuple[Labels, Floats]:
        """Find each row's `n` closest centres, without a rows-by-clusters matrix.

        Returns
        -------
        indices, distances : ndarray of shape (n_samples, n)
            Nearest first, ties by index. The distances are those of `transform`, in float64.
        """
        if type(n) is int and (found := self._nearest_few(X, n)) is not None:
            return found
        rows = self._read(X)
        check_whole("n", n, 1)
        if n > len(self.cluster_centers_):
            raise ValueError(f"n={n} is more than the {len(self.cluster_centers_)} clusters.")
        with locate_bad_value(rows, RULES):
            points, codebook = self._prepare(rows)
            indices, distances = codebook.nearest(points.rows, int(n))
        indices[points.metric.blank_rows(points.rows)] = np.arange(n)
        points.metric.distances(distances, points.rows, slice(None), distances)
        return indices, distances

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the inertia of these rows, so that more is better."""
        rows = self._read(X)
        weights = read_weights(sample_weight, rows.n_rows)
        warn_of_other_order(X=X, sample_weight=sample_weight)
        with locate_bad_value(rows, RULES):
            labels = np.zeros(rows.n_rows, np.int32)
            return -self._label_all(*self._prepare(rows, weights), weights, labels)["inertia_"]

    def describe(
        self, X: Any, n: int = 5, *, feature_names: Any = None, sample_weight: Any = None
    ) -> Description:
        """Say how many of these rows each cluster has, and which `n` columns set it apart.

        Parameters
        ----------
        X : as for `predict`
        n : int, default=5
        feature_names : list of str or fitted vectoriser, optional
            By default, the columns of the frame that the model was fitted on.
        sample_weight : array-like of shape (n_samples,), optional
        """
        return self._describe(X, X, n, feature_names, sample_weight, sparse.issparse(X))

    def _describe(
        self, X: Any, shown: Any, n: int, names: Any, sample_weight: Any, is_words: bool
    ) -> Description:
        """The figures come from `shown`, which is X in the units that the user knows."""
        check_whole("n", n, 1)
        labels, rows = self.predict(X), as_rows(shown, type(self).__name__)
        weights = read_weights(sample_weight, rows.n_rows)
        warn_of_other_order(X=X, sample_weight=sample_weight)
        weights, n_empty = self._counted_weights(self._read(X), weights)
        labelled = LabelledRows(rows, labels, len(self.cluster_centers_), weights)
        with locate_bad_value(rows, RULES):
            description = describe_clusters(labelled, feature_names(self, names), n, is_words)
        description.n_empty = n_empty
        return description

    def _counted_weights(self, rows: Rows, weights: Floats | None) -> tuple[Floats | None, float]:
        """The weights without the rows that the metric cannot place, and the weight of those."""
        with locate_bad_value(rows, RULES):
            points = self._points(rows, weights)
        return points.weights, points.metric.blank_weight(points.rows, weights)

    def _label_all(
        self, points: Points, codebook: Codebook, weights: Floats | None, labels: Labels
    ) -> dict[str, Any]:
        codebook.assign(points.rows, labels)
        error = weighted_sum(codebook.own_distances(points.rows, labels), points.weights)
        return self._label_attributes(points, weights, labels, error)

    def _check_public(self, fields: Fields) -> None:
        d = fields.columns()
        k = len(fields.table("cluster_centers_", (-1, d), "finite", "df"))
        if "labels_" in fields:
            fields.positions("labels_", -1, k, "i")
        if "history_" in fields:
            fields.table("history_", (-1, k, d), "finite", "df")
        if "inertia_" in fields:
            fields.number("inertia_", COUNTS)
        if "n_iter_" in fields:
            fields.whole("n_iter_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
