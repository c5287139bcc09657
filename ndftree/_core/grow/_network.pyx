"""Trains a node's network, alternating eq. 8 with L1-regularised RProp."""

from libc.math cimport fabs, sqrt
from libc.string cimport memcpy, memmove

from .._kernels cimport (
    GRADIENT, LIKELIHOOD, MAX_LANES, TILE_STRIDE, Cut, InputBlock, Range, Rule, count_units,
    count_weights, kernels, stride_for,
)
from .._rule cimport NETWORK, decide
from ..threads._scheduler cimport part_start
from ._start cimport start_along, start_at_random
from ._threshold cimport Threshold, best_threshold

import numpy as np

from .._kernels import aligned_floats

cdef enum:
    # Chunks are summed in order, so the result is the same on any number of threads.
    CHUNK = 1024

cdef float FIRST_STEP = 0.2


cdef struct Pass:
    void* network
    void* batch
    int wanted


cdef inline int64_t _scratch_size(const Shape* shape) noexcept nogil:
    return (count_units(shape) + 2) * TILE_STRIDE


cdef inline int64_t _sums_size(const Shape* shape, NodeBatch batch) noexcept nogil:
    return stride_for(count_weights(shape) + batch.criterion.n_parameters)


cdef inline int32_t _count_chunks(NodeBatch batch) noexcept nogil:
    return (batch.view.n_samples - 1) // CHUNK + 1


