"""Running sums of dense clusters, kept up to date by moving only the rows that changed."""

cimport numpy as cnp
from kmeans.unit cimport make_unit
from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memchr, memcpy
from read.arrays cimport doubles, ints, longs, pointer, records, scratch
from read.convert cimport direct, widen_vector
from read.dense cimport (
    Dense,
    RowReader,
    has_packed_rows,
    is_column_major,
    open_dense,
    open_reader,
    read_row,
)
from read.labelled cimport Labelled, changed_lanes, open_labelled, owns, weight_of
from simd cimport *

from tallymeans._kernels.shared.dense import MOST_TURNOVER

cnp.import_array()

cdef enum:
    RUN = 2048  # updates listed at a time
    PREFETCH_COLUMNS = 1024
    ADDED_CELLS = 1024  # of neighbouring clusters, so that narrow sums are read in long runs

# A row joins a cluster, or leaves it with its weight negated.
ctypedef struct Update:
    int32_t row, cluster
    double weight

# As CLUSTER_STATS.
ctypedef struct Stats:
    double weight, sq_sum, abs_weight, abs_sum

ctypedef struct Sums:
    const double *anchors
    double *offsets
    Stats *stats
    Py_ssize_t n_columns, n_stripes
    Py_ssize_t step  # entries from one stripe to the next


cdef Sums open_sums(source, Py_ssize_t k, Py_ssize_t d) except *:
    cdef Py_ssize_t n_stripes = len(source.offsets), step = source.cluster_stats.shape[1]
    cdef Py_ssize_t n_entries = (n_stripes - 1) * step + k
    return Sums(
        doubles(source.anchors, k * d), doubles(source.offsets, n_entries * d),
        <Stats *>records(source.cluster_stats, sizeof(Stats), n_entries), d, n_stripes, step,
    )


def move_rows(source, labelled, previous, cluster_sums, Py_ssize_t first_row):
    """Reads source (n, d), labelled and previous (n,). Updates its stripes of cluster_sums."""
    cdef list owner = []
    cdef Dense block
    cdef RowReader reader
    cdef Labelled rows
    open_dense(&block, source, owner)
    open_reader(&reader, &block, owner)
    open_labelled(&rows, labelled, block.n_rows)
    cdef const int32_t *before = ints(previous, block.n_rows)
    cdef Sums sums, stripes = open_sums(cluster_sums, rows.stop, block.n_columns)
    cdef const int64_t *starts = longs(cluster_sums.stripe_starts, stripes.n_stripes + 1)
    if not 0 <= first_row <= starts[stripes.n_stripes] - block.n_rows:
        raise ValueError("A block must lie within the stripes.")
    cdef Py_ssize_t stop, stripe = 0
    cdef Py_ssize_t count, next_row = 0, most = min(2 * block.n_rows, <Py_ssize_t>RUN)
    cdef Update *updates = <Update *>scratch(owner, (most + 2 * F32_LANES) * sizeof(Update))
    cdef bint in_place = block.factors == NULL and has_packed_rows(&block, block.dtype)
    with nogil:
        while next_row < block.n_rows:
            while starts[stripe + 1] <= first_row + next_row:
                stripe += 1
            stop = min(block.n_rows, <Py_ssize_t>starts[stripe + 1] - first_row)
            count, sums = list_updates(&rows, before, &next_row, stop, updates), stripes
            sums.offsets += stripe * sums.step * sums.n_columns
            sums.stats += stripe * sums.step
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
    next_row[0] = min(first, stop)
    return count


