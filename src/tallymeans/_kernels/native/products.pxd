# The filter's arithmetic for the wide search: a few rows against a panel of centres.

from libc.stdint cimport int32_t
from panels cimport PANEL, Panels
from shift cimport Shifted
from simd cimport *

cdef enum:
    PANEL_VECTORS = PANEL // F32_LANES
    PAIR_VECTORS = 2 * PANEL_VECTORS
    # Rows scored at once: their sums, two to a vector of centres, take half the registers.
    MOST_ROWS = REGISTERS // (2 * PAIR_VECTORS)
    FEWER_ROWS = (MOST_ROWS + 1) // 2

# Fills scores[row][vector] for the listed rows, rounded up to a whole batch.
ctypedef void (*PanelScorer)(
    const Panels *panels, Shifted *shifted, const int32_t *rows, Py_ssize_t count,
    Py_ssize_t panel, f32s *scores,
) noexcept nogil


cdef inline void score_batches(
    int n_rows, int n_vectors, const Panels *panels, Shifted *shifted, const int32_t *rows,
    Py_ssize_t count, Py_ssize_t panel, f32s *scores,
) noexcept nogil:
    """A row's values are broadcast two at a time, which halves the loads that limit this loop."""
    cdef Py_ssize_t j, first, pace, n_pairs = panels.n_pairs, step = panels.step
    cdef const float *bias = panels.bias + panel * PANEL
    cdef const float *tile = shifted.rows
    cdef const float *norms = shifted.norms
    cdef const float *centres
    cdef const char **lines
    cdef const float *x[MOST_ROWS]
    cdef f32s sums[MOST_ROWS][PAIR_VECTORS]
    cdef f32s pair, score, kept = f32_all(1 - panels.margin)
    cdef int r, v
    for first from 0 <= first < count by n_rows:
        centres = panels.filter + panel * n_pairs * 2 * PANEL
        lines, pace = shifted.lines + shifted.n_asked, shifted.n_asked < shifted.n_lines
        shifted.n_asked = min(shifted.n_asked + n_pairs, shifted.n_lines)
        for r in range(n_rows):
            x[r] = tile + rows[first + r] * step
            for v in range(PAIR_VECTORS):
                sums[r][v] = f32_all(0)
        for j in range(n_pairs):
            prefetch(lines[0])
            for r in range(n_rows):
                pair = f32_all_pairs(x[r] + 2 * j)
                for v in range(n_vectors):
                    sums[r][v] = f32_fma(pair, f32_load(centres + v * F32_LANES), sums[r][v])
            centres, lines = centres + 2 * PANEL, lines + pace
        for r in range(n_rows):
            for v in range(PANEL_VECTORS):
                score = f32_evens(sums[r][2 * v], sums[r][2 * v + 1])
                score = score + f32_odds(sums[r][2 * v], sums[r][2 * v + 1])
                scores[(first + r) * PANEL_VECTORS + v] = score + f32_fma(
                    f32_all(norms[rows[first + r]]), kept, f32_load(bias + v * F32_LANES)
                )


cdef inline void score_whole_panel(
    const Panels *panels, Shifted *shifted, const int32_t *rows, Py_ssize_t count,
    Py_ssize_t panel, f32s *scores,
) noexcept nogil:
    cdef Py_ssize_t most = (count + MOST_ROWS - FEWER_ROWS - 1) // MOST_ROWS * MOST_ROWS
    score_batches(MOST_ROWS, PAIR_VECTORS, panels, shifted, rows, most, panel, scores)
    score_batches(
        FEWER_ROWS, PAIR_VECTORS, panels, shifted, rows + most, count - most, panel,
        scores + most * PANEL_VECTORS,
    )


cdef inline void score_half_panel(
    const Panels *panels, Shifted *shifted, const int32_t *rows, Py_ssize_t count,
    Py_ssize_t panel, f32s *scores,
) noexcept nogil:
    score_batches(MOST_ROWS, PANEL_VECTORS, panels, shifted, rows, count, panel, scores)


cdef inline void score_panel(
    const Panels *panels, Shifted *shifted, int32_t *rows, Py_ssize_t count, Py_ssize_t panel,
    f32s *scores,
) noexcept nogil:
    """Score up to F32_LANES rows. The list is padded in place."""
    # Called through a table, each loop is compiled alone and has all the registers to itself.
    cdef PanelScorer[2] scorers = [score_whole_panel, score_half_panel]
    cdef Py_ssize_t i
    if count < F32_LANES:
        for i in range(count, F32_LANES):
            rows[i] = rows[0]
    scorers[panels.n_centres - panel * PANEL <= PANEL // 2](
        panels, shifted, rows, count, panel, scores
    )
