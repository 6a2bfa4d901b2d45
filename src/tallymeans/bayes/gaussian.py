"""The Gaussian likelihood: each column is normal within a class."""

import functools
import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tallymeans._base.parameters import check_number
from tallymeans._base.values import NO_INFINITY, require
from tallymeans._engine.blocks import LabelledRows
from tallymeans._engine.config import kernels
from tallymeans._engine.rows import SparseRows
from tallymeans._kernels.arguments import Block, Floats, GaussianTables, Labelled, Labels
from tallymeans.bayes.base import NaiveBayes, class_shares, read_priors
from tallymeans.bayes.likelihood import Likelihood, Scorer, by_column, place, split_zeros

_AUTO_SMOOTHING = 1e-9
_WIDEST_VECTOR = 8


@dataclass(frozen=True)
class MomentTally:
    """By class and column: the observed weight, the mean, and the sum of squared deviations.

    The mean is an anchor, one of the values seen, plus an offset. Data far from the origin so
    keeps its digits, and the scatter is exactly zero just when all the values are equal.
    """

    class_weights: Floats
    weight: Floats
    anchor: Floats
    offset: Floats
    scatter: Floats

    @staticmethod
    def of(labelled: LabelledRows) -> "MomentTally":
        k, d = labelled.n_labels, labelled.rows.n_columns
        width = -(-d // _WIDEST_VECTOR) * _WIDEST_VECTOR

        def add(tables: tuple[Floats, Floats, Floats], block: Block, owned: Labelled) -> None:
            require(kernels.moments.add_moments(block, owned, *tables))

        def finish(class_weights: Floats, moments: Floats, stored: Floats) -> MomentTally:
            tally = MomentTally(class_weights, *moments[:, :, :d].transpose(1, 0, 2))
            if not isinstance(labelled.rows, SparseRows):
                return tally
            unstored, zero = np.maximum(class_weights[:, None] - stored, 0), np.zeros((1, 1))
            return tally + MomentTally(np.zeros(k), unstored, zero, zero, zero)

        parts = labelled.tally(
            lambda: (np.zeros(k), np.zeros((k, 4, width)), np.zeros((k, d))),
            add,
            0.5,
            table_bytes=40 * k * width,
        )
        return functools.reduce(operator.add, (finish(*part) for part in parts))

    def __add__(self, other: "MomentTally") -> "MomentTally":
        """Chan, Golub and LeVeque's rule, keeping the heavier side's anchor."""
        weight, keep = self.weight + other.weight, self.weight >= other.weight
        gap = (other.anchor - self.anchor) + (other.offset - self.offset)
        share = np.minimum(self.weight, other.weight) / np.where(weight > 0, weight, 1)
        step = share * gap
        return MomentTally(
            self.class_weights + other.class_weights,
            weight,
            np.where(keep, self.anchor, other.anchor),
            np.where(keep, self.offset + step, other.offset - step),
            self.scatter + other.scatter + step * np.maximum(self.weight, other.weight) * gap,
        )

    def placed(self, positions: Labels, n_classes: int) -> "MomentTally":
        return MomentTally(*(place(table, positions, n_classes) for table in vars(self).values()))

    def column_moments(self) -> tuple[Floats, Floats]:
        """Each column's mean and variance over all classes."""
        anchor = np.take_along_axis(self.anchor, self.weight.argmax(axis=0)[None], axis=0)[0]
        total = self.weight.sum(axis=0)
        total[total == 0] = 1
        gaps = np.where(self.weight > 0, (self.anchor - anchor) + self.offset, 0)
        offset = (self.weight * gaps).sum(axis=0) / total
        scatter = (self.scatter + self.weight * (gaps - offset) ** 2).sum(axis=0)
        return anchor + offset, scatter / total

    def estimate(self, var_smoothing: Any) -> tuple[Floats, Floats, Any]:
        """The means, the smoothed variances, and what smoothing added."""
        column_mean, column_variance = self.column_moments()
        require(bool(np.isfinite(column_variance).all()))
        seen = self.weight > 0
        variance = np.where(seen, self.scatter / self.weight, column_variance)
        if var_smoothing == "auto":
            epsilon = _AUTO_SMOOTHING * column_variance
        else:
            epsilon = var_smoothing * column_variance.max()
        if var_smoothing == "auto" or epsilon == 0:
            # A class that is constant in a column is as sure of it as its weight allows.
            stand_in = np.minimum(column_variance / self.weight, np.finfo(np.float64).max / 2)
            variance = np.where(seen & (variance == 0), stand_in, variance)
        return np.where(seen, self.anchor + self.offset, column_mean), variance + epsilon, epsilon


@dataclass
class Gaussian(Likelihood):
    """(columns, classes) tables. A column with no variance gives no evidence."""

    mean: Floats
    variance: Floats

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
            tables = GaussianTables(self.mean, sharpness, log_peak, all_peaks)
            rest = (split_zeros(log_peak - (self.mean * sharpness) ** 2),) if sparse else ()
        score: Any = kernels.score_cells.gaussian if sparse else kernels.score.gaussian
        return lambda block, out: score(block, tables, *rest, log_prior, out)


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

    def __init__(self, *, priors: Any = None, var_smoothing: float | str = "auto") -> None:
        self.priors = priors
        self.var_smoothing = var_smoothing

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
        mean, variance, epsilon = tally.estimate(self.var_smoothing)
        prior = class_shares(tally.class_weights)
        if self.priors is not None:
            prior = read_priors("priors", self.priors, len(prior))
        return {
            "class_prior_": prior,
            "theta_": np.asfortranarray(mean),
            "var_": np.asfortranarray(variance),
            "epsilon_": epsilon,
            "_moments": tally,
        }

    def _likelihood(self) -> Gaussian:
        shape = len(self.classes_), self.n_features_in_
        return Gaussian(
            by_column(self.theta_, "theta_", *shape), by_column(self.var_, "var_", *shape)
        )

    def _log_prior(self) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.class_prior_, dtype=np.float64)
