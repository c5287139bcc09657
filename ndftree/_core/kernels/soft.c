/* Soft routing through a tree of any shape, the layers before it, and their training. */
#include "vector.h"

/* So many rows of two vectors fill the registers. */
enum { TILE_ROWS = LANES == 16 ? 8 : 6 };

/* Smaller values change nothing, and their products would be slow denormals. */
INLINE vfloat flushed(vfloat v, float least) { return keep(magnitude(v) > least, v); }

static void sigmoids(float *logits, int64_t n)
{
    for (int64_t i = 0; i < n; i += LANES)
        store(logits + i, sigmoid(load(logits + i)));
}

static void spread(const ndf_branches *tree, const float *shares, int64_t n, float *reach)
{
    for (int64_t i = 0; i < n; i += LANES)
        store(reach + i, splat(1));
    for (int64_t split = 0; split < tree->n_splits; split++) {
        float *left = reach + tree->children[2 * split] * n;
        float *right = reach + tree->children[2 * split + 1] * n;
        for (int64_t i = 0; i < n; i += LANES) {
            vfloat share = load(shares + split * n + i), arriving = load(reach + split * n + i);
            store(left + i, flushed(arriving * share, 1e-15f));
            store(right + i, flushed(arriving * (1.0f - share), 1e-15f));
        }
    }
}

static void expect(const ndf_branches *tree, const float *shares, int64_t n, float *values)
{
    for (int64_t split = tree->n_splits - 1; split >= 0; split--) {
        const float *left = values + tree->children[2 * split] * n;
        const float *right = values + tree->children[2 * split + 1] * n;
        for (int64_t i = 0; i < n; i += LANES) {
            vfloat share = load(shares + split * n + i);
            store(values + split * n + i, share * load(left + i) + (1.0f - share) * load(right + i));
        }
    }
}

static void differentiate(const ndf_branches *tree, const float *reach, const float *values,
                          const float *factors, int64_t n, float *shares)
{
    for (int64_t split = 0; split < tree->n_splits; split++) {
        const float *left = values + tree->children[2 * split] * n;
        const float *right = values + tree->children[2 * split + 1] * n;
        for (int64_t i = 0; i < n; i += LANES) {
            vfloat share = load(shares + split * n + i);
            vfloat slope = load(reach + split * n + i) * share * (1.0f - share);
            vfloat change = (load(left + i) - load(right + i)) * load(factors + i);
            store(shares + split * n + i, flushed(slope * change, 1e-15f));
        }
    }
}

INLINE float dot(const float *a, const float *b, int32_t n)
{
    vfloat sum = {0};
    int32_t i = 0;
    for (; i + LANES <= n; i += LANES)
        sum += load(a + i) * load(b + i);
    float total = sum_lanes(sum);
    for (; i < n; i++)
        total += a[i] * b[i];
    return total;
}

/* Level by level, since the samples' sums can overlap where one sample's cannot. */
static void descend(const ndf_branches *tree, const float *weights, int32_t n_inputs,
                    const float *samples, int64_t stride, int32_t n, int32_t *nodes)
{
    memset(nodes, 0, n * sizeof *nodes);
    for (int moved = 1; moved;) {
        moved = 0;
        for (int32_t i = 0; i < n; i++)
            if (nodes[i] < tree->n_splits) {
                const float *row = weights + (int64_t)nodes[i] * n_inputs;
                int goes_right = !(dot(row, samples + i * stride, n_inputs) >= 0);
                nodes[i] = tree->children[2 * (int64_t)nodes[i] + goes_right];
                moved = 1;
            }
    }
}

/* Left to the compiler, which knows each target's square root. */
static void adam(const ndf_adam *step, int64_t n, const float *restrict gradient,
                 float *restrict means, float *restrict squares, float *restrict weights)
{
    const float rate = step->rate, kept = step->kept, epsilon = step->epsilon;
    const float mean_pace = step->mean_pace, square_pace = step->square_pace;
    for (int64_t i = 0; i < n; i++) {
        float g = gradient[i] + 1e-18f; /* so that an idle weight's moments never turn denormal */
        means[i] += mean_pace * (g - means[i]);
        squares[i] += square_pace * (g * g + 1e-30f - squares[i]);
        weights[i] = kept * weights[i] - rate * means[i] / (sqrtf(squares[i]) + epsilon);
    }
}

INLINE void multiply_tile(const float *a, int64_t row_step, int64_t step, const int n_rows,
                          int64_t n_inner, const float *block, int64_t n, const int n_vectors,
                          float *out)
{
    vfloat sums[TILE_ROWS][2] = {0};
    for (int64_t k = 0; k < n_inner; k++, a += step, block += n)
        UNROLL for (int row = 0; row < n_rows; row++)
            UNROLL for (int v = 0; v < n_vectors; v++)
                sums[row][v] += a[row * row_step] * load(block + v * LANES);
    UNROLL for (int row = 0; row < n_rows; row++)
        UNROLL for (int v = 0; v < n_vectors; v++) store(out + row * n + v * LANES, sums[row][v]);
}

