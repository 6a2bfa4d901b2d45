"""Centres of CSR rows. Only the cells that a centre had or gets are touched."""

cimport numpy as cnp
from arrays cimport doubles, ints, longs, scratch
from centres cimport Centres, add_exactly, open_centres, to_bfloat
from labelled cimport Labelled, open_labelled, weight_of
from libc.math cimport fabs, sqrt
from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memset
from simd cimport *
from sparse cimport Cells, Sparse, count_cells, open_sparse, prefetch_cells, read_cells

import numpy as np

from tallymeans._kernels.arguments import LEAST_REMAINDER

cnp.import_array()
BACKEND = INSTRUCTION_SET.decode()

cdef double least_remainder = LEAST_REMAINDER

cdef enum:
    RUN = 2048  # rows compared at a time

ctypedef struct Report:
    double weight, shift, error, magnitude

ctypedef struct Loss:
    double weight, magnitude

# One cluster's sums, over the columns that its rows or its old centre touch.
ctypedef struct Work:
    double *sums  # [column], zero between clusters unless they are kept
    int32_t *columns
    double *old  # [listed column]
    double *new
    Py_ssize_t count


def summarize(source):
    cdef Centres centres
    open_centres(&centres, source, len(source.table))
    cdef Py_ssize_t word, j, first, centre, stop, left, k = centres.n_centres
    cdef uint64_t bits
    cdef f64s entries, high, low
    with nogil:
        memset(centres.norm_high, 0, 2 * k * sizeof(double))
        for word in range(centres.n_words):
            stop = min(word * 64 + 64, centres.n_columns)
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
                coarsen(centres.table + j * k, k, centres.coarse + j * centres.coarse_step)
            for centre in range(k):
                bits = 0
                for j in range(word * 64, stop):
                    bits |= <uint64_t>(centres.table[j * k + centre] != 0) << (j & 63)
                centres.support[centre * centres.n_words + word] = bits


