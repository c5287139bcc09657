"""The paper's criterion, for classes. Each stratum is one of the classes that are present."""

cimport cython
from libc.math cimport INFINITY, log, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport qsort

from .._kernels cimport BatchView, Cut, InputBlock, Limits, Range, Shape, count_weights, kernels
from .._random cimport random_bell
from ._criterion cimport Criterion, Sample, Split, Summary

import numpy as np

# Eq. 8 is multiplicative, so a posterior that reached zero could never recover.
cdef double LEAST_POSTERIOR = 1e-6
cdef int POWER_ITERATIONS = 2


cdef inline double x_log_x(double x) noexcept nogil:
    return x * log(x) if x > 0 else 0


@cython.final
cdef class Likelihood(Criterion):
    """The entropy of the samples' labels. A leaf lists its classes' weights."""

    cdef bint is_even  # whether the samples of each class weigh the same
    cdef readonly double[::1] left_posterior, right_posterior
    cdef float[::1] class_sums

    def __init__(self, n_classes, max_inputs=0):
        self.leaf_width = n_classes
        self.impurity_unit = log(2)
        self.stratum_ends = np.empty(n_classes, np.int32)
        self.stratum_weights, self.left_posterior, self.right_posterior = np.empty((3, n_classes))
        self.class_sums = np.empty(n_classes * (max_inputs + 1), np.float32)

    def __reduce__(self):
        return Likelihood, (self.leaf_width,)

    cdef Criterion spawn(self, int32_t max_inputs):
        return Likelihood(self.leaf_width, max_inputs)

    cdef bint has_target(self, const Sample* sample) noexcept nogil:
        return 0 <= sample.label < self.leaf_width

    cdef int reset(self, const Sample* samples, int32_t n) except -1 nogil:
        cdef int32_t i = 0, c = 0, start
        cdef double weight
        self.samples = samples
        self.total = Summary(n, 0, 0)
        self.is_even = True
        while i < n:
            start = i
            while i < n and (samples[i].label == samples[start].label
                             and samples[i].weight == samples[start].weight):
                i += 1
            weight = <double>(i - start) * samples[start].weight
            while i < n and samples[i].label == samples[start].label:
                weight += samples[i].weight
                self.is_even = False
                i += 1
            self.stratum_ends[c] = i
            self.stratum_weights[c] = weight
            self.total.weight += weight
            self.total.impurity -= x_log_x(weight)
            c += 1
        self.cost = self.total.impurity = self.total.impurity + x_log_x(self.total.weight)
        self.likely_gain = INFINITY
        self.n_strata = self.n_parameters = c
        self.is_pure = c == 1
        self.variety = <double>c / self.leaf_width
        return 0

    cdef Split evaluate(self, const uint8_t* goes_left) noexcept nogil:
        """Evaluate eq. 4 at its best posteriors, which ranks splits as information gain does."""
        cdef Summary left = Summary(0, 0, 0), right = Summary(0, 0, 0)
        cdef const Sample* samples = self.samples
        cdef int32_t c, i, start = 0, end, n_left
        cdef double to_left, to_right, part
        for c in range(self.n_strata):
            end, n_left = self.stratum_ends[c], 0
            for i in range(start, end):
                n_left += goes_left[i]
            if self.is_even:
                to_left = <double>n_left * samples[start].weight
                to_right = <double>(end - start - n_left) * samples[start].weight
            else:
                to_left = to_right = 0
                for i in range(start, end):
                    part = samples[i].weight * goes_left[i]
                    to_left += part
                    to_right += samples[i].weight - part
            start = end
            left.n_samples += n_left
            left.weight += to_left
            right.weight += to_right
            left.impurity -= x_log_x(to_left)
            right.impurity -= x_log_x(to_right)
        right.n_samples = self.total.n_samples - left.n_samples
        left.impurity += x_log_x(left.weight)
        right.impurity += x_log_x(right.weight)
        return Split(left, right, left.impurity + right.impurity)

    cdef void best_cuts(self, const BatchView* batch, InputBlock block, const Range* ranges,
                        int32_t n_bins, Limits limits, Cut* cuts) noexcept nogil:
        kernels().cutting.class_cuts(batch, block.values, block.stride, block.n_inputs, ranges,
                                     n_bins, limits, cuts)

    cdef float find_direction(self, const BatchView* batch, InputBlock whitened, float* direction,
                              uint64_t* random) noexcept nogil:
        """Find the between-class scatter's main direction by power iteration, and its middle."""
        cdef int32_t m = whitened.n_inputs, n_classes = self.n_strata, c, j
        cdef const double* class_weights = &self.stratum_weights[0]
        cdef float* sums = &self.class_sums[0]
        cdef float* positions = sums + <int64_t>n_classes * m
        cdef const float* row
        cdef float length, position
        kernels().training.class_sums(batch, whitened.values, whitened.stride, m, sums)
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

    cdef void start_children(self) noexcept nogil:
        cdef int32_t c
        for c in range(self.n_strata):
            self.left_posterior[c] = self.right_posterior[c] = max(
                self.stratum_weights[c] / self.total.weight, LEAST_POSTERIOR)

    cdef double gradient(self, const BatchView* batch, InputBlock whitened, const Shape* shape,
                         const float* weights, int32_t start, int32_t end, int wanted,
                         float* scratch, float* out) noexcept nogil:
        return kernels().training.class_gradient(
            shape, weights, batch, whitened.values, whitened.stride, start, end,
            &self.left_posterior[0], &self.right_posterior[0], wanted, scratch, out,
            out + count_weights(shape))

    cdef double update_children(self, const float* left_mass) noexcept nogil:
        """Apply eq. 8, from each class's weight that the left child accounts for."""
        cdef int32_t c
        cdef double left_total = 0, right_total = 0, least = LEAST_POSTERIOR * self.total.weight
        for c in range(self.n_strata):
            self.left_posterior[c] = max(<double>left_mass[c], least)
            self.right_posterior[c] = max(self.stratum_weights[c] - left_mass[c], least)
            left_total += self.left_posterior[c]
            right_total += self.right_posterior[c]
        left_total, right_total = 1 / left_total, 1 / right_total
        for c in range(self.n_strata):
            self.left_posterior[c] *= left_total
            self.right_posterior[c] *= right_total
        return 0

    cdef dict leaf_arrays(self, Sample* samples, const int32_t[::1] leaf_n_samples):
        cdef Py_ssize_t n_leaves = leaf_n_samples.shape[0], leaf, i, entry = -1
        cdef int32_t[::1] sizes = np.empty(n_leaves, np.int32)
        cdef Sample* leaf_samples = samples
        with nogil:
            for leaf in range(n_leaves):
                sizes[leaf] = _count_classes(leaf_samples, leaf_n_samples[leaf])
                leaf_samples += leaf_n_samples[leaf]
        cdef int32_t[::1] classes = np.empty(np.sum(sizes, dtype=np.int64), np.int32)
        cdef double[::1] weights = np.zeros(classes.shape[0])
        with nogil:
            for leaf in range(n_leaves):
                for i in range(leaf_n_samples[leaf]):
                    entry += i == 0 or samples[i].label != classes[entry]
                    classes[entry] = samples[i].label
                    weights[entry] += samples[i].weight
                samples += leaf_n_samples[leaf]
        return {"leaf_sizes": sizes, "leaf_classes": classes, "leaf_weights": weights}


cdef int _compare_samples(const void* first, const void* second) noexcept nogil:
    cdef const Sample* a = <const Sample*>first
    cdef const Sample* b = <const Sample*>second
    return a.label - b.label if a.label != b.label else a.row - b.row


cdef int32_t _count_classes(Sample* samples, int32_t n) noexcept nogil:
    cdef int32_t i, count = 1
    for i in range(1, n):
        if samples[i].label < samples[i - 1].label:  # a pruned node keeps its children's order
            qsort(samples, n, sizeof(Sample), _compare_samples)
            return _count_classes(samples, n)
        count += samples[i].label != samples[i - 1].label
    return count
