"""Running sums of dense clusters, kept up to date by moving only the rows that changed."""

cimport numpy as cnp
from arrays cimport doubles, ints
from dense cimport Dense, RowReader, open_dense, open_reader, prefetch_row, read_row
from labelled cimport Labelled, open_labelled, owns, weight_of
from libc.math cimport fabs, sqrt
from libc.stdint cimport int32_t
from libc.string cimport memcpy
from simd cimport *

from tallymeans._kernels.arguments import MOST_TRAFFIC

cnp.import_array()
BACKEND = INSTRUCTION_SET.decode()

cdef enum:
    RUN = 1024  # rows compared at a time
    PREFETCH_COLUMNS = 512

ctypedef struct Ledger:
    double weight, spread, weight_traffic, spread_traffic

ctypedef struct Sums:
    double *anchors
    double *offsets
    Ledger *ledgers
    Py_ssize_t n_columns


cdef Sums open_sums(source, Py_ssize_t k, Py_ssize_t d) except *:
    return Sums(
        doubles(source.anchors, k * d), doubles(source.offsets, k * d),
        <Ledger *>doubles(source.ledger, k * 4), d,
    )


def move_rows(source, labelled, previous, cluster_sums):
    cdef list owner = []
    cdef Dense block
    cdef RowReader reader
    cdef Labelled rows
    open_dense(&block, source)
    open_reader(&reader, &block, owner)
    open_labelled(&rows, labelled, block.n_rows)
    cdef const int32_t *before = ints(previous, block.n_rows)
    cdef Sums sums = open_sums(cluster_sums, rows.stop, block.n_columns)
    cdef int32_t moved[RUN + F32_LANES]
    cdef Py_ssize_t first, position, row, count
    cdef Py_ssize_t lead = 1 + PREFETCH_COLUMNS // max(<Py_ssize_t>32, block.n_columns)
    cdef const double *values
    with nogil:
        for first from 0 <= first < block.n_rows by RUN:
            count = list_moved(&rows, before, first, min(first + RUN, block.n_rows), moved)
            for position in range(min(count, lead)):
                prefetch_row(&block, first + moved[position])
            for position in range(count):
                if position + lead < count:
                    prefetch_row(&block, first + moved[position + lead])
                row = first + moved[position]
                values = read_row(&reader, row)
                if owns(&rows, before[row]):
                    add_row(&sums, before[row], values, -weight_of(&rows, row))
                if owns(&rows, rows.labels[row]):
                    add_row(&sums, rows.labels[row], values, weight_of(&rows, row))


cdef inline Py_ssize_t list_moved(
    const Labelled *rows, const int32_t *before, Py_ssize_t first, Py_ssize_t stop, int32_t *moved
) noexcept nogil:
    """List, counting from `first`, the weighted rows that left or joined an owned cluster."""
    cdef Py_ssize_t row, position, count = 0, kept = 0, whole = stop - (stop - first) % F32_LANES
    cdef bint is_ours
    for row from first <= row < whole by F32_LANES:
        count += list_lanes(
            moved + count, i32_differ(i32_load(before + row), i32_load(rows.labels + row)),
            row - first,
        )
    for row in range(whole, stop):
        moved[count] = row - first
        count += before[row] != rows.labels[row]
    for position in range(count):
        row, moved[kept] = first + moved[position], moved[position]
        is_ours = owns(rows, before[row]) | owns(rows, rows.labels[row])
        kept += is_ours & (weight_of(rows, row) > 0)
    return kept


