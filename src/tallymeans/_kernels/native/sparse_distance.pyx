"""Squared distances and nearest centres of CSR rows, at a cost that follows the stored cells."""

cimport numpy as cnp
from arrays cimport doubles, ints, scratch
from cells cimport add_cells
from centres cimport Centres, add_exactly, open_centres
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcpy
from simd cimport *
from sparse cimport Cells, Sparse, open_sparse, read_cells
from terms cimport PRODUCT, Tables

from tallymeans._kernels.arguments import CANCELLATION_LIMIT

cnp.import_array()
BACKEND = INSTRUCTION_SET.decode()

cdef double cancellation_limit = CANCELLATION_LIMIT

ctypedef struct Job:
    Sparse block
    Centres centres
    uint64_t *unstored  # scratch: a centre's support less the row's columns


cdef int open_job(Job *job, object block, object centres, list owner) except -1:
    open_sparse(&job.block, block, owner)
    open_centres(&job.centres, centres, job.block.n_columns)
    job.unstored = <uint64_t *>scratch(owner, job.centres.n_words * sizeof(uint64_t))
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


def to_all(block, centres, out):
    cdef list owner = []
    cdef Job job
    open_job(&job, block, centres, owner)
    cdef Py_ssize_t row, k = job.centres.n_centres
    cdef double *squares = doubles(out, job.block.n_rows * k)
    cdef bint finite = True
    with nogil:
        for row in range(job.block.n_rows):
            finite &= measure(&job, read_cells(&job.block, row), 0, k, squares + row * k)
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
    cdef Py_ssize_t row, centre, best, n_moved = 0, k = job.centres.n_centres
    cdef int32_t *own = ints(labels, job.block.n_rows)
    cdef double *scores = <double *>scratch(owner, 2 * k * sizeof(double))
    cdef const double *zeros = scores + k
    cdef Cells cells
    cdef bint valid = True
    with nogil:
        for row in range(job.block.n_rows):
            cells = read_cells(&job.block, row)
            add_cells(PRODUCT, cells, Tables(job.centres.table, NULL, NULL, k), zeros, scores)
            best = clear_winner(&job.centres, cells, scores)
            if best < 0:
                measure(&job, cells, 0, k, scores)
                best = 0
                for centre in range(1, k):
                    best = centre if scores[centre] < scores[best] else best
                valid &= scores[best] < INFINITY
            n_moved += own[row] != best
            own[row] = best
    return n_moved if valid else None


cdef inline Py_ssize_t clear_winner(
    const Centres *centres, Cells cells, double *scores
) noexcept nogil:
    """From the row's products with the centres, the nearest; -1 if rounding could change it."""
    cdef Py_ssize_t i, best = 0, n_rivals = 0, k = centres.n_centres
    cdef double margin = (cells.count + 16) * 2.0 ** -50, least = INFINITY, reach
    cdef f64s values, norm = f64_all(0)
    for i from 0 <= i < cells.count by F64_LANES:
        values = f64_load_up_to(cells.values + i, cells.count - i)
        norm = f64_fma(values, values, norm)
    for i in range(k):
        scores[i] = (centres.norm_high[i] + centres.norm_low[i]) * (1 - margin) - 2 * scores[i]
    for i in range(k):
        best = i if scores[i] < least else best
        least = scores[i] if scores[i] < least else least
    reach = least + 2 * margin * (centres.norm_high[best] + f64_sum(norm)) + 2.0 ** -1000
    for i in range(k):
        n_rivals += not scores[i] > reach
    return best if n_rivals == 1 and -INFINITY < reach < INFINITY else -1
