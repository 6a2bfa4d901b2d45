"""Ward's merging, along the edges of a graph of near pieces."""

import heapq

import numpy as np

from tallymeans._kernels.arrays import Array, Floats
from tallymeans._kernels.shared.refine import ROUNDED_BITS, Forest, Pieces


@np.errstate(all="ignore")
def _costs(pieces: Pieces, firsts: Array, seconds: Array) -> Floats:
    one, other = pieces.weights[firsts], pieces.weights[seconds]
    sq_distances = ((pieces.means[firsts] - pieces.means[seconds]) ** 2).sum(axis=1)
    bits = (one / (one + other) * other * sq_distances).view(np.int64)
    return ((bits + 2 ** (ROUNDED_BITS - 1)) & -(2**ROUNDED_BITS)).view(np.float64)


def price(given: Pieces, edges: Array) -> None:
    """What merging each edge's two pieces would add to the error."""
    edges["cost"] = _costs(given, edges["first"], edges["second"])


def merge(
    given: Pieces, forest: Forest, edges: Array, n_merged: int, stop: int, n_steps: int
) -> tuple[int, int, float]:
    """Take up to `n_steps` edges, cheapest first, until there have been `stop` merges.

    An edge whose ends have grown since it was priced is priced again and put back. Those that are
    left move to the front. Returns their number, that of all the merges, and the error added.
    """
    heap = sorted(edges[["cost", "number", "first", "second", "n_merged"]].tolist())
    (means, weights), (parents, changed_at), added = given, forest, 0.0

    def root_of(piece: int) -> int:
        while parents[piece] != piece:
            piece = parents[piece]
        return piece

    while heap and n_merged < stop and n_steps:
        n_steps -= 1
        _, number, first, second, priced_at = heapq.heappop(heap)
        kept, joined = sorted(map(root_of, (first, second)))
        if kept == joined:
            continue
        cost = float(_costs(given, np.array([kept]), np.array([joined]))[0])
        if max(changed_at[kept], changed_at[joined]) > priced_at:
            heapq.heappush(heap, (cost, number, first, second, n_merged))
            continue
        weights[kept] += weights[joined]
        means[kept] += weights[joined] / weights[kept] * (means[joined] - means[kept])
        n_merged, added = n_merged + 1, added + cost
        parents[joined], changed_at[kept] = kept, n_merged
    edges[: len(heap)] = [
        (cost, first, second, at, number) for cost, number, first, second, at in heap
    ]
    return len(heap), n_merged, added
