/* Everything that a prediction computes. Lanes never mix and no multiply-add is fused, so the
 * results are the same on every instruction set. */
#include "layers.h"

enum { LEAST_WIDTH_TO_PREFETCH = 128 };

INLINE quad gather_quad(const float *const rows[4], int64_t offset)
{
    return (quad){rows[0][offset], rows[1][offset], rows[2][offset], rows[3][offset]};
}

/* Four samples to a store: processors' own gather instructions are no faster than this. */
static void gather(const float *table, int64_t row_stride, int64_t column_stride,
                   const int32_t *rows, int32_t n, const int32_t *columns, int32_t n_columns,
                   float *block, int64_t stride)
{
    const float *starts[8];
    int32_t i = 0, n_rows = n;
    if (n % LANES) {
        const float *last = table + rows[n - 1] * row_stride;
        for (int32_t j = 0; j < n_columns; j++)
            store(block + j * stride + n - n % LANES, splat(last[columns[j] * column_stride]));
        n--;
    }
    for (; i + 8 <= n; i += 8) {
        UNROLL for (int k = 0; k < 8; k++) starts[k] = table + rows[i + k] * row_stride;
        if (row_stride >= LEAST_WIDTH_TO_PREFETCH && i + 16 <= n)
            for (int k = 8; k < 16; k++)
                for (int32_t j = 0; j < n_columns; j++)
                    __builtin_prefetch(table + rows[i + k] * row_stride + columns[j], 0, 2);
        for (int32_t j = 0; j < n_columns; j++) {
            int64_t offset = columns[j] * column_stride;
            store_quad(block + j * stride + i, gather_quad(starts, offset));
            store_quad(block + j * stride + i + 4, gather_quad(starts + 4, offset));
        }
    }
    for (; i < n; i += 4) {
        UNROLL for (int k = 0; k < 4; k++)
            starts[k] = table + rows[lesser(i + k, n_rows - 1)] * row_stride;
        for (int32_t j = 0; j < n_columns; j++)
            store_quad(block + j * stride + i, gather_quad(starts, columns[j] * column_stride));
    }
}

static void zero_missing(float *block, int64_t stride, int32_t n_inputs, int32_t n)
{
    for (int32_t j = 0; j < n_inputs; j++, block += stride)
        for (int32_t i = 0; i < n; i += LANES) {
            vfloat x = load(block + i);
            store(block + i, keep(x == x, x));
        }
}

static void logits(const ndf_shape *shape, const float *weights, const float *block,
                   int64_t stride, int32_t n, float *scratch, float *out)
{
    for (int32_t i = 0; i < n; i += NDF_TILE)
        forward(shape, weights, block + i, stride, lesser(NDF_TILE, n - i), scratch, out + i);
}

#if LANES == 8 && defined(__AVX2__)
/* For each mask, a byte a lane: the numbers of the lanes that are set, and then of the others. */
#define BELOW(mask, lane) __builtin_popcount((mask) & ((1 << (lane)) - 1))
#define PLACE(mask, lane) \
    ((mask) >> (lane) & 1 ? BELOW(mask, lane) : BELOW(mask, 8) + (lane) - BELOW(mask, lane))
#define MOVE(mask, lane) ((uint64_t)(lane) << 8 * PLACE(mask, lane))
#define ORDER(m) \
    (MOVE(m, 1) | MOVE(m, 2) | MOVE(m, 3) | MOVE(m, 4) | MOVE(m, 5) | MOVE(m, 6) | MOVE(m, 7))
#define ORDERS_4(m) ORDER(m), ORDER(m + 1), ORDER(m + 2), ORDER(m + 3)
#define ORDERS_16(m) ORDERS_4(m), ORDERS_4(m + 4), ORDERS_4(m + 8), ORDERS_4(m + 12)
#define ORDERS_64(m) ORDERS_16(m), ORDERS_16(m + 16), ORDERS_16(m + 32), ORDERS_16(m + 48)
static const uint64_t lane_orders[256] = {ORDERS_64(0), ORDERS_64(64), ORDERS_64(128),
                                          ORDERS_64(192)};
#endif

