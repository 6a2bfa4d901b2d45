"""Merging pieces by Ward's rule (1963): always the two whose union adds least to the error."""

import numpy as np

from tallymeans._engine.blocks import even_spans, longest_run
from tallymeans._engine.config import kernels
from tallymeans._engine.threads import run_all
from tallymeans._kernels.arrays import Array, Labels
from tallymeans._kernels.shared.refine import EDGE, Forest, Pieces


def priced_edges(pieces: Pieces, firsts: Array, seconds: Array) -> Array:
    edges = np.zeros(len(firsts), EDGE)
    edges["first"], edges["second"], edges["number"] = firsts, seconds, np.arange(len(edges))
    run_all(
        lambda span: kernels.ward.price(pieces, edges[span]),
        even_spans(len(edges), 5 + pieces.means.shape[1] / 2),
    )
    return edges


def merge_pieces(pieces: Pieces, edges: Array, n_merges: int) -> tuple[Labels, float]:
    """Merge along the edges, in place. Returns each piece's root, and the error added."""
    n, d = pieces.means.shape
    forest, added = Forest(np.arange(n, dtype=np.int32), np.zeros(n, np.int32)), 0.0
    n_merged, n_steps = 0, max(len(edges) // 50, longest_run(300 + d))
    while n_merged < n_merges and len(edges):
        n_left, n_merged, cost = kernels.ward.merge(
            pieces, forest, edges, n_merged, n_merges, n_steps
        )
        edges, added = edges[:n_left], added + cost
    roots = forest.parents
    while (roots != (higher := roots[roots])).any():
        roots = higher
    return roots, added


def distinct_pairs(neighbours: Array) -> tuple[Array, Array]:
    """From each piece's neighbours, each pair of different pieces once."""
    n = len(neighbours)
    own = np.arange(n)[:, None]
    keys = np.minimum(own, neighbours) * n + np.maximum(own, neighbours)
    keys = np.sort(keys[own != neighbours])
    return np.divmod(np.concatenate([keys[:1], keys[1:][keys[1:] > keys[:-1]]]), n)
