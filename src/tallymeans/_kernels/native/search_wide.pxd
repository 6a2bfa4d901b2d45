# The search for many columns or many centres: one lower bound a group (Yinyang).
# Each group meets only the rows that it might win, with its centres across the lanes.

cimport numpy as cnp
from bounds cimport Run, list_at_most, settle_row
from convert cimport widen_vector
from dense cimport Dense, has_packed_rows, prefetch_row, read_row
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy
from panels cimport HUGE_NORM, HUGE_SCORE, PANEL, Panels, lower_bound, upper_bound
from simd cimport *

cdef enum:
    PANEL_VECTORS = PANEL // F32_LANES
    HALF_BATCH = F32_LANES // 2  # rows in registers at once: eight sums on any instruction set
    PREFETCH_ROWS = 4

ctypedef fused packed:
    uint8_t
    float
    double

ctypedef struct Wide:
    float *rows  # [row][column]: x'
    float *norms  # [row]: |x'|^2
    float *scores  # [row]
    float *both_norms  # [row]
    float *reach  # [row]: a group at most this far away must be searched
    int32_t *listed
    # A meeting of a row and a group gives the group's best score and its runner-up's bound.
    int64_t *winner  # [row]: the best score's bits, then its meeting's number
    float *runner_up  # [meeting]
    int32_t *group_met  # [meeting]
    Py_ssize_t n_meetings


cdef inline void search_wide(Run *run, Wide *work) noexcept nogil:
    cdef Py_ssize_t group, first, count
    cdef Py_ssize_t n_open = list_at_most(run.least, run.upper, run.n_rows, run.open_rows)
    if n_open == 0:
        return
    load_rows(run, work, n_open)
    n_open = tighten(run, work, n_open)
    work.n_meetings = 0
    for group in range(run.panels.n_groups):
        count = list_at_most(run.lower + group * run.capacity, work.reach, run.n_rows, work.listed)
        for first from 0 <= first < count by F32_LANES:
            meet(run, work, group, work.listed + first, min(count - first, <Py_ssize_t>F32_LANES))
    crown_winners(run, work, n_open)
    settle_close_calls(run, work)


cdef inline void shift_row(const Panels *panels, const packed *values, float *out) noexcept nogil:
    cdef Py_ssize_t j, d = panels.n_columns
    cdef const double *origin = panels.origin
    cdef f64s scale = f64_all(panels.scale)
    if d < F64_LANES:
        for j in range(d):
            out[j] = <float>(values[j] * panels.scale - origin[j])
        return
    for j from 0 <= j < d - F64_LANES by F64_LANES:
        f64_store_as_f32(out + j, f64_fma(widen_vector(values + j), scale, -f64_load(origin + j)))
    j = d - F64_LANES
    f64_store_as_f32(out + j, f64_fma(widen_vector(values + j), scale, -f64_load(origin + j)))


cdef inline void load_rows(Run *run, Wide *work, Py_ssize_t n_open) noexcept nogil:
    cdef const Dense *block = run.reader.block
    cdef bint singles = block.factors == NULL and has_packed_rows(block, cnp.NPY_FLOAT32)
    cdef bint octets = block.factors == NULL and has_packed_rows(block, cnp.NPY_UINT8)
    cdef Py_ssize_t position, row
    cdef float *out
    for position in range(n_open):
        if position + PREFETCH_ROWS < n_open:
            prefetch_row(block, run.first_row + run.open_rows[position + PREFETCH_ROWS])
        row = run.first_row + run.open_rows[position]
        out = work.rows + run.open_rows[position] * run.panels.step
        if singles:
            shift_row(run.panels, <const float *>(block.data + row * block.row_stride), out)
        elif octets:
            shift_row(run.panels, <const uint8_t *>(block.data + row * block.row_stride), out)
        else:
            shift_row(run.panels, read_row(run.reader, row), out)


