"""The Gaussian likelihood: each column is normal within a class."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from tallymeans._base.moments import MomentTally
from tallymeans._base.parameters import check_number
from tallymeans._base.values import LEAST_SQUARABLE, NO_INFINITY, TOO_SMALL, require
from tallymeans._engine.blocks import LabelledRows
from tallymeans._engine.config import kernels
from tallymeans._engine.rows import by_columns, copied, packed
from tallymeans._kernels.arguments import Array, Floats, GaussianTables
from tallymeans.bayes.base import NaiveBayes
from tallymeans.bayes.learning import class_shares, read_priors
from tallymeans.bayes.left_out import measurements
from tallymeans.bayes.likelihood import LeftOutScorer, Likelihood, Scorer
from tallymeans.bayes.marks import Marks, gaussian_marks
from tallymeans.bayes.score_tables import by_column, split_zeros

_AUTO_SMOOTHING = 1e-9


class Smoothing:
    """The way from a class's scatter and weight to its variance."""

    def __init__(self, tally: MomentTally, var_smoothing: Any, names: Any = None) -> None:
        self.column_mean, self.column_variance = tally.column_moments()
        require(bool(np.isfinite(self.column_variance).all()))
        if var_smoothing == "auto":
            self.epsilon = _AUTO_SMOOTHING * self.column_variance
        else:
            self.epsilon = var_smoothing * self.column_variance.max()
        self._stands_in = var_smoothing == "auto" or self.epsilon == 0
        is_faint = self.column_variance + self.epsilon < LEAST_SQUARABLE**2
        if is_faint.any():
            self._refuse_underflow(tally, is_faint, names)

    def _refuse_underflow(self, tally: MomentTally, is_faint: Array, names: Any) -> None:
        """A column without variance must be constant, and not merely too small to square."""

        def vary(weight: Floats, anchor: Floats, offset: Floats, mean: Floats) -> tuple[Array]:
            return (((weight > 0) & ((anchor != mean) | (offset != 0))).any(axis=0),)

        is_lost = is_faint & by_columns(vary, *tally.tables[:3], self.column_mean)[0]
        if is_lost.any():
            column = int(is_lost.argmax())
            name = column if names is None else names[column]
            raise ValueError(f"{TOO_SMALL} Column {name!r} varies by less than 1e-150.")

    def __call__(self, scatter: Floats, weight: Floats) -> Floats:
        columns = self.column_variance, np.atleast_1d(self.epsilon)
        return by_columns(self._variance, scatter, weight, *columns)[0]

    def _variance(
        self, scatter: Floats, weight: Floats, column_variance: Floats, epsilon: Floats
    ) -> tuple[Floats]:
        seen = weight > 0
        variance = np.where(seen, scatter / weight, column_variance)
        if self._stands_in:
            # A class that is constant in a column is as sure of it as its weight allows.
            stand_in = np.minimum(column_variance / weight, np.finfo(np.float64).max / 2)
            variance = np.where(seen & (variance == 0), stand_in, variance)
        return (variance + epsilon,)


@dataclass
class Gaussian(Likelihood):
    """(columns, classes) tables. A column with no variance gives no evidence."""

    mean: Floats
    variance: Floats

    @staticmethod
    def of(tally: MomentTally, smoothing: Smoothing) -> "Gaussian":
        (mean,) = by_columns(
            lambda weight, anchor, offset, pooled: (np.where(weight > 0, anchor + offset, pooled),),
            *tally.tables[:3],
            smoothing.column_mean,
        )
        variance = smoothing(tally.scatter, tally.weight)
        return Gaussian(copied(mean.T, order="C"), copied(variance.T, order="C"))

    @functools.cached_property
    def _is_silent(self) -> Array:
        return (self.variance == 0).any(axis=1)

    def terms(self, values: Floats, columns: Array, classes: Array, dtype: Any) -> Floats:
        variance = self.variance[columns, classes]
        deviations = (values - self.mean[columns, classes]) / np.sqrt(variance)
        terms = -0.5 * (deviations**2 + np.log(2 * np.pi) + np.log(variance))
        return np.where(np.isnan(values) | self._is_silent[columns], 0, terms)

    def scorer(self, log_prior: Floats, sparse: bool) -> Scorer:
        with np.errstate(all="ignore"):
            sharpness = np.sqrt(0.5) / np.sqrt(self.variance)
            log_peak = np.log(sharpness) - 0.5 * np.log(np.pi)
            if not np.isfinite(all_peaks := log_peak.sum(axis=0)).all():
                if not ((self.variance >= 0) & (self.variance < np.inf)).all():
                    raise ValueError("var_ must be finite and not negative.")
                silent = (self.variance == 0).any(axis=1)
                sharpness[silent] = log_peak[silent] = 0
                all_peaks = log_peak.sum(axis=0)
            tables = GaussianTables(packed(self.mean), sharpness, log_peak, all_peaks)
            rest = (split_zeros(log_peak - (self.mean * sharpness) ** 2),) if sparse else ()
        score: Any = kernels.score_cells.gaussian if sparse else kernels.score.gaussian
        return lambda block, out: score(block, tables, *rest, log_prior, out)


def left_out_moments(tally: MomentTally, var_smoothing: Any, n_alphas: int) -> LeftOutScorer:
    smoothing = Smoothing(tally, var_smoothing)
    score_all = Gaussian.of(tally, smoothing).array_scorer(len(tally.weight))
    score = measurements.gaussian(score_all, tally, smoothing)
    return lambda labelled: iter([score(labelled)] * n_alphas)


class GaussianNB(NaiveBayes[MomentTally]):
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
    _rules = (NO_INFINITY,)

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

    def _tally(self, labelled: LabelledRows) -> MomentTally:
        return MomentTally.of(labelled)

    def _tally_so_far(self) -> MomentTally:
        return self._moments

    def _estimate(self, tally: MomentTally) -> dict[str, Any]:
        smoothing = Smoothing(tally, self.var_smoothing)
        likelihood = Gaussian.of(tally, smoothing)
        prior = self._fixed_prior(len(tally.class_weights))
        return {
            "class_prior_": class_shares(tally.class_weights) if prior is None else prior,
            "theta_": likelihood.mean.T,
            "var_": likelihood.variance.T,
            "epsilon_": smoothing.epsilon,
            "_moments": tally,
        }

    def _left_out(self, tally: MomentTally, alphas: Any) -> LeftOutScorer:
        return left_out_moments(tally, self.var_smoothing, len(alphas))

    def _fixed_prior(self, n_classes: int) -> Floats | None:
        return None if self.priors is None else read_priors("priors", self.priors, n_classes)

    def _marks(self, names: Array) -> list[Marks]:
        return [Marks(gaussian_marks(self._moments, self.var_), names)]

    def _likelihood(self) -> Gaussian:
        shape = len(self.classes_), self.n_features_in_
        return Gaussian(
            by_column(self.theta_, "theta_", *shape), by_column(self.var_, "var_", *shape)
        )

    def _log_prior(self) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.class_prior_, dtype=np.float64)
