"""Centres of CSR rows. Only the cells that a centre had or gets are touched."""

cimport numpy as cnp
from arrays cimport doubles, longs, scratch
from centres cimport Centres, add_exactly, open_centres, to_bfloat
from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memset
from simd cimport *
from sparse cimport Cells, Sparse, open_sparse, prefetch_cells, read_cells, squared_norm

cnp.import_array()
BACKEND = INSTRUCTION_SET.decode()

ctypedef struct Report:
    double weight, shift, error, magnitude

# One cluster's sums, over the columns that its rows or its old centre touch.
ctypedef struct Work:
    double *sums  # [column], zero between clusters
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
    cdef Report *all_reports = <Report *>doubles(reports, 4 * k)
    cdef Report report
    cdef bint unit = style.unit, single = style.single
    cdef uint64_t *support
    cdef double weight
    work.sums = <double *>scratch(owner, block.n_columns * (3 * sizeof(double) + sizeof(int32_t)))
    work.old, work.new = work.sums + block.n_columns, work.sums + 2 * block.n_columns
    work.columns = <int32_t *>(work.sums + 3 * block.n_columns)
    with nogil:
        for position in range(n_clusters):
            cluster, report = chosen[position], Report(0, 0, 0, 0)
            support = centres.support + cluster * centres.n_words
            for member in range(starts[cluster], starts[cluster + 1]):
                prefetch_cells(&block, rows[min(member + 2, starts[k] - 1)])
                weight = 1.0 if weights == NULL else weights[rows[member]]
                add_row(read_cells(&block, rows[member]), weight, &work, support, &report)
            if report.weight > 0:
                take_mean(
                    &centres, cluster, &work,
                    0.0 if inherited == NULL else inherited[cluster], report.weight,
                )
                if unit:
                    make_unit(&work)
                publish(&centres, cluster, &work, single, &report)
            all_reports[cluster] = report


cdef inline void add_row(
    Cells cells, double weight, Work *work, uint64_t *support, Report *report
) noexcept nogil:
    cdef Py_ssize_t i
    cdef uint32_t column
    cdef double *sums = work.sums
    for i in range(cells.count):
        column = cells.columns[i]
        sums[column] += weight * cells.values[i]
        support[column >> 6] |= 1ULL << (column & 63)
    report.weight += weight
    report.magnitude += weight * squared_norm(cells)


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
        if value == 0:
            support[j >> 6] &= ~(1ULL << (j & 63))
        add_exactly(&high, &low, f64_all(value * value))
        shift += (value - work.old[i]) * (value - work.old[i])
        product += value * work.sums[j]
        work.sums[j] = 0
    f64_store_first(centres.norm_high + cluster, high, 1)
    f64_store_first(centres.norm_low + cluster, low, 1)
    report.shift = shift
    report.error = report.magnitude - 2 * product + report.weight * centres.norm_high[cluster]
