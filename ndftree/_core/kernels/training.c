/* Whitening statistics, the gradient of the split likelihood, and RProp. */
#include "layers.h"

static void moments(const ndf_batch *batch, const float *block, int64_t stride, int32_t n_inputs,
                    float *means, float *variances)
{
    const float *weights = batch->weights;
    int32_t n = batch->n_samples;
    vfloat total = {0};
    for (int32_t i = 0; i < n; i += LANES)
        total += load(weights + i);
    float per_weight = 1.0f / sum_lanes(total);

    for (int32_t j = 0; j < n_inputs; j++, block += stride) {
        /* Measuring from a sample keeps a tight cluster far from zero accurate. */
        vfloat sum = {0}, squares = {0};
        for (int32_t i = 0; i < n; i += LANES)
            sum += load(weights + i) * (load(block + i) - block[0]);
        float mean = block[0] + sum_lanes(sum) * per_weight;
        for (int32_t i = 0; i < n; i += LANES) {
            vfloat deviation = load(block + i) - mean;
            squares += load(weights + i) * deviation * deviation;
        }
        means[j] = mean;
        variances[j] = sum_lanes(squares) * per_weight;
    }
}

static void standardize(const float *block, int64_t stride, int32_t n_inputs, int32_t n,
                        const float *means, const float *factors, float *out)
{
    for (int32_t j = 0; j < n_inputs; j++) {
        float mean = means[j], factor = factors[j];
        for (int32_t i = 0; i < n; i += LANES)
            store(out + j * stride + i, (load(block + j * stride + i) - mean) * factor);
    }
}

/* Add the lane sums of the first `count` of four vectors to `out`. */
INLINE void add_sums(const int count, const vfloat v[4], float *out)
{
    quad sums = sum_lanes_of_four(v);
    UNROLL for (int k = 0; k < count; k++) out[k] += sums[k];
}

/* Inner products of some tile rows with up to four block rows, added to `out`. */
INLINE void add_product_patch(const int n_rows, const int n_columns, const float *tile,
                              const float *block, int64_t stride, int32_t n, float *out,
                              int64_t out_stride)
{
    vfloat sums[PATCH_VECTORS][4];
    UNROLL for (int r = 0; r < n_rows; r++)
        UNROLL for (int c = 0; c < 4; c++) sums[r][c] = splat(0);
    for (int32_t i = 0; i < n; i += LANES)
        UNROLL for (int r = 0; r < n_rows; r++)
            UNROLL for (int c = 0; c < n_columns; c++)
                sums[r][c] += load(tile + r * NDF_TILE_STRIDE + i) * load(block + c * stride + i);
    UNROLL for (int r = 0; r < n_rows; r++) add_sums(n_columns, sums[r], out + r * out_stride);
}

INLINE void add_product_strip(const int n_columns, const float *tile, int64_t r, int32_t n_rows,
                              const float *block, int64_t stride, int32_t n, float *out,
                              int64_t out_stride)
{
    for (; r + PATCH_VECTORS <= n_rows; r += PATCH_VECTORS)
        add_product_patch(PATCH_VECTORS, n_columns, tile + r * NDF_TILE_STRIDE, block, stride, n,
                          out + r * out_stride, out_stride);
    for (; r < n_rows; r++)
        add_product_patch(1, n_columns, tile + r * NDF_TILE_STRIDE, block, stride, n,
                          out + r * out_stride, out_stride);
}

/* out += tile @ block.T; `lower` skips the patches above the diagonal. */
INLINE void add_products(const float *tile, int32_t n_rows, const float *block, int64_t stride,
                         int32_t width, int32_t n, const int lower, float *out)
{
    int32_t c = 0;
    for (; c + 4 <= width; c += 4, block += 4 * stride)
        add_product_strip(4, tile, lower * c, n_rows, block, stride, n, out + c, width);
    UNROLL for (int rest = 1; rest < 4; rest++)
        if (width - c == rest)
            add_product_strip(rest, tile, lower * c, n_rows, block, stride, n, out + c, width);
}

static void scatter(const ndf_batch *batch, const float *block, int64_t stride, int32_t n_inputs,
                    float *scratch, float *out)
{
    memset(out, 0, sizeof(float) * n_inputs * n_inputs);
    for (int32_t start = 0; start < batch->n_samples; start += NDF_TILE) {
        int32_t n = lesser(NDF_TILE, batch->n_samples - start);
        const float *weights = batch->weights + start;
        for (int64_t j = 0; j < n_inputs; j++)
            for (int32_t i = 0; i < n; i += LANES)
                store(scratch + j * NDF_TILE_STRIDE + i,
                      load(weights + i) * load(block + j * stride + start + i));
        add_products(scratch, n_inputs, block + start, stride, n_inputs, n, 1, out);
    }
}

