# Centres as CSR rows meet them: see shared/sparse.py's SparseCentres.

cimport numpy as cnp
from libc.stdint cimport uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy
from read.arrays cimport doubles, pointer
from simd cimport *

ctypedef struct Centres:
    double *table  # [column][centre]
    uint16_t *bf16  # the same, `bf16_step` apart
    uint64_t *support  # [centre][word]
    double *norm_high  # [centre]
    double *norm_low
    Py_ssize_t n_centres, n_columns, n_words, bf16_step


cdef inline int open_centres(Centres *centres, object source, Py_ssize_t n_columns) except -1:
    cdef Py_ssize_t k = source.table.shape[1]
    centres.n_centres, centres.n_columns, centres.n_words = k, n_columns, (n_columns + 63) // 64
    centres.table = doubles(source.table, n_columns * k)
    centres.bf16_step = source.bf16.shape[1]
    centres.bf16 = <uint16_t *>pointer(
        source.bf16, cnp.NPY_UINT16, (n_columns + 16) * max(k, centres.bf16_step)
    )
    centres.support = <uint64_t *>pointer(source.support, cnp.NPY_UINT64, k * centres.n_words)
    centres.norm_high = doubles(source.norms, 2 * k)
    centres.norm_low = centres.norm_high + k
    return 0


cdef inline uint16_t to_bfloat(double value) noexcept nogil:
    cdef float single = <float>value
    cdef uint32_t bits
    memcpy(&bits, &single, 4)
    return (bits + 0x8000) >> 16


cdef inline void add_exactly(f64s *high, f64s *low, f64s value) noexcept nogil:
    """Add to `high`, and what that rounds away to `low` (Knuth's two-sum)."""
    cdef f64s total = high[0] + value
    cdef f64s arrived = total - high[0]
    low[0] = low[0] + ((high[0] - (total - arrived)) + (value - arrived))
    high[0] = total
