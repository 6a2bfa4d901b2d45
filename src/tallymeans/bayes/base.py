"""Predicting and explaining, written once for every Naive Bayes estimator."""

from abc import abstractmethod
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from tallymeans._base.names import Names, names_of, strongest
from tallymeans._base.parameters import check_whole
from tallymeans._data.errors import as_floats, refuse
from tallymeans._data.labels import positions_in
from tallymeans._data.tallies.base import Tally
from tallymeans._data.values import InvalidValuesError
from tallymeans._engine.config import kernels
from tallymeans._engine.rows import Rows
from tallymeans._kernels.arrays import Array, Floats, Labels
from tallymeans.bayes.explanation import Explanation, Factor, explanation_of
from tallymeans.bayes.families.likelihood import (
    Finish,
    Likelihood,
    Scoring,
    deciding,
    require_numbers,
)
from tallymeans.bayes.learning import Learner


class NaiveBayes[TallyType: Tally](ClassifierMixin, Learner[TallyType]):
    """A model of matrices predicts from its public attributes, which a user may so replace."""

    @abstractmethod
    def _likelihood(self) -> Scoring[Any]: ...

    @abstractmethod
    def _log_prior(self) -> Floats: ...

    def predict(self, X: Any) -> Array:
        """The likeliest class of each row."""
        rows = self._read(X)
        log_prior, classes = self._checked_prior(), np.asarray(self.classes_)
        predicted = np.empty(rows.n_rows, classes.dtype)

        def keep(best: Labels, span: slice) -> None:
            classes.take(best, 0, predicted[span], "clip")

        if "class_bias_" in self.__dict__:
            self._score_posteriors(rows, None, True, deciding(log_prior, keep))
            return predicted
        try:
            self._likelihood().classify(rows, log_prior, keep)
        except InvalidValuesError as error:
            self._blame(rows, error)
        return predicted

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
        self._score(
            rows,
            self._checked_prior(),
            joint,
            lambda scores, span: require_numbers(not np.isnan(scores).any()),
        )
        return joint

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows whose predicted class is their label."""
        predicted = self.predict(X)
        # scikit-learn's checks of the labels take longer than predicting them.
        is_plain = type(y) is np.ndarray and y.dtype.kind in "biuU" and sample_weight is None
        if is_plain and y.shape == predicted.shape and y.dtype == predicted.dtype:
            return np.count_nonzero(predicted == y) / len(y)
        return accuracy_score(y, predicted, sample_weight=sample_weight)

    def explain(self, X: Any, between: Any = None, *, feature_names: Any = None) -> Explanation:
        """Weigh each feature's evidence for each row's predicted class against its runner-up.

        Parameters
        ----------
        X : as for `predict`
        between : two labels, optional
            Weigh the first against the second instead.
        feature_names : list of str or fitted vectoriser, optional
            By default, the columns of the frame that the model was fitted on.
        """
        rows = self._read(X)
        if len(self.classes_) < 2:
            raise ValueError("explain weighs two classes, but the model has only one.")
        named, log_prior = self._positions_of(between), self._checked_prior()
        pairs, joint = np.empty((rows.n_rows, 2), np.intp), np.empty((rows.n_rows, 2))
        temperatures, biases = np.full(rows.n_rows, self._temperatures(rows)), self._biases()

        def keep_pair(scores: Floats, span: slice) -> None:
            require_numbers(not np.isnan(scores).any())
            ranked = np.where((scores == -np.inf).all(axis=1, keepdims=True), log_prior, scores)
            if biases.any():
                ranked = ranked / temperatures[span, None] + biases
            pairs[span] = np.argsort(-ranked, kind="stable")[:, :2] if named is None else named
            joint[span] = scores[np.arange(len(scores))[:, None], pairs[span]]

        self._score(rows, log_prior, None, keep_pair)
        factors = self._factors(rows, self._names(feature_names))
        return explanation_of(factors, self.classes_, pairs, joint, log_prior, temperatures, biases)

    def top_features(self, n: int = 10, *, feature_names: Any = None) -> dict[Any, list[str]]:
        """For each label, the `n` features that give the most evidence for it against the rest.

        Words are ranked by their count times their log ratio. `feature_names` is as for `explain`.
        """
        check_is_fitted(self, "classes_")
        check_whole("n", n, 1)
        tally = self._tally_so_far()
        shown = self._tally_names(tally, self._names(feature_names))
        with np.errstate(all="ignore"):
            importance = self._family(vars(self)).importance(tally, self._likelihood())
        best = (shown[strongest(row, n)].tolist() for row in importance)
        return dict(zip(self.classes_.tolist(), best, strict=True))

    def _names(self, given: Any) -> Names:
        return names_of(self, given)

    def _tally_names(self, tally: TallyType, names: Names) -> Names | Array:
        """From the features' names, those of the tally's columns."""
        return names

    def _factors(self, rows: Rows, names: Names) -> list[Factor]:
        likelihood = self._likelihood()
        assert isinstance(likelihood, Likelihood)
        # A copy, since the explanation shows the values later.
        return [Factor(rows.take(np.arange(rows.n_rows)), likelihood, names)]

    def _positions_of(self, between: Any) -> Array | None:
        if between is None:
            return None
        if np.shape(between) == (2,):
            positions = positions_in(self.classes_, np.fromiter(between, object))
            if positions.min() >= 0 and positions[0] != positions[1]:
                return positions
        refuse("between", between, f"two different labels of {self.classes_}")

    def _temperatures(self, rows: Rows) -> Any:
        """What divides each row's scores, or all rows'."""
        return self.__dict__.get("temperature_", 1.0)

    def _biases(self) -> Floats:
        """What is added to the scores after that."""
        shape = (len(self.classes_),)
        biases = as_floats("class_bias_", self.__dict__.get("class_bias_", np.zeros(shape)))
        if biases.shape != shape or not np.isfinite(biases).all():
            raise ValueError("class_bias_ must hold a finite number for each class.")
        return biases

    def _posteriors(self, X: Any, as_logs: bool) -> Floats:
        rows = self._read(X)
        out = np.empty((rows.n_rows, len(self.classes_)))
        self._score_posteriors(rows, out, as_logs, lambda *_: None)
        return out

    def _score_posteriors(
        self, rows: Rows, out: Floats | None, as_logs: bool, finish: Finish
    ) -> None:
        log_prior, temperatures = self._checked_prior(), None
        if "temperature_" in self.__dict__:
            temperatures = np.broadcast_to(self._temperatures(rows), rows.n_rows)
            biases = self._biases()

        def normalize(scores: Floats, span: slice) -> None:
            is_logs = as_logs or temperatures is not None
            require_numbers(kernels.decide.normalize(scores, log_prior, is_logs))
            if temperatures is not None:
                with np.errstate(over="ignore"):
                    scores /= temperatures[span, None]
                scores += biases
                kernels.decide.normalize(scores, log_prior, as_logs)
            finish(scores, span)

        self._score(rows, log_prior, out, normalize)

    def _checked_prior(self) -> Floats:
        log_prior, n_classes = self._log_prior(), len(self.classes_)
        if log_prior.shape != (n_classes,):
            raise ValueError(f"The priors have shape {log_prior.shape}, not {(n_classes,)}.")
        return log_prior

    def _score(self, rows: Rows, log_prior: Floats, out: Floats | None, finish: Finish) -> None:
        try:
            self._likelihood().score(rows, log_prior, out, finish)
        except InvalidValuesError as error:
            self._blame(rows, error)

    def _blame(self, rows: Rows, error: InvalidValuesError) -> None:
        """Only once a kernel has refused, since making the family shows in the time for one row."""
        with self._locating_bad_values(rows):
            raise error

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = True
        return tags