static void multiply(const float *matrix, int64_t matrix_stride, int32_t size, const float *block,
                     int64_t stride, int32_t n, float *out)
{
    layer l = {matrix, matrix_stride, 1, NULL, size, size};
    for (int32_t i = 0; i < n; i += NDF_TILE)
        apply_layer(AS_IS, l, block + i, stride, lesser(NDF_TILE, n - i), out + i, stride);
}

INLINE float weighted_sum(const float *values, const float *weights, int32_t start, int32_t end)
{
    vfloat sum = {0};
    int32_t i = start;
    for (; i + LANES < end; i += LANES)
        sum += load(values + i) * load(weights + i);
    return sum_lanes(sum + keep(first_lanes(end - i), load(values + i) * load(weights + i)));
}

static void class_sums(const ndf_batch *batch, const float *block, int64_t stride,
                       int32_t n_inputs, float *sums)
{
    const int32_t *ends = batch->stratum_ends;
    for (int32_t c = 0, start = 0; c < batch->n_strata; start = ends[c++])
        for (int32_t j = 0; j < n_inputs; j++)
            *sums++ = weighted_sum(block + j * stride, batch->weights, start, ends[c]);
}

/* One pass over some units of the last hidden layer: it adds to the gradient of their biases and
 * of their weights on the output, and replaces their activations by their deltas. */
INLINE void leave_output(const int n_units, const float *output, const float *weights, int32_t n,
                         float *hidden, float *weight_gradient, float *bias_gradient)
{
    vfloat by_weight[4], by_bias[4], factors[4];
    UNROLL for (int u = 0; u < 4; u++) by_weight[u] = by_bias[u] = splat(0);
    UNROLL for (int u = 0; u < n_units; u++) factors[u] = splat(weights[u]);
    for (int32_t i = 0; i < n; i += LANES)
        UNROLL for (int u = 0; u < n_units; u++) {
            vfloat g = load(hidden + u * NDF_TILE_STRIDE + i), product = load(output + i) * g;
            vfloat delta = (product - product * g) * factors[u];
            by_weight[u] += product;
            by_bias[u] += delta;
            store(hidden + u * NDF_TILE_STRIDE + i, delta);
        }
    add_sums(n_units, by_weight, weight_gradient);
    add_sums(n_units, by_bias, bias_gradient);
}

INLINE float sum_row(const float *row, int32_t n)
{
    vfloat sum = {0};
    for (int32_t i = 0; i < n; i += LANES)
        sum += load(row + i);
    return sum_lanes(sum);
}

/* Pass the output's deltas back through the layers, adding to the gradient on the way. They lie
 * right after the rows of the hidden units, which become their deltas in turn. */
INLINE void backward(const ndf_shape *shape, const float *weights, int64_t n_weights,
                     const float *block, int64_t stride, int32_t n, float *deltas, float *gradient)
{
    int64_t offset = n_weights;
    gradient[n_weights - 1] += sum_row(deltas, n);
    for (int depth = shape->n_layers - 1; depth > 0; depth--) {
        int32_t n_inputs = shape->widths[depth], n_units = shape->widths[depth + 1];
        offset -= (int64_t)n_units * (n_inputs + 1);
        float *below = deltas - (int64_t)n_inputs * NDF_TILE_STRIDE;
        float *slopes = gradient + offset, *biases_below = slopes - n_inputs;
        int64_t u = 0;
        if (n_units == 1) {
            for (; u + 4 <= n_inputs; u += 4)
                leave_output(4, deltas, weights + offset + u, n, below + u * NDF_TILE_STRIDE,
                             slopes + u, biases_below + u);
            for (; u < n_inputs; u++)
                leave_output(1, deltas, weights + offset + u, n, below + u * NDF_TILE_STRIDE,
                             slopes + u, biases_below + u);
        } else {
            layer transposed = {weights + offset, 1, n_inputs, NULL, n_inputs, n_units};
            add_products(deltas, n_units, below, NDF_TILE_STRIDE, n_inputs, n, 0, slopes);
            apply_layer(TIMES_SLOPE, transposed, deltas, NDF_TILE_STRIDE, n, below,
                        NDF_TILE_STRIDE);
            for (; u < n_inputs; u++)
                biases_below[u] += sum_row(below + u * NDF_TILE_STRIDE, n);
        }
        deltas = below;
    }
    add_products(deltas, shape->widths[1], block, stride, shape->widths[0], n, 0, gradient);
}

