"""The multinomial family: each class spreads its counts over the columns."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tallymeans._data.fields import COUNTS, Fields
from tallymeans._data.tallies.counts import CountTally
from tallymeans._data.values import NO_INFINITY, NO_NAN, NO_NEGATIVES, require
from tallymeans._engine.config import kernels
from tallymeans._engine.lanes import LabelledRows
from tallymeans._engine.steps import as_contiguous
from tallymeans._kernels.arrays import Array, Floats
from tallymeans._kernels.shared.bayes import Screen, less, times
from tallymeans.bayes.families.family import (
    Family,
    LeaveOneOut,
    count_importance,
    pseudo_counts,
    total_of,
)
from tallymeans.bayes.families.leave_one_out import OwnCells, map_cells, units_of
from tallymeans.bayes.families.likelihood import Likelihood, Scorer
from tallymeans.bayes.families.screening import screen_for
from tallymeans.bayes.families.tables import build_table


@dataclass
class MultinomialLikelihood(Likelihood):
    log_prob: Floats
    zeros_speak = False

    def terms(self, values: Floats, columns: Array, classes: Array, dtype: Any) -> Floats:
        return times(values, self.log_prob[columns, classes])

    def scorer(self, log_prior: Floats, sparse: bool) -> Scorer:
        score: Any = kernels.score_cells.counts if sparse else kernels.score.counts
        log_prob = as_contiguous(self.log_prob)
        return lambda block, out: score(block, log_prob, log_prior, out)

    def screen(self, log_prior: Floats, dtype: Any) -> Screen | None:
        return screen_for(self.log_prob, log_prior)


def log_shares(counts: Floats, alphas: Floats, totals: Floats, n_columns: int) -> Floats:
    """The (columns, classes) table of each smoothed count's share in its class's total."""
    require(bool(np.isfinite(totals).all()))
    log_totals = np.log(totals)[:, None]

    def fill(columns: slice, piece: Floats) -> None:
        smoothed = counts[:, columns] + alphas[columns]
        np.log(smoothed, out=smoothed)
        smoothed -= log_totals
        piece[:] = smoothed.T

    table = build_table(fill, *counts.shape[::-1])
    # With no counts and no smoothing, take the limit of a little smoothing.
    table[:, totals == 0] = -np.log(n_columns)
    return table


@dataclass(frozen=True)
class MultinomialFamily(Family[CountTally]):
    alpha: Any = 1.0
    rules = (NO_NAN, NO_INFINITY, NO_NEGATIVES)

    def tally(self, labelled: LabelledRows) -> CountTally:
        return CountTally.of(labelled)

    def estimate(self, tally: CountTally) -> MultinomialLikelihood:
        return self.estimate_columns(tally, slice(None), None, tally.counts.shape[1])

    @property
    def is_local(self) -> bool:
        return True

    def margins(self, tally: CountTally) -> Floats:
        return self._shared_out(tally).sum(axis=1)

    def estimate_columns(
        self, tally: CountTally, columns: Any, margins: Floats | None, n_columns: int
    ) -> MultinomialLikelihood:
        counts, alphas = self._shared_out(tally), pseudo_counts(self.alpha, n_columns, 0)
        totals = (counts.sum(axis=1) if margins is None else margins) + total_of(alphas)
        return MultinomialLikelihood(log_shares(counts, alphas[columns], totals, n_columns))

    def _shared_out(self, tally: CountTally) -> Floats:
        """The counts whose shares the table holds."""
        return tally.counts

    def leave_one_out(self, tally: CountTally, alphas: Sequence[Any]) -> LeaveOneOut:
        return _leave_one_out(
            tally.counts, [pseudo_counts(a, tally.counts.shape[1]) for a in alphas]
        )

    def shared_lengths(self, tally: CountTally) -> Callable[[LabelledRows], Floats]:
        """Measures each row's count of the words that other rows have too."""
        totals = tally.counts.sum(axis=0)

        def lengths_of(labelled: LabelledRows) -> Floats:
            lengths = np.empty(labelled.rows.n_rows)

            def measure(cells: OwnCells) -> None:
                is_shared = (
                    less(totals[cells.columns], cells.each(cells.row_units) * cells.values) > 0
                )
                lengths[cells.span] = cells.sums(cells.values * is_shared)

            map_cells(labelled, measure)
            return lengths

        return lengths_of

    def importance(self, tally: CountTally, likelihood: Any) -> Floats:
        counts = tally.counts
        sizes, alphas = (
            counts.sum(axis=1, keepdims=True),
            pseudo_counts(self.alpha, counts.shape[1], 0),
        )
        return count_importance(counts, sizes, alphas, alphas.sum(), tally.class_weights)

    def store(self, tally: CountTally, likelihood: MultinomialLikelihood) -> dict[str, Any]:
        return {"log_prob": likelihood.log_prob, "counts": tally.counts}

    def restore(
        self, fields: Fields, class_weights: Floats, width: int
    ) -> tuple[CountTally, MultinomialLikelihood]:
        k = len(class_weights)
        tally = CountTally(class_weights, fields.table("counts", (k, width), COUNTS))
        return tally, MultinomialLikelihood(fields.table("log_prob", (width, k), "logarithms"))