cdef inline Py_ssize_t tighten(Run *run, Wide *work, Py_ssize_t n_open) noexcept nogil:
    """Measure each open row against its own centre, and keep open those still in doubt."""
    cdef const Panels *panels = run.panels
    cdef Py_ssize_t position, i, j, kept = 0
    cdef const float *row
    cdef const float *centre
    cdef f32s x, gap, norm, square
    for i in range(round_up(run.n_rows, F32_LANES)):
        work.scores[i] = INFINITY
        work.reach[i] = -INFINITY
    for position in range(n_open):
        i = run.open_rows[position]
        row, centre = work.rows + i * panels.step, panels.rows + run.labels[i] * panels.step
        norm = square = f32_all(0)
        for j from 0 <= j < panels.n_columns by F32_LANES:
            x = f32_load(row + j)
            gap = x - f32_load(centre + j)
            norm, square = f32_fma(x, x, norm), f32_fma(gap, gap, square)
        work.norms[i] = f32_sum(norm)
        if work.norms[i] <= HUGE_NORM:
            work.scores[i] = f32_sum(square)
            work.both_norms[i] = work.norms[i] + panels.norms[panels.slot_of[run.labels[i]]]
            run.open_rows[kept] = i
            kept += 1
        else:
            run.upper[i] = INFINITY
            settle_row(run, i)
    tighten_uppers(run, work)
    n_open, kept = kept, 0
    for position in range(n_open):
        i = run.open_rows[position]
        run.open_rows[kept] = i
        kept += run.least[i] <= run.upper[i]
    for position in range(kept):
        i = run.open_rows[position]
        work.reach[i] = run.upper[i]
        work.winner[i] = 0x7fffffffffffffff
        # The row's own group always takes part, so the winner is among those met.
        run.lower[panels.group_of[run.labels[i]] * run.capacity + i] = 0
    return kept


cdef inline void tighten_uppers(Run *run, Wide *work) noexcept nogil:
    cdef Py_ssize_t i
    cdef f32s bound
    for i from 0 <= i < run.n_rows by F32_LANES:
        bound = upper_bound(run.panels, f32_load(work.scores + i), f32_load(work.both_norms + i))
        f32_store(run.upper + i, f32_min(f32_load(run.upper + i), bound))


cdef inline void score_panel(
    const Panels *panels, const Wide *work, const int32_t *rows, Py_ssize_t panel,
    Py_ssize_t place, f32s *best, f32s *second,
) noexcept nogil:
    """Fold the group's panel number `place` into each row's two best scores, lane by lane."""
    cdef const float *centres = panels.filter + panel * panels.n_columns * PANEL
    cdef const float *x[HALF_BATCH]
    cdef f32s sums[HALF_BATCH][PANEL_VECTORS]
    cdef f32s score, own_part
    cdef Py_ssize_t j
    cdef int r, v
    for r in range(HALF_BATCH):
        x[r] = work.rows + rows[r] * panels.step
        for v in range(PANEL_VECTORS):
            sums[r][v] = f32_all(0)
    for j in range(panels.n_columns):
        for r in range(HALF_BATCH):
            for v in range(PANEL_VECTORS):
                sums[r][v] = f32_fma(
                    f32_all(x[r][j]), f32_load(centres + j * PANEL + v * F32_LANES), sums[r][v]
                )
    for r in range(HALF_BATCH):
        own_part = f32_all(work.norms[rows[r]])
        for v in range(PANEL_VECTORS):
            score = sums[r][v] + f32_load(panels.bias + panel * PANEL + v * F32_LANES)
            score = f32_fma(own_part, f32_all(1 - panels.margin), score)
            score = f32_tag(score, panels.tag_mask, i32_from(place * PANEL + v * F32_LANES))
            if place == 0 and v == 0:
                best[r], second[r] = score, f32_all(HUGE_SCORE)
            else:
                second[r] = f32_min(second[r], f32_max(best[r], score))
                best[r] = f32_min(best[r], score)


