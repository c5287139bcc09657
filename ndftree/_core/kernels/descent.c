/* Sends pixels down packed trees, to the very leaves that routing.c would give them. */
#include "layers.h"

enum { LINES_OF_A_PERCEPTRON = 4 }; /* in the cache, at the default size */

INLINE quad multiply_eight(const int16_t *levels, const int16_t *weights)
{
    int_quad pairs;
#if defined(__SSE2__)
    pairs = (int_quad)_mm_madd_epi16(_mm_loadu_si128((const __m128i *)levels),
                                     _mm_loadu_si128((const __m128i *)weights));
#else
    UNROLL for (int k = 0; k < 4; k++)
        pairs[k] = levels[k] * weights[k] + levels[k + 4] * weights[k + 4];
#endif
    return __builtin_convertvector(pairs, quad);
}

/* For each of `n_units`, four numbers that add up to its sum over a pixel's levels. */
INLINE void multiply_levels(const int n_units, const int16_t *pixel, const ndf_packed_split *split,
                            const int16_t *weights, quad *out)
{
#if defined(__AVX2__)
    __m256 sums[NDF_PACKED_UNITS];
    UNROLL for (int u = 0; u < n_units; u++) sums[u] = _mm256_setzero_ps();
    for (int32_t p = 0; p < split->n_probes; p++) {
        __m256i levels =
            _mm256_loadu_si256((const __m256i *)(pixel + NDF_GROUP * split->probes[p]));
        UNROLL for (int u = 0; u < n_units; u++, weights += NDF_GROUP)
            sums[u] += _mm256_cvtepi32_ps(
                _mm256_madd_epi16(levels, _mm256_loadu_si256((const __m256i *)weights)));
    }
    UNROLL for (int u = 0; u < n_units; u++)
        out[u] = _mm256_castps256_ps128(sums[u]) + _mm256_extractf128_ps(sums[u], 1);
#else
    UNROLL for (int u = 0; u < n_units; u++) out[u] = (quad){0};
    for (int32_t p = 0; p < split->n_probes; p++) {
        const int16_t *levels = pixel + NDF_GROUP * split->probes[p];
        UNROLL for (int u = 0; u < n_units; u++, weights += NDF_GROUP)
            out[u] += multiply_eight(levels, weights) + multiply_eight(levels + 8, weights + 8);
    }
#endif
}

INLINE float sum_quad(quad q)
{
    q += (quad){q[2], q[3], q[2], q[3]};
    return q[0] + q[1];
}

static __attribute__((noinline)) float exact_logit(const ndf_rule *rule, const int16_t *pixel,
                                                   float *scratch)
{
    float *logits = scratch + (int64_t)rule->shape.widths[0] * NDF_TILE_STRIDE;
    for (int64_t j = 0; j < rule->shape.widths[0]; j++)
        store(scratch + j * LANES, splat(pixel[rule->inputs[j]] * NDF_LEVEL));
    forward(&rule->shape, rule->weights, scratch, LANES, 1, logits + NDF_TILE_STRIDE, logits);
    return logits[0];
}

typedef struct {
    int32_t pixel, place;
} walker;

/* A batch of pixels in one tree. Each kind of split has a list of those that wait at it, so that no
 * loop has a branch that depends on the pixel. */
typedef struct {
    ndf_packed_tree tree;
    const int16_t *levels;
    int64_t stride;
    const float *sizes;
    float *scratch;
    int32_t *leaves;
    walker *thresholds, *perceptrons, *hidden;
} descent;

INLINE void arrive(descent *d, int32_t pixel, int32_t link)
{
    int32_t place = link >> 3;
    d->leaves[pixel] = place;
    *d->thresholds = *d->perceptrons = *d->hidden = (walker){pixel, place};
    d->thresholds += !!(link & NDF_TO_THRESHOLD), d->perceptrons += !!(link & NDF_TO_PERCEPTRON);
    d->hidden += !!(link & NDF_TO_HIDDEN);
}

INLINE const ndf_packed_split *split_at(const descent *d, walker at)
{
    return (const ndf_packed_split *)(d->tree.networks + (int64_t)at.place * NDF_GROUP);
}

INLINE int is_in_doubt(const descent *d, walker at, float logit)
{
    const ndf_packed_split *split = split_at(d, at);
    return !(fabsf(logit) > split->error_per_level * d->sizes[at.pixel] + split->error);
}

INLINE void leave_network(descent *d, walker at, float logit)
{
    arrive(d, at.pixel, split_at(d, at)->links[!(logit >= 0)]);
}

/* A sum in routing's order is one long chain, so pixels at the same perceptron take a lane each.
 * Returns how many of the listed walkers it has done. */
INLINE int32_t exact_perceptrons(const descent *d, const walker *walkers, const int32_t *listed,
                                 int32_t n, float *logits)
{
    walker first = walkers[listed[0]];
    const ndf_rule *rule = d->tree.rules + split_at(d, first)->rule;
    int32_t n_inputs = rule->shape.widths[0], count = 1;
    while (count < lesser(n, 4) && walkers[listed[count]].place == first.place)
        count++;
    const int16_t *pixels[4];
    UNROLL for (int k = 0; k < 4; k++)
        pixels[k] = d->levels + walkers[listed[lesser(k, count - 1)]].pixel * d->stride;
    quad sums = rule->weights[n_inputs] - (quad){0};
    for (int32_t j = 0; j < n_inputs; j++) {
        int32_t at = rule->inputs[j];
        int_quad levels = {pixels[0][at], pixels[1][at], pixels[2][at], pixels[3][at]};
        sums += rule->weights[j] * (__builtin_convertvector(levels, quad) * NDF_LEVEL);
    }
    for (int k = 0; k < count; k++)
        logits[listed[k]] = sums[k];
    return count;
}