cdef inline void coarsen(const double *values, Py_ssize_t n, uint16_t *out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = to_bfloat(values[i])


def take_out_leavers(source, labelled, kept, reports):
    cdef list owner = []
    cdef Sparse block
    cdef Labelled rows
    open_sparse(&block, source, owner)
    open_labelled(&rows, labelled, block.n_rows)
    cdef Py_ssize_t first, count, i, row, cluster
    cdef Py_ssize_t n = block.n_rows, k = rows.stop, d = block.n_columns
    cdef Py_ssize_t leavers[RUN]
    cdef const int32_t *labels = rows.labels
    cdef int32_t *counted = ints(kept.counted, n)
    cdef double *sums = doubles(kept.sums, k * d)
    cdef Loss *lost = <Loss *>doubles(kept.lost, 2 * k)
    cdef Report *held = <Report *>doubles(reports, 4 * k)
    cdef bint *is_worn = <bint *>scratch(owner, k * sizeof(bint))
    changed, starts = np.zeros(k, np.int32), np.zeros(k + 2, np.int64)
    cdef int32_t *is_changed = ints(changed, k)
    cdef int64_t *places = longs(starts, k + 2)
    with nogil:
        for first from 0 <= first < n by RUN:
            count = 0
            for row in range(first, min(first + RUN, n)):
                leavers[count] = row
                count += (counted[row] != labels[row]) & (counted[row] >= 0)
            for i in range(count):
                row, cluster = leavers[i], counted[leavers[i]]
                if not is_worn[cluster]:
                    prefetch_cells(&block, leavers[min(i + 6, count - 1)])
                    is_changed[cluster] = True
                    is_worn[cluster] = not take_out(
                        read_cells(&block, row), weight_of(&rows, row), sums + cluster * d,
                        held + cluster, lost + cluster,
                    )
        for row in range(n):
            if counted[row] != labels[row] or is_worn[labels[row]]:
                places[labels[row] + 2] += 1
        for cluster in range(k):
            if is_worn[cluster]:
                held[cluster], lost[cluster] = Report(0, 0, 0, 0), Loss(0, 0)
            is_changed[cluster] |= places[cluster + 2] > 0
            places[cluster + 2] += places[cluster + 1]
    listed = np.empty(places[k + 1], np.int64)
    cdef int64_t *members = longs(listed, places[k + 1])
    with nogil:
        # As a cluster fills, its next place advances to the start of the one after.
        for row in range(n):
            if counted[row] != labels[row] or is_worn[labels[row]]:
                members[places[labels[row] + 1]], counted[row] = row, labels[row]
                places[labels[row] + 1] += 1
    return changed.nonzero()[0], listed, starts[:k + 1]


cdef inline bint take_out(
    Cells cells, double weight, double *sums, Report *held, Loss *lost
) noexcept nogil:
    """Returns whether the sums are still sound. If not, it may have stopped half way."""
    cdef Py_ssize_t i
    cdef double taken, before, norm = 0
    for i in range(cells.count):
        taken, before = weight * cells.values[i], sums[cells.columns[i]]
        # A sum of 0 is not in the support, through which the sums are found.
        if taken != 0 and (before == 0 or fabs(before - taken) < least_remainder * fabs(taken)):
            return False
        sums[cells.columns[i]] = before - taken
        norm += cells.values[i] * cells.values[i]
    lost.weight, lost.magnitude = lost.weight + weight, lost.magnitude + weight * norm
    held.weight, held.magnitude = held.weight - weight, held.magnitude - weight * norm
    return not (lost.weight > held.weight or lost.magnitude > held.magnitude)


def average(source, members, clusters, target, style, reports):
    cdef list owner = []
    cdef Sparse block
    cdef Centres centres
    cdef Work work
    open_sparse(&block, source, owner)
    open_centres(&centres, target, block.n_columns)
    cdef Py_ssize_t position, member, cluster, n_clusters = len(clusters), k = centres.n_centres
    cdef const int64_t *chosen = longs(clusters, n_clusters)
    cdef const int64_t *starts = longs(members.starts, k + 1)
    cdef const int64_t *rows = longs(members.rows, starts[k])
    cdef const double *weights = doubles(members.weights, block.n_rows)
    cdef const double *inherited = doubles(members.inherited, k)
    cdef double *kept = doubles(members.sums, k * block.n_columns)
    cdef Report *all_reports = <Report *>doubles(reports, 4 * k)
    cdef Report report
    cdef bint unit = style.unit, single = style.single
    cdef uint64_t *support
    cdef double weight, cells_per_row = count_cells(&block) / <double>max(block.n_rows, 1)
    cdef Py_ssize_t lead = 2 + <Py_ssize_t>(100 / (10 + cells_per_row))
    cdef bint is_crowded
    cdef Cells cells
    work.sums = <double *>scratch(owner, block.n_columns * (3 * sizeof(double) + sizeof(int32_t)))
    work.old, work.new = work.sums + block.n_columns, work.sums + 2 * block.n_columns
    work.columns = <int32_t *>(work.sums + 3 * block.n_columns)
    with nogil:
        for position in range(n_clusters):
            cluster, report = chosen[position], Report(0, 0, 0, 0)
            support = centres.support + cluster * centres.n_words
            if kept != NULL:
                work.sums, report = kept + cluster * block.n_columns, all_reports[cluster]
                if report.weight == 0:
                    list_support(support, centres.n_words, &work)
                    clear_sums(&work)
            # Among many cells, finding the touched columns afterwards beats marking each.
            is_crowded = (starts[cluster + 1] - starts[cluster]) * cells_per_row > block.n_columns
            for member in range(starts[cluster], starts[cluster + 1]):
                prefetch_cells(&block, rows[min(member + lead, starts[k] - 1)])
                weight = 1.0 if weights == NULL else weights[rows[member]]
                cells = read_cells(&block, rows[member])
                add_row(cells, weight, work.sums, &report)
                if not is_crowded:
                    mark_cells(cells, support)
            if is_crowded:
                mark_sums(work.sums, block.n_columns, support)
            if report.weight > 0:
                list_support(support, centres.n_words, &work)
                take_mean(
                    &centres, cluster, &work,
                    0.0 if inherited == NULL else inherited[cluster], report.weight,
                )
                if unit:
                    make_unit(&work)
                publish(&centres, cluster, &work, single, &report)
                if kept == NULL:
                    clear_sums(&work)
            all_reports[cluster] = report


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


cdef inline void add_row(Cells cells, double weight, double *sums, Report *report) noexcept nogil:
    cdef Py_ssize_t i
    cdef double value, norm = 0
    for i in range(cells.count):
        value = cells.values[i]
        sums[cells.columns[i]] += weight * value
        norm += value * value
    report.weight += weight
    report.magnitude += weight * norm


cdef inline void mark_cells(Cells cells, uint64_t *support) noexcept nogil:
    cdef Py_ssize_t i
    cdef uint32_t column
    for i in range(cells.count):
        column = cells.columns[i]
        support[column >> 6] |= 1ULL << (column & 63)


cdef inline void mark_sums(const double *sums, Py_ssize_t n, uint64_t *support) noexcept nogil:
    cdef Py_ssize_t j
    cdef f64s values
    for j from 0 <= j < n by F64_LANES:
        values = f64_load_up_to(sums + j, n - j)
        support[j >> 6] |= <uint64_t>f64_below(f64_all(0), f64_max(values, -values)) << (j & 63)


cdef inline void take_mean(
    const Centres *centres, Py_ssize_t cluster, Work *work, double inherited, double weight
) noexcept nogil:
    cdef const double *entries = centres.table + cluster
    cdef Py_ssize_t i, count = work.count, k = centres.n_centres
    for i in range(count):
        work.old[i], work.new[i] = entries[work.columns[i] * k], work.sums[work.columns[i]]
    for i in range(count):
        work.new[i] = (inherited * work.old[i] + work.new[i]) / (inherited + weight)


cdef inline void make_unit(Work *work) noexcept nogil:
    cdef Py_ssize_t i
    cdef double norm = 0
    for i in range(work.count):
        norm += work.new[i] * work.new[i]
    norm = sqrt(norm)
    for i in range(work.count):
        work.new[i] = work.new[i] / norm if norm > 0 else work.old[i]


cdef inline void publish(
    Centres *centres, Py_ssize_t cluster, Work *work, bint single, Report *report
) noexcept nogil:
    cdef uint64_t *support = centres.support + cluster * centres.n_words
    cdef double *entries = centres.table + cluster
    cdef f64s high = f64_all(0), low = f64_all(0)
    cdef uint16_t *coarse = centres.coarse + cluster
    cdef Py_ssize_t i, j, k = centres.n_centres, step = centres.coarse_step
    cdef double value, product = 0, shift = 0
    for i in range(work.count):
        j, value = work.columns[i], <double><float>work.new[i] if single else work.new[i]
        entries[j * k], coarse[j * step] = value, to_bfloat(value)
        if value == 0 and work.sums[j] == 0:
            support[j >> 6] &= ~(1ULL << (j & 63))
        add_exactly(&high, &low, f64_all(value * value))
        shift += (value - work.old[i]) * (value - work.old[i])
        product += value * work.sums[j]
    f64_store_first(centres.norm_high + cluster, high, 1)
    f64_store_first(centres.norm_low + cluster, low, 1)
    report.shift = shift
    report.error = report.magnitude - 2 * product + report.weight * centres.norm_high[cluster]
