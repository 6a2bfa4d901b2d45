"""Nearest centres of dense rows: a float32 filter behind bounds, with exact labels."""

cimport cython
cimport numpy as cnp
from arrays cimport doubles, floats, ints, scratch
from bounds cimport Run, forget_bounds, loosen_bounds
from dense cimport Dense, RowReader, open_dense, open_reader
from libc.math cimport expm1, fabs, frexp, ldexp, sqrt
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcmp, memcpy, memset
from panels cimport GROW, HUGE_SCORE, PANEL, TINY, Panels
from search_narrow cimport BATCH, Narrow, search_narrow
from search_wide cimport Wide, search_wide, shift_row
from simd cimport *

cnp.import_array()
BACKEND = INSTRUCTION_SET.decode()

cdef enum:
    # The farthest coordinate is scaled to 2 ** this: room for rows far outside, and for detail.
    SPAN_EXPONENT = 30
    MAX_SPAN_EXPONENT = 40
    MAX_SCALE_EXPONENT = 450  # so that float64's own underflow stays below TINY


@cython.final
cdef class Search:
    cdef Panels panels
    cdef list owner
    cdef double *centres
    cdef bint narrow, bounds_hold
    cdef Py_ssize_t run_rows

    def __cinit__(self, centres, plan):
        cdef Panels *p = &self.panels
        cdef Py_ssize_t slot, k = centres.shape[0], d = centres.shape[1]
        cdef const int32_t *order = ints(plan.order, k)
        self.owner = []
        self.narrow, self.run_rows = plan.narrow, plan.run_rows
        p.n_centres, p.n_columns, p.n_panels = k, d, round_up(k, PANEL) // PANEL
        p.n_groups, p.panels_per_group = plan.n_groups, plan.group_size // PANEL
        # An odd number of cache lines keeps rows from competing for the same cache sets.
        p.step = (round_up(d, 16) // 16 | 1) * 16
        self.allocate()
        for slot in range(k):
            p.centre_in[slot], p.slot_of[order[slot]] = order[slot], slot
            p.group_of[order[slot]] = slot // (p.panels_per_group * PANEL)
        for slot in range(k, p.n_panels * PANEL):
            p.bias[slot] = HUGE_SCORE
        # Half a unit in the last place for each rounding in a score, relative to the two norms.
        # The narrow search starts its sums from the norms, which doubles what they can reach.
        p.margin = expm1(((3.0 if self.narrow else 1.25) * d + 16) * 2.0 ** -24)
        p.tag_mask = 2 ** int(min(plan.group_size, round_up(k, PANEL)) - 1).bit_length() - 1
        p.tag_error = (p.tag_mask + 1) * 2.0 ** -22
        memcpy(self.centres, doubles(centres, k * d), k * d * sizeof(double))
        with nogil:
            self.start_over()

    cdef allocate(self):
        cdef Panels *p = &self.panels
        cdef Py_ssize_t n_slots = p.n_panels * PANEL, d = p.n_columns
        self.centres = <double *>scratch(self.owner, (p.n_centres + 1) * d * sizeof(double))
        p.origin = self.centres + p.n_centres * d
        p.exact = <double *>scratch(self.owner, n_slots * d * sizeof(double))
        p.filter = <float *>scratch(self.owner, n_slots * (d + p.step + 4) * sizeof(float))
        p.rows = p.filter + n_slots * d
        p.bias = p.rows + n_slots * p.step
        p.norms = p.bias + n_slots
        p.drift = p.norms + n_slots
        p.group_drift = p.drift + n_slots
        p.centre_in = <int32_t *>scratch(self.owner, 3 * n_slots * sizeof(int32_t))
        p.slot_of, p.group_of = p.centre_in + n_slots, p.centre_in + 2 * n_slots

    def move_to(self, centres):
        cdef Panels *p = &self.panels
        cdef Py_ssize_t centre, d = p.n_columns
        cdef const double *moved = doubles(centres, p.n_centres * d)
        cdef bint out_of_frame = False
        with nogil:
            memset(p.drift, 0, 2 * p.n_panels * PANEL * sizeof(float))
            for centre in range(p.n_centres):
                if memcmp(moved + centre * d, self.centres + centre * d, d * sizeof(double)):
                    self.move_centre(centre, moved + centre * d)
                    out_of_frame |= not p.norms[p.slot_of[centre]] < ldexp(d, 2 * MAX_SPAN_EXPONENT)
            self.bounds_hold = True
            if out_of_frame:
                self.start_over()

    cdef void move_centre(self, Py_ssize_t centre, const double *moved) noexcept nogil:
        cdef Panels *p = &self.panels
        cdef Py_ssize_t d = p.n_columns, group = p.group_of[centre]
        cdef double square = scaled_square(moved, self.centres + centre * d, d, p.scale)
        p.drift[centre] = <float>(sqrt(square) * GROW + TINY)
        p.group_drift[group] = max(p.group_drift[group], p.drift[centre])
        memcpy(self.centres + centre * d, moved, d * sizeof(double))
        self.lay_out(centre)

    cdef void start_over(self) noexcept nogil:
        """Fit the filter's frame to the centres. Bounds from another frame mean nothing."""
        cdef Panels *p = &self.panels
        cdef Py_ssize_t centre, j, d = p.n_columns
        cdef double span = 0
        cdef int exponent
        self.find_origin()
        for centre in range(p.n_centres):
            span = max(span, largest_gap(self.centres + centre * d, p.origin, d))
        # The origin itself must not overflow when scaled.
        for j in range(d):
            span = max(span, fabs(p.origin[j]) * 2.0 ** -500)
        frexp(span, &exponent)
        p.scale = ldexp(1, min(SPAN_EXPONENT - exponent, <int>MAX_SCALE_EXPONENT))
        for j in range(d):
            p.origin[j] *= p.scale
        for centre in range(p.n_centres):
            self.lay_out(centre)
        self.bounds_hold = False

    cdef void find_origin(self) noexcept nogil:
        """The middle of the centres, taken again without those that are far from it."""
        cdef Panels *p = &self.panels
        cdef Py_ssize_t centre, j, count, k = p.n_centres, d = p.n_columns
        cdef double *gaps = p.exact
        cdef double limit = 0, share
        cdef int _round
        memset(gaps, 0, k * sizeof(double))
        for _round in range(3):
            count = 0
            for centre in range(k):
                count += gaps[centre] <= limit
            memset(p.origin, 0, d * sizeof(double))
            share = 1.0 / count
            for centre in range(k):
                if gaps[centre] <= limit:
                    for j in range(d):
                        p.origin[j] += self.centres[centre * d + j] * share
            limit, count = self.mean_gap(gaps, limit), 0
            for centre in range(k):
                count += gaps[centre] > limit
            if count == 0 or count == k:
                break

    cdef double mean_gap(self, double *gaps, double limit) noexcept nogil:
        """Measure each centre from the origin, and return three times the mean of those kept."""
        cdef Py_ssize_t centre, count = 0, d = self.panels.n_columns
        cdef double total = 0
        cdef bint kept
        for centre in range(self.panels.n_centres):
            kept = gaps[centre] <= limit
            gaps[centre] = largest_gap(self.centres + centre * d, self.panels.origin, d)
            if kept:
                total, count = total + gaps[centre], count + 1
        return 3 * total / count

    cdef void lay_out(self, Py_ssize_t centre) noexcept nogil:
        cdef Panels *p = &self.panels
        cdef Py_ssize_t j, d = p.n_columns, slot = p.slot_of[centre]
        cdef Py_ssize_t corner = slot // PANEL * d * PANEL + slot % PANEL
        cdef const double *values = self.centres + centre * d
        cdef float *row = p.rows + centre * p.step
        cdef double *exact = p.exact + corner
        cdef float *filtered = p.filter + corner
        cdef f32s norm = f32_all(0)
        shift_row(p, values, row)
        for j in range(d):
            exact[j * PANEL], filtered[j * PANEL] = values[j], -2 * row[j]
        for j from 0 <= j < d by F32_LANES:
            norm = f32_fma(f32_load(row + j), f32_load(row + j), norm)
        p.norms[slot] = f32_sum(norm)
        p.bias[slot] = (1 - p.margin) * p.norms[slot]

    def assign(self, source, labels, bounds):
        cdef list owner = []
        cdef Dense block
        cdef RowReader reader
        cdef Run run
        cdef Narrow narrow
        cdef Wide wide
        open_dense(&block, source)
        if block.n_columns != self.panels.n_columns:
            raise ValueError("The rows and the centres differ in width.")
        open_reader(&reader, &block, owner)
        run.panels, run.reader, run.valid, run.capacity = &self.panels, &reader, True, self.run_rows
        cdef Py_ssize_t rows_held = min(run.capacity, round_up(block.n_rows, BATCH))
        cdef Py_ssize_t run_size = (1 + self.panels.n_groups) * run.capacity
        cdef Py_ssize_t n_runs = round_up(block.n_rows, run.capacity) // run.capacity
        cdef float *kept = floats(bounds, n_runs * run_size)
        cdef bint remember = kept != NULL
        if not remember:
            kept = <float *>scratch(owner, run_size * sizeof(float))
        cdef int32_t *all_labels = ints(labels, block.n_rows)
        run.least = <float *>scratch(owner, (3 * rows_held + F32_LANES) * sizeof(float))
        cdef int32_t *before = <int32_t *>run.least + rows_held
        run.open_rows = before + rows_held
        if self.narrow:
            open_narrow(&narrow, &self.panels, rows_held, owner)
        else:
            open_wide(&wide, &self.panels, rows_held, owner)
        cdef Py_ssize_t number, i, n_moved = 0
        with nogil:
            for number in range(n_runs):
                run.first_row = number * run.capacity
                run.n_rows = min(run.capacity, block.n_rows - run.first_row)
                run.labels = all_labels + run.first_row
                run.upper = kept + (number * run_size if remember else 0)
                run.lower = run.upper + run.capacity
                memcpy(before, run.labels, run.n_rows * sizeof(int32_t))
                if remember and self.bounds_hold:
                    loosen_bounds(&run)
                else:
                    forget_bounds(&run)
                if self.narrow:
                    search_narrow(&run, &narrow)
                else:
                    search_wide(&run, &wide)
                for i in range(run.n_rows):
                    n_moved += before[i] != run.labels[i]
        return n_moved if run.valid else None


cdef int open_narrow(Narrow *work, const Panels *panels, Py_ssize_t n_rows, list owner) except -1:
    work.step = n_rows + 16
    work.column = <double *>scratch(owner, work.step * (8 + 4 * panels.n_columns))
    work.columns = <float *>(work.column + work.step)
    return 0


cdef int open_wide(Wide *work, const Panels *panels, Py_ssize_t n_rows, list owner) except -1:
    cdef Py_ssize_t n_meetings = n_rows * panels.n_groups + F32_LANES
    work.rows = <float *>scratch(owner, n_rows * panels.step * sizeof(float))
    work.winner = <int64_t *>scratch(owner, 8 * n_rows + 4 * (5 * n_rows + 16 + 2 * n_meetings))
    work.norms = <float *>(work.winner + n_rows)
    work.scores = work.norms + n_rows
    work.both_norms = work.scores + n_rows
    work.reach = work.both_norms + n_rows
    work.runner_up = work.reach + n_rows
    work.group_met = <int32_t *>work.runner_up + n_meetings
    work.listed = work.group_met + n_meetings
    return 0


cdef double scaled_square(
    const double *a, const double *b, Py_ssize_t n, double scale
) noexcept nogil:
    cdef f64s gap, total = f64_all(0)
    cdef Py_ssize_t j
    for j from 0 <= j < n by F64_LANES:
        gap = (f64_load_up_to(a + j, n - j) - f64_load_up_to(b + j, n - j)) * f64_all(scale)
        total = f64_fma(gap, gap, total)
    return f64_sum(total)


cdef double largest_gap(const double *a, const double *b, Py_ssize_t n) noexcept nogil:
    cdef f64s gap, largest = f64_all(0)
    cdef Py_ssize_t j
    for j from 0 <= j < n by F64_LANES:
        gap = f64_load_up_to(a + j, n - j) - f64_load_up_to(b + j, n - j)
        largest = f64_max(largest, f64_max(gap, -gap))
    return f64_largest(largest)
