# The cache lines of the following run's active rows, prefetched while this run is being scored.

from kmeans.dense.bounds cimport Run
from read.arrays cimport scratch
from read.dense cimport CACHE_LINE

ctypedef struct Lookahead:
    const char *data  # the block's first row, or NULL if there is nothing to ask for
    Py_ssize_t stride, row_bytes
    const char **lines
    Py_ssize_t n_lines, n_prefetched


cdef inline int open_lookahead(
    Lookahead *ahead, const void *data, Py_ssize_t stride, Py_ssize_t row_bytes,
    Py_ssize_t n_rows, list owner,
) except -1:
    ahead.data, ahead.stride, ahead.row_bytes = <const char *>data, stride, row_bytes
    cdef Py_ssize_t most = 0 if data == NULL else n_rows * lines_per_row(ahead)
    ahead.lines = <const char **>scratch(owner, (most + 8) * sizeof(char *))
    return 0


cdef inline Py_ssize_t lines_per_row(const Lookahead *ahead) noexcept nogil:
    cdef bint is_aligned = (<size_t>ahead.data | ahead.stride | ahead.row_bytes) % CACHE_LINE == 0
    return ahead.row_bytes // CACHE_LINE + (not is_aligned)


cdef inline void list_lines(Lookahead *ahead, const Run *run) noexcept nogil:
    ahead.n_lines = ahead.n_prefetched = 0
    if run == NULL or ahead.data == NULL:
        return
    cdef const char **lines = ahead.lines
    cdef const char *row
    cdef const char *corner = ahead.data + run.first_row * ahead.stride
    cdef Py_ssize_t position, first, line, per_row = lines_per_row(ahead)
    if 2 * run.n_active > run.n_rows and per_row < 8 and ahead.stride == ahead.row_bytes:
        ahead.n_lines = run.n_rows * ahead.stride // CACHE_LINE
        for line in range(ahead.n_lines):
            lines[line] = corner + line * CACHE_LINE
        return
    for position in range(run.n_active):
        row = corner + run.active_rows[position] * ahead.stride
        for first from 0 <= first < per_row by 8:
            for line in range(8):
                lines[first + line] = row + (first + line) * CACHE_LINE
        lines += per_row
    ahead.n_lines = run.n_active * per_row
