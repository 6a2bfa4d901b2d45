"""Ward's merging, along the edges of a graph of near pieces.

The cheapest edge is merged first. An edge whose ends have changed is priced again only when it
comes up: merging the cheapest pair seldom makes another merge cheaper.
"""

cimport numpy as cnp
from kmeans.dense.deciding cimport sq_distance_of
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy
from read.arrays cimport doubles, ints, records

from tallymeans._kernels.shared.refine import ROUNDED_BITS

cnp.import_array()

ctypedef struct Edge:
    double cost
    int32_t first, second
    int32_t n_merged  # when it was priced
    int32_t number

ctypedef struct Pieces:
    double *means
    double *weights
    Py_ssize_t n, n_columns
    int rounded_bits


cdef Pieces open_pieces(object record) except *:
    cdef Py_ssize_t n, d
    n, d = record.means.shape
    return Pieces(doubles(record.means, n * d), doubles(record.weights, n), n, d, ROUNDED_BITS)


def price(given, edges):
    """Reads the given pieces. Writes the cost of edges (m,) of EDGE."""
    cdef Pieces pieces = open_pieces(given)
    cdef Py_ssize_t i, m = len(edges)
    cdef Edge *edge = <Edge *>records(edges, sizeof(Edge), m)
    for i in range(m):
        if not (0 <= edge[i].first < pieces.n and 0 <= edge[i].second < pieces.n):
            raise IndexError("An edge names no piece.")
    with nogil:
        for i in range(m):
            edge[i].cost = cost_of(pieces, edge[i].first, edge[i].second)


def merge(given, forest, edges, Py_ssize_t n_merged, Py_ssize_t stop, Py_ssize_t n_steps):
    """Updates the given pieces, the forest, and edges (m,) as a heap."""
    cdef Pieces pieces = open_pieces(given)
    cdef Py_ssize_t j, m = len(edges), d = pieces.n_columns
    cdef Edge *heap = <Edge *>records(edges, sizeof(Edge), m)
    cdef int32_t *parents = ints(forest.parents, pieces.n)
    cdef int32_t *changed_at = ints(forest.changed_at, pieces.n)
    cdef int32_t kept, joined
    cdef double share, added = 0
    cdef Edge edge
    with nogil:
        if n_merged == 0:
            for j in range(m // 2, -1, -1):
                sink(heap, m, j)
        while m and n_merged < stop and n_steps:
            edge, n_steps = heap[0], n_steps - 1
            kept, joined = root_of(parents, edge.first), root_of(parents, edge.second)
            if kept != joined and max(changed_at[kept], changed_at[joined]) > edge.n_merged:
                heap[0].cost, heap[0].n_merged = cost_of(pieces, kept, joined), n_merged
                sink(heap, m, 0)
                continue
            m -= 1
            heap[0] = heap[m]
            sink(heap, m, 0)
            if kept == joined:
                continue
            kept, joined = min(kept, joined), max(kept, joined)
            added += cost_of(pieces, kept, joined)
            pieces.weights[kept] += pieces.weights[joined]
            share = pieces.weights[joined] / pieces.weights[kept]
            for j in range(d):
                pieces.means[kept * d + j] += share * (
                    pieces.means[joined * d + j] - pieces.means[kept * d + j]
                )
            n_merged += 1
            parents[joined], changed_at[kept] = kept, n_merged
    return m, n_merged, added


cdef inline double cost_of(Pieces pieces, Py_ssize_t first, Py_ssize_t second) noexcept nogil:
    """What merging two pieces adds to the error."""
    cdef Py_ssize_t d = pieces.n_columns
    cdef double sq_distance = sq_distance_of(pieces.means + first * d, pieces.means + second * d, d)
    cdef double one = pieces.weights[first], other = pieces.weights[second]
    cdef double cost = one / (one + other) * other * sq_distance
    cdef int64_t bits, last = 1LL << pieces.rounded_bits
    memcpy(&bits, &cost, 8)
    bits = (bits + last // 2) & -last
    memcpy(&cost, &bits, 8)
    return cost


cdef inline int32_t root_of(int32_t *parents, int32_t piece) noexcept nogil:
    while parents[piece] != piece:
        parents[piece] = parents[parents[piece]]
        piece = parents[piece]
    return piece


cdef inline bint is_before(const Edge *one, const Edge *other) noexcept nogil:
    return one.cost < other.cost or (one.cost == other.cost and one.number < other.number)


cdef inline void sink(Edge *heap, Py_ssize_t n, Py_ssize_t hole) noexcept nogil:
    cdef Py_ssize_t child = 2 * hole + 1
    while child < n:
        child += child + 1 < n and is_before(heap + child + 1, heap + child)
        if not is_before(heap + child, heap + hole):
            break
        heap[hole], heap[child] = heap[child], heap[hole]
        hole, child = child, 2 * child + 1
