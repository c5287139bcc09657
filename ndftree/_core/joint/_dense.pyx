"""Dense layers and their training, on blocks with a row for each unit and a column for each sample.

A block's last row holds ones, so a layer's last column of weights is its biases. Threads take
fixed parts of each product, so the caller should hold BLAS to one thread.
"""

from libc.stdint cimport int32_t

from .._kernels cimport MAX_LANES, AdamStep, kernels
from .._source cimport FeatureSource
from ..threads._parallel cimport STATIC, parallel_for

cdef enum:
    UNITS_PER_PART = 64
    WEIGHTS_PER_PART = 8192

BLOCK_MULTIPLE = MAX_LANES

cdef struct Reading:
    void* source
    const int32_t* features
    const float* means
    const int32_t* rows
    const float* noise  # or NULL
    float* out
    int64_t size, n

cdef struct Layer:
    int64_t n_units, m, n  # m inputs and n samples
    const float* weights
    const float* inputs
    float* outputs
    float* slopes
    float* gradient
    float* input_slopes

cdef struct Update:
    AdamStep step
    const float* gradient
    float* moments
    float* weights
    int64_t n


def read_block(FeatureSource source not None, const int32_t[::1] features, const float[::1] means,
               const int32_t[::1] rows, const float[::1] noise, float[:, ::1] out, int n_threads):
    """Write the rows' features less their means, with NaN as 0, and add `noise` if it is given."""
    cdef int64_t n = rows.shape[0], size = features.shape[0]
    if not (n % MAX_LANES == 0 and out.shape[1] == n and out.shape[0] > size == means.shape[0]
            and (noise is None or noise.shape[0] >= n * size)
            and _all_below(rows, source.n_samples) and _all_below(features, source.n_features)):
        raise ValueError("The arrays do not match.")
    cdef Reading reading = Reading(<void*>source, &features[0], &means[0], &rows[0], NULL,
                                   &out[0, 0], size, n)
    if noise is not None:
        reading.noise = &noise[0]
    with nogil:
        parallel_for(_read_part, &reading, count_parts(size, UNITS_PER_PART), n_threads, STATIC)


cdef void _read_part(void* context, int64_t part, int thread) noexcept nogil:
    cdef Reading reading = (<Reading*>context)[0]
    cdef int64_t first = part * UNITS_PER_PART, n = reading.n, j, i
    cdef int64_t count = min(reading.size - first, UNITS_PER_PART)
    cdef float* line
    cdef float value, mean
    (<FeatureSource>reading.source).fill(reading.features + first, count, reading.rows, n,
                                         reading.out + first * n, n)
    for j in range(first, first + count):
        line, mean = reading.out + j * n, reading.means[j]
        for i in range(n):
            value = line[i] - mean
            line[i] = value if value == value else -mean
        if reading.noise != NULL:
            for i in range(n):
                line[i] = line[i] + reading.noise[j * n + i]


cdef bint _all_below(const int32_t[::1] values, int32_t bound) noexcept:
    cdef Py_ssize_t i
    for i in range(values.shape[0]):
        if not 0 <= values[i] < bound:
            return False
    return True


def forward(const float[:, ::1] weights, const float[:, ::1] inputs, float[:, ::1] out,
            int n_threads):
    """Write `max(weights @ inputs, 0)` to all but the last row of `out`."""
    cdef int64_t n_units = weights.shape[0], m = inputs.shape[0], n = inputs.shape[1]
    if not (weights.shape[1] == m and out.shape[0] == n_units + 1 and out.shape[1] == n):
        raise ValueError("The arrays do not match.")
    cdef Layer layer = Layer(n_units, m, n, &weights[0, 0], &inputs[0, 0], &out[0, 0], NULL, NULL,
                             NULL)
    with nogil:
        parallel_for(_find_outputs, &layer, count_parts(n_units, UNITS_PER_PART), n_threads, STATIC)


