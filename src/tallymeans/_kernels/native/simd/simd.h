/* Vector primitives, as wide as the instruction set being compiled for.
 * + - * / come from the compiler's vector extensions; the loops are in the Cython sources. */
#pragma once
#include <stdint.h>
#include <string.h>

#if defined(__AVX512F__)
#define INSTRUCTION_SET "avx512"
#define F32_LANES 16
#define X86(name) _mm512_##name
#define F32_EVERY_OTHER(i) i, i+2, i+4, i+6, i+8, i+10, i+12, i+14, \
                           i+16, i+18, i+20, i+22, i+24, i+26, i+28, i+30
#define F64_EVERY_OTHER(i) i, i+2, i+4, i+6, i+8, i+10, i+12, i+14
#elif defined(__AVX2__)
#define INSTRUCTION_SET "avx2"
#define F32_LANES 8
#define X86(name) _mm256_##name
#define F32_EVERY_OTHER(i) i, i+2, i+4, i+6, i+8, i+10, i+12, i+14
#define F64_EVERY_OTHER(i) i, i+2, i+4, i+6
#else
#define INSTRUCTION_SET "baseline"
#define F32_LANES 4
#define X86(name) _mm_##name
#define F32_EVERY_OTHER(i) i, i+2, i+4, i+6
#define F64_EVERY_OTHER(i) i, i+2
#endif
#define F64_LANES (F32_LANES / 2)

#if defined(__x86_64__)
#include <immintrin.h>
#define NATIVE(x86, arm) X86(x86)
#define REGISTERS (F32_LANES == 16 ? 32 : 16)
#elif defined(__aarch64__)
#include <arm_neon.h>
#define NATIVE(x86, arm) arm
#define REGISTERS 32
#else
#error "The kernels need x86-64 or 64-bit Arm. Install with -Csetup-args=-Dnative=false."
#endif

#if defined(__clang__)
#define SHUFFLE(index, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(index, a, b, ...) __builtin_shuffle(a, b, (index){__VA_ARGS__})
#endif

#define PRIMITIVE static inline __attribute__((always_inline))

typedef float f32s __attribute__((vector_size(4 * F32_LANES)));
typedef double f64s __attribute__((vector_size(4 * F32_LANES)));
typedef int32_t i32s __attribute__((vector_size(4 * F32_LANES)));
typedef int64_t i64s __attribute__((vector_size(4 * F32_LANES)));
typedef float half_f32s __attribute__((vector_size(2 * F32_LANES)));
typedef int32_t half_i32s __attribute__((vector_size(2 * F32_LANES)));

/* Memory. No pointer needs to be aligned. */
PRIMITIVE f32s f32_load(const float *p) { f32s v; memcpy(&v, p, sizeof v); return v; }
PRIMITIVE f64s f64_load(const double *p) { f64s v; memcpy(&v, p, sizeof v); return v; }
PRIMITIVE i32s i32_load(const int32_t *p) { i32s v; memcpy(&v, p, sizeof v); return v; }
PRIMITIVE void f32_store(float *p, f32s v) { memcpy(p, &v, sizeof v); }
PRIMITIVE void f64_store(double *p, f64s v) { memcpy(p, &v, sizeof v); }
PRIMITIVE void i32_store(int32_t *p, i32s v) { memcpy(p, &v, sizeof v); }
PRIMITIVE f32s f32_broadcast(float x) { return x - (f32s){0}; }
PRIMITIVE f64s f64_broadcast(double x) { return x - (f64s){0}; }
PRIMITIVE i32s i32_broadcast(int32_t x) { return x - (i32s){0}; }
/* A lane, or a pair of them, from memory into every place. They pass for floats on the way, since
 * AMD's processors spend arithmetic on broadcasting an integer, and none on a float. */
