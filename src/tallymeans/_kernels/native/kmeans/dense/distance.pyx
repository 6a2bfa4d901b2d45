"""Squared distances from dense rows, as float64 sums of squared differences."""

cimport numpy as cnp
from kmeans.dense.deciding cimport deciding_distances
from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from read.arrays cimport doubles, ints
from read.dense cimport Dense, RowReader, open_dense, open_reader, prefetch_row, read_row
from simd cimport *
from terms cimport DECIDING_DISTANCE, DISTANCE, Tables
from terms.tiles cimport TILE_ROWS, Tile, every_row, open_tile, sum_rows, unsound_rows, write_sums

cnp.import_array()


def to_all(source, table, bint deciding, out):
    """Reads source (n, d) and the centres as table (d, k). Writes out (n, k)."""
    cdef list owner = []
    cdef Dense block
    cdef Tile tile
    open_dense(&block, source, owner)
    cdef Py_ssize_t row, k = table.shape[1]
    cdef Tables centres = Tables(doubles(table, block.n_columns * k), NULL, NULL, k)
    cdef double *sq_distances = doubles(out, block.n_rows * k)
    cdef bint finite = True
    open_tile(&tile, &block, k, owner)
    with nogil:
        for row from 0 <= row < block.n_rows by TILE_ROWS:
            if deciding:
                sum_rows(DECIDING_DISTANCE, &tile, centres, &block, row)
            else:
                sum_rows(DISTANCE, &tile, centres, &block, row)
            finite &= not unsound_rows(&tile, k)
            write_sums(&tile, every_row(&tile), k, NULL, sq_distances + row * k)
    return finite


def to_own(source, centres, labels, out):
    """Reads source (n, d), centres (k, d) and labels (n,). Writes out (n,)."""
    cdef list owner = []
    cdef Dense block
    cdef RowReader readers[F64_LANES]
    open_dense(&block, source, owner)
    cdef Py_ssize_t first, i, row, d = block.n_columns, lead = 1 + 1024 // d
    cdef const double *table = doubles(centres, len(centres) * d)
    cdef const int32_t *own = ints(labels, block.n_rows)
    cdef double *sq_distances = doubles(out, block.n_rows)
    cdef const double *rows[F64_LANES]
    cdef const double *own_centres[F64_LANES]
    for i in range(F64_LANES):
        open_reader(&readers[i], &block, owner)
    # One tile of a column-major block holds all the rows of a vector.
    cdef bint has_tile = readers[0].capacity > 1
    with nogil:
        for first from 0 <= first < block.n_rows by F64_LANES:
            for i in range(F64_LANES):
                row = min(first + i, block.n_rows - 1)
                prefetch_row(&block, row + lead)
                rows[i] = read_row(&readers[0 if has_tile else i], row)
                own_centres[i] = table + own[row] * d
            f64_store_up_to(
                sq_distances + first, deciding_distances(rows, own_centres, d), block.n_rows - first
            )


def keep_smallest(sq_distances, indices, smallest):
    """Reads sq_distances (n, k). Writes indices (n, m) int32 and smallest (n, m)."""
    cdef Py_ssize_t _row, centre, n_rows = len(sq_distances)
    cdef Py_ssize_t k = sq_distances.shape[1], n = indices.shape[1]
    cdef const double *values = doubles(sq_distances, n_rows * k)
    cdef int32_t *kept = ints(indices, n_rows * n)
    cdef double *kept_values = doubles(smallest, n_rows * n)
    with nogil:
        for _row in range(n_rows):
            # A heap with the worst on top, which is then taken apart from the back.
            for centre in range(n):
                kept[centre], kept_values[centre] = k + n - centre, INFINITY
            for centre in range(k):
                if values[centre] < kept_values[0] or centre < n:
                    replace_top(kept, kept_values, n, centre, values[centre])
            for centre in range(n - 1, 0, -1):
                move_top_to_end(kept, kept_values, centre)
            values, kept, kept_values = values + k, kept + n, kept_values + n


cdef inline bint is_worse(double value, int32_t index, double other, int32_t at) noexcept nogil:
    return value > other or (value == other and index > at)


cdef inline void replace_top(
    int32_t *indices, double *values, Py_ssize_t n, int32_t index, double value
) noexcept nogil:
    cdef Py_ssize_t hole = 0, child = 1
    while child < n:
        if child + 1 < n:
            child += is_worse(values[child + 1], indices[child + 1], values[child], indices[child])
        if not is_worse(values[child], indices[child], value, index):
            break
        indices[hole], values[hole] = indices[child], values[child]
        hole, child = child, 2 * child + 1
    indices[hole], values[hole] = index, value


cdef inline void move_top_to_end(int32_t *indices, double *values, Py_ssize_t end) noexcept nogil:
    cdef int32_t index = indices[end]
    cdef double value = values[end]
    indices[end], values[end] = indices[0], values[0]
    replace_top(indices, values, end, index, value)
