# The search for many columns or many centres: one lower bound a group (Yinyang).
# Each group is scanned only for the rows that it might win, with its centres across the lanes.

from kmeans.dense.bounds cimport Run, list_at_most, rerank_row
from kmeans.dense.lookahead cimport Lookahead, list_lines, open_lookahead
from kmeans.dense.microkernel cimport PANEL_VECTORS, Scoring, score_panel
from kmeans.dense.pack_rows cimport (
    KeptRows,
    PackedRows,
    measure_rows,
    open_packed,
    start_run,
    update_slack,
)
from kmeans.dense.panels cimport HUGE_NORM, HUGE_SCORE, PANEL, Panels, lower_bound, upper_bound
from kmeans.dense.quantize_i16 cimport Size
from libc.math cimport INFINITY, NAN
from libc.stdint cimport int32_t, int64_t
from read.arrays cimport scratch
from read.dense cimport Dense, has_packed_rows, prefetch_row
from simd cimport *

cdef enum:
    SCANNED_ROWS = 64  # at a time
    MANY_GROUPS = 16

ctypedef struct Yinyang:
    PackedRows packed
    Lookahead ahead
    float *reach  # [row]: a group at most this far away must be searched
    int32_t *listed
    # A scan of a row and a group gives the group's best score and its runner-up's.
    int64_t *winner  # [row]: the best score's bits, then its scan's number
    float *runner_up  # [scan]
    int32_t *scanned_group  # [scan]
    Py_ssize_t n_scans
    # Over the whole block: rows measured and group scans, and rows that the filter left in doubt.
    Py_ssize_t n_filtered, n_near_ties


cdef inline int open_yinyang(
    Yinyang *work, const Panels *panels, const Dense *block, Py_ssize_t n_rows,
    const KeptRows *kept, list owner,
) except -1:
    cdef Py_ssize_t n_scans = n_rows * panels.n_groups + F32_LANES
    cdef Py_ssize_t stride = block.row_stride, row_bytes = block.n_columns * block.item_size
    cdef const void *data = block.data if has_packed_rows(block, block.dtype) else NULL
    open_packed(&work.packed, panels, block, n_rows, kept, owner)
    if work.packed.kept.is_filled:
        data, stride, row_bytes = kept.quantized, 4 * panels.i16_step, 4 * panels.i16_step
    if block.n_rows <= n_rows:
        data = NULL
    open_lookahead(&work.ahead, data, stride, row_bytes, n_rows, owner)
    work.n_filtered = work.n_near_ties = 0
    work.winner = <int64_t *>scratch(owner, 8 * n_rows + 4 * (2 * n_rows + 16 + 2 * n_scans))
    work.reach = <float *>(work.winner + n_rows)
    work.runner_up = work.reach + n_rows
    work.scanned_group = <int32_t *>work.runner_up + n_scans
    work.listed = work.scanned_group + n_scans
    return 0


cdef inline void search_yinyang(Run *run, const Run *following, Yinyang *work) noexcept nogil:
    if run.n_active == 0:
        return
    start_run(&work.packed, run)
    cdef Py_ssize_t group, first, count, n_active = run.n_active
    # Loading a row measures it against its own centre for nothing. A kept row repays that only
    # if it has many groups to be spared.
    if not work.packed.kept.is_filled or run.panels.n_groups >= MANY_GROUPS:
        n_active = tighten(run, work)
    n_active = enter_rows(run, work, n_active)
    update_slack(&work.packed, run.panels)
    list_lines(&work.ahead, following)
    work.n_scans = 0
    for group in range(run.panels.n_groups):
        count = list_at_most(run.lower + group * run.capacity, work.reach, run.n_rows, work.listed)
        i32_store(work.listed + count, i32_broadcast(work.listed[0]))
        for first from 0 <= first < count by SCANNED_ROWS:
            scan_group(
                run, work, group, work.listed + first, min(count - first, <Py_ssize_t>SCANNED_ROWS)
            )
    work.n_filtered += run.n_active + work.n_scans
    reduce_argmin(run, work, n_active)
    rerank_near_ties(run, work)