cdef class Network:
    def __init__(self, Settings settings, Scheduler scheduler):
        self.settings = settings
        self.scheduler = scheduler
        self.whitener = Whitener(settings.whitening, settings.max_features)
        self.remembered = aligned_floats(settings.max_features + 1)
        self.influence = aligned_floats(settings.max_features)
        self.direction = aligned_floats(settings.max_features)
        self.weights = self.scratch = self.sums = self.logits = np.empty(0, np.float32)
        self.likelihoods = np.empty(0)

    cdef int _reserve(self, NodeBatch batch, int32_t n_parts) except -1 nogil:
        cdef int64_t n_weights = count_weights(&self.shape), n_chunks = _count_chunks(batch)
        cdef int64_t scratch_size = n_parts * _scratch_size(&self.shape)
        cdef int64_t sums_size = n_chunks * _sums_size(&self.shape, batch)
        if self.weights.shape[0] < n_weights + MAX_LANES:
            with gil:
                if n_weights >= 2**30:
                    raise MemoryError(f"A network of {n_weights:,} weights is too large.")
                self.first_weights = aligned_floats(n_weights)
                self.penalized = aligned_floats(n_weights)
                self.steps = aligned_floats(n_weights)
                self.last_signs = aligned_floats(n_weights)
                self.weights = aligned_floats(n_weights)[:n_weights + MAX_LANES]
        if (self.scratch.shape[0] < scratch_size or self.sums.shape[0] < sums_size
                or self.likelihoods.shape[0] < n_chunks):
            with gil:
                self.scratch = aligned_floats(max(scratch_size, self.scratch.shape[0]))
                self.sums = aligned_floats(max(sums_size, self.sums.shape[0]))
                self.likelihoods = np.empty(max(n_chunks, self.likelihoods.shape[0]))
        return 0

    cdef int prepare(self, NodeBatch batch) except -1 nogil:
        if batch.source.has_missing:
            kernels().routing.zero_missing(&batch.block[0], batch.stride, batch.n_inputs,
                                           batch.view.n_samples)
        return self.whitener.whiten(batch)

    cdef int start(self, NodeBatch batch, Shape shape, bint from_means,
                   uint64_t* random) except -1 nogil:
        cdef float middle
        self.shape = shape
        self._reserve(batch, 1)
        if from_means:
            middle = batch.criterion.find_direction(
                &batch.view, batch.as_block(self.whitener.block), &self.direction[0], random)
            start_along(&shape, &self.weights[0], &self.direction[0], middle, random)
        else:
            start_at_random(&shape, &self.weights[0], random)
        return 0

    cdef void steepen(self) noexcept nogil:
        cdef int64_t i
        for i in range(count_weights(&self.shape)):
            self.weights[i] *= 1e6

    cdef int cut_logit(self, NodeBatch batch, Limits limits) except -1 nogil:
        cdef int32_t n = batch.view.n_samples
        cdef Range extent
        cdef Cut cut
        if self.logits.shape[0] < batch.stride:
            with gil:
                self.logits = aligned_floats(batch.stride)
        kernels().routing.logits(&self.shape, &self.weights[0], self.whitener.block, batch.stride,
                                 n, &self.scratch[0], &self.logits[0])
        kernels().cutting.ranges(&self.logits[0], batch.stride, 1, n, &extent)
        cdef Threshold best = best_threshold(batch, InputBlock(&self.logits[0], batch.stride, 1),
                                             &extent, limits, &cut)
        if best.input == 0:
            self.weights[count_weights(&self.shape) - 1] -= best.value
        return 0

    cdef void route(self, NodeBatch batch, uint8_t* goes_left) noexcept nogil:
        cdef Rule rule = Rule(NETWORK, self.shape, NULL, &self.weights[0])
        decide(&rule, self.whitener.block, batch.stride, batch.view.n_samples, &self.scratch[0],
               goes_left)

    cdef void remember(self) noexcept nogil:
        memcpy(&self.remembered[0], &self.weights[0], count_weights(&self.shape) * sizeof(float))

    cdef void recall(self) noexcept nogil:
        self.shape.n_layers = self.shape.widths[1] = 1
        memcpy(&self.weights[0], &self.remembered[0], count_weights(&self.shape) * sizeof(float))

    cdef int64_t train(self, NodeBatch batch, int32_t n_steps) except -1 nogil:
        cdef int64_t n_weights = count_weights(&self.shape), i, at = 0, n_matrix, n_used = 0
        cdef int32_t depth, step
        # From a cold start the gradient is too weak at first to stand up to the penalty.
        cdef int32_t n_free_steps = 0 if self.settings.start_from_means else n_steps // 3
        cdef double first_quality = 0
        cdef int32_t n_parts = self.scheduler.count_parts(_count_chunks(batch))
        self._reserve(batch, n_parts)
        for depth in range(self.shape.n_layers):
            n_matrix = <int64_t>self.shape.widths[depth] * self.shape.widths[depth + 1]
            for i in range(n_matrix + self.shape.widths[depth + 1]):
                self.penalized[at + i] = i < n_matrix
                self.steps[at + i] = FIRST_STEP
                self.last_signs[at + i] = 0
            at += n_matrix + self.shape.widths[depth + 1]

        if n_steps > 0:
            # While the two children are equal the gradient is zero, so part them first.
            batch.criterion.start_children()
            self._evaluate(batch, 0, n_parts)
            memcpy(&self.first_weights[0], &self.weights[0], n_weights * sizeof(float))
            for step in range(n_steps):
                if self.scheduler.monitor.should_stop():
                    break
                if step == 0:
                    first_quality = self._evaluate(batch, GRADIENT | LIKELIHOOD, n_parts)
                    first_quality -= self._penalty()
                else:
                    self._evaluate(batch, GRADIENT, n_parts)
                kernels().training.rprop(
                    n_weights, &self.sums[0], &self.penalized[0],
                    self.settings.l1 if step >= n_free_steps else 0,
                    &self.weights[0], &self.steps[0], &self.last_signs[0],
                )
            if not self._evaluate(batch, LIKELIHOOD, n_parts) - self._penalty() >= first_quality:
                memcpy(&self.weights[0], &self.first_weights[0], n_weights * sizeof(float))
        for i in range(n_weights):
            n_used += self.penalized[i] * self.weights[i] != 0
        return n_used

    cdef double _penalty(self) noexcept nogil:
        cdef double total = 0
        cdef int64_t i
        for i in range(count_weights(&self.shape)):
            total += self.penalized[i] * fabs(self.weights[i])
        return self.settings.l1 * total

    cdef double _evaluate(self, NodeBatch batch, int wanted, int32_t n_parts) noexcept nogil:
        """Leave the gradient at the start of `sums`, and update the children in the same pass."""
        cdef int32_t n_chunks = _count_chunks(batch), chunk
        cdef int64_t size = _sums_size(&self.shape, batch), i
        cdef int64_t n_weights = count_weights(&self.shape)
        cdef float* sums = &self.sums[0]
        cdef Pass request = Pass(<void*>self, <void*>batch, wanted)
        self.scheduler.share(_evaluate_part, &request, n_parts)
        for chunk in range(1, n_chunks):
            self.likelihoods[0] += self.likelihoods[chunk]
            for i in range(n_weights + batch.criterion.n_parameters):
                sums[i] += sums[chunk * size + i]
        return self.likelihoods[0] + batch.criterion.update_children(sums + n_weights)

    cdef void _evaluate_part(self, NodeBatch batch, int wanted, int32_t part,
                             int32_t n_parts) noexcept nogil:
        cdef int32_t n_chunks = _count_chunks(batch), chunk
        for chunk in range(part_start(n_chunks, part, n_parts),
                           part_start(n_chunks, part + 1, n_parts)):
            self.likelihoods[chunk] = batch.criterion.gradient(
                &batch.view, batch.as_block(self.whitener.block), &self.shape, &self.weights[0],
                chunk * CHUNK, min(batch.view.n_samples, (chunk + 1) * CHUNK), wanted,
                &self.scratch[part * _scratch_size(&self.shape)],
                &self.sums[chunk * _sums_size(&self.shape, batch)],
            )

    cdef bint finish(self, NodeBatch batch) noexcept nogil:
        cdef int32_t m = batch.n_inputs, n_units = self.shape.widths[1], unit, depth, j, kept = 0
        cdef float* weights = &self.weights[0]
        for unit in range(n_units):
            self.whitener.fold(weights + <int64_t>unit * m, weights + <int64_t>n_units * m + unit)
        if self.shape.n_layers == 1:
            _zero_weak_inputs(weights, self.whitener, self.settings.least_influence)
        for depth in reversed(range(1, self.shape.n_layers)):
            for unit in reversed(range(self.shape.widths[depth])):
                if _outgoing(&self.shape, weights, depth, unit) == 0:
                    _drop_signal(&self.shape, weights, depth, unit)
        for j in range(m):
            self.influence[kept] = _outgoing(&self.shape, weights, 0, kept)
            if self.influence[kept] == 0:
                _drop_signal(&self.shape, weights, 0, kept)
            else:
                self.influence[kept] *= sqrt(self.whitener.variances[j])
                batch.move_input(j, kept)
                kept += 1
        batch.n_inputs = kept
        return kept > 0


