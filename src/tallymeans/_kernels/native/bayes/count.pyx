"""Per-class totals of counts, and of present features."""

cimport numpy as cnp
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, int64_t, uint8_t
from read.arrays cimport doubles, scratch
from read.dense cimport Dense, has_packed_rows
from read.labelled cimport Labelled, open_labelled, owns, weight_of
from read.source cimport Source, cells_of, column_of, open_source
from read.sparse cimport Cells
from simd cimport *

cnp.import_array()


def add_counts(block, labelled, class_weights, counts):
    """Reads block (n, d) and labelled. Adds to class_weights (k,) and counts (k, d)."""
    cdef list owner = []
    cdef Source source
    cdef Labelled rows
    open_source(&source, block, owner)
    open_labelled(&rows, labelled, source.n_rows)
    cdef Py_ssize_t row, i, d = source.n_columns
    cdef double *totals = doubles(class_weights, rows.stop)
    cdef double *table = doubles(counts, rows.stop * d)
    cdef bint bytes_in_place = not source.sparse and has_packed_rows(&source.dense, cnp.NPY_UINT8)
    cdef double *sums
    cdef double weight
    cdef Cells cells
    cdef int64_t bad = 0
    if is_many_bytes(&source, &rows):
        return count_bytes(False, 0, &source.dense, rows, totals, table)
    with nogil:
        for row in range(source.n_rows):
            if not owns(&rows, rows.labels[row]):
                continue
            sums, weight = table + rows.labels[row] * d, weight_of(&rows, row)
            totals[rows.labels[row]] += weight
            if bytes_in_place:
                add_bytes(
                    <const uint8_t *>source.dense.data + row * source.dense.row_stride,
                    d, weight, sums,
                )
                continue
            cells = cells_of(&source, row)
            for i in range(cells.count):
                bad |= (not cells.values[i] >= 0) | (cells.values[i] == INFINITY)
                sums[column_of(cells, i)] += weight * cells.values[i]
    return not bad


cdef inline void add_bytes(
    const uint8_t *values, Py_ssize_t n, double weight, double *sums
) noexcept nogil:
    cdef Py_ssize_t j, whole = n - n % F64_LANES
    for j from 0 <= j < whole by F64_LANES:
        f64_store(sums + j, f64_load(sums + j) + f64_broadcast(weight) * f64_load_u8(values + j))
    for j in range(whole, n):
        sums[j] += weight * values[j]


cdef inline bint is_many_bytes(const Source *source, const Labelled *rows) noexcept:
    """Whether the rows can be summed as integers, and are enough to repay a table of those."""
    return (
        not source.sparse and has_packed_rows(&source.dense, cnp.NPY_UINT8)
        and rows.weights == NULL and 4 * rows.stop <= source.n_rows < 2 ** 23
    )


cdef count_bytes(
    bint binarize, uint8_t cut, const Dense *block, Labelled rows, double *totals, double *table
):
    cdef list owner = []
    cdef Py_ssize_t row, j, label, d = block.n_columns, step = round_up(d, F32_LANES)
    cdef int32_t *whole_sums = <int32_t *>scratch(owner, rows.stop * step * 4)
    cdef const uint8_t *values
    cdef int32_t *sums
    cdef i32s found
    with nogil:
        for row in range(block.n_rows):
            if not owns(&rows, rows.labels[row]):
                continue
            totals[rows.labels[row]] += 1
            values = <const uint8_t *>block.data + row * block.row_stride
            sums = whole_sums + rows.labels[row] * step
            for j from 0 <= j <= d - F32_LANES by F32_LANES:
                prefetch_near(values + j + 2048)
                found = i32_load_u8(values + j)
                if binarize:
                    found = i32_above(found, cut)
                i32_store(sums + j, i32_load(sums + j) + found)
            for j in range(d - d % F32_LANES, d):
                sums[j] += <uint8_t>(values[j] > cut) if binarize else values[j]
        for label in range(rows.first, rows.stop):
            for j in range(d):
                table[label * d + j] += whole_sums[label * step + j]
    return True


def add_presence(block, labelled, threshold, class_weights, present, missing):
    """Reads block (n, d) and labelled. Adds to class_weights (k,), present and missing (k, d)."""
    cdef list owner = []
    cdef Source source
    cdef Labelled rows
    open_source(&source, block, owner)
    open_labelled(&rows, labelled, source.n_rows)
    cdef Py_ssize_t row, i, start, d = source.n_columns
    cdef double *totals = doubles(class_weights, rows.stop)
    cdef double *present_table = doubles(present, rows.stop * d)
    cdef double *missing_table = doubles(missing, rows.stop * d)
    cdef bint binarize = threshold is not None
    cdef double cut = threshold if binarize else 0
    cdef double weight, value
    cdef double *sums
    cdef Cells cells
    cdef int64_t bad = 0, unusual
    if binarize and is_many_bytes(&source, &rows):
        return count_bytes(True, <uint8_t>min(cut, 255), &source.dense, rows, totals, present_table)
    with nogil:
        for row in range(source.n_rows):
            if not owns(&rows, rows.labels[row]):
                continue
            start, weight = rows.labels[row] * d, weight_of(&rows, row)
            totals[rows.labels[row]] += weight
            cells, sums, unusual = cells_of(&source, row), present_table + start, 0
            if binarize:
                for i in range(cells.count):
                    unusual |= not fabs(cells.values[i]) < INFINITY
                    sums[column_of(cells, i)] += weight if cells.values[i] > cut else 0.0
            else:
                for i in range(cells.count):
                    value = cells.values[i]
                    unusual |= (not value >= 0) | (value > 1)
                    sums[column_of(cells, i)] += weight * (value if value > 0 else 0.0)
            if unusual:
                for i in range(cells.count):
                    value = cells.values[i]
                    if value != value:
                        missing_table[start + column_of(cells, i)] += weight
                    elif fabs(value) == INFINITY or not (binarize or 0 <= value <= 1):
                        bad = True
    return not bad
