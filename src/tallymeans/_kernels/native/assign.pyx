"""Nearest centres of dense rows: a float32 filter behind bounds, with exact labels."""

cimport cython
cimport numpy as cnp
from arrays cimport doubles, ints, scratch
from bounds cimport Run, Runs, open_runs, prepare_run
from codes cimport Size, encode
from dense cimport Dense, RowReader, open_dense, open_reader
from libc.math cimport expm1, fabs, frexp, ldexp, sqrt
from libc.stdint cimport int32_t
from libc.string cimport memcmp, memcpy, memset
from panels cimport GROW, HUGE_SCORE, PANEL, TINY, Panels
from search_narrow cimport BATCH, Narrow, open_narrow, search_narrow
from search_wide cimport Wide, open_wide, search_wide
from shift cimport KeptCodes, shift_row
from simd cimport *

cnp.import_array()
BACKEND = INSTRUCTION_SET.decode()
CODES_ARE_FASTER = PAIRS_BEAT_FLOATS

cdef enum:
    # The farthest coordinate is scaled to 2 ** this: room for rows far outside, and for detail.
    SPAN_EXPONENT = 30
    MAX_SPAN_EXPONENT = 40
    MAX_SCALE_EXPONENT = 450  # so that float64's own underflow stays below TINY
    CLOSE_CALL_COST = 12  # in meetings of a row and a group, as codes save them


