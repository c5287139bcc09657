/* The best cut of one input's histogram, with its bins across the lanes.
 *
 * A cell has four terms: a count, a weight or hessian, and two sums of targets or gradients.
 */
#ifndef NDF_CELLS_H
#define NDF_CELLS_H

#include "vector.h"

INLINE void cumulate(float *cells, int32_t n_bins)
{
    quad total = {0};
    for (int32_t b = 0; b < n_bins; b++)
        store_quad(cells + 4 * b, total += load_quad(cells + 4 * b));
}

/* The four terms on each side of LANES cuts. Lane l has the cut after bin `lane_bins()[l]`. */
INLINE void load_sides(const float *cells, int32_t n_bins, int32_t first, int missing_left,
                       vfloat left[4], vfloat right[4])
{
    const float *known = cells + 4 * (n_bins - 1), *missing = known + 4;
    UNROLL for (int part = 0; part < 4; part++) left[part] = load(cells + 4 * first + part * LANES);
    transpose_quads(left);
    UNROLL for (int part = 0; part < 4; part++) {
        right[part] = (known[part] + (missing_left ? 0 : missing[part])) - left[part];
        if (missing_left)
            left[part] += missing[part];
    }
}

INLINE vfloat lane_bins(void)
{
    vfloat bins;
    UNROLL for (int lane = 0; lane < LANES; lane++) bins[lane] = lane % 4 * (LANES / 4) + lane / 4;
    return bins;
}

INLINE ndf_cut scan(const ndf_binned *feature, const float *cells, const float *more_cells,
                    const int missing_left, float l2, ndf_limits limits)
{
    /* Cutting after the last bin parts the missing values from the rest. */
    int32_t n_bins = feature->n_bins, n_cuts = n_bins - 1 + (!missing_left && feature->has_missing);
    vfloat best = splat(INFINITY), best_bin = {0}, left[4], right[4];
    for (int32_t first = 0; first < n_cuts; first += LANES) {
        load_sides(cells, n_bins, first, missing_left, left, right);
        vfloat bins = lane_bins() + (float)first, below = left[1] + l2, above = right[1] + l2;
        vint fits = (bins < (float)n_cuts) & (minimum(left[0], right[0]) >= limits.n_samples) &
                    (minimum(below, above) >= limits.weight);
        if (feature->direction)
            fits &= (float)feature->direction * (right[2] * below - left[2] * above) >= 0.0f;
        vfloat on_left = left[2] * left[2] + left[3] * left[3];
        vfloat on_right = right[2] * right[2] + right[3] * right[3];
        if (more_cells) {
            load_sides(more_cells, n_bins, first, missing_left, left, right);
            UNROLL for (int part = 0; part < 4; part++)
                on_left += left[part] * left[part], on_right += right[part] * right[part];
        }
        vfloat cost = -(on_left * above + on_right * below) / (below * above);
        fits &= cost < best;
        best = choose(fits, cost, best), best_bin = choose(fits, bins, best_bin);
    }
    float cost = least_lane(best);
    float bin = least_lane(choose(best == cost, best_bin, splat(INFINITY)));
    return (ndf_cut){cost, (int32_t)bin, missing_left};
}

INLINE ndf_cut best_cut(const ndf_binned *feature, const float *cells, const float *more_cells,
                        float l2, ndf_limits limits)
{
    ndf_cut cut = scan(feature, cells, more_cells, 0, l2, limits);
    if (!(cells[4 * feature->n_bins] > 0))
        return cut;
    ndf_cut other = scan(feature, cells, more_cells, 1, l2, limits);
    return other.cost < cut.cost ? other : cut;
}

#endif
