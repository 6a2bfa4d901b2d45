"""The best class of dense rows under a linear model, wherever float32 can tell it.

Columns lie across the lanes, so wide rows are read as they lie and need no transposing.

Cells are not negative, so with W the largest weight and T the row's total, no partial sum passes W
T. Rounding a cell and a weight, each lane's d / F32_LANES additions and the few across lanes are
each off by 2^-24 W T at most. The bound doubles that, since T is itself a float32 sum, and adds the
screen's own terms for float64's rounding. A class is clear if it leads by more than twice the
bound.
"""

cimport numpy as cnp
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy
from read.arrays cimport doubles, ints, pointer, scratch
from read.convert cimport direct, widen_vector
from read.dense cimport (
    CACHE_LINE,
    Dense,
    RowReader,
    has_packed_rows,
    open_dense,
    open_reader,
    read_row,
)
from simd cimport *

cnp.import_array()

cdef enum:
    TILE_ROWS = F32_LANES
    CLASSES = 4
    ROWS = F32_LANES // CLASSES  # times CLASSES sums in registers, which add up into one vector

ctypedef struct Job:
    RowReader reader
    const float *weights  # [class][column], `step` apart
    const double *starts
    Py_ssize_t n_classes, n_columns, step
    bint binarize
    double threshold, error_share, least_error, most_total
    float *cells  # the tile: [row][column], `step` apart
    float *sums  # [class][row]