def _leave_one_out(counts: Floats, grid: Sequence[Floats]) -> LeaveOneOut:
    totals, class_totals = counts.sum(axis=0), counts.sum(axis=1)
    products = list(map(MultinomialLikelihood, smoothed_logs(counts, grid)))
    all_alphas, least_alphas = [a.sum() for a in grid], [a.min() for a in grid]

    def score(labelled: LabelledRows) -> Iterator[Floats]:
        n_rows = labelled.rows.n_rows
        lengths, shared = np.empty((2, n_rows))
        # By alpha and row: the own class's sum of logarithms; the skipped words' logs and alphas.
        own, skipped_logs, skipped_alphas = np.empty((3, len(grid), n_rows))

        def measure(cells: OwnCells) -> None:
            span, taken = cells.span, cells.each(cells.row_units) * cells.values
            is_sole = less(totals[cells.columns], taken) == 0
            kept, left = cells.values * ~is_sole, less(cells.own(counts), taken)
            lengths[span], shared[span] = cells.sums(cells.values), cells.sums(kept)
            sole = cells.only(is_sole)
            for number, alphas in enumerate(grid):
                logs = np.log(left + _at(alphas, cells))
                own[number, span] = cells.sums(np.multiply(logs, kept, out=logs))
                skipped_logs[number, span] = sole.sums(sole.values * np.log(alphas[sole.columns]))
                skipped_alphas[number, span] = sole.sums(alphas[sole.columns])

        map_cells(labelled, measure)
        own_class, taken = (np.arange(n_rows), labelled.labels), units_of(labelled) * lengths
        for number, product in enumerate(products):
            scores = product.scores(labelled.rows, len(counts)) - skipped_logs[number][:, None]
            scores[own_class] = own[number]
            added = np.maximum(all_alphas[number] - skipped_alphas[number], least_alphas[number])
            sizes = class_totals + added[:, None]
            sizes[own_class] = less(class_totals[labelled.labels], taken) + added
            yield scores - shared[:, None] * np.log(sizes)

    return score


def smoothed_logs(counts: Floats, grid: Sequence[Floats]) -> list[Floats]:
    """For each of the smoothings, the (columns, classes) table of the counts' logarithms."""
    others = [np.empty(counts.shape[::-1]) for _ in grid[1:]]

    def fill(columns: slice, first: Floats) -> None:
        # Transposing is the dearer part, so it is done once for all.
        by_column = counts[:, columns].T.copy()
        for piece, alphas in zip([first, *(table[columns] for table in others)], grid, strict=True):
            added = alphas[0] if alphas.strides == (0,) else alphas[columns, None]
            np.log(np.add(by_column, added, out=piece), out=piece)

    return [build_table(fill, *counts.shape[::-1]), *others]


def _at(alphas: Floats, cells: OwnCells) -> Floats:
    """One alpha, broadcast, needs no look-up."""
    return alphas[0] if alphas.strides == (0,) else alphas[cells.columns]
