# Reading a dense block, of any dtype and strides or of separate columns, into small float64 tiles.

cimport numpy as cnp
from libc.stdlib cimport labs
from read.arrays cimport doubles, scratch
from read.convert cimport Converter, converter
from simd cimport *

cdef enum:
    CACHE_LINE = 64

ctypedef public struct Column:
    const char *data
    Py_ssize_t stride
    Converter convert

ctypedef public struct Dense:
    const char *data
    Py_ssize_t n_rows, n_columns
    Py_ssize_t row_stride, column_stride  # in bytes
    Py_ssize_t item_size
    int dtype
    bint is_unsigned
    Converter convert
    const Column *columns  # if they are separate. The fields above then only look column-major.
    const double *factors  # what each row is multiplied by, or NULL

# Hands out the rows of a block one by one, whatever its layout.
ctypedef struct RowReader:
    Dense *block
    double *tile
    Py_ssize_t step, capacity
    Py_ssize_t first, count  # the rows now in the tile
    Py_ssize_t latest  # the row last prefetched

# In conversion.pyx. They copy rows or columns of a block into a tile, `step` apart. Each line may
# be padded with other finite values or copies, up to a whole vector.
cdef extern void copy_rows(
    const Dense *block, Py_ssize_t row, Py_ssize_t n_rows, double *tile, Py_ssize_t step
) noexcept nogil
cdef extern void copy_columns(
    const Dense *block, Py_ssize_t row, Py_ssize_t n_rows, Py_ssize_t column, Py_ssize_t n_columns,
    double *tile, Py_ssize_t step,
) noexcept nogil


cdef inline int open_dense(Dense *block, object source, list owner) except -1:
    if isinstance(source.values, cnp.ndarray):
        open_array(block, source.values)
    else:
        open_columns(block, source.values.arrays, source.values.rows, owner)
    block.factors = doubles(source.factors, block.n_rows)
    return 0


cdef inline int open_array(Dense *block, cnp.ndarray values) except -1:
    if cnp.PyArray_NDIM(values) != 2:
        raise ValueError("A kernel was given a block that is not a matrix.")
    block.data, block.columns = <const char *>cnp.PyArray_DATA(values), NULL
    block.n_rows, block.n_columns = values.shape[0], values.shape[1]
    block.row_stride, block.column_stride = values.strides[0], values.strides[1]
    block.item_size = cnp.PyArray_ITEMSIZE(values)
    block.dtype = cnp.PyArray_TYPE(values)
    block.is_unsigned = cnp.PyArray_ISUNSIGNED(values) or cnp.PyArray_ISBOOL(values)
    block.convert = converter(values)
    return 0


cdef inline int open_columns(Dense *block, tuple arrays, object rows, list owner) except -1:
    cdef Py_ssize_t j, first = rows.start, stop = rows.stop
    cdef Column *columns = <Column *>scratch(owner, len(arrays) * sizeof(Column))
    cdef cnp.ndarray values
    for j in range(len(arrays)):
        values = arrays[j]
        if cnp.PyArray_NDIM(values) != 1 or not 0 <= first <= stop <= values.shape[0]:
            raise ValueError("A kernel was given a column that lacks the block's rows.")
        columns[j] = Column(
            <const char *>cnp.PyArray_DATA(values) + first * values.strides[0], values.strides[0],
            converter(values),
        )
    block.columns, block.n_rows, block.n_columns = columns, stop - first, len(arrays)
    block.data, block.row_stride, block.column_stride = columns.data, columns.stride, 1LL << 40
    block.item_size, block.dtype, block.is_unsigned, block.convert = 0, -1, False, NULL
    return 0


cdef inline bint has_packed_rows(const Dense *block, int dtype) noexcept nogil:
    return block.dtype == dtype and block.column_stride == block.item_size


cdef inline bint is_column_major(const Dense *block) noexcept nogil:
    return labs(block.column_stride) > labs(block.row_stride)


cdef inline Column column_at(const Dense *block, Py_ssize_t row, Py_ssize_t j) noexcept nogil:
    """Column j, from this row down."""
    cdef Column column = Column(block.data, block.row_stride, block.convert)
    if block.columns == NULL:
        column.data += j * block.column_stride
    else:
        column = block.columns[j]
    column.data += row * column.stride
    return column


cdef inline void convert_across(
    const Dense *block, Py_ssize_t row, Py_ssize_t first, Py_ssize_t n, double *out
) noexcept nogil:
    """Part of a row, from column `first` on."""
    cdef Py_ssize_t j
    cdef Column column
    if block.columns == NULL:
        block.convert(column_at(block, row, first).data, block.column_stride, NULL, n, out)
        return
    for j in range(n):
        column = column_at(block, row, first + j)
        column.convert(column.data, 0, NULL, 1, out + j)


cdef inline void prefetch_run(
    const Dense *block, Py_ssize_t row, Py_ssize_t j, Py_ssize_t n
) noexcept nogil:
    """The processor cannot follow so many columns by itself."""
    cdef Column column = column_at(block, row, j)
    cdef Py_ssize_t offset
    for offset from 0 <= offset <= n * min(column.stride, <Py_ssize_t>8) by CACHE_LINE:
        prefetch_near(column.data + offset)


cdef inline void load_columns(
    const Dense *block, Py_ssize_t first_row, Py_ssize_t n_rows,
    Py_ssize_t first_column, Py_ssize_t n_columns, double *tile, Py_ssize_t step,
) noexcept nogil:
    """Fill tile[column * step + row], so that rows lie across the lanes."""
    cdef Py_ssize_t i, j
    if is_column_major(block):
        for j in range(first_column, first_column + n_columns):
            prefetch_run(block, first_row + n_rows, j, n_rows)
    copy_columns(block, first_row, n_rows, first_column, n_columns, tile, step)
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
    reader.block = block
    reader.step = round_up(block.n_columns, F64_LANES)
    # Rows that share cache lines are read together.
    reader.capacity = 1
    if is_column_major(block) and (block.n_columns >= F64_LANES or block.columns != NULL):
        reader.capacity = 32 if block.n_columns <= 2048 else 8
    reader.tile = <double *>scratch(owner, reader.capacity * reader.step * sizeof(double))
    reader.first = reader.count = reader.latest = 0
    return 0


cdef inline const double *read_row(RowReader *reader, Py_ssize_t row) noexcept nogil:
    """Point at the row in float64. The values last until the next call."""
    cdef Dense *block = reader.block
    cdef Py_ssize_t i, j
    cdef double *values
    cdef f64s factor
    if block.factors == NULL and has_packed_rows(block, cnp.NPY_FLOAT64):
        return <const double *>(block.data + row * block.row_stride)
    cdef bint is_near = 0 <= row - reader.latest <= 8
    reader.latest = row
    if not reader.first <= row < reader.first + reader.count:
        reader.first, reader.count = row, min(reader.capacity, block.n_rows - row) if is_near else 1
        if reader.count == 1:
            convert_across(block, row, 0, block.n_columns, reader.tile)
        else:
            copy_rows(block, row, reader.count, reader.tile, reader.step)
        if block.factors != NULL:
            for i in range(reader.count):
                values, factor = (
                    reader.tile + i * reader.step, f64_broadcast(block.factors[row + i])
                )
                for j from 0 <= j < block.n_columns by F64_LANES:
                    f64_store(values + j, f64_load(values + j) * factor)
    return reader.tile + (row - reader.first) * reader.step
