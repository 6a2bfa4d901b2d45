"""The Bernoulli family: each column is present or absent."""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tallymeans._data.fields import COUNTS, Fields
from tallymeans._data.tallies.base import Tally, add_up
from tallymeans._data.values import NO_INFINITY, Rule, require
from tallymeans._engine.config import kernels
from tallymeans._engine.lanes import LabelledRows
from tallymeans._engine.steps import as_contiguous, copied
from tallymeans._kernels.arrays import Array, Floats
from tallymeans._kernels.shared.bayes import (
    USED_UP,
    PresenceTables,
    Screen,
    Zeros,
    as_presence,
    less,
    times,
)
from tallymeans._kernels.shared.blocks import Block, Labelled
from tallymeans.bayes.families.family import (
    LEAST_ALPHA,
    Family,
    LeaveOneOut,
    count_importance,
    pseudo_counts,
)
from tallymeans.bayes.families.leave_one_out import (
    OwnCells,
    add_by_cells,
    column_logs,
    side_by_side,
    units_of,
)
from tallymeans.bayes.families.likelihood import Likelihood, Scorer
from tallymeans.bayes.families.screening import screen_for
from tallymeans.bayes.families.tables import build_table, split_zeros

_ONLY_SHARES = Rule(
    lambda values: (values < 0) | (values > 1), "With binarize=None, X must lie between 0 and 1"
)
_SERIES_TERMS = 10
_SERIES_REACH = 1 / 32  # to this power, it is below rounding


def _threshold_for(binarize: float | None, dtype: np.dtype[Any]) -> float | None:
    """The threshold as the data's own type spells it, so that 0.1 is never above 0.1."""
    if binarize is None or dtype.kind != "f" or binarize > float(np.finfo(dtype).max):
        return binarize
    return float(dtype.type(binarize))


@dataclass(frozen=True)
class PresenceTally(Tally):
    present: Floats
    missing: Floats


class BernoulliLikelihood(Likelihood):
    """Scores rows from log P(present). The tables derived from that are made once, when needed."""

    def __init__(self, log_present: Floats, binarize: float | None) -> None:
        self.log_present, self.binarize = as_contiguous(log_present), binarize

    @functools.cached_property
    def tables(self) -> PresenceTables:
        log_present = self.log_present
        log_absent = build_table(
            lambda columns, piece: np.log(-np.expm1(log_present[columns]), out=piece),
            *log_present.shape,
        )
        log_odds = log_present - log_absent
        all_absent = log_absent.sum(axis=0)
        finite = bool(np.isfinite(log_odds).all())
        return PresenceTables(log_present, log_absent, log_odds, all_absent, finite)

    @functools.cached_property
    def zeros(self) -> Zeros:
        return split_zeros(self.tables.log_absent)

    def terms(self, values: Floats, columns: Array, classes: Array, dtype: Any) -> Floats:
        fractions = as_presence(values, _threshold_for(self.binarize, dtype))[0]
        present = times(fractions, self.log_present[columns, classes])
        return present + times(1 - fractions, self.tables.log_absent[columns, classes])

    def probabilities(self) -> list[Floats]:
        return [np.array([-np.expm1(row), np.exp(row)]) for row in self.log_present]

    def scorer(self, log_prior: Floats, sparse: bool) -> Scorer:
        score: Any = kernels.score_cells.presence if sparse else kernels.score.presence
        tables, rest = self.tables, (self.zeros, log_prior) if sparse else (log_prior,)
        return lambda block, out: score(
            block, tables, _threshold_for(self.binarize, block.values.dtype), *rest, out
        )

    def screen(self, log_prior: Floats, dtype: Any) -> Screen | None:
        if (threshold := _threshold_for(self.binarize, dtype)) is None:
            return None
        return screen_for(self.tables.log_odds, log_prior + self.tables.all_absent, threshold)


