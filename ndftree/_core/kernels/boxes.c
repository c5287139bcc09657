/* Box means of images. All of it is integer arithmetic but for one rounded product, so the results
 * are the same on every instruction set. */
#include "vector.h"

typedef int16_t vshort __attribute__((vector_size(2 * LANES)));

enum { PREFETCH_AHEAD = 32 };

INLINE vuint load_sums(const uint32_t *from)
{
    vuint v;
    memcpy(&v, from, sizeof v);
    return v;
}

/* The sums wrap around, but their differences are exact for a box of up to 65,536 pixels. */
INLINE vfloat rounded_mean(vuint sum, float per_pixel)
{
    const float rounder = 12582912.0f;
    return (__builtin_convertvector((vint)sum, vfloat) * per_pixel + rounder) - rounder;
}

INLINE vuint rectangle_sum(const uint32_t *at, ndf_probe probe)
{
    return load_sums(at + probe.down + probe.across) - load_sums(at + probe.down) -
           load_sums(at + probe.across) + load_sums(at);
}

INLINE void pool_boxes(const uint32_t *integral, const int64_t *origins, int32_t n, ndf_probe probe,
                       const int is_cuboid, int16_t *out, int64_t stride)
{
    for (int32_t i = 0; i < n; i++, out += stride)
        UNROLL for (int c = 0; c < NDF_GROUP; c += LANES) {
            const uint32_t *at = integral + origins[i] + probe.corner + c;
            vuint sum = rectangle_sum(at, probe);
            if (is_cuboid)
                sum = rectangle_sum(at + probe.deep, probe) - sum;
#if LANES == 8 && defined(__AVX2__)
            /* The conversion rounds just as `rounded_mean` does, and no mean needs saturating. */
            vfloat total = __builtin_convertvector((vint)sum, vfloat);
            __m256i mean = _mm256_cvtps_epi32(total * probe.per_pixel);
            __m128i narrow =
                _mm_packs_epi32(_mm256_castsi256_si128(mean), _mm256_extracti128_si256(mean, 1));
#else
            vint mean = __builtin_convertvector(rounded_mean(sum, probe.per_pixel), vint);
            vshort narrow = __builtin_convertvector(mean, vshort);
#endif
            memcpy(out + c, &narrow, sizeof narrow);
        }
}

static void pool(const uint32_t *integral, const int64_t *origins, int32_t n, ndf_probe probe,
                 int16_t *out, int64_t stride)
{
    if (probe.deep)
        pool_boxes(integral, origins, n, probe, 1, out, stride);
    else
        pool_boxes(integral, origins, n, probe, 0, out, stride);
}

static void read_probe(const uint32_t *integral, const int64_t *origins, int32_t n, ndf_probe probe,
                       float *out)
{
    for (int32_t i = 0; i < n; i++) {
        const uint32_t *at = integral + origins[i] + probe.corner;
        uint32_t sum = at[probe.down + probe.across] - at[probe.down] - at[probe.across] + at[0];
        memcpy(out + i, &sum, sizeof sum);
    }
    for (int32_t i = n; i % LANES; i++)
        memcpy(out + i, out + n - 1, sizeof(float));
    for (int32_t i = 0; i < n; i += LANES)
        store(out + i, rounded_mean((vuint)load(out + i), probe.per_pixel) * NDF_LEVEL);
}

/* Eight channels of every fourth sample, one sample to a quad. */
INLINE vint load_quads(const int16_t *const *samples, int offset)
{
    union { vint whole; int_quad parts[LANES / 4]; } v;
    UNROLL for (int part = 0; part < LANES / 4; part++)
        memcpy(&v.parts[part], samples[4 * part] + offset, sizeof(int_quad));
#if LANES == 16 && defined(__AVX512F__)
    __m512i whole = _mm512_castsi128_si512((__m128i)v.parts[0]);
    whole = _mm512_inserti32x4(whole, (__m128i)v.parts[1], 1);
    whole = _mm512_inserti32x4(whole, (__m128i)v.parts[2], 2);
    return (vint)_mm512_inserti32x4(whole, (__m128i)v.parts[3], 3);
#elif LANES == 8 && defined(__AVX__)
    return (vint)_mm256_set_m128i((__m128i)v.parts[1], (__m128i)v.parts[0]);
#else
    return v.whole;
#endif
}

/* Transposes pairs of channels as 32-bit words, and parts the pairs afterwards (little-endian). */
static void unpack(const int16_t *table, const int32_t *rows, int32_t n, float *const *channels)
{
    for (int32_t i = 0; i < n; i += LANES) {
        const int16_t *samples[LANES];
        if (i + PREFETCH_AHEAD + LANES <= n)
            UNROLL for (int lane = 0; lane < LANES; lane++) {
                samples[lane] = table + (int64_t)rows[i + lane] * NDF_GROUP;
                __builtin_prefetch(table + (int64_t)rows[i + PREFETCH_AHEAD + lane] * NDF_GROUP);
            }
        else
            UNROLL for (int lane = 0; lane < LANES; lane++)
                samples[lane] = table + (int64_t)rows[lesser(i + lane, n - 1)] * NDF_GROUP;

        UNROLL for (int first = 0; first < NDF_GROUP; first += 8) {
            vfloat pairs[4];
            UNROLL for (int k = 0; k < 4; k++) pairs[k] = (vfloat)load_quads(samples + k, first);
            transpose_quads(pairs);
            UNROLL for (int k = 0; k < 8; k++) {
                vuint pair = (vuint)pairs[k / 2];
                vint raised = (vint)(k % 2 ? pair & 0xffff0000u : pair << 16);
                if (channels[first + k])
                    store(channels[first + k] + i,
                          __builtin_convertvector(raised, vfloat) * (NDF_LEVEL / 65536));
            }
        }
    }
}

const ndf_boxes FOR_THIS_ISA(ndf_boxes) = {pool, read_probe, unpack};
