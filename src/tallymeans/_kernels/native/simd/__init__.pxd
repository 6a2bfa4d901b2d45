# The primitives of simd.h. Vectors are declared as scalars, so that Cython passes + - * / through.

from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint16_t

cdef extern from "simd/simd.h" nogil:
    const char *INSTRUCTION_SET
    const bint PAIRS_BEAT_FLOATS, HAS_VNNI
    enum:
        BYTE_OFFSET
        F32_LANES
        F64_LANES
        REGISTERS

    ctypedef float f32s
    ctypedef double f64s
    ctypedef int32_t i32s
    ctypedef int64_t i64s

    f32s f32_load(const float *p)
    f64s f64_load(const double *p)
    i32s i32_load(const int32_t *p)
    f32s f32_load_once(const float *p)
    i32s i32_load_once(const void *p)
    f64s f64_load_first(const double *p, int n)
    f64s f64_load_f32(const float *p)
    f64s f64_load_u8(const uint8_t *p)
    f64s f64_load_i32(const int32_t *p)
    i32s i32_load_u8(const uint8_t *p)
    f32s f32_load_u8(const uint8_t *p)
    f32s f32_load_bfloat(const uint16_t *p)
    f32s f32_look_up(const float *table, int n, const int32_t *indices)
    void f32_look_up_four(const float *table, const int32_t *indices, f32s *fields)
    f32s f32_join(f64s low, f64s high)
    void f32_store(float *p, f32s v)
    void f64_store(double *p, f64s v)
    void i32_store(int32_t *p, i32s v)
    void f64_store_first(double *p, f64s v, int n)
    void f64_store_as_f32(float *p, f64s v)
    void i32_store_whole(int32_t *p, f64s v)
    f32s f32_broadcast(float x)
    f32s f32_broadcast_pairs(const void *p)
    i32s i32_broadcast_from(const void *p)
    i32s i32_broadcast_pairs(const void *p)
    f32s f32_from_i32(i32s v)
    f64s f64_broadcast(double x)
    i32s i32_broadcast(int32_t x)
    i32s i32_from(int32_t first)
    void prefetch(const void *p)
    void prefetch_near(const void *p)

    f32s f32_fma(f32s a, f32s b, f32s c)
    f64s f64_fma(f64s a, f64s b, f64s c)
    f32s f32_min(f32s a, f32s b)
    f64s f64_min(f64s a, f64s b)
    f32s f32_max(f32s a, f32s b)
    f64s f64_max(f64s a, f64s b)
    f32s score_min(f32s a, f32s b)
    f32s score_max(f32s a, f32s b)
    f32s f32_sqrt(f32s a)
    f64s f64_sqrt(f64s a)

    i32s pairs_load(const int8_t *p)
    i32s pairs_pack(f32s a, f32s b)
    i32s pairs_dot(i32s a, i32s b)
    i32s pairs_add_dot(i32s sum, i32s a, i32s b)
    i32s bytes_add_dot(i32s sum, i32s row, i32s centre)
    i32s bytes_add_dot_vnni(i32s sum, i32s row, i32s centre)
    i32s bytes_total(i32s sum)

    i32s i32_above(i32s v, int32_t limit)
    f32s f32_where_above(f32s a, f32s b, f32s v)
    i64s f64_less(f64s a, f64s b)
    i64s f64_equal(f64s a, f64s b)
    f64s f64_select(i64s mask, f64s yes, f64s no)
    int f32_at_most(f32s a, f32s b)
    int f64_below(f64s a, f64s b)
    int i32_at_most(i32s a, i32s b)
    int i32_differ(i32s a, i32s b)
    int list_lanes(int32_t *listed, int bits, int32_t first)

    f32s f32_tag(f32s v, int32_t mask, i32s tag)
    f32s f32_abs(f32s v)
    f64s f64_abs(f64s v)
    i32s f32_bits(f32s v, int32_t mask)
    f64s f64_shift_left(f64s v, int bits)
    i64s f64_exponent(f64s v)
    f64s f64_mantissa(f64s v)
    f64s f64_scaled_down(f64s v, i64s exponent)
    f64s f64_from_whole(i64s v)
    int count_bits "__builtin_popcount"(unsigned bits)
    int lowest_bit "__builtin_ctzll"(unsigned long long bits)

    f32s f32_evens_at(int level, f32s a, f32s b)
    f32s f32_odds_at(int level, f32s a, f32s b)
    f64s f64_evens_at(int level, f64s a, f64s b)
    f64s f64_odds_at(int level, f64s a, f64s b)
    i32s i32_add_pairs_at(int level, i32s a, i32s b)
    i32s i32_add_pairs(i32s a, i32s b)
    f32s f32_add_pairs(f32s a, f32s b)
    f32s f32_as_paired(f32s v)
    i32s i32_as_paired(i32s v)
    int32_t i32_sum(i32s v)
    float f32_sum(f32s v)
    float f32_largest(f32s v)
    double f64_sum(f64s v)
    double f64_largest(f64s v)


cdef inline Py_ssize_t round_up(Py_ssize_t n, Py_ssize_t unit) noexcept nogil:
    return (n + unit - 1) // unit * unit


cdef inline f64s f64_load_up_to(const double *p, Py_ssize_t n) noexcept nogil:
    if n >= F64_LANES:
        return f64_load(p)
    return f64_load_first(p, n)


cdef inline void f64_store_up_to(double *p, f64s v, Py_ssize_t n) noexcept nogil:
    if n >= F64_LANES:
        f64_store(p, v)
    else:
        f64_store_first(p, v, n)


cdef inline f32s f32_sums(f32s *vectors) noexcept nogil:
    """Lane i gets the sum of vectors[i], of which there are F32_LANES. They are overwritten."""
    cdef int i, level
    for level in range(lowest_bit(F32_LANES)):
        for i in range(F64_LANES >> level):
            vectors[i] = (
                f32_evens_at(level, vectors[2 * i], vectors[2 * i + 1])
                + f32_odds_at(level, vectors[2 * i], vectors[2 * i + 1])
            )
    return vectors[0]


cdef inline i32s i32_sums(i32s *vectors) noexcept nogil:
    """As `f32_sums`."""
    cdef int i, level
    for level in range(lowest_bit(F32_LANES)):
        for i in range(F64_LANES >> level):
            vectors[i] = i32_add_pairs_at(level, vectors[2 * i], vectors[2 * i + 1])
    return vectors[0]


cdef inline void f32_transpose(f32s *vectors) noexcept nogil:
    """Transpose F32_LANES vectors: each deal rotates one bit between lane and vector number."""
    cdef f32s dealt[F32_LANES]
    cdef int i, level
    for level in range(lowest_bit(F32_LANES)):
        for i in range(F64_LANES):
            dealt[i] = f32_evens_at(level, vectors[2 * i], vectors[2 * i + 1])
            dealt[i + F64_LANES] = f32_odds_at(level, vectors[2 * i], vectors[2 * i + 1])
        for i in range(F32_LANES):
            vectors[i] = dealt[i]


cdef inline void f64_transpose(f64s *vectors) noexcept nogil:
    cdef f64s dealt[F64_LANES]
    cdef int i, level
    for level in range(lowest_bit(F64_LANES)):
        for i in range(F64_LANES // 2):
            dealt[i] = f64_evens_at(level, vectors[2 * i], vectors[2 * i + 1])
            dealt[i + F64_LANES // 2] = f64_odds_at(level, vectors[2 * i], vectors[2 * i + 1])
        for i in range(F64_LANES):
            vectors[i] = dealt[i]
