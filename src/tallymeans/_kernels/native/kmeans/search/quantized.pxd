# Vectors scaled to one length and rounded to 16 bits, as `shared/search.py` describes them.

cimport numpy as cnp
from libc.math cimport sqrt
from libc.stdint cimport int16_t, int32_t
from read.arrays cimport floats, pointer
from simd cimport *

cdef enum:
    SHORTLIST = 8
    LONG_LENGTH = 32000

ctypedef struct Size:
    float unit, sq_norm

ctypedef struct Quantized:
    int16_t *cells
    Size *sizes
    Py_ssize_t n, width


cdef inline Quantized open_quantized(object record) except *:
    cdef Py_ssize_t n, width
    n, width = record.cells.shape
    if width % 32:
        raise ValueError("A kernel was given quantized rows that are not padded.")
    return Quantized(
        <int16_t *>pointer(record.cells, cnp.NPY_INT16, n * width),
        <Size *>floats(record.sizes, 2 * n), n, width,
    )


cdef inline double sq_norm_of(const double *values, Py_ssize_t width) noexcept nogil:
    cdef f64s low, high, lows = f64_broadcast(0), highs = f64_broadcast(0)
    cdef Py_ssize_t j
    for j from 0 <= j < width by F32_LANES:
        low, high = f64_load(values + j), f64_load(values + j + F64_LANES)
        lows, highs = f64_fma(low, low, lows), f64_fma(high, high, highs)
    return f64_sum(lows + highs)


cdef inline bint quantize(const double *values, Quantized out, Py_ssize_t place) noexcept nogil:
    """Round `width` values. Returns whether their squares suit float32."""
    # Rounded, so that the order in which the squares were added leaves no trace.
    cdef double length = <float>sqrt(sq_norm_of(values, out.width))
    if not length < 2.0 ** 48:
        return False
    cdef f64s ratio = f64_broadcast(LONG_LENGTH / length if length > 2.0 ** -100 else 0)
    # Adding this rounds to a whole number, which is left in the last bits.
    cdef f32s rounder = f32_broadcast(1.5 * 2.0 ** 23)
    cdef f32s rounded[2]
    cdef i32s pairs, sq_norm = i32_broadcast(0)
    cdef const double *some
    cdef Py_ssize_t j
    cdef int half
    for j from 0 <= j < out.width by 2 * F32_LANES:
        for half in range(2):
            some = values + j + half * F32_LANES
            rounded[half] = rounder + f32_join(
                f64_load(some) * ratio, f64_load(some + F64_LANES) * ratio
            )
        pairs = pairs_pack(rounded[0], rounded[1])
        i32_store(<int32_t *>(out.cells + place * out.width + j), pairs)
        sq_norm = sq_norm + pairs_dot(pairs, pairs)
    cdef double unit = <float>(length / LONG_LENGTH)
    out.sizes[place] = Size(<float>unit, <float>(unit * unit * i32_sum(sq_norm)))
    return True


cdef inline void prefetch_cells(Quantized vectors, Py_ssize_t place) noexcept nogil:
    cdef Py_ssize_t j
    prefetch(vectors.sizes + place)
    for j from 0 <= j < min(vectors.width, <Py_ssize_t>2048) by 32:
        prefetch(vectors.cells + place * vectors.width + j)
