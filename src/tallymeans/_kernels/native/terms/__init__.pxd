# Scores and distances are sums, over the columns, of a term in one value and a few table entries.
# Tables are (n_columns, n_outputs); an output is a class or a centre.
#
# This file has the terms. tiles.pxd sums them for dense rows, and cells.pxd for a row's listed
# cells.

from simd cimport *

cdef enum Term:
    ENTRY  # a
    PRODUCT  # x * a
    COUNT  # the same, but zero times an infinity is zero
    PRESENCE  # x * b + (1 - x) * c, with the same care; nothing where x is missing
    DEVIATION  # -((x - a) * b) ** 2
    GAUSSIAN  # c plus that; nothing where x is missing
    DISTANCE  # (x - a) ** 2
    DECIDING_DISTANCE  # the same, never fused

ctypedef struct Tables:
    const double *a
    const double *b
    const double *c
    Py_ssize_t n_outputs


cdef inline bint needs_b(Term term) noexcept nogil:
    return term == PRESENCE or term == DEVIATION or term == GAUSSIAN


cdef inline bint needs_c(Term term) noexcept nogil:
    return term == PRESENCE or term == GAUSSIAN


cdef inline f64s times(f64s count, f64s entry) noexcept nogil:
    return f64_select(f64_less(f64_broadcast(0), count), count * entry, f64_broadcast(0))


cdef inline f64s add_term(Term term, f64s total, f64s x, f64s a, f64s b, f64s c) noexcept nogil:
    cdef f64s diff = x - a
    if term == ENTRY:
        return total + a
    if term == PRODUCT:
        return f64_fma(x, a, total)
    if term == COUNT:
        return total + times(x, a)
    if term == PRESENCE:
        return total + times(x, b) + times(f64_broadcast(1) - x, c)
    if term == DEVIATION:
        return f64_fma(-(diff * b), diff * b, total)
    if term == GAUSSIAN:
        return total + f64_select(
            f64_equal(x, x), f64_fma(-(diff * b), diff * b, c), f64_broadcast(0)
        )
    if term == DISTANCE:
        return f64_fma(diff, diff, total)
    return total + diff * diff
