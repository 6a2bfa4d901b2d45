"""Naive Bayes on the clusters of each class."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, clone
from sklearn.callback import with_callbacks
from sklearn.utils import Tags, check_random_state, get_tags

from tallymeans._base.estimator import Estimator, all_or_nothing
from tallymeans._base.parameters import check_whole
from tallymeans._base.progress import Task
from tallymeans._data.errors import refuse
from tallymeans._data.fields import Fields
from tallymeans._data.labels import read_labels
from tallymeans._data.pairing import warn_of_other_order
from tallymeans._data.values import locate_bad_value
from tallymeans._data.weights import read_weights
from tallymeans._engine.rows import Rows, SparseRows
from tallymeans._engine.steps import cut
from tallymeans._kernels.arrays import Array, Floats, Labels
from tallymeans.bayes.base import NaiveBayes
from tallymeans.bayes.mixed.base import TableNB
from tallymeans.bayes.multinomial import CountingNB, MultinomialNB
from tallymeans.cluster.assign import codebook_for
from tallymeans.cluster.assign.in_memory import assigner_for
from tallymeans.cluster.lloyd import Lloyd
from tallymeans.cluster.metric import RULES, Cosine, Euclidean, Metric
from tallymeans.cluster.seeding.starts import start_from
from tallymeans.cluster.trainer import train

_LEAST_ROWS = 10  # for each part of a class, on average
_SAMPLE_ROWS = 256  # for each part, to find the centres from
_CELLS_AT_A_TIME = 2**22


class ClusteredNB(ClassifierMixin, Estimator):
    """K-means splits each class into parts, and Naive Bayes learns the parts.

    A class's probability is the sum of its parts'. This suits classes that come in several forms,
    such as the ways to write a digit.

    Parameters
    ----------
    estimator : Naive Bayes model of tallymeans, optional
        `MultinomialNB` by default. Rows are clustered by cosine for the models of counts.
    n_clusters : int, default=8
        The most parts of a class. It gets at most one for every 10 rows.
    random_state : int or RandomState, optional

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    estimator_ : the fitted model, whose classes are the parts 0, 1, 2 and so on
    part_classes_ : ndarray of shape (n_parts,)
        Each part's position in `classes_`.
    n_features_in_, feature_names_in_
        The number of columns and, after a fit on a data frame, their names.
    """

    classes_: Array
    estimator_: NaiveBayes[Any]
    part_classes_: Array

    def __init__(
        self, estimator: Any = None, n_clusters: int = 8, *, random_state: Any = None
    ) -> None:
        self.estimator = estimator
        self.n_clusters = n_clusters
        self.random_state = random_state

    def _blank_model(self) -> NaiveBayes[Any]:
        model = MultinomialNB() if self.estimator is None else self.estimator
        if not _is_for_matrices(model):
            refuse("estimator", model, "one of tallymeans' Naive Bayes models for matrices")
        if any(getattr(model, name, None) is not None for name in ("priors", "class_prior")):
            refuse("estimator", model, "a model without fixed priors, since it learns parts")
        return clone(model)

    @all_or_nothing
    @with_callbacks
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Fit the model. The arguments are those of `MultinomialNB.fit`."""
        check_whole("n_clusters", self.n_clusters, 1)
        model, random = self._blank_model(), check_random_state(self.random_state)
        rows, attributes = self._read_first(X)
        classes, labels = read_labels(y, rows.n_rows)
        weights = read_weights(sample_weight, rows.n_rows)
        warn_of_other_order(X=X, y=y, sample_weight=sample_weight)
        # A quick fit names any bad cell by its place in X, before the classes are taken apart.
        model._check_cells(rows, np.zeros_like(labels), weights)
        task = Task.of_fit(self, X, y, sample_weight, params, len(classes))
        metric = (Cosine if isinstance(model, CountingNB) else Euclidean)(rows.dtype == np.float32)
        parts = np.zeros(rows.n_rows, np.int32)
        n_parts: list[int] = []
        # NumPy sorts keys of up to 16 bits by counting.
        order = np.argsort(labels.astype(np.min_scalar_type(len(classes))), kind="stable")
        for members in np.split(order, np.cumsum(np.bincount(labels))[:-1]):
            subtask = task.subtask("class")
            found = self._split(rows, members, weights, random, metric)
            parts[members] = found + sum(n_parts)
            n_parts.append(int(found.max()) + 1)
            subtask.end()
        attributes["estimator_"] = model.fit(rows, parts, weights)
        attributes["part_classes_"] = np.repeat(np.arange(len(classes)), n_parts)
        self._publish(attributes | {"classes_": classes})
        task.end(dict)
        return self

    def _split(
        self, rows: Rows, members: Array, weights: Floats | None, random: Any, metric: Metric
    ) -> Labels:
        """Number one class's parts from 0, without gaps."""
        counted = members if weights is None else members[weights[members] > 0]
        k = min(int(self.n_clusters), len(counted) // _LEAST_ROWS)
        if k < 2:
            return np.zeros(len(members), np.int32)
        if len(counted) > k * _SAMPLE_ROWS:
            counted = np.sort(random.choice(counted, k * _SAMPLE_ROWS, replace=False))
        sample = rows.take(counted)
        typical = _typical_values(sample)
        with locate_bad_value(rows, RULES), np.errstate(all="ignore"):
            sample_weights = None if weights is None else weights[counted]
            points = metric.points(_filled(sample, typical), sample_weights)
            start = start_from("k-means++", k, None, points, random)
            best = train(assigner_for(points), [start], Lloyd())
            if len(counted) == len(members):
                found = best.assignment.labels
                found[metric.blank_rows(points.rows)] = 0
            else:
                codebook, found = codebook_for(sample, best.centres), np.zeros(len(members), "i4")
                for span in cut(range(len(members)), rows.rows_per(_CELLS_AT_A_TIME)):
                    piece = metric.points(_filled(rows.take(members[span]), typical)).rows
                    codebook.assign(piece, found[span])
                    found[span][metric.blank_rows(piece)] = 0
        has_weight = np.bincount(found, None if weights is None else weights[members]) > 0
        return np.maximum(np.cumsum(has_weight, dtype=np.int32) - 1, 0)[found]

    def predict(self, X: Any) -> Array:
        """The likeliest class of each row."""
        rows = self._read(X)
        best = np.empty(rows.n_rows, np.intp)
        self._score(rows, lambda logs, span: logs.argmax(axis=1, out=best[span]))
        return self.classes_[best]

    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of `predict_proba`, exact also where that underflows."""
        rows = self._read(X)
        out = np.empty((rows.n_rows, len(self.classes_)))
        self._score(rows, lambda logs, span: np.copyto(out[span], logs))
        return out

    def predict_proba(self, X: Any) -> Floats:
        """Each row's probability of each class."""
        logs = self.predict_log_proba(X)
        return np.exp(logs, out=logs)

    def _score(self, rows: Rows, finish: Any) -> None:
        """Show `finish` each block's log probabilities by class."""
        part_classes = self.part_classes_
        starts = np.searchsorted(part_classes, np.arange(len(self.classes_)))

        def add_parts(logs: Floats, span: slice) -> None:
            with np.errstate(all="ignore"):
                top = np.maximum(np.maximum.reduceat(logs, starts, axis=1), -np.finfo(float).max)
                logs -= top[:, part_classes]
                finish(top + np.log(np.add.reduceat(np.exp(logs, out=logs), starts, axis=1)), span)

        self.estimator_._score_posteriors(rows, None, True, add_parts)

    def _check_public(self, fields: Fields) -> None:
        k, d = fields.classes(), fields.columns()
        inner = fields.value(
            "estimator_",
            f"a Naive Bayes model of {d} columns",
            lambda model: _is_for_matrices(model) and model.n_features_in_ == d,
        )
        parts = fields.positions("part_classes_", len(inner.classes_), k, "l")
        if len(np.unique(parts)) != k or (np.diff(parts) < 0).any():
            fields.refuse("part_classes_", "in order, with every class")

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator or MultinomialNB())
        tags.input_tags, tags.classifier_tags = inner.input_tags, inner.classifier_tags
        return tags


def _is_for_matrices(model: Any) -> bool:
    return isinstance(model, NaiveBayes) and not isinstance(model, TableNB)


def _cells_of(taken: Any) -> Array:
    return taken.block(slice(None)).values


def _typical_values(taken: Rows) -> Any:
    """What stands in for a missing cell while rows are clustered."""
    values = _cells_of(taken)
    if isinstance(taken, SparseRows) or not np.isnan(values).any():
        return 0
    return np.nansum(values, axis=0, dtype=np.float64) / np.maximum(
        1, (values == values).sum(axis=0)
    )


def _filled(taken: Rows, typical: Any) -> Rows:
    if (values := _cells_of(taken)).dtype.kind == "f":
        np.copyto(values, typical, where=np.isnan(values), casting="unsafe")
    return taken
