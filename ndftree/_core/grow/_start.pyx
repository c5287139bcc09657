"""A network's first weights."""

from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t

from .._kernels cimport kernels
from .._random cimport random_bell

# The length of a unit's weights along the chosen direction, and of the noise relative to that.
cdef float PERCEPTRON_GAIN = 3, HIDDEN_GAIN = 2, HIDDEN_NOISE = 1.2
# The sum of a unit's weights on a hidden layer.
cdef float UPPER_GAIN = 8
cdef int POWER_ITERATIONS = 2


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


cdef void start_from_means(const Shape* shape, float* weights, Batch batch, const float* whitened,
                           float* scratch, uint64_t* random) noexcept nogil:
    """Point every unit, with some noise, along a direction that spreads the class means."""
    cdef int32_t depth, n_inputs, n_units, unit, j
    cdef float* direction = scratch
    cdef float noise, gain, total, weight
    cdef float* sums = scratch + batch.n_inputs
    cdef float middle = _separate_means(batch, whitened, direction, sums, random)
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


cdef float _separate_means(Batch batch, const float* whitened, float* direction, float* sums,
                           uint64_t* random) noexcept nogil:
    """Find a unit direction by power iteration on the between-class scatter.

    Returns the point along it that lies halfway between the classes on either side.
    """
    cdef int32_t m = batch.n_inputs, n_classes = batch.view.n_classes, c, j
    cdef const double* class_weights = &batch.criterion.class_weights[0]
    cdef float* positions = sums + <int64_t>n_classes * m
    cdef const float* row
    cdef float length, position
    kernels().training.class_sums(&batch.view, whitened, batch.stride, m, sums)
    for c in range(n_classes):
        positions[c] = random_bell(random) / sqrt(class_weights[c])
    for _ in range(1 if n_classes == 2 else POWER_ITERATIONS):
        for j in range(m):
            direction[j] = 0
        for c in range(n_classes):
            row, position = sums + <int64_t>c * m, positions[c]
            for j in range(m):
                direction[j] += position * row[j]
        length = 0
        for j in range(m):
            length += direction[j] * direction[j]
        if not length > 1e-12:  # the means coincide, as in XOR
            for j in range(m):
                direction[j] = random_bell(random)
            length = m
        length = 1 / sqrt(length)
        for j in range(m):
            direction[j] *= length
        for c in range(n_classes):
            row, position = sums + <int64_t>c * m, 0
            for j in range(m):
                position += direction[j] * row[j]
            positions[c] = position / class_weights[c]

    cdef double[2] moments = [0, 0]
    cdef double[2] weights = [0, 0]
    for c in range(n_classes):
        moments[positions[c] > 0] += positions[c] * class_weights[c]
        weights[positions[c] > 0] += class_weights[c]
    if weights[0] == 0 or weights[1] == 0:
        return 0
    return (moments[0] / weights[0] + moments[1] / weights[1]) / 2
