"""The criteria for numbers: squared error and Poisson deviance. doc/method.md has the equations.

Both are the deviance of an exponential family, and differ only in a convex function `phi`. A set of
samples has the deviance `sum(w * phi(y)) - sum(w) * phi(mean)`, added over the outputs.
"""

from libc.math cimport INFINITY, fabs, log, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from .._kernels cimport (
    BatchView, Cut, InputBlock, Limits, Range, Shape, count_weights, kernels, stride_for,
)
from .._random cimport random_bell
from ._criterion cimport Criterion, Sample, Split, Summary

import numpy as np

from .._kernels import aligned_floats

# A child's dispersion is taken to be at least this share of its parent's, so that a perfect split
# has a finite likelihood.
cdef double LEAST_DISPERSION = 0.01
# In nats for each sample: what a network can hope to gain over the best threshold.
cdef double LIKELY_GAIN = 0.05
cdef int POWER_ITERATIONS = 2
# Counts that all lie this near their mean, as a share of it, are split by squared error.
cdef double NEARLY_NORMAL = 0.2


cdef class SquaredError(Criterion):
    """The squared error of the rows of `y`, as if each output were divided by its scale.

    Every label is 0. A leaf holds its weight, each output's mean, and their mean variance.
    """

    def __init__(self, y, scales, impurity_unit=1.0, max_inputs=0):
        self.y, self.scales, self.impurity_unit = y, scales, impurity_unit
        if not 0 < self.y.shape[1] == self.scales.shape[0]:
            raise ValueError("Each output needs a scale.")
        self.leaf_width = self.targets.n_outputs = self.y.shape[1]
        self.n_parameters = self.leaf_width + 1
        self.n_strata = 1
        self.stratum_ends, self.stratum_weights = np.empty(1, np.int32), np.empty(1)
        self.sums, self.left_sums = np.empty((2, self.leaf_width))
        self.slopes = np.zeros(self.n_parameters, np.float32)
        self.products = np.empty(self.leaf_width * (max_inputs + 1), np.float32)
        self.phis = np.empty(0)

    def __reduce__(self):
        return type(self), (np.asarray(self.y), np.asarray(self.scales), self.impurity_unit)

    cdef Criterion spawn(self, int32_t max_inputs):
        return type(self)(self.y, self.scales, self.impurity_unit, max_inputs)

    cdef bint has_target(self, const Sample* sample) noexcept nogil:
        return sample.label == 0 and sample.row < self.y.shape[0]

    cdef double phi(self, double mean) noexcept nogil:
        return mean * mean

    cdef double phi_slope(self, double mean) noexcept nogil:
        return 2 * mean

    cdef int reset(self, const Sample* samples, int32_t n) except -1 nogil:
        cdef int32_t k, i
        cdef double weight = 0, squares = 0, variance, sum_of_squared_variances = 0
        self._reserve(n)
        self.samples = samples
        for k in range(self.leaf_width):
            variance = _variance(self.y, k, 1 / self.scales[k], samples, n, &weight, &self.sums[k])
            squares += variance
            sum_of_squared_variances += variance * variance
        self.stratum_ends[0], self.stratum_weights[0] = n, weight
        self.total = Summary(n, weight, 0)
        self.is_pure = not sum_of_squared_variances > 0
        # Outputs that hardly vary within the node add no evidence.
        self.n_terms = weight * (1 if self.is_pure else squares**2 / sum_of_squared_variances)
        self.variety = sqrt(squares / self.leaf_width)
        self.likely_gain = LIKELY_GAIN * self.n_terms

        for i in range(n):
            self.phis[i] = 0
        self._rescale(1 if self.is_pure else self.variety)
        self.deviance = max(self.total_phi - self._explained(&self.sums[0], weight), 1e-300)
        self.total.impurity = self.deviance * self.to_impurity
        self.cost = self._cost(0)
        return 0

    cdef int _reserve(self, int32_t n) except -1 nogil:
        if n > self.phis.shape[0]:
            with gil:
                self.values = aligned_floats(self.leaf_width * stride_for(n))
                self.phis = np.empty(n)
        self.targets.values, self.targets.stride = &self.values[0], stride_for(n)
        return 0

    cdef void _rescale(self, double deviation) noexcept nogil:
        """Write `values` and `phis`, and turn `sums` from the outputs' means into their sums."""
        cdef const Sample* samples = self.samples
        cdef int32_t k, i
        cdef double mean, factor, total, total_phi = 0, weighted
        cdef float* values
        for k in range(self.leaf_width):
            values, total = &self.values[k * self.targets.stride], 0
            mean, factor = self.sums[k], 1 / (self.scales[k] * deviation)
            for i in range(self.total.n_samples):
                values[i] = (self.y[samples[i].row, k] - mean) * factor
                weighted = <double>samples[i].weight * values[i]
                total += weighted
                self.phis[i] += weighted * values[i]
                total_phi += weighted * values[i]
            self.sums[k] = total
        self.total_phi, self.to_impurity = total_phi, deviation * deviation

    cdef double _explained(self, const double* sums, double weight) noexcept nogil:
        """Return the part of some samples' `phis` that their means account for."""
        cdef double total = 0
        cdef int32_t k
        if weight > 0:
            for k in range(self.leaf_width):
                total += weight * self.phi(sums[k] / weight)
        return total

    cdef double _cost(self, double gain) noexcept nogil:
        """Return minus the log-likelihood at the best dispersion, plus enough to stay above 0."""
        return self.n_terms / 2 * log(1 + max(1 - gain / self.deviance, 0) / LEAST_DISPERSION)

    cdef Split evaluate(self, const uint8_t* goes_left) noexcept nogil:
        cdef const Sample* samples = self.samples
        cdef const float* values
        cdef int32_t n = self.total.n_samples, k, i, n_left = 0
        cdef double weight = 0, phi = 0, total, part, right_weight = 0
        cdef bint is_allowed = True
        for i in range(n):
            part = samples[i].weight * goes_left[i]
            n_left += goes_left[i]
            weight += part
            right_weight += samples[i].weight - part
            phi += self.phis[i] * goes_left[i]
        for k in range(self.leaf_width):
            values, total = self.targets.values + k * self.targets.stride, 0
            for i in range(n):
                total += <double>(samples[i].weight * goes_left[i]) * values[i]
            self.left_sums[k] = total
            is_allowed &= not self.targets.are_counts or 0 < total < self.sums[k]
        if not is_allowed:
            return Split(Summary(0, 0, 0), self.total, self.cost)

        cdef double left = max(phi - self._explained(&self.left_sums[0], weight), 0)
        cdef double gain = min(self._gain(weight, right_weight), self.deviance)
        left = min(left, self.deviance - gain)
        return Split(
            Summary(n_left, weight, left * self.to_impurity),
            Summary(n - n_left, right_weight, (self.deviance - gain - left) * self.to_impurity),
            self._cost(gain),
        )

    cdef double _gain(self, double left_weight, double right_weight) noexcept nogil:
        """Return the fall in deviance if the left child has `left_sums`."""
        cdef double gain = -self._explained(&self.sums[0], self.total.weight)
        cdef int32_t k
        if not (left_weight > 0 and right_weight > 0):
            return 0
        for k in range(self.leaf_width):
            gain += left_weight * self.phi(self.left_sums[k] / left_weight)
            gain += right_weight * self.phi((self.sums[k] - self.left_sums[k]) / right_weight)
        return max(gain, 0)

    cdef void best_cuts(self, const BatchView* batch, InputBlock block, const Range* ranges,
                        int32_t n_bins, Limits limits, Cut* cuts) noexcept nogil:
        cdef double unsplit = self.total_phi - self.deviance
        cdef int32_t j
        kernels().cutting.value_cuts(batch, &self.targets, block.values, block.stride,
                                     block.n_inputs, ranges, n_bins, limits, cuts)
        for j in range(block.n_inputs):
            if cuts[j].cost < INFINITY:
                cuts[j].cost = self._cost(-cuts[j].cost - unsplit)

    cdef float find_direction(self, const BatchView* batch, InputBlock whitened, float* direction,
                              uint64_t* random) noexcept nogil:
        """Find the least-squares direction: the whitened inputs' products with the targets."""
        cdef int32_t m = whitened.n_inputs, n_outputs = self.leaf_width, j, k
        cdef float* products = &self.products[0]
        cdef float* mixture = products + <int64_t>n_outputs * m
        cdef float length
        kernels().training.value_products(batch, &self.targets, whitened.values, whitened.stride,
                                          m, products)
        for k in range(n_outputs):
            mixture[k] = random_bell(random) if k else 1
        for _ in range(1 if n_outputs == 1 else POWER_ITERATIONS):
            length = 0
            for j in range(m):
                direction[j] = 0
                for k in range(n_outputs):
                    direction[j] += mixture[k] * products[<int64_t>k * m + j]
                length += direction[j] * direction[j]
            for j in range(m):
                if length > 1e-12:
                    direction[j] /= sqrt(length)
                else:  # no straight line explains anything, as in XOR
                    direction[j] = random_bell(random) / sqrt(m)
            for k in range(n_outputs):
                mixture[k] = 0
                for j in range(m):
                    mixture[k] += direction[j] * products[<int64_t>k * m + j] / self.total.weight
        return 0

    cdef void start_children(self) noexcept nogil:
        cdef int32_t k
        for k in range(self.n_parameters):
            self.slopes[k] = 0
        self.right_likelihood = -self.n_terms / 2

    cdef double gradient(self, const BatchView* batch, InputBlock whitened, const Shape* shape,
                         const float* weights, int32_t start, int32_t end, int wanted,
                         float* scratch, float* out) noexcept nogil:
        return kernels().training.value_gradient(
            shape, weights, batch, &self.targets, whitened.values, whitened.stride, start, end,
            &self.slopes[0], wanted, scratch, out, out + count_weights(shape))

    cdef double update_children(self, const float* sums) noexcept nogil:
        """Refit the children from the left one's part of each output's sum, and of the weight.

        The kernel's likelihood is relative to the right child's density, so that is returned.
        """
        cdef double weight = self.total.weight, before = self.right_likelihood
        cdef double least = 1e-4 * weight  # as with eq. 8, a child must never vanish
        cdef double left_weight = min(max(<double>sums[self.leaf_width], 0), weight) + least
        cdef double right_weight = weight + 2 * least - left_weight
        cdef double mean, left, right, offset = 0, distance = 0
        cdef int32_t k
        for k in range(self.leaf_width):
            self.left_sums[k] = sums[k]
        cdef double gain = self._gain(left_weight - least, right_weight - least)
        cdef double share = max(1 - gain / self.deviance, LEAST_DISPERSION)
        cdef double precision = self.n_terms / (2 * share * self.deviance)
        for k in range(self.leaf_width):
            mean = self.sums[k] / weight
            left = (sums[k] + least * mean) / left_weight
            right = (self.sums[k] - sums[k] + least * mean) / right_weight
            self.slopes[k] = precision * (self.phi_slope(left) - self.phi_slope(right))
            offset += self._unit_deviance(0, right) - self._unit_deviance(0, left)
            distance += self._unit_deviance(mean, right)
        self.slopes[self.leaf_width] = precision * offset
        self.right_likelihood = (-precision * (self.deviance + weight * distance)
                                 - self.n_terms / 2 * log(share))
        return before

    cdef double _unit_deviance(self, double value, double mean) noexcept nogil:
        return self.phi(value) - self.phi(mean) - self.phi_slope(mean) * (value - mean)

    cdef dict leaf_arrays(self, Sample* samples, const int32_t[::1] leaf_n_samples):
        cdef Py_ssize_t n_leaves = leaf_n_samples.shape[0], leaf
        cdef double[::1] weights = np.empty(n_leaves), impurities = np.zeros(n_leaves)
        cdef double[:, ::1] means = np.empty((n_leaves, self.leaf_width))
        cdef int32_t k
        with nogil:
            for leaf in range(n_leaves):
                for k in range(self.leaf_width):
                    impurities[leaf] += _variance(self.y, k, 1, samples, leaf_n_samples[leaf],
                                                  &weights[leaf], &means[leaf, k]) / self.leaf_width
                samples += leaf_n_samples[leaf]
        return {"leaf_weights": weights, "leaf_values": means, "leaf_impurities": impurities}


