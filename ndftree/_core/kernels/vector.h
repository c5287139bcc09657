/* Vectors of the width that this file is compiled for, and the elementary functions on them. */
#ifndef NDF_VECTOR_H
#define NDF_VECTOR_H

#include <float.h>
#include <math.h>
#include <string.h>

#include "kernels.h"

#if defined(__SSE2__)
#include <immintrin.h>
#endif

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")
#define JOIN_(a, b) a##_##b
#define JOIN(a, b) JOIN_(a, b)
#define FOR_THIS_ISA(name) JOIN(name, ISA)

typedef float vfloat __attribute__((vector_size(4 * LANES)));
typedef int32_t vint __attribute__((vector_size(4 * LANES)));
typedef uint32_t vuint __attribute__((vector_size(4 * LANES)));
typedef float quad __attribute__((vector_size(16)));
typedef float octet __attribute__((vector_size(32)));
typedef int32_t int_quad __attribute__((vector_size(16)));

INLINE int32_t lesser(int32_t a, int32_t b) { return a < b ? a : b; }

INLINE vfloat load(const float *from)
{
    vfloat v;
    memcpy(&v, from, sizeof v);
    return v;
}

INLINE void store(float *to, vfloat v) { memcpy(to, &v, sizeof v); }

INLINE quad load_quad(const float *from)
{
    quad q;
    memcpy(&q, from, sizeof q);
    return q;
}

INLINE void store_quad(float *to, quad q) { memcpy(to, &q, sizeof q); }

/* Subtracting zero, unlike adding it, changes no value and so compiles to a bare broadcast. */
INLINE vfloat splat(float x) { return x - (vfloat){0}; }

INLINE vfloat keep(vint mask, vfloat v) { return (vfloat)(mask & (vint)v); }

INLINE vfloat choose(vint mask, vfloat yes, vfloat no)
{
    return (vfloat)((mask & (vint)yes) | (~mask & (vint)no));
}

INLINE vfloat magnitude(vfloat v) { return (vfloat)((vint)v & INT32_MAX); }

INLINE vfloat with_sign_of(vfloat size, vfloat sign)
{
    return (vfloat)((vint)size | ((vint)sign & INT32_MIN));
}

/* Both return b where a is NaN. */
#if LANES == 16 && defined(__AVX512F__)
INLINE vfloat minimum(vfloat a, vfloat b) { return _mm512_min_ps(a, b); }
INLINE vfloat maximum(vfloat a, vfloat b) { return _mm512_max_ps(a, b); }
#elif LANES == 8 && defined(__AVX__)
INLINE vfloat minimum(vfloat a, vfloat b) { return _mm256_min_ps(a, b); }
INLINE vfloat maximum(vfloat a, vfloat b) { return _mm256_max_ps(a, b); }
#elif LANES == 4 && defined(__SSE2__)
INLINE vfloat minimum(vfloat a, vfloat b) { return _mm_min_ps(a, b); }
INLINE vfloat maximum(vfloat a, vfloat b) { return _mm_max_ps(a, b); }
#else
INLINE vfloat minimum(vfloat a, vfloat b) { return choose(a < b, a, b); }
INLINE vfloat maximum(vfloat a, vfloat b) { return choose(a > b, a, b); }
#endif

INLINE vfloat clamp(vfloat v, float low, float high)
{
    return minimum(maximum(v, splat(low)), splat(high));
}

/* True in the first `count` lanes. */
INLINE vint first_lanes(int32_t count)
{
    vint index;
    UNROLL for (int lane = 0; lane < LANES; lane++) index[lane] = lane;
    return index < count;
}

/* Within each quad: a0 b0 a1 b1 and a2 b2 a3 b3. */
#if LANES == 16 && defined(__AVX512F__)
INLINE vfloat zip_low(vfloat a, vfloat b) { return _mm512_unpacklo_ps(a, b); }
INLINE vfloat zip_high(vfloat a, vfloat b) { return _mm512_unpackhi_ps(a, b); }
#elif LANES == 8 && defined(__AVX__)
INLINE vfloat zip_low(vfloat a, vfloat b) { return _mm256_unpacklo_ps(a, b); }
INLINE vfloat zip_high(vfloat a, vfloat b) { return _mm256_unpackhi_ps(a, b); }
#else
INLINE vfloat zip_from(int first, vint a, vint b)
{
    vint zipped;
    UNROLL for (int lane = 0; lane < LANES; lane++)
        zipped[lane] = (lane % 2 ? b : a)[lane / 4 * 4 + first + lane % 4 / 2];
    return (vfloat)zipped;
}
INLINE vfloat zip_low(vfloat a, vfloat b) { return zip_from(0, (vint)a, (vint)b); }
INLINE vfloat zip_high(vfloat a, vfloat b) { return zip_from(2, (vint)a, (vint)b); }
#endif

