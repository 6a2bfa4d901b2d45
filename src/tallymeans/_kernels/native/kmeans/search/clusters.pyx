"""Keeping the clusters: rows come in as 16-bit integers, and move between sums."""

cimport numpy as cnp
from kmeans.search.quantized cimport (
    SHORTLIST,
    Quantized,
    open_quantized,
    prefetch_cells,
    quantize,
    sq_norm_of,
)
from libc.math cimport sqrt
from libc.stdint cimport int16_t, int32_t, uint8_t
from read.arrays cimport doubles, floats, ints, pointer, scratch
from read.dense cimport Dense, RowReader, open_dense, open_reader, prefetch_row, read_row
from simd cimport *

from tallymeans._kernels.shared.search import MOST_SHARE

cnp.import_array()

ctypedef struct Move:
    int32_t row, source, target


def quantize_rows(source, origin, double scale, places, out):
    """Reads source (n, d), origin (d,) and places (n,). Writes those places of out, unless -1."""
    cdef list owner = []
    cdef Dense block
    cdef RowReader reader
    open_dense(&block, source, owner)
    open_reader(&reader, &block, owner)
    cdef Quantized rows = open_quantized(out)
    cdef Py_ssize_t i, j, d = block.n_columns, ahead
    if d > rows.width:
        raise ValueError("The rows are wider than their quantized form.")
    cdef const double *middle = doubles(origin, d)
    cdef const int32_t *place = ints(places, block.n_rows)
    cdef double *shifted = <double *>scratch(owner, rows.width * sizeof(double))
    cdef const double *values
    cdef bint valid = True
    with nogil:
        for i in range(block.n_rows):
            ahead = min(i + 2, block.n_rows - 1)
            if place[ahead] >= 0:
                prefetch_row(&block, ahead)
                prefetch_cells(rows, place[ahead])
            if place[i] < 0:
                continue
            values = read_row(&reader, i)
            for j in range(d):
                shifted[j] = (values[j] - middle[j]) * scale
            valid &= quantize(shifted, rows, place[i])
    return valid


def commit(members, clusters, chosen, moves):
    """Moves the chosen (m,) rows' labels and weights to their targets. Writes moves (m, 3)."""
    cdef Py_ssize_t i, n = len(members.labels), m = len(chosen), k = len(clusters.counts)
    cdef Py_ssize_t n_moves = 0
    cdef const int32_t *listed = ints(chosen, m)
    cdef const int32_t *targets = ints(members.targets, n)
    cdef const double *weights = doubles(members.weights, n)
    cdef int32_t *labels = ints(members.labels, n)
    cdef int32_t *counts = ints(clusters.counts, k)
    cdef double *totals = doubles(clusters.weights, k)
    cdef uint8_t *is_stale = <uint8_t *>pointer(clusters.is_stale, cnp.NPY_BOOL, k)
    cdef Move *made = <Move *>ints(moves, 3 * m)
    cdef double weight, most_share = MOST_SHARE
    cdef int32_t *shortlists = ints(members.shortlists, n * SHORTLIST)
    cdef int32_t *shortlist
    cdef Move move
    cdef int rank
    with nogil:
        for i in range(m):
            move = Move(listed[i], labels[listed[i]], targets[listed[i]])
            if move.source == move.target:
                continue
            weight = 1 if weights == NULL else weights[move.row]
            if move.source >= 0:
                if counts[move.source] < 2 or weight > most_share * totals[move.source]:
                    continue
                counts[move.source] -= 1
                totals[move.source] -= weight
                is_stale[move.source] = True
            counts[move.target] += 1
            totals[move.target] += weight
            labels[move.row], is_stale[move.target] = move.target, True
            shortlist = shortlists + <Py_ssize_t>move.row * SHORTLIST
            for rank in range(1, SHORTLIST):
                shortlist[rank] = move.source if shortlist[rank] == move.target else shortlist[rank]
            shortlist[0] = move.target
            made[n_moves], n_moves = move, n_moves + 1
    return n_moves


