"""Exposes the kernels and a node's parts to the tests. Nothing here checks its arguments."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from ndftree._core._kernels cimport (
    GRADIENT, LIKELIHOOD, TILE_STRIDE, BatchView, Cut, InputBlock, Limits, Range, Shape,
    TargetBlock, count_units, count_weights, kernels, stride_for,
)
from ndftree._core._source cimport FeatureSource
from ndftree._core.grow._batch cimport NodeBatch
from ndftree._core.grow._criterion cimport Criterion, Sample
from ndftree._core.grow._network cimport Network
from ndftree._core.grow._settings cimport Settings
from ndftree._core.threads._monitor cimport Monitor
from ndftree._core.threads._parallel cimport DYNAMIC, STATIC, parallel_for
from ndftree._core.threads._scheduler cimport Scheduler

import numpy as np

from ndftree._core._kernels import aligned_floats
from ndftree._core.grow._batch import RANGE
from ndftree._core.grow._likelihood import Likelihood
from ndftree._core.grow._splitter import CUT


cdef Shape _shape(widths):
    cdef Shape shape
    shape.n_layers = len(widths) - 1
    for depth, width in enumerate(widths):
        shape.widths[depth] = width
    return shape


cdef float[::1] _padded(values):
    floats = aligned_floats(np.size(values))
    floats[:np.size(values)] = np.ravel(values)
    return floats


cdef class Block:
    """All features of some samples, laid out for the kernels. Methods take and give NumPy arrays
    with a row for each sample."""

    cdef Criterion criterion
    cdef Sample[::1] samples
    cdef BatchView view
    cdef float[::1] weights
    cdef float[::1] values
    cdef int32_t n, m
    cdef int64_t stride

    def __init__(self, FeatureSource source, samples, Criterion criterion=None):
        cdef int32_t[::1] rows = np.array(samples["row"])
        cdef int32_t[::1] inputs = np.arange(source.n_features, dtype=np.int32)
        self.samples, self.weights = samples, _padded(samples["weight"])
        self.n, self.m, self.stride = len(samples), source.n_features, stride_for(len(samples))
        criterion = criterion or Likelihood(int(samples["label"].max()) + 1)
        self.criterion = criterion.spawn(self.m)
        self.criterion.reset(&self.samples[0], self.n)
        self.view = BatchView(self.n, self.criterion.n_strata, &self.criterion.stratum_ends[0],
                              &self.weights[0])
        self.values = self._new()
        source.fill(&inputs[0], self.m, &rows[0], self.n, &self.values[0], self.stride)

    cdef float[::1] _new(self):
        return aligned_floats(self.m * self.stride)

    cdef object _unpack(self, block):
        return np.array(block)[:self.m * self.stride].reshape(self.m, -1)[:, :self.n].T

    def read(self):
        return self._unpack(self.values)

    def zero_missing(self):
        kernels().routing.zero_missing(&self.values[0], self.stride, self.m, self.n)

    def logits(self, widths, weights):
        cdef Shape shape = _shape(widths)
        cdef float[::1] scratch = aligned_floats(count_units(&shape) * TILE_STRIDE)
        cdef float[::1] flat = _padded(weights), out = aligned_floats(self.stride)
        kernels().routing.logits(&shape, &flat[0], &self.values[0], self.stride, self.n,
                                 &scratch[0], &out[0])
        return np.array(out[:self.n])

    def moments(self):
        cdef float[:, ::1] out = np.empty((2, self.m), np.float32)
        kernels().training.moments(&self.view, &self.values[0], self.stride, self.m, &out[0, 0],
                                   &out[1, 0])
        return np.array(out)

    def standardize(self, float[::1] means, float[::1] factors):
        cdef float[::1] out = self._new()
        kernels().training.standardize(&self.values[0], self.stride, self.m, self.n, &means[0],
                                       &factors[0], &out[0])
        return self._unpack(out)

    def scatter(self):
        cdef float[::1] scratch = aligned_floats(self.m * TILE_STRIDE)
        cdef float[:, ::1] out = np.empty((self.m, self.m), np.float32)
        kernels().training.scatter(&self.view, &self.values[0], self.stride, self.m, &scratch[0],
                                   &out[0, 0])
        return np.tril(out)

    def multiply(self, float[:, ::1] matrix):
        cdef float[::1] out = self._new()
        kernels().training.multiply(&matrix[0, 0], self.m, self.m, &self.values[0], self.stride,
                                    self.n, &out[0])
        return self._unpack(out)

    def class_sums(self):
        cdef float[:, ::1] out = np.empty((self.view.n_strata, self.m), np.float32)
        kernels().training.class_sums(&self.view, &self.values[0], self.stride, self.m, &out[0, 0])
        return np.array(out)

    def gradient(self, widths, weights, double[::1] left, double[::1] right):
        """Return the log-likelihood, its gradient, and the left child's mass of each class."""
        cdef Shape shape = _shape(widths)
        cdef float[::1] scratch = aligned_floats((count_units(&shape) + 2) * TILE_STRIDE)
        cdef float[::1] flat = _padded(weights), gradient = np.empty(len(weights), np.float32)
        cdef float[::1] mass = np.empty(self.view.n_strata, np.float32)
        likelihood = kernels().training.class_gradient(
            &shape, &flat[0], &self.view, &self.values[0], self.stride, 0, self.n, &left[0],
            &right[0], GRADIENT | LIKELIHOOD, &scratch[0], &gradient[0], &mass[0],
        )
        return likelihood, np.array(gradient), np.array(mass)

    def posteriors(self, float[::1] left_mass):
        self.criterion.update_children(&left_mass[0])
        criterion = <object>self.criterion
        return np.array(criterion.left_posterior), np.array(criterion.right_posterior)

    def hard_cost(self, uint8_t[::1] goes_left):
        return self.criterion.evaluate(&goes_left[0]).cost

    def cuts(self, int32_t n_bins, float least_samples):
        """Return each feature's range, its best cut, and that cut's threshold."""
        cdef Range[::1] ranges = np.empty(self.m, RANGE)
        cdef Cut[::1] cuts = np.empty(self.m, CUT)
        kernels().cutting.ranges(&self.values[0], self.stride, self.m, self.n, &ranges[0])
        kernels().cutting.class_cuts(&self.view, &self.values[0], self.stride, self.m, &ranges[0],
                                     n_bins, Limits(least_samples, 0), &cuts[0])
        thresholds = []
        for j in range(self.m):
            thresholds.append(kernels().cutting.threshold(
                &self.values[j * self.stride], self.n, ranges[j], n_bins, cuts[j].bin))
        return np.asarray(ranges), np.asarray(cuts), np.array(thresholds, np.float32)

    def train(self, Settings settings, FeatureSource source, widths, weights):
        """Train from the given weights. Return the whitened inputs and the weights on them, then
        the features, widths and weights of the finished network."""
        cdef uint64_t random = 0
        cdef Shape shape = _shape(widths)
        cdef NodeBatch batch = NodeBatch(source, self.criterion, self.m)
        cdef Network network = Network(settings, Scheduler(Monitor(), 1))
        cdef int32_t[::1] in_order = np.arange(self.m, dtype=np.int32)
        batch.select(self.criterion, self.n, &random)
        batch.draw_inputs(self.m, &in_order[0], self.m, &random)
        network.prepare(batch)
        network.start(batch, shape, False, &random)
        whitened = self._unpack(<float[:self.m * self.stride]><float*>network.whitener.block)
        np.asarray(network.weights)[:len(weights)] = weights
        network.train(batch, settings.n_steps)
        trained = np.array(network.weights[:len(weights)])
        network.finish(batch)
        return (
            whitened,
            trained,
            np.array(batch.inputs[:batch.n_inputs]),
            list(network.shape.widths)[:len(widths)],
            np.array(network.weights[:count_weights(&network.shape)]),
        )


