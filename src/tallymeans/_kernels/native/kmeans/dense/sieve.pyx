"""A first filter for one pass against many wide centres, in 8 bits: twice as fast as 16.

In the frame, let a row be x = x~ + e and a centre c = c~ + f, where x~ and c~ are what the bytes
hold, and |e| and |f| are measured. Then x.c = x~.c~ + e.c~ + x.f, so by Cauchy-Schwarz the score
    |x|^2 + |c|^2 - 2 x~.c~
differs from the squared distance by at most
    slack = 2 (|e| (|c| + |f|) + |x| |f|) + MARGIN (|x|^2 + |c|^2).
MARGIN covers the roundings in float32, of which there are under 16. A negative score comes with
its sign dropped, which only brings it nearer. At 384 columns the slack is 13% of |x| |c|, which
among embeddings leaves two or three centres to be measured in float64.
"""

cimport cython
cimport numpy as cnp
from kmeans.dense.deciding cimport sq_distance_of
from kmeans.search.quantized cimport Quantized, Size, quantize, sq_norm_of
from kmeans.search.scan cimport *
from kmeans.search.short cimport MOST_CENTRE_CELL, MOST_ROW_CELL, shorten
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int8_t, int16_t, int32_t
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
    HELD_ROWS = 32  # whose scores for a chunk of the panels are held at once
    CHUNK_BYTES = 400_000  # of panels, which stay in the second-level cache
    CHUNK_PANELS = 64  # at most
    MOST_CANDIDATES = 64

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

