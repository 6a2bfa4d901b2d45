"""Cutting clusters in two across their main axes, judged from a sample of each."""

cimport numpy as cnp
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset
from read.arrays cimport doubles, ints, longs, scratch
from read.source cimport Source, cells_of, open_source
from read.sparse cimport Cells
from simd cimport *

from tallymeans._kernels.shared.refine import N_CUTS, POWER_STEPS

cnp.import_array()

ctypedef struct Quota:
    double by_weight, by_error  # a row's chance is its weight times by_weight + by_error * distance
    double running
    int64_t end, limit  # of its members so far, and of the room for them

ctypedef struct Side:
    double weight, moment


def tally_members(labels, sq_distances, weights, tallies):
    """Reads labels, sq_distances and weights (n,). Adds to tallies (3, k)."""
    cdef Py_ssize_t row, n = len(labels), k = tallies.shape[1]
    cdef const int32_t *label = ints(labels, n)
    cdef const double *sq_distance = doubles(sq_distances, n)
    cdef const double *weight = doubles(weights, n)
    cdef double *sums = doubles(tallies, 3 * k)
    cdef double own
    with nogil:
        for row in range(n):
            own = 1 if weight == NULL else weight[row]
            sums[label[row]] += own > 0
            sums[k + label[row]] += own
            sums[2 * k + label[row]] += own * sq_distance[row]


def sample_members(labels, sq_distances, weights, rates, phases, starts, members, stands_for):
    """Reads labels, sq_distances, weights (n,), rates (2, k), phases (k,) and starts (k + 1,).

    Writes members (starts[k],) int64 and stands_for (starts[k],).
    """
    cdef list owner = []
    cdef Py_ssize_t row, cluster, n = len(labels), k = len(phases)
    cdef const int32_t *label = ints(labels, n)
    cdef const double *sq_distance = doubles(sq_distances, n)
    cdef const double *weight = doubles(weights, n)
    cdef const double *rate = doubles(rates, 2 * k)
    cdef const double *phase = doubles(phases, k)
    cdef const int64_t *start = longs(starts, k + 1)
    cdef int64_t *drawn = longs(members, start[k])
    cdef double *drawn_weights = doubles(stands_for, start[k])
    cdef Quota *quotas = <Quota *>scratch(owner, k * sizeof(Quota))
    cdef Quota *quota
    cdef double own, chance
    with nogil:
        for cluster in range(k):
            quotas[cluster] = Quota(
                rate[cluster], rate[k + cluster], phase[cluster], start[cluster],
                start[cluster + 1],
            )
        for row in range(n):
            own = 1 if weight == NULL else weight[row]
            if not own > 0:
                continue
            quota = quotas + label[row]
            chance = min(own * (quota.by_weight + quota.by_error * sq_distance[row]), 1.0)
            quota.running += chance
            if quota.running >= 1 and quota.end < quota.limit:
                drawn[quota.end], drawn_weights[quota.end] = row, own / chance
                quota.running, quota.end = quota.running - 1, quota.end + 1


def split_clusters(source, weights, signs, starts, means, halves, shares):
    """Reads source (n, d), weights and signs (n,), starts (k + 1,) int64 and means (k, d).

    Writes halves (k, 2, d) and shares (k, 2).
    """
    cdef list owner = []
    cdef Source block
    open_source(&block, source, owner)
    cdef Py_ssize_t cluster, i, j, first, count
    cdef Py_ssize_t k = len(means), n = block.n_rows, d = block.n_columns
    cdef const int64_t *start = longs(starts, k + 1)
    cdef const double *weight = doubles(weights, n)
    cdef const double *sign = doubles(signs, n)
    cdef const double *all_means = doubles(means, k * d)
    cdef double *places = doubles(halves, 2 * k * d)
    cdef double *share = doubles(shares, 2 * k)
    cdef double *along = <double *>scratch(owner, n * sizeof(double))
    cdef double *axis = <double *>scratch(owner, d * sizeof(double))
    cdef double *pull = <double *>scratch(owner, d * sizeof(double))
    cdef int step, half, n_steps = POWER_STEPS, n_cuts = N_CUTS
    cdef Side *bins = <Side *>scratch(owner, n_cuts * sizeof(Side))
    cdef Side sides[2]
    cdef const double *mean
    cdef Py_ssize_t most = 0 if block.sparse else (starts[1:] - starts[:k]).max()
    cdef double *centred = <double *>scratch(owner, most * d * sizeof(double))
    cdef const double *values
    cdef const double *known
    cdef double *wanted
    with nogil:
        for cluster in range(k):
            first, mean = start[cluster], all_means + cluster * d
            count = start[cluster + 1] - first
            # Room that the sample did not fill has no weight.
            while count and not weight[first + count - 1] > 0:
                count -= 1
            for i in range(count):
                along[i] = sign[first + i]
                if not block.sparse:
                    values = cells_of(&block, first + i).values
                    for j in range(d):
                        centred[i * d + j] = values[j] - mean[j]
            for step in range(n_steps + 1):
                known, wanted = axis if step else NULL, pull if step < n_steps else NULL
                memset(pull, 0, d * sizeof(double))
                if block.sparse:
                    sparse_step(&block, first, count, mean, weight + first, known, along, wanted)
                else:
                    dense_step(centred, count, d, weight + first, known, along, wanted)
                if wanted != NULL:
                    normalize(pull, d, axis)
            best_cut(along, weight + first, count, bins, n_cuts, sides)
            for half in range(2):
                share[2 * cluster + half] = sides[half].weight
                for j in range(d):
                    places[(2 * cluster + half) * d + j] = mean[j] + sides[half].moment * axis[j]


