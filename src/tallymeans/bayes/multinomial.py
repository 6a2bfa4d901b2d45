"""The estimator for counts."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils import Tags

from tallymeans._data.fields import COUNTS, Fields
from tallymeans._data.tallies.counts import CountTally
from tallymeans._engine.rows import Rows
from tallymeans.bayes.families.multinomial import MultinomialFamily, MultinomialLikelihood
from tallymeans.bayes.families.tables import by_column
from tallymeans.bayes.widening import WideningNB


class CountingNB(WideningNB[CountTally]):
    """What `MultinomialNB` and `ComplementNB` share: all but the step from counts to weights."""

    _tables: tuple[str, ...] = ("feature_count_", "feature_log_prob_")

    def _tally_so_far(self) -> CountTally:
        return CountTally(self.class_count_, self.feature_count_)

    def _attributes(self, tally: CountTally, likelihood: MultinomialLikelihood) -> dict[str, Any]:
        return {"feature_count_": tally.counts, "feature_log_prob_": likelihood.log_prob.T}

    def _temperatures(self, rows: Rows) -> Any:
        if not (power := self.__dict__.get("length_power_")):
            return super()._temperatures(rows)
        with self._locating_bad_values(rows):
            lengths = MultinomialLikelihood(np.ones((rows.n_columns, 1))).scores(rows, 1)[:, 0]
        return super()._temperatures(rows) * (1 + lengths) ** power

    def _whole_likelihood(self) -> MultinomialLikelihood:
        shape = len(self.classes_), self.n_features_in_
        return MultinomialLikelihood(by_column(self.feature_log_prob_, "feature_log_prob_", *shape))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only, tags.input_tags.allow_nan = True, False
        return tags


class MultinomialNB(CountingNB):
    """Naive Bayes for counts, such as words in a text. Fractions such as tf-idf work too.

    Parameters
    ----------
    alpha : "auto", float or array-like of shape (n_features,), default=1.0
        Added to every count. "auto" picks it by leave-one-out.
    force_alpha : bool, default=True
        If False, an alpha below 1e-10 is raised to that.
    fit_prior : bool, default=True
        Whether priors are the classes' shares of the rows; if False they are equal.
    class_prior : array-like of shape (n_classes,), optional
        Fixed priors, in the order of `classes_`.
    calibrate : bool, default=False
        Whether to make probabilities honest, with a temperature and a bias for each class that are
        fitted to left-out rows. `predict` follows them.

    Attributes
    ----------
    classes_, class_count_, class_log_prior_ : ndarray of shape (n_classes,)
        The sorted labels, their weighted row counts, and the logarithm of their priors.
    feature_count_, feature_log_prob_ : ndarray of shape (n_classes, n_features)
        The weighted counts, and log P(feature | class).
    alpha_, loo_score_ : float
        With ``alpha="auto"``: the value chosen, and its leave-one-out accuracy.
    temperature_, length_power_ : float
        With `calibrate`: scores are divided by ``temperature_ * (1 + length) ** length_power_``.
    class_bias_ : ndarray of shape (n_classes,)
        With `calibrate`: what is then added to them.
    n_features_in_, feature_names_in_
        The number of columns and, after a fit on a data frame, their names.
    """

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Any = None,
        calibrate: bool = False,
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior
        self.calibrate = calibrate

    def _family(self, fitted: Mapping[str, Any]) -> MultinomialFamily:
        return MultinomialFamily(self._alpha(fitted))

    def _check_tables(self, fields: Fields, k: int, d: int) -> None:
        fields.table("class_log_prior_", (k,), "logarithms")
        fields.table("feature_count_", (k, d), COUNTS)
        fields.table("feature_log_prob_", (k, d), "logarithms")
