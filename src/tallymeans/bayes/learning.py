"""Fitting, in one go or in batches, written once for every Naive Bayes estimator."""

from abc import ABCMeta, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Self

import numpy as np
from sklearn.callback import with_callbacks

from tallymeans._base.deferred import Deferring
from tallymeans._base.estimator import all_or_nothing
from tallymeans._base.parameters import check_flag
from tallymeans._base.progress import Task
from tallymeans._data.errors import as_floats, check_table_size
from tallymeans._data.fields import COUNTS, Fields
from tallymeans._data.labels import encode_labels, positions_in, read_labels
from tallymeans._data.pairing import warn_of_other_keys, warn_of_other_order
from tallymeans._data.tallies.base import Tally
from tallymeans._data.values import require
from tallymeans._data.weights import read_weights
from tallymeans._engine.lanes import LabelledRows
from tallymeans._engine.rows import Rows
from tallymeans._kernels.arrays import Array, Floats, Labels
from tallymeans.bayes.calibration import calibrate
from tallymeans.bayes.families.family import Learning, LeaveOneOut
from tallymeans.bayes.tuning import choose_alpha, with_priors

#: Chosen from the first batch, and kept.
_TUNED = ("alpha_", "loo_score_", "temperature_", "length_power_", "class_bias_")