INLINE void multiply_strip(const float *a, int64_t row_step, int64_t step, int64_t n_rows,
                           int64_t n_inner, const float *block, int64_t n, const int n_vectors,
                           float *out)
{
    int64_t row = 0;
    for (; row + TILE_ROWS <= n_rows; row += TILE_ROWS)
        multiply_tile(a + row * row_step, row_step, step, TILE_ROWS, n_inner, block, n, n_vectors,
                      out + row * n);
    for (; row + 2 <= n_rows; row += 2)
        multiply_tile(a + row * row_step, row_step, step, 2, n_inner, block, n, n_vectors,
                      out + row * n);
    if (row < n_rows)
        multiply_tile(a + row * row_step, row_step, step, 1, n_inner, block, n, n_vectors,
                      out + row * n);
}

static void multiply(const float *a, int64_t row_step, int64_t step, int64_t n_rows,
                     int64_t n_inner, const float *block, int64_t n, float *out)
{
    int64_t i = 0;
    for (; i + 2 * LANES <= n; i += 2 * LANES)
        multiply_strip(a, row_step, step, n_rows, n_inner, block + i, n, 2, out + i);
    if (i < n)
        multiply_strip(a, row_step, step, n_rows, n_inner, block + i, n, 1, out + i);
}

static void silu(float *values, const float *masks, int64_t n, float *slopes)
{
    for (int64_t i = 0; i < n; i += LANES) {
        vfloat z = load(values + i), share = sigmoid(z), mask = masks ? load(masks + i) : splat(1);
        store(values + i, z * share * mask);
        store(slopes + i, share * (1.0f + z - z * share) * mask);
    }
}

static void clip_softly(float *values, float centre, float factor, int64_t n)
{
    for (int64_t i = 0; i < n; i++) {
        float x = values[i] == values[i] ? (values[i] - centre) * factor : 0.0f;
        values[i] = x / sqrtf(1.0f + x * x / 9.0f);
    }
}

/* The sine of so many turns within 0.0011, by a parabola of a parabola, and its exact slope. */
INLINE vfloat wave(vfloat turns, vfloat *slope)
{
    const float rounder = 12582912.0f;
    vfloat part = turns - ((turns + rounder) - rounder), size = magnitude(part);
    vfloat parabola = part * (8.0f - 16.0f * size), bend = 0.225f * magnitude(parabola);
    *slope = (8.0f - 32.0f * size) * (0.775f + 2.0f * bend);
    return parabola * (0.775f + bend);
}

static void embed(const ndf_waves *waves, const float *values, int64_t n, float *out)
{
    for (int64_t i = 0; i < n; i += LANES) {
        vfloat x = load(values + i), sums[NDF_N_MIXES] = {0}, slope;
        UNROLL for (int k = 0; k < NDF_N_WAVES; k++) {
            vfloat height = wave(x * waves->frequencies[k] + waves->phases[k], &slope);
            UNROLL for (int m = 0; m < NDF_N_MIXES; m++) sums[m] += height * waves->mixes[m][k];
        }
        UNROLL for (int m = 0; m < NDF_N_MIXES; m++) store(out + m * n + i, sums[m]);
    }
}

static void differentiate_waves(const ndf_waves *waves, const float *values, const float *slopes,
                                int64_t n, ndf_waves *gradient)
{
    for (int k = 0; k < NDF_N_WAVES; k++) {
        vfloat by_mix[NDF_N_MIXES] = {0}, by_phase = {0}, by_frequency = {0};
        for (int64_t i = 0; i < n; i += LANES) {
            vfloat x = load(values + i), slope, pull = {0};
            vfloat height = wave(x * waves->frequencies[k] + waves->phases[k], &slope);
            UNROLL for (int m = 0; m < NDF_N_MIXES; m++) {
                by_mix[m] += height * load(slopes + m * n + i);
                pull += waves->mixes[m][k] * load(slopes + m * n + i);
            }
            by_phase += pull * slope;
            by_frequency += pull * slope * x;
        }
        gradient->frequencies[k] = sum_lanes(by_frequency);
        gradient->phases[k] = sum_lanes(by_phase);
        UNROLL for (int m = 0; m < NDF_N_MIXES; m++) gradient->mixes[m][k] = sum_lanes(by_mix[m]);
    }
}

const ndf_soft FOR_THIS_ISA(ndf_soft) = {
    sigmoids, spread, expect, differentiate, descend, adam,
    multiply, silu, clip_softly, embed, differentiate_waves,
};
