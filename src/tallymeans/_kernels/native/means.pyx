"""Running sums of dense clusters, kept up to date by moving only the rows that changed."""

cimport numpy as cnp
from arrays cimport doubles, ints, scratch
from convert cimport packed, widen_vector
from dense cimport (
    Dense,
    RowReader,
    has_packed_rows,
    is_column_major,
    open_dense,
    open_reader,
    read_row,
)
from labelled cimport Labelled, changed_lanes, open_labelled, owns, weight_of
from libc.math cimport fabs, sqrt
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy
from simd cimport *

from tallymeans._kernels.arguments import MOST_TRAFFIC

cnp.import_array()
BACKEND = INSTRUCTION_SET.decode()

cdef enum:
    RUN = 2048  # updates listed at a time
    PREFETCH_COLUMNS = 1024

# A row joins a cluster, or leaves it with its weight negated.
ctypedef struct Update:
    int32_t row, cluster
    double weight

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
    open_dense(&block, source, owner)
    open_reader(&reader, &block, owner)
    open_labelled(&rows, labelled, block.n_rows)
    cdef const int32_t *before = ints(previous, block.n_rows)
    cdef Sums sums = open_sums(cluster_sums, rows.stop, block.n_columns)
    cdef Py_ssize_t count, next_row = 0, most = min(2 * block.n_rows, <Py_ssize_t>RUN)
    cdef Update *updates = <Update *>scratch(owner, (most + 2 * F32_LANES) * sizeof(Update))
    cdef bint in_place = block.factors == NULL and has_packed_rows(&block, block.dtype)
    with nogil:
        while next_row < block.n_rows:
            count = list_updates(&rows, before, &next_row, block.n_rows, updates)
            if in_place and block.dtype == cnp.NPY_FLOAT32:
                apply_updates(<const float *>block.data, &reader, sums, updates, count)
            elif in_place and block.dtype == cnp.NPY_UINT8:
                apply_updates(<const uint8_t *>block.data, &reader, sums, updates, count)
            else:
                apply_updates(<const double *>block.data, &reader, sums, updates, count)


cdef inline Py_ssize_t list_updates(
    const Labelled *rows, const int32_t *before, Py_ssize_t *next_row, Py_ssize_t stop,
    Update *updates,
) noexcept nogil:
    """List about a run's worth of the weighted rows that left or joined an owned cluster."""
    cdef Labelled ours = rows[0]
    cdef Py_ssize_t row, first = next_row[0], count = 0
    cdef double weight
    cdef int moved
    while first < stop and count < RUN:
        moved = changed_lanes(before + first, ours.labels + first, stop - first)
        while moved:
            row, moved = first + lowest_bit(moved), moved & (moved - 1)
            weight = weight_of(&ours, row)
            updates[count] = Update(row, before[row], -weight)
            count += owns(&ours, before[row]) & (weight > 0)
            updates[count] = Update(row, ours.labels[row], weight)
            count += owns(&ours, ours.labels[row]) & (weight > 0)
        first += F32_LANES
    next_row[0] = first
    return count


cdef void apply_updates(
    const packed *data, RowReader *reader, Sums sums, const Update *updates, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t position, stride = reader.block.row_stride
    cdef Py_ssize_t lead = 2 + PREFETCH_COLUMNS // max(<Py_ssize_t>48, sums.n_columns)
    cdef Py_ssize_t item_size = 0 if is_column_major(reader.block) else reader.block.item_size
    cdef const packed *values
    cdef const char *upcoming
    for position in range(count):
        if packed is double:
            values = read_row(reader, updates[position].row)
        else:
            values = <const packed *>(<const char *>data + updates[position].row * stride)
        upcoming = <const char *>data + updates[min(position + lead, count - 1)].row * stride
        add_row(sums, updates[position], values, upcoming, item_size)


cdef inline void add_row(
    Sums sums, Update update, const packed *values, const char *upcoming, Py_ssize_t item_size
) noexcept nogil:
    cdef Py_ssize_t j, d = sums.n_columns, whole = d - d % F64_LANES
    cdef double *anchor = sums.anchors + update.cluster * d
    cdef double *offset = sums.offsets + update.cluster * d
    cdef Ledger *ledger = sums.ledgers + update.cluster
    cdef f64s gaps, squares = f64_all(0)
    cdef double gap, square = 0, weight = update.weight
    if anchor[0] != anchor[0]:
        for j in range(d):
            anchor[j] = values[j]
    if whole:
        for j from 0 <= j < whole by F64_LANES:
            prefetch_near(upcoming + j * item_size)
            gaps = widen_vector(values + j) - f64_load(anchor + j)
            squares = f64_fma(gaps, gaps, squares)
            f64_store(offset + j, f64_load(offset + j) + f64_all(weight) * gaps)
        square = f64_sum(squares)
    prefetch_near(upcoming + (d - 1) * item_size)
    # The bound tells the compiler that this loop is too short to vectorize.
    for j in range(F64_LANES - 1):
        if whole + j == d:
            break
        gap = values[whole + j] - anchor[whole + j]
        square += gap * gap
        offset[whole + j] += weight * gap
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


def add_up_step(weights, shifts, errors):
    cdef Py_ssize_t cluster, k = len(weights)
    cdef const double *weight = doubles(weights, k)
    cdef const double *shift = doubles(shifts, k)
    cdef const double *error = doubles(errors, k)
    cdef double gain, all_shifts = 0, all_errors = 0, shares = 0
    for cluster in range(k):
        gain = weight[cluster] * shift[cluster]
        all_shifts, all_errors = all_shifts + shift[cluster], all_errors + error[cluster]
        shares += gain / max(error[cluster] + gain, 5e-324)
    return all_shifts, all_errors, shares / k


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
