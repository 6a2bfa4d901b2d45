# The search for many columns or many centres: one lower bound a group (Yinyang).
# Each group meets only the rows that it might win, with its centres across the lanes.

from arrays cimport scratch
from bounds cimport Run, list_at_most, settle_row
from codes cimport Size
from dense cimport Dense, has_packed_rows, prefetch_row
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t
from lookahead cimport Lookahead, list_lines, open_lookahead
from panels cimport HUGE_NORM, HUGE_SCORE, PANEL, Panels, lower_bound, upper_bound
from products cimport PANEL_VECTORS, Scoring, score_panel
from shift cimport KeptCodes, Shifted, measure_rows, open_shifted, start_run, update_slack
from simd cimport *

ctypedef struct Wide:
    Shifted shifted
    Lookahead ahead
    float *reach  # [row]: a group at most this far away must be searched
    int32_t *listed
    # A meeting of a row and a group gives the group's best score and its runner-up's bound.
    int64_t *winner  # [row]: the best score's bits, then its meeting's number
    float *runner_up  # [meeting]
    int32_t *group_met  # [meeting]
    Py_ssize_t n_meetings
    # Over the whole block: rows measured and groups met, and rows that the filter left in doubt.
    Py_ssize_t n_filtered, n_close_calls


cdef inline int open_wide(
    Wide *work, const Panels *panels, const Dense *block, Py_ssize_t n_rows,
    const KeptCodes *kept, list owner,
) except -1:
    cdef Py_ssize_t n_meetings = n_rows * panels.n_groups + F32_LANES
    cdef Py_ssize_t stride = block.row_stride, row_bytes = block.n_columns * block.item_size
    cdef const void *data = block.data if has_packed_rows(block, block.dtype) else NULL
    open_shifted(&work.shifted, panels, block, n_rows, kept, owner)
    if work.shifted.kept.is_filled:
        data, stride, row_bytes = kept.codes, 4 * panels.code_step, 4 * panels.code_step
    if block.n_rows <= n_rows:
        data = NULL
    open_lookahead(&work.ahead, data, stride, row_bytes, n_rows, owner)
    work.n_filtered = work.n_close_calls = 0
    work.winner = <int64_t *>scratch(owner, 8 * n_rows + 4 * (2 * n_rows + 16 + 2 * n_meetings))
    work.reach = <float *>(work.winner + n_rows)
    work.runner_up = work.reach + n_rows
    work.group_met = <int32_t *>work.runner_up + n_meetings
    work.listed = work.group_met + n_meetings
    return 0


cdef inline void search_wide(Run *run, const Run *following, Wide *work) noexcept nogil:
    if run.n_open == 0:
        return
    start_run(&work.shifted, run)
    cdef Py_ssize_t group, first, count, n_open = run.n_open
    # Loading a row measures it against its own centre for nothing. With kept codes, that costs
    # more than the meetings that it would save.
    if not work.shifted.kept.is_filled:
        n_open = tighten(run, work)
    n_open = enter_rows(run, work, n_open)
    update_slack(&work.shifted, run.panels)
    list_lines(&work.ahead, following)
    work.n_meetings = 0
    for group in range(run.panels.n_groups):
        count = list_at_most(run.lower + group * run.capacity, work.reach, run.n_rows, work.listed)
        for first from 0 <= first < count by F32_LANES:
            meet(run, work, group, work.listed + first, min(count - first, <Py_ssize_t>F32_LANES))
    work.n_filtered += run.n_open + work.n_meetings
    crown_winners(run, work, n_open)
    settle_close_calls(run, work)


cdef inline Py_ssize_t tighten(Run *run, Wide *work) noexcept nogil:
    """Load each open row and measure it against its own centre; keep open those still in doubt."""
    cdef int32_t *open_rows = run.open_rows
    cdef const float *least = run.least
    cdef float *upper = run.upper
    cdef float uppers[F32_LANES]
    cdef Py_ssize_t first, lane, count, i, kept = 0, n_open = run.n_open
    for first from 0 <= first < n_open by F32_LANES:
        count = min(n_open - first, <Py_ssize_t>F32_LANES)
        f32_store(uppers, measure_rows(run, &work.shifted, first, count))
        for lane in range(count):
            i = open_rows[first + lane]
            upper[i], open_rows[kept] = uppers[lane], i
            kept += not least[i] > uppers[lane]
    return kept


cdef inline Py_ssize_t enter_rows(Run *run, Wide *work, Py_ssize_t n_open) noexcept nogil:
    """Settle the open rows that are too large for the filter. Enter the rest, and count them."""
    cdef int32_t *open_rows = run.open_rows
    cdef const int32_t *labels = run.labels
    cdef const int32_t *group_of = run.panels.group_of
    cdef const Size *sizes = work.shifted.sizes
    cdef float *upper = run.upper
    cdef float *lower = run.lower
    cdef float *reach = work.reach
    cdef int64_t *winner = work.winner
    cdef Py_ssize_t position, i, kept = 0, capacity = run.capacity
    for i from 0 <= i < run.n_rows by F32_LANES:
        f32_store(reach + i, f32_all(-INFINITY))
    for position in range(n_open):
        i = open_rows[position]
        if sizes[i].norm <= HUGE_NORM:
            reach[i], winner[i], open_rows[kept] = upper[i], 0x7fffffffffffffff, i
            # The row's own group always takes part, so the winner is among those met.
            lower[group_of[labels[i]] * capacity + i] = 0
            kept += 1
        else:
            upper[i] = INFINITY
            settle_row(run, i)
    return kept