cdef inline Py_ssize_t tighten(Run *run, Yinyang *work) noexcept nogil:
    """Measure each active row against its own centre, and keep active those still in doubt."""
    cdef int32_t *active_rows = run.active_rows
    cdef const float *least = run.least
    cdef float *upper = run.upper
    cdef float uppers[F32_LANES]
    cdef Py_ssize_t first, lane, count, i, kept = 0, n_active = run.n_active
    for first from 0 <= first < n_active by F32_LANES:
        count = min(n_active - first, <Py_ssize_t>F32_LANES)
        f32_store(uppers, measure_rows(run, &work.packed, first, count))
        for lane in range(count):
            i = active_rows[first + lane]
            upper[i], active_rows[kept] = uppers[lane], i
            kept += not least[i] > uppers[lane]
    return kept


cdef inline Py_ssize_t enter_rows(Run *run, Yinyang *work, Py_ssize_t n_active) noexcept nogil:
    """Rerank the active rows that are too large for the filter. Enter the rest, and count them."""
    cdef int32_t *active_rows = run.active_rows
    cdef const int32_t *labels = run.labels
    cdef const int32_t *group_of = run.panels.group_of
    cdef const Size *sizes = work.packed.sizes
    cdef float *upper = run.upper
    cdef float *lower = run.lower
    cdef float *reach = work.reach
    cdef int64_t *winner = work.winner
    cdef Py_ssize_t position, i, kept = 0, capacity = run.capacity
    for i from 0 <= i < run.n_rows by F32_LANES:
        f32_store(reach + i, f32_broadcast(NAN))  # no bound is at most that
    for position in range(n_active):
        i = active_rows[position]
        if sizes[i].norm <= HUGE_NORM:
            reach[i], winner[i], active_rows[kept] = upper[i], 0x7fffffffffffffff, i
            # Its own group always takes part, so that the winner is among those scanned.
            lower[group_of[labels[i]] * capacity + i] = -INFINITY
            kept += 1
        else:
            upper[i] = INFINITY
            rerank_row(run, i)
    return kept


cdef inline void fold_lanes(f32s *best, f32s *second) noexcept nogil:
    """From a vector a row to a lane a row, in best[0] and second[0], by halving."""
    cdef f32s even, odd, lesser_second
    cdef int i, level
    for level in range(lowest_bit(F32_LANES)):
        for i in range(F64_LANES >> level):
            even = f32_evens_at(level, best[2 * i], best[2 * i + 1])
            odd = f32_odds_at(level, best[2 * i], best[2 * i + 1])
            lesser_second = score_min(
                f32_evens_at(level, second[2 * i], second[2 * i + 1]),
                f32_odds_at(level, second[2 * i], second[2 * i + 1]),
            )
            best[i], second[i] = (
                score_min(even, odd), score_min(score_max(even, odd), lesser_second)
            )


cdef inline void scan_group(
    Run *run, Yinyang *work, Py_ssize_t group, const int32_t *rows, Py_ssize_t count
) noexcept nogil:
    """Score up to SCANNED_ROWS rows against one group. Each step takes them all, so none waits."""
    cdef const Panels *panels = run.panels
    cdef f32s scores[SCANNED_ROWS * PANEL_VECTORS]
    cdef f32s best[SCANNED_ROWS]
    cdef f32s second[SCANNED_ROWS]
    cdef f32s some_best[F32_LANES]
    cdef f32s some_second[F32_LANES]
    cdef f32s score, huge = f32_broadcast(HUGE_SCORE)
    cdef int32_t score_bits[SCANNED_ROWS]
    cdef float bounds[SCANNED_ROWS]
    cdef float *lower = run.lower + group * run.capacity
    cdef int64_t *winner = work.winner
    cdef Py_ssize_t i, v, row, first, place, scan = work.n_scans
    cdef Py_ssize_t first_panel = group * panels.panels_per_group
    cdef Py_ssize_t n_panels = min(panels.panels_per_group, panels.n_panels - first_panel)
    cdef Py_ssize_t n_padded = round_up(count, F32_LANES)
    cdef bint is_one_vector = n_panels * PANEL_VECTORS == 1
    cdef Scoring scoring = Scoring(panels, &work.packed, &work.ahead, 0, 0)
    for i in range((n_padded - F32_LANES) * PANEL_VECTORS, n_padded * PANEL_VECTORS):
        scores[i] = huge
    for place in range(n_panels):
        scoring.panel, scoring.first_tag = first_panel + place, place * PANEL
        score_panel(&scoring, rows, count, scores)
        for i in range(0 if is_one_vector else n_padded):
            for v in range(PANEL_VECTORS):
                score = scores[i * PANEL_VECTORS + v]
                if place == 0 and v == 0:
                    best[i], second[i] = score, huge
                else:
                    second[i] = score_min(second[i], score_max(best[i], score))
                    best[i] = score_min(best[i], score)
    for first from 0 <= first < count by F32_LANES:
        if is_one_vector:
            for i in range(F32_LANES):
                some_best[i], some_second[i] = scores[first + i], huge
            fold_lanes(some_best, some_second)
        else:
            for i in range(F32_LANES):
                some_best[i], some_second[i] = best[first + i], second[first + i]
            fold_lanes(some_best, some_second)
        i32_store(score_bits + first, f32_bits(some_best[0], -1))
        f32_store(work.runner_up + scan + first, some_second[0])
        i32_store(work.scanned_group + scan + first, i32_broadcast(group))
    for first from 0 <= first < count by F32_LANES:
        f32_store(bounds + first, lower_bound(panels, f32_load(<float *>score_bits + first)))
    work.n_scans += count
    # Positive floats order as their bits do. Two negative scores make a near tie anyway.
    for i in range(count):
        row = rows[i]
        lower[row] = bounds[i]
        winner[row] = min(winner[row], <int64_t>score_bits[i] * (1LL << 32) + scan + i)


