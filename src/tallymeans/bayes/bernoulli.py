"""The estimator for features that are present or absent."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tallymeans._base.parameters import check_number
from tallymeans._base.prepared import prepared
from tallymeans._data.fields import COUNTS, Fields
from tallymeans._kernels.arrays import Floats
from tallymeans.bayes.discrete import check_smoothing
from tallymeans.bayes.families.bernoulli import BernoulliFamily, BernoulliLikelihood, PresenceTally
from tallymeans.bayes.families.tables import by_column
from tallymeans.bayes.widening import WideningNB


class BernoulliNB(WideningNB[PresenceTally]):
    """Naive Bayes for features that are present or absent. NaN is a missing cell.

    P(present | class) is ``(rows with it + alpha) / (rows + alpha + beta)``.

    Parameters
    ----------
    alpha : "auto", float or array-like of shape (n_features,), default=1.0
        Added to every count of presence. "auto" picks it by leave-one-out.
    beta : float or array-like of shape (n_features,), optional
        Added to every count of absence; `alpha` by default.
    binarize : float or None, default=0.0
        A value above this is present. With None, X must lie between 0 and 1 already.
    force_alpha, fit_prior, class_prior, calibrate
        As for `MultinomialNB`.

    Attributes
    ----------
    feature_count_, feature_log_prob_ : ndarray of shape (n_classes, n_features)
        The weighted counts of presence, and log P(present | class). If the second is over 1 MB,
        it may be replaced, but not changed in place.
    classes_, class_count_, class_log_prior_, n_features_in_, feature_names_in_
        As for `MultinomialNB`.
    """

    _missing_count: Floats | float
    _private_attributes = ("_missing_count",)
    _sealed_attributes = ("feature_log_prob_",)
    _tables = ("feature_count_", "feature_log_prob_", "_missing_count")

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        beta: Any = None,
        force_alpha: bool = True,
        binarize: float | None = 0.0,
        fit_prior: bool = True,
        class_prior: Any = None,
        calibrate: bool = False,
    ) -> None:
        self.alpha = alpha
        self.beta = beta
        self.force_alpha = force_alpha
        self.binarize = binarize
        self.fit_prior = fit_prior
        self.class_prior = class_prior
        self.calibrate = calibrate

    def _check_parameters(self, n_classes: int, n_columns: int) -> None:
        super()._check_parameters(n_classes, n_columns)
        check_number("binarize", self.binarize, also=(None,))
        if self.beta is not None:
            check_smoothing("beta", self.beta, n_columns)

    def _family(self, fitted: Mapping[str, Any]) -> BernoulliFamily:
        return BernoulliFamily(self._alpha(fitted), self.beta, self.binarize)

    def _tally_so_far(self) -> PresenceTally:
        missing = np.broadcast_to(self._missing_count, self.feature_count_.shape)
        return PresenceTally(self.class_count_, self.feature_count_, missing)

    def _attributes(self, tally: PresenceTally, likelihood: BernoulliLikelihood) -> dict[str, Any]:
        missing = tally.missing if tally.missing.any() else 0.0
        return {
            "feature_count_": tally.present,
            "feature_log_prob_": likelihood.log_present.T,
            "_missing_count": missing,
        }

    def _whole_likelihood(self) -> BernoulliLikelihood:
        log_prob, shape = self.feature_log_prob_, (len(self.classes_), self.n_features_in_)

        def make() -> BernoulliLikelihood:
            check_number("binarize", self.binarize, also=(None,))
            table = by_column(log_prob, "feature_log_prob_", *shape)
            return BernoulliLikelihood(table, self.binarize)

        return prepared(self, shape, (log_prob, self.binarize), make)

    def _check_tables(self, fields: Fields, k: int, d: int) -> None:
        fields.table("class_log_prior_", (k,), "logarithms")
        fields.table("feature_count_", (k, d), COUNTS)
        fields.table("feature_log_prob_", (k, d), "logarithms of probabilities")

    def _store_private(self) -> dict[str, Any]:
        return {"missing": self._missing_count} if np.ndim(self._missing_count) else {}

    def _restore_private(self, fields: Fields) -> dict[str, Any]:
        shape = np.shape(self.feature_count_)
        missing = fields.table("missing", shape, COUNTS) if "missing" in fields else 0.0
        return {"_missing_count": missing}
