"""Left-out scores of the models for counts."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from tallymeans._engine.blocks import LabelledRows
from tallymeans._kernels.arguments import Floats
from tallymeans.bayes.left_out.cells import OwnCells, less, map_cells, units_of
from tallymeans.bayes.likelihood import LeftOutScorer, Likelihood
from tallymeans.bayes.score_tables import build_table


def shared_lengths(counts: Floats) -> Callable[[LabelledRows], Floats]:
    """Measures each row's count of the words that other rows have too."""
    totals = counts.sum(axis=0)

    def lengths_of(labelled: LabelledRows) -> Floats:
        lengths = np.empty(labelled.rows.n_rows)

        def measure(cells: OwnCells) -> None:
            is_shared = less(totals[cells.columns], cells.each(cells.row_units) * cells.values) > 0
            lengths[cells.span] = cells.sums(cells.values * is_shared)

        map_cells(labelled, measure)
        return lengths

    return lengths_of


def multinomial(
    linear: Callable[[Floats], Likelihood], counts: Floats, grid: Sequence[Floats]
) -> LeftOutScorer:
    """`linear` makes the likelihood that multiplies rows by a (columns, classes) table."""
    totals, class_totals = counts.sum(axis=0), counts.sum(axis=1)
    products = [linear(_logs(counts, alphas)) for alphas in grid]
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


def complement(counts: Floats, grid: Sequence[Floats], norm: bool) -> LeftOutScorer:
    totals = counts.sum(axis=0)
    outside = build_table(
        lambda columns, piece: np.subtract(totals[columns, None], counts[:, columns].T, out=piece),
        *counts.shape[::-1],
    )
    scorers = [_complement_scorer(totals, outside, alphas, norm) for alphas in grid]
    return lambda labelled: (score(labelled) for score in scorers)


def _complement_scorer(
    totals: Floats, outside: Floats, alphas: Floats, norm: bool
) -> Callable[[LabelledRows], Floats]:
    (d, k), sizes = outside.shape, outside.sum(axis=0)
    all_logs = _logs(outside.T, alphas).sum(axis=0) if norm else None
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


def _logs(counts: Floats, alphas: Floats) -> Floats:
    """The (columns, classes) table of the smoothed counts' logarithms."""

    def fill(columns: slice, piece: Floats) -> None:
        added = alphas[0] if alphas.strides == (0,) else alphas[columns, None]
        np.log(np.add(counts[:, columns].T, added, out=piece), out=piece)

    return build_table(fill, *counts.shape[::-1])


def _at(alphas: Floats, cells: OwnCells) -> Floats:
    """One alpha, broadcast, needs no look-up."""
    return alphas[0] if alphas.strides == (0,) else alphas[cells.columns]