cdef void _find_outputs(void* context, int64_t part, int thread) noexcept nogil:
    cdef const Layer* layer = <Layer*>context
    cdef int64_t first = part * UNITS_PER_PART, m = layer.m, n = layer.n, i
    cdef int64_t count = min(layer.n_units - first, UNITS_PER_PART)
    cdef float* values = layer.outputs + first * n
    product(Matrix(layer.weights + first * m, m, False), Matrix(layer.inputs, n, False), count, m,
            n, values)
    for i in range(count * n):
        values[i] = values[i] if values[i] > 0 else <float>0


def backward(const float[:, ::1] weights, const float[:, ::1] inputs, const float[:, ::1] outputs,
             float[:, ::1] slopes, float[:, ::1] gradient, float[:, ::1] input_slopes,
             int n_threads):
    """Given the loss's slopes at a layer's outputs, find those at its weights and its inputs.

    `slopes` is spoilt, and `input_slopes` may be None.
    """
    cdef int64_t n_units = weights.shape[0], m = inputs.shape[0], n = inputs.shape[1]
    if not (weights.shape[1] == gradient.shape[1] == m and gradient.shape[0] == n_units
            and slopes.shape[0] == outputs.shape[0] == n_units + 1
            and slopes.shape[1] == outputs.shape[1] == n
            and (input_slopes is None or input_slopes.shape[0] == m
                 and input_slopes.shape[1] == n)):
        raise ValueError("The arrays do not match.")
    cdef Layer layer = Layer(n_units, m, n, &weights[0, 0], &inputs[0, 0], <float*>&outputs[0, 0],
                             &slopes[0, 0], &gradient[0, 0], NULL)
    with nogil:
        parallel_for(_find_gradient, &layer, count_parts(n_units, UNITS_PER_PART), n_threads,
                     STATIC)
    if input_slopes is None:
        return
    layer.input_slopes = &input_slopes[0, 0]
    with nogil:
        parallel_for(_find_input_slopes, &layer, count_parts(m - 1, UNITS_PER_PART), n_threads,
                     STATIC)


cdef void _find_gradient(void* context, int64_t part, int thread) noexcept nogil:
    cdef const Layer* layer = <Layer*>context
    cdef int64_t first = part * UNITS_PER_PART, m = layer.m, n = layer.n, i
    cdef int64_t count = min(layer.n_units - first, UNITS_PER_PART)
    cdef float* slopes = layer.slopes + first * n
    cdef const float* values = layer.outputs + first * n
    for i in range(count * n):
        slopes[i] = slopes[i] if values[i] > 0 else <float>0
    product(Matrix(slopes, n, False), Matrix(layer.inputs, n, True), count, n, m,
            layer.gradient + first * m)


cdef void _find_input_slopes(void* context, int64_t part, int thread) noexcept nogil:
    cdef const Layer* layer = <Layer*>context
    cdef int64_t first = part * UNITS_PER_PART, m = layer.m, n = layer.n
    product(Matrix(layer.weights + first, m, True), Matrix(layer.slopes, n, False),
            min(m - 1 - first, UNITS_PER_PART), layer.n_units, n, layer.input_slopes + first * n)


def adam(AdamStep step, const float[::1] gradient, float[:, ::1] moments, float[::1] weights,
         int n_threads):
    """Move the weights one step against their gradient."""
    cdef int64_t n = weights.shape[0]
    if not (gradient.shape[0] == moments.shape[1] == n and moments.shape[0] == 2):
        raise ValueError("The arrays do not match.")
    cdef Update update = Update(step, &gradient[0], &moments[0, 0], &weights[0], n)
    with nogil:
        parallel_for(_update_part, &update, count_parts(n, WEIGHTS_PER_PART), n_threads, STATIC)


cdef void _update_part(void* context, int64_t part, int thread) noexcept nogil:
    cdef Update* update = <Update*>context
    cdef int64_t first = part * WEIGHTS_PER_PART
    kernels().soft.adam(&update.step, min(update.n - first, WEIGHTS_PER_PART),
                        update.gradient + first, update.moments + first,
                        update.moments + update.n + first, update.weights + first)
