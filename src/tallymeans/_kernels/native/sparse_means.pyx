"""Centres of CSR rows. Only the cells that a centre had or gets are touched."""

cimport numpy as cnp
from arrays cimport doubles, ints, longs, scratch
from centres cimport Centres, add_exactly, open_centres, to_bfloat
from labelled cimport Labelled, open_labelled, weight_of
from libc.math cimport fabs, sqrt
from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset
from simd cimport *
from sparse cimport Cells, Sparse, count_cells, open_sparse, prefetch_cells, read_cells

import numpy as np

from tallymeans._kernels.arguments import LEAST_REMAINDER

cnp.import_array()
BACKEND = INSTRUCTION_SET.decode()

cdef double least_remainder = LEAST_REMAINDER

ctypedef struct Report:
    double weight, shift, error, magnitude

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


def list_changes(source, labelled, kept, reports):
    cdef list owner = []
    cdef Sparse block
    cdef Labelled rows
    open_sparse(&block, source, owner)
    open_labelled(&rows, labelled, block.n_rows)
    cdef Py_ssize_t row, cluster, n = block.n_rows, k = rows.stop, d = block.n_columns
    cdef int32_t *counted = ints(kept.counted, n)
    cdef double *sums = doubles(kept.sums, k * d)
    cdef double *lost = doubles(kept.lost, 2 * k)
    cdef Report *held = <Report *>doubles(reports, 4 * k)
    cdef double *leaving = <double *>scratch(owner, 3 * k * sizeof(double))
    cdef int64_t *is_worn = <int64_t *>leaving + 2 * k
    starts = np.zeros(k + 2, np.int64)
    cdef int64_t *places = longs(starts, k + 2)
    with nogil:
        for row in range(n):
            if counted[row] != rows.labels[row] and counted[row] >= 0:
                leaving[counted[row]] += weight_of(&rows, row)
                leaving[k + counted[row]] += weight_of(&rows, row) * norm_in_order(&block, row)
        for cluster in range(k):
            lost[cluster] += leaving[cluster]
            lost[k + cluster] += leaving[k + cluster]
            is_worn[cluster] = (
                lost[cluster] + leaving[cluster] > held[cluster].weight
                or lost[k + cluster] + leaving[k + cluster] > held[cluster].magnitude
            )
            if is_worn[cluster]:
                memset(sums + cluster * d, 0, d * sizeof(double))
                held[cluster], lost[cluster], lost[k + cluster] = Report(0, 0, 0, 0), 0, 0
        deal_changes(rows.labels, counted, n, is_worn, places + 2, NULL)
        for cluster in range(2, k + 2):
            places[cluster] += places[cluster - 1]
    changes = np.empty(places[k + 1], np.int64)
    cdef int64_t *entries = longs(changes, places[k + 1])
    with nogil:
        # As a cluster fills, its next place advances to the start of the one after.
        deal_changes(rows.labels, counted, n, is_worn, places + 1, entries)
        memcpy(counted, rows.labels, n * sizeof(int32_t))
    return changes, starts[:k + 1]


cdef inline double norm_in_order(Sparse *block, Py_ssize_t row) noexcept nogil:
    cdef Cells cells = read_cells(block, row)
    cdef Py_ssize_t i
    cdef double norm = 0
    for i in range(cells.count):
        norm += cells.values[i] * cells.values[i]
    return norm


cdef inline void deal_changes(
    const int32_t *labels, const int32_t *counted, Py_ssize_t n, const int64_t *is_worn,
    int64_t *places, int64_t *entries,
) noexcept nogil:
    """Without `entries`, it only counts."""
    cdef Py_ssize_t row
    for row in range(n):
        if counted[row] != labels[row] or is_worn[labels[row]]:
            if entries != NULL:
                entries[places[labels[row]]] = row
            places[labels[row]] += 1
            if counted[row] >= 0 and not is_worn[counted[row]]:
                if entries != NULL:
                    entries[places[counted[row]]] = ~row
                places[counted[row]] += 1


def average(source, members, clusters, target, style, reports):
    cdef list owner = []
    cdef Sparse block
    cdef Centres centres
    cdef Work work
    open_sparse(&block, source, owner)
    open_centres(&centres, target, block.n_columns)
    cdef Py_ssize_t position, member, row, cluster
    cdef Py_ssize_t n_clusters = len(clusters), k = centres.n_centres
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
            if kept != NULL:
                work.sums, report = kept + cluster * block.n_columns, all_reports[cluster]
            support = centres.support + cluster * centres.n_words
            # Among many cells, finding the touched columns afterwards beats marking each.
            is_crowded = (starts[cluster + 1] - starts[cluster]) * cells_per_row > block.n_columns
            for member in range(starts[cluster], starts[cluster + 1]):
                prefetch_cells(&block, row_of(rows[min(member + lead, starts[k] - 1)]))
                row = row_of(rows[member])
                cells, weight = read_cells(&block, row), 1.0 if weights == NULL else weights[row]
                add_row(cells, weight if rows[member] >= 0 else -weight, work.sums, &report)
                if not is_crowded:
                    mark_cells(cells, support)
            if is_crowded:
                mark_sums(work.sums, block.n_columns, support)
            if report.weight > 0:
                take_mean(
                    &centres, cluster, &work,
                    0.0 if inherited == NULL else inherited[cluster], report.weight,
                )
                if unit:
                    make_unit(&work)
                publish(&centres, cluster, &work, single, &report)
                if kept == NULL:
                    for member in range(work.count):
                        work.sums[work.columns[member]] = 0
            all_reports[cluster] = report


cdef inline int64_t row_of(int64_t entry) noexcept nogil:
    return entry if entry >= 0 else ~entry


cdef inline void add_row(Cells cells, double weight, double *sums, Report *report) noexcept nogil:
    cdef Py_ssize_t i
    cdef double value, norm = 0
    for i in range(cells.count):
        value = cells.values[i]
        sums[cells.columns[i]] += weight * value
        norm += value * value
    if weight < 0:
        for i in range(cells.count):
            if fabs(sums[cells.columns[i]]) < least_remainder * fabs(weight * cells.values[i]):
                sums[cells.columns[i]] = 0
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
    cdef Py_ssize_t word, i, count = 0, k = centres.n_centres
    cdef uint64_t bits
    for word in range(centres.n_words):
        bits = centres.support[cluster * centres.n_words + word]
        while bits:
            work.columns[count] = word * 64 + lowest_bit(bits)
            count, bits = count + 1, bits & (bits - 1)
    for i in range(count):
        work.old[i], work.new[i] = entries[work.columns[i] * k], work.sums[work.columns[i]]
    for i in range(count):
        work.new[i] = (inherited * work.old[i] + work.new[i]) / (inherited + weight)
    work.count = count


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
