/* Boosting's terms, and its one-input splits from histograms over bins that never change. */
#include "cells.h"

enum { SAMPLES_PER_SUM = 256, SAMPLES_AHEAD = 16 };

INLINE void add_samples(const int n_features, const ndf_binned *features, const uint8_t *codes,
                        const ndf_terms *terms, int32_t n, float *cells)
{
    float *histograms[NDF_CODES];
    const int32_t *rows = terms->rows;
    const float *values = terms->values;
    UNROLL for (int j = 0; j < n_features; j++) histograms[j] = cells + 4 * features[j].first_cell;
    for (int32_t i = 0; i < n; i++) {
        int64_t row = rows[i], later = rows[lesser(i + SAMPLES_AHEAD, n - 1)];
        __builtin_prefetch(values + 4 * later);
        __builtin_prefetch(codes + NDF_CODES * later);
        quad added = load_quad(values + 4 * row);
        uint8_t bins[NDF_CODES];
        UNROLL for (int j = 0; j < n_features; j++) bins[j] = codes[NDF_CODES * row + j];
        UNROLL for (int j = 0; j < n_features; j++) {
            float *cell = histograms[j] + 4 * (int64_t)bins[j];
            store_quad(cell, load_quad(cell) + added);
        }
    }
}

static void build(const ndf_binned *features, int32_t n_features, const uint8_t *codes,
                  const ndf_terms *terms, int32_t n, float *cells)
{
    for (int32_t j = 0; j < n_features; j++)
        memset(cells + 4 * features[j].first_cell, 0, sizeof(quad) * (features[j].n_bins + 1));
    UNROLL for (int size = 1; size <= NDF_CODES; size++)
        if (n_features == size)
            add_samples(size, features, codes, terms, n, cells);
    for (int32_t j = 0; j < n_features; j++)
        cumulate(cells + 4 * features[j].first_cell, features[j].n_bins);
}

static void add_sparse(const int64_t *extents, const int32_t *entries, const ndf_terms *terms,
                       int32_t n, float *cells)
{
    for (int32_t i = 0; i < n; i++) {
        int64_t row = terms->rows[i], end = extents[2 * row + 1];
        quad added = load_quad(terms->values + 4 * row);
        for (int64_t at = extents[2 * row]; at < end; at++) {
            float *cell = cells + 4 * (int64_t)entries[at];
            store_quad(cell, load_quad(cell) + added);
        }
    }
}

static void cuts(const ndf_binned *features, int32_t n_features, const float *cells,
                 const float *more_cells, float l2, float least_samples, ndf_cut *out)
{
    for (int32_t j = 0; j < n_features; j++) {
        const float *first = cells + 4 * features[j].first_cell;
        const float *more = more_cells ? more_cells + 4 * features[j].first_cell : NULL;
        out[j] = best_cut(features + j, first, more, l2, (ndf_limits){least_samples, 1e-6f});
    }
}

INLINE quad sum_cells(const float *cells, int32_t n_cells)
{
    quad sum = load_quad(cells);
    for (int32_t cell = 1; cell < n_cells; cell++)
        sum += load_quad(cells + 4 * cell);
    return sum;
}

INLINE float score_of(quad first, quad more)
{
    more *= more;
    return (first[2] * first[2] + first[3] * first[3] + more[0] + more[1] + more[2] + more[3]) /
           (first[1] > 1e-6f ? first[1] : 1e-6f);
}

/* Write the cells that a dense feature would have. */
INLINE void spread_cells(const ndf_binned *feature, const float *cells, quad common, float *out)
{
    store_quad(out + 4 * feature->n_bins, (quad){0});
    store_quad(out + 4 * feature->common_bin, common);
    for (int32_t cell = 0; cell < feature->n_bins - 1 + feature->has_missing; cell++)
        store_quad(out + 4 * (cell + (cell >= feature->common_bin)), load_quad(cells + 4 * cell));
    cumulate(out, feature->n_bins);
}

static int32_t best_sparse_cut(const ndf_binned *features, int32_t n_features, const float *cells,
                               const float *more_cells, const double *totals, float l2,
                               float least_samples, ndf_cut *best, int32_t *has_missing)
{
    float spread[2][4 * (NDF_MOST_SPARSE_BINS + 1 + NDF_MAX_LANES)] = {{0}};
    quad all = {totals[0], totals[1], totals[2], totals[3]}, none = {0};
    quad all_more = {totals[4], totals[5], totals[6], totals[7]};
    int32_t found = -1;
    for (int32_t j = 0; j < n_features; j++) {
        const ndf_binned *feature = features + j;
        int32_t n_cells = feature->n_bins - 1 + feature->has_missing;
        const float *first = cells + 4 * feature->first_cell;
        quad uncommon = sum_cells(first, n_cells);
        if (uncommon[0] < least_samples)
            continue;
        /* No cut scores more than setting every bin apart, with no penalty. */
        const float *more = more_cells ? more_cells + 4 * feature->first_cell : NULL;
        quad common = all - uncommon, common_more = more ? all_more - sum_cells(more, n_cells) : none;
        float bound = score_of(common, common_more);
        for (int32_t cell = 0; cell < n_cells; cell++)
            bound += score_of(load_quad(first + 4 * cell), more ? load_quad(more + 4 * cell) : none);
        if (-bound >= best->cost)
            continue;
        spread_cells(feature, first, common, spread[0]);
        if (more)
            spread_cells(feature, more, common_more, spread[1]);
        ndf_cut cut = best_cut(feature, spread[0], more ? spread[1] : NULL, l2,
                               (ndf_limits){least_samples, 1e-6f});
        if (cut.cost < best->cost)
            *best = cut, *has_missing = spread[0][4 * feature->n_bins] > 0, found = j;
    }
    return found;
}

