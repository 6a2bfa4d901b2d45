"""The cells of a block of counted texts: putting them in columns, adding them up, weighing them."""

cimport numpy as cnp
from libc.math cimport fabs, log, sqrt
from libc.stdint cimport int32_t, int64_t, uint32_t
from read.arrays cimport doubles, floats, ints, longs, pointer, scratch

import numpy as np

from tallymeans._kernels.shared.text import TermCounts

cnp.import_array()

cdef enum:
    FEW = 64  # counts below this have their logarithms in a table

cdef double logs[FEW]
logs = np.log(np.arange(FEW).clip(1))


cdef inline uint32_t *counts_of(rows, Py_ssize_t n_cells) except? NULL:
    return <uint32_t *>pointer(rows.counts, cnp.NPY_UINT32, n_cells)


def renumber(rows, columns):
    """Reads TermCounts and columns (terms,) int32. Returns new TermCounts."""
    cdef list owner = []
    cdef Py_ssize_t n_rows = len(rows.starts) - 1, n_terms = len(columns)
    cdef const int64_t *starts = longs(rows.starts, n_rows + 1)
    cdef Py_ssize_t row, cell, term, rank, place, n_kept = 0, n_cells = starts[n_rows]
    cdef const int32_t *terms = ints(rows.terms, n_cells)
    cdef const uint32_t *counts = counts_of(rows, n_cells)
    cdef const int32_t *column_of = ints(columns, n_terms)
    order = columns.argsort()
    cdef const int64_t *by_column = longs(order, n_terms)
    new_starts = np.zeros(n_rows + 2, np.int64)
    cdef int64_t *next_in_row = longs(new_starts, n_rows + 2) + 1
    cdef int64_t *next_in_term = <int64_t *>scratch(owner, 8 * (n_terms + n_cells))
    cdef uint32_t *dealt = <uint32_t *>(next_in_term + n_terms)  # [cell][row, count]
    # Two counting sorts: the cells are dealt out by column, then back to their rows.
    with nogil:
        for row in range(n_rows):
            for cell in range(starts[row], starts[row + 1]):
                next_in_term[terms[cell]] += 1
                n_kept += column_of[terms[cell]] >= 0
            next_in_row[row + 1] = n_kept
    # As the rows fill, each one's next place advances to the start of the row after.
    result = TermCounts(
        new_starts[:n_rows + 1], np.empty(n_kept, np.int32), np.empty(n_kept, np.uint32)
    )
    cdef int32_t *new_terms = ints(result.terms, n_kept)
    cdef uint32_t *new_counts = counts_of(result, n_kept)
    with nogil:
        place = 0
        for rank in range(n_terms):
            term = by_column[rank]
            next_in_term[term], place = place, place + next_in_term[term]
        for row in range(n_rows):
            for cell in range(starts[row], starts[row + 1]):
                place = next_in_term[terms[cell]]
                dealt[2 * place], dealt[2 * place + 1] = row, counts[cell]
                next_in_term[terms[cell]] = place + 1
        cell = 0
        for rank in range(n_terms):
            term = by_column[rank]
            while cell < next_in_term[term] and column_of[term] >= 0:
                place = next_in_row[dealt[2 * cell]]
                new_terms[place], new_counts[place] = column_of[term], dealt[2 * cell + 1]
                next_in_row[dealt[2 * cell]], cell = place + 1, cell + 1
            cell = next_in_term[term]
    return result


def term_totals(rows, Py_ssize_t n_terms):
    """Reads TermCounts. Returns (n_terms, 2) int64."""
    cdef Py_ssize_t cell, n_cells = len(rows.terms)
    cdef const int32_t *terms = ints(rows.terms, n_cells)
    cdef const uint32_t *counts = counts_of(rows, n_cells)
    result = np.zeros((n_terms, 2), np.int64)
    cdef int64_t *totals = longs(result, 2 * n_terms)
    with nogil:
        for cell in range(n_cells):
            totals[2 * <Py_ssize_t>terms[cell]] += 1
            totals[2 * <Py_ssize_t>terms[cell] + 1] += counts[cell]
    return result


def weigh(rows, bint is_sublinear, idf, int norm, out):
    """Reads TermCounts, and idf (terms,) float64 or None. Writes out (cells,) float32 or 64."""
    cdef list owner = []
    cdef Py_ssize_t row, i, first, n, most = 0, n_rows = len(rows.starts) - 1
    cdef const int64_t *starts = longs(rows.starts, n_rows + 1)
    cdef const int32_t *terms = ints(rows.terms, starts[n_rows])
    cdef const uint32_t *counts = counts_of(rows, starts[n_rows])
    cdef const double *factors = doubles(idf, 0)
    cdef bint is_single = out.itemsize == 4
    cdef float *out_single = floats(out if is_single else None, starts[n_rows])
    cdef double *out_double = doubles(None if is_single else out, starts[n_rows])
    cdef double value, length
    cdef uint32_t count
    for row in range(n_rows):
        most = max(most, starts[row + 1] - starts[row])
    cdef double *values = <double *>scratch(owner, 8 * most)
    with nogil:
        for row in range(n_rows):
            first, n, length = starts[row], starts[row + 1] - starts[row], 0
            for i in range(n):
                value = count = counts[first + i]
                if is_sublinear:
                    value = 1 + (logs[count] if count < FEW else log(count))
                if factors:
                    value *= factors[terms[first + i]]
                values[i] = value
                length += value * value if norm == 2 else fabs(value)
            length = 1 if norm == 0 or length == 0 else sqrt(length) if norm == 2 else length
            for i in range(n):
                if is_single:
                    out_single[first + i] = values[i] / length
                else:
                    out_double[first + i] = values[i] / length
