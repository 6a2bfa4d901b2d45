# Reading a dense block of any dtype and strides into small float64 tiles.

cimport numpy as cnp
from arrays cimport doubles, scratch
from convert cimport Converter, converter
from libc.stdlib cimport labs
from simd cimport *

cdef enum:
    CACHE_LINE = 64
    RUN = 64  # values converted at a time on their way to being transposed

ctypedef struct Dense:
    const char *data
    Py_ssize_t n_rows, n_columns
    Py_ssize_t row_stride, column_stride  # in bytes
    Py_ssize_t item_size
    int dtype
    bint is_unsigned
    Converter convert
    const double *factors  # what each row is multiplied by, or NULL

# Hands out the rows of a block one by one, whatever its layout.
ctypedef struct RowReader:
    Dense *block
    double *tile
    Py_ssize_t step, capacity
    Py_ssize_t first, count  # the rows now in the tile


cdef inline int open_dense(Dense *block, object source) except -1:
    cdef cnp.ndarray values = source.values
    if cnp.PyArray_NDIM(values) != 2:
        raise ValueError("A kernel was given a block that is not a matrix.")
    block.data = <const char *>cnp.PyArray_DATA(values)
    block.n_rows, block.n_columns = values.shape[0], values.shape[1]
    block.row_stride, block.column_stride = values.strides[0], values.strides[1]
    block.item_size = cnp.PyArray_ITEMSIZE(values)
    block.dtype = cnp.PyArray_TYPE(values)
    block.is_unsigned = cnp.PyArray_ISUNSIGNED(values) or cnp.PyArray_ISBOOL(values)
    block.convert = converter(values)
    block.factors = doubles(source.factors, block.n_rows)
    return 0


cdef inline bint has_packed_rows(const Dense *block, int dtype) noexcept nogil:
    return block.dtype == dtype and block.column_stride == block.item_size


cdef inline void load_tile(
    const Dense *block, const char *corner, Py_ssize_t n_lines, Py_ssize_t line_stride,
    Py_ssize_t length, Py_ssize_t stride, double *tile, Py_ssize_t step,
) noexcept nogil:
    """Copy lines (rows or columns) into `tile`, `step` apart, reading memory in its own order.

    Each line may be padded with other finite values or copies, up to a whole vector.
    """
    cdef double runs[F64_LANES][RUN]
    cdef const double *across[F64_LANES]
    cdef f64s square[F64_LANES]
    cdef Py_ssize_t line, start = 0, count, position, i
    cdef const char *source
    cdef bint in_place = block.dtype == cnp.NPY_FLOAT64 and line_stride == sizeof(double)
    if labs(stride) <= labs(line_stride) or n_lines < F64_LANES:
        for line in range(n_lines):
            block.convert(corner + line * line_stride, stride, NULL, length, tile + line * step)
        return
    while start < n_lines:
        # A short last run, and a short last square, overlap the one before.
        start = min(start, n_lines - F64_LANES)
        count = min(<Py_ssize_t>RUN, n_lines - start)
        for position from 0 <= position < length by F64_LANES:
            for i in range(F64_LANES):
                source = corner + start * line_stride + min(position + i, length - 1) * stride
                if in_place:
                    across[i] = <const double *>source
                else:
                    block.convert(source, line_stride, NULL, count, runs[i])
                    across[i] = runs[i]
            line = 0
            while line < count:
                line = min(line, count - F64_LANES)
                for i in range(F64_LANES):
                    square[i] = f64_load(across[i] + line)
                f64_transpose(square)
                for i in range(F64_LANES):
                    f64_store(tile + (start + line + i) * step + position, square[i])
                line += F64_LANES
        start += count


cdef inline void load_columns(
    const Dense *block, Py_ssize_t first_row, Py_ssize_t n_rows,
    Py_ssize_t first_column, Py_ssize_t n_columns, double *tile, Py_ssize_t step,
) noexcept nogil:
    """Fill tile[column * step + row], so that rows lie across the lanes."""
    cdef Py_ssize_t i, j
    load_tile(
        block, block.data + first_row * block.row_stride + first_column * block.column_stride,
        n_columns, block.column_stride, n_rows, block.row_stride, tile, step,
    )
    if block.factors != NULL:
        for j in range(n_columns):
            for i in range(n_rows):
                tile[j * step + i] *= block.factors[first_row + i]


cdef inline void prefetch_row(const Dense *block, Py_ssize_t row) noexcept nogil:
    """Ask for a row, or for the first page of a long one."""
    cdef Py_ssize_t line
    if block.column_stride == block.item_size:
        for line in range(min(block.n_columns * block.item_size // CACHE_LINE + 1, 64)):
            prefetch(block.data + row * block.row_stride + line * CACHE_LINE)


cdef inline int open_reader(RowReader *reader, Dense *block, list owner) except -1:
    cdef bint by_columns = labs(block.column_stride) > labs(block.row_stride)
    cdef bint short_rows = block.n_columns < F64_LANES
    reader.block = block
    reader.step = round_up(block.n_columns, F64_LANES)
    # Rows that share cache lines are read together.
    reader.capacity = 32 if by_columns and not short_rows and block.n_columns <= 4096 else 1
    reader.tile = <double *>scratch(owner, reader.capacity * reader.step * sizeof(double))
    reader.first = reader.count = 0
    return 0


cdef inline const double *read_row(RowReader *reader, Py_ssize_t row) noexcept nogil:
    """Point at the row in float64. The values last until the next call."""
    cdef Dense *block = reader.block
    cdef const char *source = block.data + row * block.row_stride
    cdef Py_ssize_t i, j
    cdef double *values
    cdef f64s factor
    if block.factors == NULL and has_packed_rows(block, cnp.NPY_FLOAT64):
        return <const double *>source
    if not reader.first <= row < reader.first + reader.count:
        reader.first, reader.count = row, min(reader.capacity, block.n_rows - row)
        if reader.count == 1:
            block.convert(source, block.column_stride, NULL, block.n_columns, reader.tile)
        else:
            load_tile(
                block, source, reader.count, block.row_stride,
                block.n_columns, block.column_stride, reader.tile, reader.step,
            )
        if block.factors != NULL:
            for i in range(reader.count):
                values, factor = reader.tile + i * reader.step, f64_all(block.factors[row + i])
                for j from 0 <= j < block.n_columns by F64_LANES:
                    f64_store(values + j, f64_load(values + j) * factor)
    return reader.tile + (row - reader.first) * reader.step
