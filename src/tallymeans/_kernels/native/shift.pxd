# Bringing rows into the filter's frame, and measuring each against its centre on the way.

cimport numpy as cnp
from arrays cimport scratch
from bounds cimport Run
from dense cimport CACHE_LINE, Dense, has_packed_rows, read_row
from libc.stdint cimport uint8_t
from panels cimport Panels
from simd cimport *

cdef enum:
    PREFETCH_COLUMNS = 1024  # how far ahead of the row being loaded

# float32 and bytes need `single_origin`; any row can come as float64.
ctypedef fused packed:
    uint8_t
    float
    double

# Left as vectors, since adding up the lanes of many at once is cheaper.
ctypedef struct Measures:
    f32s norm  # |x'|^2
    f32s square  # |x' - c'|^2

# The open rows of a run, in the frame.
ctypedef struct Shifted:
    float *rows  # [row][column]: x'
    float *norms  # [row]: |x'|^2
    int dtype_in_place  # if the rows can skip float64
    Py_ssize_t lead  # how many rows ahead to prefetch
    # The cache lines of the following run's open rows, asked for while these are being scored.
    const char **lines
    Py_ssize_t n_lines, n_asked, most_lines


cdef inline int open_shifted(
    Shifted *shifted, const Panels *panels, const Dense *block, Py_ssize_t n_rows, list owner
) except -1:
    cdef bint in_place = panels.single_origin != NULL and block.factors == NULL
    shifted.dtype_in_place = block.dtype if in_place and has_packed_rows(block, block.dtype) else -1
    shifted.lead = 1 + PREFETCH_COLUMNS // max(<Py_ssize_t>64, block.n_columns)
    shifted.rows = <float *>scratch(owner, n_rows * (panels.step + 1) * sizeof(float))
    shifted.norms = shifted.rows + n_rows * panels.step
    shifted.most_lines = 0
    if block.n_rows > n_rows and has_packed_rows(block, block.dtype):
        shifted.most_lines = n_rows * lines_per_row(block)
    # The scoring loop reads on past the end of the list.
    shifted.lines = <const char **>scratch(owner, (shifted.most_lines + panels.n_pairs + 8) * 8)
    return 0


cdef inline Py_ssize_t lines_per_row(const Dense *block) noexcept nogil:
    return block.n_columns * block.item_size // CACHE_LINE + 1


cdef inline void list_lines(Shifted *shifted, const Run *run) noexcept nogil:
    shifted.n_lines = shifted.n_asked = 0
    if run == NULL or shifted.most_lines == 0:
        return
    cdef const Dense *block = run.reader.block
    cdef const char **lines = shifted.lines
    cdef const char *row
    cdef Py_ssize_t position, first, line, per_row = lines_per_row(block)
    if 2 * run.n_open > run.n_rows and block.row_stride == block.n_columns * block.item_size:
        row = block.data + run.first_row * block.row_stride
        shifted.n_lines = run.n_rows * block.row_stride // CACHE_LINE
        for line in range(shifted.n_lines):
            lines[line] = row + line * CACHE_LINE
        return
    for position in range(run.n_open):
        row = block.data + (run.first_row + run.open_rows[position]) * block.row_stride
        for first from 0 <= first < per_row by 8:
            for line in range(8):
                lines[first + line] = row + (first + line) * CACHE_LINE
        lines += per_row
    shifted.n_lines = run.n_open * per_row


cdef inline f32s shift_vector(
    const packed *values, const double *origin, const float *single_origin, double scale
) noexcept nogil:
    if packed is double:
        return f32_join(
            f64_fma(f64_load(values), f64_all(scale), -f64_load(origin)),
            f64_fma(f64_load(values + F64_LANES), f64_all(scale), -f64_load(origin + F64_LANES)),
        )
    elif packed is float:
        return f32_fma(f32_load(values), f32_all(<float>scale), -f32_load(single_origin))
    else:
        return f32_fma(f32_load_u8(values), f32_all(<float>scale), -f32_load(single_origin))


