"""The passes of k-means++ over dense rows."""

cimport numpy as cnp
from arrays cimport doubles, scratch
from dense cimport Dense, RowReader, open_dense, open_reader, prefetch_row, read_row
from libc.math cimport INFINITY
from libc.stdint cimport int8_t, int16_t, int32_t, uint32_t
from simd cimport *
from sketch cimport (
    CENTRES_AT_ONCE,
    PAIR_BYTES,
    Sizes,
    Sketch,
    multiply,
    open_sketch,
    round_row,
    rows_in_reach,
)
from terms cimport DISTANCE, Tables
from tiles cimport TILE_ROWS, TILE_VECTORS, Tile, open_tile, sum_rows

from tallymeans._kernels.arguments import CHUNK_ROWS

cnp.import_array()
BACKEND = INSTRUCTION_SET.decode()

ctypedef struct Trials:
    const double *weights
    double *closest  # [row]
    double *errors  # [chunk][centre after the first]
    Py_ssize_t n_rows, n_centres, chunk_rows

ctypedef struct Rounded:
    int16_t *codes  # [centre][column]
    Sizes *sizes  # [centre]


cdef Trials open_trials(Py_ssize_t n_rows, Py_ssize_t k, weights, closest, errors) except *:
    cdef Py_ssize_t chunk = CHUNK_ROWS, n_errors = round_up(n_rows, chunk) // chunk * (k - 1)
    return Trials(
        doubles(weights, n_rows), doubles(closest, n_rows), doubles(errors, n_errors),
        n_rows, k, chunk,
    )


cdef inline void add_errors(Trials trials, Py_ssize_t row, const double *squares) noexcept nogil:
    """Count in one tile's squares[centre][row]."""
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
            f64_load(squares + v * F64_LANES), f64_load_up_to(trials.closest + first, left)
        )
        f64_store_up_to(trials.closest + first, nearest[v], left)
        weight[v] = f64_all(1)
        if trials.weights != NULL:
            weight[v] = f64_load_up_to(trials.weights + first, left)
    for centre in range(1, trials.n_centres):
        total = f64_all(0)
        for v in range(TILE_VECTORS):
            tried = f64_load(squares + centre * TILE_ROWS + v * F64_LANES)
            total = f64_fma(weight[v], f64_min(tried, nearest[v]), total)
        errors[centre - 1] += f64_sum(total)


def try_centres(source, table, weights, closest, errors):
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


def try_sketched_centres(source, sketch, centres, origin, weights, closest, errors):
    cdef list owner = []
    cdef Dense block
    cdef RowReader reader
    cdef Sketch rounded_rows
    open_dense(&block, source, owner)
    open_reader(&reader, &block, owner)
    open_sketch(&rounded_rows, sketch, block.n_rows, block.n_columns)
    cdef Py_ssize_t row, k = len(centres), d = block.n_columns
    cdef const double *exact = doubles(centres, k * d)
    cdef Rounded rounded = round_centres(exact, doubles(origin, d), k, d, owner)
    cdef Trials trials = open_trials(block.n_rows, k, weights, closest, errors)
    cdef double *squares = <double *>scratch(owner, k * TILE_ROWS * sizeof(double))
    # The tile after this one is sifted first, so that its rows have time to arrive.
    cdef uint32_t *near = <uint32_t *>scratch(owner, 2 * (k + 1) * sizeof(uint32_t))
    cdef uint32_t *near_next = near + k + 1
    with nogil:
        sift(&rounded_rows, rounded, trials, &block, 0, near)
        for row from 0 <= row < block.n_rows by TILE_ROWS:
            if row + TILE_ROWS < block.n_rows:
                sift(&rounded_rows, rounded, trials, &block, row + TILE_ROWS, near_next)
            measure_near(&reader, row, exact, k, near, squares)
            add_errors(trials, row, squares)
            near, near_next = near_next, near


cdef Rounded round_centres(
    const double *centres, const double *origin, Py_ssize_t k, Py_ssize_t d, list owner
) except *:
    cdef Py_ssize_t centre, j, width = round_up(d, 2)
    cdef double *codes = <double *>scratch(owner, d * sizeof(double))
    cdef Rounded rounded = Rounded(
        <int16_t *>scratch(owner, round_up(k, CENTRES_AT_ONCE) * width * sizeof(int16_t)),
        <Sizes *>scratch(owner, k * sizeof(Sizes)),
    )
    for centre in range(k):
        rounded.sizes[centre] = round_row(centres + centre * d, origin, d, codes)
        for j in range(d):
            rounded.codes[centre * width + j] = <int16_t><int32_t>codes[j]
    return rounded


