"""The check that lets every other kernel trust a CSR matrix's indices."""

cimport numpy as cnp
from arrays cimport scratch
from libc.stdint cimport int32_t, int64_t, uint8_t
from simd cimport INSTRUCTION_SET
from sparse cimport Indices, index_at, open_indices

cnp.import_array()
BACKEND = INSTRUCTION_SET.decode()

ctypedef fused index:
    int32_t
    int64_t


def inspect(block):
    cdef list owner = []
    cdef Indices indices = open_indices(block.indices), indptr = open_indices(block.indptr)
    cdef Py_ssize_t row, start, count, n_rows = len(block.indptr) - 1, n_columns = block.n_columns
    cdef uint8_t *seen = <uint8_t *>scratch(owner, n_columns)
    cdef bint outside = False, repeated = False
    with nogil:
        for row in range(n_rows):
            start = index_at(indptr, row)
            count = index_at(indptr, row + 1) - start
            if indices.wide == NULL:
                outside = not is_inside(indices.narrow + start, count, n_columns, seen, &repeated)
            else:
                outside = not is_inside(indices.wide + start, count, n_columns, seen, &repeated)
            if outside:
                break
    return outside, repeated and not outside


cdef bint is_inside(
    const index *columns, Py_ssize_t count, Py_ssize_t n_columns, uint8_t *seen, bint *repeated
) noexcept nogil:
    cdef Py_ssize_t i
    cdef index lowest = 0, highest = 0
    cdef int disorder = 0, met = 0
    for i in range(count):
        lowest, highest = min(lowest, columns[i]), max(highest, columns[i])
    if lowest < 0 or highest >= n_columns:
        return False
    for i in range(1, count):
        disorder |= columns[i] <= columns[i - 1]
    if disorder:
        for i in range(count):
            met |= seen[columns[i]]
            seen[columns[i]] = 1
        for i in range(count):
            seen[columns[i]] = 0
        repeated[0] |= met
    return True
