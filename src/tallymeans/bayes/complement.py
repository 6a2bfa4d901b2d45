"""The estimator for counts in uneven classes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tallymeans._base.parameters import check_flag
from tallymeans._data.fields import COUNTS, Fields
from tallymeans._data.tallies.counts import CountTally
from tallymeans._kernels.arrays import Floats
from tallymeans.bayes.families.complement import ComplementFamily
from tallymeans.bayes.families.multinomial import MultinomialLikelihood
from tallymeans.bayes.multinomial import CountingNB


class ComplementNB(CountingNB):
    """Naive Bayes for counts, estimated from the rows outside each class. It suits uneven classes.

    Parameters
    ----------
    alpha, force_alpha, fit_prior, class_prior, calibrate
        As for `MultinomialNB`. As in scikit-learn, the priors do not enter a prediction.
    norm : bool, default=False
        Whether each class's weights are scaled to sum to 1.

    Attributes
    ----------
    feature_all_ : ndarray of shape (n_features,)
        The weighted counts over all classes.
    feature_log_prob_ : ndarray of shape (n_classes, n_features)
        The weights: -log P(feature | any other class), scaled if `norm`.
    classes_, class_count_, class_log_prior_, feature_count_, n_features_in_, feature_names_in_
        As for `MultinomialNB`.
    """

    _tables = (*CountingNB._tables, "feature_all_")

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Any = None,
        norm: bool = False,
        calibrate: bool = False,
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior
        self.calibrate = calibrate
        self.norm = norm

    def _check_parameters(self, n_classes: int, n_columns: int) -> None:
        super()._check_parameters(n_classes, n_columns)
        check_flag("norm", self.norm)

    def _family(self, fitted: Mapping[str, Any]) -> ComplementFamily:
        return ComplementFamily(self._alpha(fitted), self.norm)

    def _attributes(self, tally: CountTally, likelihood: MultinomialLikelihood) -> dict[str, Any]:
        return super()._attributes(tally, likelihood) | {"feature_all_": tally.counts.sum(axis=0)}

    def _check_tables(self, fields: Fields, k: int, d: int) -> None:
        fields.table("class_log_prior_", (k,), "logarithms")
        fields.table("feature_count_", (k, d), COUNTS)
        fields.table("feature_all_", (d,), COUNTS)
        fields.table("feature_log_prob_", (k, d), "weights")

    def _scoring_prior(self, n_classes: int) -> Floats:
        return np.ones(n_classes)

    def _log_prior(self) -> Floats:
        if len(self.classes_) == 1:
            return super()._log_prior()
        # No prior favours a class, but one that has had no rows cannot be the answer.
        unseen = (self.class_count_ == 0) & self.class_count_.any()
        return np.where(unseen, -np.inf, 0.0)
