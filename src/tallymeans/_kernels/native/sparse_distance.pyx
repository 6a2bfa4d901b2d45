"""Squared distances and nearest centres of CSR rows, at a cost that follows the stored cells."""

cimport numpy as cnp
from arrays cimport doubles, ints, scratch
from cells cimport add_cells
from centres cimport Centres, add_exactly, open_centres
from coarse cimport multiply_coarsely
from dense cimport Dense, RowReader, open_dense, open_reader, read_row
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcpy
from simd cimport *
from sparse cimport Cells, Sparse, cells_after, open_sparse, read_cells, squared_norm
from terms cimport PRODUCT, Tables

from tallymeans._kernels.arguments import CANCELLATION_LIMIT

cnp.import_array()
BACKEND = INSTRUCTION_SET.decode()

cdef double cancellation_limit = CANCELLATION_LIMIT

ctypedef struct Job:
    Sparse block
    Centres centres
    uint64_t *unstored  # scratch: a centre's support less the row's columns
    double *scores  # scratch: [centre], padded to a whole vector
    const double *zeros


cdef int open_job(Job *job, object block, object centres, list owner) except -1:
    open_sparse(&job.block, block, owner)
    open_centres(&job.centres, centres, job.block.n_columns)
    job.unstored = <uint64_t *>scratch(owner, job.centres.n_words * sizeof(uint64_t))
    job.scores = <double *>scratch(owner, 2 * (job.centres.n_centres + F32_LANES) * sizeof(double))
    job.zeros = job.scores + job.centres.n_centres + F32_LANES
    return 0


cdef double sum_unstored(Job *job, Cells cells, Py_ssize_t centre) noexcept nogil:
    cdef const Centres *centres = &job.centres
    cdef Py_ssize_t i, word
    cdef uint64_t bits
    cdef double value, total = 0
    memcpy(job.unstored, centres.support + centre * centres.n_words, centres.n_words * 8)
    for i in range(cells.count):
        job.unstored[cells.columns[i] >> 6] &= ~(1ULL << (cells.columns[i] & 63))
    for word in range(centres.n_words):
        bits = job.unstored[word]
        while bits:
            value = centres.table[(word * 64 + lowest_bit(bits)) * centres.n_centres + centre]
            total += value * value
            bits &= bits - 1
    return total


cdef bint measure(
    Job *job, Cells cells, Py_ssize_t first, Py_ssize_t count, double *out
) noexcept nogil:
    """The deciding distances to `count` centres from `first` on. Returns whether all are finite."""
    cdef const Centres *centres = &job.centres
    cdef double stored_parts[F64_LANES]
    cdef Py_ssize_t done, i, left, centre
    cdef f64s entries, gap, stored, high, low, rest
    cdef bint finite = True
    for done from 0 <= done < count by F64_LANES:
        left, centre = min(count - done, <Py_ssize_t>F64_LANES), first + done
        stored = high = low = f64_all(0)
        for i in range(cells.count):
            entries = f64_load_up_to(
                centres.table + cells.columns[i] * centres.n_centres + centre, left
            )
            gap = f64_all(cells.values[i]) - entries
            stored = stored + gap * gap
            add_exactly(&high, &low, entries * entries)
        rest = (f64_load_up_to(centres.norm_high + centre, left) - high) + (
            f64_load_up_to(centres.norm_low + centre, left) - low
        )
        f64_store_up_to(out + done, stored + rest, left)
        f64_store(stored_parts, stored)
        for i in range(left):
            if not out[done + i] >= cancellation_limit * centres.norm_high[centre + i]:
                out[done + i] = stored_parts[i] + sum_unstored(job, cells, centre + i)
            finite &= out[done + i] < INFINITY
    return finite


cdef inline void multiply(const Job *job, Cells cells, double *products) noexcept nogil:
    cdef Tables tables = Tables(job.centres.table, NULL, NULL, job.centres.n_centres)
    add_cells(PRODUCT, cells, tables, job.zeros, products)


cdef inline bint measure_by_norms(Job *job, Cells cells, double *out) noexcept nogil:
    """Distances from norms and products. Returns whether none lost digits that way."""
    cdef Py_ssize_t first, left, k = job.centres.n_centres
    cdef f64s norms, square, norm = f64_all(squared_norm(cells))
    cdef int sound, all_lanes = (1 << F64_LANES) - 1, all_sound = all_lanes
    multiply(job, cells, job.scores)
    for first from 0 <= first < k by F64_LANES:
        left = k - first
        norms = norm + f64_load_up_to(job.centres.norm_high + first, left)
        square = f64_fma(f64_load_up_to(job.scores + first, left), f64_all(-2), norms)
        sound = f64_below(norms, square * f64_all(16)) & f64_below(square, f64_all(INFINITY))
        all_sound &= sound | (all_lanes << min(left, <Py_ssize_t>F64_LANES))
        f64_store_up_to(out + first, square, left)
    return all_sound == all_lanes


def to_all(block, centres, bint deciding, out):
    cdef list owner = []
    cdef Job job
    open_job(&job, block, centres, owner)
    cdef Py_ssize_t row, k = job.centres.n_centres
    cdef double *squares = doubles(out, job.block.n_rows * k)
    cdef Cells cells
    cdef bint finite = True
    with nogil:
        for row in range(job.block.n_rows):
            cells = read_cells(&job.block, row)
            if deciding or not measure_by_norms(&job, cells, squares + row * k):
                finite &= measure(&job, cells, 0, k, squares + row * k)
    return finite