INLINE void measure(const ndf_shape *shape, int64_t *n_weights, int64_t *n_hidden)
{
    *n_weights = 0, *n_hidden = -1;
    for (int depth = 0; depth < shape->n_layers; depth++) {
        *n_weights += (int64_t)shape->widths[depth + 1] * (shape->widths[depth] + 1);
        *n_hidden += shape->widths[depth + 1];
    }
}

static void backpropagate(const ndf_shape *shape, const float *weights, const float *block,
                          int64_t stride, int32_t n, const float *slopes, float *scratch,
                          float *gradient)
{
    int64_t n_weights, n_hidden;
    measure(shape, &n_weights, &n_hidden);
    float *output = scratch + n_hidden * NDF_TILE_STRIDE;
    if (n_hidden)
        forward(shape, weights, block, stride, n, scratch, output);
    for (int32_t i = 0; i < n; i += LANES)
        store(output + i, load(slopes + i));
    backward(shape, weights, n_weights, block, stride, n, output, gradient);
}

static double class_gradient(const ndf_shape *shape, const float *weights, const ndf_batch *batch,
                             const float *block, int64_t stride, int32_t start, int32_t end,
                             const double *left_posterior, const double *right_posterior,
                             int wanted, float *scratch, float *gradient, float *left_mass)
{
    int64_t n_weights, n_hidden;
    measure(shape, &n_weights, &n_hidden);
    float *left = scratch, *right = left + NDF_TILE_STRIDE, *hidden = right + NDF_TILE_STRIDE;
    float *output = hidden + n_hidden * NDF_TILE_STRIDE;
    const int32_t *ends = batch->stratum_ends;
    double likelihood = 0;
    int32_t first_class = 0;

    memset(gradient, 0, sizeof(float) * n_weights);
    memset(left_mass, 0, sizeof(float) * batch->n_strata);
    for (; start < end; start += NDF_TILE) {
        int32_t n = lesser(NDF_TILE, end - start);
        const float *sample_weights = batch->weights + start;
        while (ends[first_class] <= start)
            first_class++;

        /* Each run overwrites what the one before spilt, and the last one covers the padding. */
        for (int32_t c = first_class, from = 0; from < n; from = ends[c++] - start)
            for (int32_t i = from; i < lesser(n, ends[c] - start) + LANES - 1 && i < NDF_TILE;
                 i += LANES) {
                store(left + i, splat((float)left_posterior[c]));
                store(right + i, splat((float)right_posterior[c]));
            }

        forward(shape, weights, block + start, stride, n, hidden, output);
        vfloat log_sum = {0};
        for (int32_t i = 0; i < n; i += LANES) {
            vfloat odds = odds_against(load(output + i)), weight = load(sample_weights + i);
            vfloat both = load(left + i) + load(right + i) * odds;
            vfloat f = 1.0f / (1.0f + odds), left_share = load(left + i) / both;
            /* Equal to (piL - piR) f (1 - f) / P, the paper's output delta times the slope. */
            store(output + i, weight * (left_share - f));
            store(left + i, left_share);
            if (wanted & NDF_LIKELIHOOD)
                log_sum += weight * logarithm(both * f);
        }
        if (wanted & NDF_LIKELIHOOD)
            likelihood += sum_lanes(log_sum);

        for (int32_t c = first_class, from = 0; from < n; from = ends[c++] - start)
            left_mass[c] += weighted_sum(left, sample_weights, from, lesser(n, ends[c] - start));
        if (wanted & NDF_GRADIENT)
            backward(shape, weights, n_weights, block + start, stride, n, output, gradient);
    }
    return likelihood;
}