@cython.final
cdef class Search:
    cdef Panels panels
    cdef list owner
    cdef double *centres
    cdef float *single_origin
    cdef float *bounds
    cdef KeptCodes kept
    cdef bint narrow, bounds_hold, uses_codes
    cdef Py_ssize_t run_rows, n_bounded_rows
    cdef Py_ssize_t codes_saving  # less what their close calls have cost

    def __cinit__(self, centres, plan):
        cdef Panels *p = &self.panels
        cdef Py_ssize_t slot, k = centres.shape[0], d = centres.shape[1]
        cdef Py_ssize_t group_size = plan.group_size
        cdef const int32_t *order = ints(plan.order, k)
        self.owner = []
        self.narrow, self.run_rows = plan.narrow, plan.run_rows
        p.n_centres, p.n_columns, p.n_panels = k, d, round_up(k, PANEL) // PANEL
        p.n_groups, p.panels_per_group = plan.n_groups, group_size // PANEL
        # An odd number of cache lines keeps rows from competing for the same cache sets.
        p.step = round_up(d, 32) + 16 if plan.uses_codes else (round_up(d, 16) // 16 | 1) * 16
        p.n_pairs = (d + 1) // 2
        self.allocate()
        self.allocate_for_rows(plan)
        for slot in range(k):
            p.centre_in[slot], p.slot_of[order[slot]] = order[slot], slot
            p.group_of[order[slot]] = slot // group_size
        for slot in range(k, p.n_panels * PANEL):
            p.bias[slot] = HUGE_SCORE
        for slot in range(F32_LANES):
            p.fresh_lanes[slot] = slot >= round_up(d, F32_LANES) - d
        # Half a unit in the last place for each rounding in a score, relative to the two norms.
        # Products are added in two chains and norms in one a lane, but the narrow search has a
        # single chain, which starts from the norms and so can reach twice their sum.
        p.margin = expm1(((3.0 if self.narrow else 0.5 + 1.0 / F32_LANES) * d + 20) * 2.0 ** -24)
        p.tag_mask = 2 ** int(min(group_size, round_up(k, PANEL)) - 1).bit_length() - 1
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
        p.filter = <float *>scratch(self.owner, n_slots * (d + p.step + 6) * sizeof(float))
        p.rows = p.filter + n_slots * 2 * p.n_pairs
        p.bias = p.rows + n_slots * p.step
        p.sizes = <Size *>(p.bias + n_slots)
        p.drift = p.bias + 3 * n_slots
        p.group_drift = p.drift + n_slots
        self.single_origin = <float *>scratch(self.owner, d * sizeof(float))
        p.centre_in = <int32_t *>scratch(self.owner, 3 * n_slots * sizeof(int32_t))
        p.slot_of, p.group_of = p.centre_in + n_slots, p.centre_in + 2 * n_slots

    cdef allocate_for_rows(self, plan):
        cdef Panels *p = &self.panels
        cdef Py_ssize_t n_rows = round_up(plan.n_bounded_rows, self.run_rows)
        cdef Py_ssize_t n_slots = p.n_panels * PANEL
        self.n_bounded_rows, self.uses_codes = plan.n_bounded_rows, plan.uses_codes
        if n_rows:
            self.bounds = <float *>scratch(self.owner, n_rows * (1 + p.n_groups) * sizeof(float))
        if self.uses_codes:
            p.code_step = round_up(p.n_pairs, 16)
            p.code_filter = <int32_t *>scratch(self.owner, n_slots * (2 * p.code_step + 1) * 4)
            p.code_rows = p.code_filter + n_slots * p.code_step
            p.code_factors = <float *>p.code_rows + n_slots * p.code_step
        if plan.keeps_codes:
            self.kept.codes = <int32_t *>scratch(self.owner, n_rows * p.code_step * 4)
            self.kept.sizes = <Size *>scratch(self.owner, n_rows * sizeof(Size))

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
                    out_of_frame |= not p.sizes[centre].norm < ldexp(d, 2 * MAX_SPAN_EXPONENT)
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
        p.single_origin = self.single_origin if 2.0 ** -100 < p.scale < 2.0 ** 100 else NULL
        for j in range(d):
            p.origin[j] *= p.scale
            self.single_origin[j] = <float>p.origin[j]
            if not fabs(self.single_origin[j] - p.origin[j]) < ldexp(1, SPAN_EXPONENT - 12):
                p.single_origin = NULL
        if p.single_origin != NULL:
            for j in range(d):
                p.origin[j] = p.single_origin[j]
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
        cdef const double *values = self.centres + centre * d
        cdef float *row = p.rows + centre * p.step
        cdef double *exact = p.exact + slot // PANEL * d * PANEL + slot % PANEL
        cdef float *filtered = p.filter + 2 * (slot // PANEL * p.n_pairs * PANEL + slot % PANEL)
        cdef f32s squares = shift_row(p, values, <const char *>values, row, row).norm
        p.sizes[centre].norm = f32_sum(squares)
        p.bias[slot] = (1 - p.margin) * p.sizes[centre].norm
        for j in range(d):
            exact[j * PANEL] = values[j]
        for j in range(p.n_pairs):
            filtered[2 * j * PANEL], filtered[2 * j * PANEL + 1] = (
                -2 * row[2 * j], -2 * row[2 * j + 1]
            )
        if self.uses_codes:
            self.lay_out_codes(centre, squares)

    cdef void lay_out_codes(self, Py_ssize_t centre, f32s squares) noexcept nogil:
        cdef Panels *p = &self.panels
        cdef Py_ssize_t j, slot = p.slot_of[centre], n_steps = (p.n_pairs + 1) // 2
        cdef int32_t *codes = p.code_rows + centre * p.code_step
        cdef int32_t *filtered = p.code_filter + 2 * (slot // PANEL * n_steps * PANEL + slot % PANEL)
        cdef float unit = encode(p.rows + centre * p.step, squares, p.n_columns, codes, &p.most_lost)
        p.sizes[centre].unit, p.code_factors[slot] = unit, -2 * unit
        for j in range(n_steps):
            memcpy(filtered + 2 * j * PANEL, codes + 2 * j, 8)

    def assign(self, source, labels, Py_ssize_t first_row):
        cdef list owner = []
        cdef Dense block
        cdef RowReader reader
        cdef Runs runs
        cdef Narrow narrow
        cdef Wide wide
        open_dense(&block, source)
        if block.n_columns != self.panels.n_columns:
            raise ValueError("The rows and the centres differ in width.")
        open_reader(&reader, &block, owner)
        cdef Py_ssize_t rows_held = min(self.run_rows, round_up(block.n_rows, BATCH))
        cdef float *bounds = self.bounds_from(first_row, block.n_rows)
        open_runs(&runs, &self.panels, &reader, self.run_rows, labels, bounds, owner)
        runs.bounds_hold &= self.bounds_hold
        cdef KeptCodes kept = self.codes_from(first_row)
        if self.narrow:
            open_narrow(&narrow, &self.panels, rows_held, owner)
        else:
            open_wide(
                &wide, &self.panels, &block, rows_held, &kept if self.uses_codes else NULL, owner
            )
        cdef int32_t *before = <int32_t *>scratch(owner, rows_held * sizeof(int32_t))
        cdef Run *run
        cdef Run *following
        cdef Py_ssize_t number, i, n_moved = 0
        cdef bint valid = True
        with nogil:
            following = prepare_run(&runs, 0)
            for number in range(runs.count):
                run, following = following, prepare_run(&runs, number + 1)
                memcpy(before, run.labels, run.n_rows * sizeof(int32_t))
                if self.narrow:
                    search_narrow(run, following, &narrow)
                else:
                    search_wide(run, following, &wide)
                valid &= run.valid
                for i in range(run.n_rows):
                    n_moved += before[i] != run.labels[i]
        if self.uses_codes:
            self.kept.most_lost = max(self.kept.most_lost, wide.shifted.kept.most_lost)
            self.codes_saving += wide.n_filtered - CLOSE_CALL_COST * wide.n_close_calls
            # Clusters that are tiny beside the gaps between them need float32's finer filter.
            self.uses_codes = self.codes_saving >= 0
        return n_moved if valid else None

    cdef float *bounds_from(self, Py_ssize_t first_row, Py_ssize_t n_rows) except? NULL:
        if self.bounds == NULL:
            return NULL
        if first_row % self.run_rows or not 0 <= first_row <= self.n_bounded_rows - n_rows:
            raise ValueError("A block must start a run, and lie within the rows that have bounds.")
        return self.bounds + first_row * (1 + self.panels.n_groups)

    cdef KeptCodes codes_from(self, Py_ssize_t first_row) noexcept:
        cdef KeptCodes kept = self.kept
        if kept.codes != NULL:
            kept.codes += first_row * self.panels.code_step
            kept.sizes += first_row
            # A new frame opens every row, and so makes all the codes again.
            kept.is_filled = self.bounds_hold
        return kept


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
