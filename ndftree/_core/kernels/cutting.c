/* One-input splits from histograms over each input's range within the node.
 *
 * Here the lanes hold inputs, not samples. Entropy is a sum over classes and each class is one
 * run of samples, so a single small histogram serves them all in turn.
 */
#include "cells.h"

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
        out[j] = (ndf_range){least_lane(low), greatest_lane(high), any_lane(missing), 0};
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
    int n_ways; /* 2 if there are missing values, which may go right or left */
    int has_directions;
    float lows[LANES], factors[LANES], directions[LANES];
    int32_t cells[LANES][NDF_TILE];
} binned_inputs;

INLINE void take_inputs(binned_inputs *in, const float *block, int64_t stride, int32_t n_inputs,
                        int32_t n_samples, const ndf_range *ranges, int32_t n_bins)
{
    in->block = block, in->stride = stride, in->n_inputs = lesser(LANES, n_inputs);
    in->n_bins = n_bins, in->n_samples = n_samples, in->tile_start = -1;
    in->n_ways = 1, in->has_directions = 0;
    store(in->directions, splat(0));
    for (int32_t j = 0; j < in->n_inputs; j++) {
        in->lows[j] = ranges[j].low;
        in->factors[j] = bins_per_unit(ranges[j], n_bins);
        in->directions[j] = ranges[j].direction;
        in->has_directions |= ranges[j].direction;
        in->n_ways = ranges[j].has_missing ? 2 : in->n_ways;
    }
}

