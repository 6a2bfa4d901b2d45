"""Numbering the Python objects in a column."""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject
from libc.stdint cimport int32_t
from libc.string cimport memset
from read.arrays cimport ints

import numpy as np

cnp.import_array()

cdef enum:
    RECENT = 1024


def number_objects(cnp.ndarray values):
    """Reads values (n,) of objects. Returns a list, and (n,) int32."""
    if cnp.PyArray_TYPE(values) != cnp.NPY_OBJECT or cnp.PyArray_NDIM(values) != 1:
        raise ValueError("A kernel was given an array of the wrong type, layout or size.")
    cdef Py_ssize_t row, place, n_rows = len(values)
    cdef dict numbers = {}
    result = np.empty(n_rows, np.int32)
    cdef int32_t *codes = ints(result, n_rows)
    # Readers of files share one object among equal cells, so most are known by address.
    cdef PyObject *recent[RECENT]
    cdef int32_t recent_codes[RECENT]
    cdef PyObject *cell
    memset(recent, 0, sizeof(recent))
    for row in range(n_rows):
        cell = (<PyObject **>cnp.PyArray_GETPTR1(values, row))[0]
        place = (<size_t>cell * 0x9e3779b97f4a7c15ULL >> 32) % RECENT
        if recent[place] != cell:
            PyErr_CheckSignals()
            code = numbers.get(<object>cell)
            if code is None:
                code = numbers.setdefault(<object>cell, len(numbers))
            recent[place], recent_codes[place] = cell, code
        codes[row] = recent_codes[place]
    return list(numbers), result
