"""The criterion of boosting, which sees only a loss's gradients and hessians.

The score of some samples is `sum(g) ** 2 / (sum(h) + l2)`, added over the gradients: twice the fall
in loss that one Newton step promises. doc/method.md has the equations.
"""

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport uint8_t
from libc.string cimport memset

from .._kernels cimport BatchView, Cut, InputBlock, Limits, Range, kernels
from ..grow._criterion cimport Criterion, Sample, Summary

import numpy as np

cdef int64_t SAMPLE_STRIDE = sizeof(Sample) // sizeof(int32_t)


cdef class Newton(SquaredError):
    """The gain of a Newton step. `terms` has one or two planes, with four numbers for each row.

    They are 1, the hessian, and then `n_gradients` of minus the gradient, with zeros after those.
    A sample's weight is its hessian, so a network is trained by least squares on `-g / h`.
    """

    def __init__(self, terms, n_gradients, l2, max_inputs=0):
        super().__init__(np.empty((0, n_gradients)), np.ones(n_gradients), 1.0, max_inputs)
        self.terms, self.l2 = terms, l2
        self.is_for_batches = max_inputs > 0
        if terms.shape[::2] != (1 + (n_gradients > 2), 4) or n_gradients > MOST_GRADIENTS:
            raise ValueError("The terms do not suit the number of gradients.")
        self.likely_gain, self.variety = INFINITY, 1

    cdef Criterion spawn(self, int32_t max_inputs):
        return Newton(np.asarray(self.terms), self.leaf_width, self.l2, max_inputs)

    cdef bint has_target(self, const Sample* sample) noexcept nogil:
        return sample.label == 0 and sample.row < self.terms.shape[1]

    cdef int reset(self, const Sample* samples, int32_t n) except -1 nogil:
        cdef TermSums sums = self.add_up(&samples.row, SAMPLE_STRIDE, n)
        self.samples = samples
        self.describe(&sums, n)
        return self._write_targets() if self.is_for_batches else 0

    cdef TermSums add_up(self, const int32_t* rows, int64_t stride, int32_t n) noexcept nogil:
        cdef double squares[8]
        cdef TermSums sums
        cdef Terms terms
        cdef int32_t k
        memset(&sums, 0, sizeof(TermSums))
        for k in range(self.terms.shape[0]):
            terms = self.plane(k, rows, stride)
            kernels().histograms.totals(&terms, n, sums.totals + 4 * k, squares + 4 * k)
        for k in range(2, 2 + self.leaf_width):
            sums.size += squares[k]
        return sums

    cdef void describe(self, const TermSums* sums, int32_t n) noexcept nogil:
        cdef double size = sums.size, spread = size
        cdef int32_t k
        for k in range(2, 2 + self.leaf_width):
            spread -= sums.totals[k] * sums.totals[k] / n
        self.sums_of_terms, self.score = sums[0], self._score(sums.totals)
        self.total = Summary(n, sums.totals[1], -self.score)
        self.stratum_ends[0], self.stratum_weights[0] = n, sums.totals[1]
        self.is_pure = not spread > 1e-5 * size
        # Under chance, a gain over the gradients' own dispersion is chi-squared, for any loss.
        spread = max(spread, 1e-5 * size, 1e-60)
        self.nats_per_gain = self.leaf_width * self.sums_of_terms.totals[1] / (2 * spread)
        self.cost = 2.0 * n * self.leaf_width

    cdef int _write_targets(self) except -1 nogil:
        """Write the steps `-g / h` as targets, in the unit that suits the batch's new weights."""
        cdef const Sample* samples = self.samples
        cdef int32_t n = self.total.n_samples, k, i
        cdef float weight = 0, squares, step
        cdef float factor = sqrt(2 * self.nats_per_gain * n / self.sums_of_terms.totals[1])
        cdef const float* gradients
        cdef float* values
        self._reserve(n)
        self.total_phi = 0
        for k in range(self.leaf_width):
            gradients = &self.terms[(k + 2) // 4, 0, (k + 2) % 4]
            values, weight, squares = &self.values[k * self.targets.stride], 0, 0
            for i in range(n):
                step = gradients[4 * <Py_ssize_t>samples[i].row] * factor
                values[i] = step / samples[i].weight
                weight += samples[i].weight
                squares += step * values[i]
            self.sums[k] = self.sums_of_terms.totals[k + 2] * factor
            self.total_phi += squares
        self.total.weight, self.n_terms = weight, <double>weight * self.leaf_width
        self.deviance = max(self.total_phi - self._explained(&self.sums[0], weight), 1e-30)
        return 0

    cdef double _score(self, const double* sums) noexcept nogil:
        cdef double squares = 0
        cdef int32_t k
        for k in range(2, 2 + self.leaf_width):
            squares += sums[k] * sums[k]
        return squares / max(sums[1] + self.l2, 1e-6)

    cdef double cost_of(self, double score) noexcept nogil:
        return max(self.cost - (score - self.score) * self.nats_per_gain, 0)

    cdef double evidence_of(self, double score) noexcept nogil:
        return (self.cost - self.cost_of(score)) * (1 + 2 * self.l2 / self.total.weight)

    cdef Split evaluate(self, const uint8_t* goes_left) noexcept nogil:
        cdef double left[8]
        cdef int32_t n = self.total.n_samples, k
        cdef Terms terms
        for k in range(self.terms.shape[0]):
            terms = self.plane(k, &self.samples.row, SAMPLE_STRIDE)
            kernels().histograms.marked_totals(&terms, n, goes_left, left + 4 * k)
        return self.split_with(left)

    cdef Split split_with(self, const double* left) noexcept nogil:
        cdef double right[8]
        cdef int32_t k
        for k in range(2 + self.leaf_width):
            right[k] = self.sums_of_terms.totals[k] - left[k]
        cdef double on_left = self._score(left), on_right = self._score(right)
        return Split(
            Summary(<int32_t>left[0], left[1], -on_left),
            Summary(<int32_t>right[0], max(right[1], 0), -on_right),
            self.cost_of(on_left + on_right),
        )

    cdef void best_cuts(self, const BatchView* batch, InputBlock block, const Range* ranges,
                        int32_t n_bins, Limits limits, Cut* cuts) noexcept nogil:
        """Cut each input. The kernel has no L2 penalty, so a side must hold that much hessian."""
        limits.weight = min(self.l2 / self.sums_of_terms.totals[1], 0.2) * self.total.weight
        SquaredError.best_cuts(self, batch, block, ranges, n_bins, limits, cuts)