INLINE void partition_by(const int test, const float *values, float threshold, const int32_t *rows,
                         int32_t n, ndf_sides *sides)
{
    int32_t *left = sides->left, *right = sides->right;
#if LANES == 16 && defined(__AVX512F__)
    for (int32_t i = 0; i < n; i += LANES) {
        __mmask16 valid = (1u << lesser(LANES, n - i)) - 1;
        vfloat x = load(values + i), t = splat(threshold);
        __mmask16 goes_left =
            test == NDF_AT_MOST     ? _mm512_mask_cmp_ps_mask(valid, x, t, _CMP_LE_OQ)
            : test == NDF_NOT_ABOVE ? _mm512_mask_cmp_ps_mask(valid, x, t, _CMP_NGT_UQ)
                                    : _mm512_mask_cmp_ps_mask(valid, x, t, _CMP_GE_OQ);
        __m512i ids = _mm512_maskz_loadu_epi32(valid, rows + i);
        int n_left = __builtin_popcount(goes_left), n_right = lesser(LANES, n - i) - n_left;
        right -= n_right;
        _mm512_mask_storeu_epi32(left, (1u << n_left) - 1,
                                 _mm512_mask_compress_epi32(ids, goes_left, ids));
        _mm512_mask_storeu_epi32(right, (1u << n_right) - 1,
                                 _mm512_mask_compress_epi32(ids, valid & ~goes_left, ids));
        left += n_left;
    }
#else
    int32_t i = 0;
#if LANES == 8 && defined(__AVX2__)
    /* Each side gets the whole sorted vector, so the two must not overlap. */
    for (; i + LANES <= n && right - left >= 2 * LANES; i += LANES) {
        vfloat x = load(values + i);
        int mask = _mm256_movemask_ps((vfloat)(test == NDF_AT_MOST     ? x <= threshold
                                               : test == NDF_NOT_ABOVE ? ~(x > threshold)
                                                                       : x >= threshold));
        __m256i order = _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(lane_orders[mask]));
        vfloat sorted = _mm256_permutevar8x32_ps(load((const float *)rows + i), order);
        store((float *)left, sorted), store((float *)right - LANES, sorted);
        left += __builtin_popcount(mask), right -= LANES - __builtin_popcount(mask);
    }
#endif
    for (; i < n; i++) {
        int64_t goes_left = test == NDF_AT_MOST     ? values[i] <= threshold
                            : test == NDF_NOT_ABOVE ? !(values[i] > threshold)
                                                    : values[i] >= threshold;
        *left = right[-1] = rows[i];
        left += goes_left;
        right += goes_left - 1;
    }
#endif
    *sides = (ndf_sides){left, right};
}

static void partition(int test, const float *values, float threshold, const int32_t *rows,
                      int32_t n, ndf_sides *sides)
{
    if (test == NDF_AT_MOST)
        partition_by(NDF_AT_MOST, values, threshold, rows, n, sides);
    else if (test == NDF_NOT_ABOVE)
        partition_by(NDF_NOT_ABOVE, values, threshold, rows, n, sides);
    else
        partition_by(NDF_AT_LEAST, values, threshold, rows, n, sides);
}

/* The identity up to 1, after which each doubling adds 1, in straight pieces. A float's bits,
 * read as an integer, are exactly that broken line. */
INLINE vfloat compress_tails(vfloat x)
{
    const int32_t bits_of_half = 0x3f000000;
    vfloat size = magnitude(x);
    vfloat tail = __builtin_convertvector((vint)size - bits_of_half, vfloat) * 0x1p-23f;
    return choose(size > 1.0f, with_sign_of(tail, x), x);
}

/* The first loop is left to the compiler, which knows how to narrow doubles on each target. */
#define DEFINE_SQUASH(name, type)                                                             \
    static int name(const type *values, const ndf_scaling *scaling, int64_t n, float *out)    \
    {                                                                                         \
        const double *centres = scaling->centres, *factors = scaling->factors;                \
        int seen = 0;                                                                         \
        for (int64_t i = 0; i < n; i++) {                                                     \
            seen |= (values[i] != values[i] ? NDF_SAW_NAN : 0) |                              \
                    (values[i] == INFINITY || values[i] == -INFINITY ? NDF_SAW_INFINITY : 0); \
            out[i] = (float)((values[i] - centres[i]) * factors[i]);                          \
        }                                                                                     \
        compress_all(out, scaling->offsets, n);                                               \
        return seen;                                                                          \
    }

INLINE void compress_all(float *values, const float *offsets, int64_t n)
{
    int64_t i = 0;
    for (; i + LANES <= n; i += LANES)
        store(values + i, compress_tails(load(values + i)) - load(offsets + i));
    for (; i < n; i++)
        values[i] = compress_tails(splat(values[i]))[0] - offsets[i];
}

DEFINE_SQUASH(squash32, float)
DEFINE_SQUASH(squash64, double)

const ndf_routing FOR_THIS_ISA(ndf_routing) = {
    gather, zero_missing, logits, partition, squash32, squash64,
};
