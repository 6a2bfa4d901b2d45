# The filter's arithmetic for Yinyang's search: a few rows against a panel of centres.

from kmeans.dense.lookahead cimport Lookahead
from kmeans.dense.pack_rows cimport PackedRows
from kmeans.dense.panels cimport PANEL, Panels
from kmeans.dense.quantize_i16 cimport Size
from libc.stdint cimport int32_t
from simd cimport *

cdef enum:
    PANEL_VECTORS = PANEL // F32_LANES
    PAIR_VECTORS = 2 * PANEL_VECTORS
    # Rows scored at once: their sums, two to a vector of centres, take half the registers.
    MOST_ROWS = REGISTERS // (2 * PAIR_VECTORS)
    FEWER_ROWS = (MOST_ROWS + 1) // 2

# A lane holds a float32, or a pair of 16-bit integers.
ctypedef fused lanes:
    f32s
    i32s

ctypedef struct Scoring:
    const Panels *panels
    const PackedRows *packed
    Lookahead *ahead
    Py_ssize_t panel
    int32_t first_tag  # its first slot, within its group

# Fills scores[row][vector], tagged with their slots, for whole batches of the listed rows.
ctypedef void (*PanelScorer)(
    const Scoring *scoring, const int32_t *rows, Py_ssize_t count, f32s *scores
) noexcept nogil


cdef inline void add_step(
    int n_rows, int n_vectors, const float **x, const float *table, Py_ssize_t j, lanes *sums
) noexcept nogil:
    """A row's lanes are broadcast two at a time, which halves the loads that limit this loop."""
    cdef const float *centres = table + 2 * PANEL * j
    cdef lanes cells[PAIR_VECTORS]
    cdef lanes pair
    cdef int r, v, at
    for v in range(n_vectors):
        if lanes is f32s:
            cells[v] = f32_load_once(centres + v * F32_LANES)
        else:
            cells[v] = i32_load_once(centres + v * F32_LANES)
    for r in range(n_rows):
        if lanes is f32s:
            pair = f32_broadcast_pairs(x[r] + 2 * j)
        else:
            pair = i32_broadcast_pairs(x[r] + 2 * j)
        for v in range(n_vectors):
            at = r * PAIR_VECTORS + v
            if lanes is f32s:
                sums[at] = f32_fma(pair, cells[v], sums[at])
            else:
                sums[at] = pairs_add_dot(sums[at], pair, cells[v])


