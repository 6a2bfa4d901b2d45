"""Fitting and predicting, written once for every Naive Bayes estimator."""

from abc import ABCMeta, abstractmethod
from contextlib import AbstractContextManager
from typing import Any, Generic, Self, TypeVar

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from tallymeans._base.estimator import Estimator, check_table_size
from tallymeans._base.labels import encode_labels, positions_in
from tallymeans._base.parameters import as_floats
from tallymeans._base.values import NO_NAN, Blaming, Rule, require
from tallymeans._base.weights import read_weights
from tallymeans._engine.blocks import LabelledRows
from tallymeans._engine.config import kernels
from tallymeans._engine.rows import Rows
from tallymeans._kernels.arguments import Array, Floats, Labels
from tallymeans.bayes.likelihood import Finish, Likelihood, Tally

TallyType = TypeVar("TallyType", bound=Tally)


class NaiveBayes(ClassifierMixin, Estimator, Generic[TallyType], metaclass=ABCMeta):
    """A subclass says how to tally rows, and how to get from a tally to its attributes and back.

    Predictions are made from the public attributes, so they follow a user who replaces one.
    """

    classes_: Array
    class_count_: Floats
    _rules: tuple[Rule, ...]

    @abstractmethod
    def _check_parameters(self, n_classes: int, n_columns: int) -> None: ...

    @abstractmethod
    def _tally(self, labelled: LabelledRows) -> TallyType: ...

    @abstractmethod
    def _tally_so_far(self) -> TallyType: ...

    @abstractmethod
    def _estimate(self, tally: TallyType) -> dict[str, Any]: ...

    @abstractmethod
    def _likelihood(self) -> Likelihood: ...

    @abstractmethod
    def _log_prior(self) -> Floats: ...

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model afresh.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            Labels of any one sortable type.
        sample_weight : array-like of shape (n_samples,), optional
            A weight of 3 counts as three rows, and one of 0 as none.
        """
        rows, columns = self._read_first(X)
        classes, labels = _read_labels(y, rows.n_rows)
        weights = read_weights(sample_weight, rows.n_rows)
        self._learn(LabelledRows(rows, labels, len(classes), weights), classes, columns, None)
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add a batch of rows. Any batches give the model that `fit` gives on all of them.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.
        classes : array-like, optional
            Every label that will ever appear. The first call needs it.
        """
        earlier = None
        if hasattr(self, "classes_"):
            rows, columns = self._read(X), self._column_attributes()
            known, earlier = self.classes_, self._tally_so_far()
            if classes is not None:
                given = encode_labels(classes, "classes")[0]
                if len(given) != len(known) or (positions_in(known, given) < 0).any():
                    raise ValueError(
                        f"classes={classes!r} is not the same as on the last call "
                        f"to partial_fit, which had {known!r}."
                    )
        elif classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        else:
            rows, columns = self._read_first(X)
            known = encode_labels(classes, "classes")[0]
        met, labels = _read_labels(y, rows.n_rows)
        positions = positions_in(known, met)
        if (positions < 0).any():
            raise ValueError(
                f"The target label(s) {met[positions < 0][:10].tolist()} in y do not exist "
                f"in the initial classes {known}."
            )
        weights = read_weights(sample_weight, rows.n_rows, may_be_zero=True)
        self._learn(
            LabelledRows(rows, positions[labels], len(known), weights), known, columns, earlier
        )
        return self

    def _learn(
        self,
        labelled: LabelledRows,
        classes: Array,
        columns: dict[str, Any],
        earlier: TallyType | None,
    ) -> None:
        self._check_model(len(classes), labelled.rows.n_columns)
        with self._blaming(labelled.rows), np.errstate(all="ignore"):
            tally = self._tally(labelled)
            self._publish_tally(tally if earlier is None else earlier + tally, classes, columns)

    def _blaming(self, rows: Rows) -> AbstractContextManager[None]:
        return Blaming(rows, self._rules)

    def _traits(self) -> dict[str, Any]:
        """What must agree between models for them to be merged."""
        return {
            "the number of features": self.n_features_in_,
            "feature names": getattr(self, "feature_names_in_", None),
            **self.get_params(),
        }

    def _check_model(self, n_classes: int, n_columns: int) -> None:
        check_table_size(
            n_classes * n_columns,
            f"{n_classes:,} classes by {n_columns:,} columns",
            "Check that y holds classes and not measurements or ids, or use fewer columns.",
        )
        self._check_parameters(n_classes, n_columns)

    def _publish_tally(self, tally: TallyType, classes: Array, columns: dict[str, Any]) -> None:
        require(bool(tally.class_weights.sum() < np.inf))
        shared = {"classes_": classes, "class_count_": tally.class_weights}
        self._publish(columns | shared | self._estimate(tally))

    def predict(self, X: Any) -> Array:
        """The likeliest class of each row."""
        rows = self._read(X)
        log_prior, best = self._log_prior(), np.empty(rows.n_rows, np.int32)
        self._score(
            rows,
            log_prior,
            None,
            lambda scores, span: kernels.decide.best_classes(scores, log_prior, best[span]),
        )
        return self.classes_[best]

    def predict_proba(self, X: Any) -> Floats:
        """Each row's probability of each class. A row impossible in all gets the priors."""
        return self._posteriors(X, as_logs=False)

    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of `predict_proba`, exact also where that underflows."""
        return self._posteriors(X, as_logs=True)

    def predict_joint_log_proba(self, X: Any) -> Floats:
        """log P(class) + log P(row | class), for each row and class."""
        rows = self._read(X)
        joint = np.empty((rows.n_rows, len(self.classes_)))
        self._score(rows, self._log_prior(), joint, lambda scores, span: None)
        return joint

    def _posteriors(self, X: Any, as_logs: bool) -> Floats:
        rows = self._read(X)
        log_prior, out = self._log_prior(), np.empty((rows.n_rows, len(self.classes_)))
        self._score(
            rows,
            log_prior,
            out,
            lambda scores, _: kernels.decide.normalize(scores, log_prior, as_logs),
        )
        return out

    def _score(self, rows: Rows, log_prior: Floats, out: Floats | None, finish: Finish) -> None:
        n_classes = len(self.classes_)
        if log_prior.shape != (n_classes,):
            raise ValueError(f"The priors have shape {log_prior.shape}, not {(n_classes,)}.")
        with self._blaming(rows):
            self._likelihood().score(rows, log_prior, out, finish)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = NO_NAN not in self._rules
        return tags


def _read_labels(y: Any, n_rows: int) -> tuple[Array, Labels]:
    classes, labels = encode_labels(y)
    if len(labels) != n_rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {n_rows} rows "
            f"and y has {len(labels)} labels."
        )
    return classes, labels


def read_priors(name: str, priors: Any, n_classes: int) -> Floats:
    values = as_floats(name, priors)
    if values.shape != (n_classes,):
        raise ValueError(
            f"Number of priors must match number of classes: {name} has shape {values.shape}, "
            f"and there are {n_classes} classes."
        )
    if not ((values >= 0).all() and 0 < values.sum() < np.inf):
        raise ValueError(
            f"Priors must be non-negative, finite and not all zero, but {name} is {priors!r}."
        )
    return values.copy()


def class_shares(class_weights: Floats) -> Floats:
    """Each class's share of the weight; equal shares until there is any."""
    total = class_weights.sum()
    return class_weights / total if total else np.full(len(class_weights), 1 / len(class_weights))
