# The filter's rows and centres as 16-bit integers: half the bytes, and twice as fast to multiply.
#
# A vector is unit * (q + e), where q is whole and e is what rounding lost. The unit makes every q +
# e at most I16_LENGTH long, so a product of two q is exact in 32 bits. Then
#     x'.c' = unit_x * unit_c * (q_x.q_c + q_x.e_c + e_x.(q_c + e_c)),
# and by Cauchy-Schwarz the last two terms are within
#     slack = LONGEST_I16 * (|e_x| + |e_c|).
# The longest e of any row and of any centre serve for all. For 384 columns |e| is about 5.7, so the
# slack is 2.5e-4 of the largest product.

from libc.math cimport sqrt
from libc.stdint cimport int32_t
from simd cimport *

cdef enum:
    I16_LENGTH = 46000  # its square fits 31 bits, with room for the rounding and the slack
    LONGEST_I16 = 46100  # the length after rounding, for up to 2 ** 14 columns

ctypedef struct Size:
    float norm  # |v|^2
    float unit


cdef inline float quantize(
    const float *values, f32s sq_norms, Py_ssize_t n_columns, int32_t *quantized, float *most_lost
) noexcept nogil:
    """Round values, padded with zeros, whose squares have been summed by lane. Returns the unit.

    `most_lost` is raised to the squared length of the rounding, |e|^2.
    """
    cdef float norm = f32_sum(sq_norms)
    # No lane may have over half the square, so that no integer passes 2 ** 15.
    cdef float length = sqrt(max(max(norm, 2 * f32_largest(sq_norms)), <float>(2.0 ** -80)))
    cdef f32s ratio = f32_broadcast(I16_LENGTH / length if norm < 2.0 ** 120 else 0)
    cdef f32s value, lost = f32_broadcast(0)
    # Adding this rounds to a whole number, which is left in the last bits.
    cdef f32s rounder = f32_broadcast(1.5 * 2.0 ** 23)
    cdef f32s rounded[2]
    cdef Py_ssize_t j
    cdef int half
    for j from 0 <= j < n_columns by 2 * F32_LANES:
        for half in range(2):
            value = f32_load(values + j + half * F32_LANES) * ratio
            rounded[half] = value + rounder
            value = value - (rounded[half] - rounder)
            lost = f32_fma(value, value, lost)
        i32_store(quantized + j // 2, pairs_pack(rounded[0], rounded[1]))
    cdef float total = f32_sum(lost)
    if total > most_lost[0]:
        most_lost[0] = total
    return length / I16_LENGTH


cdef inline int32_t product_slack(float row_lost, float centre_lost) noexcept nogil:
    # The last term, 2 ** -18 of the largest product, covers the float32 roundings on the way.
    return <int32_t>(LONGEST_I16 * 1.001 * (sqrt(row_lost) + sqrt(centre_lost))) + 8192