static void add_multiple(const float *part, float factor, int64_t n_cells, float *whole)
{
    for (int64_t i = 0; i < 4 * n_cells; i += LANES)
        store(whole + i, load(whole + i) + factor * load(part + i));
}

INLINE void add_tile(const int has_marks, const ndf_terms *terms, int32_t start, int32_t end,
                     const uint8_t *marks, double *sums, double *squares)
{
    static const quad factors[2] = {{0, 0, 0, 0}, {1, 1, 1, 1}};
    quad firsts[2] = {{0}}, seconds[2] = {{0}};
    for (int32_t i = start; i < end; i += 2)
        UNROLL for (int half = 0; half < 2; half++)
            if (i + half < end) {
                int64_t row = terms->rows[terms->stride * (i + half)];
                quad sample = load_quad(terms->values + 4 * row);
                firsts[half] += has_marks ? sample * factors[marks[i + half]] : sample;
                if (!has_marks)
                    seconds[half] += sample * sample;
            }
    for (int part = 0; part < 4; part++) {
        sums[part] += firsts[0][part] + firsts[1][part];
        if (!has_marks)
            squares[part] += seconds[0][part] + seconds[1][part];
    }
}

static void totals(const ndf_terms *terms, int32_t n, double *sums, double *squares)
{
    memset(sums, 0, 4 * sizeof(double)), memset(squares, 0, 4 * sizeof(double));
    for (int32_t start = 0; start < n; start += SAMPLES_PER_SUM)
        add_tile(0, terms, start, lesser(n, start + SAMPLES_PER_SUM), NULL, sums, squares);
}

static void marked_totals(const ndf_terms *terms, int32_t n, const uint8_t *marks, double *sums)
{
    memset(sums, 0, 4 * sizeof(double));
    for (int32_t start = 0; start < n; start += SAMPLES_PER_SUM)
        add_tile(1, terms, start, lesser(n, start + SAMPLES_PER_SUM), marks, sums, NULL);
}

static void differentiate_softmax(const double *y, const float *weights, const double *scores,
                                  int32_t n, int32_t width, float *gradients, float *hessians)
{
    int64_t n_cells = (int64_t)n * width, at = 0;
    for (int64_t start = 0; start < n_cells; start += width) {
        double top = scores[start];
        for (int32_t k = 1; k < width; k++)
            top = scores[start + k] > top ? scores[start + k] : top;
        for (int32_t k = 0; k < width; k++)
            gradients[start + k] = top - scores[start + k];
    }
    for (; at + LANES <= n_cells; at += LANES)
        store(gradients + at, odds_against(load(gradients + at)));
    for (; at < n_cells; at++)
        gradients[at] = odds_against(splat(gradients[at]))[0];
    for (int32_t i = 0; i < n; i++, gradients += width, hessians += width) {
        quad sums = {0};
        int32_t k = 0;
        for (; k + 4 <= width; k += 4)
            sums += load_quad(gradients + k);
        float total = (sums[0] + sums[1]) + (sums[2] + sums[3]);
        for (; k < width; k++)
            total += gradients[k];
        float factor = 1 / total, weight = weights[i];
        for (k = 0; k < width; k++) {
            float share = gradients[k] * factor;
            gradients[k] = -weight * share, hessians[k] = weight * share * (1 - share);
        }
        gradients[(int64_t)y[i]] += weight;
    }
}

static void sketch(const float *gradients, const float *hessians, const float *factors,
                   int32_t width, float *terms)
{
    octet of_gradients = {0}, of_hessians = {0}, both[2];
    for (int32_t k = 0; k < width; k++, factors += 16) {
        memcpy(&both[0], factors, sizeof(octet));
        memcpy(&both[1], factors + 8, sizeof(octet));
        of_gradients += gradients[k] * both[0];
        of_hessians += hessians[k] * both[1];
    }
    of_gradients += of_hessians;
    memcpy(terms, &of_gradients, sizeof(octet));
}

const ndf_histograms FOR_THIS_ISA(ndf_histograms) = {
    build,  add_sparse,    cuts, best_sparse_cut, add_multiple,
    totals, marked_totals, differentiate_softmax, sketch,
};