PRIMITIVE i32s i32_broadcast_from(const void *p) {
    float lane;
    memcpy(&lane, p, sizeof lane);
    return (i32s)NATIVE(set1_ps, vdupq_n_f32)(lane);
}
PRIMITIVE i32s i32_broadcast_pairs(const void *p) {
    double pair;
    memcpy(&pair, p, sizeof pair);
    return (i32s)NATIVE(set1_pd, vdupq_n_f64)(pair);
}
PRIMITIVE f32s f32_broadcast_pairs(const void *p) { return (f32s)i32_broadcast_pairs(p); }
PRIMITIVE f32s f32_from_i32(i32s v) { return __builtin_convertvector(v, f32s); }
PRIMITIVE void prefetch(const void *p) { __builtin_prefetch(p, 0, 2); }
PRIMITIVE void prefetch_near(const void *p) { __builtin_prefetch(p, 0, 3); }

/* Pins a vector to a register. Left to itself, GCC loads one again for each use, and regroups or
 * copies running sums until they spill. */
#if defined(__x86_64__)
#define PIN(v) __asm__("" : "+v"(v))
#else
#define PIN(v)
#endif
PRIMITIVE f32s f32_load_once(const float *p) { f32s v = f32_load(p); PIN(v); return v; }
PRIMITIVE i32s i32_load_once(const void *p) { i32s v = i32_load(p); PIN(v); return v; }

PRIMITIVE i32s i32_from(int32_t first) {
    static const int32_t lane[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return i32_load(lane) + first;
}

PRIMITIVE void f64_store_as_f32(float *p, f64s v) {
    half_f32s narrow = __builtin_convertvector(v, half_f32s);
    memcpy(p, &narrow, sizeof narrow);
}

/* The low bits of each lane, for whole numbers below 2^51; anything else gives garbage. */
PRIMITIVE void i32_store_whole(int32_t *p, f64s v) {
    half_i32s narrow = __builtin_convertvector((i64s)(v + 0x1.8p52), half_i32s);
    memcpy(p, &narrow, sizeof narrow);
}

/* Conversions that the compiler does not find by itself. A bfloat is half a float32. */
#if defined(__AVX512F__)
PRIMITIVE f32s f32_join(f64s low, f64s high) {
    return _mm512_insertf32x8(
        _mm512_castps256_ps512(_mm512_cvtpd_ps(low)), _mm512_cvtpd_ps(high), 1);
}
PRIMITIVE i32s i32_load_u8(const uint8_t *p) {
    return (i32s)_mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *)p));
}
PRIMITIVE f32s f32_load_bfloat(const uint16_t *p) {
    return (f32s)((i32s)_mm512_cvtepu16_epi32(_mm256_loadu_si256((const __m256i *)p)) << 16);
}
PRIMITIVE f64s f64_load_i32(const int32_t *p) {
    return _mm512_cvtepi32_pd(_mm256_loadu_si256((const __m256i *)p));
}
#elif defined(__AVX2__)
PRIMITIVE f32s f32_join(f64s low, f64s high) {
    return _mm256_set_m128(_mm256_cvtpd_ps(high), _mm256_cvtpd_ps(low));
}
PRIMITIVE i32s i32_load_u8(const uint8_t *p) {
    return (i32s)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)p));
}
PRIMITIVE f32s f32_load_bfloat(const uint16_t *p) {
    return (f32s)((i32s)_mm256_cvtepu16_epi32(_mm_loadu_si128((const __m128i *)p)) << 16);
}
PRIMITIVE f64s f64_load_i32(const int32_t *p) {
    return _mm256_cvtepi32_pd(_mm_loadu_si128((const __m128i *)p));
}
#else
PRIMITIVE f32s f32_join(f64s low, f64s high) { return (f32s){low[0], low[1], high[0], high[1]}; }
PRIMITIVE i32s i32_load_u8(const uint8_t *p) { return (i32s){p[0], p[1], p[2], p[3]}; }
PRIMITIVE f32s f32_load_bfloat(const uint16_t *p) {
    return (f32s)((i32s){p[0], p[1], p[2], p[3]} << 16);
}
PRIMITIVE f64s f64_load_i32(const int32_t *p) { return (f64s){p[0], p[1]}; }
#endif
PRIMITIVE f32s f32_load_u8(const uint8_t *p) { return f32_from_i32(i32_load_u8(p)); }