def to_own(block, centres, labels, out):
    cdef list owner = []
    cdef Job job
    open_job(&job, block, centres, owner)
    cdef Py_ssize_t row
    cdef const int32_t *own = ints(labels, job.block.n_rows)
    cdef double *squares = doubles(out, job.block.n_rows)
    with nogil:
        for row in range(job.block.n_rows):
            measure(&job, read_cells(&job.block, row), own[row], 1, squares + row)


def assign(block, centres, labels):
    cdef list owner = []
    cdef Job job
    open_job(&job, block, centres, owner)
    cdef Py_ssize_t row, centre, best, lead, n_moved = 0, k = job.centres.n_centres
    cdef int32_t *own = ints(labels, job.block.n_rows)
    cdef double *scores = job.scores
    cdef double norm
    cdef double *norms = <double *>scratch(owner, k * sizeof(double))
    cdef double *errors = <double *>scratch(owner, (k + F32_LANES) * sizeof(double))
    for centre in range(round_up(k, F64_LANES)):
        norms[centre] = job.centres.norm_high[centre] if centre < k else INFINITY
    cdef Cells cells
    cdef bint valid = True
    with nogil:
        for row in range(job.block.n_rows):
            cells = read_cells(&job.block, row)
            # Up to three tries, each more exact and slower than the last.
            if k <= F64_LANES:
                norm = multiply_few(&job.centres, cells, scores)
                # As a constant, the count leaves no loops there.
                best = clear_winner(norms, F64_LANES, cells.count, norm, scores, job.zeros)
            else:
                norm, lead = squared_norm(cells), cells_after(&job.block, row, 64)
                multiply_coarsely(&job.centres, cells, lead, scores, errors)
                best = clear_winner(norms, k, cells.count, norm, scores, errors)
                if best < 0:
                    multiply(&job, cells, scores)
                    best = clear_winner(norms, k, cells.count, norm, scores, job.zeros)
            if best < 0:
                measure(&job, cells, 0, k, scores)
                best = 0
                for centre in range(1, k):
                    best = centre if scores[centre] < scores[best] else best
                valid &= scores[best] < INFINITY
            n_moved += own[row] != best
            own[row] = best
    return n_moved if valid else None


cdef inline double multiply_few(const Centres *centres, Cells cells, double *out) noexcept nogil:
    """The products with up to a vector's worth of centres. Returns the row's squared norm."""
    cdef Py_ssize_t i, k = centres.n_centres
    cdef f64s products = f64_all(0)
    cdef double norm = 0
    for i in range(cells.count):
        norm += cells.values[i] * cells.values[i]
        products = products + f64_all(cells.values[i]) * f64_load_up_to(
            centres.table + cells.columns[i] * k, k
        )
    f64_store(out, products)
    return norm


def assign_few_cells(block, centres, labels):
    cdef list owner = []
    cdef Sparse rows
    cdef Dense table
    cdef RowReader reader
    open_sparse(&rows, block, owner)
    open_dense(&table, centres, owner)
    open_reader(&reader, &table, owner)
    cdef Py_ssize_t row, centre, i, k = table.n_rows, d = table.n_columns
    if d != rows.n_columns:
        raise ValueError("The rows and the centres differ in width.")
    cdef Py_ssize_t step = round_up(k, F64_LANES)
    cdef int32_t *own = ints(labels, rows.n_rows)
    cdef double *norms = <double *>scratch(owner, (rows.n_rows + 2) * step * sizeof(double))
    cdef double *products = norms + 2 * step
    cdef const double *values
    cdef double total
    cdef Cells cells
    cdef bint is_clear = True
    with nogil:
        for centre in range(k, step):
            norms[centre] = INFINITY
        for centre in range(k):
            values = read_row(&reader, centre)
            norms[centre] = squared_norm(Cells(NULL, values, d))
            is_clear &= norms[centre] < INFINITY
            for row in range(rows.n_rows):
                cells, total = read_cells(&rows, row), 0
                for i in range(cells.count):
                    total += cells.values[i] * values[cells.columns[i]]
                products[row * step + centre] = total
        for row in range(rows.n_rows):
            total = squared_norm(read_cells(&rows, row))
            own[row] = clear_winner(norms, k, d, total, products + row * step, norms + step)
            is_clear &= own[row] >= 0
    return is_clear


cdef inline Py_ssize_t clear_winner(
    const double *norms, Py_ssize_t k, Py_ssize_t n_cells, double row_norm,
    const double *products, const double *errors,
) noexcept nogil:
    """The nearest centre, or -1 if rounding could change it. `norms` is padded with infinity."""
    cdef double margin = (n_cells + 16) * 2.0 ** -50, reach
    cdef f64s twice, least = f64_all(INFINITY)
    cdef Py_ssize_t first, best = 0, n_beaten = 0
    cdef int beaten
    for first from 0 <= first < k by F64_LANES:
        twice = (f64_load(errors + first) - f64_load(products + first)) * f64_all(2)
        least = f64_min(least, f64_fma(f64_load(norms + first), f64_all(1 + margin), twice))
    reach = 2 * margin * row_norm + 2.0 ** -1000 - f64_largest(-least)
    for first from 0 <= first < k by F64_LANES:
        twice = (f64_load(errors + first) + f64_load(products + first)) * f64_all(-2)
        beaten = f64_below(
            f64_all(reach), f64_fma(f64_load(norms + first), f64_all(1 - margin), twice)
        )
        n_beaten += count_bits(beaten)
        best += (first + lowest_bit(~beaten)) * (lowest_bit(~beaten) < F64_LANES)
    return best if n_beaten == round_up(k, F64_LANES) - 1 and -INFINITY < reach < INFINITY else -1
