"""Trains one bag of a soft forest by AdamW, on one thread and without Python."""

cimport cython
from libc.math cimport INFINITY, cos, exp, pi, sqrt
from libc.stdint cimport int32_t, int64_t, uint64_t

from .._kernels cimport AdamStep, kernels
from .._random cimport random_below
from ..boost._losses cimport Loss
from ..threads._monitor cimport Monitor
from ._scorer cimport Scorer

import numpy as np

cdef enum:
    # Each batch takes a stretch of one long random array, which is far cheaper than its own.
    N_OFFSETS = 1 << 16

cdef double MEAN_PACE = 0.1, SQUARE_PACE = 0.05, WARM_UP_SHARE = 0.05


cdef struct Schedule:
    int64_t n_epochs, batch_size
    int64_t patience  # epochs without a new best held-out loss, before the bag stops
    double tolerance  # by which a loss must fall to count as a new best
    double dropout, noise
    double averaged_steps  # about how many the running average of the weights spans


@cython.final
cdef class Examples:
    """Some rows of a scorer's source, with their targets and weights in the loss's terms."""

    cdef Scorer scorer
    cdef int32_t[::1] rows, order
    cdef const double[::1] y
    cdef const float[::1] weights

    def __init__(self, Scorer scorer not None, rows, y, weights):
        if not 0 <= np.min(rows) <= np.max(rows) < scorer.source.n_samples:
            raise ValueError("A row is out of range.")
        if not len(rows) == len(y) == len(weights):
            raise ValueError("Each row needs a target and a weight.")
        self.scorer, self.rows = scorer, np.array(rows, np.int32)
        self.order = np.arange(len(rows), dtype=np.int32)
        self.y = np.array(y, np.float64)
        self.weights = (weights / np.mean(weights)).astype(np.float32)


