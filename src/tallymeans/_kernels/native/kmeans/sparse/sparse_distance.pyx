"""Squared distances and nearest centres of CSR rows, at a cost that follows the stored cells."""

cimport numpy as cnp
from kmeans.sparse.argmin cimport Norms, clear_argmin, clear_argmins, padded_norms
from kmeans.sparse.centres cimport Centres, add_exactly, open_centres
from kmeans.sparse.dot_bf16 cimport dot_bf16
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcpy
from read.arrays cimport doubles, ints, scratch
from read.sparse cimport Cells, Sparse, cells_after, open_sparse, read_cells, squared_norm
from simd cimport *
from terms cimport PRODUCT, Tables
from terms.cells cimport add_cells

from tallymeans._kernels.shared.sparse import CANCELLATION_LIMIT

cnp.import_array()

cdef double cancellation_limit = CANCELLATION_LIMIT

cdef enum:
    CACHED_ENTRIES = 50_000  # a table this small is read as quickly as its bf16 copy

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
    cdef f64s entries, diff, stored, high, low, rest
    cdef bint finite = True
    for done from 0 <= done < count by F64_LANES:
        left, centre = min(count - done, <Py_ssize_t>F64_LANES), first + done
        stored = high = low = f64_broadcast(0)
        for i in range(cells.count):
            entries = f64_load_up_to(
                centres.table + cells.columns[i] * centres.n_centres + centre, left
            )
            diff = f64_broadcast(cells.values[i]) - entries
            stored = stored + diff * diff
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
    cdef f64s norms, sq_distance, norm = f64_broadcast(squared_norm(cells))
    cdef int sound, all_lanes = (1 << F64_LANES) - 1, all_sound = all_lanes
    multiply(job, cells, job.scores)
    for first from 0 <= first < k by F64_LANES:
        left = k - first
        norms = norm + f64_load_up_to(job.centres.norm_high + first, left)
        sq_distance = f64_fma(f64_load_up_to(job.scores + first, left), f64_broadcast(-2), norms)
        sound = f64_below(norms, sq_distance * f64_broadcast(16))
        sound &= f64_below(sq_distance, f64_broadcast(INFINITY))
        all_sound &= sound | (all_lanes << min(left, <Py_ssize_t>F64_LANES))
        f64_store_up_to(out + first, sq_distance, left)
    return all_sound == all_lanes


def to_all(block, centres, bint deciding, out):
    """Reads block (n, d) and SparseCentres. Writes out (n, k)."""
    cdef list owner = []
    cdef Job job
    open_job(&job, block, centres, owner)
    cdef Py_ssize_t row, k = job.centres.n_centres
    cdef double *sq_distances = doubles(out, job.block.n_rows * k)
    cdef Cells cells
    cdef bint finite = True
    with nogil:
        for row in range(job.block.n_rows):
            cells = read_cells(&job.block, row)
            if deciding or not measure_by_norms(&job, cells, sq_distances + row * k):
                finite &= measure(&job, cells, 0, k, sq_distances + row * k)
    return finite


def to_own(block, centres, labels, out):
    """Reads block (n, d), SparseCentres and labels (n,). Writes out (n,)."""
    cdef list owner = []
    cdef Job job
    open_job(&job, block, centres, owner)
    cdef Py_ssize_t row
    cdef const int32_t *own = ints(labels, job.block.n_rows)
    cdef double *sq_distances = doubles(out, job.block.n_rows)
    with nogil:
        for row in range(job.block.n_rows):
            measure(&job, read_cells(&job.block, row), own[row], 1, sq_distances + row)


def assign(block, centres, labels):
    """Reads block (n, d) and SparseCentres. Updates labels (n,)."""
    cdef list owner = []
    cdef Job job
    open_job(&job, block, centres, owner)
    cdef Py_ssize_t first, count, i, n_moved = 0, k = job.centres.n_centres
    cdef Py_ssize_t step = round_up(k, F32_LANES)
    cdef int32_t *own = ints(labels, job.block.n_rows)
    cdef double *norms = <double *>scratch(owner, (1 + 2 * F64_LANES) * step * sizeof(double))
    cdef double *products = norms + step
    cdef double *errors = products + F64_LANES * step
    memcpy(norms, job.centres.norm_high, k * sizeof(double))
    cdef Norms centre_norms = padded_norms(norms, k, block.longest_row)
    cdef bint is_cached = k * job.block.n_columns <= CACHED_ENTRIES, valid = True
    cdef Py_ssize_t winners[F64_LANES]
    cdef double norm
    cdef Cells cells
    with nogil:
        for first from 0 <= first < job.block.n_rows by F64_LANES:
            count, norm = min(job.block.n_rows - first, <Py_ssize_t>F64_LANES), 0
            if k <= F64_LANES:
                for i in range(count):
                    cells = read_cells(&job.block, first + i)
                    norm += multiply_few(&job.centres, cells, products + i * F64_LANES)
                # As a constant, the width leaves no loops there.
                clear_argmins(
                    Norms(norms, F64_LANES, centre_norms.margin), norm, products, NULL, F64_LANES,
                    winners,
                )
            elif is_cached:
                for i in range(count):
                    cells = read_cells(&job.block, first + i)
                    norm += squared_norm(cells)
                    multiply(&job, cells, products + i * step)
                clear_argmins(centre_norms, norm, products, NULL, step, winners)
            else:
                for i in range(count):
                    cells = read_cells(&job.block, first + i)
                    norm += squared_norm(cells)
                    dot_bf16(
                        &job.centres, cells, cells_after(&job.block, first + i, 64),
                        products + i * step, errors + i * step,
                    )
                clear_argmins(centre_norms, norm, products, errors, step, winners)
            for i in range(count):
                if winners[i] < 0:
                    winners[i] = rerank_exact(&job, centre_norms, first + i, &valid)
                n_moved += own[first + i] != winners[i]
                own[first + i] = winners[i]
    return n_moved if valid else None


cdef Py_ssize_t rerank_exact(
    Job *job, Norms centre_norms, Py_ssize_t row, bint *valid
) noexcept nogil:
    """Try float64 products for this row alone, and then the deciding distances."""
    cdef Cells cells = read_cells(&job.block, row)
    multiply(job, cells, job.scores)
    cdef Py_ssize_t centre, best = clear_argmin(centre_norms, squared_norm(cells), job.scores)
    if best < 0:
        measure(job, cells, 0, job.centres.n_centres, job.scores)
        best = 0
        for centre in range(1, job.centres.n_centres):
            best = centre if job.scores[centre] < job.scores[best] else best
        valid[0] &= job.scores[best] < INFINITY
    return best


cdef inline double multiply_few(const Centres *centres, Cells cells, double *out) noexcept nogil:
    """The products with up to a vector's worth of centres. Returns the row's squared norm."""
    cdef Py_ssize_t i, k = centres.n_centres
    cdef f64s products = f64_broadcast(0)
    cdef double norm = 0
    for i in range(cells.count):
        norm += cells.values[i] * cells.values[i]
        products = products + f64_broadcast(cells.values[i]) * f64_load_up_to(
            centres.table + cells.columns[i] * k, k
        )
    f64_store(out, products)
    return norm