cdef class ValueBlock(Block):
    """Adds numeric targets. The `value_` kernels read `y` as it is, and the criterion its own."""

    cdef TargetBlock targets
    cdef float[::1] y

    def __init__(self, source, samples, criterion, y, bint are_counts):
        super().__init__(source, samples, criterion)
        self.y = _padded(np.pad(y.T, [(0, 0), (0, self.stride - self.n)]))
        self.targets = TargetBlock(&self.y[0], self.stride, y.shape[1], are_counts)

    cdef InputBlock _inputs(self):
        return InputBlock(&self.values[0], self.stride, self.m)

    cdef Range[::1] _ranges(self, directions):
        cdef Range[::1] ranges = np.empty(self.m, RANGE)
        kernels().cutting.ranges(&self.values[0], self.stride, self.m, self.n, &ranges[0])
        np.asarray(ranges)["direction"] = directions
        return ranges

    def value_products(self):
        cdef float[:, ::1] out = np.empty((self.targets.n_outputs, self.m), np.float32)
        kernels().training.value_products(&self.view, &self.targets, &self.values[0], self.stride,
                                          self.m, &out[0, 0])
        return np.array(out)

    def value_gradient(self, widths, weights, float[::1] slopes):
        """Return the log-likelihood ratio, its gradient, and the left child's sums."""
        cdef Shape shape = _shape(widths)
        cdef float[::1] scratch = aligned_floats((count_units(&shape) + 2) * TILE_STRIDE)
        cdef float[::1] flat = _padded(weights), gradient = np.empty(len(weights), np.float32)
        cdef float[::1] sums = np.empty(len(slopes), np.float32)
        likelihood = kernels().training.value_gradient(
            &shape, &flat[0], &self.view, &self.targets, &self.values[0], self.stride, 0, self.n,
            &slopes[0], GRADIENT | LIKELIHOOD, &scratch[0], &gradient[0], &sums[0],
        )
        return likelihood, np.array(gradient), np.array(sums)

    def value_cuts(self, int32_t n_bins, float least_samples, directions):
        cdef Range[::1] ranges = self._ranges(directions)
        cdef Cut[::1] cuts = np.empty(self.m, CUT)
        kernels().cutting.value_cuts(&self.view, &self.targets, &self.values[0], self.stride,
                                     self.m, &ranges[0], n_bins, Limits(least_samples, 0), &cuts[0])
        return np.asarray(cuts)

    def best_cuts(self, int32_t n_bins):
        cdef Range[::1] ranges = self._ranges(0)
        cdef Cut[::1] cuts = np.empty(self.m, CUT)
        self.criterion.best_cuts(&self.view, self._inputs(), &ranges[0], n_bins, Limits(1, 0),
                                 &cuts[0])
        return np.asarray(cuts)

    def unsplit(self):
        return {"total": self.criterion.total, "cost": self.criterion.cost}

    def evaluate(self, uint8_t[::1] goes_left):
        return self.criterion.evaluate(&goes_left[0])

    def direction(self, uint64_t random):
        cdef float[::1] out = aligned_floats(self.m)
        self.criterion.find_direction(&self.view, self._inputs(), &out[0], &random)
        return np.array(out[:self.m])

    def refit_children(self, widths, weights, n_passes):
        """Keep the network fixed, and return each pass's log-likelihood and gradient."""
        cdef Shape shape = _shape(widths)
        cdef float[::1] scratch = aligned_floats((count_units(&shape) + 2) * TILE_STRIDE)
        cdef float[::1] flat = _padded(weights)
        cdef float[::1] out = aligned_floats(len(weights) + self.criterion.n_parameters)
        passes = []
        self.criterion.start_children()
        for _ in range(n_passes):
            likelihood = self.criterion.gradient(&self.view, self._inputs(), &shape, &flat[0], 0,
                                                 self.n, GRADIENT | LIKELIHOOD, &scratch[0],
                                                 &out[0])
            likelihood += self.criterion.update_children(&out[len(weights)])
            passes.append((likelihood, np.array(out[:len(weights)])))
        return passes


def rprop(weights, gradients, penalized, float l1, float first_step):
    """Return the weights after a step along each of `gradients`."""
    cdef int32_t n = len(weights)
    cdef float[::1] moved = _padded(weights), mask = _padded(penalized), gradient
    cdef float[::1] steps = _padded(np.full(n, first_step)), signs = aligned_floats(n)
    for values in gradients:
        gradient = _padded(values)
        kernels().training.rprop(n, &gradient[0], &mask[0], l1, &moved[0], &steps[0], &signs[0])
    return np.array(moved[:n])


cdef void _call(void* function, int64_t item, int thread) noexcept with gil:
    (<object>function)(item, thread)


def loop_in_pool(function, int64_t n_items, int n_threads, bint is_static):
    """Call `function(item, thread)` for each item."""
    with nogil:
        parallel_for(_call, <void*>function, n_items, n_threads, STATIC if is_static else DYNAMIC)
