# The search for few columns and few centres: one group, so one lower bound a row (Hamerly).
# The rows in doubt are packed across the lanes and meet every centre.

from arrays cimport scratch
from bounds cimport Run, settle_row
from dense cimport Dense
from libc.stdint cimport int32_t
from panels cimport HUGE_NORM, HUGE_SCORE, Panels, lower_bound, upper_bound
from simd cimport *

cdef enum:
    BATCH_VECTORS = REGISTERS // 8
    BATCH = BATCH_VECTORS * F32_LANES

ctypedef struct Narrow:
    double *column  # [row]
    float *columns  # [column][row], `step` apart: -2 x'
    Py_ssize_t step


cdef inline int open_narrow(
    Narrow *work, const Panels *panels, Py_ssize_t n_rows, list owner
) except -1:
    work.step = n_rows + 16
    work.column = <double *>scratch(owner, work.step * (8 + 4 * panels.n_columns))
    work.columns = <float *>(work.column + work.step)
    return 0


cdef inline void search_narrow(Run *run, const Run *following, Narrow *work) noexcept nogil:
    cdef Py_ssize_t first, d = run.panels.n_columns
    cdef Py_ssize_t count = run.n_open
    cdef Py_ssize_t n_ahead = 0 if following == NULL else following.n_open
    cdef Py_ssize_t asked = 0, pace = n_ahead * BATCH // max(count, <Py_ssize_t>1) + 1
    pack_columns(run, work, count)
    for first from 0 <= first < count by BATCH:
        ask_for_rows(following, asked, min(asked + pace, n_ahead))
        asked += pace
        # With the column count a constant, the rows stay in registers.
        if d == 2:
            search_batch(2, run, work, first, count)
        elif d == 3:
            search_batch(3, run, work, first, count)
        else:
            search_batch(d, run, work, first, count)


cdef inline void ask_for_rows(const Run *run, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
    cdef const Dense *block
    cdef Py_ssize_t i
    for i in range(first, stop):
        block = run.reader.block
        prefetch(block.data + (run.first_row + run.open_rows[i]) * block.row_stride)


cdef inline void pack_columns(Run *run, Narrow *work, Py_ssize_t count) noexcept nogil:
    cdef const Dense *block = run.reader.block
    cdef const char *corner = block.data + run.first_row * block.row_stride
    cdef f64s scale = f64_all(-2 * run.panels.scale), origin
    cdef Py_ssize_t i, j
    for j in range(block.n_columns):
        block.convert(
            corner + j * block.column_stride, block.row_stride, run.open_rows, count, work.column
        )
        if block.factors != NULL:
            for i in range(count):
                work.column[i] *= block.factors[run.first_row + run.open_rows[i]]
        origin = f64_all(2 * run.panels.origin[j])
        for i from 0 <= i < count by F64_LANES:
            f64_store_as_f32(
                work.columns + j * work.step + i, f64_fma(f64_load(work.column + i), scale, origin)
            )


cdef inline void search_batch(
    Py_ssize_t d, Run *run, Narrow *work, Py_ssize_t first, Py_ssize_t count
) noexcept nogil:
    cdef const Panels *panels = run.panels
    cdef const float *columns = work.columns + first
    cdef const float *centre
    cdef f32s norms[BATCH_VECTORS]
    cdef f32s own_part[BATCH_VECTORS]
    cdef f32s best[BATCH_VECTORS]
    cdef f32s second[BATCH_VECTORS]
    cdef f32s scores[BATCH_VECTORS]
    cdef f32s x
    cdef Py_ssize_t slot, j, v, step = work.step
    cdef int32_t tag_mask = panels.tag_mask
    for v in range(BATCH_VECTORS):
        norms[v], best[v], second[v] = f32_all(0), f32_all(HUGE_SCORE), f32_all(HUGE_SCORE)
        for j in range(d):
            x = f32_load(columns + j * step + v * F32_LANES)
            norms[v] = f32_fma(x, x, norms[v])
        norms[v] = norms[v] * f32_all(0.25)
        own_part[v] = norms[v] * f32_all(1 - panels.margin)
    for slot in range(panels.n_centres):
        centre = panels.rows + slot * panels.step
        for v in range(BATCH_VECTORS):
            scores[v] = own_part[v] + f32_all(panels.bias[slot])
        for j in range(d):
            for v in range(BATCH_VECTORS):
                x = f32_load(columns + j * step + v * F32_LANES)
                scores[v] = f32_fma(x, f32_all(centre[j]), scores[v])
        for v in range(BATCH_VECTORS):
            x = f32_tag(scores[v], tag_mask, i32_all(slot))
            second[v] = f32_min(second[v], f32_max(best[v], x))
            best[v] = f32_min(best[v], x)
    for v in range(BATCH_VECTORS):
        record(
            run, run.open_rows + first + v * F32_LANES, count - first - v * F32_LANES,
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
    cdef f32s both_norms = f32_fma(norms, f32_all(3.1), f32_max(best, f32_all(0)) * f32_all(2.1))
    cdef f32s above = upper_bound(panels, best, both_norms), below = lower_bound(panels, second)
    cdef int unsure = f32_at_most(below, above) | ~f32_at_most(norms, f32_all(HUGE_NORM))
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
        settle_row(run, rows[lowest_bit(unsure)])
        unsure &= unsure - 1
