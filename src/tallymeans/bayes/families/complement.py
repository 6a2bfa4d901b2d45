"""The complement family (Rennie et al., 2003): a row goes to the class least like its rest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tallymeans._data.tallies.counts import CountTally
from tallymeans._engine.lanes import LabelledRows
from tallymeans._kernels.arrays import Floats
from tallymeans.bayes.families.family import LeaveOneOut, pseudo_counts
from tallymeans.bayes.families.leave_one_out import OwnCells, less, map_cells
from tallymeans.bayes.families.multinomial import (
    MultinomialFamily,
    MultinomialLikelihood,
    log_shares,
    smoothed_logs,
)
from tallymeans.bayes.families.tables import build_table


@dataclass(frozen=True)
class ComplementFamily(MultinomialFamily):
    norm: bool = False

    def estimate(self, tally: CountTally) -> MultinomialLikelihood:
        counts = tally.counts
        weights = log_shares(
            counts.sum(axis=0) - counts, pseudo_counts(self.alpha, counts.shape[1], 0)
        )
        np.negative(weights, out=weights)
        if self.norm:
            _scale_to_one(weights)
        return MultinomialLikelihood(weights)

    def leave_one_out(self, tally: CountTally, alphas: Sequence[Any]) -> LeaveOneOut:
        counts = tally.counts
        totals = counts.sum(axis=0)
        outside = build_table(
            lambda columns, piece: np.subtract(
                totals[columns, None], counts[:, columns].T, out=piece
            ),
            *counts.shape[::-1],
        )
        scorers = [
            _scorer(totals, outside, pseudo_counts(a, len(totals)), self.norm) for a in alphas
        ]
        return lambda labelled: (score(labelled) for score in scorers)


def _scale_to_one(weights: Floats) -> None:
    totals = weights.sum(axis=0)
    for label in np.flatnonzero((totals == 0) | np.isinf(totals)):
        # Take the limit of a little smoothing: the largest weights share everything.
        weights[:, label] = weights[:, label] == weights[:, label].max()
        totals[label] = weights[:, label].sum()
    weights /= totals


def _scorer(
    totals: Floats, outside: Floats, alphas: Floats, norm: bool
) -> Callable[[LabelledRows], Floats]:
    (d, k), sizes = outside.shape, outside.sum(axis=0)
    all_logs = smoothed_logs(outside.T, [alphas])[0].sum(axis=0) if norm else None
    all_alphas, least_alpha = alphas.sum(), alphas.min()

    def score_cells(cells: OwnCells) -> Floats:
        # The row is in the complement of every class but its own.
        share = cells.row_units[:, None] * (cells.row_labels[:, None] != np.arange(k))
        is_sole = less(totals[cells.columns], cells.each(cells.row_units) * cells.values) == 0
        before, added = outside[cells.columns], alphas[cells.columns]
        logs = np.log(less(before, cells.each(share) * cells.values[:, None]) + added[:, None])
        logs[is_sole] = 0
        smoothing = np.maximum(all_alphas - cells.sums(added * is_sole), least_alpha)
        left = np.maximum(sizes - share * cells.sums(cells.values)[:, None], 0)
        log_sizes = np.log(left + smoothing[:, None])
        found = cells.sums(cells.values * ~is_sole)[:, None] * log_sizes
        found -= cells.sums(logs * cells.values[:, None])
        if all_logs is not None:
            changes = cells.sums(logs - np.log(before + added[:, None]))
            weights = (d - cells.sums(is_sole))[:, None] * log_sizes - (all_logs + changes)
            found /= np.where(weights > 0, weights, 1)
        return found

    def score(labelled: LabelledRows) -> Floats:
        scores = np.empty((labelled.rows.n_rows, k))
        map_cells(labelled, lambda cells: np.copyto(scores[cells.span], score_cells(cells)), k)
        return scores

    return score
