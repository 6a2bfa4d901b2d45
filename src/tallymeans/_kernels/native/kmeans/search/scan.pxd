# The scan: a few rows at a time against a panel of centres, in 8 or 16 bits.

from kmeans.search.quantized cimport Size
from libc.stdint cimport INT32_MAX, int8_t, int32_t
from simd cimport *

cdef enum:
    LANES = 32
    LANE_VECTORS = LANES // F32_LANES
    TILE_ROWS = REGISTERS // 4  # by two vectors of centres, their sums take half the registers
    UNSCORED = 0x7f000000  # the bits of a float32 above any score

cdef enum Arithmetic:
    BYTES, BYTES_VNNI, PAIRS

# As `ScanPanels` in shared/search.py. A score's last bits, `tag_mask`, name its panel.
ctypedef struct Panels:
    Py_ssize_t n_panels, n_steps
    const int32_t *centre_in
    int32_t *cells
    int32_t *cell_sums
    float *terms
    int32_t tag_mask
    Arithmetic arithmetic

ctypedef struct Row:
    const int32_t *steps
    float unit, sq_norm

# Lowers scores[row * stride + lane] for `count` listed rows.
ctypedef void (*Scanner)(
    const Panels *panels, Py_ssize_t panel, const Row *rows, const int32_t *listed,
    Py_ssize_t count, float *scores, Py_ssize_t stride,
) noexcept nogil


cdef inline Arithmetic byte_arithmetic() noexcept nogil:
    return BYTES_VNNI if HAS_VNNI else BYTES


cdef inline void put_centre(
    Panels *panels, Py_ssize_t slot, const void *cells, Size size, float factor
) noexcept nogil:
    cdef int32_t *column = panels.cells + slot // LANES * panels.n_steps * LANES + slot % LANES
    cdef float *terms = panels.terms + slot // LANES * 3 * LANES + slot % LANES
    cdef Py_ssize_t j
    cdef int32_t total = 0
    for j in range(panels.n_steps):
        column[j * LANES] = (<const int32_t *>cells)[j]
    for j in range(0 if panels.arithmetic == PAIRS else 4 * panels.n_steps):
        total += (<const int8_t *>cells)[j]
    terms[0], terms[LANES], terms[2 * LANES] = 2 * size.unit, size.sq_norm, factor
    panels.cell_sums[slot] = total


cdef inline void forget(float *scores, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i from 0 <= i < n by F32_LANES:
        i32_store(<int32_t *>scores + i, i32_broadcast(UNSCORED))


cdef inline void scan_tiles(
    Arithmetic arithmetic, const Panels *panels, Py_ssize_t panel, const Row *rows,
    const int32_t *listed, Py_ssize_t count, float *scores, Py_ssize_t stride,
) noexcept nogil:
    """A score is the squared distance between the rounded vectors, times the Hartigan factor."""
    cdef Py_ssize_t first, lane, j, n_steps = panels.n_steps
    cdef const int32_t *cells = panels.cells + panel * n_steps * LANES
    cdef const int32_t *cell_sums = panels.cell_sums + panel * LANES
    cdef const float *terms = panels.terms + panel * 3 * LANES
    cdef int32_t untagged = INT32_MAX & ~panels.tag_mask
    cdef const int32_t *steps[TILE_ROWS]
    cdef int32_t tile[TILE_ROWS]
    cdef i32s sums[TILE_ROWS][2]
    cdef i32s centres[2]
    cdef i32s step, dot
    cdef f32s score
    cdef float *lowest
    cdef Row row
    cdef int r, v, at
    for first from 0 <= first < count by TILE_ROWS:
        for r in range(TILE_ROWS):
            tile[r] = listed[min(first + r, count - 1)]
            steps[r] = rows[tile[r]].steps
        for lane from 0 <= lane < LANES by 2 * F32_LANES:
            for r in range(TILE_ROWS):
                for v in range(2):
                    sums[r][v] = i32_load(cell_sums + lane + v * F32_LANES) * -BYTE_OFFSET
                    if arithmetic == BYTES:
                        sums[r][v] = sums[r][v] & 0xffff
            for j in range(n_steps):
                for v in range(2):
                    centres[v] = i32_load(cells + j * LANES + lane + v * F32_LANES)
                for r in range(TILE_ROWS):
                    step = i32_broadcast_from(steps[r] + j)
                    for v in range(2):
                        if arithmetic == BYTES_VNNI:
                            sums[r][v] = bytes_add_dot_vnni(sums[r][v], step, centres[v])
                        elif arithmetic == BYTES:
                            sums[r][v] = bytes_add_dot(sums[r][v], step, centres[v])
                        else:
                            sums[r][v] = sums[r][v] + pairs_dot(step, centres[v])
            for r in range(TILE_ROWS):
                row = rows[tile[r]]
                for v in range(2):
                    at = lane + v * F32_LANES
                    dot = bytes_total(sums[r][v]) if arithmetic == BYTES else sums[r][v]
                    score = f32_load(terms + 2 * LANES + at) * (
                        (f32_broadcast(row.sq_norm) + f32_load(terms + LANES + at))
                        - f32_from_i32(dot) * f32_broadcast(row.unit) * f32_load(terms + at)
                    )
                    # The sign goes too, so that scores order as their bits do.
                    score = f32_tag(score, ~untagged, i32_broadcast(panel & panels.tag_mask))
                    lowest = scores + tile[r] * stride + at
                    f32_store(lowest, f32_min(f32_load(lowest), score))


cdef inline void scan_bytes(
    const Panels *panels, Py_ssize_t panel, const Row *rows, const int32_t *listed,
    Py_ssize_t count, float *scores, Py_ssize_t stride,
) noexcept nogil:
    scan_tiles(BYTES, panels, panel, rows, listed, count, scores, stride)


cdef inline void scan_bytes_vnni(
    const Panels *panels, Py_ssize_t panel, const Row *rows, const int32_t *listed,
    Py_ssize_t count, float *scores, Py_ssize_t stride,
) noexcept nogil:
    scan_tiles(BYTES_VNNI, panels, panel, rows, listed, count, scores, stride)


cdef inline void scan_pairs(
    const Panels *panels, Py_ssize_t panel, const Row *rows, const int32_t *listed,
    Py_ssize_t count, float *scores, Py_ssize_t stride,
) noexcept nogil:
    scan_tiles(PAIRS, panels, panel, rows, listed, count, scores, stride)


cdef inline void scan_panel(
    const Panels *panels, Py_ssize_t panel, const Row *rows, const int32_t *listed,
    Py_ssize_t count, float *scores, Py_ssize_t stride,
) noexcept nogil:
    # Called through a table, each loop is compiled alone and has all the registers to itself.
    cdef Scanner[3] scanners = [scan_bytes, scan_bytes_vnni, scan_pairs]
    scanners[<int>panels.arithmetic](panels, panel, rows, listed, count, scores, stride)
