"""The estimator for measurements."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tallymeans._base.parameters import check_number
from tallymeans._base.prepared import prepared
from tallymeans._data.fields import COUNTS, Fields
from tallymeans._data.tallies.moments import MomentTally
from tallymeans._kernels.arrays import Floats
from tallymeans.bayes.families.gaussian import GaussianFamily, GaussianLikelihood
from tallymeans.bayes.families.tables import by_column
from tallymeans.bayes.learning import class_shares, read_priors
from tallymeans.bayes.queueing import QueueingNB


class GaussianNB(QueueingNB[MomentTally]):
    """Naive Bayes for measurements. NaN is a missing cell.

    Parameters
    ----------
    priors : array-like of shape (n_classes,), optional
        Fixed priors that sum to 1, in the order of `classes_`.
    var_smoothing : "auto" or float, default="auto"
        With "auto" the units of a column do not matter: each gets 1e-9 of its own variance, one
        that is constant in all rows gives no evidence, and one that is constant within a class
        takes the column's variance over that class's weight. With a number, every variance gets
        that share of the largest column's, as in scikit-learn.
    calibrate : bool, default=False
        As for `MultinomialNB`.

    Attributes
    ----------
    classes_, class_count_, class_prior_ : ndarray of shape (n_classes,)
        The sorted labels, their weighted row counts, and their priors.
    theta_, var_ : ndarray of shape (n_classes, n_features)
        The means and smoothed variances. A class with no value in a column takes the column's.
    epsilon_ : float or ndarray of shape (n_features,)
        What was added to the variances: one value a column with "auto".
    n_features_in_, feature_names_in_
        The number of columns and, after a fit on a data frame, their names.
    """

    theta_: Floats
    var_: Floats
    class_prior_: Floats
    _moments: MomentTally
    _private_attributes = ("_moments",)
    _tables = ("theta_", "var_", "epsilon_", "_moments")

    def __init__(
        self, *, priors: Any = None, var_smoothing: float | str = "auto", calibrate: bool = False
    ) -> None:
        self.priors = priors
        self.var_smoothing = var_smoothing
        self.calibrate = calibrate

    def _check_parameters(self, n_classes: int, n_columns: int) -> None:
        check_number("var_smoothing", self.var_smoothing, also=("auto",))
        if self.priors is not None:
            total = read_priors("priors", self.priors, n_classes).sum()
            if not np.isclose(total, 1):
                raise ValueError(f"The sum of the priors should be 1, but it is {total}.")

    def _family(self, fitted: Mapping[str, Any]) -> GaussianFamily:
        return GaussianFamily(self.var_smoothing)

    def _tally_so_far(self) -> MomentTally:
        return self._moments

    def _attributes(self, tally: MomentTally, likelihood: GaussianLikelihood) -> dict[str, Any]:
        return {
            "theta_": likelihood.mean.T,
            "var_": likelihood.variance.T,
            "epsilon_": likelihood.epsilon,
            "_moments": tally,
        }

    def _prior_attributes(self, class_weights: Floats) -> dict[str, Any]:
        prior = self._fixed_prior(len(class_weights))
        return {"class_prior_": class_shares(class_weights) if prior is None else prior}

    def _fixed_prior(self, n_classes: int) -> Floats | None:
        return None if self.priors is None else read_priors("priors", self.priors, n_classes)

    def _likelihood(self) -> GaussianLikelihood:
        mean, variance, k, d = self.theta_, self.var_, len(self.classes_), self.n_features_in_

        def make() -> GaussianLikelihood:
            return GaussianLikelihood(
                by_column(mean, "theta_", k, d), by_column(variance, "var_", k, d)
            )

        return prepared(self, (k, d), (mean, variance), make)

    def _log_prior(self) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.class_prior_, dtype=np.float64)

    def _check_tables(self, fields: Fields, k: int, d: int) -> None:
        fields.table("class_prior_", (k,), COUNTS)
        fields.table("theta_", (k, d), "finite")
        fields.table("var_", (k, d), COUNTS)
        if np.ndim(fields.raw("epsilon_")):
            fields.table("epsilon_", (d,), COUNTS)
        else:
            fields.number("epsilon_", COUNTS)

    def _store_private(self) -> dict[str, Any]:
        return self._moments.tables

    def _restore_private(self, fields: Fields) -> dict[str, Any]:
        return {"_moments": MomentTally.restored(fields, self.class_count_, self.n_features_in_)}
