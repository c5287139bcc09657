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

INLINE int32_t lesser(int32_t a, int32_t b) { return a < b ? a : b; }

INLINE vfloat load(const float *from)
{
    vfloat v;
    memcpy(&v, from, sizeof v);
    return v;
}

INLINE void store(float *to, vfloat v) { memcpy(to, &v, sizeof v); }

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

INLINE quad fold_to_quad(vfloat v)
{
    union { vfloat whole; quad parts[LANES / 4]; } split = {v};
    quad sum = split.parts[0];
    UNROLL for (int part = 1; part < LANES / 4; part++) sum += split.parts[part];
    return sum;
}

INLINE float sum_lanes(vfloat v)
{
    quad q = fold_to_quad(v);
    return (q[0] + q[2]) + (q[1] + q[3]);
}

/* The lane sums of four vectors, for little more than the price of one. */
INLINE quad sum_lanes_of_four(const vfloat v[4])
{
    quad a = fold_to_quad(v[0]), b = fold_to_quad(v[1]);
    quad c = fold_to_quad(v[2]), d = fold_to_quad(v[3]);
    quad ab = (quad){a[0], b[0], a[1], b[1]} + (quad){a[2], b[2], a[3], b[3]};
    quad cd = (quad){c[0], d[0], c[1], d[1]} + (quad){c[2], d[2], c[3], d[3]};
    return (quad){ab[0], ab[1], cd[0], cd[1]} + (quad){ab[2], ab[3], cd[2], cd[3]};
}

INLINE float least_lane(vfloat v)
{
    float least = v[0];
    UNROLL for (int lane = 1; lane < LANES; lane++) least = v[lane] < least ? v[lane] : least;
    return least;
}

INLINE float greatest_lane(vfloat v) { return -least_lane(-v); }

INLINE int any_lane(vint mask)
{
    int32_t any = 0;
    UNROLL for (int lane = 0; lane < LANES; lane++) any |= mask[lane];
    return any != 0;
}

/* The logistic function, within 1e-6. The clamp keeps it strictly between 0 and 1. */
INLINE vfloat sigmoid(vfloat z)
{
    const float rounder = 12582912.0f; /* 1.5 * 2^23: adding it leaves an integer in the low bits */
    vfloat power = clamp(z, -15.0f, 15.0f) * -1.44269504f;
    vfloat rounded = power + rounder;
    vfloat r = power - (rounded - rounder);
    vfloat two_to_r =
        1.0f + r * (0.69312419f + r * (0.24024099f + r * (0.05590647f + r * 0.00958286f)));
    vfloat exponential = (vfloat)((vuint)two_to_r + ((vuint)rounded << 23));
    return 1.0f / (1.0f + exponential);
}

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
