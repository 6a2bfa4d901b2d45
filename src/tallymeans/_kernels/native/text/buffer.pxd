# Memory that grows without the GIL. Its owner must call `release`.

cimport numpy as cnp
from cpython.mem cimport PyMem_RawFree, PyMem_RawRealloc
from libc.string cimport memcpy

ctypedef struct Buffer:
    char *data
    Py_ssize_t capacity


cdef inline int reserve(Buffer *buffer, Py_ssize_t n_bytes) except -1 nogil:
    cdef char *grown
    if n_bytes > buffer.capacity:
        grown = <char *>PyMem_RawRealloc(buffer.data, 2 * n_bytes + 256)
        if grown == NULL:
            raise MemoryError()
        buffer.data, buffer.capacity = grown, 2 * n_bytes + 256
    return 0


cdef inline void release(Buffer *buffer) noexcept nogil:
    PyMem_RawFree(buffer.data)


cdef inline cnp.ndarray copy_of(const Buffer *buffer, cnp.npy_intp n_items, int dtype):
    cdef cnp.ndarray array = cnp.PyArray_EMPTY(1, &n_items, dtype, 0)
    if n_items:
        memcpy(cnp.PyArray_DATA(array), buffer.data, cnp.PyArray_NBYTES(array))
    return array
