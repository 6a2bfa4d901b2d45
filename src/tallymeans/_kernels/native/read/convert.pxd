# Runs of any supported dtype become float64 here, so that no arithmetic is compiled per dtype.

cimport numpy as cnp
from libc.stdint cimport int32_t, uint8_t
from simd cimport *

# The dtypes with loops of their own, for rows read in place. Any row can come as float64.
ctypedef fused direct:
    uint8_t
    float
    double

# Reads n values `stride` bytes apart; with `picks`, those at the listed positions.
ctypedef public void (*Converter)(
    const char *source, Py_ssize_t stride, const int32_t *picks, Py_ssize_t n, double *out
) noexcept nogil

# In conversion.pyx. NULL for a dtype that cannot be read.
cdef extern Converter converter_for(char kind, Py_ssize_t item_size) noexcept nogil


cdef inline f64s widen_vector(const direct *values) noexcept nogil:
    if direct is uint8_t:
        return f64_load_u8(values)
    elif direct is float:
        return f64_load_f32(values)
    else:
        return f64_load(values)


cdef inline Converter converter(cnp.ndarray array) except NULL:
    cdef Converter found = converter_for(array.descr.kind, cnp.PyArray_ITEMSIZE(array))
    if found == NULL or not cnp.PyArray_ISBEHAVED_RO(array):
        raise TypeError("A kernel was given a dtype that it cannot read.")
    return found
