# Runs of any supported dtype become float64 here, so that no arithmetic is compiled per dtype.

cimport numpy as cnp
from libc.stdint cimport (
    int8_t,
    int16_t,
    int32_t,
    int64_t,
    uint8_t,
    uint16_t,
    uint32_t,
    uint64_t,
)
from libc.string cimport memcpy
from simd cimport *

ctypedef struct half:
    uint16_t bits

ctypedef fused number:
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    uint64_t
    half
    float
    double

# The dtypes with loops of their own, for rows read in place. Any row can come as float64.
ctypedef fused packed:
    uint8_t
    float
    double

# Reads n values `stride` bytes apart; with `picks`, those at the listed positions.
ctypedef void (*Converter)(
    const char *source, Py_ssize_t stride, const int32_t *picks, Py_ssize_t n, double *out
) noexcept nogil


cdef inline double widen(const number *value) noexcept nogil:
    cdef uint32_t bits
    cdef float single
    if number is half:
        # Moved into a float32's fields, a float16 is off by a power of two, subnormals too.
        bits = <uint32_t>(value.bits & 0x7fff) << 13 | <uint32_t>(value.bits & 0x8000) << 16
        bits |= 0x7f800000 if (value.bits & 0x7c00) == 0x7c00 else 0
        memcpy(&single, &bits, 4)
        return <double>single * 2.0 ** 112
    else:
        return <double>value[0]


cdef inline f64s widen_vector(const packed *values) noexcept nogil:
    if packed is uint8_t:
        return f64_load_u8(values)
    elif packed is float:
        return f64_load_f32(values)
    else:
        return f64_load(values)


cdef inline void convert(
    const number *source, Py_ssize_t stride, const int32_t *picks, Py_ssize_t n, double *out
) noexcept nogil:
    cdef Py_ssize_t i
    if picks != NULL:
        for i in range(n):
            out[i] = widen(<const number *>(<const char *>source + picks[i] * stride))
        return
    if stride != sizeof(number):
        for i in range(n):
            out[i] = widen(<const number *>(<const char *>source + i * stride))
        return
    if number is uint8_t or number is float or number is double:
        if n >= F64_LANES:
            for i in range(n // F64_LANES):
                f64_store(out + i * F64_LANES, widen_vector(source + i * F64_LANES))
            # The last vector overlaps the one before, which is cheaper than a scalar tail.
            f64_store(out + n - F64_LANES, widen_vector(source + n - F64_LANES))
            return
    for i in range(n):
        out[i] = widen(source + i)


cdef inline Converter converter(cnp.ndarray array) except NULL:
    cdef Py_ssize_t size = cnp.PyArray_ITEMSIZE(array)
    if cnp.PyArray_ISBEHAVED_RO(array):
        if cnp.PyArray_ISSIGNED(array):
            return (
                <Converter>convert[int8_t] if size == 1
                else <Converter>convert[int16_t] if size == 2
                else <Converter>convert[int32_t] if size == 4
                else <Converter>convert[int64_t]
            )
        if cnp.PyArray_ISUNSIGNED(array) or cnp.PyArray_ISBOOL(array):
            return (
                <Converter>convert[uint8_t] if size == 1
                else <Converter>convert[uint16_t] if size == 2
                else <Converter>convert[uint32_t] if size == 4
                else <Converter>convert[uint64_t]
            )
        if cnp.PyArray_ISFLOAT(array) and size <= 8:
            return (
                <Converter>convert[half] if size == 2
                else <Converter>convert[float] if size == 4
                else <Converter>convert[double]
            )
    raise TypeError("A kernel was given a dtype that it cannot read.")


cdef inline bint is_float64(Converter given) noexcept nogil:
    return given == <Converter>convert[double]
