"""The check that lets every other kernel trust a CSR matrix's indices."""

cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t, uint8_t
from read.arrays cimport scratch
from read.sparse cimport Indices, index_at, open_indices

cnp.import_array()

ctypedef fused index:
    int32_t
    int64_t

ctypedef struct Faults:
    bint outside, repeated


def inspect(block):
    """Reads the indices and indptr of block (n, d)."""
    cdef list owner = []
    cdef Indices indices = open_indices(block.indices), indptr = open_indices(block.indptr)
    cdef Py_ssize_t n_rows = len(block.indptr) - 1, n_columns = block.n_columns
    cdef uint8_t *seen = <uint8_t *>scratch(owner, n_columns)
    cdef Faults faults
    with nogil:
        if indices.wide == NULL:
            faults = find_faults(indices.narrow, indptr, n_rows, n_columns, seen)
        else:
            faults = find_faults(indices.wide, indptr, n_rows, n_columns, seen)
    return faults.outside, faults.repeated


cdef Faults find_faults(
    const index *columns, Indices indptr, Py_ssize_t n_rows, Py_ssize_t n_columns, uint8_t *seen
) noexcept nogil:
    cdef Py_ssize_t i, row, start, stop
    cdef Py_ssize_t first = index_at(indptr, 0), last = index_at(indptr, n_rows)
    if first == last:
        return Faults(False, False)
    cdef index lowest = columns[first], highest = columns[first]
    cdef Py_ssize_t n_falls = 0
    cdef int met = 0
    for i in range(first + 1, last):
        lowest, highest = min(lowest, columns[i]), max(highest, columns[i])
        n_falls += columns[i] <= columns[i - 1]
    if lowest < 0 or highest >= n_columns:
        return Faults(True, False)
    # If the columns fall only where a row starts, every row is sorted and has no repeats.
    for row in range(1, n_rows):
        start = index_at(indptr, row)
        if first < start < index_at(indptr, row + 1):
            n_falls -= columns[start] <= columns[start - 1]
    for row in range(n_rows if n_falls else 0):
        start, stop = index_at(indptr, row), index_at(indptr, row + 1)
        for i in range(start, stop):
            met |= seen[columns[i]]
            seen[columns[i]] = 1
        for i in range(start, stop):
            seen[columns[i]] = 0
    return Faults(False, met)
