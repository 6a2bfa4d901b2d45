"""Per-class totals of categories."""

cimport numpy as cnp
from bayes.levels cimport CodeTile, is_bad_code, list_levels, load_codes, open_codes
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset
from read.arrays cimport doubles, longs, scratch
from read.dense cimport Dense
from read.labelled cimport Labelled, open_labelled, owns, weight_of
from read.source cimport Source, cells_of, open_source
from read.sparse cimport Cells

cnp.import_array()


def raise_highest_codes(block, weights, highest):
    """Reads block (n, d) and weights (n,) or None. Raises highest (d,)."""
    cdef list owner = []
    cdef Source source
    open_source(&source, block, owner)
    cdef const double *row_weights = doubles(weights, source.n_rows)
    cdef double *tops = doubles(highest, source.n_columns)
    if not source.sparse:
        return raise_by_tiles(&source.dense, row_weights, tops)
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
                value, j = cells.values[i], cells.columns[i]
                bad |= is_bad_code(value)
                tops[j] = value if counts & (value > tops[j]) else tops[j]
    return not bad


cdef raise_by_tiles(const Dense *block, const double *weights, double *highest):
    cdef list owner = []
    cdef CodeTile codes
    open_codes(&codes, block, NULL, owner)
    cdef double *tops = <double *>scratch(owner, codes.capacity * codes.step * sizeof(double))
    cdef Py_ssize_t first, row, i
    cdef bint valid = True
    with nogil:
        for first from 0 <= first < block.n_rows by codes.capacity:
            valid &= load_codes(&codes, first)
            for row in range(codes.n_rows * (weights != NULL)):
                if weights[first + row] == 0:
                    memset(codes.values + row * codes.step, 0, codes.step * sizeof(double))
            for i in range(codes.size):
                tops[i] = codes.values[i] if codes.values[i] > tops[i] else tops[i]
        for row in range(codes.capacity):
            for i in range(block.n_columns):
                highest[i] = max(highest[i], tops[row * codes.step + i])
    return valid


def add_categories(block, labelled, starts, class_weights, counts, stored):
    """Reads block (n, d), labelled and starts (d + 1,) int64.

    Adds to class_weights (k,), counts (k, starts[d]) and, for CSR, stored (k, d).
    """
    cdef list owner = []
    cdef Source source
    cdef Labelled rows
    open_source(&source, block, owner)
    open_labelled(&rows, labelled, source.n_rows)
    cdef Py_ssize_t row, i, j, label, d = source.n_columns
    cdef const int64_t *first_level = longs(starts, d + 1)
    cdef double *totals = doubles(class_weights, rows.stop)
    cdef double *table = doubles(counts, rows.stop * first_level[d])
    if not source.sparse:
        return add_by_tiles(&source.dense, rows, first_level, totals, table)
    cdef double *stored_table = doubles(stored, rows.stop * d)
    cdef double weight, code
    cdef Cells cells
    cdef bint bad = False
    with nogil:
        for row in range(source.n_rows):
            label, weight = rows.labels[row], weight_of(&rows, row)
            if not owns(&rows, label):
                continue
            totals[label] += weight
            cells = cells_of(&source, row)
            for i in range(cells.count):
                code, j = cells.values[i], cells.columns[i]
                stored_table[label * d + j] += weight
                bad |= is_bad_code(code)
                if code >= 0:
                    code = min(first_level[j] + code, first_level[j + 1] - 1)
                    table[label * first_level[d] + <int64_t>code] += weight
    return not bad


cdef add_by_tiles(
    const Dense *block, Labelled rows, const int64_t *first_level, double *totals, double *table
):
    cdef list owner = []
    cdef CodeTile codes
    open_codes(&codes, block, first_level, owner)
    cdef Py_ssize_t first, row, j, label, d = block.n_columns, n_levels = first_level[d]
    cdef const int32_t *levels
    cdef double *counts
    cdef double weight
    cdef bint valid = True
    with nogil:
        for first from 0 <= first < block.n_rows by codes.capacity:
            valid &= load_codes(&codes, first)
            list_levels(&codes, True)
            for row in range(codes.n_rows):
                label, weight = rows.labels[first + row], weight_of(&rows, first + row)
                if owns(&rows, label):
                    totals[label] += weight
                    counts, levels = table + label * n_levels, codes.levels + row * codes.step
                    for j in range(d):
                        if levels[j] >= 0:
                            counts[levels[j]] += weight
    return valid
