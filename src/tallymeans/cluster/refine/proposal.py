"""One round's new centres: split every cluster in two, and merge the pieces back."""

from typing import NamedTuple

import numpy as np
from numpy.random import RandomState

from tallymeans._engine.steps import copied
from tallymeans._kernels.arrays import Floats, Labels, Positions
from tallymeans._kernels.shared.refine import Pieces
from tallymeans.cluster.metric import Points
from tallymeans.cluster.refine.split import split_all
from tallymeans.cluster.refine.ward import distinct_pairs, merge_pieces, priced_edges

#: The nearest other clusters, with whose halves a cluster's halves may merge.
NEIGHBOURS = 4
#: A descent makes splits gain more than they do at once, and merges cost less. So a bold proposal
#: overrates the splits, by the first of these factors that changes anything.
_OPTIMISMS = (1.3, 1.7, 2.2)


class Proposal(NamedTuple):
    """New places for the clusters that did not simply get their own two halves back."""

    changed: Positions
    centres: Floats
    weights: Floats
    share_changed: float
    split_share: float  # of the error, that all the splits remove
    gain: float  # that, less what the merges add


def propose(
    points: Points,
    labels: Labels,
    sq_distances: Floats,
    centres: Floats,
    neighbours: Labels,
    is_bold: bool,
    random: RandomState,
) -> Proposal:
    k, (halves, error) = len(centres), split_all(points, labels, sq_distances, centres, random)
    one, other = distinct_pairs(neighbours)
    own = np.arange(0, 2 * k, 2)
    firsts = np.concatenate([own, (2 * one[:, None] + (0, 0, 1, 1)).ravel()])
    seconds = np.concatenate([own + 1, (2 * other[:, None] + (0, 1, 0, 1)).ravel()])
    priced = priced_edges(halves, firsts, seconds)
    split_share = priced["cost"][:k].sum() / error
    for optimism in _OPTIMISMS if is_bold else (1,):
        pieces = Pieces(copied(halves.means), halves.weights.copy()) if is_bold else halves
        edges = priced.copy()
        edges["cost"][:k] *= optimism
        roots, lost = merge_pieces(pieces, edges, k)
        sizes = np.bincount(roots, minlength=2 * k)
        changed = ((roots[::2] != roots[1::2]) | (sizes[roots[::2]] != 2)).nonzero()[0]
        if len(changed):
            break
    else:
        return Proposal(changed, centres[:0], halves.weights[:0], 0.0, split_share, 0.0)
    # A union takes the number of a cluster that it has a half of, so that most centres move little.
    is_root = sizes.reshape(k, 2)[changed] > 0
    chosen = 2 * changed + ~is_root[:, 0]
    chosen[~is_root.any(axis=1)] = 2 * changed[is_root.all(axis=1)] + 1
    # Opposite unit vectors can merge into nothing.
    places = points.metric.centres(pieces.means[chosen])
    places = np.where(np.isfinite(places).all(axis=1, keepdims=True), places, centres[changed])
    gain = split_share - lost / error
    return Proposal(changed, places, pieces.weights[chosen], len(changed) / k, split_share, gain)
