"""Processor detection. Built without vector flags, so that any processor can import it."""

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


def instruction_sets():
    """Name the instruction sets that this machine can run, slowest first."""
    names = ["baseline"]
    if HAS_AVX2:
        names.append("avx2")
        if HAS_AVX512:
            names.append("avx512")
    return names