cdef inline void reduce_argmin(Run *run, Yinyang *work, Py_ssize_t n_active) noexcept nogil:
    """Label each entered row by its best scan, whose runner-up then bounds that group."""
    # Copies, which no store can alias, stay in registers.
    cdef Panels panels = run.panels[0]
    cdef Run rows = run[0]
    cdef Yinyang scans = work[0]
    cdef int32_t score_bits[SCANNED_ROWS]
    cdef int32_t groups[SCANNED_ROWS]
    cdef float uppers[SCANNED_ROWS]
    cdef float lowers[SCANNED_ROWS]
    cdef Py_ssize_t first, at, count, i, scan, group_size = panels.panels_per_group * PANEL
    cdef int32_t label
    cdef Size row, centre
    # Scaled so that the slack can join the norms, which `upper_bound` multiplies by the margin.
    cdef float slack = 0 if work.packed.quantized == NULL else 2 * work.packed.slack / panels.margin
    for at in range(SCANNED_ROWS):
        score_bits[at], uppers[at], lowers[at] = 0, 0, 0
    for first from 0 <= first < n_active by SCANNED_ROWS:
        count = min(n_active - first, <Py_ssize_t>SCANNED_ROWS)
        for at in range(count):
            i = rows.active_rows[first + at]
            score_bits[at], scan = <int32_t>(scans.winner[i] >> 32), <int32_t>scans.winner[i]
            groups[at], lowers[at] = scans.scanned_group[scan], scans.runner_up[scan]
            label = panels.centre_in[groups[at] * group_size + (score_bits[at] & panels.tag_mask)]
            rows.labels[i], row, centre = label, scans.packed.sizes[i], panels.sizes[label]
            uppers[at] = row.norm + centre.norm + row.unit * centre.unit * slack
        for at from 0 <= at < count by F32_LANES:
            f32_store(lowers + at, lower_bound(&panels, f32_load(lowers + at)))
            f32_store(
                uppers + at,
                upper_bound(&panels, f32_load(<float *>score_bits + at), f32_load(uppers + at)),
            )
        for at in range(count):
            i = rows.active_rows[first + at]
            rows.upper[i], rows.lower[groups[at] * rows.capacity + i] = uppers[at], lowers[at]


cdef inline void rerank_near_ties(Run *run, Yinyang *work) noexcept nogil:
    cdef Py_ssize_t i, group, count = 0
    cdef f32s least
    cdef int unsure
    for i from 0 <= i < run.n_rows by F32_LANES:
        least = f32_load(run.lower + i)
        for group in range(1, run.panels.n_groups):
            least = f32_min(least, f32_load(run.lower + group * run.capacity + i))
        unsure = f32_at_most(least, f32_load(run.upper + i))
        unsure &= f32_at_most(f32_broadcast(0), f32_load(work.reach + i))
        count += list_lanes(work.listed + count, unsure, i)
    for i in range(count):
        prefetch_row(run.reader.block, run.first_row + work.listed[i])
    for i in range(count):
        rerank_row(run, work.listed[i])
    work.n_near_ties += count
