# A mean as a centre of the cosine.

from libc.math cimport sqrt


cdef inline void make_unit(double *centre, const double *before, Py_ssize_t d) noexcept nogil:
    """A mean of zero has no direction, and leaves the centre where it was before."""
    cdef Py_ssize_t j
    cdef double norm = 0
    for j in range(d):
        norm += centre[j] * centre[j]
    norm = sqrt(norm)
    for j in range(d):
        centre[j] = centre[j] / norm if norm > 0 else before[j]
