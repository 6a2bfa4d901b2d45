# Checked pointers into NumPy arrays: a wrong type or size is an error here, not a wild read later.

cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t

# Every kernel opens an array, so this reaches them all.
cdef extern from "runtime/turnstile.h":
    pass

cdef enum:
    HUGE_PAGE = 1 << 21


cdef inline void *pointer(cnp.ndarray array, int dtype, Py_ssize_t size) except? NULL:
    """Point into a contiguous array of at least `size` items. None gives NULL."""
    if array is None:
        return NULL
    cdef int found = cnp.PyArray_TYPE(array)
    if not (
        (found == dtype or cnp.PyArray_EquivTypenums(found, dtype))
        and cnp.PyArray_ISCARRAY_RO(array)
        and cnp.PyArray_SIZE(array) >= size
    ):
        raise ValueError("A kernel was given an array of the wrong type, layout or size.")
    return cnp.PyArray_DATA(array)


cdef inline double *doubles(cnp.ndarray array, Py_ssize_t size) except? NULL:
    return <double *>pointer(array, cnp.NPY_FLOAT64, size)


cdef inline float *floats(cnp.ndarray array, Py_ssize_t size) except? NULL:
    return <float *>pointer(array, cnp.NPY_FLOAT32, size)


cdef inline int32_t *ints(cnp.ndarray array, Py_ssize_t size) except? NULL:
    return <int32_t *>pointer(array, cnp.NPY_INT32, size)


cdef inline int64_t *longs(cnp.ndarray array, Py_ssize_t size) except? NULL:
    return <int64_t *>pointer(array, cnp.NPY_INT64, size)


cdef inline void *records(cnp.ndarray array, Py_ssize_t item_size, Py_ssize_t size) except NULL:
    if cnp.PyArray_ITEMSIZE(array) != item_size:
        raise ValueError("A kernel was given records of the wrong size.")
    return pointer(array, cnp.NPY_VOID, size)


cdef inline void *scratch(list owner, Py_ssize_t n_bytes) except NULL:
    """Zeroed memory on a cache line, with a line to spare, that lives as long as `owner`."""
    # Much memory fills whole huge pages: a ragged end would take hundreds of faults.
    cdef size_t unit = HUGE_PAGE if n_bytes >= 16 * HUGE_PAGE else 64
    cdef cnp.npy_intp size = n_bytes + 2 * unit
    cdef cnp.ndarray memory = cnp.PyArray_ZEROS(1, &size, cnp.NPY_UINT8, 0)
    owner.append(memory)
    return <void *>((<size_t>cnp.PyArray_DATA(memory) + unit - 1) & ~(unit - 1))
