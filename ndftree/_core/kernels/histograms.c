/* Boosting's one-input splits, from histograms over bins that are fixed for the whole fit. */
#include "cells.h"

enum { FEATURES_AT_ONCE = 4, SAMPLES_PER_SUM = 256 };

INLINE void add_samples(const int n_features, const ndf_binned *features, const ndf_terms *terms,
                        int32_t n, float *cells)
{
    const uint8_t *codes[FEATURES_AT_ONCE];
    float *histograms[FEATURES_AT_ONCE];
    const int32_t *rows = terms->rows;
    const float *values = terms->values;
    UNROLL for (int j = 0; j < n_features; j++)
        codes[j] = features[j].codes, histograms[j] = cells + 4 * features[j].first_cell;
    for (int32_t i = 0; i < n; i++, rows += NDF_SAMPLE_STRIDE) {
        int64_t row = *rows;
        quad added = load_quad(values + 4 * row);
        UNROLL for (int j = 0; j < n_features; j++) {
            float *cell = histograms[j] + 4 * (int64_t)codes[j][row];
            store_quad(cell, load_quad(cell) + added);
        }
    }
}

static void build(const ndf_binned *features, int32_t n_features, const ndf_terms *terms, int32_t n,
                  float *cells)
{
    for (; n_features > 0; n_features -= FEATURES_AT_ONCE, features += FEATURES_AT_ONCE) {
        int32_t count = lesser(n_features, FEATURES_AT_ONCE);
        for (int32_t j = 0; j < count; j++)
            memset(cells + 4 * features[j].first_cell, 0, sizeof(quad) * (features[j].n_bins + 1));
        UNROLL for (int size = 1; size <= FEATURES_AT_ONCE; size++)
            if (count == size)
                add_samples(size, features, terms, n, cells);
        for (int32_t j = 0; j < count; j++)
            cumulate(cells + 4 * features[j].first_cell, features[j].n_bins);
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

static void subtract(const float *part, int64_t n_cells, float *whole)
{
    for (int64_t i = 0; i < 4 * n_cells; i += LANES)
        store(whole + i, load(whole + i) - load(part + i));
}

INLINE void add_tile(const int has_marks, const ndf_terms *terms, int32_t start, int32_t end,
                     const uint8_t *marks, double *sums, double *squares)
{
    static const quad factors[2] = {{0, 0, 0, 0}, {1, 1, 1, 1}};
    quad firsts[2] = {{0}}, seconds[2] = {{0}};
    for (int32_t i = start; i < end; i += 2)
        UNROLL for (int half = 0; half < 2; half++)
            if (i + half < end) {
                int64_t row = terms->rows[(int64_t)NDF_SAMPLE_STRIDE * (i + half)];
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

const ndf_histograms FOR_THIS_ISA(ndf_histograms) = {build, cuts, subtract, totals, marked_totals};
