"""The Gaussian family: each column is normal within a class."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tallymeans._data.fields import COUNTS, Fields
from tallymeans._data.tallies.moments import MomentTally
from tallymeans._data.values import LEAST_SQUARABLE, NO_INFINITY, TOO_SMALL, require
from tallymeans._engine.blocks import even_spans
from tallymeans._engine.config import kernels
from tallymeans._engine.lanes import LabelledRows
from tallymeans._engine.steps import as_contiguous, by_columns
from tallymeans._engine.threads import run_all
from tallymeans._kernels.arrays import Array, Floats, Labels
from tallymeans._kernels.shared.bayes import GaussianTables, Zeros, less
from tallymeans.bayes.families.family import Family, LeaveOneOut
from tallymeans.bayes.families.leave_one_out import map_dense, units_of
from tallymeans.bayes.families.likelihood import Likelihood, Scorer
from tallymeans.bayes.families.tables import split_zeros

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

        is_lost = (
            is_faint
            & by_columns(vary, tally.weight, tally.anchor, tally.offset, self.column_mean)[0]
        )
        if is_lost.any():
            column = int(is_lost.argmax())
            name = column if names is None else names[column]
            raise ValueError(f"{TOO_SMALL} Column {name!r} varies by less than 1e-150.")

    def __call__(self, scatter: Floats, weight: Floats, columns: slice = slice(None)) -> Floats:
        seen, column_variance = weight > 0, self.column_variance[columns]
        variance = np.where(seen, scatter / weight, column_variance)
        if self._stands_in:
            # A class that is constant in a column is as sure of it as its weight allows.
            stand_in = np.minimum(column_variance / weight, np.finfo(np.float64).max / 2)
            variance = np.where(seen & (variance == 0), stand_in, variance)
        return variance + (self.epsilon[columns] if np.ndim(self.epsilon) else self.epsilon)


@dataclass
class GaussianLikelihood(Likelihood):
    """A column with no variance gives no evidence."""

    mean: Floats
    variance: Floats
    #: What smoothing added, if it was estimated.
    epsilon: Any = None

    @functools.cached_property
    def _is_silent(self) -> Array:
        return (self.variance == 0).any(axis=1)

    def terms(self, values: Floats, columns: Array, classes: Array, dtype: Any) -> Floats:
        variance = self.variance[columns, classes]
        deviations = (values - self.mean[columns, classes]) / np.sqrt(variance)
        terms = -0.5 * (deviations**2 + np.log(2 * np.pi) + np.log(variance))
        return np.where(np.isnan(values) | self._is_silent[columns], 0, terms)

    @functools.cached_property
    @np.errstate(all="ignore")
    def _tables(self) -> GaussianTables:
        inv_scale = np.sqrt(0.5) / np.sqrt(self.variance)
        log_normalizer = np.log(inv_scale) - 0.5 * np.log(np.pi)
        if not np.isfinite(total_normalizer := log_normalizer.sum(axis=0)).all():
            if not ((self.variance >= 0) & (self.variance < np.inf)).all():
                raise ValueError("var_ must be finite and not negative.")
            inv_scale[self._is_silent] = log_normalizer[self._is_silent] = 0
            total_normalizer = log_normalizer.sum(axis=0)
        return GaussianTables(as_contiguous(self.mean), inv_scale, log_normalizer, total_normalizer)

    @functools.cached_property
    @np.errstate(all="ignore")
    def _zeros(self) -> Zeros:
        mean, inv_scale, log_normalizer, _ = self._tables
        return split_zeros(log_normalizer - (mean * inv_scale) ** 2)

    def scorer(self, log_prior: Floats, sparse: bool) -> Scorer:
        tables = (self._tables, self._zeros) if sparse else (self._tables,)
        score: Any = kernels.score_cells.gaussian if sparse else kernels.score.gaussian
        return lambda block, out: score(block, *tables, log_prior, out)


@dataclass(frozen=True)
class GaussianFamily(Family[MomentTally]):
    var_smoothing: Any = "auto"
    #: Of the columns, for errors.
    names: Any = None
    rules = (NO_INFINITY,)

    def tally(self, labelled: LabelledRows) -> MomentTally:
        return MomentTally.of(labelled)

    def estimate(self, tally: MomentTally) -> GaussianLikelihood:
        smooth = Smoothing(tally, self.var_smoothing, self.names)
        mean, variance = np.empty((2, *tally.weight.shape[::-1]))

        def fill(columns: slice) -> None:
            weight, anchor, offset, scatter = (t[:, columns] for t in tally.tables.values())
            mean[columns] = np.where(weight > 0, anchor + offset, smooth.column_mean[columns]).T
            variance[columns] = smooth(scatter, weight, columns).T

        run_all(fill, even_spans(len(mean), cost=10 * len(tally.weight)))
        return GaussianLikelihood(mean, variance, smooth.epsilon)

    def leave_one_out(self, tally: MomentTally, alphas: Sequence[Any]) -> LeaveOneOut:
        """The smoothing is that of the full model."""
        smooth = Smoothing(tally, self.var_smoothing, self.names)
        score_all = self.estimate(tally).array_scorer(len(tally.weight))
        column_mean, column_weight = smooth.column_mean, tally.weight.sum(axis=0)
        column_scatter = smooth.column_variance * column_weight

        def score_block(values: Floats, labels: Labels, unit: Floats) -> Floats:
            # Where the other rows are all equal, a column gives no evidence.
            rest = _without(values - column_mean, column_scatter, column_weight, unit)
            values[~(rest[1] > 0)] = np.nan
            diffs = (values - tally.anchor[labels]) - tally.offset[labels]
            diffs, scatter, weight = _without(
                diffs, tally.scatter[labels], tally.weight[labels], unit
            )
            diffs, variance = (
                np.where(weight > 0, diffs, values - column_mean),
                smooth(scatter, weight),
            )
            own = -0.5 * np.nansum(diffs**2 / variance + np.log(2 * np.pi * variance), axis=1)
            scores = score_all(values)
            scores[np.arange(len(labels)), labels] = own
            return scores

        def score(labelled: LabelledRows) -> Iterator[Floats]:
            scores, units = np.empty((labelled.rows.n_rows, len(tally.weight))), units_of(labelled)

            def fill(values: Floats, span: slice) -> None:
                scores[span] = score_block(values, labelled.labels[span], units[span, None])

            map_dense(labelled, fill)
            return iter([scores] * len(alphas))

        return score

    def importance(self, tally: MomentTally, likelihood: GaussianLikelihood) -> Floats:
        """The divergence of the class's Gaussian from one fitted to the other classes."""
        column_mean, column_variance = tally.column_moments()
        total = tally.weight.sum(axis=0)
        diffs, rest = tally.diffs_from(column_mean), total - tally.weight
        rest_scatter = (
            column_variance * total - tally.scatter - tally.weight * total / rest * diffs**2
        )
        rest_variance = np.maximum(rest_scatter, column_variance) / rest
        ratio = likelihood.variance.T / rest_variance
        divergence = (ratio - 1 - np.log(ratio) + (diffs * total / rest) ** 2 / rest_variance) / 2
        return np.where(tally.weight > 0, divergence, 0)

    def store(self, tally: MomentTally, likelihood: GaussianLikelihood) -> dict[str, Any]:
        return tally.tables | {"mean": likelihood.mean, "variance": likelihood.variance}

    def restore(
        self, fields: Fields, class_weights: Floats, width: int
    ) -> tuple[MomentTally, GaussianLikelihood]:
        shape = width, len(class_weights)
        mean, variance = (
            fields.table("mean", shape, "finite"),
            fields.table("variance", shape, COUNTS),
        )
        likelihood = GaussianLikelihood(as_contiguous(mean), as_contiguous(variance))
        return MomentTally.restored(fields, class_weights, width), likelihood


def _without(diffs: Floats, scatter: Floats, weight: Floats, unit: Floats) -> tuple[Floats, ...]:
    """A value's difference from the mean, the scatter and the weight, once it is taken off."""
    left = less(weight, unit)
    stretch = weight / left
    return diffs * stretch, less(scatter, unit * stretch * diffs**2), left
