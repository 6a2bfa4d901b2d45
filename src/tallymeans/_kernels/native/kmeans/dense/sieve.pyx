"""Each row's nearest few of many centres: a filter in 8 bits, and then the deciding distance.

In the frame, let a row be x = x~ + e and a centre c = c~ + f, where x~ and c~ are what the bytes
hold, and |e| and |f| are measured. Then x.c = x~.c~ + e.c~ + x.f, so by Cauchy-Schwarz the score
    |x|^2 + |c|^2 - 2 x~.c~
differs from the squared distance by at most
    slack = 2 (|e| (|c| + |f|) + |x| |f|) + MARGIN (|x|^2 + |c|^2).
MARGIN covers the roundings in float32, of which there are under 16. A negative score comes with
its sign dropped, which only brings it nearer. At 384 columns the slack is 13% of |x| |c|, which
among embeddings leaves two or three centres to be measured for each one that is wanted.
"""

cimport cython
cimport numpy as cnp
from kmeans.dense.deciding cimport deciding_distances
from kmeans.dense.heap cimport Heap, clear_heap, offer, sort_heap
from kmeans.search.quantized cimport Quantized, Size, quantize, sq_norm_of
from kmeans.search.scan cimport *
from kmeans.search.short cimport MOST_CENTRE_CELL, MOST_ROW_CELL, shorten
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int8_t, int16_t, int32_t
from libc.string cimport memset
from read.arrays cimport doubles, ints, scratch
from read.dense cimport Dense, RowReader, open_dense, open_reader, prefetch_row, read_row
from simd cimport *

cnp.import_array()

cdef extern from *:
    """
    #define MARGIN 0x1p-18f
    #define TINY 0x1p-100f        /* covers underflow */
    #define EMPTY_SLOT 0x1p120f   /* its squared norm */
    """
    const float MARGIN, TINY, EMPTY_SLOT

cdef enum:
    HELD_ROWS = 32  # whose scores for all the centres are held at once

# Takes one vector after another into the frame, and on to bytes.
ctypedef struct Rounder:
    const double *origin
    double scale
    Py_ssize_t n_columns
    double *values
    Quantized long_form

ctypedef struct Rounded:
    Size size  # whose squared norm is the true one
    float length, lost  # not below |x| and |e|

# One row's search.
ctypedef struct Ranking:
    RowReader *reader
    Py_ssize_t row, n_measured
    float *lower  # [slot]: bounds, or infinity once it has been measured
    int32_t *listed  # scratch: [slot]
    float *least  # [group]: the least bound among every so many slots
    Py_ssize_t n_groups
    Heap likeliest  # of those
    Heap best


