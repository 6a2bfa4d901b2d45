# A run of rows with its triangle-inequality bounds, in the filter's units.
# `upper` is not below the distance to the row's own centre; lower[group] is not above the
# distance to any other centre of that group. While upper < every lower, the label stands.

from dense cimport RowReader, read_row
from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from panels cimport GROW, SHRINK, Panels, settle
from simd cimport *

ctypedef struct Run:
    const Panels *panels
    RowReader *reader
    Py_ssize_t first_row, n_rows
    Py_ssize_t capacity  # the length of every array here
    int32_t *labels
    float *upper
    float *lower  # [group][row]
    float *least  # scratch: the smallest of a row's lower bounds
    int32_t *open_rows  # scratch: the rows whose label is in doubt
    bint valid


cdef inline void forget_bounds(Run *run) noexcept nogil:
    cdef Py_ssize_t i, group
    for i in range(run.n_rows):
        run.upper[i], run.least[i] = INFINITY, 0
    for group in range(run.panels.n_groups):
        for i in range(round_up(run.n_rows, F32_LANES)):
            run.lower[group * run.capacity + i] = 0


cdef inline void loosen_bounds(Run *run) noexcept nogil:
    """Allow for the centres' last move."""
    cdef const float *drift = run.panels.drift
    cdef const int32_t *labels = run.labels
    cdef float *upper = run.upper
    cdef float *least = run.least
    cdef float *lower
    cdef Py_ssize_t i, group, n = run.n_rows
    cdef f32s bound, move
    for i in range(n):
        upper[i] = (upper[i] + drift[labels[i]]) * GROW
    for group in range(run.panels.n_groups):
        lower, move = run.lower + group * run.capacity, f32_all(-run.panels.group_drift[group])
        for i from 0 <= i < n by F32_LANES:
            bound = f32_fma(f32_load(lower + i), f32_all(SHRINK), move)
            f32_store(lower + i, bound)
            f32_store(least + i, f32_min(bound, f32_load(least + i)) if group else bound)


cdef inline Py_ssize_t list_at_most(
    const float *values, const float *limits, Py_ssize_t n, int32_t *listed
) noexcept nogil:
    cdef Py_ssize_t i, count = 0
    for i from 0 <= i < n by F32_LANES:
        count += list_lanes(
            listed + count, f32_at_most(f32_load(values + i), f32_load(limits + i)), i
        )
    while count and listed[count - 1] >= n:
        count -= 1
    return count


cdef inline void settle_row(Run *run, Py_ssize_t i) noexcept nogil:
    run.valid &= settle(
        run.panels, read_row(run.reader, run.first_row + i),
        run.labels + i, run.upper + i, run.lower + i, run.capacity,
    )
