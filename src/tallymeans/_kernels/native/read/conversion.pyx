"""Loops that turn any dtype and layout into float64.

This is no module: it is compiled once for each instruction set, and linked into every kernel.
"""

from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy
from read.convert cimport Converter, widen_vector
from read.dense cimport Column, Dense, column_at, convert_across, is_column_major, prefetch_run
from simd cimport *

cdef enum:
    RUN = 64  # values converted at a time on their way to being transposed

ctypedef struct half:
    uint16_t bits

ctypedef fused number:
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    uint64_t
    half
    float
    double


cdef inline double widen(const number *value) noexcept nogil:
    cdef uint32_t bits
    cdef float single
    if number is half:
        # Moved into a float32's fields, a float16 is off by a power of two, subnormals too.
        bits = <uint32_t>(value.bits & 0x7fff) << 13 | <uint32_t>(value.bits & 0x8000) << 16
        bits |= 0x7f800000 if (value.bits & 0x7c00) == 0x7c00 else 0
        memcpy(&single, &bits, 4)
        return <double>single * 2.0 ** 112
    else:
        return <double>value[0]


cdef inline void convert(
    const number *source, Py_ssize_t stride, const int32_t *picks, Py_ssize_t n, double *out
) noexcept nogil:
    cdef Py_ssize_t i
    if picks != NULL:
        for i in range(n):
            out[i] = widen(<const number *>(<const char *>source + picks[i] * stride))
        return
    if stride != sizeof(number):
        for i in range(n):
            out[i] = widen(<const number *>(<const char *>source + i * stride))
        return
    if number is uint8_t or number is float or number is double:
        if n >= F64_LANES:
            for i in range(n // F64_LANES):
                f64_store(out + i * F64_LANES, widen_vector(source + i * F64_LANES))
            # The last vector overlaps the one before, which is cheaper than a scalar tail.
            f64_store(out + n - F64_LANES, widen_vector(source + n - F64_LANES))
            return
    for i in range(n):
        out[i] = widen(source + i)


cdef public Converter converter_for(char kind, Py_ssize_t item_size) noexcept nogil:
    if kind == b"i":
        return (
            <Converter>convert[int8_t] if item_size == 1
            else <Converter>convert[int16_t] if item_size == 2
            else <Converter>convert[int32_t] if item_size == 4
            else <Converter>convert[int64_t]
        )
    if kind == b"u" or kind == b"b":
        return (
            <Converter>convert[uint8_t] if item_size == 1
            else <Converter>convert[uint16_t] if item_size == 2
            else <Converter>convert[uint32_t] if item_size == 4
            else <Converter>convert[uint64_t]
        )
    if kind == b"f" and item_size <= 8:
        return (
            <Converter>convert[half] if item_size == 2
            else <Converter>convert[float] if item_size == 4
            else <Converter>convert[double]
        )
    return NULL


cdef inline const double *read_run(
    const Dense *block, bint down, Py_ssize_t row, Py_ssize_t j, Py_ssize_t n, double *buffer,
    bint must_copy,
) noexcept nogil:
    """Values down a column or across a row: where they lie, or else in the buffer."""
    cdef Column column = column_at(block, row, j)
    cdef Py_ssize_t stride = column.stride if down else block.column_stride
    if not must_copy and stride == sizeof(double) and column.convert == <Converter>convert[double]:
        return <const double *>column.data
    if down:
        column.convert(column.data, stride, NULL, n, buffer)
    else:
        convert_across(block, row, j, n, buffer)
    return buffer


cdef inline void load_tile(
    const Dense *block, bint down, Py_ssize_t row, Py_ssize_t column, Py_ssize_t n_lines,
    Py_ssize_t length, double *tile, Py_ssize_t step,
) noexcept nogil:
    """Copy lines (columns if `down`, else rows) into `tile`, in memory's own order."""
    cdef double runs[F64_LANES][RUN]
    cdef const double *across[F64_LANES]
    cdef f64s vectors[F64_LANES]
    cdef Py_ssize_t line, start = 0, count, position, i, along
    if down == is_column_major(block) or n_lines < F64_LANES:
        for line in range(n_lines):
            read_run(
                block, down, row + line * (not down), column + line * down, length,
                tile + line * step, True,
            )
        return
    while start < n_lines:
        # A short last run, and a short last square, overlap the one before.
        start = min(start, n_lines - F64_LANES)
        count = min(<Py_ssize_t>RUN, n_lines - start)
        for position from 0 <= position < length by F64_LANES:
            for i in range(F64_LANES):
                along = min(position + i, length - 1)
                if down:
                    across[i] = read_run(
                        block, False, row + along, column + start, count, runs[i], False
                    )
                else:
                    across[i] = read_run(
                        block, True, row + start, column + along, count, runs[i], False
                    )
                    prefetch_run(block, row + start, column + min(along + 16, length - 1), count)
            line = 0
            while line < count:
                line = min(line, count - F64_LANES)
                for i in range(F64_LANES):
                    vectors[i] = f64_load(across[i] + line)
                f64_transpose(vectors)
                for i in range(F64_LANES):
                    f64_store(tile + (start + line + i) * step + position, vectors[i])
                line += F64_LANES
        start += count


cdef public void copy_rows(
    const Dense *block, Py_ssize_t row, Py_ssize_t n_rows, double *tile, Py_ssize_t step
) noexcept nogil:
    load_tile(block, False, row, 0, n_rows, block.n_columns, tile, step)


cdef public void copy_columns(
    const Dense *block, Py_ssize_t row, Py_ssize_t n_rows, Py_ssize_t column, Py_ssize_t n_columns,
    double *tile, Py_ssize_t step,
) noexcept nogil:
    load_tile(block, True, row, column, n_columns, n_rows, tile, step)
