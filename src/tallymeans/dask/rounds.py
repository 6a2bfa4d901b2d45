"""Lloyd's step over Dask pieces: centres go out to the workers, and sums come back."""

import functools
import operator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tallymeans._base.matrices import as_rows
from tallymeans._base.moments import MomentTally
from tallymeans._base.values import Blaming
from tallymeans._base.weights import read_weights
from tallymeans._engine.blocks import LabelledRows
from tallymeans._engine.rows import DenseRows, SparseRows
from tallymeans._kernels.arguments import CentreStyle, Floats, Labels
from tallymeans.cluster.codebook import Codebook, styled
from tallymeans.cluster.dense import DenseCodebook, cluster_sums
from tallymeans.cluster.geometry import RULES, as_points, codebook_for
from tallymeans.cluster.partition import Partition, Points, Step, farthest_rows
from tallymeans.dask.pieces import Piece, in_a_tree, on_each


def points_of(piece: Piece, style: CentreStyle) -> Points:
    rows = as_rows(piece.X, "KMeans")
    weights = read_weights(piece.weights, rows.n_rows, may_be_zero=True)
    with Blaming(rows, RULES):
        return as_points(rows, weights, "cosine" if style.unit else "euclidean", style.single)


def assigned(points: Points, centres: Floats) -> tuple[Codebook, Labels]:
    codebook, labels = codebook_for(points.rows, centres), np.zeros(points.rows.n_rows, np.int32)
    with Blaming(points.rows, RULES):
        codebook.assign(points.rows, labels)
    return codebook, labels


class DaskPartition(Partition):
    """It holds no labels: every round works them out afresh, so a lost worker loses nothing."""

    def __init__(self, pieces: list[Any], style: CentreStyle, centres: Floats) -> None:
        super().__init__(Points(DenseRows(centres[:0]), None, style), DenseCodebook(centres))
        self._pieces = pieces

    def _assign(self) -> Floats:
        tallies = on_each(_tally, self._pieces, self.points.style, self.codebook.centres)
        self._sums: MomentTally = in_a_tree(_add_up, tallies).compute()
        return self.weights

    @property
    def weights(self) -> Floats:
        return self._sums.class_weights

    def errors(self) -> Floats:
        """Each cluster's squared error about the codebook's centre."""
        sums = self._sums
        gaps = sums.gaps_from(self.codebook.centres)
        return sums.scatter.sum(axis=1) + sums.class_weights * (gaps**2).sum(axis=1)

    def _recentre(self) -> Step:
        old, style = self.codebook.centres, self.points.style
        means = self._sums.anchor + self._sums.offset
        # Unit rows can cancel, and leave no direction.
        new = np.where(
            means.any(axis=1, keepdims=True) | (not style.unit), styled(means, style), old
        )
        self.codebook.move_to(new)
        return Step.of(self._sums.class_weights, ((new - old) ** 2).sum(axis=1), self.errors())

    def _refills(self, count: int) -> Floats:
        found = on_each(_farthest, self._pieces, self.points.style, self.codebook.centres, count)
        return in_a_tree(_farthest_of_all, found).compute().rows


@np.errstate(all="ignore")
def _tally(piece: Piece, style: CentreStyle, centres: Floats) -> MomentTally:
    points = points_of(piece, style)
    labels = assigned(points, centres)[1]
    labelled = LabelledRows(points.rows, labels, len(centres), points.weights)
    if isinstance(points.rows, SparseRows):
        tally = MomentTally.of(labelled)
        # No cell is missing, so one weight a cluster will do.
        return replace(tally, weight=tally.class_weights[:, None])
    anchors, offsets, ledger = cluster_sums(labelled)
    weight = ledger[:, :1]
    offset, scatter = offsets / np.where(weight > 0, weight, 1), np.zeros_like(offsets)
    # Only a cluster's whole scatter is ever used.
    scatter[:, 0] = np.maximum(ledger[:, 1] - np.einsum("ij,ij->i", offset, offsets), 0)
    return MomentTally(ledger[:, 0], weight, np.nan_to_num(anchors), offset, scatter)


@np.errstate(all="ignore")
def _add_up(tallies: list[MomentTally]) -> MomentTally:
    return functools.reduce(operator.add, tallies)


class _Candidates(NamedTuple):
    rows: Floats
    squares: Floats
    n_wanted: int


def _farthest(piece: Piece, style: CentreStyle, centres: Floats, count: int) -> _Candidates:
    points = points_of(piece, style)
    codebook, labels = assigned(points, centres)
    squares = codebook.own_distances(points.rows, labels)
    chosen = farthest_rows(squares, points, count)
    return _Candidates(points.rows.take(chosen).to_array(), squares[chosen], count)


def _farthest_of_all(found: list[_Candidates]) -> _Candidates:
    rows, squares = (
        np.concatenate([f.rows for f in found]),
        np.concatenate([f.squares for f in found]),
    )
    chosen = farthest_rows(squares, Points(DenseRows(rows), None, CentreStyle()), found[0].n_wanted)
    return _Candidates(rows[chosen], squares[chosen], found[0].n_wanted)
