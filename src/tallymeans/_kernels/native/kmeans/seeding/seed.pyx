"""The passes of k-means++ over dense rows."""

cimport numpy as cnp
from kmeans.dense.deciding cimport sq_distance_of
from kmeans.seeding.quantize_i8 cimport (
    CENTRES_AT_ONCE,
    PAIR_BYTES,
    QuantizedRows,
    Sizes,
    multiply,
    open_quantized,
    quantize_row,
    rows_in_reach,
)
from libc.math cimport INFINITY
from libc.stdint cimport int8_t, int16_t, int32_t, uint32_t
from read.arrays cimport doubles, scratch
from read.dense cimport Dense, RowReader, open_dense, open_reader, prefetch_row, read_row
from simd cimport *
from terms cimport DISTANCE, Tables
from terms.tiles cimport TILE_ROWS, TILE_VECTORS, Tile, open_tile, sum_rows

from tallymeans._kernels.shared.seeding import CHUNK_ROWS

cnp.import_array()

ctypedef struct Trials:
    const double *weights
    double *closest  # [row]
    double *errors  # [chunk][centre after the first]
    Py_ssize_t n_rows, n_centres, chunk_rows

ctypedef struct QuantizedCentres:
    int16_t *cells  # [centre][column]
    Sizes *sizes  # [centre]


cdef Trials open_trials(Py_ssize_t n_rows, Py_ssize_t k, weights, closest, errors) except *:
    cdef Py_ssize_t chunk = CHUNK_ROWS, n_errors = round_up(n_rows, chunk) // chunk * (k - 1)
    return Trials(
        doubles(weights, n_rows), doubles(closest, n_rows), doubles(errors, n_errors),
        n_rows, k, chunk,
    )


cdef inline void add_errors(
    Trials trials, Py_ssize_t row, const double *sq_distances
) noexcept nogil:
    """Count in one tile's sq_distances[centre][row]."""
    cdef double *errors = trials.errors + row // trials.chunk_rows * (trials.n_centres - 1)
    cdef f64s nearest[TILE_VECTORS]
    cdef f64s weight[TILE_VECTORS]
    cdef f64s total, tried
    cdef Py_ssize_t v, first, left, centre
    for v in range(TILE_VECTORS):
        # Lanes past the last row load as zero, so they add nothing.
        first = row + v * F64_LANES
        left = max(0, trials.n_rows - first)
        nearest[v] = f64_min(
            f64_load(sq_distances + v * F64_LANES), f64_load_up_to(trials.closest + first, left)
        )
        f64_store_up_to(trials.closest + first, nearest[v], left)
        weight[v] = f64_broadcast(1)
        if trials.weights != NULL:
            weight[v] = f64_load_up_to(trials.weights + first, left)
    for centre in range(1, trials.n_centres):
        total = f64_broadcast(0)
        for v in range(TILE_VECTORS):
            tried = f64_load(sq_distances + centre * TILE_ROWS + v * F64_LANES)
            total = f64_fma(weight[v], f64_min(tried, nearest[v]), total)
        errors[centre - 1] += f64_sum(total)


def try_centres(source, table, weights, closest, errors):
    """Reads source (n, d), the centres as table (d, k), and weights (n,) or None.

    Lowers closest (n,), and adds to errors (chunks, k - 1).
    """
    cdef list owner = []
    cdef Dense block
    cdef Tile tile
    open_dense(&block, source, owner)
    cdef Py_ssize_t row, k = table.shape[1]
    cdef Tables centres = Tables(doubles(table, block.n_columns * k), NULL, NULL, k)
    cdef Trials trials = open_trials(block.n_rows, k, weights, closest, errors)
    open_tile(&tile, &block, k, owner)
    with nogil:
        for row from 0 <= row < block.n_rows by TILE_ROWS:
            sum_rows(DISTANCE, &tile, centres, &block, row)
            add_errors(trials, row, tile.sums)


def try_centres_quantized(source, quantized, centres, origin, weights, closest, errors):
    """As `try_centres`, reading centres (k, d), the rows' QuantizedRows and their origin (d,)."""
    cdef list owner = []
    cdef Dense block
    cdef RowReader reader
    cdef QuantizedRows rounded_rows
    open_dense(&block, source, owner)
    open_reader(&reader, &block, owner)
    open_quantized(&rounded_rows, quantized, block.n_rows, block.n_columns)
    cdef Py_ssize_t row, k = len(centres), d = block.n_columns
    cdef const double *exact = doubles(centres, k * d)
    cdef QuantizedCentres rounded = quantize_centres(exact, doubles(origin, d), k, d, owner)
    cdef Trials trials = open_trials(block.n_rows, k, weights, closest, errors)
    cdef double *sq_distances = <double *>scratch(owner, k * TILE_ROWS * sizeof(double))
    # The tile after this one is sifted first, so that its rows have time to arrive.
    cdef uint32_t *near = <uint32_t *>scratch(owner, 2 * (k + 1) * sizeof(uint32_t))
    cdef uint32_t *near_next = near + k + 1
    with nogil:
        filter_tile(&rounded_rows, rounded, trials, &block, 0, near)
        for row from 0 <= row < block.n_rows by TILE_ROWS:
            if row + TILE_ROWS < block.n_rows:
                filter_tile(&rounded_rows, rounded, trials, &block, row + TILE_ROWS, near_next)
            measure_near(&reader, row, exact, k, near, sq_distances)
            add_errors(trials, row, sq_distances)
            near, near_next = near_next, near


