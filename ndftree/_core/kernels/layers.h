/* A network's forward pass. Routing compiles it without fused multiply-adds, training with them. */
#ifndef NDF_LAYERS_H
#define NDF_LAYERS_H

#include "vector.h"

/* AVX-512 has twice the registers. */
enum { PATCH_VECTORS = LANES == 16 ? 4 : 2 };

typedef struct {
    const float *weights;
    int64_t unit_step, input_step; /* swapping the two transposes the matrix */
    const float *biases;           /* or NULL */
    int32_t n_units, n_inputs;
} layer;

INLINE layer layer_at(const ndf_shape *shape, int depth, const float *weights)
{
    int32_t n_inputs = shape->widths[depth], n_units = shape->widths[depth + 1];
    return (layer){weights, n_inputs, 1, weights + (int64_t)n_units * n_inputs, n_units, n_inputs};
}

/* What becomes of a unit's sum. Going backwards, it replaces the unit's own activation. */
enum { AS_IS, SIGMOID, TIMES_SLOPE };

INLINE void finish(const int how, vfloat sum, float *out)
{
    if (how == TIMES_SLOPE)
        sum *= load(out) - load(out) * load(out);
    store(out, how == SIGMOID ? sigmoid(sum) : sum);
}

/* A patch of units by vectors of samples, small enough to stay in registers. Each sum starts at
 * its bias and takes the inputs in order, whatever the patch's size. */
INLINE void apply_patch(const int how, const int n_units, const int n_vectors, layer l,
                        int32_t unit, const float *in, int64_t in_stride, float *out,
                        int64_t out_stride)
{
    vfloat sums[4][4];
    const float *weights = l.weights + unit * l.unit_step;
    UNROLL for (int u = 0; u < n_units; u++)
        UNROLL for (int v = 0; v < n_vectors; v++)
            sums[u][v] = splat(l.biases ? l.biases[unit + u] : 0.0f);
    for (int32_t j = 0; j < l.n_inputs; j++, in += in_stride, weights += l.input_step)
        UNROLL for (int u = 0; u < n_units; u++)
            UNROLL for (int v = 0; v < n_vectors; v++)
                sums[u][v] += weights[u * l.unit_step] * load(in + v * LANES);
    UNROLL for (int u = 0; u < n_units; u++)
        UNROLL for (int v = 0; v < n_vectors; v++)
            finish(how, sums[u][v], out + (unit + u) * out_stride + v * LANES);
}

INLINE void apply_units(const int how, const int n_units, const int n_vectors, layer l,
                        int32_t unit, const float *in, int64_t in_stride, int32_t n, float *out,
                        int64_t out_stride)
{
    int32_t i = 0;
    for (; i + (n_vectors - 1) * LANES < n; i += n_vectors * LANES)
        apply_patch(how, n_units, n_vectors, l, unit, in + i, in_stride, out + i, out_stride);
    for (; i < n; i += LANES)
        apply_patch(how, n_units, 1, l, unit, in + i, in_stride, out + i, out_stride);
}

/* out = weights @ in + biases, and then `how` */
INLINE void apply_layer(const int how, layer l, const float *in, int64_t in_stride, int32_t n,
                        float *out, int64_t out_stride)
{
    int32_t unit = 0;
    for (; unit + 4 <= l.n_units; unit += 4)
        apply_units(how, 4, PATCH_VECTORS, l, unit, in, in_stride, n, out, out_stride);
    for (; unit < l.n_units; unit++)
        apply_units(how, 1, 4, l, unit, in, in_stride, n, out, out_stride);
}

/* Run one tile. `hidden` receives a row for each hidden unit, layer after layer. */
INLINE void forward(const ndf_shape *shape, const float *weights, const float *in, int64_t stride,
                    int32_t n, float *hidden, float *logits)
{
    int depth = 0;
    for (; depth < shape->n_layers - 1; depth++) {
        layer l = layer_at(shape, depth, weights);
        apply_layer(SIGMOID, l, in, stride, n, hidden, NDF_TILE_STRIDE);
        in = hidden;
        stride = NDF_TILE_STRIDE;
        weights = l.biases + l.n_units;
        hidden += (int64_t)l.n_units * NDF_TILE_STRIDE;
    }
    apply_units(AS_IS, 1, 4, layer_at(shape, depth, weights), 0, in, stride, n, logits, 0);
}

#endif
