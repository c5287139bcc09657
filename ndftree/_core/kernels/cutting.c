/* One-input splits from histograms over each input's range within the node.
 *
 * Here the lanes hold inputs, not samples. Entropy is a sum over classes and each class is one
 * run of samples, so a single small histogram serves them all in turn.
 */
#include "vector.h"

static void ranges(const float *block, int64_t stride, int32_t n_inputs, int32_t n, ndf_range *out)
{
    for (int32_t j = 0; j < n_inputs; j++, block += stride) {
        vfloat low = splat(INFINITY), high = splat(-INFINITY);
        vint missing = {0};
        for (int32_t i = 0; i < n; i += LANES) {
            vfloat x = load(block + i);
            low = minimum(x, low);
            high = maximum(x, high);
            missing |= x != x;
        }
        out[j] = (ndf_range){least_lane(low), greatest_lane(high), any_lane(missing)};
    }
}

INLINE float bins_per_unit(ndf_range range, int32_t n_bins)
{
    float factor = range.high > range.low ? n_bins / (range.high - range.low) : 0.0f;
    return factor < FLT_MAX ? factor : FLT_MAX;
}

/* Up to LANES inputs, and the bins of the tile of samples being counted. NaN has bin n_bins. */
typedef struct {
    const float *block;
    int64_t stride;
    int32_t n_inputs, n_bins, n_samples, tile_start;
    float lows[LANES], factors[LANES];
    int32_t cells[LANES][NDF_TILE];
} binned_inputs;

static void bin_tile(binned_inputs *in, int32_t start)
{
    int32_t n = lesser(NDF_TILE, in->n_samples - start);
    float n_bins = in->n_bins;
    in->tile_start = start;
    for (int32_t j = 0; j < in->n_inputs; j++) {
        const float *values = in->block + j * in->stride + start;
        float low = in->lows[j], factor = in->factors[j];
        for (int32_t i = 0; i < n; i += LANES) {
            vfloat x = load(values + i);
            vfloat bin = choose(x == x, clamp((x - low) * factor, 0, n_bins - 1), splat(n_bins));
            vint cell = __builtin_convertvector(bin, vint) * LANES + j;
            memcpy(in->cells[j] + i, &cell, sizeof cell);
        }
    }
}

/* Fill `up_to` with the weight in bins 0..b for each b, then with the weight of NaN. Without
 * weights, samples are counted. */
INLINE void accumulate(binned_inputs *in, const float *weights, int32_t start, int32_t end,
                       vfloat *up_to)
{
    float *cells = (float *)up_to;
    for (int32_t b = 0; b <= in->n_bins; b++)
        up_to[b] = splat(0);
    while (start < end) {
        int32_t tile_start = start - start % NDF_TILE;
        int32_t stop = lesser(end, tile_start + NDF_TILE);
        if (tile_start != in->tile_start)
            bin_tile(in, tile_start);
        for (; start < stop; start++) {
            float weight = weights ? weights[start] : 1.0f;
            if (in->n_inputs == LANES)
                UNROLL for (int j = 0; j < LANES; j++)
                    cells[in->cells[j][start - tile_start]] += weight;
            else
                for (int j = 0; j < in->n_inputs; j++)
                    cells[in->cells[j][start - tile_start]] += weight;
        }
    }
    for (int32_t b = 1; b < in->n_bins; b++)
        up_to[b] += up_to[b - 1];
}

/* The two sides of the cut after `bin`, from what `accumulate` gave. */
INLINE void sides(const vfloat *up_to, int32_t n_bins, int32_t bin, int missing_left, vfloat *left,
                  vfloat *right)
{
    *left = up_to[bin];
    *right = up_to[n_bins - 1] - up_to[bin];
    *(missing_left ? left : right) += up_to[n_bins];
}

INLINE vfloat x_log_x(vfloat x) { return x * logarithm(x); }