def move(quantized, weights, moves, clusters, slot_of, slots):
    """Reads moves (m, 3). Updates the sums and centres of the clusters that are in these slots."""
    cdef list owner = []
    cdef Quantized rows = open_quantized(quantized), centres = open_quantized(clusters.centres)
    cdef Py_ssize_t i, j, m = len(moves), k = centres.n, width = centres.width
    cdef Py_ssize_t first = slots.start, stop = slots.stop
    cdef const Move *made = <const Move *>ints(moves, 3 * m)
    cdef const double *weight = doubles(weights, 0)
    cdef const int32_t *slot = ints(slot_of, k)
    cdef const double *totals = doubles(clusters.weights, k)
    cdef const double *origin = doubles(clusters.origin, width)
    cdef double *sums = doubles(clusters.sums, k * width)
    cdef double *masses = doubles(clusters.masses, k)
    cdef uint8_t *is_stale = <uint8_t *>pointer(clusters.is_stale, cnp.NPY_BOOL, k)
    cdef uint8_t *is_unpacked = <uint8_t *>pointer(clusters.is_unpacked, cnp.NPY_BOOL, k)
    cdef float *travelled = floats(clusters.travelled, k)
    cdef double *mean = <double *>scratch(owner, 2 * width * sizeof(double))
    cdef const int16_t *cells
    cdef double factor
    cdef int32_t cluster
    cdef Move ahead
    cdef int side
    with nogil:
        for i in range(m):
            cells = rows.cells + made[i].row * width
            factor = rows.sizes[made[i].row].unit
            factor *= 1.0 if weight == NULL else weight[made[i].row]
            for side in range(2):
                ahead = made[min(i + 2, m - 1)]
                cluster = ahead.target if side else ahead.source
                if is_in(cluster, slot, first, stop):
                    prefetch_cells(rows, ahead.row)
                    prefetch_cells(centres, cluster)
                    for j from 0 <= j < min(width, <Py_ssize_t>1024) by 8:
                        prefetch(sums + cluster * width + j)
                cluster = made[i].target if side else made[i].source
                if is_in(cluster, slot, first, stop):
                    add_row(sums + cluster * width, cells, factor if side else -factor, width)
        for i in range(m):
            for side in range(2):
                cluster = made[i].target if side else made[i].source
                if is_in(cluster, slot, first, stop) and is_stale[cluster]:
                    masses[cluster] = find_centre(
                        sums + cluster * width, totals[cluster], origin, width, mean
                    )
                    travelled[cluster] += <float>distance_from(centres, cluster, mean, mean + width)
                    quantize(mean, centres, cluster)
                    is_stale[cluster], is_unpacked[cluster] = False, True


cdef inline bint is_in(
    int32_t cluster, const int32_t *slot_of, Py_ssize_t first, Py_ssize_t stop
) noexcept nogil:
    return cluster >= 0 and first <= (cluster if slot_of == NULL else slot_of[cluster]) < stop


cdef inline void add_row(
    double *sums, const int16_t *cells, double factor, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(width):
        sums[j] += factor * cells[j]


cdef inline double distance_from(
    Quantized centres, Py_ssize_t cluster, const double *mean, double *diffs
) noexcept nogil:
    cdef const int16_t *cells = centres.cells + cluster * centres.width
    cdef double unit = centres.sizes[cluster].unit
    cdef Py_ssize_t j
    for j in range(centres.width):
        diffs[j] = mean[j] - unit * cells[j]
    return sqrt(sq_norm_of(diffs, centres.width))


cdef inline double find_centre(
    const double *sums, double weight, const double *origin, Py_ssize_t width, double *centre
) noexcept nogil:
    """Returns the cluster's mass."""
    cdef Py_ssize_t j
    cdef double share = 1 / weight, length
    for j in range(width):
        centre[j] = sums[j] * share
    if origin == NULL:
        return weight
    for j in range(width):
        centre[j] += origin[j]
    length = sqrt(sq_norm_of(centre, width))
    share = 1 / length if length > 0 else 0
    for j in range(width):
        centre[j] = centre[j] * share - origin[j]
    return weight * length
