# The search for few centres, or few columns: one group, so one lower bound a row (Hamerly).
# The rows in doubt are packed across the lanes and scored against every centre.

cimport numpy as cnp
from kmeans.dense.bounds cimport Run, rerank_row
from kmeans.dense.pack_rows cimport dtype_in_place, pack_row
from kmeans.dense.panels cimport HUGE_NORM, HUGE_SCORE, Panels, lower_bound, upper_bound
from libc.stdint cimport int32_t, uint8_t
from read.arrays cimport scratch
from read.convert cimport direct
from read.dense cimport Column, Dense, column_at, is_column_major, read_row
from simd cimport *

cdef enum:
    BATCH_VECTORS = REGISTERS // 8
    BATCH = BATCH_VECTORS * F32_LANES
    TILE_VALUES = 4096  # packed at a time, so that they stay in the first-level cache

ctypedef struct Hamerly:
    float *columns  # [column][row], `step` apart: -2 x'
    double *column  # [row]: one column on its way there
    float *rows  # [lane][column]: or else a vector's worth of rows
    Py_ssize_t capacity, step


cdef inline int open_hamerly(
    Hamerly *work, const Panels *panels, Py_ssize_t n_rows, list owner
) except -1:
    cdef Py_ssize_t d = panels.n_columns
    work.capacity = min(n_rows, round_up(TILE_VALUES // d + 1, BATCH))
    work.step = work.capacity + 16
    work.column = <double *>scratch(owner, work.step * (8 + 4 * d) + F32_LANES * panels.step * 4)
    work.columns = <float *>(work.column + work.step)
    work.rows = work.columns + work.step * d
    return 0


cdef inline void search_hamerly(Run *run, const Run *following, Hamerly *work) noexcept nogil:
    cdef Py_ssize_t start, first, count, d = run.panels.n_columns
    cdef bint by_rows = d >= F32_LANES and not is_column_major(run.reader.block)
    cdef Py_ssize_t n_ahead = 0 if following == NULL or by_rows else following.n_active
    cdef Py_ssize_t n_prefetched = 0, pace = n_ahead * BATCH // max(run.n_active, <Py_ssize_t>1) + 1
    cdef const int32_t *rows
    for start from 0 <= start < run.n_active by work.capacity:
        rows, count = run.active_rows + start, min(work.capacity, run.n_active - start)
        if by_rows:
            transpose_rows(run, work, start, count)
        else:
            pack_columns(run, work, rows, count)
        for first from 0 <= first < count by BATCH:
            prefetch_rows(following, n_prefetched, min(n_prefetched + pace, n_ahead))
            n_prefetched += pace
            # With the column count a constant, the rows stay in registers.
            if d == 2:
                search_batch(2, 1, run, work, rows, first, count)
            elif d == 3:
                search_batch(3, 1, run, work, rows, first, count)
            else:
                search_batch(d, 2, run, work, rows, first, count)


cdef inline void prefetch_rows(const Run *run, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
    cdef const Dense *block
    cdef Py_ssize_t i
    for i in range(first, stop):
        block = run.reader.block
        prefetch(block.data + (run.first_row + run.active_rows[i]) * block.row_stride)


cdef inline void pack_columns(
    const Run *run, Hamerly *work, const int32_t *rows, Py_ssize_t count
) noexcept nogil:
    cdef const Dense *block = run.reader.block
    cdef f64s scale = f64_broadcast(-2 * run.panels.scale), origin
    cdef bint is_unbroken = rows[count - 1] - rows[0] == count - 1
    cdef const int32_t *picks = <const int32_t *>NULL if is_unbroken else rows
    cdef Py_ssize_t i, j
    cdef Column column
    for j in range(block.n_columns):
        column = column_at(block, run.first_row + rows[0] * is_unbroken, j)
        column.convert(column.data, column.stride, picks, count, work.column)
        if block.factors != NULL:
            for i in range(count):
                work.column[i] *= block.factors[run.first_row + rows[i]]
        origin = f64_broadcast(2 * run.panels.origin[j])
        for i from 0 <= i < count by F64_LANES:
            f64_store_as_f32(
                work.columns + j * work.step + i, f64_fma(f64_load(work.column + i), scale, origin)
            )


cdef inline void transpose_rows(
    Run *run, Hamerly *work, Py_ssize_t start, Py_ssize_t count
) noexcept nogil:
    cdef const Dense *block = run.reader.block
    cdef const char *corner = block.data + run.first_row * block.row_stride
    cdef int dtype = dtype_in_place(run.panels, block)
    if dtype == cnp.NPY_FLOAT32:
        pack_as(<const float *>corner, run, work, start, count)
    elif dtype == cnp.NPY_UINT8:
        pack_as(<const uint8_t *>corner, run, work, start, count)
    else:
        pack_as(<const double *>corner, run, work, start, count)


cdef inline void pack_as(
    const direct *corner, Run *run, Hamerly *work, Py_ssize_t start, Py_ssize_t count
) noexcept nogil:
    """Shift the rows a vector's worth at a time, and transpose them."""
    # A copy, which no store can alias, stays in registers.
    cdef Panels panels = run.panels[0]
    cdef Hamerly tiles = work[0]
    cdef Py_ssize_t first, lane, j, d = panels.n_columns, stride = run.reader.block.row_stride
    cdef Py_ssize_t lead = 2 + 1024 // d, last = run.n_active - 1 - start
    cdef const int32_t *rows = run.active_rows + start
    cdef const direct *values
    cdef f32s vectors[F32_LANES]
    for first from 0 <= first < count by F32_LANES:
        for lane in range(first, min(first + F32_LANES, count)):
            if direct is double:
                values = read_row(run.reader, run.first_row + rows[lane])
            else:
                values = <const direct *>(<const char *>corner + rows[lane] * stride)
            pack_row(
                &panels, values, <const char *>corner + rows[min(lane + lead, last)] * stride,
                panels.rows, tiles.rows + (lane - first) * panels.step,
            )
        for j from 0 <= j < d by F32_LANES:
            # The last group of columns overlaps the one before.
            j = min(j, d - F32_LANES)
            for lane in range(F32_LANES):
                vectors[lane] = f32_load(tiles.rows + lane * panels.step + j) * f32_broadcast(-2)
            f32_transpose(vectors)
            for lane in range(F32_LANES):
                f32_store(tiles.columns + (j + lane) * tiles.step + first, vectors[lane])


cdef inline void search_batch(
    Py_ssize_t d, int n_together, Run *run, Hamerly *work, const int32_t *rows, Py_ssize_t first,
    Py_ssize_t count,
) noexcept nogil:
    """Centres are scored `n_together` at a time. One past the last has a huge bias."""
    cdef const Panels *panels = run.panels
    cdef const float *columns = work.columns + first
    cdef const float *centre
    cdef f32s norms[BATCH_VECTORS]
    cdef f32s own_part[BATCH_VECTORS]
    cdef f32s best[BATCH_VECTORS]
    cdef f32s second[BATCH_VECTORS]
    cdef f32s scores[2][BATCH_VECTORS]
    cdef f32s x
    cdef Py_ssize_t slot, j, v, c, step = work.step
    cdef int32_t tag_mask = panels.tag_mask
    for v in range(BATCH_VECTORS):
        norms[v], best[v], second[v] = (
            f32_broadcast(0), f32_broadcast(HUGE_SCORE), f32_broadcast(HUGE_SCORE)
        )
    for j in range(d):
        for v in range(BATCH_VECTORS):
            x = f32_load(columns + j * step + v * F32_LANES)
            norms[v] = f32_fma(x, x, norms[v])
    for v in range(BATCH_VECTORS):
        norms[v] = norms[v] * f32_broadcast(0.25)
        own_part[v] = norms[v] * f32_broadcast(1 - panels.margin)
    for slot from 0 <= slot < panels.n_centres by n_together:
        centre = panels.rows + slot * panels.step
        for c in range(n_together):
            for v in range(BATCH_VECTORS):
                scores[c][v] = own_part[v] + f32_broadcast(panels.bias[slot + c])
        for j in range(d):
            for v in range(BATCH_VECTORS):
                x = f32_load(columns + j * step + v * F32_LANES)
                for c in range(n_together):
                    scores[c][v] = f32_fma(
                        x, f32_broadcast(centre[c * panels.step + j]), scores[c][v]
                    )
        for c in range(n_together):
            for v in range(BATCH_VECTORS):
                x = f32_tag(scores[c][v], tag_mask, i32_broadcast(slot + c))
                second[v] = score_min(second[v], score_max(best[v], x))
                best[v] = score_min(best[v], x)
    for v in range(BATCH_VECTORS):
        record(
            run, rows + first + v * F32_LANES, count - first - v * F32_LANES,
            best[v], second[v], norms[v],
        )


cdef inline void record(
    Run *run, const int32_t *rows, Py_ssize_t count, f32s best, f32s second, f32s norms
) noexcept nogil:
    cdef const Panels *panels = run.panels
    cdef int32_t slots[F32_LANES]
    cdef float uppers[F32_LANES]
    cdef float lowers[F32_LANES]
    cdef int32_t *labels = run.labels
    cdef float *upper = run.upper
    cdef float *lower = run.lower
    cdef Py_ssize_t lane
    # Without a look-up: |c'| <= |x'| + distance, which `margin` is small enough to absorb.
    cdef f32s both_norms = f32_fma(
        norms, f32_broadcast(3.1), f32_max(best, f32_broadcast(0)) * f32_broadcast(2.1)
    )
    cdef f32s above = upper_bound(panels, best, both_norms), below = lower_bound(panels, second)
    cdef int unsure = f32_at_most(below, above) | ~f32_at_most(norms, f32_broadcast(HUGE_NORM))
    i32_store(slots, f32_bits(best, panels.tag_mask))
    f32_store(uppers, above)
    f32_store(lowers, below)
    count = min(count, <Py_ssize_t>F32_LANES)
    if count <= 0:
        return
    # There is one group, in the centres' own order, so a slot is a label.
    for lane in range(count):
        labels[rows[lane]], upper[rows[lane]], lower[rows[lane]] = (
            slots[lane], uppers[lane], lowers[lane]
        )
    unsure &= (1 << count) - 1
    while unsure:
        labels[rows[lowest_bit(unsure)]] = 0
        rerank_row(run, rows[lowest_bit(unsure)])
        unsure &= unsure - 1
