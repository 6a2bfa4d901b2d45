"""The cells of a block of counted texts: putting them in columns, adding them up, weighing them."""

import numpy as np

from tallymeans._kernels.arrays import Array, Floats, Labels
from tallymeans._kernels.shared.text import TermCounts


def renumber(rows: TermCounts, columns: Labels) -> TermCounts:
    """Give each term its column, drop those whose column is -1, and sort each row."""
    n_rows, placed = len(rows.starts) - 1, columns[rows.terms]
    in_row = np.repeat(np.arange(n_rows), np.diff(rows.starts))
    order = np.lexsort((placed, in_row))
    order = order[placed[order] >= 0]
    starts = np.searchsorted(in_row[order], np.arange(n_rows + 1))
    return TermCounts(starts, placed[order], rows.counts[order])


def term_totals(rows: TermCounts, n_terms: int) -> Array:
    """For each term, how many texts have it, and how often it occurs."""
    totals = [np.bincount(rows.terms, weights, n_terms) for weights in (None, rows.counts)]
    return np.stack(totals, axis=1).astype(np.int64)


def weigh(rows: TermCounts, is_sublinear: bool, idf: Floats | None, norm: int, out: Array) -> None:
    """Counts or 1 + their logarithms, times idf, over the row's l1 or l2 norm. 0 is no norm."""
    values = 1 + np.log(rows.counts) if is_sublinear else rows.counts
    values = values * (1.0 if idf is None else idf[rows.terms])
    if norm:
        in_row = np.repeat(np.arange(len(rows.starts) - 1), np.diff(rows.starts))
        lengths = np.bincount(in_row, abs(values) ** norm) ** (1 / norm)
        values /= np.where(lengths, lengths, 1)[in_row]
    out[:] = values