class Learner[TallyType: Tally](Deferring, metaclass=ABCMeta):
    """A subclass names its family, and goes from a tally to its attributes and back."""

    classes_: Array
    class_count_: Floats
    calibrate: bool
    _optional_attributes = (*Deferring._optional_attributes, *_TUNED)

    @abstractmethod
    def _check_parameters(self, n_classes: int, n_columns: int) -> None: ...

    @abstractmethod
    def _family(self, fitted: Mapping[str, Any]) -> Learning[TallyType, Any]:
        """`fitted` holds the attributes that the first batch has fixed so far."""

    @abstractmethod
    def _tally_so_far(self) -> TallyType: ...

    @abstractmethod
    def _attributes(self, tally: TallyType, likelihood: Any) -> dict[str, Any]: ...

    @abstractmethod
    def _prior_attributes(self, class_weights: Floats) -> dict[str, Any]: ...

    @abstractmethod
    def _check_tables(self, fields: Fields, k: int, d: int) -> None:
        """Take its own public attributes from a saved file, for k classes and d columns."""

    @abstractmethod
    def _fixed_prior(self, n_classes: int) -> Floats | None: ...

    @all_or_nothing
    @with_callbacks
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Fit the model afresh.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            Labels of any one sortable type.
        sample_weight : array-like of shape (n_samples,), optional
            A weight of 3 counts as three rows, and one of 0 as none.
        **params
            Metadata for callbacks, such as `X_val`, under scikit-learn's metadata routing.
        """
        rows, columns = self._read_first(X)
        classes, labels = read_labels(y, rows.n_rows)
        weights = read_weights(sample_weight, rows.n_rows)
        warn_of_other_order(X=X, y=y, sample_weight=sample_weight)
        task = Task.of_fit(self, X, y, sample_weight, params)
        self._learn(LabelledRows(rows, labels, len(classes), weights), classes, columns)
        task.end(dict)
        return self

    @all_or_nothing
    @with_callbacks
    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, **params: Any
    ) -> Self:
        """Add a batch of rows. Any batches give the model that `fit` gives on all of them.

        Parameters
        ----------
        X, y, sample_weight, **params
            As for `fit`.
        classes : array-like, optional
            Every label that will ever appear. The first call needs it.
        """
        if is_fitted := hasattr(self, "classes_"):
            rows, columns = self._read_more(X), self._kept_attributes()
            known = self.classes_
            if classes is not None:
                given = encode_labels(classes, "classes")[0]
                if len(given) != len(known) or (positions_in(known, given) < 0).any():
                    raise ValueError(
                        f"classes={classes!r} is not the same as on last call "
                        f"to partial_fit, which had {known!r}."
                    )
        elif classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        else:
            rows, columns = self._read_first(X)
            known = encode_labels(classes, "classes")[0]
        met, labels = read_labels(y, rows.n_rows)
        positions = positions_in(known, met)
        if (positions < 0).any():
            raise ValueError(
                f"The target label(s) {met[positions < 0][:10].tolist()} in y do not exist "
                f"in the initial classes {known}."
            )
        weights = read_weights(sample_weight, rows.n_rows, may_be_zero=True)
        warn_of_other_order(X=X, y=y, sample_weight=sample_weight)
        task = Task.of_fit(self, X, y, sample_weight, params, method="partial_fit")
        labelled = LabelledRows(rows, positions[labels], len(known), weights)
        if is_fitted:
            self._check_model(len(known), rows.n_columns)
            with np.errstate(all="ignore"):
                self._learn_more(labelled, columns)
        else:
            self._learn(labelled, known, columns)
        task.end(dict)
        return self

    def _read_more(self, X: Any) -> Any:
        """The rows of a later batch."""
        return self._read(X)

    @abstractmethod
    def _learn_more(self, labelled: LabelledRows[Any], columns: dict[str, Any]) -> None:
        """Learn a later batch: a small one by way of a backlog, if it can."""

    def _learn(self, labelled: LabelledRows[Any], classes: Array, columns: dict[str, Any]) -> None:
        """Learn the first batch."""
        self._check_model(len(classes), labelled.rows.n_columns)
        for name in ("priors", "class_prior"):
            warn_of_other_keys(name, getattr(self, name, None), classes, "classes")
        family = self._family(columns)
        with family.locating_bad_values(labelled.rows), np.errstate(all="ignore"):
            tally, columns = self._settled(family.tally(labelled), columns)
            tuned = self._tune(self._family(columns), tally, labelled)
            self._publish_tally(tally, classes, columns | tuned)

    def _learn_onto(
        self, earlier: TallyType, labelled: LabelledRows[Any], columns: dict[str, Any]
    ) -> None:
        family = self._family(columns)
        with family.locating_bad_values(labelled.rows):
            self._publish_tally(earlier + family.tally(labelled), self.classes_, columns)

    def _settled(
        self, tally: TallyType, columns: dict[str, Any]
    ) -> tuple[TallyType, dict[str, Any]]:
        """For a model whose columns' kinds follow from the tally of all its rows."""
        return tally, columns

    def _aligned(self, others: Sequence[Any]) -> Sequence[Any]:
        """Itself and other parts of its type, made ready to be compared and merged."""
        return [self, *others]

    def _check_cells(self, rows: Rows, labels: Labels, weights: Floats | None) -> None:
        """Raise what a fit would for a bad parameter or cell."""
        self._check_model(1, rows.n_columns)
        with self._locating_bad_values(rows), np.errstate(all="ignore"):
            self._family({}).tally(LabelledRows(rows, labels, 1, weights))

    def _tune(
        self, family: Learning[TallyType, Any], tally: TallyType, labelled: LabelledRows[Any]
    ) -> dict[str, Any]:
        alpha = getattr(self, "alpha", None)
        tuned: dict[str, Any] = {}
        if not (isinstance(alpha, str) or self.calibrate):
            return {}
        if not tally.class_weights.any():
            raise ValueError(
                "The first batch fixes alpha and the temperature, so it needs some weight."
            )
        class_weights, fixed = tally.class_weights, self._scoring_prior(labelled.n_labels)

        def leave_one_out(alphas: Any) -> LeaveOneOut:
            return with_priors(family.leave_one_out(tally, alphas), class_weights, fixed)

        if isinstance(alpha, str):
            size = family.bytes_per_alpha(tally)
            alpha, accuracy = choose_alpha(labelled, class_weights, size, leave_one_out)
            tuned = {"alpha_": alpha, "loo_score_": accuracy}
        if self.calibrate:
            tuned["temperature_"], tuned["length_power_"], tuned["class_bias_"] = calibrate(
                labelled,
                leave_one_out([alpha]),
                family.shared_lengths(tally),
                np.log(class_weights if fixed is None else fixed),
                self._fixed_prior(labelled.n_labels),
            )
        return tuned

    def _scoring_prior(self, n_classes: int) -> Floats | None:
        return self._fixed_prior(n_classes)

    def _kept_attributes(self) -> dict[str, Any]:
        tuned = {name: self.__dict__[name] for name in _TUNED if name in self.__dict__}
        return super()._kept_attributes() | tuned

    def _locating_bad_values(self, rows: Rows) -> AbstractContextManager[None]:
        return self._family(vars(self)).locating_bad_values(rows)

    def _traits(self) -> dict[str, Any]:
        """What must agree between models for them to be merged."""
        return {
            "the number of features": self.n_features_in_,
            "feature names": getattr(self, "feature_names_in_", None),
            **self.get_params(),
            **self._tuned_traits(),
        }

    def _tuned_traits(self) -> dict[str, Any]:
        return {name: self.__dict__.get(name) for name in _TUNED if name != "loo_score_"}

    def _check_size(self, n_classes: int, n_columns: int) -> None:
        check_table_size(
            n_classes * n_columns,
            f"{n_classes:,} classes by {n_columns:,} columns",
            "Check that y holds classes and not measurements or ids, or use fewer columns.",
        )

    def _check_model(self, n_classes: int, n_columns: int) -> None:
        self._check_size(n_classes, n_columns)
        check_flag("calibrate", self.calibrate)
        self._check_parameters(n_classes, n_columns)

    def _publish_tally(self, tally: TallyType, classes: Array, columns: dict[str, Any]) -> None:
        require(bool(tally.class_weights.sum() < np.inf))
        shared = {"classes_": classes, "class_count_": tally.class_weights}
        shared |= self._prior_attributes(tally.class_weights)
        likelihood = self._family(columns).estimate(tally)
        self._publish(columns | shared | self._attributes(tally, likelihood))

    def _publish_backlog(self, backlog: Any, columns: dict[str, Any]) -> None:
        counts = {"class_count_": backlog.class_weights.copy(), "_backlog": backlog}
        self._publish(columns | counts | self._prior_attributes(backlog.class_weights))

    def _caught_up(self, backlog: Any) -> dict[str, Any]:
        return self._attributes(*backlog.whole())

    def __sklearn_is_fitted__(self) -> bool:
        """By default it goes through the attributes, which another thread may be making."""
        return "classes_" in self.__dict__

    def _check_public(self, fields: Fields) -> None:
        k, d = fields.classes(), fields.columns()
        rules = {"alpha_": COUNTS, "loo_score_": COUNTS, "temperature_": "finite and above 0"}
        for name, rule in (rules | {"length_power_": "probabilities"}).items():
            if name in fields:
                fields.number(name, rule)
        if "class_bias_" in fields:
            fields.table("class_bias_", (k,), "finite")
        if self._has_counts(fields):
            fields.table("class_count_", (k,), COUNTS)
        self._check_tables(fields, k, d)

    def _has_counts(self, fields: Fields) -> bool:
        return True

    def _check_loaded(self) -> None:
        self._check_model(len(self.classes_), self.n_features_in_)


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