cdef class Poisson(SquaredError):
    """The Poisson deviance. No child may have a mean of 0, which could predict no other count."""

    cdef double phi(self, double mean) noexcept nogil:
        if not self.targets.are_counts:
            return mean * mean
        return 2 * mean * log(mean) if mean > 0 else 0

    cdef double phi_slope(self, double mean) noexcept nogil:
        return 2 * log(max(mean, 1e-12)) + 2 if self.targets.are_counts else 2 * mean

    cdef bint _are_nearly_normal(self) noexcept nogil:
        """Return whether all counts lie so near their mean that float32 would lose the deviance."""
        cdef int32_t k, i
        cdef double mean
        for k in range(self.leaf_width):
            mean = self.sums[k]
            for i in range(self.total.n_samples):
                if not fabs(self.y[self.samples[i].row, k] - mean) < NEARLY_NORMAL * mean:
                    return False
        return True

    cdef void _rescale(self, double deviation) noexcept nogil:
        """Divide the counts by their mean, since a shift would move their zero."""
        cdef const Sample* samples = self.samples
        cdef int32_t k, i
        cdef double mean = 1e-300, phi
        cdef float* values
        for k in range(self.leaf_width):
            mean += self.sums[k] / self.scales[k] / self.leaf_width
        self.targets.are_counts = not self._are_nearly_normal()
        if not self.targets.are_counts:
            SquaredError._rescale(self, deviation)
            self.to_impurity /= mean
            return
        self.total_phi, self.to_impurity = 0, mean
        for k in range(self.leaf_width):
            values, self.sums[k] = &self.values[k * self.targets.stride], 0
            for i in range(self.total.n_samples):
                values[i] = self.y[samples[i].row, k] / self.scales[k] / mean
                phi = samples[i].weight * self.phi(values[i])
                self.sums[k] += <double>samples[i].weight * values[i]
                self.phis[i] += phi
                self.total_phi += phi


cdef inline double _variance(const double[:, ::1] y, int32_t output, double factor,
                             const Sample* samples, int32_t n, double* weight,
                             double* mean) noexcept nogil:
    """Return the variance of `factor` times an output, and write its weight and its plain mean.

    Measuring from a sample keeps the digits of 1e9 plus noise, and gives equal values exactly 0.
    """
    cdef double origin = y[samples[0].row, output], total = 0, first = 0, second = 0, step
    cdef int32_t i
    for i in range(n):
        step = (y[samples[i].row, output] - origin) * factor
        total += samples[i].weight
        first += samples[i].weight * step
        second += samples[i].weight * step * step
    first /= total
    weight[0], mean[0] = total, origin + first / factor
    return max(second / total - first * first, 1e-16 * first * first)
