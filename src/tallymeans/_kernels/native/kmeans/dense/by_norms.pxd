# Squared distances as |x|^2 + |c|^2 - 2 x.c: one operation a cell, where differences take two.
#
# Rows and centres are measured from an origin among the centres. With N = |x|^2 + |c|^2, rounding
# moves the result by at most 2 d epsilon N. One that is above N / MOST_CANCELLED is thus right to
# 1e-10 for 3,000 columns, even if every rounding leans one way. Any other is measured again, by
# differences.
#
# The origin is a median, so pixels and counts keep most of their zeros, which are skipped.

from kmeans.dense.deciding cimport sq_distance_of
from libc.math cimport INFINITY
from libc.stdint cimport uint64_t
from libc.string cimport memset
from read.arrays cimport doubles, scratch
from read.dense cimport RowReader, prefetch_row, read_row
from simd cimport *

cdef enum:
    MOST_CANCELLED = 128
    PANEL = 16  # centres stored side by side
    PANEL_VECTORS = PANEL // F64_LANES
    SUMMED_ROWS = 3 * REGISTERS // 4 // PANEL_VECTORS  # their sums take three registers in four
    CHUNK_COLUMNS = 128  # of a panel, which stay in the first-level cache
    HELD_CELLS = 40_000  # of rows, which stay in the second

# The first four are as in `NormTable`.
ctypedef struct ByNorms:
    const double *centres
    const double *origin
    const double *panels
    const double *sq_norms
    RowReader *reader
    bint has_zeros  # whether much of the origin is 0
    Py_ssize_t k, d, n_held, step, n_chunks
    double *rows  # [held row][column], less the origin
    double *row_norms
    uint64_t *is_filled  # [tile of rows][chunk]: a bit for each vector of columns that is not all 0
    double *products  # [held row][slot of one panel]