static void cut_inputs(const ndf_batch *batch, binned_inputs *in, int n_directions,
                       ndf_limits limits, ndf_cut *cuts)
{
    const int32_t n_bins = in->n_bins;
    vfloat of_class[NDF_MAX_BINS + 1], weights[NDF_MAX_BINS + 1], counts[NDF_MAX_BINS + 1];
    vfloat purity[2][NDF_MAX_BINS], left, right;
    /* Cutting after the last bin parts the missing values from the rest. */
    const int32_t n_cuts = n_bins - 2 + n_directions;

    memset(weights, 0, sizeof(vfloat) * (n_bins + 1));
    for (int way = 0; way < n_directions; way++)
        memset(purity[way], 0, sizeof(vfloat) * n_cuts);
    for (int32_t c = 0, start = 0; c < batch->n_strata; start = batch->stratum_ends[c++]) {
        accumulate(in, batch->weights, start, batch->stratum_ends[c], of_class);
        for (int32_t b = 0; b <= n_bins; b++)
            weights[b] += of_class[b];
        for (int way = 0; way < n_directions; way++)
            for (int32_t b = 0; b < n_cuts; b++) {
                sides(of_class, n_bins, b, way, &left, &right);
                purity[way][b] += x_log_x(left) + x_log_x(right);
            }
    }
    if (limits.n_samples > 1)
        accumulate(in, NULL, 0, batch->n_samples, counts);

    vfloat best_cost = splat(INFINITY), best_bin = {0}, best_way = {0};
    float least_weight = limits.weight > FLT_MIN ? limits.weight : FLT_MIN;
    for (int way = 0; way < n_directions; way++)
        for (int32_t b = 0; b < n_cuts; b++) {
            sides(weights, n_bins, b, way, &left, &right);
            vfloat cost = x_log_x(left) + x_log_x(right) - purity[way][b];
            vint better = (cost < best_cost) & (minimum(left, right) >= least_weight);
            if (limits.n_samples > 1) {
                sides(counts, n_bins, b, way, &left, &right);
                better &= minimum(left, right) >= limits.n_samples;
            }
            best_cost = choose(better, cost, best_cost);
            best_bin = choose(better, splat(b), best_bin);
            best_way = choose(better, splat(way), best_way);
        }
    for (int32_t j = 0; j < in->n_inputs; j++)
        cuts[j] = (ndf_cut){best_cost[j], (int32_t)best_bin[j], (int32_t)best_way[j]};
}

static void class_cuts(const ndf_batch *batch, const float *block, int64_t stride, int32_t n_inputs,
                       const ndf_range *ranges, int32_t n_bins, ndf_limits limits, ndf_cut *cuts)
{
    binned_inputs in;
    in.stride = stride;
    in.n_bins = n_bins;
    in.n_samples = batch->n_samples;
    for (int32_t first = 0; first < n_inputs; first += LANES) {
        int has_missing = 0;
        in.block = block + first * stride;
        in.n_inputs = lesser(LANES, n_inputs - first);
        in.tile_start = -1;
        for (int32_t j = 0; j < in.n_inputs; j++) {
            in.lows[j] = ranges[first + j].low;
            in.factors[j] = bins_per_unit(ranges[first + j], n_bins);
            has_missing |= ranges[first + j].has_missing;
        }
        cut_inputs(batch, &in, has_missing ? 2 : 1, limits, cuts + first);
    }
}

static float threshold(const float *values, int32_t n, ndf_range range, int32_t n_bins, int32_t bin)
{
    float factor = bins_per_unit(range, n_bins), edge = bin + 1 < n_bins ? bin + 1 : INFINITY;
    vfloat lefts = splat(-INFINITY), rights = splat(INFINITY);
    for (int32_t i = 0; i < n; i += LANES) {
        vfloat x = load(values + i);
        vint goes_left = (x - range.low) * factor < edge;
        lefts = maximum(choose(goes_left, x, lefts), lefts);
        rights = minimum(choose(goes_left, rights, x), rights);
    }
    float below = greatest_lane(lefts), above = least_lane(rights);
    if (above == INFINITY)
        return INFINITY;
    float middle = below / 2 + above / 2;
    return below <= middle && middle < above ? middle : below;
}

const ndf_cutting FOR_THIS_ISA(ndf_cutting) = {ranges, class_cuts, threshold};
