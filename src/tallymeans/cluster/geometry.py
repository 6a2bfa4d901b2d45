"""Where the two metrics and the two kinds of rows part ways."""

import math
from typing import Any

import numpy as np

from tallymeans._base.values import LEAST_SQUARABLE, NO_INFINITY, NO_NAN, TOO_SMALL, require
from tallymeans._engine.rows import Rows, SparseRows, cut
from tallymeans._kernels.arguments import Array, CentreStyle, Floats
from tallymeans._kernels.reading import cells
from tallymeans.cluster.codebook import Codebook
from tallymeans.cluster.dense import DenseCodebook, DensePartition
from tallymeans.cluster.partition import Partition, Points
from tallymeans.cluster.sparse import SparseCodebook, SparsePartition

RULES = (NO_NAN, NO_INFINITY)

#: Outside this range a squared norm has lost digits, or overflowed.
_SAFE_SQUARES = (1e-280, 1e280)


def blank_codebook(rows: Rows, n_centres: int) -> Codebook:
    """One whose centres are all at the origin."""
    if isinstance(rows, SparseRows):
        return SparseCodebook(n_centres, rows.n_columns)
    return DenseCodebook(np.zeros((n_centres, rows.n_columns)))


def codebook_for(rows: Rows, centres: Floats) -> Codebook:
    codebook = blank_codebook(rows, len(centres))
    codebook.move_to(centres)
    return codebook


def partition_for(points: Points, centres: Floats) -> Partition:
    kind = SparsePartition if isinstance(points.rows, SparseRows) else DensePartition
    if points.resolution:
        equate_rounded_copies(centres, points.resolution)
    partition = kind(points, centres)
    partition.settle()
    return partition


def equate_rounded_copies(centres: Floats, resolution: float) -> None:
    """Multiples of one row differ by rounding at unit length, yet make one cluster."""
    axis = np.cos(np.arange(centres.shape[1])) / math.sqrt(centres.shape[1])
    positions = np.einsum("ij,j->i", centres, axis)
    order = positions.argsort(kind="stable")
    for pair in np.flatnonzero(np.diff(positions[order]) ** 2 <= resolution):
        first, second = centres[order[pair]], centres[order[pair + 1]]
        if ((first - second) ** 2).sum() <= resolution:
            second[:] = first


def as_points(rows: Rows, weights: Floats | None, metric: str, single: bool) -> Points:
    """For the cosine, rows are read at unit length, and all-zero rows carry no weight."""
    if metric == "cosine":
        rows = rows.scaled(_inverse_norms(rows))
        if len(blank := blank_rows(rows)):
            weights = np.ones(rows.n_rows) if weights is None else weights.copy()
            weights[blank] = 0
    return Points(rows, weights, CentreStyle(unit=metric == "cosine", single=single))


def check_scale(rows: Rows, centres: Floats) -> None:
    """Refuse rows that are all too small to square. Any ordinary centre shows that they are not."""
    if any(np.abs(centre).max() >= LEAST_SQUARABLE for centre in centres):
        return
    largest = 0.0
    for span in cut(range(rows.n_rows), rows.holding(2**16)):
        largest = max(largest, np.abs(cells(rows.block(span)).values).max(initial=0))
        if largest >= LEAST_SQUARABLE:
            return
    if largest > 0:
        raise ValueError(f"{TOO_SMALL} The largest in X has size {largest:g}.")


def blank_rows(rows: Rows) -> Array:
    """The rows that have no direction. Their cosine with any centre counts as 0."""
    return np.empty(0, np.intp) if rows.factors is None else np.flatnonzero(rows.factors == 0)


def to_distances(squares: Floats, points: Points, span: slice) -> Floats:
    """In place, from these rows' squared distances to the metric's own."""
    if points.rows.factors is None:
        return np.sqrt(squares, out=squares)
    squares /= 2
    squares[points.rows.factors[span] == 0] = 1
    return np.minimum(squares, 2, out=squares)


def _inverse_norms(rows: Rows) -> Floats:
    squares = blank_codebook(rows, 1).own_distances(rows, np.zeros(rows.n_rows, np.int32))
    unsafe = np.flatnonzero(~((squares > _SAFE_SQUARES[0]) & (squares < _SAFE_SQUARES[1])))
    norms = np.sqrt(squares, out=squares)
    for part in cut(range(len(unsafe)), rows.holding(2**16)):
        norms[unsafe[part]] = _careful_norms(rows.take(unsafe[part]))
    require(bool(norms.max() < np.inf))
    return np.divide(1, norms, out=np.zeros_like(norms), where=norms >= np.finfo(float).tiny)


@np.errstate(all="ignore")
def _careful_norms(rows: Rows) -> Any:
    in_row, _, values = cells(rows.block(slice(None)))
    norms = np.zeros(rows.n_rows)
    np.hypot.at(norms, in_row[values != 0], values[values != 0])
    return norms