cdef inline int open_by_norms(ByNorms *job, RowReader *reader, object table, list owner) except -1:
    cdef Py_ssize_t k = len(table.centres), d = reader.block.n_columns, n_slots = round_up(k, PANEL)
    job.reader, job.k, job.d, job.step = reader, k, d, (round_up(d, 8) // 8 | 1) * 8
    job.centres, job.origin = doubles(table.centres, k * d), doubles(table.origin, d)
    job.panels = doubles(table.panels, n_slots * round_up(d, 8))
    job.sq_norms = doubles(table.sq_norms, n_slots)
    cdef Py_ssize_t j, n_zeros = 0
    for j in range(d):
        n_zeros += job.origin[j] == 0
    job.has_zeros = 4 * n_zeros > d
    job.n_chunks = round_up(d, CHUNK_COLUMNS) // CHUNK_COLUMNS
    # Each turn reads all the centres, so none should be for a few rows left over.
    cdef Py_ssize_t n_turns = max(1, reader.block.n_rows // max(1, min(HELD_CELLS // d, 64)))
    job.n_held = round_up((reader.block.n_rows + n_turns - 1) // n_turns, SUMMED_ROWS)
    job.rows = <double *>scratch(owner, job.n_held * (job.step + PANEL + 1) * 8)
    job.products = job.rows + job.n_held * job.step
    job.row_norms = job.products + job.n_held * PANEL
    job.is_filled = <uint64_t *>scratch(owner, job.n_held // SUMMED_ROWS * job.n_chunks * 8)
    return 0


cdef inline bint measure_by_norms(ByNorms *job, Py_ssize_t first_row, double *out) noexcept nogil:
    """For as many rows as it holds. Returns whether all the distances are finite."""
    cdef Py_ssize_t i, first, column, n_rows = min(job.n_held, job.reader.block.n_rows - first_row)
    cdef bint finite = True
    memset(job.is_filled, 0, job.n_held // SUMMED_ROWS * job.n_chunks * 8)
    for i in range(n_rows):
        prefetch_row(job.reader.block, first_row + i + 1)
        if job.has_zeros:
            hold_row(True, job, read_row(job.reader, first_row + i), i)
        else:
            hold_row(False, job, read_row(job.reader, first_row + i), i)
    for first from 0 <= first < job.k by PANEL:
        memset(job.products, 0, job.n_held * PANEL * 8)
        for column from 0 <= column < job.d by CHUNK_COLUMNS:
            for i from 0 <= i < n_rows by SUMMED_ROWS:
                if i + 1 == n_rows:
                    add_products(1, job, i, first, column)
                else:
                    add_products(SUMMED_ROWS, job, i, first, column)
        for i in range(n_rows):
            finite &= write_distances(job, i, first_row + i, first, out + i * job.k)
    return finite


cdef inline void hold_row(
    bint skips_zeros, ByNorms *job, const double *values, Py_ssize_t i
) noexcept nogil:
    cdef f64s x, total = f64_broadcast(0)
    cdef Py_ssize_t chunk, first, j, d = job.d
    cdef const double *origin = job.origin
    cdef double *row = job.rows + i * job.step
    cdef uint64_t bits, bit
    for chunk in range(job.n_chunks):
        bits, bit, first = 0, 1, chunk * CHUNK_COLUMNS
        for j from first <= j < min(d, first + CHUNK_COLUMNS) by F64_LANES:
            x = f64_load_up_to(values + j, d - j) - f64_load_up_to(origin + j, d - j)
            f64_store(row + j, x)
            total = f64_fma(x, x, total)
            # A NaN may pass for 0 here, since it spoils the norm.
            if not skips_zeros or f64_below(f64_broadcast(0), f64_abs(x)):
                bits |= bit
            bit += bit
        job.is_filled[i // SUMMED_ROWS * job.n_chunks + chunk] |= bits
    job.row_norms[i] = f64_sum(total)


cdef inline void add_products(
    int n_rows, const ByNorms *job, Py_ssize_t row, Py_ssize_t first, Py_ssize_t column
) noexcept nogil:
    cdef const double *cells = job.panels + first * round_up(job.d, 8) + column * PANEL
    # The tiles of rows share out the fetching of the next chunk.
    cdef const double *ahead = cells + CHUNK_COLUMNS * (PANEL + row // SUMMED_ROWS)
    cdef const double *values = job.rows + row * job.step + column
    cdef double *products = job.products + row * PANEL
    cdef f64s sums[SUMMED_ROWS][PANEL_VECTORS]
    cdef f64s centres, x
    cdef Py_ssize_t j, pair, half, start, stop, step = job.step
    cdef uint64_t past
    cdef uint64_t bits = job.is_filled[row // SUMMED_ROWS * job.n_chunks + column // CHUNK_COLUMNS]
    cdef int r, v
    for r in range(n_rows):
        for v in range(PANEL_VECTORS):
            sums[r][v] = f64_load(products + r * PANEL + v * F64_LANES)
    while bits:
        # Adding the lowest bit carries it to just past its run of ones.
        start, past = lowest_bit(bits), bits + (bits & -bits)
        stop, bits = lowest_bit(past) if past else 64, bits & past
        # Two columns a turn make the loop short enough for its end to be foreseen.
        for pair from start * F64_LANES <= pair < stop * F64_LANES by 2:
            prefetch(ahead + pair)
            for half in range(2):
                j = pair + half
                for v in range(PANEL_VECTORS):
                    centres = f64_load(cells + j * PANEL + v * F64_LANES)
                    for r in range(n_rows):
                        x = f64_broadcast(values[r * step + j])
                        sums[r][v] = f64_fma(x, centres, sums[r][v])
    for r in range(n_rows):
        for v in range(PANEL_VECTORS):
            f64_store(products + r * PANEL + v * F64_LANES, sums[r][v])


cdef inline bint write_distances(
    ByNorms *job, Py_ssize_t held, Py_ssize_t row, Py_ssize_t first, double *out
) noexcept nogil:
    cdef Py_ssize_t slot, centre, n_slots = min(<Py_ssize_t>PANEL, job.k - first)
    cdef f64s norms, sq_distances
    cdef int unsound = (1 << n_slots) - 1
    cdef bint finite = True
    for slot from 0 <= slot < n_slots by F64_LANES:
        norms = f64_broadcast(job.row_norms[held]) + f64_load(job.sq_norms + first + slot)
        sq_distances = f64_fma(
            f64_load(job.products + held * PANEL + slot), f64_broadcast(-2), norms
        )
        f64_store_up_to(out + first + slot, sq_distances, n_slots - slot)
        unsound &= ~((
            f64_below(norms * f64_broadcast(1.0 / MOST_CANCELLED), sq_distances)
            & f64_below(sq_distances, f64_broadcast(INFINITY))
        ) << slot)
    while unsound:
        centre, unsound = first + lowest_bit(unsound), unsound & (unsound - 1)
        out[centre] = sq_distance_of(read_row(job.reader, row), job.centres + centre * job.d, job.d)
        finite &= out[centre] < INFINITY
    return finite
