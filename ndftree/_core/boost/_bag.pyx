"""The rounds of each bag of boosting, and their sharing among threads."""

cimport cython
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy, memset

from .._random cimport random_below, random_bits
from ..grow._bins cimport Bins
from ..grow._builder cimport TreeBuilder
from ..grow._criterion cimport Sample
from ..grow._newton cimport MOST_GRADIENTS
from ..grow._node cimport LinkedNode, collapse
from ..threads._monitor cimport Monitor
from ..threads._scheduler cimport Scheduler
from ._leaves cimport LeafFitter
from ._losses cimport Loss
from ._rows cimport Rows

from collections import deque
from functools import partial

import numpy as np

from ..grow._criterion import SAMPLE
from ..grow._histogram_splitter import HistogramSplitter
from ..grow._newton import Newton

cdef enum:
    ROUNDS_PER_TURN = 16  # between two holds of the GIL

cdef int32_t MOST_ROWS_OF_TRAINING_LOSS = 1024
cdef float LEAST_HESSIAN = 1e-12


cdef struct RoundSettings:
    double first_rate, last_rate
    int32_t rising_rounds  # over which the learning rate moves from the first to the last
    double l2
    double subsample
    double leaf_factor  # from a score's unit to that of the stored trees
    int32_t max_rounds
    int32_t patience  # rounds without a new best held-out loss, before the bag stops
    double tolerance  # the share by which a loss must fall to count as a new best
    double least_gain  # by which it must fall besides


