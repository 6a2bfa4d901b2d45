"""Complement Naive Bayes (Rennie et al., 2003): a row goes to the class least like its rest."""

from typing import Any

import numpy as np

from tallymeans._base.counts import CountTally
from tallymeans._base.parameters import check_flag
from tallymeans._kernels.arguments import Floats
from tallymeans.bayes.discrete import spread_smoothing
from tallymeans.bayes.left_out.counts import complement
from tallymeans.bayes.likelihood import LeftOutScorer
from tallymeans.bayes.multinomial import CountingNB, log_shares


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

    def _estimate(self, tally: CountTally) -> dict[str, Any]:
        all_counts = tally.counts.sum(axis=0)
        weights = log_shares(all_counts - tally.counts, self._alphas(len(all_counts)))
        np.negative(weights, out=weights)
        if self.norm:
            _scale_to_one(weights)
        return self._estimate_prior(tally.class_weights) | {
            "feature_all_": all_counts,
            "feature_count_": tally.counts,
            "feature_log_prob_": weights.T,
        }

    def _left_out(self, tally: CountTally, alphas: Any) -> LeftOutScorer:
        grid = [spread_smoothing(alpha, tally.counts.shape[1]) for alpha in alphas]
        return complement(tally.counts, grid, self.norm)

    def _scoring_prior(self, n_classes: int) -> Floats:
        return np.ones(n_classes)

    def _log_prior(self) -> Floats:
        if len(self.classes_) == 1:
            return super()._log_prior()
        # No prior favours a class, but one that has had no rows cannot be the answer.
        unseen = (self.class_count_ == 0) & self.class_count_.any()
        return np.where(unseen, -np.inf, 0.0)


def _scale_to_one(weights: Floats) -> None:
    totals = weights.sum(axis=0)
    for label in np.flatnonzero((totals == 0) | np.isinf(totals)):
        # Take the limit of a little smoothing: the largest weights share everything.
        weights[:, label] = weights[:, label] == weights[:, label].max()
        totals[label] = weights[:, label].sum()
    weights /= totals