INLINE void pass_thresholds(descent *d, const walker *at, const walker *end)
{
    for (; at < end; at++) {
        const ndf_packed_threshold *split = d->tree.thresholds + at->place;
        arrive(d, at->pixel,
               split->links[d->levels[at->pixel * d->stride + split->input] > split->level]);
    }
}

INLINE void pass_perceptrons(descent *d, const walker *walkers, int32_t n)
{
    float logits[NDF_PIXEL_BATCH];
    int32_t doubts[NDF_PIXEL_BATCH], n_doubts = 0;
    for (int32_t i = 0; i < n; i++) {
        const ndf_packed_split *split = split_at(d, walkers[i]);
        quad sums;
        multiply_levels(1, d->levels + walkers[i].pixel * d->stride, split,
                        (const int16_t *)(split + 1), &sums);
        logits[i] = sum_quad(sums) * split->scale + split->bias;
    }
    for (int32_t i = 0; i < n; i++)
        if (__builtin_expect(is_in_doubt(d, walkers[i], logits[i]), 0))
            doubts[n_doubts++] = i;
    for (int32_t i = 0; i < n_doubts;)
        i += exact_perceptrons(d, walkers, doubts + i, n_doubts - i, logits);
    for (int32_t i = 0; i < n; i++)
        leave_network(d, walkers[i], logits[i]);
}

INLINE void pass_hidden_layers(descent *d, const walker *walkers, int32_t n)
{
    enum { UNITS = NDF_PACKED_UNITS };
    float units[NDF_PIXEL_BATCH * UNITS + LANES];
    for (int32_t i = 0; i < n; i++) {
        const ndf_packed_split *split = split_at(d, walkers[i]);
        const ndf_packed_layer *layer = (const ndf_packed_layer *)(split + 1);
        quad sums[UNITS];
        multiply_levels(UNITS, d->levels + walkers[i].pixel * d->stride, split,
                        (const int16_t *)(layer + 1), sums);
        UNROLL for (int u = 0; u < UNITS; u++)
            units[i * UNITS + u] = sum_quad(sums[u]) * layer->scales[u] + layer->biases[u];
    }
    store(units + n * UNITS, splat(0));
    for (int32_t i = 0; i < n * UNITS; i += LANES)
        store(units + i, sigmoid(load(units + i)));
    for (int32_t i = 0; i < n; i++) {
        const ndf_packed_split *split = split_at(d, walkers[i]);
        const float *out = ((const ndf_packed_layer *)(split + 1))->outgoing;
        const float *in = units + i * UNITS;
        quad sums = load_quad(in) * load_quad(out) + load_quad(in + 4) * load_quad(out + 4);
        float logit = sum_quad(sums) + split->bias;
        if (__builtin_expect(is_in_doubt(d, walkers[i], logit), 0))
            logit = exact_logit(d->tree.rules + split->rule,
                                d->levels + walkers[i].pixel * d->stride, d->scratch);
        leave_network(d, walkers[i], logit);
    }
}

static void descend_levels(const ndf_packed_tree *tree, const int16_t *levels, int64_t stride,
                           const float *sizes, const int32_t *pixels, int32_t n, float *scratch,
                           int32_t *leaves)
{
    walker lists[2][3][NDF_PIXEL_BATCH + 1];
    descent d = {*tree, levels, stride, sizes, scratch, leaves,
                 lists[0][0], lists[0][1], lists[0][2]};
    for (int32_t i = 0; i < n; i++)
        arrive(&d, pixels[i], tree->root);
    for (int side = 0;; side = !side) {
        int32_t n_thresholds = d.thresholds - lists[side][0];
        int32_t n_perceptrons = d.perceptrons - lists[side][1];
        int32_t n_hidden = d.hidden - lists[side][2];
        if (n_thresholds + n_perceptrons + n_hidden == 0)
            return;
        d.thresholds = lists[!side][0], d.perceptrons = lists[!side][1], d.hidden = lists[!side][2];
        for (int32_t i = 0; i < n_perceptrons; i++)
            UNROLL for (int line = 0; line < LINES_OF_A_PERCEPTRON; line++)
                __builtin_prefetch(split_at(&d, lists[side][1][i]) + line);
        pass_thresholds(&d, lists[side][0], lists[side][0] + n_thresholds);
        pass_perceptrons(&d, lists[side][1], n_perceptrons);
        if (n_hidden)
            pass_hidden_layers(&d, lists[side][2], n_hidden);
    }
}

static float greatest_level(const int16_t *levels, int64_t n)
{
    int16_t low = 0, high = 0;
    for (int64_t i = 0; i < n; i++) {
        low = levels[i] < low ? levels[i] : low;
        high = levels[i] > high ? levels[i] : high;
    }
    return high > -low ? high : -low;
}

const ndf_descent FOR_THIS_ISA(ndf_descent) = {descend_levels, greatest_level};
