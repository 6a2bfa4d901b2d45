# Reading the rows of a CSR block, whatever its dtype and index width.
# The block must have passed csr.inspect: its indices are trusted here.

cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t
from read.arrays cimport doubles, ints, longs, scratch
from read.convert cimport Converter, converter
from simd cimport *

ctypedef struct Indices:
    const int32_t *narrow
    const int64_t *wide  # exactly one of the two is set

ctypedef struct Sparse:
    const char *data
    Py_ssize_t stride
    bint is_float64
    Converter convert
    Indices indices, indptr
    Py_ssize_t n_rows, n_columns
    const double *factors  # what each row is multiplied by, or NULL
    double *value_buffer
    int32_t *column_buffer

ctypedef struct Cells:
    const int32_t *columns
    const double *values
    Py_ssize_t count


cdef inline Indices open_indices(cnp.ndarray array) except *:
    if cnp.PyArray_ITEMSIZE(array) == 4:
        return Indices(narrow=ints(array, 0), wide=NULL)
    return Indices(narrow=NULL, wide=longs(array, 0))


cdef inline int64_t index_at(Indices indices, Py_ssize_t position) noexcept nogil:
    return indices.narrow[position] if indices.wide == NULL else indices.wide[position]


cdef inline bint is_sparse(object source) except -1:
    return hasattr(source, "indptr")


cdef inline int open_sparse(Sparse *block, object source, list owner) except -1:
    cdef cnp.ndarray values = source.values
    cdef Py_ssize_t longest = source.longest_row
    block.data = <const char *>cnp.PyArray_DATA(values)
    block.stride = values.strides[0]
    block.is_float64 = cnp.PyArray_TYPE(values) == cnp.NPY_FLOAT64 and block.stride == 8
    block.convert = converter(values)
    block.indices, block.indptr = open_indices(source.indices), open_indices(source.indptr)
    block.n_rows, block.n_columns = len(source.indptr) - 1, source.n_columns
    block.factors = doubles(source.factors, block.n_rows)
    block.value_buffer = <double *>scratch(owner, longest * (sizeof(double) + sizeof(int32_t)))
    block.column_buffer = <int32_t *>(block.value_buffer + longest)
    return 0


cdef inline Cells read_cells(Sparse *block, Py_ssize_t row) noexcept nogil:
    """The stored cells of a row. They last until the next call."""
    cdef Cells cells
    cdef Py_ssize_t i, start = index_at(block.indptr, row)
    cdef const char *source = block.data + start * block.stride
    cells.count = index_at(block.indptr, row + 1) - start
    if block.indices.wide == NULL:
        cells.columns = block.indices.narrow + start
    else:
        for i in range(cells.count):
            block.column_buffer[i] = <int32_t>block.indices.wide[start + i]
        cells.columns = block.column_buffer
    if block.is_float64 and block.factors == NULL:
        cells.values = <const double *>source
        return cells
    block.convert(source, block.stride, NULL, cells.count, block.value_buffer)
    if block.factors != NULL:
        for i in range(cells.count):
            block.value_buffer[i] *= block.factors[row]
    cells.values = block.value_buffer
    return cells


cdef inline Py_ssize_t cells_after(const Sparse *block, Py_ssize_t row, int most) noexcept nogil:
    """How far past the end of a row its `columns` may be read."""
    if block.indices.wide != NULL:
        return 0
    cdef int64_t left = index_at(block.indptr, block.n_rows) - index_at(block.indptr, row + 1)
    return min(<int64_t>most, left)


cdef inline int64_t count_cells(const Sparse *block) noexcept nogil:
    return index_at(block.indptr, block.n_rows) - index_at(block.indptr, 0)


cdef inline void prefetch_cells(const Sparse *block, Py_ssize_t row) noexcept nogil:
    """Ask for 32 cells at a time, so that short rows all take the same branches."""
    cdef Py_ssize_t first, cell, start = index_at(block.indptr, row)
    for first from start <= first < min(start + 256, index_at(block.indptr, row + 1)) by 32:
        for cell in range(4):
            prefetch(block.data + (first + 8 * cell) * block.stride)
            if block.indices.wide != NULL:
                prefetch(block.indices.wide + first + 8 * cell)
            elif cell % 2 == 0:
                prefetch(block.indices.narrow + first + 8 * cell)


cdef inline double squared_norm(Cells cells) noexcept nogil:
    cdef f64s values, norm = f64_broadcast(0)
    cdef Py_ssize_t i
    for i from 0 <= i < cells.count by F64_LANES:
        values = f64_load_up_to(cells.values + i, cells.count - i)
        norm = f64_fma(values, values, norm)
    return f64_sum(norm)
