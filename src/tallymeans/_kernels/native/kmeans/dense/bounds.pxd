# A run of rows with its triangle-inequality bounds, in the filter's units.
# `upper` is not below the distance to the row's own centre; lower[group] is not above the
# distance to any other centre of that group. While upper < every lower, the label stands.

from kmeans.dense.panels cimport GROW, SHRINK, Panels, rerank_exact
from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from read.arrays cimport ints, scratch
from read.dense cimport RowReader, read_row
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
    int32_t *active_rows  # scratch: the rows whose label is in doubt
    Py_ssize_t n_active
    bint valid

# A block's runs. Each is prepared one ahead, so that its active rows can be prefetched.
ctypedef struct Runs:
    Run two[2]
    Py_ssize_t count
    int32_t *labels
    float *bounds  # [run][upper, then each group's lower][row], or NULL if none are kept
    bint bounds_hold


cdef inline int open_runs(
    Runs *runs, const Panels *panels, RowReader *reader, Py_ssize_t capacity,
    object labels, float *bounds, list owner,
) except -1:
    cdef Py_ssize_t i, n_rows = reader.block.n_rows, size = (1 + panels.n_groups) * capacity
    cdef Run *run
    runs.count = round_up(n_rows, capacity) // capacity
    runs.labels, runs.bounds = ints(labels, n_rows), bounds
    runs.bounds_hold = runs.bounds != NULL
    for i in range(min(runs.count, <Py_ssize_t>2)):
        run = &runs.two[i]
        run.panels, run.reader, run.capacity = panels, reader, capacity
        run.least = <float *>scratch(owner, 4 * (2 * capacity + 16 + (runs.bounds == NULL) * size))
        run.active_rows = <int32_t *>run.least + capacity
        run.upper = run.least + 2 * capacity + 16
    return 0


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
    cdef Py_ssize_t i, group, n = run.n_rows, whole = n - n % F32_LANES, k = run.panels.n_centres
    cdef f32s bound, move
    for i from 0 <= i < whole by F32_LANES:
        bound = f32_load(upper + i) + f32_look_up(drift, k, labels + i)
        f32_store(upper + i, bound * f32_broadcast(GROW))
    for i in range(whole, n):
        upper[i] = (upper[i] + drift[labels[i]]) * GROW
    for group in range(run.panels.n_groups):
        lower, move = (
            run.lower + group * run.capacity, f32_broadcast(-run.panels.group_drift[group])
        )
        for i from 0 <= i < n by F32_LANES:
            bound = f32_fma(f32_load(lower + i), f32_broadcast(SHRINK), move)
            f32_store(lower + i, bound)
            f32_store(least + i, f32_min(bound, f32_load(least + i)) if group else bound)


cdef inline void loosen_by_neighbours(Run *run) noexcept nogil:
    """The same for one group, with what `survey_neighbours` found."""
    cdef Panels panels = run.panels[0]
    cdef Run rows = run[0]
    cdef int32_t last_labels[F32_LANES]
    cdef const int32_t *labels
    cdef Py_ssize_t i, lane
    cdef f32s fields[4]
    cdef f32s drift, near_drift, nearest_other, beyond
    cdef f32s upper, lower, local, any_move = f32_broadcast(panels.group_drift[0])
    for i from 0 <= i < rows.n_rows by F32_LANES:
        labels = rows.labels + i
        if i + F32_LANES > rows.n_rows:
            for lane in range(F32_LANES):
                last_labels[lane] = labels[lane] if i + lane < rows.n_rows else 0
            labels = last_labels
        f32_look_up_four(<const float *>panels.neighbourhoods, labels, fields)
        drift, near_drift, nearest_other, beyond = fields[0], fields[1], fields[2], fields[3]
        upper = (f32_load(rows.upper + i) + drift) * f32_broadcast(GROW)
        lower = f32_load(rows.lower + i)
        local = f32_min(f32_fma(lower, f32_broadcast(SHRINK), -near_drift), beyond - upper)
        local = f32_max(local, nearest_other - upper)
        lower = f32_max(local, f32_fma(lower, f32_broadcast(SHRINK), -any_move))
        f32_store(rows.upper + i, upper)
        f32_store(rows.lower + i, lower)
        f32_store(rows.least + i, lower)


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


cdef inline Run *prepare_run(Runs *runs, Py_ssize_t number) noexcept nogil:
    """Bring a run's bounds up to date and list its active rows. Past the last run, NULL."""
    if number == runs.count:
        return NULL
    cdef Run *run = &runs.two[number % 2]
    run.first_row, run.valid = number * run.capacity, True
    run.n_rows = min(run.capacity, run.reader.block.n_rows - run.first_row)
    run.labels = runs.labels + run.first_row
    if runs.bounds != NULL:
        run.upper = runs.bounds + (1 + run.panels.n_groups) * run.first_row
    run.lower = run.upper + run.capacity
    if not runs.bounds_hold:
        forget_bounds(run)
    elif run.panels.neighbourhoods == NULL:
        loosen_bounds(run)
    else:
        loosen_by_neighbours(run)
    run.n_active = list_at_most(run.least, run.upper, run.n_rows, run.active_rows)
    return run


cdef inline void rerank_row(Run *run, Py_ssize_t i) noexcept nogil:
    run.valid &= rerank_exact(
        run.panels, read_row(run.reader, run.first_row + i),
        run.labels + i, run.upper + i, run.lower + i, run.capacity,
    )