/* Transpose each 4 x 4 block that the same quad of four vectors makes. */
INLINE void transpose_quads(vfloat v[4])
{
    vfloat ac = zip_low(v[0], v[2]), bd = zip_low(v[1], v[3]);
    vfloat ca = zip_high(v[0], v[2]), db = zip_high(v[1], v[3]);
    v[0] = zip_low(ac, bd), v[1] = zip_high(ac, bd), v[2] = zip_low(ca, db), v[3] = zip_high(ca, db);
}

INLINE quad fold_to_quad(vfloat v)
{
#if LANES == 16 && defined(__AVX512F__)
    __m256 half = _mm512_castps512_ps256(v) + _mm512_extractf32x8_ps(v, 1);
    return _mm256_castps256_ps128(half) + _mm256_extractf128_ps(half, 1);
#else
    union { vfloat whole; quad parts[LANES / 4]; } split = {v};
    quad sum = split.parts[0];
    UNROLL for (int part = 1; part < LANES / 4; part++) sum += split.parts[part];
    return sum;
#endif
}

INLINE float sum_lanes(vfloat v)
{
    quad q = fold_to_quad(v);
    return (q[0] + q[2]) + (q[1] + q[3]);
}

/* The lane sums of four vectors, for little more than the price of one. */
INLINE quad sum_lanes_of_four(const vfloat v[4])
{
    vfloat ac = zip_low(v[0], v[2]) + zip_high(v[0], v[2]);
    vfloat bd = zip_low(v[1], v[3]) + zip_high(v[1], v[3]);
    return fold_to_quad(zip_low(ac, bd) + zip_high(ac, bd));
}

INLINE float least_lane(vfloat v)
{
#if LANES == 16 && defined(__AVX512F__)
    return _mm512_reduce_min_ps(v);
#else
    v = minimum(zip_low(v, v), zip_high(v, v));
    v = minimum(zip_low(v, v), zip_high(v, v));
    float least = v[0];
    UNROLL for (int lane = 4; lane < LANES; lane += 4) least = v[lane] < least ? v[lane] : least;
    return least;
#endif
}

INLINE float greatest_lane(vfloat v) { return -least_lane(-v); }

INLINE int any_lane(vint mask)
{
#if LANES == 16 && defined(__AVX512F__)
    return _mm512_test_epi32_mask((__m512i)mask, (__m512i)mask) != 0;
#else
    int32_t any = 0;
    UNROLL for (int lane = 0; lane < LANES; lane++) any |= mask[lane];
    return any != 0;
#endif
}

/* exp(-z). The clamp keeps a sigmoid strictly between 0 and 1. */
INLINE vfloat odds_against(vfloat z)
{
    const float rounder = 12582912.0f; /* 1.5 * 2^23: adding it leaves an integer in the low bits */
    vfloat power = clamp(z, -15.0f, 15.0f) * -1.44269504f;
    vfloat rounded = power + rounder;
    vfloat r = power - (rounded - rounder);
    vfloat two_to_r =
        1.0f + r * (0.69312419f + r * (0.24024099f + r * (0.05590647f + r * 0.00958286f)));
    return (vfloat)((vuint)two_to_r + ((vuint)rounded << 23));
}

/* The logistic function, within 1e-6. */
INLINE vfloat sigmoid(vfloat z) { return 1.0f / (1.0f + odds_against(z)); }

/* The natural logarithm, within 2e-5. It is finite at zero, so x * log(x) is zero there. */
INLINE vfloat logarithm(vfloat x)
{
    const int32_t root_half = 0x3f3504f3;
    vint shifted = (vint)x - root_half;
    vfloat exponent = __builtin_convertvector(shifted >> 23, vfloat);
    vfloat r = (vfloat)((shifted & 0x007fffff) + root_half) - 1.0f;
    vfloat series =
        0.99991886f + r * (-0.49923341f + r * (0.33734549f + r * (-0.27350145f + r * 0.17513225f)));
    return exponent * 0.69314718f + r * series;
}

#endif
