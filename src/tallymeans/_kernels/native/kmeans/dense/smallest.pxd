# A row's n smallest distances in order, ties to the lowest index.
#
# A heap takes a branch that cannot be foreseen at every step. So for a small n, the values are
# dealt into 2 n groups, and those above the n-th smallest of the groups' minima are dropped. About
# 1.4 n are left, and each one's place is the number of the others that go before it.

from kmeans.dense.heap cimport Heap, clear_heap, offer, sort_heap
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint64_t
from simd cimport *

cdef enum:
    MOST_LISTED = 64  # a bit each


cdef inline void select_smallest(const double *values, Py_ssize_t k, Heap best) noexcept nogil:
    """It fills `best` in order."""
    cdef Py_ssize_t i
    if 2 * best.n <= MOST_LISTED and place_within(values, k, limit_for(values, k, best.n), best):
        return
    clear_heap(best)
    for i in range(k):
        if values[i] <= best.values[0]:
            offer(best, i, values[i])
    sort_heap(best)


cdef inline double limit_for(const double *values, Py_ssize_t k, Py_ssize_t n) noexcept nogil:
    """At least n values are not above it."""
    cdef double minima[MOST_LISTED]
    cdef Py_ssize_t i, group, n_groups = round_up(2 * n, F64_LANES)
    cdef double limit = 0
    cdef f64s least
    if k < n_groups + n:
        return INFINITY
    for group from 0 <= group < n_groups by F64_LANES:
        least = f64_load(values + group)
        for i from group + n_groups <= i <= k - F64_LANES by n_groups:
            least = f64_min(least, f64_load(values + i))
        f64_store(minima + group, least)
    for i in range(n_groups):
        limit = max(limit, minima[i] if count_below(minima, n_groups, minima[i]) < n else 0)
    return limit


cdef inline bint place_within(
    const double *values, Py_ssize_t k, double limit, Heap best
) noexcept nogil:
    """Returns whether the values up to the limit were enough, and not too many."""
    cdef double listed[MOST_LISTED + F64_LANES]
    cdef int32_t indices[MOST_LISTED]
    cdef int32_t by_place[MOST_LISTED]
    cdef Py_ssize_t first, n, i, place, count = 0
    cdef uint64_t within, taken = 0
    cdef f64s some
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
    for i in range(count):
        # Of equal values, the earlier ones have taken the first places.
        place = count_below(listed, count, listed[i])
        place += lowest_bit(~(taken >> place))
        by_place[place], taken = i, taken | 1ULL << place
    for place in range(best.n):
        best.indices[place], best.values[place] = indices[by_place[place]], listed[by_place[place]]
    return True


cdef inline int count_below(const double *values, Py_ssize_t n, double limit) noexcept nogil:
    cdef int count = 0
    cdef Py_ssize_t i
    for i from 0 <= i < n by F64_LANES:
        count += count_bits(f64_below(f64_load(values + i), f64_broadcast(limit)))
    return count
