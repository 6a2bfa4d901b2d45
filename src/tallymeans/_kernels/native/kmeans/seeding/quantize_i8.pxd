# Rows as 8-bit integers, which spare k-means++ most of its reading: see shared/seeding.py.
#
# A row less the origin is step * q + e, where q is whole and e is what rounding lost. By the
# triangle inequality,
#     |x - c| >= |step_x q_x - step_c q_c| - |e_x| - |e_c|.
# The first term comes from two norms and an exact integer product. That cancels to within a few
# 2^-53 of the squared norms, whose root is below 1e-6 of the norms. So a row's slack is |e| plus
# that, and a trial cannot win a row that is farther than its closest centre plus both slacks.

cimport numpy as cnp
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int8_t, int16_t, int32_t, uint32_t
from read.arrays cimport doubles, pointer
from simd cimport *
from terms.tiles cimport TILE_ROWS

cdef enum:
    PAIR_BYTES = 2 * TILE_ROWS  # one pair of columns, for a whole tile
    CENTRES_AT_ONCE = 4
    CELL_VECTORS = 2

ctypedef struct QuantizedRows:
    int8_t *cells  # [tile][pair of columns][row][2]
    double *sizes  # [tile][step, norm, slack][row]
    Py_ssize_t n_pairs

ctypedef struct Sizes:
    double step, norm, slack


cdef inline int open_quantized(
    QuantizedRows *quantized, object source, Py_ssize_t n_rows, Py_ssize_t n_columns
) except -1:
    n_rows, quantized.n_pairs = round_up(n_rows, TILE_ROWS), (n_columns + 1) // 2
    quantized.cells = <int8_t *>pointer(source.cells, cnp.NPY_INT8, n_rows * 2 * quantized.n_pairs)
    quantized.sizes = doubles(source.sizes, n_rows * 3)
    return 0


cdef inline Sizes quantize_row(
    const double *row, const double *origin, Py_ssize_t d, double *cells
) noexcept nogil:
    """Write the row's cells, padded with zeros to a whole vector."""
    cdef f64s diff, cell, largest = f64_broadcast(0)
    cdef f64s norm = f64_broadcast(0), lost = f64_broadcast(0)
    # Adding this and taking it away rounds to a whole number.
    cdef f64s rounder = f64_broadcast(1.5 * 2.0 ** 52)
    cdef Sizes sizes
    cdef Py_ssize_t j
    for j from 0 <= j < d by F64_LANES:
        diff = f64_load_up_to(row + j, d - j) - f64_load_up_to(origin + j, d - j)
        f64_store(cells + j, diff)
        largest = f64_max(largest, f64_abs(diff))
    sizes.step = max(f64_largest(largest), 1e-150) / 127
    for j from 0 <= j < d by F64_LANES:
        diff = f64_load(cells + j)
        cell = (diff * f64_broadcast(1 / sizes.step) + rounder) - rounder
        f64_store(cells + j, cell)
        diff = diff - cell * f64_broadcast(sizes.step)
        norm, lost = f64_fma(cell, cell, norm), f64_fma(diff, diff, lost)
    sizes.norm = f64_sum(norm) * sizes.step * sizes.step
    # The other terms cover the cancellation in a distance made from norms, and underflow.
    sizes.slack = sqrt(f64_sum(lost)) + 1e-6 * sqrt(sizes.norm) + 1e-150
    if not sizes.norm < 1e300:
        sizes.slack = INFINITY
    return sizes


cdef inline void multiply(
    const int8_t *tile, Py_ssize_t n_pairs, const int16_t *centres, Py_ssize_t ahead,
    int32_t *products,
) noexcept nogil:
    """Fill products[centre][row] for CENTRES_AT_ONCE centres, laid out as [centre][column]."""
    cdef i32s sums[CENTRES_AT_ONCE][CELL_VECTORS]
    cdef i32s x[CELL_VECTORS]
    cdef i32s pair
    cdef Py_ssize_t row, j
    cdef int c, v
    for row from 0 <= row < TILE_ROWS by CELL_VECTORS * F32_LANES:
        for c in range(CENTRES_AT_ONCE):
            for v in range(CELL_VECTORS):
                sums[c][v] = i32_broadcast(0)
        for j in range(n_pairs):
            prefetch(tile + ahead + j * PAIR_BYTES // 2)
            for v in range(CELL_VECTORS):
                x[v] = pairs_load(tile + j * PAIR_BYTES + 2 * (row + v * F32_LANES))
            for c in range(CENTRES_AT_ONCE):
                pair = i32_broadcast_from(<const int32_t *>centres + c * n_pairs + j)
                for v in range(CELL_VECTORS):
                    sums[c][v] = sums[c][v] + pairs_dot(x[v], pair)
        for c in range(CENTRES_AT_ONCE):
            for v in range(CELL_VECTORS):
                i32_store(products + c * TILE_ROWS + row + v * F32_LANES, sums[c][v])


cdef inline uint32_t rows_in_reach(
    const double *sizes, const double *reach, Sizes centre, const int32_t *products
) noexcept nogil:
    """A bit for each row of the tile that may be within reach[row], which includes its slack."""
    cdef uint32_t beyond = 0
    cdef f64s sq_distance, limit
    cdef Py_ssize_t row
    for row from 0 <= row < TILE_ROWS by F64_LANES:
        sq_distance = f64_fma(
            f64_load(sizes + row) * f64_broadcast(-2 * centre.step), f64_load_i32(products + row),
            f64_load(sizes + TILE_ROWS + row) + f64_broadcast(centre.norm),
        )
        limit = f64_load(reach + row) + f64_broadcast(centre.slack)
        beyond |= <uint32_t>f64_below(limit * limit, sq_distance) << row
    return ~beyond
