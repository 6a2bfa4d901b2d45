"""Left-out scores of the models for counts. Each yields a table for each array of alphas."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from tallymeans._engine.blocks import LabelledRows
from tallymeans._kernels.arguments import Floats
from tallymeans.bayes.left_out.cells import OwnCells, less, map_cells, units_of
from tallymeans.bayes.score_tables import build_table


def shared_lengths(labelled: LabelledRows, counts: Floats) -> Floats:
    """Each row's count of the words that other rows have too."""
    totals, lengths = counts.sum(axis=0), np.empty(labelled.rows.n_rows)

    def measure(cells: OwnCells) -> None:
        is_shared = less(totals[cells.columns], cells.each(cells.row_units) * cells.values) > 0
        lengths[cells.span] = cells.sums(cells.values * is_shared)

    map_cells(labelled, measure)
    return lengths


def multinomial(
    labelled: LabelledRows,
    multiply: Callable[[Floats], Floats],
    counts: Floats,
    grid: Sequence[Floats],
) -> Iterator[Floats]:
    """`multiply` gives the product of the rows and a (columns, classes) table."""
    n_rows, by_column = labelled.rows.n_rows, np.ascontiguousarray(counts.T)
    totals, class_totals = counts.sum(axis=0), counts.sum(axis=1)
    lengths, shared = np.empty((2, n_rows))
    # By alpha and row: the own class's sum of logarithms; the skipped words' logarithms and alphas.
    own, skipped_logs, skipped_alphas = np.empty((3, len(grid), n_rows))

    def measure(cells: OwnCells) -> None:
        taken = cells.each(cells.row_units) * cells.values
        is_sole = less(totals[cells.columns], taken) == 0
        kept, left = cells.values * ~is_sole, less(cells.own(counts), taken)
        lengths[cells.span], shared[cells.span] = cells.sums(cells.values), cells.sums(kept)
        sole = cells.only(is_sole)
        for number, alphas in enumerate(grid):
            logs = np.log(left + _at(alphas, cells))
            own[number, cells.span] = cells.sums(np.multiply(logs, kept, out=logs))
            skipped_logs[number, cells.span] = sole.sums(sole.values * np.log(alphas[sole.columns]))
            skipped_alphas[number, cells.span] = sole.sums(alphas[sole.columns])

    map_cells(labelled, measure)
    own_class, taken = (np.arange(n_rows), labelled.labels), units_of(labelled) * lengths
    for number, alphas in enumerate(grid):
        scores = multiply(_logs(by_column, alphas)) - skipped_logs[number][:, None]
        scores[own_class] = own[number]
        smoothing = np.maximum(alphas.sum() - skipped_alphas[number], alphas.min())
        sizes = class_totals + smoothing[:, None]
        sizes[own_class] = less(class_totals[labelled.labels], taken) + smoothing
        yield scores - shared[:, None] * np.log(sizes)


def complement(
    labelled: LabelledRows, counts: Floats, grid: Sequence[Floats], norm: bool
) -> Iterator[Floats]:
    totals = counts.sum(axis=0)
    outside = np.ascontiguousarray((totals - counts).T)
    for alphas in grid:
        yield _complement_scores(labelled, totals, outside, alphas, norm)


def _complement_scores(
    labelled: LabelledRows, totals: Floats, outside: Floats, alphas: Floats, norm: bool
) -> Floats:
    d, k = outside.shape
    scores, sizes = np.empty((labelled.rows.n_rows, k)), outside.sum(axis=0)
    all_logs = np.log(outside + alphas[:, None]).sum(axis=0) if norm else None

    def score(cells: OwnCells) -> None:
        # The row is in the complement of every class but its own.
        share = cells.row_units[:, None] * (cells.row_labels[:, None] != np.arange(k))
        is_sole = less(totals[cells.columns], cells.each(cells.row_units) * cells.values) == 0
        before, added = outside[cells.columns], alphas[cells.columns]
        logs = np.log(less(before, cells.each(share) * cells.values[:, None]) + added[:, None])
        logs[is_sole] = 0
        smoothing = np.maximum(alphas.sum() - cells.sums(added * is_sole), alphas.min())
        left = np.maximum(sizes - share * cells.sums(cells.values)[:, None], 0)
        log_sizes = np.log(left + smoothing[:, None])
        found = cells.sums(cells.values * ~is_sole)[:, None] * log_sizes
        found -= cells.sums(logs * cells.values[:, None])
        if all_logs is not None:
            changes = cells.sums(logs - np.log(before + added[:, None]))
            weights = (d - cells.sums(is_sole))[:, None] * log_sizes - (all_logs + changes)
            found /= np.where(weights > 0, weights, 1)
        scores[cells.span] = found

    map_cells(labelled, score, breadth=k)
    return scores


def _logs(counts: Floats, alphas: Floats) -> Floats:
    def fill(columns: slice, piece: Floats) -> None:
        added = alphas[0] if alphas.strides == (0,) else alphas[columns, None]
        np.log(np.add(counts[columns], added, out=piece), out=piece)

    return build_table(fill, *counts.shape)


def _at(alphas: Floats, cells: OwnCells) -> Floats:
    """One alpha, broadcast, needs no look-up."""
    return alphas[0] if alphas.strides == (0,) else alphas[cells.columns]
