"""Cutting clusters in two across their main axes, judged from a sample of each."""

import numpy as np
from scipy import sparse

from tallymeans._kernels.arrays import Floats, Labels, Positions
from tallymeans._kernels.shared.blocks import Block, Dense, cells, dense_values
from tallymeans._kernels.shared.refine import N_CUTS, POWER_STEPS


def tally_members(
    labels: Labels, sq_distances: Floats, weights: Floats | None, tallies: Floats
) -> None:
    """Add each cluster's number of rows that have weight, their weight, and their error."""
    weights = np.ones(len(labels)) if weights is None else weights
    for tally, values in zip(
        tallies, (np.sign(weights), weights, weights * sq_distances), strict=True
    ):
        tally += np.bincount(labels, values, len(tally))


def sample_members(
    labels: Labels,
    sq_distances: Floats,
    weights: Floats | None,
    rates: Floats,
    phases: Floats,
    starts: Positions,
    members: Positions,
    stands_for: Floats,
) -> None:
    """Draw a row whenever its cluster's running total of chances passes a whole number.

    A row's chance is its weight times ``rates[0] + rates[1] * squared distance``, up to 1. A drawn
    row stands for its weight over its chance. Room that is left over is not written.
    """
    weights = np.ones(len(labels)) if weights is None else weights
    counted = np.flatnonzero(weights)
    by_cluster = counted[np.argsort(labels[counted], kind="stable")]
    ends = np.bincount(labels[counted], minlength=len(phases)).cumsum()
    for cluster, rows in enumerate(np.split(by_cluster, ends[:-1])):
        by_weight, by_error = rates[:, cluster]
        chances = np.minimum(weights[rows] * (by_weight + by_error * sq_distances[rows]), 1)
        is_drawn = np.diff(np.floor(phases[cluster] + chances.cumsum()), prepend=0) > 0
        drawn = np.flatnonzero(is_drawn)[: starts[cluster + 1] - starts[cluster]]
        room = slice(starts[cluster], starts[cluster] + len(drawn))
        members[room], stands_for[room] = rows[drawn], weights[rows[drawn]] / chances[drawn]


@np.errstate(all="ignore")
def split_clusters(
    source: Block,
    weights: Floats,
    signs: Floats,
    starts: Positions,
    means: Floats,
    halves: Floats,
    shares: Floats,
) -> None:
    """Each cluster's rows lie between two starts. `signs` mix them into a first guess at its axis.

    Writes the places of its halves along that axis, and their shares of its weight.
    """
    if isinstance(source, Dense):
        table = dense_values(source)
    else:
        in_row, in_column, values = cells(source)
        table = sparse.csr_array((values, (in_row, in_column)), (len(weights), means.shape[1]))
    for cluster, mean in enumerate(means):
        own = starts[cluster] + np.flatnonzero(weights[starts[cluster] : starts[cluster + 1]])
        rows, rest = (
            (table[own] - mean, 0 * mean) if isinstance(source, Dense) else (table[own], mean)
        )
        along = signs[own]
        for _ in range(POWER_STEPS):
            axis = rows.T @ (weights[own] * along) - rest * (weights[own] @ along)
            axis /= abs(axis).max()
            axis = np.nan_to_num(axis / np.linalg.norm(axis))
            along = rows @ axis - rest @ axis
        shares[cluster], places = _best_cut(along, weights[own])
        halves[cluster] = mean + places[:, None] * axis


def _best_cut(along: Floats, weights: Floats) -> tuple[Floats, Floats]:
    shares, places, most = np.full(2, 0.5), np.zeros(2), 0.0
    if not (len(along) and 0 < (extent := np.ptp(along)) < np.inf):
        return shares, places
    positions, weights = (along - along.min()) / extent, weights / weights.sum()
    for cut in range(1, N_CUTS):
        sides = positions * N_CUTS >= cut
        left, right = np.bincount(sides, weights)
        diff = np.diff(np.bincount(sides, weights * positions) / (left, right))[0]
        if (gain := left * right * diff**2) > most * (1 + 1e-9):
            shares, places, most = (
                np.array([left, right]),
                diff * extent * np.array([-right, left]),
                gain,
            )
    return shares, places