cdef inline void add_row(
    Sums *sums, Py_ssize_t cluster, const double *values, double weight
) noexcept nogil:
    cdef Py_ssize_t j, d = sums.n_columns, whole = d - d % F64_LANES
    cdef double *anchor = sums.anchors + cluster * d
    cdef double *offset = sums.offsets + cluster * d
    cdef Ledger *ledger = sums.ledgers + cluster
    cdef f64s gaps, squares = f64_all(0)
    cdef double gap, square = 0
    if anchor[0] != anchor[0]:
        memcpy(anchor, values, d * sizeof(double))
    if whole:
        for j from 0 <= j < whole by F64_LANES:
            gaps = f64_load(values + j) - f64_load(anchor + j)
            squares = f64_fma(gaps, gaps, squares)
            f64_store(offset + j, f64_load(offset + j) + f64_all(weight) * gaps)
        square = f64_sum(squares)
    for j in range(whole, d):
        gap = values[j] - anchor[j]
        square += gap * gap
        offset[j] += weight * gap
    ledger.weight += weight
    ledger.spread += weight * square
    ledger.weight_traffic += fabs(weight)
    ledger.spread_traffic += fabs(weight) * square


def find_means(cluster_sums, inherited, old, style, new, reports):
    cdef Py_ssize_t cluster, j, k = old.shape[0], d = old.shape[1], n_worn = 0
    cdef Sums sums = open_sums(cluster_sums, k, d)
    cdef const double *extra = doubles(inherited, k)
    cdef const double *old_centres = doubles(old, k * d)
    cdef double *new_centres = doubles(new, k * d)
    cdef double *shifts = doubles(reports, 3 * k)
    cdef double *errors = shifts + k
    cdef double *worn = errors + k
    cdef bint unit = style.unit, single = style.single
    cdef double most_traffic = MOST_TRAFFIC, total, scatter
    cdef const double *anchor
    cdef const double *before
    cdef double *centre
    cdef Ledger ledger
    with nogil:
        for cluster in range(k):
            anchor, ledger = sums.anchors + cluster * d, sums.ledgers[cluster]
            before, centre = old_centres + cluster * d, new_centres + cluster * d
            total = ledger.weight + (0.0 if extra == NULL else extra[cluster])
            if not ledger.weight > 0:
                memcpy(centre, before, d * sizeof(double))
                shifts[cluster] = errors[cluster] = 0
                worn[cluster] = ledger.weight_traffic > 0
            else:
                for j in range(d):
                    centre[j] = anchor[j] + sums.offsets[cluster * d + j] / total
                if unit:
                    make_unit(centre, before, d)
                if single:
                    for j in range(d):
                        centre[j] = <float>centre[j]
                measure(
                    &sums, cluster, centre, before, &scatter, errors + cluster, shifts + cluster
                )
                worn[cluster] = not (
                    ledger.weight_traffic <= most_traffic * ledger.weight
                    and ledger.spread_traffic <= most_traffic * scatter
                )
            n_worn += worn[cluster] != 0
    return n_worn


cdef inline void make_unit(double *centre, const double *before, Py_ssize_t d) noexcept nogil:
    cdef Py_ssize_t j
    cdef double norm = 0
    for j in range(d):
        norm += centre[j] * centre[j]
    norm = sqrt(norm)
    for j in range(d):
        centre[j] = centre[j] / norm if norm > 0 else before[j]


cdef inline void measure(
    const Sums *sums, Py_ssize_t cluster, const double *centre, const double *before,
    double *scatter, double *error, double *shift,
) noexcept nogil:
    cdef Py_ssize_t j, d = sums.n_columns
    cdef Ledger ledger = sums.ledgers[cluster]
    cdef f64s offset, gap, point, share = f64_all(1 / ledger.weight)
    cdef f64s to_anchor = f64_all(0), to_mean = f64_all(0), to_before = f64_all(0)
    for j from 0 <= j < d by F64_LANES:
        offset = f64_load_up_to(sums.offsets + cluster * d + j, d - j) * share
        point = f64_load_up_to(centre + j, d - j)
        to_anchor = f64_fma(offset, offset, to_anchor)
        gap = point - f64_load_up_to(sums.anchors + cluster * d + j, d - j) - offset
        to_mean = f64_fma(gap, gap, to_mean)
        gap = point - f64_load_up_to(before + j, d - j)
        to_before = f64_fma(gap, gap, to_before)
    scatter[0] = ledger.spread - ledger.weight * f64_sum(to_anchor)
    error[0] = scatter[0] + ledger.weight * f64_sum(to_mean)
    shift[0] = f64_sum(to_before)
