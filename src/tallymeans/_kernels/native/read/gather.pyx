"""Copying chosen rows out of separate columns, or out of CSR."""

cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy
from read.arrays cimport doubles, longs, pointer
from read.dense cimport Column, Dense, column_at, open_dense

cnp.import_array()

cdef enum:
    RUN = 64  # rows copied a column at a time


def take_rows(source, positions, out):
    """Reads source (n, d) and positions (m,) int64. Writes out (m, d)."""
    cdef list owner = []
    cdef Dense block
    open_dense(&block, source, owner)
    cdef Py_ssize_t first = 0, count, i, j, n = len(positions), d = block.n_columns
    if n and not 0 <= positions.min() <= positions.max() < block.n_rows:
        raise IndexError("The block has no such row.")
    cdef const int64_t *rows = longs(positions, n)
    cdef double *taken = doubles(out, n * d)
    cdef int32_t picks[RUN]
    cdef double values[RUN]
    cdef Column column
    with nogil:
        while first < n:
            count = 0
            # Picks are counted from the run's first row, in 32 bits.
            while count < min(n - first, <Py_ssize_t>RUN):
                picks[count] = <int32_t>(rows[first + count] - rows[first])
                if picks[count] != rows[first + count] - rows[first]:
                    break
                count += 1
            for j in range(d):
                column = column_at(&block, rows[first], j)
                column.convert(column.data, column.stride, picks, count, values)
                for i in range(count):
                    taken[(first + i) * d + j] = values[i]
            first += count


def take_runs(cnp.ndarray cells, firsts, starts, cnp.ndarray out):
    """Reads cells of any dtype, firsts (m,) and starts (m + 1,) int64. Writes out (starts[m],)."""
    cdef Py_ssize_t run, n = len(firsts), size = cnp.PyArray_ITEMSIZE(cells)
    cdef Py_ssize_t i, stride = cells.strides[0]
    cdef const int64_t *first = longs(firsts, n)
    cdef const int64_t *start = longs(starts, n + 1)
    cdef const char *source = <const char *>cnp.PyArray_DATA(cells)
    cdef char *target = <char *>pointer(out, cnp.PyArray_TYPE(cells), start[n])
    with nogil:
        for run in range(n):
            if stride == size:
                memcpy(
                    target + start[run] * size, source + first[run] * size,
                    (start[run + 1] - start[run]) * size,
                )
                continue
            for i in range(start[run + 1] - start[run]):
                memcpy(target + (start[run] + i) * size, source + (first[run] + i) * stride, size)
