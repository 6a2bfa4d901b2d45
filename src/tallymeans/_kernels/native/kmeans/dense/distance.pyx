"""Squared distances from dense rows, in float64."""

cimport numpy as cnp
from kmeans.dense.by_norms cimport ByNorms, measure_by_norms, open_by_norms
from kmeans.dense.deciding cimport deciding_distances
from kmeans.dense.heap cimport Heap
from kmeans.dense.smallest cimport SELECTED_ROWS, select_smallest
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t
from read.arrays cimport doubles, floats, ints, scratch
from read.dense cimport (
    Dense, RowReader, open_array, open_dense, open_reader, prefetch_row, read_row,
)
from read.sparse cimport Cells
from simd cimport *
from terms cimport DECIDING_DISTANCE, DISTANCE, Tables
from terms.cells cimport add_cells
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


def to_all_by_norms(source, table, out):
    """Reads source (n, d) and a NormTable. Writes out (n, k)."""
    cdef list owner = []
    cdef Dense block
    cdef RowReader reader
    cdef ByNorms job
    open_dense(&block, source, owner)
    open_reader(&reader, &block, owner)
    open_by_norms(&job, &reader, table, owner)
    cdef double *sq_distances = doubles(out, block.n_rows * job.k)
    cdef Py_ssize_t row
    cdef bint finite = True
    with nogil:
        for row from 0 <= row < block.n_rows by job.n_held:
            finite &= measure_by_norms(&job, row, sq_distances + row * job.k)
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
    cdef Py_ssize_t row, n_rows = len(sq_distances)
    cdef Py_ssize_t k = sq_distances.shape[1], n = indices.shape[1]
    cdef const double *values = doubles(sq_distances, n_rows * k)
    cdef Heap best = Heap(ints(indices, n_rows * n), doubles(smallest, n_rows * n), n)
    with nogil:
        for row from 0 <= row < n_rows by SELECTED_ROWS:
            select_smallest(
                values + row * k, min(n_rows - row, <Py_ssize_t>SELECTED_ROWS), k,
                Heap(best.indices + row * n, best.values + row * n, n),
            )


def take_roots(values, out):
    """Reads values, of any shape. Writes out, of that shape: float32, or else it may be values."""
    cdef Py_ssize_t i, n = values.size, whole = n - n % F64_LANES
    cdef const double *cells = doubles(values, n)
    cdef float *singles = floats(out, n) if out.itemsize == 4 else NULL
    cdef double *roots = doubles(out, n) if singles == NULL else NULL
    with nogil:
        if singles == NULL:
            for i from 0 <= i < n by F64_LANES:
                f64_store_up_to(roots + i, f64_sqrt(f64_load_up_to(cells + i, n - i)), n - i)
        else:
            for i from 0 <= i < whole by F64_LANES:
                f64_store_as_f32(singles + i, f64_sqrt(f64_load(cells + i)))
            for i in range(whole, n):
                singles[i] = <float>sqrt(cells[i])


def nearest_few(cnp.ndarray values, table, Py_ssize_t n):
    """Reads values (rows, d) and the centres as table (d, k). Returns two (rows, n) arrays."""
    cdef list owner = []
    cdef Dense block
    open_array(&block, values)
    cdef Py_ssize_t first, row, i, d = block.n_columns, k = table.shape[1]
    cdef Py_ssize_t count = min(block.n_rows, <Py_ssize_t>SELECTED_ROWS)
    cdef Tables centres = Tables(doubles(table, d * k), NULL, NULL, k)
    cdef double *cells = <double *>scratch(owner, (2 * d + (count + 1) * k + F64_LANES) * 8)
    cdef double *sq_distances = cells + d + F64_LANES
    cdef const double *zeros = sq_distances + count * k
    cdef int32_t *columns = <int32_t *>(zeros + k)
    cdef cnp.npy_intp[2] shape = [block.n_rows, n]
    if not 0 < n <= k:
        return None
    indices = cnp.PyArray_EMPTY(2, shape, cnp.NPY_INT32, 0)
    distances = cnp.PyArray_EMPTY(2, shape, cnp.NPY_FLOAT64, 0)
    cdef Heap best = Heap(ints(indices, 0), doubles(distances, 0), n)
    for i in range(d):
        columns[i] = i
    # Too brief to be worth letting go of the GIL.
    for first from 0 <= first < block.n_rows by SELECTED_ROWS:
        count = min(count, block.n_rows - first)
        for row in range(count):
            block.convert(
                block.data + (first + row) * block.row_stride, block.column_stride, NULL, d, cells
            )
            add_cells(
                DECIDING_DISTANCE, Cells(columns, cells, d), centres, zeros, sq_distances + row * k
            )
        select_smallest(sq_distances, count, k, best)
        for i in range(count * n):
            if not best.values[i] < INFINITY:
                return None
            best.values[i] = sqrt(best.values[i])
        best.indices, best.values = best.indices + count * n, best.values + count * n
    return indices, distances