/* table[index] for each lane. The table has n entries, and may be read 31 past them. */
PRIMITIVE f32s f32_look_up(const float *table, int n, const int32_t *indices) {
    f32s found = {0};
#if defined(__AVX512F__)
    if (n <= 256) {
        __m512i index = _mm512_loadu_si512(indices);
        for (int first = 0; first < n; first += 32) {
            __m512 part = _mm512_permutex2var_ps(
                f32_load(table + first), index, f32_load(table + first + 16));
            found = _mm512_mask_mov_ps(
                found, _mm512_cmpge_epi32_mask(index, _mm512_set1_epi32(first)), part);
        }
        return found;
    }
#endif
    for (int lane = 0; lane < F32_LANES; lane++) found[lane] = table[indices[lane]];
    return found;
}

/* A lane holds a pair of 16-bit integers. dot multiplies two pairs and adds the products. */
#if defined(__AVX512F__)
PRIMITIVE i32s pairs_load(const int8_t *p) {
    return (i32s)_mm512_cvtepi8_epi16(_mm256_loadu_si256((const __m256i *)p));
}
PRIMITIVE i32s pairs_dot(i32s a, i32s b) { return (i32s)X86(madd_epi16)((__m512i)a, (__m512i)b); }
#elif defined(__AVX2__)
PRIMITIVE i32s pairs_load(const int8_t *p) {
    return (i32s)_mm256_cvtepi8_epi16(_mm_loadu_si128((const __m128i *)p));
}
PRIMITIVE i32s pairs_dot(i32s a, i32s b) { return (i32s)X86(madd_epi16)((__m256i)a, (__m256i)b); }
#elif defined(__x86_64__)
PRIMITIVE i32s pairs_load(const int8_t *p) {
    __m128i bytes = _mm_loadl_epi64((const __m128i *)p);
    return (i32s)_mm_srai_epi16(_mm_unpacklo_epi8(bytes, bytes), 8);
}
PRIMITIVE i32s pairs_dot(i32s a, i32s b) { return (i32s)X86(madd_epi16)((__m128i)a, (__m128i)b); }
#else
PRIMITIVE i32s pairs_load(const int8_t *p) { return (i32s)vmovl_s8(vld1_s8(p)); }
PRIMITIVE i32s pairs_dot(i32s a, i32s b) {
    int16x8_t x = (int16x8_t)a, y = (int16x8_t)b;
    return vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y));
}
#endif

/* add_dot may run only where PAIRS_BEAT_FLOATS. On AVX-512 that takes VNNI, which the first
 * processors lack, so the compiler is not told of it. */
