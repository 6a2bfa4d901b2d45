"""Running sums of dense clusters, kept up to date by moving only the rows that changed."""

cimport numpy as cnp
from arrays cimport doubles, ints
from dense cimport Dense, RowReader, open_dense, open_reader, prefetch_row, read_row
from labelled cimport Labelled, open_labelled, owns, weight_of
from libc.math cimport fabs
from libc.stdint cimport int32_t
from libc.string cimport memcpy
from simd cimport *

cnp.import_array()
BACKEND = INSTRUCTION_SET.decode()

cdef enum:
    RUN = 1024  # rows compared at a time
    PREFETCH_ROWS = 8

ctypedef struct Ledger:
    double weight, spread, weight_traffic, spread_traffic

ctypedef struct Sums:
    double *anchors
    double *offsets
    Ledger *ledgers
    Py_ssize_t n_columns


def move_rows(source, labelled, previous, cluster_sums):
    cdef list owner = []
    cdef Dense block
    cdef RowReader reader
    cdef Labelled rows
    open_dense(&block, source)
    open_reader(&reader, &block, owner)
    open_labelled(&rows, labelled, block.n_rows)
    cdef const int32_t *before = ints(previous, block.n_rows)
    cdef Sums sums = Sums(
        doubles(cluster_sums.anchors, rows.stop * block.n_columns),
        doubles(cluster_sums.offsets, rows.stop * block.n_columns),
        <Ledger *>doubles(cluster_sums.ledger, rows.stop * 4),
        block.n_columns,
    )
    cdef int32_t moved[RUN + F32_LANES]
    cdef Py_ssize_t first, position, row, count
    cdef const double *values
    with nogil:
        for first from 0 <= first < block.n_rows by RUN:
            count = list_moved(&rows, before, first, min(first + RUN, block.n_rows), moved)
            for position in range(count):
                if position + PREFETCH_ROWS < count:
                    prefetch_row(&block, first + moved[position + PREFETCH_ROWS])
                row = first + moved[position]
                values = read_row(&reader, row)
                if owns(&rows, before[row]):
                    add_row(&sums, before[row], values, -weight_of(&rows, row))
                if owns(&rows, rows.labels[row]):
                    add_row(&sums, rows.labels[row], values, weight_of(&rows, row))


cdef inline Py_ssize_t list_moved(
    const Labelled *rows, const int32_t *before, Py_ssize_t first, Py_ssize_t stop, int32_t *moved
) noexcept nogil:
    """List, counting from `first`, the weighted rows that left or joined an owned cluster."""
    cdef Py_ssize_t row, position, count = 0, kept = 0, whole = stop - (stop - first) % F32_LANES
    for row from first <= row < whole by F32_LANES:
        count += list_lanes(
            moved + count, i32_differ(i32_load(before + row), i32_load(rows.labels + row)),
            row - first,
        )
    for row in range(whole, stop):
        moved[count] = row - first
        count += before[row] != rows.labels[row]
    for position in range(count):
        row, moved[kept] = first + moved[position], moved[position]
        kept += (owns(rows, before[row]) | owns(rows, rows.labels[row])) & (weight_of(rows, row) > 0)
    return kept


cdef inline void add_row(
    Sums *sums, Py_ssize_t cluster, const double *values, double weight
) noexcept nogil:
    cdef Py_ssize_t j, d = sums.n_columns, whole = d - d % F64_LANES
    cdef double *anchor = sums.anchors + cluster * d
    cdef double *offset = sums.offsets + cluster * d
    cdef Ledger *ledger = sums.ledgers + cluster
    cdef f64s gaps, squares = f64_all(0)
    cdef double gap, square = 0
    if anchor[0] != anchor[0]:
        memcpy(anchor, values, d * sizeof(double))
    if whole:
        for j from 0 <= j < whole by F64_LANES:
            gaps = f64_load(values + j) - f64_load(anchor + j)
            squares = f64_fma(gaps, gaps, squares)
            f64_store(offset + j, f64_load(offset + j) + f64_all(weight) * gaps)
        square = f64_sum(squares)
    for j in range(whole, d):
        gap = values[j] - anchor[j]
        square += gap * gap
        offset[j] += weight * gap
    ledger.weight += weight
    ledger.spread += weight * square
    ledger.weight_traffic += fabs(weight)
    ledger.spread_traffic += fabs(weight) * square