cdef void _evaluate_part(void* context, int32_t part, int32_t n_parts) noexcept nogil:
    cdef Pass* request = <Pass*>context
    (<Network>request.network)._evaluate_part(<NodeBatch>request.batch, request.wanted, part,
                                              n_parts)


cdef void _zero_weak_inputs(float* weights, Whitener inputs, float least_share) noexcept nogil:
    """Replace a perceptron's weak inputs by their means, which makes it quicker to apply."""
    cdef int32_t m = inputs.n_inputs, j
    cdef float greatest = 0
    for j in range(m):
        greatest = max(greatest, fabs(weights[j]) * sqrt(inputs.variances[j]))
    for j in range(m):
        if fabs(weights[j]) * sqrt(inputs.variances[j]) < least_share * greatest:
            weights[m] += weights[j] * inputs.means[j]
            weights[j] = 0


cdef inline float* _layer(const Shape* shape, float* weights, int32_t depth) noexcept nogil:
    cdef int32_t before
    for before in range(depth):
        weights += <int64_t>shape.widths[before + 1] * (shape.widths[before] + 1)
    return weights


cdef float _outgoing(const Shape* shape, float* weights, int32_t depth,
                     int32_t signal) noexcept nogil:
    """Return the total size of the weights on one input (at depth 0) or hidden unit."""
    cdef float total = 0
    cdef int64_t unit
    weights = _layer(shape, weights, depth)
    for unit in range(shape.widths[depth + 1]):
        total += fabs(weights[unit * shape.widths[depth] + signal])
    return total


cdef void _drop_signal(Shape* shape, float* weights, int32_t depth, int32_t signal) noexcept nogil:
    """Remove an input or hidden unit, working backwards so that earlier positions hold."""
    cdef float* end = weights + count_weights(shape)
    cdef float* layer = _layer(shape, weights, depth)
    cdef int64_t unit, width = shape.widths[depth]
    for unit in reversed(range(shape.widths[depth + 1])):
        end = _cut_out(layer + unit * width + signal, 1, end)
    if depth:
        end = _cut_out(layer - width + signal, 1, end)
        layer = _layer(shape, weights, depth - 1)
        _cut_out(layer + <int64_t>signal * shape.widths[depth - 1], shape.widths[depth - 1], end)
    shape.widths[depth] -= 1


cdef inline float* _cut_out(float* start, int64_t count, float* end) noexcept nogil:
    memmove(start, start + count, (end - start - count) * sizeof(float))
    return end - count