@dataclass(frozen=True)
class BernoulliFamily(Family[PresenceTally]):
    """P(present) has a Beta(alpha, beta) prior."""

    alpha: Any = 1.0
    beta: Any = None
    binarize: float | None = 0.0

    @property
    def rules(self) -> tuple[Rule, ...]:
        return (NO_INFINITY, _ONLY_SHARES) if self.binarize is None else (NO_INFINITY,)

    def tally(self, labelled: LabelledRows) -> PresenceTally:
        k, d = labelled.n_labels, labelled.rows.n_columns
        threshold = _threshold_for(self.binarize, labelled.rows.dtype)

        def add(block: Block, owned: Labelled, weights: Floats, tables: list[Floats]) -> None:
            require(kernels.count.add_presence(block, owned, threshold, weights, *tables))

        parts = labelled.tally(lambda: [np.zeros((k, d)), np.zeros((k, d))], add, 0.25, 16 * k * d)
        return add_up((PresenceTally(w, *tables) for w, tables in parts))

    def _smoothing(self, alpha: Any, n_columns: int, least: float) -> tuple[Floats, Floats]:
        alphas = pseudo_counts(alpha, n_columns, least)
        return alphas, alphas if self.beta is None else pseudo_counts(self.beta, n_columns, least)

    def estimate(self, tally: PresenceTally) -> BernoulliLikelihood:
        smoothing = self._smoothing(self.alpha, tally.present.shape[1], 0)
        return BernoulliLikelihood(_log_present(tally, *smoothing), self.binarize)

    def leave_one_out(self, tally: PresenceTally, alphas: Sequence[Any]) -> LeaveOneOut:
        d = tally.present.shape[1]
        grid = [self._smoothing(alpha, d, LEAST_ALPHA) for alpha in alphas]
        of_present, of_absent = map(side_by_side, zip(*grid, strict=True))
        return _leave_one_out(tally, of_present, of_absent, self.binarize)

    def bytes_per_alpha(self, tally: PresenceTally) -> int:
        return 0

    def importance(self, tally: PresenceTally, likelihood: Any) -> Floats:
        alphas, betas = self._smoothing(self.alpha, tally.present.shape[1], 0)
        sizes = tally.class_weights[:, None] - tally.missing
        return count_importance(tally.present, sizes, alphas, alphas + betas, tally.class_weights)

    def store(self, tally: PresenceTally, likelihood: BernoulliLikelihood) -> dict[str, Any]:
        return {
            "counts": tally.present,
            "missing": tally.missing,
            "log_prob": likelihood.log_present,
        }

    def restore(
        self, fields: Fields, class_weights: Floats, width: int
    ) -> tuple[PresenceTally, BernoulliLikelihood]:
        k = len(class_weights)
        tables = (fields.table(name, (k, width), COUNTS) for name in ("counts", "missing"))
        log_prob = fields.table("log_prob", (width, k), "logarithms of probabilities")
        return PresenceTally(class_weights, *tables), BernoulliLikelihood(log_prob, self.binarize)


def _log_present(tally: PresenceTally, alphas: Floats, betas: Floats) -> Floats:
    def fill(columns: slice, piece: Floats) -> None:
        counted = tally.present[:, columns]
        present = counted + alphas[columns]
        absent = tally.class_weights[:, None] - counted
        if (missing := tally.missing[:, columns]).any():
            absent -= missing
            # These weights were summed apart, which can leave a remainder of mere rounding.
            absent[(missing > 0) & (absent < 1e-12 * tally.class_weights[:, None])] = 0
        absent += betas[columns]
        # Unlike log(p), this keeps the digits of 1 - p when p is near 1.
        log_prob = -np.log1p(np.divide(absent, present, out=absent), out=absent)
        log_prob[np.isnan(log_prob)] = np.log(0.5)
        piece[:] = log_prob.T

    return build_table(fill, *tally.present.shape[::-1])


