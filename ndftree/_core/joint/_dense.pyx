"""Dense layers and their training, on blocks with a row for each unit and a column for each sample.

A block's last row holds ones, so a layer's last column of weights is its biases. Threads take
fixed parts of each product, so the caller should hold BLAS to one thread.
"""

from cython.parallel cimport prange
from libc.stdint cimport int32_t

from .._kernels cimport MAX_LANES, AdamStep, kernels
from .._source cimport FeatureSource

cdef enum:
    UNITS_PER_PART = 64
    WEIGHTS_PER_PART = 8192

BLOCK_MULTIPLE = MAX_LANES


def read_block(FeatureSource source not None, const int32_t[::1] features, const float[::1] means,
               const int32_t[::1] rows, const float[::1] noise, float[:, ::1] out, int n_threads):
    """Write the rows' features less their means, with NaN as 0, and add `noise` if it is given."""
    cdef int64_t n = rows.shape[0], size = features.shape[0], part, j, i
    cdef float* line
    cdef float value, mean
    cdef const float* jitter = NULL
    if not (n % MAX_LANES == 0 and out.shape[1] == n and out.shape[0] > size == means.shape[0]
            and (noise is None or noise.shape[0] >= n * size)
            and _all_below(rows, source.n_samples) and _all_below(features, source.n_features)):
        raise ValueError("The arrays do not match.")
    if noise is not None:
        jitter = &noise[0]
    for part in prange(count_parts(size, UNITS_PER_PART), nogil=True, num_threads=n_threads,
                       schedule="static"):
        j = part * UNITS_PER_PART
        source.fill(&features[j], min(size - j, UNITS_PER_PART), &rows[0], n, &out[j, 0], n)
        for j in range(j, min(size, j + UNITS_PER_PART)):
            line, mean = &out[j, 0], means[j]
            for i in range(n):
                value = line[i] - mean
                line[i] = value if value == value else -mean
            if jitter != NULL:
                for i in range(n):
                    line[i] = line[i] + jitter[j * n + i]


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
    cdef int64_t part, first, count, i
    cdef float* values
    if not (weights.shape[1] == m and out.shape[0] == n_units + 1 and out.shape[1] == n):
        raise ValueError("The arrays do not match.")
    for part in prange(count_parts(n_units, UNITS_PER_PART), nogil=True, num_threads=n_threads,
                       schedule="static"):
        first = part * UNITS_PER_PART
        count, values = min(n_units - first, UNITS_PER_PART), &out[first, 0]
        product(Matrix(&weights[first, 0], m, False), Matrix(&inputs[0, 0], n, False), count, m, n,
                values)
        for i in range(count * n):
            values[i] = values[i] if values[i] > 0 else <float>0


def backward(const float[:, ::1] weights, const float[:, ::1] inputs, const float[:, ::1] outputs,
             float[:, ::1] slopes, float[:, ::1] gradient, float[:, ::1] input_slopes,
             int n_threads):
    """Given the loss's slopes at a layer's outputs, find those at its weights and its inputs.

    `slopes` is spoilt, and `input_slopes` may be None.
    """
    cdef int64_t n_units = weights.shape[0], m = inputs.shape[0], n = inputs.shape[1]
    cdef int64_t part, first, count, i
    cdef float* own
    cdef const float* values
    if not (weights.shape[1] == gradient.shape[1] == m and gradient.shape[0] == n_units
            and slopes.shape[0] == outputs.shape[0] == n_units + 1
            and slopes.shape[1] == outputs.shape[1] == n
            and (input_slopes is None or input_slopes.shape[0] == m
                 and input_slopes.shape[1] == n)):
        raise ValueError("The arrays do not match.")
    for part in prange(count_parts(n_units, UNITS_PER_PART), nogil=True, num_threads=n_threads,
                       schedule="static"):
        first = part * UNITS_PER_PART
        count, own = min(n_units - first, UNITS_PER_PART), &slopes[first, 0]
        values = &outputs[first, 0]
        for i in range(count * n):
            own[i] = own[i] if values[i] > 0 else <float>0
        product(Matrix(own, n, False), Matrix(&inputs[0, 0], n, True), count, n, m,
                &gradient[first, 0])
    if input_slopes is None:
        return
    for part in prange(count_parts(m - 1, UNITS_PER_PART), nogil=True, num_threads=n_threads,
                       schedule="static"):
        first = part * UNITS_PER_PART
        product(Matrix(&weights[0, first], m, True), Matrix(&slopes[0, 0], n, False),
                min(m - 1 - first, UNITS_PER_PART), n_units, n, &input_slopes[first, 0])


def adam(AdamStep step, const float[::1] gradient, float[:, ::1] moments, float[::1] weights,
         int n_threads):
    """Move the weights one step against their gradient."""
    cdef int64_t n = weights.shape[0], part, first
    if not (gradient.shape[0] == moments.shape[1] == n and moments.shape[0] == 2):
        raise ValueError("The arrays do not match.")
    for part in prange(count_parts(n, WEIGHTS_PER_PART), nogil=True, num_threads=n_threads,
                       schedule="static"):
        first = part * WEIGHTS_PER_PART
        kernels().soft.adam(&step, min(n - first, WEIGHTS_PER_PART), &gradient[first],
                            &moments[0, first], &moments[1, first], &weights[first])
