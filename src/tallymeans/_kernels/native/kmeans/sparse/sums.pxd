# One cluster's weighted sum of CSR rows, which rows join and leave.

from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from read.sparse cimport Cells, Sparse, count_cells, prefetch_cells, read_cells
from simd cimport *

cdef enum:
    RUN = 2048  # members listed at a time

# As SPARSE_STATS.
ctypedef struct Stats:
    double weight, sq_sum, lost_weight, lost_sq_sum

ctypedef struct Sums:
    Sparse *block
    const double *weights  # of its rows, or NULL
    double *values  # [column]
    uint64_t *support  # has a bit for each value that is not zero
    Stats stats


cdef inline Py_ssize_t rows_ahead(const Sparse *block) noexcept nogil:
    return 2 + 160 * block.n_rows // (10 * block.n_rows + count_cells(block))


cdef inline void add_rows(Sums *sums, const int64_t *rows, Py_ssize_t count) noexcept nogil:
    cdef Sparse *block = sums.block
    cdef Py_ssize_t member, i, lead = rows_ahead(block)
    # Among many cells, finding the touched columns afterwards beats marking each.
    cdef bint is_crowded = count_cells(block) / <double>block.n_rows * count > block.n_columns
    cdef double weight, value, norm
    cdef double *values = sums.values
    cdef Cells cells
    for member in range(count):
        prefetch_cells(block, rows[min(member + lead, count - 1)])
        cells, norm = read_cells(block, rows[member]), 0
        weight = 1.0 if sums.weights == NULL else sums.weights[rows[member]]
        for i in range(cells.count):
            value = cells.values[i]
            values[cells.columns[i]] += weight * value
            norm += value * value
        sums.stats.weight += weight
        sums.stats.sq_sum += weight * norm
        if not is_crowded:
            mark_cells(cells, sums.support)
    if is_crowded:
        mark_values(values, block.n_columns, sums.support)


cdef inline bint take_out_rows(
    Sums *sums, const int64_t *rows, Py_ssize_t count, double least_remainder
) noexcept nogil:
    """Returns whether the sums are still sound. If not, it may have stopped half way."""
    cdef Sparse *block = sums.block
    cdef Stats *stats = &sums.stats
    cdef Py_ssize_t member, i, lead = rows_ahead(block)
    cdef double weight, value, taken, before, norm, slack, most_loss = 1 / least_remainder
    cdef double *values = sums.values
    cdef Cells cells
    for member in range(count):
        prefetch_cells(block, rows[min(member + lead, count - 1)])
        cells, norm, slack = read_cells(block, rows[member]), 0, 0
        weight = 1.0 if sums.weights == NULL else sums.weights[rows[member]]
        for i in range(cells.count):
            value, before = cells.values[i], values[cells.columns[i]]
            taken = weight * value
            values[cells.columns[i]] = before - taken
            slack = min(slack, min(fabs(before), fabs(before - taken)) * most_loss - fabs(taken))
            norm += value * value
        stats.weight, stats.lost_weight = stats.weight - weight, stats.lost_weight + weight
        stats.sq_sum -= weight * norm
        stats.lost_sq_sum += weight * norm
        if (
            slack < 0 or stats.lost_weight > stats.weight
            or stats.lost_sq_sum > stats.sq_sum
        ):
            # A value that was zero had no bit, and will have to be found.
            mark_cells(cells, sums.support)
            return False
    return True


cdef inline void add_afresh(Sums *sums, const int32_t *labels, int32_t cluster) noexcept nogil:
    """Add all of a cluster's rows to values that are zero."""
    cdef int64_t members[RUN + F32_LANES]
    cdef Py_ssize_t first, row, count = 0, n = sums.block.n_rows
    cdef int found
    sums.stats = Stats(0, 0, 0, 0)
    for first from 0 <= first < n by F32_LANES:
        found = (1 << min(n - first, <Py_ssize_t>F32_LANES)) - 1
        if first + F32_LANES <= n:
            found ^= i32_differ(i32_load(labels + first), i32_broadcast(cluster))
        while found:
            row, found = first + lowest_bit(found), found & (found - 1)
            members[count] = row
            count += labels[row] == cluster and (sums.weights == NULL or sums.weights[row] > 0)
        if count >= RUN or first + F32_LANES >= n:
            add_rows(sums, members, count)
            count = 0


cdef inline void mark_cells(Cells cells, uint64_t *support) noexcept nogil:
    cdef Py_ssize_t i
    cdef uint32_t column
    for i in range(cells.count):
        column = cells.columns[i]
        support[column >> 6] |= 1ULL << (column & 63)


cdef inline void mark_values(const double *values, Py_ssize_t n, uint64_t *support) noexcept nogil:
    cdef Py_ssize_t j
    cdef f64s some
    for j from 0 <= j < n by F64_LANES:
        some = f64_load_up_to(values + j, n - j)
        support[j >> 6] |= <uint64_t>f64_below(f64_broadcast(0), f64_abs(some)) << (j & 63)