cdef inline void score_batches(
    lanes start, int n_rows, int n_vectors, const Scoring *scoring, const int32_t *rows,
    Py_ssize_t count, f32s *scores,
) noexcept nogil:
    cdef const Panels *panels = scoring.panels
    cdef Lookahead *ahead = scoring.ahead
    cdef Py_ssize_t j, first, n_lines, n_steps, step
    cdef const float *tile
    cdef const float *table
    if lanes is f32s:
        tile, step = scoring.packed.rows, panels.step
        table, n_steps = panels.filter, panels.n_pairs
    else:
        tile, step = <const float *>scoring.packed.quantized, panels.i16_step
        table, n_steps = <const float *>panels.i16_filter, (panels.n_pairs + 1) // 2
    cdef Py_ssize_t slot = scoring.panel * PANEL
    cdef f32s bias[PANEL_VECTORS]
    cdef f32s factors[PANEL_VECTORS]
    cdef i32s tags[PANEL_VECTORS]
    cdef int32_t tag_mask = panels.tag_mask
    cdef const Size *sizes = scoring.packed.sizes
    cdef const char **lines
    cdef const float *x[MOST_ROWS]
    cdef lanes sums[MOST_ROWS][PAIR_VECTORS]
    cdef lanes even, odd
    cdef f32s score, kept = f32_broadcast(1 - panels.margin)
    cdef Size size
    cdef int r, v
    for v in range(PANEL_VECTORS):
        bias[v] = f32_as_paired(f32_load(panels.bias + slot + v * F32_LANES))
        tags[v] = i32_as_paired(i32_from(scoring.first_tag + v * F32_LANES))
        if lanes is i32s:
            factors[v] = f32_as_paired(f32_load(panels.i16_factors + slot + v * F32_LANES))
    table += scoring.panel * n_steps * 2 * PANEL
    for first from 0 <= first < count by n_rows:
        lines = ahead.lines + ahead.n_prefetched
        n_lines = min(n_steps // 2, ahead.n_lines - ahead.n_prefetched)
        ahead.n_prefetched += n_lines
        for r in range(n_rows):
            x[r] = tile + rows[first + r] * step
            for v in range(PAIR_VECTORS):
                sums[r][v] = start
        # A line to every two steps: any sooner, and the loop would wait for memory.
        for j in range(n_lines):
            prefetch(lines[j])
            add_step(n_rows, n_vectors, x, table, 2 * j, &sums[0][0])
            add_step(n_rows, n_vectors, x, table, 2 * j + 1, &sums[0][0])
        for j in range(2 * n_lines, n_steps):
            add_step(n_rows, n_vectors, x, table, j, &sums[0][0])
        for r in range(n_rows):
            size = sizes[rows[first + r]]
            for v in range(PANEL_VECTORS):
                even, odd = sums[r][2 * v], sums[r][2 * v + 1]
                score = f32_fma(f32_broadcast(size.norm), kept, bias[v])
                if lanes is f32s:
                    score = f32_fma(f32_add_pairs(even, odd), f32_broadcast(-2), score)
                else:
                    score = f32_fma(
                        f32_from_i32(i32_add_pairs(even, odd)),
                        f32_broadcast(size.unit) * factors[v], score,
                    )
                scores[(first + r) * PANEL_VECTORS + v] = f32_tag(score, tag_mask, tags[v])


cdef inline void score_rows(
    lanes start, const Scoring *scoring, const int32_t *rows, Py_ssize_t count, f32s *scores
) noexcept nogil:
    cdef Py_ssize_t n_centres = scoring.panels.n_centres - scoring.panel * PANEL
    if n_centres <= PANEL // 2:
        score_batches(start, MOST_ROWS, PANEL_VECTORS, scoring, rows, count, scores)
        return
    if PAIR_VECTORS >= 4 and n_centres <= 3 * PANEL // 4:
        score_batches(start, MOST_ROWS, 3 * PAIR_VECTORS // 4, scoring, rows, count, scores)
        return
    cdef Py_ssize_t most = (count + MOST_ROWS - FEWER_ROWS - 1) // MOST_ROWS * MOST_ROWS
    score_batches(start, MOST_ROWS, PAIR_VECTORS, scoring, rows, most, scores)
    score_batches(
        start, FEWER_ROWS, PAIR_VECTORS, scoring, rows + most, count - most,
        scores + most * PANEL_VECTORS,
    )


cdef inline void score_floats(
    const Scoring *scoring, const int32_t *rows, Py_ssize_t count, f32s *scores
) noexcept nogil:
    score_rows(f32_broadcast(0), scoring, rows, count, scores)


cdef inline void score_i16(
    const Scoring *scoring, const int32_t *rows, Py_ssize_t count, f32s *scores
) noexcept nogil:
    # A centre has two sums, and each starts from half the slack.
    score_rows(i32_broadcast(scoring.packed.slack // 2), scoring, rows, count, scores)


cdef inline void score_panel(
    const Scoring *scoring, const int32_t *rows, Py_ssize_t count, f32s *scores
) noexcept nogil:
    """The list of rows must be padded to a whole vector."""
    # Called through a table, each loop is compiled alone and has all the registers to itself.
    cdef PanelScorer[2] scorers = [score_floats, score_i16]
    scorers[scoring.packed.quantized != NULL](scoring, rows, count, scores)
