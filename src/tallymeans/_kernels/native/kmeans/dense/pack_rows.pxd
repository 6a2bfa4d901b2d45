# Bringing rows into the filter's frame, and measuring each against its centre on the way.

cimport numpy as cnp
from kmeans.dense.bounds cimport Run
from kmeans.dense.panels cimport HUGE_NORM, Panels, upper_bound
from kmeans.dense.quantize_i16 cimport Size, product_slack, quantize
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint8_t
from read.arrays cimport scratch
from read.convert cimport direct
from read.dense cimport Dense, has_packed_rows, read_row
from simd cimport *

cdef enum:
    PREFETCH_COLUMNS = 1024  # how far ahead of the row being loaded

# Left as vectors, since adding up the lanes of many at once is cheaper.
ctypedef struct Measures:
    f32s norm  # |x'|^2
    f32s sq_distance  # |x' - c'|^2

# Every row in 16 bits, made in one pass and read in place of the rows in the later ones.
ctypedef struct KeptRows:
    int32_t *quantized  # [row][pair], or NULL if none are kept
    Size *sizes  # [row]
    float most_lost
    bint is_filled

# The active rows of a run, in the frame.
ctypedef struct PackedRows:
    float *rows  # [row][column]: x'. If quantized, each row passes through the first.
    int32_t *quantized  # [row][pair], or NULL if the filter is in float32
    Size *sizes  # [row]
    KeptRows kept  # from the block's first row on
    int32_t slack
    int dtype_in_place
    Py_ssize_t lead  # how many rows ahead to prefetch


cdef inline int dtype_in_place(const Panels *panels, const Dense *block) noexcept nogil:
    """The rows' dtype if they can skip float64, else -1."""
    cdef bint is_plain = block.factors == NULL and has_packed_rows(block, block.dtype)
    return block.dtype if is_plain and panels.single_origin != NULL else -1


cdef inline int open_packed(
    PackedRows *packed, const Panels *panels, const Dense *block, Py_ssize_t n_rows,
    const KeptRows *kept, list owner,
) except -1:
    """`kept` is NULL for a filter in float32."""
    packed.dtype_in_place = dtype_in_place(panels, block)
    packed.lead = 1 + PREFETCH_COLUMNS // max(<Py_ssize_t>64, block.n_columns)
    packed.kept = KeptRows(NULL, NULL, 0, False) if kept == NULL else kept[0]
    packed.rows = <float *>scratch(owner, (n_rows if kept == NULL else 1) * panels.step * 4)
    packed.quantized = packed.kept.quantized
    if packed.quantized == NULL:
        packed.sizes = <Size *>scratch(owner, n_rows * sizeof(Size))
        if kept != NULL:
            packed.quantized = <int32_t *>scratch(owner, n_rows * panels.i16_step * 4)
    return 0


cdef inline void start_run(PackedRows *packed, const Run *run) noexcept nogil:
    if packed.kept.quantized != NULL:
        packed.quantized = packed.kept.quantized + run.first_row * run.panels.i16_step
        packed.sizes = packed.kept.sizes + run.first_row
    update_slack(packed, run.panels)


cdef inline void update_slack(PackedRows *packed, const Panels *panels) noexcept nogil:
    if packed.quantized != NULL:
        packed.slack = product_slack(packed.kept.most_lost, panels.most_lost)


cdef inline f32s pack_vector(
    const direct *values, const double *origin, const float *single_origin, double scale
) noexcept nogil:
    if direct is double:
        return f32_join(
            f64_fma(f64_load(values), f64_broadcast(scale), -f64_load(origin)),
            f64_fma(
                f64_load(values + F64_LANES), f64_broadcast(scale), -f64_load(origin + F64_LANES)
            ),
        )
    elif direct is float:
        return f32_fma(f32_load(values), f32_broadcast(<float>scale), -f32_load(single_origin))
    else:
        return f32_fma(f32_load_u8(values), f32_broadcast(<float>scale), -f32_load(single_origin))


cdef inline Measures pack_row(
    const Panels *panels, const direct *values, const char *upcoming, const float *centre,
    float *out,
) noexcept nogil:
    """Write x' to `out`, whose padding must be zero, while asking for the `upcoming` row."""
    cdef Py_ssize_t j, d = panels.n_columns, last = d - F32_LANES
    cdef const double *origin = panels.origin
    cdef const float *single_origin = panels.single_origin
    cdef double scale = panels.scale
    cdef f32s x, diff, fresh, norm = f32_broadcast(0), sq_distance = f32_broadcast(0)
    if last < 0:
        prefetch(upcoming)
        for j in range(d):
            out[j] = <float>(values[j] * scale - origin[j])
        x = f32_load(out)
        diff = x - f32_load(centre)
        return Measures(x * x, diff * diff)
    for j from 0 <= j < last by F32_LANES:
        prefetch(upcoming + j * sizeof(direct))
        if direct is double and F32_LANES == 16:
            prefetch(upcoming + (j + F64_LANES) * sizeof(direct))
        x = pack_vector(values + j, origin + j, single_origin + j, scale)
        f32_store(out + j, x)
        diff = x - f32_load(centre + j)
        norm, sq_distance = f32_fma(x, x, norm), f32_fma(diff, diff, sq_distance)
    # The last vector overlaps the one before; only its fresh lanes are summed.
    prefetch(upcoming + last * sizeof(direct))
    x = pack_vector(values + last, origin + last, single_origin + last, scale)
    f32_store(out + last, x)
    fresh = f32_load(panels.fresh_lanes)
    diff = x - f32_load(centre + last)
    return Measures(f32_fma(x * fresh, x, norm), f32_fma(diff * fresh, diff, sq_distance))