cdef QuantizedCentres quantize_centres(
    const double *centres, const double *origin, Py_ssize_t k, Py_ssize_t d, list owner
) except *:
    cdef Py_ssize_t centre, j, width = round_up(d, 2)
    cdef double *cells = <double *>scratch(owner, d * sizeof(double))
    cdef QuantizedCentres rounded = QuantizedCentres(
        <int16_t *>scratch(owner, round_up(k, CENTRES_AT_ONCE) * width * sizeof(int16_t)),
        <Sizes *>scratch(owner, k * sizeof(Sizes)),
    )
    for centre in range(k):
        rounded.sizes[centre] = quantize_row(centres + centre * d, origin, d, cells)
        for j in range(d):
            rounded.cells[centre * width + j] = <int16_t><int32_t>cells[j]
    return rounded


cdef void filter_tile(
    const QuantizedRows *quantized, QuantizedCentres centres, Trials trials, const Dense *block,
    Py_ssize_t first_row,
    uint32_t *near,
) noexcept nogil:
    """Mark the rows of a tile that each centre may win, and in near[n_centres] their union."""
    cdef Py_ssize_t i, first, k = trials.n_centres, left = trials.n_rows - first_row
    cdef Py_ssize_t tile_bytes = quantized.n_pairs * PAIR_BYTES
    cdef const int8_t *tile = quantized.cells + first_row // TILE_ROWS * tile_bytes
    cdef const double *sizes = quantized.sizes + 3 * first_row
    cdef double reach[TILE_ROWS]
    cdef int32_t products[CENTRES_AT_ONCE * TILE_ROWS]
    cdef uint32_t rows = 0, present = <uint32_t>((1ULL << min(left, <Py_ssize_t>TILE_ROWS)) - 1)
    cdef f64s sq_distance
    for i from 0 <= i < TILE_ROWS by F64_LANES:
        sq_distance = f64_load_up_to(trials.closest + first_row + i, max(0, left - i))
        f64_store(reach + i, f64_sqrt(sq_distance) + f64_load(sizes + 2 * TILE_ROWS + i))
    for first from 0 <= first < k by CENTRES_AT_ONCE:
        # The first two rounds each ask for half of the next tile.
        multiply(
            tile, quantized.n_pairs, centres.cells + first * 2 * quantized.n_pairs,
            tile_bytes + (first > 0) * tile_bytes // 2, products,
        )
        for i in range(first, min(first + CENTRES_AT_ONCE, k)):
            near[i] = present & rows_in_reach(
                sizes, reach, centres.sizes[i], products + (i - first) * TILE_ROWS
            )
            rows |= near[i]
    near[k] = rows
    while rows:
        prefetch_row(block, first_row + lowest_bit(rows))
        rows &= rows - 1


cdef void measure_near(
    RowReader *reader, Py_ssize_t first_row, const double *centres, Py_ssize_t k,
    const uint32_t *near, double *sq_distances,
) noexcept nogil:
    """Fill sq_distances[centre][row] with the marked distances, and the rest with infinity."""
    cdef Py_ssize_t i, first, centre, d = reader.block.n_columns
    cdef uint32_t marked, rows = near[k]
    cdef const double *values
    for i from 0 <= i < k * TILE_ROWS by F64_LANES:
        f64_store(sq_distances + i, f64_broadcast(INFINITY))
    while rows:
        i, rows = lowest_bit(rows), rows & (rows - 1)
        values = read_row(reader, first_row + i)
        for first from 0 <= first < k by 32:
            marked = 0
            for centre in range(min(k - first, <Py_ssize_t>32)):
                marked |= (near[first + centre] >> i & 1) << centre
            while marked:
                centre, marked = first + lowest_bit(marked), marked & (marked - 1)
                sq_distances[centre * TILE_ROWS + i] = (
                    sq_distance_of(values, centres + centre * d, d)
                )


def quantize_rows(source, origin, quantized):
    """Reads source (n, d) and origin (d,). Writes the first n of the QuantizedRows."""
    cdef list owner = []
    cdef Dense block
    cdef RowReader reader
    cdef QuantizedRows target
    open_dense(&block, source, owner)
    open_reader(&reader, &block, owner)
    open_quantized(&target, quantized, block.n_rows, block.n_columns)
    cdef Py_ssize_t row, j, lane, d = block.n_columns, n_pairs = target.n_pairs
    cdef const double *middle = doubles(origin, d)
    cdef double *cells = <double *>scratch(owner, d * sizeof(double))
    cdef int8_t *narrowed = <int8_t *>scratch(owner, d)
    cdef int16_t *pairs
    cdef double *sizes
    cdef Sizes found
    with nogil:
        for row in range(block.n_rows):
            prefetch_row(&block, row + 1 + 512 // d)
            found, lane = quantize_row(read_row(&reader, row), middle, d, cells), row % TILE_ROWS
            for j in range(d):
                narrowed[j] = <int8_t><int32_t>cells[j]
            pairs = <int16_t *>target.cells + (row - lane) * n_pairs + lane
            for j in range(n_pairs):
                pairs[j * TILE_ROWS] = (<const int16_t *>narrowed)[j]
            sizes = target.sizes + 3 * (row - lane) + lane
            sizes[0], sizes[TILE_ROWS], sizes[2 * TILE_ROWS] = found.step, found.norm, found.slack
