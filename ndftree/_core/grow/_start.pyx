"""A network's first weights."""

from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t

from .._random cimport random_bell

# The length of a unit's weights along the chosen direction, and of the noise relative to that.
cdef float PERCEPTRON_GAIN = 3, HIDDEN_GAIN = 2
cdef float HIDDEN_NOISE = 1.2
# The sum of a unit's weights on a hidden layer.
cdef float UPPER_GAIN = 8


cdef void start_at_random(const Shape* shape, float* weights, uint64_t* random) noexcept nogil:
    """Give each unit's sum about unit variance, and centre it."""
    cdef int32_t depth, n_inputs, n_units, unit, j
    cdef float spread, total
    for depth in range(shape.n_layers):
        n_inputs, n_units = shape.widths[depth], shape.widths[depth + 1]
        # A sigmoid's output has about a quarter of its input's spread, around one half.
        spread = (4 if depth else 1) / sqrt(n_inputs)
        for unit in range(n_units):
            total = 0
            for j in range(n_inputs):
                weights[<int64_t>unit * n_inputs + j] = spread * random_bell(random)
                total += weights[<int64_t>unit * n_inputs + j]
            weights[<int64_t>n_units * n_inputs + unit] = -total / 2 if depth else 0
        weights += <int64_t>n_units * (n_inputs + 1)


cdef void start_along(const Shape* shape, float* weights, const float* direction, float middle,
                      uint64_t* random) noexcept nogil:
    """Point every unit, with some noise, along a direction, and centre it on a point there."""
    cdef int32_t depth, n_inputs, n_units, unit, j
    cdef float noise, gain, total, weight
    for depth in range(shape.n_layers):
        n_inputs, n_units = shape.widths[depth], shape.widths[depth + 1]
        if depth == 0:
            gain = PERCEPTRON_GAIN if shape.n_layers == 1 else HIDDEN_GAIN
            noise = HIDDEN_NOISE / sqrt(n_inputs)
        else:
            gain, noise = UPPER_GAIN / n_inputs, 1
        for unit in range(n_units):
            total = 0
            for j in range(n_inputs):
                weight = gain * (1 if depth else direction[j])
                if n_units > 1:
                    weight += gain * noise * random_bell(random)
                weights[<int64_t>unit * n_inputs + j] = weight
                total += weight
            weights[<int64_t>n_units * n_inputs + unit] = -total / 2 if depth else -gain * middle
        weights += <int64_t>n_units * (n_inputs + 1)
