"""The complement family (Rennie et al., 2003): a row goes to the class least like its rest."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tallymeans._data.tallies.counts import CountTally
from tallymeans._kernels.arrays import Floats
from tallymeans._kernels.shared.bayes import less
from tallymeans.bayes.families.family import LeaveOneOut, pseudo_counts, total_of
from tallymeans.bayes.families.leave_one_out import (
    OwnCells,
    add_by_cells,
    column_logs,
    side_by_side,
)
from tallymeans.bayes.families.multinomial import (
    MultinomialFamily,
    MultinomialLikelihood,
)
from tallymeans.bayes.families.tables import build_table


@dataclass(frozen=True)
class ComplementFamily(MultinomialFamily):
    norm: bool = False

    @property
    def is_local(self) -> bool:
        return not self.norm

    def _shared_out(self, tally: CountTally) -> Floats:
        return tally.counts.sum(axis=0) - tally.counts

    def estimate_columns(
        self, tally: CountTally, columns: Any, margins: Floats | None, n_columns: int
    ) -> MultinomialLikelihood:
        weights = super().estimate_columns(tally, columns, margins, n_columns).log_prob
        np.negative(weights, out=weights)
        if self.norm:
            _scale_to_one(weights)
        return MultinomialLikelihood(weights)

    def bytes_per_alpha(self, tally: CountTally) -> int:
        return 0

    def leave_one_out(self, tally: CountTally, alphas: Sequence[Any]) -> LeaveOneOut:
        counts = tally.counts
        totals = counts.sum(axis=0)
        outside = build_table(
            lambda columns, piece: np.subtract(
                totals[columns, None], counts[:, columns].T, out=piece
            ),
            *counts.shape[::-1],
        )
        grid = [pseudo_counts(alpha, len(totals)) for alpha in alphas]
        return _leave_one_out(totals, outside, grid, self.norm)


def _scale_to_one(weights: Floats) -> None:
    totals = weights.sum(axis=0)
    for label in np.flatnonzero((totals == 0) | np.isinf(totals)):
        # Take the limit of a little smoothing: the largest weights share everything.
        weights[:, label] = weights[:, label] == weights[:, label].max()
        totals[label] = weights[:, label].sum()
    weights /= totals


def _leave_one_out(
    totals: Floats, outside: Floats, grid: Sequence[Floats], norm: bool
) -> LeaveOneOut:
    """Arrays here are by alpha, row and class."""
    (d, k), sizes, added = outside.shape, outside.sum(axis=0), side_by_side(grid)
    all_logs = column_logs(outside, added, d, 0)[:, None] if norm else None
    all_alphas, least_alphas = np.array([total_of(alphas) for alphas in grid]), added.min(axis=0)

    def score_cells(cells: OwnCells) -> Floats:
        taken = cells.each(cells.row_units) * cells.values
        is_shared = less(totals[cells.columns], taken) > 0
        kept, sole = cells.values * is_shared, cells.only(~is_shared)
        skipped_alphas = sole.sums(added[sole.columns % len(added)])
        smoothing = np.maximum(all_alphas - skipped_alphas, least_alphas).T[:, :, None]
        # The row is in the complement of every class but its own.
        is_other = cells.row_labels[:, None] != np.arange(k)
        log_sizes = np.log(np.maximum(sizes - is_other * cells.sums(taken)[:, None], 0) + smoothing)
        cells.add_logs(logs := np.zeros(log_sizes.shape), kept, outside, taken, added, own=False)
        scores = cells.sums(kept)[:, None] * log_sizes - logs
        if all_logs is not None:
            after, before = np.zeros((2, *logs.shape))
            cells.add_logs(after, is_shared, outside, taken, added, own=False)
            cells.add_logs(before, np.ones(len(kept)), outside, 0 * taken, added, own=False)
            weights = (d - np.diff(sole.starts))[:, None] * log_sizes - (all_logs + after - before)
            scores /= np.where(weights > 0, weights, 1)
        return scores

    return lambda labelled: add_by_cells(
        labelled, score_cells, np.zeros((len(grid), labelled.rows.n_rows, k))
    )
