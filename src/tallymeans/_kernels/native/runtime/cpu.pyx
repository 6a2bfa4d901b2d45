"""Processor detection. Built without vector flags, so that any processor can import it."""

from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport int64_t

cdef extern from "runtime/turnstile.h":
    const char *TURNSTILE_CAPSULE
    int64_t own_turnstile

cdef extern from *:
    """
    #if defined(__x86_64__)
    /* The builtin also checks that the operating system saves the wide registers. */
    #define HAS(feature) __builtin_cpu_supports(feature)
    #else
    #define HAS(feature) 0
    #endif
    #define HAS_AVX2 (HAS("avx2") && HAS("fma") && HAS("popcnt"))
    #define HAS_AVX512 (HAS("avx512f") && HAS("avx512bw") && HAS("avx512dq") && HAS("avx512vl"))
    """
    bint HAS_AVX2
    bint HAS_AVX512

# Every backend loads this module, so it keeps the word that they share.
turnstile = PyCapsule_New(&own_turnstile, TURNSTILE_CAPSULE, NULL)


def instruction_sets():
    """Name the instruction sets that this machine can run, slowest first."""
    names = ["baseline"]
    if HAS_AVX2:
        names.append("avx2")
        if HAS_AVX512:
            names.append("avx512")
    return names