cdef inline void fold_lanes(f32s *best, f32s *second) noexcept nogil:
    """From a vector a row to a lane a row, in best[0] and second[0], by halving."""
    cdef f32s even, odd, lesser_second
    cdef int i, level
    for level in range(lowest_bit(F32_LANES)):
        for i in range(HALF_BATCH >> level):
            even = f32_evens(best[2 * i], best[2 * i + 1])
            odd = f32_odds(best[2 * i], best[2 * i + 1])
            lesser_second = f32_min(
                f32_evens(second[2 * i], second[2 * i + 1]),
                f32_odds(second[2 * i], second[2 * i + 1]),
            )
            best[i], second[i] = f32_min(even, odd), f32_min(f32_max(even, odd), lesser_second)


cdef inline void meet(
    Run *run, Wide *work, Py_ssize_t group, int32_t *rows, Py_ssize_t count
) noexcept nogil:
    """Score up to a vector's worth of rows against one group."""
    cdef const Panels *panels = run.panels
    cdef f32s best[F32_LANES]
    cdef f32s second[F32_LANES]
    cdef int32_t score_bits[F32_LANES]
    cdef float bounds[F32_LANES]
    cdef float *lower = run.lower + group * run.capacity
    cdef int64_t *winner = work.winner
    cdef Py_ssize_t i, place, half, meeting = work.n_meetings
    cdef Py_ssize_t first_panel = group * panels.panels_per_group
    for i in range(count, F32_LANES):
        rows[i] = rows[0]
    for half from 0 <= half < F32_LANES by HALF_BATCH:
        if half >= count:
            for i in range(HALF_BATCH):
                best[half + i] = second[half + i] = f32_all(0)
            break
        for place in range(min(panels.panels_per_group, panels.n_panels - first_panel)):
            score_panel(
                panels, work, rows + half, first_panel + place, place, best + half, second + half
            )
    fold_lanes(best, second)
    i32_store(score_bits, f32_bits(best[0], -1))
    f32_store(bounds, lower_bound(panels, best[0]))
    f32_store(work.runner_up + meeting, lower_bound(panels, second[0]))
    i32_store(work.group_met + meeting, i32_all(group))
    work.n_meetings += count
    # Positive floats order as their bits do. Two negative scores make a close call anyway.
    for i in range(count):
        lower[rows[i]] = bounds[i]
        winner[rows[i]] = min(winner[rows[i]], <int64_t>score_bits[i] * (1LL << 32) + meeting + i)


cdef inline void crown_winners(Run *run, Wide *work, Py_ssize_t n_open) noexcept nogil:
    cdef const Panels *panels = run.panels
    cdef Py_ssize_t position, i, meeting, group, slot
    cdef int32_t score_bits
    for position in range(n_open):
        i = run.open_rows[position]
        score_bits, meeting = <int32_t>(work.winner[i] >> 32), <int32_t>work.winner[i]
        group = work.group_met[meeting]
        slot = group * panels.panels_per_group * PANEL + (score_bits & panels.tag_mask)
        run.labels[i] = panels.centre_in[slot]
        run.lower[group * run.capacity + i] = work.runner_up[meeting]
        run.upper[i] = INFINITY
        memcpy(work.scores + i, &score_bits, sizeof(float))
        work.both_norms[i] = work.norms[i] + panels.norms[slot]
    tighten_uppers(run, work)


cdef inline void settle_close_calls(Run *run, Wide *work) noexcept nogil:
    cdef Py_ssize_t i, group
    cdef f32s least
    cdef int unsure
    for i from 0 <= i < run.n_rows by F32_LANES:
        least = f32_load(run.lower + i)
        for group in range(1, run.panels.n_groups):
            least = f32_min(least, f32_load(run.lower + group * run.capacity + i))
        unsure = f32_at_most(least, f32_load(run.upper + i))
        unsure &= f32_at_most(f32_all(0), f32_load(work.reach + i))
        while unsure:
            settle_row(run, i + lowest_bit(unsure))
            unsure &= unsure - 1