#if defined(__AVX512F__)
#define PAIRS_BEAT_FLOATS __builtin_cpu_supports("avx512vnni")
PRIMITIVE i32s pairs_add_dot(i32s sum, i32s a, i32s b) {
    __asm__("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}
#else
#define PAIRS_BEAT_FLOATS (REGISTERS == 16) /* x86: NEON takes four instructions for this */
PRIMITIVE i32s pairs_add_dot(i32s sum, i32s a, i32s b) {
    sum += pairs_dot(a, b);
    PIN(sum);
    return sum;
}
#endif

/* A lane holds four bytes. add_dot multiplies a row's by a centre's, and adds the products to two
 * 16-bit sums, which may wrap; total adds those, and is right if the true sum fits 16 bits.
 * x86 takes the row's bytes unsigned, so they have BYTE_OFFSET added, and needs the centre's within
 * 63, or two products could saturate. With VNNI the sum is a plain 32-bit one. */
typedef int16_t i16s __attribute__((vector_size(4 * F32_LANES)));
typedef uint16_t u16s __attribute__((vector_size(4 * F32_LANES)));
typedef uint32_t u32s __attribute__((vector_size(4 * F32_LANES)));
#if defined(__AVX2__)
#define BYTE_OFFSET 128
PRIMITIVE i32s bytes_add_dot(i32s sum, i32s row, i32s centre) {
    typedef __typeof__(X86(set1_epi8)(0)) bytes;
    sum = (i32s)((u16s)sum + (u16s)X86(maddubs_epi16)((bytes)row, (bytes)centre));
    PIN(sum);
    return sum;
}
#else
#define BYTE_OFFSET 0
PRIMITIVE u16s even_bytes(i32s v) { return (u16s)((i16s)((u16s)v << 8) >> 8); }
PRIMITIVE u16s odd_bytes(i32s v) { return (u16s)((i16s)v >> 8); }
PRIMITIVE i32s bytes_add_dot(i32s sum, i32s row, i32s centre) {
    return (i32s)(
        (u16s)sum + even_bytes(row) * even_bytes(centre) + odd_bytes(row) * odd_bytes(centre));
}
#endif
PRIMITIVE i32s bytes_total(i32s sum) { return (i32s)((u32s)sum + ((u32s)sum << 16)) >> 16; }

#if defined(__AVX512F__)
#define HAS_VNNI __builtin_cpu_supports("avx512vnni")
PRIMITIVE i32s bytes_add_dot_vnni(i32s sum, i32s row, i32s centre) {
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(row), "v"(centre));
    return sum;
}
#else
#define HAS_VNNI 0
#define bytes_add_dot_vnni bytes_add_dot
#endif

/* Arithmetic. fma is fused where the processor can; min and max promise nothing for NaN. */
#if defined(__aarch64__)
PRIMITIVE f32s f32_fma(f32s a, f32s b, f32s c) { return vfmaq_f32(c, a, b); }
PRIMITIVE f64s f64_fma(f64s a, f64s b, f64s c) { return vfmaq_f64(c, a, b); }
#elif defined(__FMA__)
PRIMITIVE f32s f32_fma(f32s a, f32s b, f32s c) { return X86(fmadd_ps)(a, b, c); }
PRIMITIVE f64s f64_fma(f64s a, f64s b, f64s c) { return X86(fmadd_pd)(a, b, c); }
#else
PRIMITIVE f32s f32_fma(f32s a, f32s b, f32s c) { return a * b + c; }
PRIMITIVE f64s f64_fma(f64s a, f64s b, f64s c) { return a * b + c; }
#endif
PRIMITIVE f32s f32_min(f32s a, f32s b) { return NATIVE(min_ps, vminq_f32)(a, b); }
PRIMITIVE f64s f64_min(f64s a, f64s b) { return NATIVE(min_pd, vminq_f64)(a, b); }
PRIMITIVE f32s f32_max(f32s a, f32s b) { return NATIVE(max_ps, vmaxq_f32)(a, b); }
PRIMITIVE f64s f64_max(f64s a, f64s b) { return NATIVE(max_pd, vmaxq_f64)(a, b); }
PRIMITIVE f32s f32_sqrt(f32s a) { return NATIVE(sqrt_ps, vsqrtq_f32)(a); }
PRIMITIVE f64s f64_sqrt(f64s a) { return NATIVE(sqrt_pd, vsqrtq_f64)(a); }

/* min and max for scores, whose order among negative numbers does not matter. Compared as integers,
 * they leave AVX2's multipliers free. */
#if F32_LANES == 8
PRIMITIVE f32s score_min(f32s a, f32s b) { return (f32s)X86(min_epi32)((__m256i)a, (__m256i)b); }
PRIMITIVE f32s score_max(f32s a, f32s b) { return (f32s)X86(max_epi32)((__m256i)a, (__m256i)b); }
#else
#define score_min f32_min
#define score_max f32_max
#endif

/* Comparisons give masks, lanes of all ones or all zeros; but above gives 1 or 0, and
 * where_above gives v or 0. */
PRIMITIVE i32s i32_above(i32s v, int32_t limit) { return -(v > limit); }
PRIMITIVE f32s f32_where_above(f32s a, f32s b, f32s v) { return (f32s)((a > b) & (i32s)v); }
PRIMITIVE i64s f64_less(f64s a, f64s b) { return (i64s)(a < b); }
PRIMITIVE i64s f64_equal(f64s a, f64s b) { return (i64s)(a == b); }
PRIMITIVE f64s f64_select(i64s mask, f64s yes, f64s no) {
    return (f64s)((mask & (i64s)yes) | (~mask & (i64s)no));
}

/* Bits. A tag is a small integer kept in a float's last bits, so that min carries it along. */
PRIMITIVE f32s f32_tag(f32s v, int32_t mask, i32s tag) { return (f32s)(((i32s)v & ~mask) | tag); }
PRIMITIVE f32s f32_abs(f32s v) { return (f32s)((i32s)v & INT32_MAX); }
PRIMITIVE f64s f64_abs(f64s v) { return (f64s)((i64s)v & INT64_MAX); }
PRIMITIVE i32s f32_bits(f32s v, int32_t mask) { return (i32s)v & mask; }
PRIMITIVE f64s f64_shift_left(f64s v, int bits) { return (f64s)((i64s)v << bits); }

/* A positive number is its mantissa, from 1 to 2, times 2 to its exponent less 1023. scaled_down
 * divides by such a power, and from_whole converts a number from 0 to 2^52. */
typedef uint64_t u64s __attribute__((vector_size(4 * F32_LANES)));
PRIMITIVE i64s f64_exponent(f64s v) { return (i64s)((u64s)v >> 52); }
PRIMITIVE f64s f64_mantissa(f64s v) { return (f64s)(((u64s)v & ~0ULL >> 12) | 1023ULL << 52); }
PRIMITIVE f64s f64_scaled_down(f64s v, i64s exponent) {
    return (f64s)((u64s)v - ((u64s)(exponent - 1023) << 52));
}
PRIMITIVE f64s f64_from_whole(i64s v) { return (f64s)(v | 1075LL << 52) - 0x1p52; }

/* Across lanes. A deal de-interleaves: evens(a, b) is a0 a2 ... b0 b2 ..., and odds the rest. */
PRIMITIVE f32s f32_evens(f32s a, f32s b) { return SHUFFLE(i32s, a, b, F32_EVERY_OTHER(0)); }
PRIMITIVE f32s f32_odds(f32s a, f32s b) { return SHUFFLE(i32s, a, b, F32_EVERY_OTHER(1)); }
PRIMITIVE i32s i32_evens(i32s a, i32s b) { return (i32s)f32_evens((f32s)a, (f32s)b); }
PRIMITIVE i32s i32_odds(i32s a, i32s b) { return (i32s)f32_odds((f32s)a, (f32s)b); }
PRIMITIVE f64s f64_evens(f64s a, f64s b) { return SHUFFLE(i64s, a, b, F64_EVERY_OTHER(0)); }
PRIMITIVE f64s f64_odds(f64s a, f64s b) { return SHUFFLE(i64s, a, b, F64_EVERY_OTHER(1)); }

/* The same for a tree of deals from level 0 up, by cheaper shuffles: the first levels deal lanes
 * within 16 bytes, and the later ones deal 16 bytes at a time. The tree's result is the same. */
#if defined(__AVX2__)
#if defined(__AVX512F__)
#define DEAL_BLOCKS(a, b, odd) _mm512_shuffle_f32x4(a, b, (odd) ? 0xdd : 0x88)
#else
#define DEAL_BLOCKS(a, b, odd) _mm256_permute2f128_ps(a, b, (odd) ? 0x31 : 0x20)
#endif
PRIMITIVE f32s f32_evens_at(int level, f32s a, f32s b) {
    return level < 2 ? (f32s)X86(shuffle_ps)(a, b, 0x88) : (f32s)DEAL_BLOCKS(a, b, 0);
}
PRIMITIVE f32s f32_odds_at(int level, f32s a, f32s b) {
    return level < 2 ? (f32s)X86(shuffle_ps)(a, b, 0xdd) : (f32s)DEAL_BLOCKS(a, b, 1);
}
PRIMITIVE f64s f64_evens_at(int level, f64s a, f64s b) {
    return level < 1 ? (f64s)X86(unpacklo_pd)(a, b) : (f64s)DEAL_BLOCKS((f32s)a, (f32s)b, 0);
}
PRIMITIVE f64s f64_odds_at(int level, f64s a, f64s b) {
    return level < 1 ? (f64s)X86(unpackhi_pd)(a, b) : (f64s)DEAL_BLOCKS((f32s)a, (f32s)b, 1);
}
#else
PRIMITIVE f32s f32_evens_at(int level, f32s a, f32s b) { return f32_evens(a, b); }
PRIMITIVE f32s f32_odds_at(int level, f32s a, f32s b) { return f32_odds(a, b); }
PRIMITIVE f64s f64_evens_at(int level, f64s a, f64s b) { return f64_evens(a, b); }
PRIMITIVE f64s f64_odds_at(int level, f64s a, f64s b) { return f64_odds(a, b); }
#endif

PRIMITIVE i32s i32_add_pairs_at(int level, i32s a, i32s b) {
    return (i32s)f32_evens_at(level, (f32s)a, (f32s)b) + (i32s)f32_odds_at(level, (f32s)a, (f32s)b);
}

/* evens plus odds, by the quickest deal. AVX2 has none across its halves, so there the sums come
 * out of order: as_paired puts another vector's lanes in the same order. */
#if F32_LANES == 8
PRIMITIVE f32s f32_as_paired(f32s v) { return (f32s)_mm256_permute4x64_pd((f64s)v, 0xd8); }
PRIMITIVE i32s i32_add_pairs(i32s a, i32s b) { return i32_add_pairs_at(0, a, b); }
PRIMITIVE f32s f32_add_pairs(f32s a, f32s b) {
    return f32_evens_at(0, a, b) + f32_odds_at(0, a, b);
}
#else
PRIMITIVE f32s f32_as_paired(f32s v) { return v; }
PRIMITIVE i32s i32_add_pairs(i32s a, i32s b) { return i32_evens(a, b) + i32_odds(a, b); }
PRIMITIVE f32s f32_add_pairs(f32s a, f32s b) { return f32_evens(a, b) + f32_odds(a, b); }
#endif
PRIMITIVE i32s i32_as_paired(i32s v) { return (i32s)f32_as_paired((f32s)v); }

/* For a table with four floats to an entry: fields[f] gets table[index][f] for each lane. */
PRIMITIVE void f32_look_up_four(const float *table, const int32_t *indices, f32s *fields) {
    f32s v[4];
    for (int i = 0; i < 4; i++) {
#define ENTRY(block) _mm_loadu_ps(table + 4 * (intptr_t)indices[4 * (block) + i])
#if F32_LANES == 16
        v[i] = _mm512_insertf32x8(
            _mm512_castps256_ps512(_mm256_set_m128(ENTRY(1), ENTRY(0))),
            _mm256_set_m128(ENTRY(3), ENTRY(2)), 1);
#elif F32_LANES == 8
        v[i] = _mm256_set_m128(ENTRY(1), ENTRY(0));
#else
        v[i] = f32_load(table + 4 * (intptr_t)indices[i]);
#endif
#undef ENTRY
    }
    f32s even[2] = {f32_evens_at(0, v[0], v[1]), f32_evens_at(0, v[2], v[3])};
    f32s odd[2] = {f32_odds_at(0, v[0], v[1]), f32_odds_at(0, v[2], v[3])};
    fields[0] = f32_evens_at(1, even[0], even[1]), fields[2] = f32_odds_at(1, even[0], even[1]);
    fields[1] = f32_evens_at(1, odd[0], odd[1]), fields[3] = f32_odds_at(1, odd[0], odd[1]);
}

PRIMITIVE int32_t i32_sum(i32s v) {
    for (int n = F32_LANES; n > 1; n /= 2) v = i32_evens(v, v) + i32_odds(v, v);
    return v[0];
}

PRIMITIVE float f32_sum(f32s v) {
    for (int n = F32_LANES; n > 1; n /= 2) v = f32_evens(v, v) + f32_odds(v, v);
    return v[0];
}

PRIMITIVE double f64_sum(f64s v) {
    for (int n = F64_LANES; n > 1; n /= 2) v = f64_evens(v, v) + f64_odds(v, v);
    return v[0];
}

PRIMITIVE float f32_largest(f32s v) {
    for (int n = F32_LANES; n > 1; n /= 2) v = f32_max(f32_evens(v, v), f32_odds(v, v));
    return v[0];
}

/* The low 16 bits of each lane of a, then of b, as pairs. */
PRIMITIVE i32s pairs_pack(f32s a, f32s b) {
    return (i32s)(((u32s)f32_evens(a, b) & 0xffff) | (u32s)f32_odds(a, b) << 16);
}

PRIMITIVE double f64_largest(f64s v) {
    for (int n = F64_LANES; n > 1; n /= 2) v = f64_max(f64_evens(v, v), f64_odds(v, v));
    return v[0];
}

/* load_first and store_first touch only n < LANES values; the other lanes load as zero.
 * at_most, below and differ give one bit a lane. list_lanes writes first + lane for each set bit,
 * may scribble up to a vector's width, and returns how many it listed. */
#if defined(__AVX512F__)
PRIMITIVE f64s f64_load_first(const double *p, int n) {
    return _mm512_maskz_loadu_pd((1 << n) - 1, p);
}
PRIMITIVE void f64_store_first(double *p, f64s v, int n) {
    _mm512_mask_storeu_pd(p, (1 << n) - 1, v);
}
PRIMITIVE f64s f64_load_f32(const float *p) { return _mm512_cvtps_pd(_mm256_loadu_ps(p)); }
PRIMITIVE f64s f64_load_u8(const uint8_t *p) {
    return _mm512_cvtepi64_pd(_mm512_cvtepu8_epi64(_mm_loadl_epi64((const __m128i *)p)));
}
/* GCC 12 can spill a comparison as 16 bits and reload it as 32, unless the two are kept apart. */
PRIMITIVE int mask_bits(__mmask16 mask) {
    __asm__("" : "+k"(mask));
    return mask;
}
PRIMITIVE int f32_at_most(f32s a, f32s b) {
    return mask_bits(_mm512_cmp_ps_mask(a, b, _CMP_LE_OQ));
}
PRIMITIVE int f64_below(f64s a, f64s b) {
    __mmask8 mask = _mm512_cmp_pd_mask(a, b, _CMP_LT_OQ);
    __asm__("" : "+k"(mask));
    return mask;
}
PRIMITIVE int i32_at_most(i32s a, i32s b) {
    return mask_bits(_mm512_cmple_epi32_mask((__m512i)a, (__m512i)b));
}
PRIMITIVE int i32_differ(i32s a, i32s b) {
    return mask_bits(_mm512_cmpneq_epi32_mask((__m512i)a, (__m512i)b));
}
PRIMITIVE int list_lanes(int32_t *list, int bits, int32_t first) {
    i32_store(list, (i32s)_mm512_maskz_compress_epi32(bits, (__m512i)i32_from(first)));
    return __builtin_popcount(bits);
}
#else
#if defined(__AVX2__)
PRIMITIVE __m256i first_lanes(int n) { return (__m256i)((i64s){0, 1, 2, 3} < (int64_t)n); }
PRIMITIVE f64s f64_load_first(const double *p, int n) {
    return _mm256_maskload_pd(p, first_lanes(n));
}
PRIMITIVE f64s f64_load_f32(const float *p) { return _mm256_cvtps_pd(_mm_loadu_ps(p)); }
PRIMITIVE f64s f64_load_u8(const uint8_t *p) {
    int32_t bytes;
    memcpy(&bytes, p, sizeof bytes);
    return _mm256_cvtepi32_pd(_mm_cvtepu8_epi32(_mm_cvtsi32_si128(bytes)));
}
#else
PRIMITIVE f64s f64_load_first(const double *p, int n) { return (f64s){n ? p[0] : 0, 0}; }
PRIMITIVE f64s f64_load_f32(const float *p) { return (f64s){p[0], p[1]}; }
PRIMITIVE f64s f64_load_u8(const uint8_t *p) { return (f64s){p[0], p[1]}; }
#endif
PRIMITIVE void f64_store_first(double *p, f64s v, int n) {
    for (int lane = 0; lane < F64_LANES - 1; lane++) if (lane < n) p[lane] = v[lane];
}
#if defined(__aarch64__)
PRIMITIVE int lane_bits(i32s mask) { return vaddvq_s32(mask & (i32s){1, 2, 4, 8}); }
PRIMITIVE int f64_below(f64s a, f64s b) { return vaddvq_s64((i64s)(a < b) & (i64s){1, 2}); }
#else
PRIMITIVE int lane_bits(i32s mask) { return X86(movemask_ps)((f32s)mask); }
PRIMITIVE int f64_below(f64s a, f64s b) { return X86(movemask_pd)((f64s)(a < b)); }
#endif
PRIMITIVE int f32_at_most(f32s a, f32s b) { return lane_bits(a <= b); }
PRIMITIVE int i32_at_most(i32s a, i32s b) { return lane_bits(a <= b); }
PRIMITIVE int i32_differ(i32s a, i32s b) { return lane_bits(a != b); }

/* Byte i of SET_IN(m) is the lane of m's i-th set bit. */
#define PLACED(m, lane) \
    ((uint64_t)((m) >> lane & 1) * lane << 8 * __builtin_popcount((m) & ((1 << lane) - 1)))
#define SET_IN(m) (PLACED(m, 1) | PLACED(m, 2) | PLACED(m, 3) | PLACED(m, 4) | PLACED(m, 5) \
    | PLACED(m, 6) | PLACED(m, 7))
