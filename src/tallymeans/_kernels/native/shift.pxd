# Bringing rows into the filter's frame, and measuring each against its centre on the way.

cimport numpy as cnp
from arrays cimport scratch
from bounds cimport Run
from codes cimport Size, encode, product_slack
from convert cimport packed
from dense cimport Dense, has_packed_rows, read_row
from libc.stdint cimport int32_t, uint8_t
from panels cimport Panels, upper_bound
from simd cimport *

cdef enum:
    PREFETCH_COLUMNS = 1024  # how far ahead of the row being loaded

# Left as vectors, since adding up the lanes of many at once is cheaper.
ctypedef struct Measures:
    f32s norm  # |x'|^2
    f32s square  # |x' - c'|^2

# Every row's codes, made in one pass and read in place of the rows in the later ones.
ctypedef struct KeptCodes:
    int32_t *codes  # [row][pair], or NULL if none are kept
    Size *sizes  # [row]
    float most_lost
    bint is_filled

# The open rows of a run, in the frame.
ctypedef struct Shifted:
    float *rows  # [row][column]: x'. With codes, each row passes through the first.
    int32_t *codes  # [row][pair], or NULL if the filter is in float32
    Size *sizes  # [row]
    KeptCodes kept  # from the block's first row on
    int32_t slack
    int dtype_in_place
    Py_ssize_t lead  # how many rows ahead to prefetch


cdef inline int dtype_in_place(const Panels *panels, const Dense *block) noexcept nogil:
    """The rows' dtype if they can skip float64, else -1."""
    cdef bint is_plain = block.factors == NULL and has_packed_rows(block, block.dtype)
    return block.dtype if is_plain and panels.single_origin != NULL else -1


cdef inline int open_shifted(
    Shifted *shifted, const Panels *panels, const Dense *block, Py_ssize_t n_rows,
    const KeptCodes *kept, list owner,
) except -1:
    """`kept` is NULL for a filter in float32."""
    shifted.dtype_in_place = dtype_in_place(panels, block)
    shifted.lead = 1 + PREFETCH_COLUMNS // max(<Py_ssize_t>64, block.n_columns)
    shifted.kept = KeptCodes(NULL, NULL, 0, False) if kept == NULL else kept[0]
    shifted.rows = <float *>scratch(owner, (n_rows if kept == NULL else 1) * panels.step * 4)
    shifted.codes = shifted.kept.codes
    if shifted.codes == NULL:
        shifted.sizes = <Size *>scratch(owner, n_rows * sizeof(Size))
        if kept != NULL:
            shifted.codes = <int32_t *>scratch(owner, n_rows * panels.code_step * 4)
    return 0


cdef inline void start_run(Shifted *shifted, const Run *run) noexcept nogil:
    if shifted.kept.codes != NULL:
        shifted.codes = shifted.kept.codes + run.first_row * run.panels.code_step
        shifted.sizes = shifted.kept.sizes + run.first_row
    update_slack(shifted, run.panels)


cdef inline void update_slack(Shifted *shifted, const Panels *panels) noexcept nogil:
    if shifted.codes != NULL:
        shifted.slack = product_slack(shifted.kept.most_lost, panels.most_lost)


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


cdef inline f32s measure_rows(
    Run *run, Shifted *shifted, Py_ssize_t first, Py_ssize_t count
) noexcept nogil:
    """Make up to F32_LANES open rows ready to score. Returns a bound on each one's own distance."""
    cdef const Dense *block = run.reader.block
    cdef const char *corner = block.data + run.first_row * block.row_stride
    if shifted.dtype_in_place == cnp.NPY_FLOAT32:
        return load_as(<const float *>corner, run, shifted, first, count)
    if shifted.dtype_in_place == cnp.NPY_UINT8:
        return load_as(<const uint8_t *>corner, run, shifted, first, count)
    return load_as(<const double *>corner, run, shifted, first, count)


cdef inline f32s load_as(
    const packed *corner, Run *run, Shifted *shifted, Py_ssize_t first, Py_ssize_t count
) noexcept nogil:
    # A copy, which no store can alias, stays in registers.
    cdef Panels panels = run.panels[0]
    cdef Py_ssize_t lane, i, stride = run.reader.block.row_stride
    cdef Py_ssize_t lead = shifted.lead, last = run.n_open - 1 - first
    cdef const int32_t *rows = run.open_rows + first
    cdef const int32_t *labels = run.labels
    cdef int32_t *codes = shifted.codes
    cdef Size *sizes = shifted.sizes
    cdef float *tile = shifted.rows
    cdef const packed *values
    cdef Measures measures
    cdef f32s norms[F32_LANES]
    cdef f32s squares[F32_LANES]
    cdef float row_norms[F32_LANES]
    cdef float centre_norms[F32_LANES]
    for lane in range(count, F32_LANES):
        norms[lane], squares[lane], centre_norms[lane] = f32_all(0), f32_all(0), 0
    for lane in range(count):
        i = rows[lane]
        if packed is double:
            values = read_row(run.reader, run.first_row + i)
        else:
            values = <const packed *>(<const char *>corner + i * stride)
        measures = shift_row(
            &panels, values, <const char *>corner + rows[min(lane + lead, last)] * stride,
            panels.rows + labels[i] * panels.step, tile + (i * panels.step if codes == NULL else 0),
        )
        norms[lane], squares[lane] = measures.norm, measures.square
        centre_norms[lane] = panels.sizes[labels[i]].norm
        if codes != NULL:
            sizes[i].unit = encode(
                tile, measures.norm, panels.n_columns, codes + i * panels.code_step,
                &shifted.kept.most_lost,
            )
    cdef f32s norm = f32_sums(norms)
    f32_store(row_norms, norm)
    for lane in range(count):
        sizes[rows[lane]].norm = row_norms[lane]
    return upper_bound(&panels, f32_sums(squares), norm + f32_load(centre_norms))