@cython.final
cdef class Descent:
    """Changes `weights` in place. Scores are counted from `start`. `held` may be None.

    `segments` has a row for each run of weights: its end, its learning rate and its decay.
    """

    cdef Schedule schedule
    cdef Loss loss
    cdef Examples train, held
    cdef const double[::1] start
    cdef const double[:, ::1] segments
    cdef float[::1] weights, average, best, noise, masks
    cdef readonly float[::1] gradient
    cdef float[:, ::1] moments
    cdef uint64_t random
    cdef int64_t n_steps

    # The present batch.
    cdef int32_t[::1] rows
    cdef double[::1] y
    cdef float[::1] row_weights
    cdef double[:, ::1] scores
    cdef float[:, :, ::1] derivatives

    def __init__(self, Schedule schedule, Loss loss not None, start, Examples train not None,
                 Examples held, float[::1] weights, segments, uint64_t seed):
        cdef Scorer scorer = train.scorer
        if weights.shape[0] != scorer.n_weights or (held and held.scorer.width != scorer.width):
            raise ValueError("The weights do not match the scorer.")
        if not len(start) == loss.width == scorer.n_scores:
            raise ValueError("The scores do not suit the loss.")
        self.schedule, self.loss, self.start, self.random = schedule, loss, start, seed
        self.train, self.held, self.segments, self.weights = train, held, segments, weights
        self.average, self.best, self.gradient = np.tile(weights, (3, 1))
        self.moments = np.zeros((2, len(weights)), np.float32)
        rng, size = np.random.default_rng(seed), scorer.n_random() + N_OFFSETS
        kept = np.float32(1 - schedule.dropout)
        self.masks = (rng.random(size, np.float32) < kept) / kept
        self.noise = None
        if schedule.noise:
            self.noise = rng.standard_normal(size, np.float32) * np.float32(schedule.noise)
        self.rows, self.y = np.zeros(scorer.width, np.int32), np.zeros(scorer.width)
        self.row_weights = np.zeros(scorer.width, np.float32)
        self.scores = np.zeros((scorer.width, loss.width))
        self.derivatives = np.zeros((2, scorer.width, loss.width), np.float32)

    def run(self, Monitor monitor not None):
        """Return the best running average of the weights, and the losses after each epoch.

        Those are on the training batches, and on the held-out rows.
        """
        cdef double[:, ::1] losses = np.full((self.schedule.n_epochs, 2), np.inf)
        cdef double least = INFINITY, bar = INFINITY
        cdef int64_t n_epochs = self.schedule.n_epochs, n = 0, last_gain = 0
        with nogil:
            while n < n_epochs and n - last_gain < self.schedule.patience:
                losses[n, 0] = self._run_epoch(monitor)
                if monitor.should_stop() or self.loss.error is not None:
                    break
                if self.held is not None:
                    losses[n, 1] = self._judge()
                n += 1
                if self.held is None or losses[n - 1, 1] < least:
                    least = losses[n - 1, 1]
                    self.best[:] = self.average
                if self.held is None or least < bar:
                    bar, last_gain = least - self.schedule.tolerance, n
        self.loss.check()
        return np.array(self.best), np.array(losses[:n])

    def differentiate(self):
        """Fill `gradient` for the first batch, and return the mean loss that it is the slope of."""
        return self._differentiate(0) / self.schedule.batch_size

    cdef double _run_epoch(self, Monitor monitor) noexcept nogil:
        cdef int32_t* order = &self.train.order[0]
        cdef int64_t n = self.train.order.shape[0], size = self.schedule.batch_size, i, other
        cdef int64_t n_batches = (n + size - 1) // size
        cdef double total = 0
        for i in range(n):
            other = random_below(&self.random, i + 1)
            order[i], order[other] = order[other], order[i]
        for i in range(n_batches):
            if monitor.should_stop():
                break
            total += self._differentiate(i * size)
            self.n_steps += 1
            self._step((self.n_steps - 0.5) / (n_batches * self.schedule.n_epochs))
        return total / n

    cdef int64_t _take_batch(self, Examples examples, int64_t first) noexcept nogil:
        cdef int64_t count = min(self.schedule.batch_size, examples.order.shape[0] - first), i, at
        for i in range(self.rows.shape[0]):
            at = examples.order[first + min(i, count - 1)]
            self.rows[i], self.y[i] = examples.rows[at], examples.y[at]
            self.row_weights[i] = examples.weights[at] if i < count else 0
        return count

    cdef double _sum_losses(self, const float* outputs, int64_t count) noexcept nogil:
        cdef int64_t width = self.rows.shape[0], i, k
        for i in range(count):
            for k in range(self.loss.width):
                self.scores[i, k] = self.start[k] + outputs[k * width + i]
        return self.loss.total(&self.y[0], &self.row_weights[0], &self.scores[0, 0], count, 1)

    cdef double _differentiate(self, int64_t first) noexcept nogil:
        cdef int64_t count = self._take_batch(self.train, first), width = self.rows.shape[0], i, k
        cdef const float* masks = &self.masks[random_below(&self.random, N_OFFSETS)]
        cdef const float* noise = NULL
        if self.noise is not None:
            noise = &self.noise[random_below(&self.random, N_OFFSETS)]
        cdef double total = self._sum_losses(
            self.train.scorer.forward(&self.weights[0], &self.rows[0], noise, masks), count)
        self.loss.differentiate(&self.y[0], &self.row_weights[0], &self.scores[0, 0], width,
                                &self.derivatives[0, 0, 0], &self.derivatives[1, 0, 0])
        cdef float* slopes = self.train.scorer.score_slopes()
        for k in range(self.loss.width):
            for i in range(width):
                slopes[k * width + i] = -self.derivatives[0, i, k] / self.schedule.batch_size
        self.train.scorer.backward(&self.weights[0], &self.gradient[0])
        return total

    cdef void _step(self, double progress) noexcept nogil:
        cdef double share = min(progress / WARM_UP_SHARE, (1 + cos(pi * progress)) / 2), rate
        cdef double unbiased = (sqrt(1 - (1 - SQUARE_PACE) ** <double>self.n_steps)
                                / (1 - (1 - MEAN_PACE) ** <double>self.n_steps))
        cdef int64_t start = 0, end, at
        cdef AdamStep step
        for at in range(self.segments.shape[0]):
            end, rate = <int64_t>self.segments[at, 0], share * self.segments[at, 1]
            end = min(max(end, start), self.weights.shape[0])
            step = AdamStep(rate * unbiased, exp(-rate * self.segments[at, 2]), 1e-8, MEAN_PACE,
                            SQUARE_PACE)
            if end > start:
                kernels().soft.adam(&step, end - start, &self.gradient[start],
                                    &self.moments[0, start], &self.moments[1, start],
                                    &self.weights[start])
            start = end
        cdef float pace = 1 / min(self.schedule.averaged_steps, 1 + self.n_steps / 4.0)
        cdef float* average = &self.average[0]
        cdef const float* weights = &self.weights[0]
        for at in range(self.weights.shape[0]):
            average[at] += pace * (weights[at] - average[at])

    cdef double _judge(self) noexcept nogil:
        cdef int64_t first = 0, count, n = self.held.order.shape[0]
        cdef double total = 0
        while first < n:
            count = self._take_batch(self.held, first)
            total += self._sum_losses(
                self.held.scorer.forward(&self.average[0], &self.rows[0], NULL, NULL), count)
            first += count
        return total / first