ctypedef struct Candidates:
    RowReader *reader
    Py_ssize_t row
    float length, lost
    float limit  # no centre whose lower bound is above it can be the nearest
    float unlisted  # the least lower bound of those that found no room
    int count
    int32_t centres[MOST_CANDIDATES]
    float lower[MOST_CANDIDATES]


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

    def assign(self, source, labels):
        """Reads source (n, d). Writes labels (n,): the nearest centre, or -1 where in doubt."""
        cdef list owner = []
        cdef Dense block
        cdef RowReader reader
        open_dense(&block, source, owner)
        if block.n_columns != self.d:
            raise ValueError("The rows and the centres differ in width.")
        open_reader(&reader, &block, owner)
        cdef Rounder rounder = self.rounder(owner)
        cdef Py_ssize_t i, first, panel, n = block.n_rows, width = rounder.long_form.width
        cdef Py_ssize_t chunk = min(1 + CHUNK_BYTES // (LANES * width), <Py_ssize_t>CHUNK_PANELS)
        cdef int32_t *out = ints(labels, n)
        cdef int8_t *cells = <int8_t *>scratch(owner, n * width)
        cdef Row *rows = <Row *>scratch(owner, n * sizeof(Row))
        cdef Candidates *found = <Candidates *>scratch(owner, n * sizeof(Candidates))
        cdef float *scores = <float *>scratch(owner, HELD_ROWS * chunk * LANES * 4)
        cdef Rounded row
        with nogil:
            for i in range(n):
                prefetch_row(&block, i + 1)
                row = round_off(
                    &rounder, read_row(&reader, i), MOST_ROW_CELL, BYTE_OFFSET, cells + i * width
                )
                rows[i] = Row(<const int32_t *>(cells + i * width), row.size.unit, row.size.sq_norm)
                found[i].length, found[i].lost, found[i].limit = row.length, row.lost, INFINITY
                found[i].reader, found[i].row = &reader, i
                found[i].unlisted = INFINITY if row.length < INFINITY else -INFINITY
            for panel from 0 <= panel < self.panels.n_panels by chunk:
                for first from 0 <= first < n by HELD_ROWS:
                    self.sift(
                        rows + first, found + first, min(n - first, <Py_ssize_t>HELD_ROWS), panel,
                        min(chunk, self.panels.n_panels - panel), scores,
                    )
            for i in range(n):
                if i + 1 < n and found[i + 1].count > 1:
                    prefetch_row(&block, i + 1)
                out[i] = self.decide(found + i)

    cdef void sift(
        self, const Row *rows, Candidates *found, Py_ssize_t n_rows, Py_ssize_t first_panel,
        Py_ssize_t n_panels, float *scores,
    ) noexcept nogil:
        cdef Py_ssize_t i, n_slots = n_panels * LANES
        cdef int32_t listed[HELD_ROWS]
        for i in range(HELD_ROWS):
            listed[i] = i
        forget(scores, n_rows * n_slots)
        for i in range(n_panels):
            scan_panel(
                &self.panels, first_panel + i, rows, listed, n_rows, scores + i * LANES, n_slots
            )
        for i in range(n_rows):
            if found[i].length < INFINITY:
                self.list_candidates(found + i, scores + i * n_slots, first_panel * LANES, n_slots)

    cdef inline void list_candidates(
        self, Candidates *found, float *scores, Py_ssize_t first, Py_ssize_t n_slots
    ) noexcept nogil:
        """Turns the scores into lower bounds."""
        cdef f32s lost = f32_broadcast(2 * found.lost), length = f32_broadcast(2 * found.length)
        cdef f32s margin = f32_broadcast(MARGIN * found.length * found.length + TINY)
        cdef f32s reach, slack, score, least = f32_broadcast(INFINITY)
        cdef Py_ssize_t slot
        for slot from 0 <= slot < n_slots by F32_LANES:
            reach, score = f32_load(self.lengths + first + slot), f32_load(scores + slot)
            slack = f32_fma(
                f32_fma(reach, f32_broadcast(MARGIN), lost), reach,
                f32_fma(length, f32_load(self.lost + first + slot), margin),
            )
            f32_store(scores + slot, score - slack)
            least = f32_min(least, score + slack)
        found.limit = min(found.limit, -f32_largest(-least))
        drop_beaten(found)
        cdef int count = found.count
        if add_candidates(found, scores, first, n_slots):
            return
        # The likeliest one's own distance halves the doubt.
        cdef Py_ssize_t likeliest = 0
        for slot in range(min(n_slots, self.k - first)):
            likeliest = slot if scores[slot] < scores[likeliest] else likeliest
        found.limit = min(found.limit, self.limit_of(self.measure(found, first + likeliest)))
        found.count = count
        drop_beaten(found)
        count = found.count
        if not add_candidates(found, scores, first, n_slots):
            # A later chunk may yet beat them all.
            found.count, found.unlisted = count, min(found.unlisted, scores[likeliest])

    cdef inline double measure(self, Candidates *found, Py_ssize_t centre) noexcept nogil:
        cdef const double *values = read_row(found.reader, found.row)
        return sq_distance_of(values, self.centres + centre * self.d, self.d)

    cdef inline float limit_of(self, double sq_distance) noexcept nogil:
        return <float>(sq_distance * self.scale * self.scale * (1 + MARGIN))

    cdef int32_t decide(self, Candidates *found) noexcept nogil:
        """Measure the candidates, likeliest first. Only the deciding distance may break a tie."""
        cdef double sq_distance, best = INFINITY, second = INFINITY
        cdef int i, likeliest
        cdef int32_t label = -1
        drop_beaten(found)
        if found.count == 1 and found.unlisted > found.limit:
            return found.centres[0]
        while found.count:
            likeliest = 0
            for i in range(found.count):
                likeliest = i if found.lower[i] < found.lower[likeliest] else likeliest
            sq_distance = self.measure(found, found.centres[likeliest])
            label = found.centres[likeliest] if sq_distance < best else label
            best, second = min(best, sq_distance), min(second, max(best, sq_distance))
            found.limit, found.lower[likeliest] = min(found.limit, self.limit_of(best)), INFINITY
            drop_beaten(found)
        if found.unlisted <= found.limit:
            return -1
        return label if second > best * (1 + (self.d + 8) * 2.0 ** -50) + 2.0 ** -900 else -1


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


cdef inline bint add_candidates(
    Candidates *found, const float *lower, Py_ssize_t first, Py_ssize_t n_slots
) noexcept nogil:
    """Returns whether there was room for them all."""
    cdef f32s limit = f32_broadcast(found.limit)
    cdef Py_ssize_t slot
    cdef int lanes
    for slot from 0 <= slot < n_slots by F32_LANES:
        lanes = f32_at_most(f32_load(lower + slot), limit)
        while lanes:
            if found.count == MOST_CANDIDATES:
                return False
            found.centres[found.count] = first + slot + lowest_bit(lanes)
            found.lower[found.count] = lower[slot + lowest_bit(lanes)]
            found.count, lanes = found.count + 1, lanes & (lanes - 1)
    return True


cdef inline void drop_beaten(Candidates *found) noexcept nogil:
    cdef int i, count = 0
    for i in range(found.count):
        found.centres[count], found.lower[count] = found.centres[i], found.lower[i]
        count += found.lower[i] <= found.limit
    found.count = count