/* A bin has a cell of `size` floats for each input. Quads lie so that transposing sorts them. */
INLINE void bin_tile(binned_inputs *in, int32_t start, const int size)
{
    int32_t n = lesser(NDF_TILE, in->n_samples - start);
    float n_bins = in->n_bins;
    in->tile_start = start;
    for (int32_t j = 0; j < in->n_inputs; j++) {
        const float *values = in->block + j * in->stride + start;
        float low = in->lows[j], factor = in->factors[j];
        int32_t place = size == 1 ? j : j % 4 * LANES + j / 4 * 4;
        for (int32_t i = 0; i < n; i += LANES) {
            vfloat x = load(values + i);
            vfloat bin = choose(x == x, clamp((x - low) * factor, 0, n_bins - 1), splat(n_bins));
            vint cell = __builtin_convertvector(bin, vint) * (size * LANES) + place;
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
            bin_tile(in, tile_start, 1);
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

/* The weight, the samples and one sum of the targets in bins 0..b for each b, and then in NaN. */
typedef struct {
    vfloat weights[NDF_MAX_BINS + 1], counts[NDF_MAX_BINS + 1], sums[NDF_MAX_BINS + 1];
} histogram;

/* Cutting after the last bin parts the missing values from the rest. */
INLINE int32_t count_cuts(const binned_inputs *in) { return in->n_bins - 2 + in->n_ways; }

/* A cut costs minus its score, plus with `has_entropy` x log x of each side's weight. */
INLINE void choose_cuts(const binned_inputs *in, const histogram *h, vfloat scores[2][NDF_MAX_BINS],
                        const int has_entropy, ndf_limits limits, ndf_cut *cuts)
{
    vfloat best_cost = splat(INFINITY), best_bin = {0}, best_way = {0}, left, right, below, above;
    float least_weight = limits.weight > FLT_MIN ? limits.weight : FLT_MIN;
    for (int way = 0; way < in->n_ways; way++)
        for (int32_t b = 0; b < count_cuts(in); b++) {
            sides(h->weights, in->n_bins, b, way, &left, &right);
            vfloat cost = has_entropy ? x_log_x(left) + x_log_x(right) - scores[way][b]
                                      : -scores[way][b];
            vint better = (cost < best_cost) & (minimum(left, right) >= least_weight);
            if (in->has_directions) {
                sides(h->sums, in->n_bins, b, way, &below, &above);
                better &= load(in->directions) * (above * left - below * right) >= 0.0f;
            }
            if (limits.n_samples > 1) {
                sides(h->counts, in->n_bins, b, way, &left, &right);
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
    histogram h;
    vfloat purity[2][NDF_MAX_BINS], left, right;
    for (int32_t first = 0; first < n_inputs; first += LANES) {
        take_inputs(&in, block + first * stride, stride, n_inputs - first, batch->n_samples,
                    ranges + first, n_bins);
        memset(h.weights, 0, sizeof(vfloat) * (n_bins + 1));
        for (int way = 0; way < in.n_ways; way++)
            memset(purity[way], 0, sizeof(vfloat) * count_cuts(&in));
        /* The last class stays in `sums`, where it stands for the target that rises or falls. */
        for (int32_t c = 0, start = 0; c < batch->n_strata; start = batch->stratum_ends[c++]) {
            accumulate(&in, batch->weights, start, batch->stratum_ends[c], h.sums);
            for (int32_t b = 0; b <= n_bins; b++)
                h.weights[b] += h.sums[b];
            for (int way = 0; way < in.n_ways; way++)
                for (int32_t b = 0; b < count_cuts(&in); b++) {
                    sides(h.sums, n_bins, b, way, &left, &right);
                    purity[way][b] += x_log_x(left) + x_log_x(right);
                }
        }
        if (limits.n_samples > 1)
            accumulate(&in, NULL, 0, batch->n_samples, h.counts);
        choose_cuts(&in, &h, purity, 1, limits, cuts + first);
    }
}

/* Fill the histogram for one output, and `other_sums` for another, with one addition to a cell. */
static void accumulate_values(binned_inputs *in, const float *weights, const float *values,
                              const float *others, histogram *h, vfloat *other_sums)
{
    vfloat bins[NDF_MAX_BINS + 1][4];
    float *cells = (float *)bins;
    memset(bins, 0, sizeof bins[0] * (in->n_bins + 1));
    for (int32_t start = 0; start < in->n_samples; start += NDF_TILE) {
        if (start != in->tile_start)
            bin_tile(in, start, 4);
        for (int32_t i = 0, n = lesser(NDF_TILE, in->n_samples - start); i < n; i++) {
            float weight = weights[start + i];
            quad added = {weight, 1, weight * values[start + i], weight * others[start + i]};
            for (int j = 0, n_inputs = in->n_inputs; j < n_inputs; j++)
                store_quad(cells + in->cells[j][i], load_quad(cells + in->cells[j][i]) + added);
        }
    }
    vfloat totals[4] = {{0}};
    for (int32_t b = 0; b <= in->n_bins; b++) {
        transpose_quads(bins[b]);
        UNROLL for (int part = 0; part < 4; part++)
            totals[part] = b < in->n_bins ? totals[part] + bins[b][part] : bins[b][part];
        h->weights[b] = totals[0], h->counts[b] = totals[1];
        h->sums[b] = totals[2], other_sums[b] = totals[3];
    }
}

/* Add each side's weight times phi of its mean. A side of counts must hold one above 0. */
INLINE void add_explained(const binned_inputs *in, const vfloat *weights, const vfloat *sums,
                          int are_counts, vfloat explained[2][NDF_MAX_BINS])
{
    vfloat left, right, below, above;
    for (int way = 0; way < in->n_ways; way++)
        for (int32_t b = 0; b < count_cuts(in); b++) {
            sides(weights, in->n_bins, b, way, &left, &right);
            sides(sums, in->n_bins, b, way, &below, &above);
            if (are_counts)
                explained[way][b] += choose(
                    minimum(below, above) > 0.0f,
                    2.0f * (below * logarithm(below / left) + above * logarithm(above / right)),
                    splat(-INFINITY));
            else
                explained[way][b] += below * below / left + above * above / right;
        }
}

/* A lone input would leave the other lanes idle. It may have two outputs, and no counts. */
static ndf_cut lone_value_cut(const ndf_batch *batch, const ndf_targets *targets,
                              const float *block, ndf_range range, int32_t n_bins,
                              ndf_limits limits)
{
    float cells[4 * (NDF_MAX_BINS + 1 + NDF_MAX_LANES)], factor = bins_per_unit(range, n_bins);
    memset(cells, 0, sizeof(quad) * (n_bins + 1 + LANES));
    for (int32_t i = 0; i < batch->n_samples; i += LANES) {
        vfloat x = load(block + i), weights = load(batch->weights + i);
        vfloat bin = choose(x == x, clamp((x - range.low) * factor, 0, n_bins - 1), splat(n_bins));
        vint places = 4 * __builtin_convertvector(bin, vint);
        vfloat terms[4] = {keep(first_lanes(batch->n_samples - i), splat(1)), weights,
                           weights * load(targets->values + i)};
        if (targets->n_outputs == 2)
            terms[3] = weights * load(targets->values + targets->stride + i);
        transpose_quads(terms);
        UNROLL for (int lane = 0; lane < LANES; lane++) {
            const float *sample_terms = (const float *)&terms[lane % 4] + lane / 4 * 4;
            float *cell = cells + places[lane];
            store_quad(cell, load_quad(cell) + load_quad(sample_terms));
        }
    }
    cumulate(cells, n_bins);
    ndf_binned feature = {
        .n_bins = n_bins, .has_missing = range.has_missing, .direction = range.direction};
    limits = (ndf_limits){limits.n_samples > 1 ? limits.n_samples : 1, limits.weight + 1e-12f};
    return best_cut(&feature, cells, NULL, 0, limits);
}

static void value_cuts(const ndf_batch *batch, const ndf_targets *targets, const float *block,
                       int64_t stride, int32_t n_inputs, const ndf_range *ranges, int32_t n_bins,
                       ndf_limits limits, ndf_cut *cuts)
{
    binned_inputs in;
    histogram h;
    vfloat explained[2][NDF_MAX_BINS], other_sums[NDF_MAX_BINS + 1];
    if (n_inputs == 1 && targets->n_outputs <= 2 && !targets->are_counts) {
        *cuts = lone_value_cut(batch, targets, block, *ranges, n_bins, limits);
        return;
    }
    for (int32_t first = 0; first < n_inputs; first += LANES) {
        take_inputs(&in, block + first * stride, stride, n_inputs - first, batch->n_samples,
                    ranges + first, n_bins);
        for (int way = 0; way < in.n_ways; way++)
            memset(explained[way], 0, sizeof(vfloat) * count_cuts(&in));
        for (int64_t k = 0; k < targets->n_outputs; k += 2) {
            const float *values = targets->values + k * targets->stride;
            int is_pair = k + 1 < targets->n_outputs;
            accumulate_values(&in, batch->weights, values, values + is_pair * targets->stride, &h,
                              other_sums);
            add_explained(&in, h.weights, h.sums, targets->are_counts, explained);
            if (is_pair)
                add_explained(&in, h.weights, other_sums, targets->are_counts, explained);
        }
        choose_cuts(&in, &h, explained, 0, limits, cuts + first);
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

const ndf_cutting FOR_THIS_ISA(ndf_cutting) = {ranges, class_cuts, value_cuts, threshold};
