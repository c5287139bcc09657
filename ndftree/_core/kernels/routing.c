/* Everything that a prediction computes. Lanes never mix and no multiply-add is fused, so the
 * results are the same on every instruction set. */
#include "layers.h"

static void gather(const float *table, int64_t row_stride, int64_t column_stride,
                   const int32_t *rows, int32_t n, const int32_t *columns, int32_t n_columns,
                   float *block, int64_t stride)
{
    for (int32_t i = 0; i < n; i += LANES) {
        const float *starts[LANES];
        UNROLL for (int lane = 0; lane < LANES; lane++)
            starts[lane] = table + rows[lesser(i + lane, n - 1)] * row_stride;
        for (int32_t j = 0; j < n_columns; j++) {
            int64_t offset = columns[j] * column_stride;
            vfloat values;
            UNROLL for (int lane = 0; lane < LANES; lane++) values[lane] = starts[lane][offset];
            store(block + j * stride + i, values);
        }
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
#define DEFINE_SQUASH(name, type)                                                                \
    static int name(const type *values, const double *centres, const double *factors, int64_t n, \
                    float *out)                                                                  \
    {                                                                                            \
        int seen = 0;                                                                            \
        for (int64_t i = 0; i < n; i++) {                                                        \
            seen |= (values[i] != values[i] ? NDF_SAW_NAN : 0) |                                 \
                    (values[i] == INFINITY || values[i] == -INFINITY ? NDF_SAW_INFINITY : 0);    \
            out[i] = (float)((values[i] - centres[i]) * factors[i]);                             \
        }                                                                                        \
        compress_all(out, n);                                                                    \
        return seen;                                                                             \
    }

INLINE void compress_all(float *values, int64_t n)
{
    int64_t i = 0;
    for (; i + LANES <= n; i += LANES)
        store(values + i, compress_tails(load(values + i)));
    for (; i < n; i++)
        values[i] = compress_tails(splat(values[i]))[0];
}

DEFINE_SQUASH(squash32, float)
DEFINE_SQUASH(squash64, double)

const ndf_routing FOR_THIS_ISA(ndf_routing) = {gather, zero_missing, logits, squash32, squash64};