cdef inline void dense_step(
    const double *rows, Py_ssize_t n, Py_ssize_t d, const double *weights, const double *axis,
    double *along, double *pull,
) noexcept nogil:
    """along = rows axis, and then pull += rows' weights along. The axis or pull may be NULL."""
    cdef Py_ssize_t i, j
    cdef double factor
    for i in range(n):
        if axis != NULL:
            along[i] = dot(rows + i * d, axis, d)
        if pull != NULL:
            factor = weights[i] * along[i]
            for j in range(d):
                pull[j] += factor * rows[i * d + j]


cdef inline void sparse_step(
    Source *block, Py_ssize_t first, Py_ssize_t n, const double *mean, const double *weights,
    const double *axis, double *along, double *pull,
) noexcept nogil:
    """The same for rows less their mean, which is taken away once and not from each."""
    cdef Py_ssize_t i, j, d = block.n_columns
    cdef double total = 0, mean_along = 0 if axis == NULL else dot(mean, axis, d)
    cdef Cells cells
    for i in range(n):
        cells = cells_of(block, first + i)
        if axis != NULL:
            along[i] = -mean_along
            for j in range(cells.count):
                along[i] += cells.values[j] * axis[cells.columns[j]]
        if pull != NULL:
            total += weights[i] * along[i]
            for j in range(cells.count):
                pull[cells.columns[j]] += weights[i] * along[i] * cells.values[j]
    if pull != NULL:
        for j in range(d):
            pull[j] -= total * mean[j]


cdef inline double dot(const double *one, const double *other, Py_ssize_t n) noexcept nogil:
    cdef f64s even = f64_broadcast(0), odd = f64_broadcast(0)
    cdef Py_ssize_t j, whole = n - n % F32_LANES
    for j from 0 <= j < whole by F32_LANES:
        even = f64_fma(f64_load(one + j), f64_load(other + j), even)
        odd = f64_fma(f64_load(one + j + F64_LANES), f64_load(other + j + F64_LANES), odd)
    for j from whole <= j < n by F64_LANES:
        even = f64_fma(f64_load_up_to(one + j, n - j), f64_load_up_to(other + j, n - j), even)
    return f64_sum(even + odd)


cdef inline void normalize(double *pull, Py_ssize_t d, double *axis) noexcept nogil:
    """In two steps, so that no square overflows. What has no direction becomes zero."""
    cdef Py_ssize_t j
    cdef f64s value, largest = f64_broadcast(0)
    for j from 0 <= j < d by F64_LANES:
        value = f64_load_up_to(pull + j, d - j)
        largest = f64_max(largest, f64_abs(value))
    cdef double factor = 1 / f64_largest(largest)
    for j in range(d):
        pull[j] *= factor
    factor = 1 / sqrt(dot(pull, pull, d))
    for j in range(d):
        axis[j] = pull[j] * factor if 0 < factor < INFINITY else 0


cdef inline void best_cut(
    const double *along, const double *weights, Py_ssize_t n, Side *bins, int n_cuts, Side *sides
) noexcept nogil:
    """Of evenly spaced cuts, the one that lowers the error most. Gives each side's share of the
    weight, and its mean's place beside the whole's."""
    cdef double low = INFINITY, high = -INFINITY, total = 0, most = 0, position, share, gain, diff
    cdef Side left = Side(0, 0), right
    cdef Py_ssize_t i, place
    sides[0] = sides[1] = Side(0.5, 0)
    for i in range(n):
        low, high, total = min(low, along[i]), max(high, along[i]), total + weights[i]
    if not 0 < high - low < INFINITY:
        return
    memset(bins, 0, n_cuts * sizeof(Side))
    for i in range(n):
        position, share = (along[i] - low) / (high - low), weights[i] / total
        place = min(<int>(position * n_cuts), n_cuts - 1)
        bins[place] = Side(bins[place].weight + share, bins[place].moment + share * position)
    for place in range(n_cuts - 1):
        left = Side(left.weight + bins[place].weight, left.moment + bins[place].moment)
        right = Side(0, 0)
        # Summed afresh, since a light side would be lost in a difference.
        for i in range(place + 1, n_cuts):
            right = Side(right.weight + bins[i].weight, right.moment + bins[i].moment)
        diff = right.moment / right.weight - left.moment / left.weight
        gain = left.weight * right.weight * diff * diff
        if gain > most * (1 + 1e-9):
            most, diff = gain, diff * (high - low)
            sides[0] = Side(left.weight, -diff * right.weight)
            sides[1] = Side(right.weight, diff * left.weight)