#define SET_IN_4(m) SET_IN(m), SET_IN(m + 1), SET_IN(m + 2), SET_IN(m + 3)
#define SET_IN_16(m) SET_IN_4(m), SET_IN_4(m + 4), SET_IN_4(m + 8), SET_IN_4(m + 12)
#define SET_IN_64(m) SET_IN_16(m), SET_IN_16(m + 16), SET_IN_16(m + 32), SET_IN_16(m + 48)
PRIMITIVE int list_lanes(int32_t *list, int bits, int32_t first) {
#if F32_LANES == 8
    static const uint64_t set_in[] = {SET_IN_64(0), SET_IN_64(64), SET_IN_64(128), SET_IN_64(192)};
    i32_store(list, i32_load_u8((const uint8_t *)(set_in + bits)) + first);
    return __builtin_popcount(bits);
#else
    static const i32s set_in[] = {
        {0}, {0}, {1}, {0, 1}, {2}, {0, 2}, {1, 2}, {0, 1, 2},
        {3}, {0, 3}, {1, 3}, {0, 1, 3}, {2, 3}, {0, 2, 3}, {1, 2, 3}, {0, 1, 2, 3}};
    static const uint8_t how_many[] = {0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4};
    i32_store(list, set_in[bits] + first);
    return how_many[bits];
#endif
}
#endif
