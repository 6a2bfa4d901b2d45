# Which rows of a block a tally takes, and with what weight.

from libc.stdint cimport int32_t
from read.arrays cimport doubles, ints
from simd cimport *

ctypedef struct Labelled:
    const int32_t *labels
    const double *weights  # NULL when all are 1
    int32_t first, stop  # the labels that this call owns; other threads may own the rest


cdef inline int open_labelled(Labelled *rows, object source, Py_ssize_t n_rows) except -1:
    rows.labels = ints(source.labels, n_rows)
    rows.weights = doubles(source.weights, n_rows)
    rows.first, rows.stop = source.owned.start, source.owned.stop
    return 0


cdef inline bint owns(const Labelled *rows, int32_t label) noexcept nogil:
    return (rows.first <= label) & (label < rows.stop)


cdef inline double weight_of(const Labelled *rows, Py_ssize_t row) noexcept nogil:
    return 1.0 if rows.weights == NULL else rows.weights[row]


cdef inline int changed_lanes(const int32_t *a, const int32_t *b, Py_ssize_t n) noexcept nogil:
    """A bit for each of the first n labels, up to a vector's worth, that differ."""
    cdef int lane, bits = 0
    if n >= F32_LANES:
        return i32_differ(i32_load(a), i32_load(b))
    for lane in range(n):
        bits |= (a[lane] != b[lane]) << lane
    return bits