cdef void apply_updates(
    const direct *data, RowReader *reader, Sums sums, const Update *updates, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t position, stride = reader.block.row_stride
    cdef Py_ssize_t lead = 2 + PREFETCH_COLUMNS // max(<Py_ssize_t>48, sums.n_columns)
    cdef Py_ssize_t item_size = 0 if is_column_major(reader.block) else reader.block.item_size
    cdef const direct *values
    cdef const char *upcoming
    for position in range(count):
        if direct is double:
            values = read_row(reader, updates[position].row)
        else:
            values = <const direct *>(<const char *>data + updates[position].row * stride)
        upcoming = <const char *>data + updates[min(position + lead, count - 1)].row * stride
        add_row(sums, updates[position], values, upcoming, item_size)


cdef inline void add_row(
    Sums sums, Update update, const direct *values, const char *upcoming, Py_ssize_t item_size
) noexcept nogil:
    cdef Py_ssize_t j, d = sums.n_columns, whole = d - d % F64_LANES
    cdef const double *anchor = sums.anchors + update.cluster * d
    cdef double *offset = sums.offsets + update.cluster * d
    cdef Stats *stats = sums.stats + update.cluster
    cdef f64s diffs, sq_distances = f64_broadcast(0)
    cdef double diff, sq_distance = 0, weight = update.weight
    if whole:
        for j from 0 <= j < whole by F64_LANES:
            prefetch_near(upcoming + j * item_size)
            diffs = widen_vector(values + j) - f64_load(anchor + j)
            sq_distances = f64_fma(diffs, diffs, sq_distances)
            f64_store(offset + j, f64_load(offset + j) + f64_broadcast(weight) * diffs)
        sq_distance = f64_sum(sq_distances)
    prefetch_near(upcoming + (d - 1) * item_size)
    # The bound tells the compiler that this loop is too short to vectorize.
    for j in range(F64_LANES - 1):
        if whole + j == d:
            break
        diff = values[whole + j] - anchor[whole + j]
        sq_distance += diff * diff
        offset[whole + j] += weight * diff
    stats.weight += weight
    stats.sq_sum += weight * sq_distance
    stats.abs_weight += fabs(weight)
    stats.abs_sum += fabs(weight) * sq_distance


def find_means(cluster_sums, inherited, old, style, new, report, clusters):
    """Reads cluster_sums, inherited (k,) and old (k, d). Writes `clusters` of new and report."""
    cdef list owner = []
    cdef Py_ssize_t cluster, j, k = old.shape[0], d = old.shape[1]
    cdef Py_ssize_t first = clusters.start, stop = min(<Py_ssize_t>clusters.stop, k)
    cdef Sums sums = open_sums(cluster_sums, k, d)
    cdef const double *extra = doubles(inherited, k)
    cdef const double *old_centres = doubles(old, k * d)
    cdef double *new_centres = doubles(new, k * d)
    cdef double *weights = doubles(report.weights, k)
    cdef double *sq_shifts = doubles(report.sq_shifts, k)
    cdef double *errors = doubles(report.errors, k)
    cdef uint8_t *needs_recompute = <uint8_t *>pointer(report.needs_recompute, cnp.NPY_BOOL, k)
    cdef Py_ssize_t at_once = max(1, min(stop - first, ADDED_CELLS // d))
    cdef double *offsets = <double *>scratch(owner, at_once * d * sizeof(double))
    cdef Stats *totals = <Stats *>scratch(owner, at_once * sizeof(Stats))
    cdef const double *offset
    cdef bint spherical = style.spherical, float32 = style.float32
    cdef double most_turnover = MOST_TURNOVER, total, scatter
    cdef const double *anchor
    cdef const double *before
    cdef double *centre
    cdef Stats stats
    with nogil:
        for cluster in range(first, stop):
            anchor = sums.anchors + cluster * d
            j = (cluster - first) % at_once
            if j == 0:
                add_stripes(sums, cluster, min(at_once, stop - cluster), offsets, totals)
            offset, stats = offsets + j * d, totals[j]
            before, centre = old_centres + cluster * d, new_centres + cluster * d
            weights[cluster] = stats.weight
            if not stats.weight > 0:
                memcpy(centre, before, d * sizeof(double))
                sq_shifts[cluster] = errors[cluster] = 0
                needs_recompute[cluster] = stats.abs_weight > 0
                continue
            total = stats.weight + (0.0 if extra == NULL else extra[cluster])
            for j in range(d):
                centre[j] = anchor[j] + offset[j] / total
            if spherical:
                make_unit(centre, before, d)
            if float32:
                for j in range(d):
                    centre[j] = <float>centre[j]
            scatter = measure(
                stats, anchor, offset, centre, before, d, errors + cluster, sq_shifts + cluster
            )
            needs_recompute[cluster] = not (
                stats.abs_weight <= most_turnover * stats.weight
                and stats.abs_sum <= most_turnover * scatter
            )
    return memchr(needs_recompute + first, True, stop - first) != NULL


cdef inline void add_stripes(
    Sums sums, Py_ssize_t first, Py_ssize_t n_clusters, double *offsets, Stats *totals
) noexcept nogil:
    cdef Py_ssize_t entry, j, d = sums.n_columns, step = sums.step
    memcpy(offsets, sums.offsets + first * d, n_clusters * d * sizeof(double))
    memcpy(totals, sums.stats + first, n_clusters * sizeof(Stats))
    for entry from first + step <= entry < sums.n_stripes * step by step:
        for j in range(n_clusters * d):
            offsets[j] += sums.offsets[entry * d + j]
        for j in range(n_clusters * sizeof(Stats) // sizeof(double)):
            (<double *>totals)[j] += (<const double *>(sums.stats + entry))[j]


def add_up_step(report):
    """Reads a MeanReport."""
    cdef Py_ssize_t cluster, k = len(report.weights)
    cdef const double *weight = doubles(report.weights, k)
    cdef const double *shift = doubles(report.sq_shifts, k)
    cdef const double *error = doubles(report.errors, k)
    cdef double gain, all_shifts = 0, all_errors = 0, fractions = 0
    cdef bint are_filled = True
    for cluster in range(k):
        gain = weight[cluster] * shift[cluster]
        all_shifts, all_errors = all_shifts + shift[cluster], all_errors + error[cluster]
        fractions += gain / max(error[cluster] + gain, 5e-324)
        are_filled &= weight[cluster] != 0
    return all_shifts, all_errors, fractions / k, are_filled


cdef inline double measure(
    Stats stats, const double *anchor, const double *offsets, const double *centre,
    const double *before, Py_ssize_t d, double *error, double *sq_shift,
) noexcept nogil:
    """Returns the scatter about the exact mean, which the error about the centre exceeds."""
    cdef Py_ssize_t j
    cdef f64s offset, diff, point, share = f64_broadcast(1 / stats.weight)
    cdef f64s to_anchor = f64_broadcast(0), to_mean = to_anchor, to_before = to_anchor
    for j from 0 <= j < d by F64_LANES:
        offset = f64_load_up_to(offsets + j, d - j) * share
        point = f64_load_up_to(centre + j, d - j)
        to_anchor = f64_fma(offset, offset, to_anchor)
        diff = point - f64_load_up_to(anchor + j, d - j) - offset
        to_mean = f64_fma(diff, diff, to_mean)
        diff = point - f64_load_up_to(before + j, d - j)
        to_before = f64_fma(diff, diff, to_before)
    cdef double scatter = stats.sq_sum - stats.weight * f64_sum(to_anchor)
    error[0], sq_shift[0] = scatter + stats.weight * f64_sum(to_mean), f64_sum(to_before)
    return scatter