static void value_products(const ndf_batch *batch, const ndf_targets *targets, const float *block,
                           int64_t stride, int32_t n_inputs, float *products)
{
    float weighted[NDF_TILE_STRIDE];
    const float *values = targets->values;
    memset(products, 0, sizeof(float) * targets->n_outputs * n_inputs);
    for (int32_t k = 0; k < targets->n_outputs; k++, values += targets->stride, products += n_inputs)
        for (int32_t start = 0; start < batch->n_samples; start += NDF_TILE) {
            int32_t n = lesser(NDF_TILE, batch->n_samples - start);
            for (int32_t i = 0; i < n; i += LANES)
                store(weighted + i, load(batch->weights + start + i) * load(values + start + i));
            add_products(weighted, 1, block + start, stride, n_inputs, n, 0, products);
        }
}

/* log(1 + exp(z)) */
INLINE vfloat softplus(vfloat z)
{
    return maximum(z, splat(0)) + logarithm(1.0f + odds_against(magnitude(z)));
}

static double value_gradient(const ndf_shape *shape, const float *weights, const ndf_batch *batch,
                             const ndf_targets *targets, const float *block, int64_t stride,
                             int32_t start, int32_t end, const float *slopes, int wanted,
                             float *scratch, float *gradient, float *left_sums)
{
    int64_t n_weights, n_hidden, n_outputs = targets->n_outputs;
    measure(shape, &n_weights, &n_hidden);
    float *left = scratch, *hidden = left + NDF_TILE_STRIDE;
    float *output = hidden + n_hidden * NDF_TILE_STRIDE;
    double likelihood = 0;

    memset(gradient, 0, sizeof(float) * n_weights);
    memset(left_sums, 0, sizeof(float) * (n_outputs + 1));
    for (; start < end; start += NDF_TILE) {
        int32_t n = lesser(NDF_TILE, end - start);
        const float *values = targets->values + start;
        forward(shape, weights, block + start, stride, n, hidden, output);
        vfloat log_sum = {0}, left_weight = {0};
        for (int32_t i = 0; i < n; i += LANES) {
            vfloat prior = clamp(load(output + i), -15.0f, 15.0f);
            vfloat posterior = prior + slopes[n_outputs], weight = load(batch->weights + start + i);
            for (int64_t k = 0; k < n_outputs; k++)
                posterior += slopes[k] * load(values + k * targets->stride + i);
            vfloat to_left = weight * sigmoid(posterior);
            store(output + i, to_left - weight * sigmoid(prior));
            store(left + i, to_left);
            left_weight += to_left;
            if (wanted & NDF_LIKELIHOOD)
                log_sum += weight * (softplus(posterior) - softplus(prior));
        }
        if (wanted & NDF_LIKELIHOOD)
            likelihood += sum_lanes(log_sum);
        left_sums[n_outputs] += sum_lanes(left_weight);
        for (int64_t k = 0; k < n_outputs; k++)
            left_sums[k] += weighted_sum(values + k * targets->stride, left, 0, n);
        if (wanted & NDF_GRADIENT)
            backward(shape, weights, n_weights, block + start, stride, n, output, gradient);
    }
    return likelihood;
}

/* iRprop- with Riedmiller and Braun's factors. The penalty acts through the steepest one-sided
 * slope, and a penalised weight stops at zero rather than crossing it. */
static void rprop(int32_t n, const float *gradient, const float *penalized, float l1,
                  float *weights, float *steps, float *last_signs)
{
    const float growth = 1.2f, decay = 0.5f, least_step = 1e-6f, greatest_step = 2.0f;
    for (int32_t i = 0; i < n; i += LANES) {
        vfloat weight = load(weights + i), penalty = l1 * load(penalized + i);
        vfloat g = load(gradient + i);
        vfloat at_zero = with_sign_of(maximum(magnitude(g) - penalty, splat(0)), g);
        vfloat slope = choose(weight == 0.0f, at_zero, g - with_sign_of(penalty, weight));
        vfloat sign = keep(slope != 0.0f, with_sign_of(splat(1), slope));

        vfloat agreement = sign * load(last_signs + i);
        vfloat factor =
            choose(agreement > 0.0f, splat(growth), choose(agreement < 0.0f, splat(decay), splat(1)));
        vfloat step = clamp(load(steps + i) * factor, least_step, greatest_step);
        sign = keep(agreement >= 0.0f, sign);

        vfloat moved = weight + sign * step;
        store(weights + i, keep(~((moved * weight < 0.0f) & (penalty > 0.0f)), moved));
        store(steps + i, step);
        store(last_signs + i, sign);
    }
}

const ndf_training FOR_THIS_ISA(ndf_training) = {
    moments, standardize, scatter, multiply, class_sums, class_gradient,
    value_products, value_gradient, backpropagate, rprop,
};