def _leave_one_out(
    tally: PresenceTally, alphas: Floats, betas: Floats, binarize: float | None
) -> LeaveOneOut:
    """Tables here are (columns, classes), and smoothings are as `side_by_side` gives them."""
    (k, d), weights, totals = tally.present.shape, tally.class_weights, tally.present.sum(axis=0)
    present = copied(tally.present.T, order="C")
    # Without missing cells, every column has seen all of a class, and one row stands for them.
    observed = copied(tally.missing.T, order="C") if tally.missing.any() else np.zeros((1, k))
    np.subtract(weights, observed, out=observed)
    absent = build_table(
        lambda columns, piece: np.maximum(
            np.broadcast_to(observed, (d, k))[columns] - present[columns], 0, out=piece
        ),
        d,
        k,
    )
    priors = alphas + betas
    absent_logs, observed_logs = _LogSums(absent, betas, d), _LogSums(observed, priors, d)

    def corrections(cells: OwnCells, threshold: float | None) -> Floats:
        scores = np.zeros((alphas.shape[1], len(cells.row_labels), k))
        if threshold is not None and (is_absent := cells.values <= threshold).any():
            cells = cells.only(~is_absent)
        unit, is_missing = cells.each(cells.row_units), np.isnan(cells.values)
        x = np.where(is_missing, 0, cells.values if threshold is None else 1.0)
        taken = unit if threshold is not None else unit * x
        is_kept = ~is_missing & (totals[cells.columns] * (1 - USED_UP) > taken)
        cells.add_logs(scores, np.ones(len(x)), absent, unit, betas, own=True)
        np.negative(scores, out=scores)
        cells.add_logs(scores, x * is_kept, present, taken, alphas, own=True)
        if threshold is None:
            cells.add_logs(scores, (1 - x) * is_kept, absent, unit - taken, betas, own=True)
        skipped = cells.only(~is_kept)
        ones, unit = np.ones(len(skipped.values)), skipped.each(cells.row_units)
        skipped.add_logs(scores, ones, observed, unit, priors, own=True)
        return scores

    def score(labelled: LabelledRows) -> Iterator[Floats]:
        threshold = _threshold_for(binarize, labelled.rows.dtype)
        # The scores of an empty row, which each of its cells then corrects.
        scores = absent_logs(labelled)
        scores -= observed_logs(labelled)
        return add_by_cells(labelled, lambda cells: corrections(cells, threshold), scores)

    return score


class _LogSums:
    """By smoothing, row and class: the sum over all the columns of log(count + added).

    The row's unit is taken off its own class.
    """

    def __init__(self, counts: Floats, added: Floats, n_columns: int) -> None:
        self._of_others, self._of_own = (column_logs(counts, added, n_columns, n) for n in (0, 1))
        self._counts, self._added = (
            np.broadcast_to(table, (n_columns, table.shape[1])).T for table in (counts, added)
        )
        self._series: dict[tuple[int, int, float], tuple[list[float], Array]] = {}

    def __call__(self, labelled: LabelledRows) -> Floats:
        labels, units = labelled.labels, units_of(labelled)
        sums = np.repeat(self._of_others[:, None], len(labels), axis=1)
        sums[:, np.arange(len(labels)), labels] = self._of_own[:, labels]
        for label in np.unique(labels[units < 1]).tolist():
            rows = np.flatnonzero((labels == label) & (units < 1))
            distinct, position = np.unique(units[rows], return_inverse=True)
            for number in range(len(sums)):
                sums[number, rows, label] = self._of_fractions(number, label, distinct)[position]
        return sums

    def _of_fractions(self, number: int, label: int, units: Floats) -> Floats:
        """Large counts go through the series of log(1 - t), so that many weights cost no more."""
        counts, added = self._counts[label], self._added[number]
        scale = math.ldexp(1, math.frexp(units[-1])[1])
        if (key := (number, label, scale)) not in self._series:
            is_large = scale < _SERIES_REACH * counts
            large, powers = (counts + added)[is_large], range(1, 1 + _SERIES_TERMS)
            terms: list[float] = [
                np.log(large).sum(),
                *(-((scale / large) ** p).sum() / p for p in powers),
            ]
            self._series[key] = terms, np.flatnonzero(~is_large)
        terms, small = self._series[key]
        of_small = [np.log(less(counts[small], unit) + added[small]).sum() for unit in units]
        return np.polynomial.polynomial.polyval(units / scale, terms) + of_small
