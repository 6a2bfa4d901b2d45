"""Per-class totals: of counts, of present features and of categories."""

cimport numpy as cnp
from arrays cimport doubles, longs
from dense cimport has_packed_rows
from labelled cimport Labelled, open_labelled, owns, weight_of
from libc.math cimport INFINITY, fabs, trunc
from libc.stdint cimport int64_t, uint8_t
from simd cimport *
from source cimport Source, cells_of, column_of, open_source
from sparse cimport Cells

cnp.import_array()
BACKEND = INSTRUCTION_SET.decode()


def add_counts(block, labelled, class_weights, counts):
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
        f64_store(sums + j, f64_load(sums + j) + f64_all(weight) * f64_load_u8(values + j))
    for j in range(whole, n):
        sums[j] += weight * values[j]


def add_presence(block, labelled, threshold, class_weights, present, missing):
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


def raise_highest_codes(block, weights, highest):
    cdef list owner = []
    cdef Source source
    open_source(&source, block, owner)
    cdef const double *row_weights = doubles(weights, source.n_rows)
    cdef double *tops = doubles(highest, source.n_columns)
    cdef Py_ssize_t row, i, j
    cdef double value
    cdef Cells cells
    cdef int64_t bad = 0
    cdef bint counts
    with nogil:
        for row in range(source.n_rows):
            cells = cells_of(&source, row)
            counts = row_weights == NULL or row_weights[row] > 0
            for i in range(cells.count):
                value, j = cells.values[i], column_of(cells, i)
                bad |= (value < 0) | (value == INFINITY) | (value > trunc(value))
                tops[j] = value if counts & (value > tops[j]) else tops[j]
    return not bad


def add_categories(block, labelled, starts, class_weights, counts, stored):
    cdef list owner = []
    cdef Source source
    cdef Labelled rows
    open_source(&source, block, owner)
    open_labelled(&rows, labelled, source.n_rows)
    cdef Py_ssize_t row, i, j, label, d = source.n_columns
    cdef const int64_t *first_level = longs(starts, d + 1)
    cdef double *totals = doubles(class_weights, rows.stop)
    cdef double *table = doubles(counts, rows.stop * first_level[d])
    cdef double *stored_table = doubles(stored, rows.stop * d)
    cdef double *levels
    cdef double weight, code
    cdef Cells cells
    with nogil:
        for row in range(source.n_rows):
            label, weight = rows.labels[row], weight_of(&rows, row)
            if not owns(&rows, label):
                continue
            totals[label] += weight
            cells, levels = cells_of(&source, row), table + label * first_level[d]
            for i in range(cells.count):
                code, j = cells.values[i], column_of(cells, i)
                if 0 <= code < first_level[j + 1] - first_level[j]:
                    levels[first_level[j] + <int64_t>code] += weight
            if source.sparse:
                for i in range(cells.count):
                    stored_table[label * d + cells.columns[i]] += weight
