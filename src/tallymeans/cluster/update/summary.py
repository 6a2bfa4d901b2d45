"""A bounded summary of a stream, from which its centres are found again when it changes.

The summary is up to 4 k weighted pieces, each in one cluster. A batch that is like the past only
moves the centres, and each cluster's pieces follow. One that is not is cut into pieces of its own,
and all the pieces are clustered again. That is a bounded job, however long the stream has been.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import RandomState
from scipy import sparse

from tallymeans._data.fields import Fields
from tallymeans._engine.rows import Rows
from tallymeans._kernels.arrays import Array, Floats, Labels
from tallymeans._kernels.shared.refine import Pieces
from tallymeans.cluster.assign import codebook_for
from tallymeans.cluster.assign.codebook import sq_norms
from tallymeans.cluster.assign.in_memory import assigner_for
from tallymeans.cluster.lloyd import Lloyd
from tallymeans.cluster.method import Method, find_centres
from tallymeans.cluster.metric import Metric, Points
from tallymeans.cluster.refine.exact import neighbours
from tallymeans.cluster.refine.split import NO_WEIGHT
from tallymeans.cluster.refine.ward import distinct_pairs, merge_pieces, priced_edges
from tallymeans.cluster.samples import counted_rows, n_counted
from tallymeans.cluster.trainer import train
from tallymeans.cluster.update.online import OnlineState
from tallymeans.cluster.update.sums import Step

_OLD_PIECES = 3  # for each cluster; and there is one more that is young
#: Young pieces merge only with one another until they have this share of the weight. So a cluster
#: that arrives a few rows at a time can gather enough of them to stand beside the old ones.
_YOUNG_SHARE = 0.25
_MOST_CELLS = 2**23  # a larger summary is not kept: the centres then stand for it
_LEAST_SURPRISE = 0.05  # of a batch's error
_CUT_STEPS, _STEPS = 3, 30  # of Lloyd's: among a batch's rows, and among the pieces


class Summary(NamedTuple):
    """As it was after the last reclustering. The old pieces come first."""

    means: Floats
    weights: Floats
    owners: Labels
    n_old: int

    @staticmethod
    def blank(n_columns: int) -> Summary:
        return Summary(np.zeros((0, n_columns)), np.zeros(0), np.zeros(0, np.int32), 0)

    @staticmethod
    def restored(fields: Fields, k: int, n_columns: int) -> Summary:
        n = np.size(fields.raw("weights"))
        return Summary(
            fields.table("means", (n, n_columns), "finite"),
            fields.table("weights", (n,), "finite and above 0"),
            fields.positions("owners", n, k, "i"),
            fields.whole("n_old"),
        )


def is_surprising(state: OnlineState, batch: Points, step: Step) -> bool:
    """Whether a batch lay farther from the centres than chance explains, or pulled them farther."""
    past, weight, n_rows = state.weights.sum(), step.weights.sum(), n_counted(batch)
    if not (past and weight and len(state.weights) > 1):
        return False
    # Squared distances vary by about the root of 2 / dimensions, of which real data has few.
    noise = 3 * math.sqrt(2 / min(16, batch.rows.n_columns))
    typical, row_weight = state.errors.sum() / past, weight / n_rows
    # Centres serve new rows worse than the ones that they were fitted to.
    expected = typical * (weight + 2 * len(state.weights) * row_weight * weight / past)
    if step.error > expected * (1 + _LEAST_SURPRISE + noise / math.sqrt(n_rows)):
        return True
    # What moving each centre to the mean of its new rows would gain is one row's error, by chance.
    hit = step.weights > 0
    totals = state.weights[hit] + step.weights[hit]
    pull = (totals**2 / step.weights[hit] * step.sq_shifts[hit]).sum()
    chance = typical * row_weight * (totals / np.maximum(state.weights[hit], row_weight)).sum()
    return bool(
        pull > chance * (1.5 + noise / math.sqrt(len(totals))) + _LEAST_SURPRISE * step.error
    )


def recluster(
    summary: Summary, centres: Floats, state: OnlineState, batch: Points, random: RandomState
) -> tuple[Summary, Floats, OnlineState]:
    """Learn a batch that the centres and their state have not seen."""
    k, metric = len(centres), type(batch.metric)(float32=False)
    sizes = np.maximum(state.weights, state.weights.max() * NO_WEIGHT)
    if (_OLD_PIECES + 1) * centres.size > _MOST_CELLS:
        arrived, error = _cut(batch._replace(metric=metric), math.ceil(k / 2), random)
        (means, sizes), added = _merged(Pieces(centres, sizes), arrived, k, batch.rows)
        errors = sizes * (state.errors.sum() + error + added) / sizes.sum()
        return summary, metric.centres(means), OnlineState(sizes, errors, 0)
    old, young, scatter = _caught_up(summary, Pieces(centres, sizes), state.errors.sum(), metric)
    arrived, error = _cut(batch._replace(metric=metric), k, random)
    # Merging the centres with the new pieces places all the late clusters at once.
    start = _merged(Pieces(centres, sizes), arrived, k, batch.rows)[0].means
    young, added = _merged(young, arrived, k, batch.rows)
    scatter += error + added
    n_staying = len(young.weights) * (young.weights.sum() <= _YOUNG_SHARE * old.weights.sum())
    old, added = _merged(old, _some(young, slice(n_staying, None)), _OLD_PIECES * k, batch.rows)
    young, scatter = _some(young, slice(n_staying)), scatter + added
    means, weights = _joined(old, young)
    points = metric.points(codebook_for(batch.rows, means).as_rows(np.arange(len(means))), weights)
    best = train(assigner_for(points), [metric.centres(start)], Lloyd(_STEPS), "auto", random)
    owners, total = best.assignment.labels, float(weights.sum())
    sizes = np.bincount(owners, weights, k).astype(np.float64)
    summary = Summary(means, weights, owners, len(old.weights))
    return summary, best.centres, OnlineState(sizes, sizes * (scatter + best.error) / total, 0)


def _caught_up(
    summary: Summary, clusters: Pieces, error: float, metric: Metric
) -> tuple[Pieces, Pieces, float]:
    """The old and the young pieces, moved as their clusters have been since.

    What a cluster has gained becomes one more old piece. Also returns the part of the error that
    lies within the pieces.
    """
    means, weights, owners, n_old = summary
    k, n = len(clusters.weights), len(owners)
    then = np.bincount(owners, weights, k)
    shares = sparse.csr_array((weights / then[owners], (owners, np.arange(n))), (k, n))
    offsets = means - np.nan_to_num(metric.centres(shares @ means))[owners]
    # A centre that was moved for being idle has lost weight.
    weights = weights * np.minimum(1, clusters.weights[owners] / then[owners])
    pieces = Pieces(clusters.means[owners] + offsets, weights)
    gained = Pieces(clusters.means, clusters.weights - then)
    old = _joined(_some(pieces, slice(n_old)), _some(gained, gained.weights > 1e-9 * then))
    scatter = max(0.0, error - float((sq_norms(offsets) * weights).sum()))
    return old, _some(pieces, slice(n_old, None)), scatter


def _cut(batch: Points, k: int, random: RandomState) -> tuple[Pieces, float]:
    """A batch as at most 2 k pieces, and the error within them."""
    if len(counted := counted_rows(batch)) <= 2 * k:
        weights = np.ones(len(counted)) if batch.weights is None else batch.weights[counted]
        return Pieces(batch.rows.take(counted).to_array(), weights), 0.0
    found = find_centres(batch, Method(k, lloyd=Lloyd(_CUT_STEPS)), random)
    weights = np.bincount(found.assignment.labels, batch.weights, k).astype(np.float64)
    return _some(Pieces(found.centres, weights), weights > 0), found.error


def _some(pieces: Pieces, chosen: Array | slice) -> Pieces:
    return Pieces(pieces.means[chosen], pieces.weights[chosen])


def _joined(one: Pieces, other: Pieces) -> Pieces:
    means = np.empty((len(one.means) + len(other.means), one.means.shape[1]))
    np.concatenate([one.means, other.means], out=means)
    return Pieces(means, np.concatenate([one.weights, other.weights]))


def _merged(one: Pieces, other: Pieces, most: int, rows: Rows) -> tuple[Pieces, float]:
    """Merge down to `most` pieces, and give the error added. The first pieces keep their places."""
    pieces, error = _joined(one, other), 0.0
    while (n := len(pieces.weights)) > most:
        # Only so many merges at a time, since the pieces' neighbours change with them.
        n_left = max(most, n - n // 3)
        edges = priced_edges(pieces, *distinct_pairs(neighbours(rows, pieces.means)))
        roots, added = merge_pieces(pieces, edges, n - n_left)
        survivors = np.unique(roots)
        kept = np.arange(len(survivors))
        kept[roots[kept] != kept] = survivors[survivors >= len(kept)]
        pieces, error = _some(pieces, kept), error + added
    return pieces, error
