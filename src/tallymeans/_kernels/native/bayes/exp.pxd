# The exponential, a vector at a time.

from simd cimport *

cdef extern from * nogil:
    """
    static const double INVERSE_FACTORIALS[14] = {
        1, 1, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040, 1. / 40320, 1. / 362880,
        1. / 3628800, 1. / 39916800, 1. / 479001600, 1. / 6227020800,
    };
    """
    const double INVERSE_FACTORIALS[14]


cdef inline f64s exp_of_negative(f64s x) noexcept nogil:
    """exp(x) = 2 ** n * exp(r) with |r| <= log(2) / 2; zero below the normal numbers."""
    # Adding this leaves round(x / log 2) + 1023, the exponent field of 2 ** n, in the last bits.
    cdef f64s rounder = f64_broadcast(1.5 * 2.0 ** 52 + 1023)
    cdef f64s clamped = f64_max(x, f64_broadcast(-708))
    cdef f64s rounded = f64_fma(clamped, f64_broadcast(1.4426950408889634), rounder)
    cdef f64s n = rounded - rounder
    # log(2) comes in two parts, the first short enough for its product to be exact.
    cdef f64s r = (
        clamped - n * f64_broadcast(0.693145751953125) - n * f64_broadcast(1.4286068203094173e-06)
    )
    cdef f64s series = f64_broadcast(INVERSE_FACTORIALS[13])
    cdef int power
    for power in range(12, -1, -1):
        series = f64_fma(series, r, f64_broadcast(INVERSE_FACTORIALS[power]))
    return f64_select(f64_less(x, clamped), f64_broadcast(0), series * f64_shift_left(rounded, 52))
