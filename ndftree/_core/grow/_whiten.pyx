"""Whitens a node's inputs, and folds the transform back into the trained weights."""

from libc.math cimport fabs, sqrt
from libc.string cimport memcpy, memset

from .._kernels cimport TILE_STRIDE, kernels, stride_for
from ._settings cimport SHRUNK, STANDARDIZE, SYMMETRIC

from .._kernels import aligned_floats

# Beyond this, the factorisation costs as much as the training and gains little.
cdef int32_t MOST_SHRUNK_INPUTS = 32
# Correlations are shrunk as if this many uncorrelated samples per input were added.
cdef double PRIOR_SAMPLES = 4
# The default mixes this share of the inputs' mean variance into each one's own, so that an input
# which barely varies within the node is not blown up into noise.
cdef double POOLED_VARIANCE = 0.3
# Singular correlations are the normal case deep in a tree, so even the paper's root needs a floor.
cdef double LEAST_SHRINKAGE = 1e-3


cdef class Whitener:
    def __init__(self, Whitening method, max_inputs):
        self.method = method
        self.means, self.variances, self.factors, self.row = (
            aligned_floats(max_inputs) for _ in range(4)
        )
        size = 1 if method == STANDARDIZE else max_inputs
        if method == SHRUNK:
            size = min(size, MOST_SHRUNK_INPUTS)
        area = size * max(stride_for(size), TILE_STRIDE)
        self.matrix = aligned_floats(area)
        self.correlations = aligned_floats(size * size)
        self.work = aligned_floats(3 * area)[:3 * area].reshape(3, area)

    cdef int whiten(self, NodeBatch batch) except -1 nogil:
        cdef int32_t m = batch.n_inputs, n = batch.view.n_samples, i, j
        if batch.capacity > self.capacity:
            with gil:
                self.standardized = aligned_floats(batch.block.shape[0])
                self.decorrelated = aligned_floats(batch.block.shape[0])
                self.capacity = batch.capacity

        self.n_inputs = m
        kernels().training.moments(&batch.view, &batch.block[0], batch.stride, m, &self.means[0],
                                   &self.variances[0])
        cdef double pooling = POOLED_VARIANCE if self.method == SHRUNK else 0
        cdef double pooled = 0, variance
        for j in range(m):
            pooled += pooling * self.variances[j] / m
        for j in range(m):
            variance = (1 - pooling) * self.variances[j] + pooled
            self.factors[j] = 1 / sqrt(variance) if self.variances[j] > 1e-36 else 0
        kernels().training.standardize(&batch.block[0], batch.stride, m, n, &self.means[0],
                                       &self.factors[0], &self.standardized[0])
        self.block = &self.standardized[0]
        self.decorrelates = m > 1 and (
            self.method == SYMMETRIC
            or (self.method == SHRUNK and m <= MOST_SHRUNK_INPUTS and n > m)
        )
        if not self.decorrelates:
            return 0

        cdef double shrinkage = LEAST_SHRINKAGE
        if self.method == SHRUNK:
            shrinkage = max(shrinkage, PRIOR_SAMPLES * m / (n + PRIOR_SAMPLES * m))
        cdef float kept = (1 - shrinkage) / batch.criterion.total.weight
        kernels().training.scatter(&batch.view, self.block, batch.stride, m, &self.work[0, 0],
                                   &self.correlations[0])
        for i in range(m):
            for j in range(i + 1):
                self.correlations[<int64_t>i * m + j] *= kept
            self.correlations[<int64_t>i * m + i] += shrinkage
        self.matrix_stride = stride_for(m)
        memset(&self.matrix[0], 0, m * self.matrix_stride * sizeof(float))
        if self.method == SYMMETRIC:
            self._inverse_root()
        else:
            self._inverse_cholesky()
        kernels().training.multiply(&self.matrix[0], self.matrix_stride, m, self.block,
                                    batch.stride, n, &self.decorrelated[0])
        self.block = &self.decorrelated[0]
        return 0

    cdef void _inverse_cholesky(self) noexcept nogil:
        """Set `matrix` by Gram-Schmidt on the identity, with the correlations as inner product."""
        cdef int32_t m = self.n_inputs, i, j, k
        cdef float* row
        cdef const float* earlier
        cdef const float* correlations
        cdef float overlap, remaining
        for i in range(m):
            row = &self.matrix[i * self.matrix_stride]
            correlations = &self.correlations[i * m]
            remaining = correlations[i]
            for j in range(i):
                earlier = &self.matrix[j * self.matrix_stride]
                overlap = 0
                for k in range(j + 1):
                    overlap += earlier[k] * correlations[k]
                for k in range(j + 1):
                    row[k] -= overlap * earlier[k]
                remaining -= overlap * overlap
            row[i] = 1
            remaining = 1 / sqrt(max(remaining, LEAST_SHRINKAGE / 2))
            for k in range(i + 1):
                row[k] *= remaining

    cdef void _inverse_root(self) noexcept nogil:
        """Set `matrix` by the coupled Newton-Schulz iteration, which needs only products."""
        cdef int64_t m = self.n_inputs, stride = self.matrix_stride, i, j
        cdef float* root = &self.work[0, 0]
        cdef float* step = &self.work[1, 0]
        cdef float* product = &self.work[2, 0]
        cdef float* inverse = &self.matrix[0]
        cdef double norm = 0, row_sum, error
        memset(root, 0, m * stride * sizeof(float))
        for i in range(m):
            row_sum = 0
            for j in range(m):
                root[i * stride + j] = self.correlations[max(i, j) * m + min(i, j)]
                row_sum += fabs(root[i * stride + j])
            norm = max(norm, row_sum)
        for i in range(m):
            inverse[i * stride + i] = 1 / sqrt(norm)
            for j in range(m):
                root[i * stride + j] /= sqrt(norm)

        for _ in range(30):
            self._multiply(inverse, root, step)
            error = 0
            for i in range(m):
                error += 1 - step[i * stride + i]
                for j in range(m):
                    step[i * stride + j] *= <float>-0.5
                step[i * stride + i] += <float>1.5
            self._multiply(root, step, product)
            root, product = product, root
            self._multiply(step, inverse, product)
            memcpy(inverse, product, m * stride * sizeof(float))
            if error < 1e-2:  # the step just taken squared it
                return

    cdef void _multiply(self, const float* a, const float* b, float* out) noexcept nogil:
        kernels().training.multiply(a, self.matrix_stride, self.n_inputs, b, self.matrix_stride,
                                    self.n_inputs, out)

    cdef void fold(self, float* weights, float* bias) noexcept nogil:
        cdef int32_t m = self.n_inputs, i, j
        cdef float* row = &self.row[0]
        cdef const float* matrix = &self.matrix[0]
        cdef double shifted = bias[0]
        if self.decorrelates:
            memset(row, 0, m * sizeof(float))
            for i in range(m):
                for j in range(m):
                    row[j] += weights[i] * matrix[i * self.matrix_stride + j]
            memcpy(weights, row, m * sizeof(float))
        for j in range(m):
            weights[j] *= self.factors[j]
            # From the rounded weight, or a cluster far from zero would lose its threshold.
            shifted -= <double>weights[j] * self.means[j]
        bias[0] = shifted
