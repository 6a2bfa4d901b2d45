# From 16 bits down to 8, for the scan.
#
# A vector is cut to the length SHORT_LENGTH, whose square fits 15 bits. By Cauchy-Schwarz a product
# of two then fits 16, whatever its terms do on the way: so they can be added in lanes that wrap,
# twice as many as would hold them safely. Rounding moves a product by about 0.41 / SHORT_LENGTH of
# the two lengths' product, at any width.

from kmeans.search.quantized cimport LONG_LENGTH, Quantized, Size
from libc.stdint cimport INT16_MAX, int8_t, int16_t, int32_t

cdef enum:
    SHORT_LENGTH = 176
    MOST_ROW_CELL = 127
    MOST_CENTRE_CELL = 63  # see `bytes_add_dot` in simd.h
    ONE = 65536  # a ratio is a whole number of parts of this


cdef inline Size shorten(
    Quantized vectors, Py_ssize_t place, int most_cell, int offset, int8_t *out
) noexcept nogil:
    """Write the cells, none above `most_cell` in size, plus `offset`."""
    cdef const int16_t *cells = vectors.cells + place * vectors.width
    cdef Py_ssize_t j, width = vectors.width
    cdef int16_t cell, low = -1, high = 1
    for j in range(width):
        low, high = min(low, cells[j]), max(high, cells[j])
    cdef int16_t ratio = min(
        <int>(SHORT_LENGTH * ONE // LONG_LENGTH), most_cell * ONE // max(<int>high, -low)
    )
    cdef int32_t sq_norm
    while True:
        sq_norm = 0
        for j in range(width):
            cell = <int16_t>(<int16_t>(cells[j] * <int16_t>(2 * ratio) >> 16) + 1) >> 1
            out[j] = <int8_t>(cell + offset)
            sq_norm += cell * cell
        if sq_norm <= INT16_MAX:
            break
        # Rounding has lengthened it.
        ratio -= ratio // 8 + 1
    cdef double unit = <double>vectors.sizes[place].unit * ONE / ratio
    return Size(<float>unit, <float>(unit * unit * sq_norm))