cdef void sift(
    const Sketch *sketch, Rounded centres, Trials trials, const Dense *block, Py_ssize_t first_row,
    uint32_t *near,
) noexcept nogil:
    """Mark the rows of a tile that each centre may win, and in near[n_centres] their union."""
    cdef Py_ssize_t i, first, k = trials.n_centres, left = trials.n_rows - first_row
    cdef Py_ssize_t tile_bytes = sketch.n_pairs * PAIR_BYTES
    cdef const int8_t *tile = sketch.codes + first_row // TILE_ROWS * tile_bytes
    cdef const double *sizes = sketch.sizes + 3 * first_row
    cdef double reach[TILE_ROWS]
    cdef int32_t products[CENTRES_AT_ONCE * TILE_ROWS]
    cdef uint32_t rows = 0, present = <uint32_t>((1ULL << min(left, <Py_ssize_t>TILE_ROWS)) - 1)
    cdef f64s square
    for i from 0 <= i < TILE_ROWS by F64_LANES:
        square = f64_load_up_to(trials.closest + first_row + i, max(0, left - i))
        f64_store(reach + i, f64_sqrt(square) + f64_load(sizes + 2 * TILE_ROWS + i))
    for first from 0 <= first < k by CENTRES_AT_ONCE:
        # The first two rounds each ask for half of the next tile.
        multiply(
            tile, sketch.n_pairs, centres.codes + first * 2 * sketch.n_pairs,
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
    const uint32_t *near, double *squares,
) noexcept nogil:
    """Fill squares[centre][row] with the marked distances, and the rest with infinity."""
    cdef Py_ssize_t i, first, centre, d = reader.block.n_columns
    cdef uint32_t marked, rows = near[k]
    cdef const double *values
    for i from 0 <= i < k * TILE_ROWS by F64_LANES:
        f64_store(squares + i, f64_all(INFINITY))
    while rows:
        i, rows = lowest_bit(rows), rows & (rows - 1)
        values = read_row(reader, first_row + i)
        for first from 0 <= first < k by 32:
            marked = 0
            for centre in range(min(k - first, <Py_ssize_t>32)):
                marked |= (near[first + centre] >> i & 1) << centre
            while marked:
                centre, marked = first + lowest_bit(marked), marked & (marked - 1)
                squares[centre * TILE_ROWS + i] = squared_distance(values, centres + centre * d, d)


cdef inline double squared_distance(const double *a, const double *b, Py_ssize_t d) noexcept nogil:
    cdef f64s gap, even = f64_all(0), odd = f64_all(0)
    cdef Py_ssize_t j, whole = d - d % (2 * F64_LANES)
    for j from 0 <= j < whole by 2 * F64_LANES:
        gap = f64_load(a + j) - f64_load(b + j)
        even = f64_fma(gap, gap, even)
        gap = f64_load(a + j + F64_LANES) - f64_load(b + j + F64_LANES)
        odd = f64_fma(gap, gap, odd)
    for j from whole <= j < d by F64_LANES:
        gap = f64_load_up_to(a + j, d - j) - f64_load_up_to(b + j, d - j)
        even = f64_fma(gap, gap, even)
    return f64_sum(even + odd)


def sketch_rows(source, origin, sketch):
    cdef list owner = []
    cdef Dense block
    cdef RowReader reader
    cdef Sketch target
    open_dense(&block, source, owner)
    open_reader(&reader, &block, owner)
    open_sketch(&target, sketch, block.n_rows, block.n_columns)
    cdef Py_ssize_t row, j, lane, d = block.n_columns, n_pairs = target.n_pairs
    cdef const double *middle = doubles(origin, d)
    cdef double *codes = <double *>scratch(owner, d * sizeof(double))
    cdef int8_t *packed = <int8_t *>scratch(owner, d)
    cdef int16_t *pairs
    cdef double *sizes
    cdef Sizes found
    with nogil:
        for row in range(block.n_rows):
            prefetch_row(&block, row + 1 + 512 // d)
            found, lane = round_row(read_row(&reader, row), middle, d, codes), row % TILE_ROWS
            for j in range(d):
                packed[j] = <int8_t><int32_t>codes[j]
            pairs = <int16_t *>target.codes + (row - lane) * n_pairs + lane
            for j in range(n_pairs):
                pairs[j * TILE_ROWS] = (<const int16_t *>packed)[j]
            sizes = target.sizes + 3 * (row - lane) + lane
            sizes[0], sizes[TILE_ROWS], sizes[2 * TILE_ROWS] = found.step, found.norm, found.slack
