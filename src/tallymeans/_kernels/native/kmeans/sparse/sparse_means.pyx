"""Centres of CSR rows. Only the cells that a centre had or gets are touched."""

cimport numpy as cnp
from kmeans.sparse.centres cimport Centres, add_exactly, open_centres, to_bfloat
from kmeans.sparse.sums cimport Stats, Sums, add_afresh, add_rows, take_out_rows
from kmeans.unit cimport make_unit
from libc.stdint cimport int32_t, int64_t, uint16_t, uint64_t
from read.arrays cimport doubles, ints, longs, records, scratch
from read.labelled cimport Labelled, changed_lanes, open_labelled, weight_of
from read.sparse cimport Sparse, open_sparse
from simd cimport *

import numpy as np

from tallymeans._kernels.shared.sparse import ERROR_ROUNDING, LEAST_REMAINDER, Members

cnp.import_array()

# One centre's move, over the columns that its sums or its old place touch.
ctypedef struct Work:
    double *sums  # [column]
    int32_t *columns
    double *old  # [listed column]
    double *new
    Py_ssize_t count
    double shift, product


def summarize(source, columns):
    """Reads those columns of the table of SparseCentres, and updates its other fields."""
    cdef Centres centres
    open_centres(&centres, source, len(source.table))
    cdef Py_ssize_t word, j, first, centre, stop, left, k = centres.n_centres
    cdef Py_ssize_t first_word = columns.start // 64
    cdef Py_ssize_t last = min(<Py_ssize_t>columns.stop, centres.n_columns)
    cdef uint64_t bits
    cdef f64s entries, high, low
    with nogil:
        for word in range(first_word, (last + 63) // 64):
            stop = min(word * 64 + 64, last)
            for first from 0 <= first < k by F64_LANES:
                left = k - first
                high = f64_load_up_to(centres.norm_high + first, left)
                low = f64_load_up_to(centres.norm_low + first, left)
                for j in range(word * 64, stop):
                    entries = f64_load_up_to(centres.table + j * k + first, left)
                    add_exactly(&high, &low, entries * entries)
                f64_store_up_to(centres.norm_high + first, high, left)
                f64_store_up_to(centres.norm_low + first, low, left)
            for j in range(word * 64, stop):
                round_to_bf16(centres.table + j * k, k, centres.bf16 + j * centres.bf16_step)
            for centre in range(k):
                bits = 0
                for j in range(word * 64, stop):
                    bits |= <uint64_t>(centres.table[j * k + centre] != 0) << (j & 63)
                centres.support[centre * centres.n_words + word] |= bits


cdef inline void round_to_bf16(const double *values, Py_ssize_t n, uint16_t *out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = to_bfloat(values[i])


def list_moves(labelled, previous, sizes):
    """Reads labelled and previous (n,). Updates sizes (k,) int64, and returns Members."""
    cdef Labelled rows
    cdef Py_ssize_t cluster, n = len(labelled.labels)
    open_labelled(&rows, labelled, n)
    cdef Py_ssize_t k = rows.stop
    cdef const int32_t *before = ints(previous, n)
    cdef int64_t *size = longs(sizes, k)
    # The lists of leavers and of joiners alternate. Those that leave no cluster are not listed.
    starts = np.zeros(2 * k + 2, np.int64)
    cdef int64_t *places = longs(starts, 2 * k + 2)
    with nogil:
        place_moves(&rows, before, n, places + 2, NULL)
        for cluster in range(k):
            size[cluster] += places[2 * cluster + 3] - places[2 * cluster + 2]
        for cluster in range(2 * k):
            places[cluster + 2] += places[cluster + 1]
    listed = np.empty(places[2 * k + 1], np.int64)
    cdef int64_t *members = longs(listed, places[2 * k + 1])
    with nogil:
        # As a list fills, its next place advances to the start of the one after.
        place_moves(&rows, before, n, places + 1, members)
    return Members(listed, starts[:2 * k + 1], labelled.weights)


cdef inline void place_moves(
    const Labelled *rows, const int32_t *before, Py_ssize_t n, int64_t *places, int64_t *members
) noexcept nogil:
    """Advance the places of each move's two lists, and write its row there unless NULL."""
    cdef Py_ssize_t first, row
    cdef int moved
    for first from 0 <= first < n by F32_LANES:
        moved = changed_lanes(before + first, rows.labels + first, n - first)
        while moved:
            row, moved = first + lowest_bit(moved), moved & (moved - 1)
            if weight_of(rows, row) > 0:
                if before[row] >= 0:
                    place(row, places + 2 * <Py_ssize_t>before[row], members)
                place(row, places + 2 * <Py_ssize_t>rows.labels[row] + 1, members)


cdef inline void place(Py_ssize_t row, int64_t *next_place, int64_t *members) noexcept nogil:
    if members != NULL:
        members[next_place[0]] = row
    next_place[0] += 1


def average(source, members, past, clusters, target, style, report):
    """Reads source (n, d), Members and clusters (m,) int64; past is SparseSums, (k,) or None.

    Updates those clusters of the SparseSums, of the SparseCentres target and of the MeanReport.
    """
    cdef list owner = []
    cdef Sparse block
    cdef Centres centres
    cdef Work work
    open_sparse(&block, source, owner)
    open_centres(&centres, target, block.n_columns)
    cdef Py_ssize_t position, cluster, n_clusters = len(clusters)
    cdef Py_ssize_t k = centres.n_centres, d = block.n_columns
    cdef const int64_t *chosen = longs(clusters, n_clusters)
    cdef const int64_t *starts = longs(members.starts, 2 * k + 1)
    cdef const int64_t *rows = longs(members.rows, starts[2 * k])
    cdef const int64_t *lists
    cdef const double *inherited = NULL
    cdef const int32_t *labels = NULL
    cdef double *kept = NULL
    cdef Stats *kept_stats = NULL
    if hasattr(past, "sums"):
        kept, labels = doubles(past.sums, k * d), ints(past.labels, block.n_rows)
        kept_stats = <Stats *>records(past.cluster_stats, sizeof(Stats), k)
    else:
        inherited = doubles(past, k)
    cdef double *weights = doubles(report.weights, k)
    cdef double *shifts = doubles(report.sq_shifts, k)
    cdef double *errors = doubles(report.errors, k)
    cdef bint spherical = style.spherical, float32 = style.float32
    cdef double least_remainder = LEAST_REMAINDER, error_rounding = ERROR_ROUNDING
    cdef Sums sums
    sums.block, sums.weights = &block, doubles(members.weights, block.n_rows)
    work.old = <double *>scratch(owner, d * (3 * sizeof(double) + sizeof(int32_t)))
    work.new, work.sums = work.old + d, work.old + 2 * d
    work.columns = <int32_t *>(work.old + 3 * d)
    with nogil:
        for position in range(n_clusters):
            cluster, sums.stats = chosen[position], Stats(0, 0, 0, 0)
            if kept != NULL:
                work.sums, sums.stats = kept + cluster * d, kept_stats[cluster]
            sums.values, sums.support = work.sums, centres.support + cluster * centres.n_words
            lists = starts + 2 * cluster
            if take_out_rows(&sums, rows + lists[0], lists[1] - lists[0], least_remainder):
                add_rows(&sums, rows + lists[1], lists[2] - lists[1])
            else:
                list_support(sums.support, centres.n_words, &work)
                clear_sums(&work)
                add_afresh(&sums, labels, cluster)
            weights[cluster], shifts[cluster], errors[cluster] = sums.stats.weight, 0, 0
            if sums.stats.weight > 0:
                list_support(sums.support, centres.n_words, &work)
                take_mean(
                    &centres, cluster, &work,
                    0.0 if inherited == NULL else inherited[cluster], sums.stats.weight,
                )
                if spherical:
                    make_unit(work.new, work.old, work.count)
                publish(&centres, cluster, &work, float32)
                shifts[cluster] = work.shift
                errors[cluster] = (
                    sums.stats.sq_sum - 2 * work.product
                    + sums.stats.weight * centres.norm_high[cluster]
                    - error_rounding * sums.stats.sq_sum
                )
                if errors[cluster] < 0:
                    errors[cluster] = 0
                if kept == NULL:
                    clear_sums(&work)
            if kept != NULL:
                kept_stats[cluster] = sums.stats


cdef inline void list_support(const uint64_t *support, Py_ssize_t n, Work *work) noexcept nogil:
    cdef Py_ssize_t word, count = 0
    cdef uint64_t bits
    for word in range(n):
        bits = support[word]
        while bits:
            work.columns[count] = word * 64 + lowest_bit(bits)
            count, bits = count + 1, bits & (bits - 1)
    work.count = count


cdef inline void clear_sums(Work *work) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(work.count):
        work.sums[work.columns[i]] = 0


cdef inline void take_mean(
    const Centres *centres, Py_ssize_t cluster, Work *work, double inherited, double weight
) noexcept nogil:
    cdef const double *entries = centres.table + cluster
    cdef Py_ssize_t i, count = work.count, k = centres.n_centres
    for i in range(count):
        work.old[i], work.new[i] = entries[work.columns[i] * k], work.sums[work.columns[i]]
    for i in range(count):
        work.new[i] = (inherited * work.old[i] + work.new[i]) / (inherited + weight)


cdef inline void publish(
    Centres *centres, Py_ssize_t cluster, Work *work, bint float32
) noexcept nogil:
    cdef uint64_t *support = centres.support + cluster * centres.n_words
    cdef double *entries = centres.table + cluster
    cdef f64s high = f64_broadcast(0), low = f64_broadcast(0)
    cdef uint16_t *bf16 = centres.bf16 + cluster
    cdef Py_ssize_t i, j, k = centres.n_centres, step = centres.bf16_step
    cdef double value, product = 0, shift = 0
    for i in range(work.count):
        j, value = work.columns[i], <double><float>work.new[i] if float32 else work.new[i]
        entries[j * k], bf16[j * step] = value, to_bfloat(value)
        if value == 0 and work.sums[j] == 0:
            support[j >> 6] &= ~(1ULL << (j & 63))
        add_exactly(&high, &low, f64_broadcast(value * value))
        shift += (value - work.old[i]) * (value - work.old[i])
        product += value * work.sums[j]
    f64_store_first(centres.norm_high + cluster, high, 1)
    f64_store_first(centres.norm_low + cluster, low, 1)
    work.shift, work.product = shift, product