@cython.final
cdef class Sieve:
    """Holds centres (k, d), and packs them less origin (d,) and times scale."""

    cdef Panels panels
    cdef list owner
    cdef const double *centres
    cdef const double *origin
    cdef double scale
    cdef Py_ssize_t k, d
    cdef float *lengths  # [slot]: not below |c| + |f|
    cdef float *lost

    def __cinit__(self, centres, origin, double scale):
        self.owner, self.scale = [centres, origin], scale
        self.k, self.d = centres.shape
        self.centres, self.origin = doubles(centres, self.k * self.d), doubles(origin, self.d)
        cdef Py_ssize_t slot, n_slots = round_up(self.k, LANES), n_steps = round_up(self.d, 4) // 4
        self.panels = Panels(
            n_slots // LANES, n_steps, NULL, <int32_t *>scratch(self.owner, n_slots * n_steps * 4),
            <int32_t *>scratch(self.owner, n_slots * 4), <float *>scratch(self.owner, n_slots * 12),
            0, byte_arithmetic(),
        )
        self.lengths = <float *>scratch(self.owner, 2 * n_slots * 4)
        self.lost = self.lengths + n_slots
        cdef void *nothing = scratch(self.owner, 4 * n_steps)
        for slot in range(self.k, n_slots):
            put_centre(&self.panels, slot, nothing, Size(0, EMPTY_SLOT), 1)

    cdef Rounder rounder(self, list owner) except *:
        cdef Py_ssize_t width = round_up(self.d, 32)
        return Rounder(
            self.origin, self.scale, self.d, <double *>scratch(owner, width * 8),
            Quantized(<int16_t *>scratch(owner, width * 2), <Size *>scratch(owner, 8), 1, width),
        )

    def pack(self, span):
        """Returns whether these centres all fit the frame. Threads may pack different panels."""
        cdef list owner = []
        cdef Rounder rounder = self.rounder(owner)
        cdef int8_t *cells = <int8_t *>scratch(owner, rounder.long_form.width)
        cdef Py_ssize_t slot, first = span.start, stop = min(<Py_ssize_t>span.stop, self.k)
        cdef Rounded centre
        cdef bint valid = True
        with nogil:
            for slot in range(first, stop):
                centre = round_off(
                    &rounder, self.centres + slot * self.d, MOST_CENTRE_CELL, 0, cells
                )
                put_centre(&self.panels, slot, cells, centre.size, 1)
                self.lengths[slot], self.lost[slot] = centre.length + centre.lost, centre.lost
                valid &= centre.length < INFINITY
        return valid

    def nearest(self, source, indices, sq_distances):
        """Reads source (n, d). Writes indices (n, m) int32 and sq_distances (n, m), or None."""
        cdef list owner = []
        cdef Dense block
        cdef RowReader reader
        open_dense(&block, source, owner)
        cdef Py_ssize_t i, first, n = block.n_rows, m = indices.shape[1]
        if block.n_columns != self.d or not 0 < m <= self.k:
            raise ValueError("The rows, or the number wanted, do not suit the centres.")
        open_reader(&reader, &block, owner)
        cdef Rounder rounder = self.rounder(owner)
        cdef Ranking ranking = self.ranking(&reader, m, owner)
        cdef Py_ssize_t n_held = min(n, <Py_ssize_t>HELD_ROWS), width = rounder.long_form.width
        cdef Py_ssize_t n_slots = self.panels.n_panels * LANES
        cdef int32_t *all_indices = ints(indices, n * m)
        cdef double *all_values = doubles(sq_distances, n * m)
        cdef float *scores = <float *>scratch(owner, n_held * (n_slots * 4 + width))
        cdef int8_t *cells = <int8_t *>(scores + n_held * n_slots)
        cdef Rounded rounded[HELD_ROWS]
        cdef bint valid = True, needs_values = all_values != NULL or m > 1
        with nogil:
            for first from 0 <= first < n by HELD_ROWS:
                n_held = min(n - first, <Py_ssize_t>HELD_ROWS)
                for i in range(n_held):
                    prefetch_row(&block, first + i + 1)
                    rounded[i] = round_off(
                        &rounder, read_row(&reader, first + i), MOST_ROW_CELL, BYTE_OFFSET,
                        cells + i * width,
                    )
                self.scan(cells, width, rounded, n_held, scores)
                for i in range(n_held):
                    ranking.row, ranking.lower = first + i, scores + i * n_slots
                    ranking.best.indices = all_indices + ranking.row * m
                    if all_values != NULL:
                        ranking.best.values = all_values + ranking.row * m
                    valid &= self.rank(&ranking, rounded[i], needs_values)
        return ranking.n_measured if valid else None

    cdef Ranking ranking(self, RowReader *reader, Py_ssize_t m, list owner) except *:
        # A vector of distances costs no more than one.
        cdef Py_ssize_t n_first = max(m, <Py_ssize_t>F64_LANES)
        cdef Py_ssize_t n_groups = round_up(2 * n_first, F32_LANES)
        cdef double *values = <double *>scratch(
            owner, 8 * (m + n_first) + 4 * (n_first + n_groups + self.k + 2 * LANES)
        )
        cdef int32_t *indices = <int32_t *>(values + m + n_first)
        return Ranking(
            reader, 0, 0, NULL, indices + n_first + n_groups, <float *>indices + n_first, n_groups,
            Heap(indices, values + m, n_first), Heap(NULL, values, m),
        )

    cdef void scan(
        self, const int8_t *cells, Py_ssize_t width, const Rounded *rounded, Py_ssize_t n_rows,
        float *scores,
    ) noexcept nogil:
        cdef Py_ssize_t i, n_slots = self.panels.n_panels * LANES
        cdef int32_t listed[HELD_ROWS]
        cdef Row rows[HELD_ROWS]
        for i in range(n_rows):
            listed[i] = i
            rows[i] = Row(
                <const int32_t *>(cells + i * width), rounded[i].size.unit, rounded[i].size.sq_norm
            )
        forget(scores, n_rows * n_slots)
        for i in range(self.panels.n_panels):
            scan_panel(&self.panels, i, rows, listed, n_rows, scores + i * LANES, n_slots)

    cdef bint rank(self, Ranking *ranking, Rounded row, bint needs_values) noexcept nogil:
        """Fill and sort `best`. Returns whether its distances are finite."""
        cdef float least_upper = self.bound(ranking, row)
        if not needs_values and least_upper and self.list_within(ranking, least_upper) == 1:
            ranking.best.indices[0] = ranking.listed[0]
            return True
        # The likeliest ones go first: their own distances halve the doubt about the rest.
        cdef Py_ssize_t group
        clear_heap(ranking.likeliest)
        for group in range(ranking.n_groups):
            offer(ranking.likeliest, group, ranking.least[group])
        clear_heap(ranking.best)
        self.measure(ranking, self.list_within(ranking, <float>ranking.likeliest.values[0]))
        self.measure(ranking, self.list_within(ranking, self.limit(ranking)))
        cdef bint finite = ranking.best.values[0] < INFINITY
        sort_heap(ranking.best)
        return finite

    cdef inline float bound(self, Ranking *ranking, Rounded row) noexcept nogil:
        """Turn the scores into lower bounds. Returns the least upper one, or 0 if there is none."""
        cdef f32s lost = f32_broadcast(2 * row.lost), length = f32_broadcast(2 * row.length)
        cdef f32s margin = f32_broadcast(MARGIN * row.length * row.length + TINY)
        cdef f32s reach, slack, score, least_upper = f32_broadcast(INFINITY)
        cdef Py_ssize_t slot, group = 0, n_groups = ranking.n_groups
        cdef float *lower = ranking.lower
        cdef float *least = ranking.least
        cdef const float *lengths = self.lengths
        cdef const float *centres_lost = self.lost
        forget(least, n_groups)
        if row.length == INFINITY:
            memset(lower, 0, self.k * 4)
            return 0
        for slot from 0 <= slot < self.k by F32_LANES:
            reach, score = f32_load(lengths + slot), f32_load(lower + slot)
            slack = f32_fma(
                f32_fma(reach, f32_broadcast(MARGIN), lost), reach,
                f32_fma(length, f32_load(centres_lost + slot), margin),
            )
            f32_store(lower + slot, score - slack)
            f32_store(least + group, f32_min(f32_load(least + group), score - slack))
            least_upper = f32_min(least_upper, score + slack)
            group = group + F32_LANES if group + F32_LANES < n_groups else 0
        return -f32_largest(-least_upper)

    cdef inline float limit(self, const Ranking *ranking) noexcept nogil:
        """No centre whose bound is above this can join the best."""
        return <float>min(ranking.best.values[0] * self.scale * self.scale * (1 + MARGIN), 1e38)

    cdef Py_ssize_t list_within(self, Ranking *ranking, float limit) noexcept nogil:
        cdef Py_ssize_t slot, count = 0
        cdef const float *lower = ranking.lower
        cdef int32_t *listed = ranking.listed
        cdef int lanes
        for slot from 0 <= slot < self.k by F32_LANES:
            lanes = f32_at_most(f32_load(lower + slot), f32_broadcast(limit))
            if lanes:
                count += list_lanes(listed + count, lanes, slot)
        while count and listed[count - 1] >= self.k:
            count -= 1
        return count

    cdef void measure(self, Ranking *ranking, Py_ssize_t count) noexcept nogil:
        """Offer the listed centres to the best."""
        cdef const double *rows[F64_LANES]
        cdef const double *centres[F64_LANES]
        cdef int32_t chosen[F64_LANES]
        cdef double found[F64_LANES]
        cdef Py_ssize_t lane, n_chosen, i = 0
        cdef float limit
        while i < count:
            n_chosen, limit = 0, self.limit(ranking)
            while i < count and n_chosen < F64_LANES:
                chosen[n_chosen] = ranking.listed[i]
                n_chosen += ranking.lower[ranking.listed[i]] <= limit
                i += 1
            if n_chosen == 0:
                return
            rows[0] = read_row(ranking.reader, ranking.row)
            for lane in range(F64_LANES):
                rows[lane] = rows[0]
                centres[lane] = self.centres + chosen[min(lane, n_chosen - 1)] * self.d
            f64_store(found, deciding_distances(rows, centres, self.d))
            for lane in range(n_chosen):
                ranking.lower[chosen[lane]] = INFINITY
                offer(ranking.best, chosen[lane], found[lane])
            ranking.n_measured += n_chosen


cdef inline Rounded round_off(
    Rounder *rounder, const double *given, int most_cell, int offset, int8_t *cells
) noexcept nogil:
    """A vector that does not fit the frame gets an infinite length."""
    cdef Py_ssize_t j, width = rounder.long_form.width
    cdef double *values = rounder.values
    for j in range(rounder.n_columns):
        values[j] = (given[j] - rounder.origin[j]) * rounder.scale
    if not quantize(values, rounder.long_form, 0):
        return Rounded(Size(0, 0), INFINITY, 0)
    cdef double sq_norm = sq_norm_of(values, width)
    cdef double unit = shorten(rounder.long_form, 0, most_cell, offset, cells).unit
    for j in range(width):
        values[j] -= unit * <int8_t>(cells[j] - offset)
    return Rounded(
        Size(<float>unit, <float>sq_norm), <float>(sqrt(sq_norm) * (1 + MARGIN)),
        <float>(sqrt(sq_norm_of(values, width)) * (1 + MARGIN)),
    )
