# Packing the panels: the filter's frame is fitted to the centres, which are written in each form.

from kmeans.dense.neighbours cimport survey_neighbours
from kmeans.dense.pack_rows cimport pack_row
from kmeans.dense.panels cimport GROW, HUGE_SCORE, PANEL, TINY, Neighbourhood, Panels
from kmeans.dense.quantize_i16 cimport Size, quantize
from libc.math cimport expm1, fabs, frexp, ldexp, sqrt
from libc.stdint cimport int32_t
from libc.string cimport memcmp, memcpy, memset
from read.arrays cimport doubles, ints, scratch
from simd cimport *

cdef enum:
    # The farthest coordinate is scaled to 2 ** this: room for rows far outside, and for detail.
    SPAN_EXPONENT = 30
    MAX_SPAN_EXPONENT = 40
    FRAME_CENTRES = 256  # are enough for a first frame
    MAX_SCALE_EXPONENT = 450  # so that float64's own underflow stays below TINY


cdef inline int open_panels(Panels *p, object centres, object plan, list owner) except -1:
    """`p` starts as zeros. The centres only give the frame here, and must then be moved in."""
    cdef Py_ssize_t slot, k = centres.shape[0], d = centres.shape[1], group_size = plan.group_size
    cdef const int32_t *order = ints(plan.order, k)
    cdef bint with_i16 = plan.uses_i16 and PAIRS_BEAT_FLOATS
    p.has_filter = not (with_i16 or plan.is_hamerly)
    p.n_centres, p.n_columns, p.n_panels = k, d, round_up(k, PANEL) // PANEL
    p.n_groups, p.panels_per_group = plan.n_groups, group_size // PANEL
    # An odd number of cache lines keeps rows from competing for the same cache sets.
    p.step = (round_up(d, 32 if with_i16 else 16) // 16 | 1) * 16
    p.n_pairs = (d + 1) // 2
    allocate(p, with_i16, owner)
    if plan.uses_neighbours:
        p.neighbourhoods = <Neighbourhood *>scratch(owner, k * sizeof(Neighbourhood))
        p.surveyed = <double *>scratch(owner, d * PANEL * sizeof(double))
    for slot in range(k):
        p.centre_in[slot], p.slot_of[order[slot]] = order[slot], slot
        p.group_of[order[slot]] = slot // group_size
    for slot in range(k, p.n_panels * PANEL):
        p.bias[slot] = HUGE_SCORE
    for slot in range(F32_LANES):
        p.fresh_lanes[slot] = slot >= round_up(d, F32_LANES) - d
    # Derived in panels.pxd.
    p.margin = expm1(((3.0 if plan.is_hamerly else 0.5 + 1.0 / F32_LANES) * d + 20) * 2.0 ** -24)
    p.tag_mask = 2 ** int(min(group_size, round_up(k, PANEL)) - 1).bit_length() - 1
    p.tag_error = (p.tag_mask + 1) * 2.0 ** -22
    cdef const double *given = doubles(centres, k * d)
    with nogil:
        fit_frame(p, given, round_up(k, FRAME_CENTRES) // FRAME_CENTRES)
    return 0


cdef inline int allocate(Panels *p, bint with_i16, list owner) except -1:
    cdef Py_ssize_t n_slots = p.n_panels * PANEL, d = p.n_columns
    p.centres = <double *>scratch(owner, ((p.n_centres + 1) * d + n_slots) * sizeof(double))
    p.origin = p.centres + p.n_centres * d
    p.extents = p.origin + d
    p.filter = <float *>scratch(owner, (n_slots * (d + p.step + 6) + d) * sizeof(float))
    p.rows = p.filter + n_slots * 2 * p.n_pairs
    p.bias = p.rows + n_slots * p.step
    p.sizes = <Size *>(p.bias + n_slots)
    p.drift = p.bias + 3 * n_slots
    p.group_drift = p.drift + n_slots
    p.room_for_origin = p.group_drift + n_slots
    p.centre_in = <int32_t *>scratch(owner, 3 * n_slots * sizeof(int32_t))
    p.slot_of, p.group_of = p.centre_in + n_slots, p.centre_in + 2 * n_slots
    if with_i16:
        p.i16_step = round_up(p.n_pairs, 16)
        p.i16_filter = <int32_t *>scratch(owner, n_slots * (2 * p.i16_step + 1) * 4)
        p.i16_rows = p.i16_filter + n_slots * p.i16_step
        p.i16_factors = <float *>p.i16_rows + n_slots * p.i16_step
    return 0


cdef inline void move_centres(
    Panels *p, const double *moved, Py_ssize_t first_slot, Py_ssize_t stop
) noexcept nogil:
    cdef Py_ssize_t slot, centre, d = p.n_columns
    cdef const double *values
    for slot in range(first_slot, stop):
        centre = p.centre_in[slot]
        values, p.drift[centre] = moved + centre * d, 0
        if not p.is_packed or memcmp(values, p.centres + centre * d, d * sizeof(double)):
            p.drift[centre] = <float>(
                sqrt(scaled_sq_distance(values, p.centres + centre * d, d, p.scale)) * GROW + TINY
            )
            memcpy(p.centres + centre * d, values, d * sizeof(double))
            pack_centre(p, centre)


cdef inline bint finish_move(Panels *p) noexcept nogil:
    """Returns whether the bounds still hold: those from another frame mean nothing."""
    cdef Py_ssize_t centre, group
    cdef double most_norm = ldexp(p.n_columns, 2 * MAX_SPAN_EXPONENT)
    cdef bint in_frame = True
    memset(p.group_drift, 0, p.n_groups * sizeof(float))
    for centre in range(p.n_centres):
        group = p.group_of[centre]
        p.group_drift[group] = max(p.group_drift[group], p.drift[centre])
        in_frame &= p.sizes[centre].norm < most_norm
    if not in_frame:
        fit_frame(p, p.centres, 1)
        for centre in range(p.n_centres):
            pack_centre(p, centre)
    cdef bint bounds_hold = in_frame and p.is_packed
    if bounds_hold and p.neighbourhoods != NULL:
        survey_neighbours(p)
    p.is_packed = True
    return bounds_hold


cdef inline void fit_frame(Panels *p, const double *centres, Py_ssize_t every) noexcept nogil:
    """Fit the filter's frame to every so many of the centres."""
    cdef Py_ssize_t i, j, d = p.n_columns, step = every * d
    cdef Py_ssize_t n = round_up(p.n_centres, every) // every
    cdef double span = 0
    cdef int exponent
    find_origin(p, centres, n, step)
    for i in range(n):
        span = max(span, largest_diff(centres + i * step, p.origin, d))
    # The origin itself must not overflow when scaled.
    for j in range(d):
        span = max(span, fabs(p.origin[j]) * 2.0 ** -500)
    frexp(span, &exponent)
    p.scale = ldexp(1, min(SPAN_EXPONENT - exponent, <int>MAX_SCALE_EXPONENT))
    p.single_origin = p.room_for_origin if 2.0 ** -100 < p.scale < 2.0 ** 100 else NULL
    for j in range(d):
        p.origin[j] *= p.scale
        p.room_for_origin[j] = <float>p.origin[j]
        if not fabs(p.room_for_origin[j] - p.origin[j]) < ldexp(1, SPAN_EXPONENT - 12):
            p.single_origin = NULL
    if p.single_origin != NULL:
        for j in range(d):
            p.origin[j] = p.single_origin[j]


cdef inline void find_origin(
    Panels *p, const double *centres, Py_ssize_t n, Py_ssize_t step
) noexcept nogil:
    """The middle of the centres, taken again without those that are far from it."""
    cdef Py_ssize_t i, j, count = n, d = p.n_columns
    cdef double *extents = p.extents
    cdef double limit = 0, total, share
    cdef bint is_kept
    cdef int _round
    memset(extents, 0, n * sizeof(double))
    for _round in range(3):
        memset(p.origin, 0, d * sizeof(double))
        share, total = 1.0 / count, 0
        for i in range(n):
            if extents[i] <= limit:
                for j in range(d):
                    p.origin[j] += centres[i * step + j] * share
        for i in range(n):
            is_kept = extents[i] <= limit
            extents[i] = largest_diff(centres + i * step, p.origin, d)
            total += extents[i] if is_kept else 0
        limit, count = 3 * total / count, 0
        for i in range(n):
            count += extents[i] <= limit
        if count == 0 or count == n:
            break


cdef inline void pack_centre(Panels *p, Py_ssize_t centre) noexcept nogil:
    cdef Py_ssize_t d = p.n_columns, slot = p.slot_of[centre]
    cdef const double *values = p.centres + centre * d
    cdef float *row = p.rows + centre * p.step
    cdef f32s sq_norms = pack_row(p, values, <const char *>values, row, row).norm
    p.sizes[centre].norm = f32_sum(sq_norms)
    p.bias[slot] = (1 - p.margin) * p.sizes[centre].norm
    if p.has_filter:
        pack_centre_f32(p, centre)
    elif p.i16_filter != NULL:
        pack_centre_i16(p, centre, sq_norms)


cdef inline void start_filter(Panels *p) noexcept nogil:
    """For a search that gives up 16 bits."""
    cdef Py_ssize_t centre
    for centre in range(p.n_centres):
        pack_centre_f32(p, centre)
    p.has_filter = True


cdef inline void pack_centre_f32(Panels *p, Py_ssize_t centre) noexcept nogil:
    cdef Py_ssize_t j, slot = p.slot_of[centre]
    cdef const float *row = p.rows + centre * p.step
    cdef float *filtered = p.filter + 2 * (slot // PANEL * p.n_pairs * PANEL + slot % PANEL)
    for j in range(p.n_pairs):
        memcpy(filtered + 2 * j * PANEL, row + 2 * j, 8)


cdef inline void pack_centre_i16(Panels *p, Py_ssize_t centre, f32s sq_norms) noexcept nogil:
    cdef Py_ssize_t j, slot = p.slot_of[centre], n_steps = (p.n_pairs + 1) // 2
    cdef int32_t *quantized = p.i16_rows + centre * p.i16_step
    cdef int32_t *filtered = p.i16_filter + 2 * (slot // PANEL * n_steps * PANEL + slot % PANEL)
    cdef float unit = quantize(
        p.rows + centre * p.step, sq_norms, p.n_columns, quantized, &p.most_lost
    )
    p.sizes[centre].unit, p.i16_factors[slot] = unit, -2 * unit
    for j in range(n_steps):
        memcpy(filtered + 2 * j * PANEL, quantized + 2 * j, 8)


cdef inline double scaled_sq_distance(
    const double *a, const double *b, Py_ssize_t n, double scale
) noexcept nogil:
    cdef f64s diff, total = f64_broadcast(0)
    cdef Py_ssize_t j
    for j from 0 <= j < n by F64_LANES:
        diff = (f64_load_up_to(a + j, n - j) - f64_load_up_to(b + j, n - j)) * f64_broadcast(scale)
        total = f64_fma(diff, diff, total)
    return f64_sum(total)


cdef inline double largest_diff(const double *a, const double *b, Py_ssize_t n) noexcept nogil:
    cdef f64s diff, largest = f64_broadcast(0)
    cdef Py_ssize_t j
    for j from 0 <= j < n by F64_LANES:
        diff = f64_load_up_to(a + j, n - j) - f64_load_up_to(b + j, n - j)
        largest = f64_max(largest, f64_abs(diff))
    return f64_largest(largest)
