# The centres, packed for the search, and the exact distance that decides what the filter cannot.
#
# The filter works in float32 on x' = (x - origin) * scale. With N = |x'|^2 + |c'|^2, it computes
#     low = (1 - margin) * N - 2 x'.c'
# and then, in those units,
#     low - TINY <= squared distance <= low + 2 * margin * N + TINY.
#
# The margin counts roundings of u = 2^-24 each, as shares of N. A chain of m additions is off by at
# most m u times the sum of its terms' sizes, and 2 |x'.c'| <= N.
#     rounding x' and c', and the few steps that join the sums          20
#     Yinyang: the product in two chains, each norm in one a lane       d / 2 + d / F32_LANES
#     Hamerly: a norm in one chain, then one that can reach 2 N         d + 2 d
# So for d = 50 on AVX2, Yinyang's margin is 51 u = 3e-6. N is the pair's own, so one far centre
# does not blur the rest. A product from quantize_i16.pxd is taken at its largest, and the upper
# limit grows by twice its slack.

from kmeans.dense.deciding cimport deciding_distances
from kmeans.dense.quantize_i16 cimport Size
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t
from simd cimport *

cdef extern from *:
    """
    #define TINY 0x1p-100f       /* covers underflow */
    #define HUGE_SCORE 0x1p120f  /* the score of a slot that holds no centre */
    #define HUGE_NORM 0x1p110f   /* a row past this could overflow the filter */
    #define GROW (1 + 0x1p-21f)  /* these two round a bound in its safe direction */
    #define SHRINK (1 - 0x1p-21f)
    """
    const float TINY, HUGE_SCORE, HUGE_NORM, GROW, SHRINK

cdef enum:
    PANEL = 8 + F32_LANES // 16 * 8  # centres stored side by side: at least a vector of them

ctypedef struct Neighbourhood:
    float drift  # the centre's own
    float near_drift  # the most of any neighbour
    float nearest_other  # how far the nearest other centre is
    float beyond_neighbours  # and all but the neighbours

# Centres sit in slots, near ones together; consecutive slots form a group.
ctypedef struct Panels:
    Py_ssize_t n_centres, n_columns, n_panels, n_groups, panels_per_group
    Py_ssize_t n_pairs  # of columns; an odd one out is paired with zero
    Py_ssize_t step  # between float32 rows
    Py_ssize_t i16_step  # between quantized rows, in pairs
    int32_t *centre_in  # [slot]
    int32_t *slot_of  # [centre]
    int32_t *group_of  # [centre]
    double *centres  # [centre][column]: c
    float *filter  # [panel][pair of columns][slot][2]: c'
    bint has_filter  # whether that is kept up: only Yinyang's search in float32 reads it
    float *rows  # [centre][column]: c'
    float *bias  # [slot]: (1 - margin) |c'|^2
    Size *sizes  # [centre]
    int32_t *i16_filter  # [panel][four columns][slot][2 pairs], or NULL without 16-bit rows
    int32_t *i16_rows  # [centre][pair]: scratch on the way into i16_filter
    float *i16_factors  # [slot]: -2 unit
    float most_lost  # the largest |e|^2 of any quantized centre
    float *drift  # [centre]: how far it moved since the bounds were last updated
    float *group_drift  # [group]: the most that any of its centres moved
    Neighbourhood *neighbourhoods  # [centre], or NULL
    double *surveyed  # [column][slot]: the panel whose neighbours are being found
    double *extents  # [centre]: scratch for fitting the frame
    double *origin  # [column], already times scale
    float *single_origin  # the same, or NULL if float32 cannot hold it and the scale
    float *room_for_origin
    double scale
    bint is_packed  # whether the centres have been moved in yet
    float fresh_lanes[F32_LANES]  # 1 where a row's last vector does not overlap the one before
    float margin
    int32_t tag_mask  # the last bits of a score, which name a slot within its group
    float tag_error


cdef inline f32s lower_bound(const Panels *panels, f32s score) noexcept nogil:
    """From a tagged score to a distance that the true one is not below."""
    cdef f32s sq_distance = f32_fma(
        score, f32_broadcast(SHRINK - panels.tag_error), f32_broadcast(-TINY)
    )
    return f32_sqrt(f32_max(sq_distance, f32_broadcast(0)))


cdef inline f32s upper_bound(const Panels *panels, f32s score, f32s norms) noexcept nogil:
    """The other side; `norms` is |x'|^2 + |c'|^2."""
    cdef f32s error = f32_fma(norms, f32_broadcast(2 * panels.margin), f32_broadcast(TINY))
    score = f32_max(score, f32_broadcast(0))
    return f32_sqrt(f32_fma(score, f32_broadcast(GROW + panels.tag_error), error))


cdef inline float exact_lower_bound(const Panels *panels, double sq_distance) noexcept nogil:
    return <float>min(sqrt(sq_distance) * panels.scale * SHRINK, 2.0 ** 60)


cdef inline void measure_panel(
    const Panels *panels, const double *row, Py_ssize_t panel, double *out
) noexcept nogil:
    cdef const double *rows[F64_LANES]
    cdef const double *centres[F64_LANES]
    cdef Py_ssize_t first, i, n_slots = min(<Py_ssize_t>PANEL, panels.n_centres - panel * PANEL)
    cdef const int32_t *centre_in = panels.centre_in + panel * PANEL
    for first from 0 <= first < n_slots by F64_LANES:
        for i in range(F64_LANES):
            rows[i], centres[i] = row, panels.centres + centre_in[first + i] * panels.n_columns
        f64_store(out + first, deciding_distances(rows, centres, panels.n_columns))


cdef inline bint rerank_exact(
    const Panels *panels, const double *row, int32_t *label, float *upper,
    float *lower, Py_ssize_t lower_step,
) noexcept nogil:
    """Label a row by the deciding distance, over the groups that its bounds leave open.

    The bounds become exact. Returns whether any distance was finite.
    """
    cdef double sq_distances[PANEL]
    cdef double best = INFINITY, runner_up = INFINITY, first, second, sq_distance
    cdef Py_ssize_t group, panel, slot, own_group = panels.group_of[label[0]], best_group = -1
    cdef int32_t centre
    for group in range(panels.n_groups):
        if lower[group * lower_step] > upper[0] and group != own_group:
            continue
        first = second = INFINITY
        panel = group * panels.panels_per_group
        while panel < min((group + 1) * panels.panels_per_group, panels.n_panels):
            measure_panel(panels, row, panel, sq_distances)
            for slot in range(min(<Py_ssize_t>PANEL, panels.n_centres - panel * PANEL)):
                sq_distance = sq_distances[slot]
                if sq_distance <= second:
                    first, second = min(first, sq_distance), max(first, sq_distance)
                    centre = panels.centre_in[panel * PANEL + slot]
                    if sq_distance < best or (sq_distance == best and centre < label[0]):
                        best, best_group, label[0] = sq_distance, group, centre
            panel += 1
        lower[group * lower_step] = exact_lower_bound(panels, first)
        if best_group == group:
            runner_up = second
    if best == INFINITY:
        return False
    lower[best_group * lower_step] = exact_lower_bound(panels, runner_up)
    upper[0] = <float>(sqrt(best) * panels.scale * GROW + sqrt(TINY))
    return True