@cython.final
cdef class Bag:
    """One boosted model. `held` may be None, and `first_round` counts the trees that it has."""

    cdef RoundSettings schedule
    cdef Loss loss
    cdef Rows train, held
    cdef Bins bins
    cdef LeafFitter leaves
    cdef TreeBuilder builder
    cdef object make_builder
    cdef uint64_t seed

    cdef float[:, :, ::1] derivatives  # minus the gradients, and the hessians
    cdef float[:, :, ::1] terms  # as `Newton` reads them
    cdef Sample[::1] samples
    cdef int32_t[::1] places  # among the terms, of each score's gradient
    cdef float[::1] factors  # of each score's gradient
    cdef LinkedNode roots[ROUNDS_PER_TURN]

    cdef int32_t n_rounds, last_gain
    cdef double least_loss
    cdef readonly list trees
    # Before the first new round and after each: the training loss and the held-out loss.
    cdef readonly list losses

    def __init__(self, RoundSettings schedule, dict settings, Loss loss not None,
                 Rows train not None, Rows held, Bins bins not None, directions, uint64_t seed,
                 int32_t first_round):
        self.schedule, self.loss, self.train, self.held = schedule, loss, train, held
        self.bins, self.seed, self.trees = bins, seed, []
        for rows in (train, held):
            if rows is not None and rows.scores.shape[1] != loss.width:
                raise ValueError("The scores do not suit the loss.")
        self.n_rounds = self.last_gain = first_round
        self.losses = [self._measure()]
        self.least_loss = self.losses[0][1]
        self.leaves = LeafFitter(loss, schedule.l2, directions, train.n)

        n_gradients = min(loss.width, MOST_GRADIENTS)
        terms = np.zeros((1 + (n_gradients > 2), train.source.n_samples, 4), np.float32)
        terms[0, :, 0] = 1
        self.terms = terms
        self.samples = np.zeros(train.n + 1, SAMPLE)
        self.derivatives = np.empty((2, train.n, loss.width), np.float32)
        self.places = np.empty(loss.width, np.int32)
        self.factors = np.empty(loss.width, np.float32)
        self.make_builder = partial(TreeBuilder, settings, train.source,
                                    Newton(terms, n_gradients, schedule.l2), directions,
                                    make_splitter=partial(HistogramSplitter, bins))

    cdef bint is_done(self) noexcept nogil:
        return self.n_rounds >= self.schedule.max_rounds or (
            self.held is not None and self.n_rounds - self.last_gain >= self.schedule.patience)

    cdef (double, double) _measure(self) noexcept nogil:
        cdef double held = INFINITY
        if self.held is not None:
            held = self.held.mean_loss(self.loss, self.held.n)
        return self.train.mean_loss(self.loss, MOST_ROWS_OF_TRAINING_LOSS), held

    cdef int take_turn(self, Monitor monitor, int worker) except -1:
        cdef (double, double) losses[ROUNDS_PER_TURN]
        cdef int32_t n = 0, t
        try:
            with nogil:
                while n < ROUNDS_PER_TURN and not (self.is_done() or monitor.should_stop()):
                    self._run_round(&self.roots[n], worker)
                    losses[n] = self._measure()
                    if (losses[n][1] + self.schedule.least_gain
                            < self.least_loss * (1 - self.schedule.tolerance)):
                        self.least_loss, self.last_gain = losses[n][1], self.n_rounds
                    n += 1
            for t in range(n):
                self.trees.append(self.leaves.flatten(&self.roots[t], self.train.source.n_features,
                                                      self.schedule.leaf_factor))
                self.losses.append(losses[t])
        finally:
            for t in range(ROUNDS_PER_TURN):
                collapse(&self.roots[t])
        return 0

    cdef int _run_round(self, LinkedNode* root, int worker) except -1 nogil:
        cdef float* gradients = &self.derivatives[0, 0, 0]
        cdef float* hessians = &self.derivatives[1, 0, 0]
        cdef uint64_t random = self.seed << 32 | <uint64_t>self.n_rounds
        random = random_bits(&random)
        self.loss.differentiate(&self.train.y[0], &self.train.weights[0], &self.train.scores[0, 0],
                                self.train.n, gradients, hessians)
        if self.loss.width == 1:
            self._copy_terms(gradients, hessians)
        else:
            self._sketch_terms(gradients, hessians, &random)
        cdef int32_t n_drawn = self._draw_rows(&random)
        self.bins.draw(&random)
        self.builder.grow(root, &self.samples[0], n_drawn, random_bits(&random), worker)

        self.leaves.number_nodes(root, self.train)
        self.train.find_leaves(root, self.train.n - n_drawn)
        self.leaves.fit(root, self.train, gradients, hessians, self._learning_rate())
        self.train.advance(&self.leaves.values[0])
        if self.held is not None:
            memcpy(&self.held.buffers[0, 0], &self.held.rows[0], self.held.n * sizeof(int32_t))
            self.held.find_leaves(root, self.held.n)
            self.held.advance(&self.leaves.values[0])
        self.n_rounds += 1
        return 0

    cdef double _learning_rate(self) noexcept nogil:
        cdef double share = min(<double>self.n_rounds / self.schedule.rising_rounds, 1)
        return (1 - share) * self.schedule.first_rate + share * self.schedule.last_rate

    cdef void _copy_terms(self, const float* gradients, const float* hessians) noexcept nogil:
        cdef const int32_t* rows = &self.train.rows[0]
        cdef float* terms = &self.terms[0, 0, 0]
        cdef int64_t i, at
        for i in range(self.train.n):
            at = 4 * <int64_t>rows[i]
            terms[at + 1], terms[at + 2] = max(hessians[i], LEAST_HESSIAN), gradients[i]

    cdef void _sketch_terms(self, const float* gradients, const float* hessians,
                            uint64_t* random) noexcept nogil:
        """Let one hessian stand for all of a row's, and add up gradients that share a place.

        Each score is measured by its mean hessian, so that a rare class counts. Random signs keep
        the expected gain of every split, however many scores share a place.
        """
        cdef int64_t width = self.loss.width, n = self.train.n, i, k, other
        cdef float* factors = &self.factors[0]
        cdef int32_t* places = &self.places[0]
        cdef float row_terms[8]
        cdef float mean = 0, hessian
        memset(factors, 0, width * sizeof(float))
        for i in range(n):
            for k in range(width):
                factors[k] += hessians[i * width + k]
        for k in range(width):
            mean += factors[k] / width
        for k in range(width):
            factors[k] = sqrt((mean + self.schedule.l2 + 1) / (factors[k] + self.schedule.l2 + 1))
            factors[k] *= 1 if random_bits(random) & 1 else -1
            other = random_below(random, k + 1)  # which shuffles the places
            places[k] = places[other]
            places[other] = 2 + k % MOST_GRADIENTS
        for i in range(n):
            memset(row_terms, 0, sizeof(row_terms))
            hessian = 0
            for k in range(width):
                hessian += hessians[i * width + k] * factors[k] * factors[k]
                row_terms[places[k]] += gradients[i * width + k] * factors[k]
            row_terms[0], row_terms[1] = 1, max(hessian / width, LEAST_HESSIAN)
            for k in range(self.terms.shape[0]):
                memcpy(&self.terms[k, self.train.rows[i], 0], row_terms + 4 * k, 4 * sizeof(float))

    cdef int32_t _draw_rows(self, uint64_t* random) noexcept nogil:
        """Make samples of some rows, and leave the others for `find_leaves`."""
        cdef const int32_t* rows = &self.train.rows[0]
        cdef const float* hessians = &self.terms[0, 0, 1]
        cdef Sample* samples = &self.samples[0]
        cdef int32_t* others = &self.train.buffers[0, 0]
        cdef uint64_t bits = 0, bar = <uint64_t>(self.schedule.subsample * 65536 + 1)
        cdef int32_t n_drawn = 0, i
        while n_drawn == 0:
            for i in range(self.train.n):
                bits = bits >> 16 if i % 4 else random_bits(random)
                samples[n_drawn].row = others[i - n_drawn] = rows[i]
                samples[n_drawn].weight = hessians[4 * <int64_t>rows[i]]
                n_drawn += (bits & 0xFFFF) < bar
        return n_drawn


def boost(list bags, Monitor monitor, int n_threads):
    """Run each bag until it stops. Threads take turns at the bags, and spare ones help."""
    scheduler, waiting = Scheduler(monitor, n_threads), deque(bags)
    for bag in bags:
        (<Bag?>bag).builder = (<Bag>bag).make_builder(scheduler)

    def take_turn(Bag bag, worker):
        bag.take_turn(monitor, worker)
        if not bag.is_done():
            waiting.append(bag)

    scheduler.run(take_turn, waiting)
