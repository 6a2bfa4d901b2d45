# Category codes of dense rows, a tile at a time. The tile is worked through as one flat list, so
# a row of any length fills the vectors. A level is a code's place among all the columns' codes.

from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, trunc
from libc.stdint cimport int32_t, int64_t
from read.arrays cimport scratch
from read.dense cimport Dense, copy_rows
from simd cimport *

cdef enum:
    TILE_VALUES = 160  # few, so that fetching the later ones overlaps the work on these
    PREFETCH_BYTES = 4096

ctypedef struct CodeTile:
    const Dense *block
    Py_ssize_t capacity, step  # rows in a tile, and the distance between them
    Py_ssize_t n_rows, size  # now in the tile: rows, and values with their padding
    double *values
    double *firsts  # for each value, its column's first level
    double *lasts  # and its highest code
    int32_t *levels


cdef inline int open_codes(
    CodeTile *codes, const Dense *block, const int64_t *starts, list owner
) except -1:
    """`starts` has each column's first level, or is NULL if no levels will be listed."""
    cdef Py_ssize_t row, j, size, d = block.n_columns
    cdef bint is_flat = block.column_stride * d == block.row_stride
    codes.block, codes.step = block, d if is_flat else round_up(d, F64_LANES)
    codes.capacity = min(block.n_rows, max(TILE_VALUES // codes.step, 1 if is_flat else 16))
    size = round_up(codes.capacity * codes.step, F64_LANES)
    codes.values = <double *>scratch(owner, size * (3 * sizeof(double) + sizeof(int32_t)))
    codes.firsts, codes.lasts = codes.values + size, codes.values + 2 * size
    codes.levels = <int32_t *>(codes.values + 3 * size)
    for row in range(codes.capacity * (starts != NULL)):
        for j in range(d):
            codes.firsts[row * codes.step + j] = starts[j]
            codes.lasts[row * codes.step + j] = starts[j + 1] - starts[j] - 1
    return 0


cdef inline bint load_codes(CodeTile *codes, Py_ssize_t first_row) noexcept nogil:
    """Returns whether all are whole numbers from 0 up, or missing."""
    cdef const Dense *block = codes.block
    cdef const char *corner = block.data + first_row * block.row_stride
    cdef Py_ssize_t i, d = block.n_columns, item_size = block.item_size
    codes.n_rows = min(codes.capacity, block.n_rows - first_row)
    codes.size = codes.n_rows * codes.step
    if block.column_stride * d == block.row_stride:
        block.convert(corner, block.column_stride, NULL, codes.size, codes.values)
    else:
        copy_rows(block, first_row, codes.n_rows, codes.values, codes.step)
    # Adding this and taking it away rounds to a whole number; from there on, all are whole.
    cdef f64s code, excess, rounder = f64_broadcast(2.0 ** 52)
    cdef const double *values = codes.values
    cdef int bad = 0
    for i from 0 <= i < codes.size by F64_LANES:
        prefetch_near(corner + PREFETCH_BYTES + i * item_size)
        code = f64_load(values + i)
        excess = ((code + rounder) - rounder) - code
        bad |= f64_below(code, f64_broadcast(0)) | f64_below(f64_broadcast(DBL_MAX), code)
        bad |= f64_below(f64_broadcast(0), f64_abs(excess)) & f64_below(code, rounder)
    return not bad


cdef inline void list_levels(CodeTile *codes, bint clamp) noexcept nogil:
    """A missing or negative code gets -1. So does an unknown one, unless it is clamped."""
    cdef CodeTile tile = codes[0]
    cdef f64s code, last, level, none = f64_broadcast(-1)
    cdef Py_ssize_t i
    for i from 0 <= i < tile.size by F64_LANES:
        code, last = f64_load(tile.values + i), f64_load(tile.lasts + i)
        level = f64_load(tile.firsts + i) + f64_min(code, last)
        if not clamp:
            level = f64_select(f64_less(last, code), none, level)
        i32_store_whole(
            tile.levels + i, f64_select(f64_less(f64_broadcast(-0.25), code), level, none)
        )


cdef inline bint is_bad_code(double code) noexcept nogil:
    return (code < 0) | (code == INFINITY) | (code > trunc(code))