cdef inline f32s measure_rows(
    Run *run, PackedRows *packed, Py_ssize_t first, Py_ssize_t count
) noexcept nogil:
    """Make up to F32_LANES active rows ready to score. Returns bounds on their own distances."""
    if packed.kept.is_filled:
        return measure_kept(run, packed, first, count)
    cdef const Dense *block = run.reader.block
    cdef const char *corner = block.data + run.first_row * block.row_stride
    if packed.dtype_in_place == cnp.NPY_FLOAT32:
        return load_as(<const float *>corner, run, packed, first, count)
    if packed.dtype_in_place == cnp.NPY_UINT8:
        return load_as(<const uint8_t *>corner, run, packed, first, count)
    return load_as(<const double *>corner, run, packed, first, count)


cdef inline f32s measure_kept(
    const Run *run, const PackedRows *packed, Py_ssize_t first, Py_ssize_t count
) noexcept nogil:
    """Each product is taken at its least, so that the distance is at its largest."""
    cdef const Panels *panels = run.panels
    cdef Py_ssize_t lane, i, j, step = panels.i16_step
    cdef const int32_t *row
    cdef const int32_t *centre
    cdef i32s total
    cdef i32s sums[F32_LANES]
    cdef float norms[F32_LANES]
    cdef float factors[F32_LANES]
    cdef Size size, own
    for lane in range(F32_LANES):
        i = run.active_rows[first + min(lane, count - 1)]
        row, centre = packed.quantized + i * step, panels.i16_rows + run.labels[i] * step
        size, own, total = packed.sizes[i], panels.sizes[run.labels[i]], i32_broadcast(0)
        for j from 0 <= j < step by F32_LANES:
            total = pairs_add_dot(total, i32_load(row + j), i32_load(centre + j))
        sums[lane], factors[lane] = total, -2 * size.unit * own.unit
        norms[lane] = size.norm + own.norm if size.norm <= HUGE_NORM else INFINITY
    cdef f32s products = f32_from_i32(i32_sums(sums) - i32_broadcast(packed.slack))
    cdef f32s sq_distances = f32_fma(products, f32_load(factors), f32_load(norms))
    return upper_bound(panels, sq_distances, f32_load(norms))


cdef inline f32s load_as(
    const direct *corner, Run *run, PackedRows *packed, Py_ssize_t first, Py_ssize_t count
) noexcept nogil:
    # A copy, which no store can alias, stays in registers.
    cdef Panels panels = run.panels[0]
    cdef Py_ssize_t lane, i, stride = run.reader.block.row_stride
    cdef Py_ssize_t lead = packed.lead, last = run.n_active - 1 - first
    cdef const int32_t *rows = run.active_rows + first
    cdef const int32_t *labels = run.labels
    cdef int32_t *quantized = packed.quantized
    cdef Size *sizes = packed.sizes
    cdef float *tile = packed.rows
    cdef const direct *values
    cdef Measures measures
    cdef f32s norms[F32_LANES]
    cdef f32s sq_distances[F32_LANES]
    cdef float row_norms[F32_LANES]
    cdef float centre_norms[F32_LANES]
    for lane in range(count, F32_LANES):
        norms[lane], sq_distances[lane], centre_norms[lane] = f32_broadcast(0), f32_broadcast(0), 0
    for lane in range(count):
        i = rows[lane]
        if direct is double:
            values = read_row(run.reader, run.first_row + i)
        else:
            values = <const direct *>(<const char *>corner + i * stride)
        measures = pack_row(
            &panels, values, <const char *>corner + rows[min(lane + lead, last)] * stride,
            panels.rows + labels[i] * panels.step,
            tile + (i * panels.step if quantized == NULL else 0),
        )
        norms[lane], sq_distances[lane] = measures.norm, measures.sq_distance
        centre_norms[lane] = panels.sizes[labels[i]].norm
        if quantized != NULL:
            sizes[i].unit = quantize(
                tile, measures.norm, panels.n_columns, quantized + i * panels.i16_step,
                &packed.kept.most_lost,
            )
    cdef f32s norm = f32_sums(norms)
    f32_store(row_norms, norm)
    for lane in range(count):
        sizes[rows[lane]].norm = row_norms[lane]
    return upper_bound(&panels, f32_sums(sq_distances), norm + f32_load(centre_norms))
