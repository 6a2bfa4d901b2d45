"""The categorical family: each column holds one of a few codes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tallymeans._data.fields import COUNTS, Fields
from tallymeans._data.tallies.categories import CategoryTally, level_starts
from tallymeans._data.values import NO_INFINITY, NO_NEGATIVES, Rule
from tallymeans._engine.config import kernels
from tallymeans._engine.lanes import LabelledRows
from tallymeans._engine.steps import as_contiguous
from tallymeans._kernels.arrays import Array, Floats, Positions
from tallymeans._kernels.shared.bayes import less
from tallymeans.bayes.families.family import (
    LEAST_ALPHA,
    Family,
    LeaveOneOut,
    count_importance,
    pseudo_counts,
)
from tallymeans.bayes.families.leave_one_out import map_dense, units_of
from tallymeans.bayes.families.likelihood import Likelihood, Scorer
from tallymeans.bayes.families.tables import split_zeros

_NO_FRACTIONS = Rule(lambda values: values > np.trunc(values), "Categories must be whole numbers")


@dataclass
class CategoricalLikelihood(Likelihood):
    log_prob: Floats
    starts: Positions

    def terms(self, values: Floats, columns: Array, classes: Array, dtype: Any) -> Floats:
        is_known = values < self.starts[columns + 1] - self.starts[columns]
        levels = self.starts[columns] + np.where(is_known, values, 0).astype(np.int64)
        return np.where(is_known, self.log_prob[levels, classes], 0)

    def probabilities(self) -> list[Floats]:
        return np.split(np.exp(self.log_prob), self.starts[1:-1])

    def scorer(self, log_prior: Floats, sparse: bool) -> Scorer:
        zeros = split_zeros(self.log_prob[self.starts[:-1]]) if sparse else None
        score = kernels.score_cells.categories
        log_prob, starts = as_contiguous(self.log_prob), as_contiguous(self.starts)
        return lambda block, out: score(block, log_prob, starts, zeros, log_prior, out)


@dataclass(frozen=True)
class CategoricalFamily(Family[CategoryTally]):
    alpha: Any = 1.0
    min_categories: Any = None
    rules = (NO_INFINITY, NO_NEGATIVES, _NO_FRACTIONS)

    def tally(self, labelled: LabelledRows) -> CategoryTally:
        return CategoryTally.of(labelled, 1 if self.min_categories is None else self.min_categories)

    def can_take(self, tally: CategoryTally, columns: Array, values: Floats) -> bool:
        starts, least = tally.starts, self.min_categories
        return (
            super().can_take(tally, columns, values)
            and not (values >= starts[columns + 1] - starts[columns]).any()
            and (least is None or bool((np.diff(starts) >= least).all()))
        )

    def estimate(self, tally: CategoryTally) -> CategoricalLikelihood:
        n_levels, smoothed = np.diff(tally.starts), tally.counts + pseudo_counts(self.alpha, 1, 0)
        totals = np.add.reduceat(smoothed, tally.starts[:-1], axis=1)
        if not totals.all():
            # With no rows and no smoothing, take the limit of a little smoothing.
            smoothed += np.repeat(totals == 0, n_levels, axis=1)
            totals = np.where(totals == 0, n_levels, totals)
        np.log(smoothed, out=smoothed)
        smoothed -= np.repeat(np.log(totals), n_levels, axis=1)
        return CategoricalLikelihood(smoothed.T.copy(), tally.starts)

    def leave_one_out(self, tally: CategoryTally, alphas: Sequence[Any]) -> LeaveOneOut:
        counts, starts = tally.counts, tally.starts
        alphas = [max(alpha, LEAST_ALPHA) for alpha in alphas]
        scorers = [replace(self, alpha=a).estimate(tally).array_scorer(len(counts)) for a in alphas]
        totals, n_levels = counts.sum(axis=0), np.diff(starts)
        sizes = np.add.reduceat(counts, starts[:-1], axis=1)

        def score(labelled: LabelledRows) -> Iterator[Floats]:
            scores = np.empty((len(alphas), labelled.rows.n_rows, len(counts)))
            units = units_of(labelled)

            def score_block(codes: Floats, span: slice) -> None:
                labels, unit = labelled.labels[span], units[span, None]
                levels = starts[:-1] + np.fmax(codes, 0).astype(np.int64)
                is_skipped = np.isnan(codes) | (less(totals[levels], unit) == 0)
                own, size = less(counts[labels[:, None], levels], unit), less(sizes[labels], unit)
                codes[is_skipped] = np.nan
                for table, score_all, alpha in zip(scores[:, span], scorers, alphas, strict=True):
                    fractions = np.where(is_skipped, 1, (own + alpha) / (size + alpha * n_levels))
                    table[:] = score_all(codes)
                    table[np.arange(len(labels)), labels] = np.log(fractions).sum(axis=1)

            map_dense(labelled, score_block)
            return iter(scores)

        return score

    def importance(self, tally: CategoryTally, likelihood: Any) -> Floats:
        n_levels, alpha = np.diff(tally.starts), pseudo_counts(self.alpha, 1, 0)
        sizes = np.add.reduceat(tally.counts, tally.starts[:-1], axis=1).repeat(n_levels, axis=1)
        added = alpha * n_levels.repeat(n_levels)
        return count_importance(tally.counts, sizes, alpha, added, tally.class_weights)

    def store(self, tally: CategoryTally, likelihood: CategoricalLikelihood) -> dict[str, Any]:
        return {"log_prob": likelihood.log_prob, "counts": tally.counts}

    def restore(
        self, fields: Fields, class_weights: Floats, width: int
    ) -> tuple[CategoryTally, CategoricalLikelihood]:
        """The columns must have just their `min_categories`."""
        k, starts = len(class_weights), level_starts(self.min_categories, len(class_weights))
        tally = CategoryTally(class_weights, fields.table("counts", (k, width), COUNTS), starts)
        log_prob = fields.table("log_prob", (width, k), "logarithms")
        return tally, CategoricalLikelihood(log_prob, starts)
