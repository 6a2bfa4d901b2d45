# The n smallest values seen so far, ties to the lowest index: a heap with the worst on top.

from libc.math cimport INFINITY
from libc.stdint cimport INT32_MAX, int32_t

ctypedef struct Heap:
    int32_t *indices
    double *values
    Py_ssize_t n


cdef inline void clear_heap(Heap heap) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(heap.n):
        heap.indices[i], heap.values[i] = INT32_MAX, INFINITY


cdef inline void offer(Heap heap, int32_t index, double value) noexcept nogil:
    if is_worse(heap.values[0], heap.indices[0], value, index):
        replace_top(heap, heap.n, index, value)


cdef inline void sort_heap(Heap heap) noexcept nogil:
    """Take it apart from the back, which leaves the best first."""
    cdef Py_ssize_t end
    cdef int32_t index
    cdef double value
    for end in range(heap.n - 1, 0, -1):
        index, value = heap.indices[end], heap.values[end]
        heap.indices[end], heap.values[end] = heap.indices[0], heap.values[0]
        replace_top(heap, end, index, value)


cdef inline bint is_worse(double value, int32_t index, double other, int32_t at) noexcept nogil:
    return (value > other) | ((value == other) & (index > at))


cdef inline void replace_top(Heap heap, Py_ssize_t n, int32_t index, double value) noexcept nogil:
    cdef int32_t *indices = heap.indices
    cdef double *values = heap.values
    cdef Py_ssize_t hole = 0, child = 1
    while child < n:
        if child + 1 < n:
            child += is_worse(values[child + 1], indices[child + 1], values[child], indices[child])
        if not is_worse(values[child], indices[child], value, index):
            break
        indices[hole], values[hole] = indices[child], values[child]
        hole, child = child, 2 * child + 1
    indices[hole], values[hole] = index, value