cdef inline Measures shift_row(
    const Panels *panels, const packed *values, const char *upcoming, const float *centre,
    float *out,
) noexcept nogil:
    """Write x' to `out`, whose padding must be zero, while asking for the `upcoming` row."""
    cdef Py_ssize_t j, d = panels.n_columns, last = d - F32_LANES
    cdef const double *origin = panels.origin
    cdef const float *single_origin = panels.single_origin
    cdef double scale = panels.scale
    cdef f32s x, gap, fresh, norm = f32_all(0), square = f32_all(0)
    if last < 0:
        prefetch(upcoming)
        for j in range(d):
            out[j] = <float>(values[j] * scale - origin[j])
        x = f32_load(out)
        gap = x - f32_load(centre)
        return Measures(x * x, gap * gap)
    for j from 0 <= j < last by F32_LANES:
        prefetch(upcoming + j * sizeof(packed))
        if packed is double and F32_LANES == 16:
            prefetch(upcoming + (j + F64_LANES) * sizeof(packed))
        x = shift_vector(values + j, origin + j, single_origin + j, scale)
        f32_store(out + j, x)
        gap = x - f32_load(centre + j)
        norm, square = f32_fma(x, x, norm), f32_fma(gap, gap, square)
    # The last vector overlaps the one before; only its fresh lanes are summed.
    prefetch(upcoming + last * sizeof(packed))
    x = shift_vector(values + last, origin + last, single_origin + last, scale)
    f32_store(out + last, x)
    fresh = f32_load(panels.fresh_lanes)
    gap = x - f32_load(centre + last)
    return Measures(f32_fma(x * fresh, x, norm), f32_fma(gap * fresh, gap, square))


cdef inline void load_rows(
    Run *run, Shifted *shifted, Py_ssize_t first, Py_ssize_t count,
    f32s *norms, f32s *squares, float *centre_norms,
) noexcept nogil:
    """Shift up to F32_LANES open rows, and measure each against its own centre."""
    cdef const Dense *block = run.reader.block
    cdef const char *corner = block.data + run.first_row * block.row_stride
    cdef Py_ssize_t lane
    for lane in range(count, F32_LANES):
        norms[lane], squares[lane], centre_norms[lane] = f32_all(0), f32_all(0), 0
    if shifted.dtype_in_place == cnp.NPY_FLOAT32:
        load_as(<const float *>corner, run, shifted, first, count, norms, squares, centre_norms)
    elif shifted.dtype_in_place == cnp.NPY_UINT8:
        load_as(<const uint8_t *>corner, run, shifted, first, count, norms, squares, centre_norms)
    else:
        load_as(<const double *>corner, run, shifted, first, count, norms, squares, centre_norms)


cdef inline void load_as(
    const packed *corner, Run *run, Shifted *shifted, Py_ssize_t first, Py_ssize_t count,
    f32s *norms, f32s *squares, float *centre_norms,
) noexcept nogil:
    # A copy, which no store can alias, stays in registers.
    cdef Panels panels = run.panels[0]
    cdef Py_ssize_t lane, i, stride = run.reader.block.row_stride
    cdef Py_ssize_t lead = shifted.lead, last = run.n_open - 1 - first
    cdef const int32_t *rows = run.open_rows + first
    cdef const int32_t *labels = run.labels
    cdef float *tile = shifted.rows
    cdef const packed *values
    cdef Measures measures
    for lane in range(count):
        i = rows[lane]
        if packed is double:
            values = read_row(run.reader, run.first_row + i)
        else:
            values = <const packed *>(<const char *>corner + i * stride)
        measures = shift_row(
            &panels, values, <const char *>corner + rows[min(lane + lead, last)] * stride,
            panels.rows + labels[i] * panels.step, tile + i * panels.step,
        )
        norms[lane], squares[lane] = measures.norm, measures.square
        centre_norms[lane] = panels.norms[labels[i]]