def clear_classes(source, screen, out):
    """Reads source (n, d) and a Screen. Writes out (n,) int32."""
    cdef list owner = []
    cdef Dense block
    cdef Job job
    open_dense(&block, source, owner)
    open_reader(&job.reader, &block, owner)
    job.n_classes, job.n_columns = len(screen.starts), block.n_columns
    if job.n_columns < F32_LANES:
        raise ValueError("The rows must fill a vector.")
    job.step = round_up(job.n_columns, 16)
    cdef Py_ssize_t n_outputs = round_up(job.n_classes + 1, CLASSES)
    job.weights = <const float *>pointer(screen.weights, cnp.NPY_FLOAT32, n_outputs * job.step)
    job.starts = doubles(screen.starts, job.n_classes)
    job.binarize = screen.threshold is not None
    job.threshold = screen.threshold if job.binarize else 0
    job.error_share = (
        screen.error_share + (job.step // F32_LANES + 16) * 2.0 ** -23 * screen.largest_weight
    )
    job.least_error, job.most_total = screen.least_error, 2.0 ** 126 / screen.largest_weight
    job.cells = <float *>scratch(owner, TILE_ROWS * (job.step + n_outputs) * sizeof(float))
    job.sums = job.cells + TILE_ROWS * job.step
    cdef int32_t *best = ints(out, block.n_rows)
    with nogil:
        if block.factors == NULL and has_packed_rows(&block, cnp.NPY_UINT8):
            screen_rows(<const uint8_t *>block.data, &job, best)
        elif block.factors == NULL and has_packed_rows(&block, cnp.NPY_FLOAT32):
            screen_rows(<const float *>block.data, &job, best)
        else:
            screen_rows(<const double *>block.data, &job, best)


cdef void screen_rows(const direct *data, Job *job, int32_t *best) noexcept nogil:
    cdef const Dense *block = job.reader.block
    cdef Py_ssize_t first, count, i, stride = block.row_stride
    cdef int32_t found[TILE_ROWS]
    cdef const direct *values
    cdef bint is_plain
    for first from 0 <= first < block.n_rows by TILE_ROWS:
        count, is_plain = min(block.n_rows - first, <Py_ssize_t>TILE_ROWS), True
        for i in range(count):
            if direct is double:
                values = read_row(&job.reader, first + i)
            else:
                values = <const direct *>(<const char *>data + (first + i) * stride)
            if job.binarize:
                is_plain &= load_row(True, values, job, job.cells + i * job.step)
            else:
                is_plain &= load_row(False, values, job, job.cells + i * job.step)
        if is_plain:
            multiply_tile(
                job, <const char *>data + (first + TILE_ROWS) * stride, TILE_ROWS * stride,
                max(1, sizeof(direct) * F32_LANES * F32_LANES // 512),
            )
            choose(job, found)
        for i in range(count):
            best[first + i] = found[i] if is_plain else -1


cdef inline bint load_row(
    bint binarize, const direct *values, const Job *job, float *cells
) noexcept nogil:
    """Returns whether the row is free of the faults that its total would not show."""
    cdef Py_ssize_t whole, j, d = job.n_columns
    cdef f64s low, high, zero = f64_broadcast(0), one = f64_broadcast(1), faults = zero
    cdef f64s cut = f64_broadcast(job.threshold)
    cdef i32s found
    cdef f32s x, lowest = f32_broadcast(0)
    cdef int32_t byte_cut = <int32_t>min(job.threshold, 255)
    for whole from 0 <= whole < d by F32_LANES:
        j = min(whole, d - F32_LANES)  # the last vector overlaps the one before
        if direct is uint8_t:
            found = i32_load_u8(values + j)
            x = f32_from_i32(i32_above(found, byte_cut) if binarize else found)
        elif direct is float and not binarize:
            x = f32_load(<const float *>values + j)
            lowest = f32_min(lowest, x)
        else:
            low, high = widen_vector(values + j), widen_vector(values + j + F64_LANES)
            if binarize:
                faults = faults + f64_fma(low, zero, high * zero)
                low = f64_select(f64_less(cut, low), one, zero)
                high = f64_select(f64_less(cut, high), one, zero)
            else:
                faults = f64_min(faults, f64_min(low, high))
            x = f32_join(low, high)
        f32_store(cells + j, x)
    # A fault is below zero, or NaN.
    return (
        f64_below(f64_broadcast(-5e-324), faults) == (1 << F64_LANES) - 1
        and f32_at_most(f32_broadcast(0), lowest) == (1 << F32_LANES) - 1
    )


cdef inline void multiply_tile(
    Job *job, const char *ahead, Py_ssize_t n_bytes_ahead, int n_asks
) noexcept nogil:
    """Meanwhile it asks for the next tile's bytes, `n_asks` times a step."""
    cdef f32s sums[F32_LANES]
    cdef f32s x[ROWS]
    cdef f32s weight
    cdef float totals[CLASSES][ROWS]
    cdef Py_ssize_t first, row, j, step = job.step, width = round_up(job.n_columns, F32_LANES)
    cdef Py_ssize_t n_steps = round_up(job.n_classes + 1, CLASSES) * width // F32_LANES
    cdef Py_ssize_t pace = min(n_bytes_ahead // (n_steps * n_asks) + 1, <Py_ssize_t>CACHE_LINE)
    cdef const float *weights
    cdef const float *cells
    cdef int c, r, _
    for first from 0 <= first <= job.n_classes by CLASSES:
        for row from 0 <= row < TILE_ROWS by ROWS:
            weights, cells = job.weights + first * step, job.cells + row * step
            for c in range(F32_LANES):
                sums[c] = f32_broadcast(0)
            for j from 0 <= j < width by F32_LANES:
                for _ in range(n_asks):
                    prefetch(ahead)
                    ahead += pace
                for r in range(ROWS):
                    x[r] = f32_load(cells + r * step + j)
                for c in range(CLASSES):
                    weight = f32_load(weights + c * step + j)
                    for r in range(ROWS):
                        sums[c * ROWS + r] = f32_fma(x[r], weight, sums[c * ROWS + r])
            f32_store(&totals[0][0], f32_sums(sums))
            for c in range(CLASSES):
                memcpy(job.sums + (first + c) * TILE_ROWS + row, totals[c], ROWS * sizeof(float))


cdef inline void choose(const Job *job, int32_t *found) noexcept nogil:
    cdef f64s score, best, second, winner, total, error, none = f64_broadcast(-1)
    cdef Py_ssize_t row, c
    for row from 0 <= row < TILE_ROWS by F64_LANES:
        best, second, winner = f64_broadcast(-INFINITY), f64_broadcast(-INFINITY), none
        for c in range(job.n_classes):
            score = f64_load_f32(job.sums + c * TILE_ROWS + row) + f64_broadcast(job.starts[c])
            winner = f64_select(f64_less(best, score), f64_broadcast(c), winner)
            second, best = f64_max(second, f64_min(best, score)), f64_max(best, score)
        total = f64_load_f32(job.sums + job.n_classes * TILE_ROWS + row)
        error = f64_fma(total, f64_broadcast(job.error_share), f64_broadcast(job.least_error))
        winner = f64_select(f64_less(error + error, best - second), winner, none)
        winner = f64_select(f64_less(total, f64_broadcast(job.most_total)), winner, none)
        i32_store_whole(found + row, winner)