cdef inline void fold_lanes(f32s *best, f32s *second) noexcept nogil:
    """From a vector a row to a lane a row, in best[0] and second[0], by halving."""
    cdef f32s even, odd, lesser_second
    cdef int i, level
    for level in range(lowest_bit(F32_LANES)):
        for i in range(F64_LANES >> level):
            even = f32_evens_at(level, best[2 * i], best[2 * i + 1])
            odd = f32_odds_at(level, best[2 * i], best[2 * i + 1])
            lesser_second = f32_min(
                f32_evens_at(level, second[2 * i], second[2 * i + 1]),
                f32_odds_at(level, second[2 * i], second[2 * i + 1]),
            )
            best[i], second[i] = f32_min(even, odd), f32_min(f32_max(even, odd), lesser_second)


cdef inline void meet(
    Run *run, Wide *work, Py_ssize_t group, int32_t *rows, Py_ssize_t count
) noexcept nogil:
    """Score up to a vector's worth of rows against one group."""
    cdef const Panels *panels = run.panels
    cdef f32s best[F32_LANES]
    cdef f32s second[F32_LANES]
    cdef f32s scores[PANEL]
    cdef f32s score
    cdef int32_t score_bits[F32_LANES]
    cdef float bounds[F32_LANES]
    cdef float *lower = run.lower + group * run.capacity
    cdef int64_t *winner = work.winner
    cdef Py_ssize_t i, v, row, place, meeting = work.n_meetings
    cdef Py_ssize_t first_panel = group * panels.panels_per_group
    cdef Scoring scoring = Scoring(panels, &work.shifted, &work.ahead, 0)
    for i in range(count * PANEL_VECTORS, PANEL):
        scores[i] = f32_all(0)
    for place in range(min(panels.panels_per_group, panels.n_panels - first_panel)):
        scoring.panel = first_panel + place
        score_panel(&scoring, rows, count, scores)
        for i in range(F32_LANES):
            for v in range(PANEL_VECTORS):
                score = f32_tag(
                    scores[i * PANEL_VECTORS + v], panels.tag_mask,
                    i32_from(place * PANEL + v * F32_LANES),
                )
                if place == 0 and v == 0:
                    best[i], second[i] = score, f32_all(HUGE_SCORE)
                else:
                    second[i] = f32_min(second[i], f32_max(best[i], score))
                    best[i] = f32_min(best[i], score)
    fold_lanes(best, second)
    i32_store(score_bits, f32_bits(best[0], -1))
    f32_store(bounds, lower_bound(panels, best[0]))
    f32_store(work.runner_up + meeting, lower_bound(panels, second[0]))
    i32_store(work.group_met + meeting, i32_all(group))
    work.n_meetings += count
    # Positive floats order as their bits do. Two negative scores make a close call anyway.
    for i in range(count):
        row = rows[i]
        lower[row] = bounds[i]
        winner[row] = min(winner[row], <int64_t>score_bits[i] * (1LL << 32) + meeting + i)


cdef inline void crown_winners(Run *run, Wide *work, Py_ssize_t n_open) noexcept nogil:
    cdef const Panels *panels = run.panels
    cdef int32_t score_bits[F32_LANES]
    cdef float values[F32_LANES]
    cdef Py_ssize_t first, lane, count, i, meeting, group
    cdef Py_ssize_t group_size = panels.panels_per_group * PANEL
    cdef int32_t label
    cdef Size row, centre
    # Scaled so that the slack can join the norms, which `upper_bound` multiplies by the margin.
    cdef float slack = 0 if work.shifted.codes == NULL else 2 * work.shifted.slack / panels.margin
    f32_store(values, f32_all(0))
    i32_store(score_bits, i32_all(0))
    for first from 0 <= first < n_open by F32_LANES:
        count = min(n_open - first, <Py_ssize_t>F32_LANES)
        for lane in range(count):
            i = run.open_rows[first + lane]
            score_bits[lane], meeting = <int32_t>(work.winner[i] >> 32), <int32_t>work.winner[i]
            group = work.group_met[meeting]
            label = panels.centre_in[group * group_size + (score_bits[lane] & panels.tag_mask)]
            run.labels[i], run.lower[group * run.capacity + i] = label, work.runner_up[meeting]
            row, centre = work.shifted.sizes[i], panels.sizes[label]
            values[lane] = row.norm + centre.norm + row.unit * centre.unit * slack
        f32_store(values, upper_bound(panels, f32_load(<float *>score_bits), f32_load(values)))
        for lane in range(count):
            run.upper[run.open_rows[first + lane]] = values[lane]


cdef inline void settle_close_calls(Run *run, Wide *work) noexcept nogil:
    cdef Py_ssize_t i, group, count = 0
    cdef f32s least
    cdef int unsure
    for i from 0 <= i < run.n_rows by F32_LANES:
        least = f32_load(run.lower + i)
        for group in range(1, run.panels.n_groups):
            least = f32_min(least, f32_load(run.lower + group * run.capacity + i))
        unsure = f32_at_most(least, f32_load(run.upper + i))
        unsure &= f32_at_most(f32_all(0), f32_load(work.reach + i))
        count += list_lanes(work.listed + count, unsure, i)
    for i in range(count):
        prefetch_row(run.reader.block, run.first_row + work.listed[i])
    for i in range(count):
        settle_row(run, work.listed[i])
    work.n_close_calls += count
