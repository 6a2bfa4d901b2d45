"""Respelling a text a character at a time."""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.unicode cimport (
    PyUnicode_DATA,
    PyUnicode_FromKindAndData,
    PyUnicode_KIND,
    PyUnicode_READ,
)
from libc.stdint cimport uint8_t, uint32_t
from read.arrays cimport pointer
from text.buffer cimport Buffer, release, reserve

cnp.import_array()

cdef enum:
    N_CACHED = 0x10000


def respell(str text not None, spellings, cache, joins):
    """Reads spellings, from code point to string, and joins (0x110000, 2) uint8.
    Updates cache (0x10000,) uint32, which has the spellings that are one character, or else 0.
    """
    cdef uint32_t *single = <uint32_t *>pointer(cache, cnp.NPY_UINT32, N_CACHED)
    cdef const uint8_t *join = <const uint8_t *>pointer(joins, cnp.NPY_UINT8, 2 * 0x110000)
    cdef void *characters = PyUnicode_DATA(text)
    cdef Py_ssize_t i, n_out = 0, length = len(text)
    cdef int width = PyUnicode_KIND(text)
    cdef Buffer buffer = Buffer(NULL, 0)
    cdef uint32_t *out
    cdef uint32_t code
    cdef Py_UCS4 character
    cdef bint is_composed = True
    cdef str spelling
    try:
        reserve(&buffer, 4 * length + 4)
        out = <uint32_t *>buffer.data
        for i in range(length):
            if i % 2**20 == 0:
                PyErr_CheckSignals()
            code = PyUnicode_READ(width, characters, i)
            if code < N_CACHED and single[code]:
                out[n_out], n_out = single[code], n_out + 1
                continue
            spelling = spellings[code]
            if code < N_CACHED and len(spelling) == 1:
                single[code] = <Py_UCS4>spelling[0]
            reserve(&buffer, 4 * (n_out + len(spelling) + length - i))
            out = <uint32_t *>buffer.data
            for character in spelling:
                out[n_out], n_out = character, n_out + 1
        for i in range(1, n_out):
            is_composed &= join[2 * out[i - 1]] <= join[2 * out[i] + 1]
        return PyUnicode_FromKindAndData(4, out, n_out), is_composed
    finally:
        release(&buffer)
