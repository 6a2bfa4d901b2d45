# A row's n smallest distances in order, ties to the lowest index.
#
# A heap takes a branch that cannot be foreseen at every step. So for a small n, the values are
# dealt into 2 n groups, and those above the n-th smallest of the groups' minima are dropped. About
# 1.4 n are left, and each one's place is the number of the others that go before it.

from kmeans.dense.heap cimport Heap, clear_heap, offer, sort_heap
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset
from simd cimport *

cdef enum:
    MOST_LISTED = 64  # a bit each
    SELECTED_ROWS = 8


cdef inline void select_smallest(
    const double *values, Py_ssize_t n_rows, Py_ssize_t k, Heap best
) noexcept nogil:
    """For up to SELECTED_ROWS rows of k values. Their results follow one another from `best` on."""
    cdef double limits[SELECTED_ROWS]
    cdef Py_ssize_t row
    cdef bint is_few = 2 * best.n <= MOST_LISTED
    # Each step is a long chain, so the processor is given several rows' at once.
    for row in range(n_rows if is_few else 0):
        limits[row] = limit_for(values + row * k, k, best.n)
    for row in range(n_rows):
        if not (is_few and place_within(values + row * k, k, limits[row], best)):
            select_by_heap(values + row * k, k, best)
        best.indices, best.values = best.indices + best.n, best.values + best.n


cdef inline void select_by_heap(const double *values, Py_ssize_t k, Heap best) noexcept nogil:
    cdef Py_ssize_t i
    clear_heap(best)
    for i in range(k):
        if values[i] <= best.values[0]:
            offer(best, i, values[i])
    sort_heap(best)


cdef inline double limit_for(const double *values, Py_ssize_t k, Py_ssize_t n) noexcept nogil:
    """At least n values are not above it."""
    cdef double minima[MOST_LISTED]
    cdef Py_ssize_t i, group, n_groups = round_up(2 * n, F64_LANES)
    cdef f64s least, limit = f64_broadcast(0)
    cdef i64s is_among
    if k < n_groups + n:
        return INFINITY
    for group from 0 <= group < n_groups by F64_LANES:
        least = f64_load(values + group)
        for i from group + n_groups <= i <= k - F64_LANES by n_groups:
            least = f64_min(least, f64_load(values + i))
        f64_store(minima + group, least)
    for group from 0 <= group < n_groups by F64_LANES:
        least = f64_load(minima + group)
        is_among = f64_less(f64_from_whole(ranks_among(minima, n_groups, least)), f64_broadcast(n))
        limit = f64_max(limit, f64_select(is_among, least, limit))
    return f64_largest(limit)


cdef inline bint place_within(
    const double *values, Py_ssize_t k, double limit, Heap best
) noexcept nogil:
    """Returns whether the values up to the limit were enough, and not too many."""
    cdef double listed[MOST_LISTED + F64_LANES]
    cdef int32_t indices[MOST_LISTED]
    cdef int32_t by_place[MOST_LISTED]
    cdef Py_ssize_t first, n, i, place, count = 0
    cdef uint64_t within
    cdef uint8_t n_taken[MOST_LISTED]
    cdef int64_t ranks[MOST_LISTED]
    cdef f64s some
    cdef i64s ranked
    for first from 0 <= first < k by MOST_LISTED:
        n, within = min(k - first, <Py_ssize_t>MOST_LISTED), 0
        for i from 0 <= i < n by F64_LANES:
            some = f64_load_up_to(values + first + i, n - i)
            within |= <uint64_t>f64_below(f64_broadcast(limit), some) << i
        within = ~within & ~0ULL >> (MOST_LISTED - n)
        while within:
            i, within = first + lowest_bit(within), within & (within - 1)
            if count == MOST_LISTED or values[i] != values[i]:
                return False
            listed[count], indices[count], count = values[i], i, count + 1
    if count < best.n:
        return False
    f64_store(listed + count, f64_broadcast(INFINITY))
    for i from 0 <= i < count by F64_LANES:
        ranked = ranks_among(listed, count, f64_load(listed + i))
        memcpy(ranks + i, &ranked, sizeof(ranked))
    memset(n_taken, 0, MOST_LISTED)
    for i in range(count):
        # Of equal values, the earlier ones have taken the first places.
        by_place[ranks[i] + n_taken[ranks[i]]] = i
        n_taken[ranks[i]] += 1
    for place in range(best.n):
        best.indices[place], best.values[place] = indices[by_place[place]], listed[by_place[place]]
    return True


cdef inline i64s ranks_among(const double *values, Py_ssize_t n, f64s some) noexcept nogil:
    """How many of the values lie below each lane. Infinity pads them to whole vectors."""
    cdef i64s ranks = f64_less(some, some)
    cdef Py_ssize_t i, lane
    for i from 0 <= i < n by F64_LANES:
        for lane in range(F64_LANES):
            ranks = ranks - f64_less(f64_broadcast(values[i + lane]), some)
    return ranks
