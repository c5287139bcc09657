"""The rounds of each bag of boosting, and their sharing among threads.

A round makes five passes over the rows. Each is cut into the rows' parts, which idle threads take.
"""

cimport cython
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy, memset

from .._kernels cimport kernels
from .._random cimport random_below, random_bits
from ..grow._builder cimport TreeBuilder
from ..grow._criterion cimport Summary
from ..grow._node cimport LinkedNode, collapse
from ..threads._monitor cimport Monitor
from ..threads._scheduler cimport Scheduler
from ._bins cimport Bins
from ._drawn cimport DrawnRows
from ._leaves cimport LeafFitter
from ._losses cimport Loss
from ._newton cimport MOST_GRADIENTS
from ._rows cimport MOST_PARTS, LossSum, Rows

from collections import deque
from functools import partial

import numpy as np

from ._histogram_splitter import HistogramSplitter
from ._newton import Newton

cdef enum:
    ROUNDS_PER_TURN = 16  # between two holds of the GIL
    CELLS_AT_ONCE = 4096  # of scores, whose derivatives stay in the cache

cdef int32_t MOST_ROWS_OF_TRAINING_LOSS = 1024
cdef float LEAST_HESSIAN = 1e-12


cdef struct RoundSettings:
    double first_rate, last_rate
    int32_t rising_rounds  # over which the learning rate moves from the first to the last
    double l2
    double subsample
    double least_split_gain  # in nats, of a deep split with none below it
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
    cdef Scheduler scheduler
    cdef TreeBuilder builder
    cdef object make_builder
    cdef uint64_t seed

    # The present round.
    cdef LinkedNode* root
    cdef uint64_t round_seed
    cdef float[:, :, ::1] derivatives  # minus the gradients, and the hessians
    cdef DrawnRows drawn
    cdef int32_t[::1] picks  # at the start of each part: its drawn rows' places in `train`
    cdef int32_t n_picks[MOST_PARTS]
    cdef int32_t first_slots[MOST_PARTS]
    cdef int64_t first_entries[MOST_PARTS]
    cdef float[:, ::1] hessian_sums  # of each part and score
    cdef int32_t[::1] places  # among the terms, of each score's gradient
    cdef float[:, :, ::1] factors  # from each score's gradient and hessian to the eight terms
    cdef LossSum held_losses[MOST_PARTS]
    cdef LinkedNode roots[ROUNDS_PER_TURN]

    cdef int32_t n_rounds, last_gain
    cdef int64_t rounds_to_pause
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
        if held is not None:
            for part in range(held.n_parts):
                self._judge(part)
        self.losses = [self._measure()]
        self.least_loss = self.losses[0][1]
        self.leaves = LeafFitter(loss, schedule.l2, directions, train)
        self.derivatives = np.empty((2, train.n, loss.width), np.float32)
        self.picks = np.empty(train.n, np.int32)
        self.hessian_sums = np.empty((train.n_parts, loss.width), np.float32)
        self.places = np.empty(loss.width, np.int32)
        self.factors = np.empty((loss.width, 2, 8), np.float32)

        # Each part has room for the sparse entries of all its rows, and one more.
        n_entries, lengths = 0, np.diff(bins.row_starts)
        for part in range(train.n_parts if len(lengths) else 0):
            self.first_entries[part] = n_entries
            n_entries += lengths[train.rows[train.starts[part]:train.starts[part + 1]]].sum() + 1
        n_gradients = min(loss.width, MOST_GRADIENTS)
        self.drawn = DrawnRows(train.source, bins, train.n, n_entries, 1 + (n_gradients > 2))
        criterion = Newton(np.asarray(self.drawn.terms), n_gradients, schedule.l2)
        self.make_builder = partial(TreeBuilder, settings, self.drawn.source, criterion, directions,
                                    make_splitter=partial(HistogramSplitter, self.drawn))

    def halt(self):
        self.schedule.max_rounds = self.n_rounds

    cdef bint is_done(self) noexcept nogil:
        return self.n_rounds >= self.schedule.max_rounds or (
            self.held is not None and self.n_rounds - self.last_gain >= self.schedule.patience)

    cdef bint may_go_on(self, Monitor monitor) noexcept nogil:
        return self.rounds_to_pause > 0 and not (self.is_done() or monitor.should_stop())

    cdef (double, double) _measure(self) noexcept nogil:
        cdef LossSum held = LossSum(0, 0), train = self.train.sum_losses(
            self.loss, 0, self.train.n, max(self.train.n // MOST_ROWS_OF_TRAINING_LOSS, 1))
        cdef int32_t part
        if self.held is None:
            return train.total / train.weight, INFINITY
        for part in range(self.held.n_parts):
            held.total += self.held_losses[part].total
            held.weight += self.held_losses[part].weight
        return train.total / train.weight, held.total / held.weight

    cdef int take_turn(self, Monitor monitor, int worker) except -1:
        cdef (double, double) losses[ROUNDS_PER_TURN]
        cdef int32_t n = 0, t
        try:
            with nogil:
                while n < ROUNDS_PER_TURN and self.may_go_on(monitor):
                    self._run_round(&self.roots[n], worker)
                    losses[n] = self._measure()
                    if (losses[n][1] + self.schedule.least_gain
                            < self.least_loss * (1 - self.schedule.tolerance)):
                        self.least_loss, self.last_gain = losses[n][1], self.n_rounds
                    n += 1
                    self.rounds_to_pause -= 1
            self.loss.check()
            for t in range(n):
                self.trees.append(self.leaves.flatten(&self.roots[t], self.train.source.n_features,
                                                      self.schedule.leaf_factor))
                self.losses.append(losses[t])
        finally:
            for t in range(ROUNDS_PER_TURN):
                collapse(&self.roots[t])
        return 0

    cdef int _run_round(self, LinkedNode* root, int worker) except -1 nogil:
        cdef uint64_t random = self.seed << 32 | <uint64_t>self.n_rounds
        cdef int32_t n_parts = self.train.n_parts, n_drawn = 0, part
        random = random_bits(&random)
        while n_drawn == 0:
            self.round_seed = random_bits(&random)
            self.scheduler.share(_differentiate, <void*>self, n_parts)
            for part in range(n_parts):
                self.first_slots[part] = n_drawn
                n_drawn += self.n_picks[part]
        self.bins.draw(&random)
        self.drawn.prepare(n_drawn)
        if self.loss.width > 1:
            self._plan_sketch(&random)
        self.scheduler.share(_copy_drawn, <void*>self, n_parts)

        self.root = root
        memset(root, 0, sizeof(LinkedNode))
        root.summary = Summary(n_drawn, n_drawn, 0)
        self.builder.grow(root, random_bits(&random), worker)
        self.drawn.prune(root, self.schedule.least_split_gain)

        cdef int64_t scratch_size = self.leaves.number_nodes(root, self.drawn)
        self.train.reserve_scratch(scratch_size)
        self.scheduler.share(_sum_by_leaf, <void*>self, n_parts)
        self.leaves.fit(root, self.train, self._learning_rate())
        self.scheduler.share(_advance_train, <void*>self, n_parts)
        if self.held is not None:
            self.held.reserve_scratch(scratch_size)
            self.scheduler.share(_advance_held, <void*>self, self.held.n_parts)
        self.n_rounds += 1
        return 0

    cdef double _learning_rate(self) noexcept nogil:
        cdef double share = min(<double>self.n_rounds / self.schedule.rising_rounds, 1)
        return (1 - share) * self.schedule.first_rate + share * self.schedule.last_rate

    cdef void differentiate(self, int32_t part) noexcept nogil:
        cdef int64_t width = self.loss.width, start = self.train.starts[part], n, i, k
        cdef float* sums = &self.hessian_sums[part, 0]
        cdef float* hessians
        memset(sums, 0, width * sizeof(float))
        while start < self.train.starts[part + 1]:
            n = min(CELLS_AT_ONCE // width + 1, self.train.starts[part + 1] - start)
            hessians = &self.derivatives[1, start, 0]
            self.loss.differentiate(
                &self.train.y[start], &self.train.weights[start], &self.train.scores[start, 0], n,
                &self.derivatives[0, start, 0], hessians)
            for i in range(n if width > 1 else 0):
                for k in range(width):
                    sums[k] += hessians[i * width + k]
            start += n

    cdef void draw_rows(self, int32_t part) noexcept nogil:
        """Pick some of a part's rows, and leave the others for `find_leaves`."""
        cdef int32_t start = self.train.starts[part], n_picks = 0, i
        cdef const int32_t* rows = &self.train.rows[start]
        cdef int32_t* picks = &self.picks[start]
        cdef int32_t* others = &self.train.buffers[0, start]
        cdef uint64_t random = self.round_seed + part, bits = 0
        cdef uint64_t bar = <uint64_t>(self.schedule.subsample * 65536 + 1)
        random = random_bits(&random)
        for i in range(self.train.starts[part + 1] - start):
            bits = bits >> 16 if i % 4 else random_bits(&random)
            picks[n_picks], others[i - n_picks] = start + i, rows[i]
            n_picks += (bits & 0xFFFF) < bar
        self.n_picks[part] = n_picks

    cdef void _plan_sketch(self, uint64_t* random) noexcept nogil:
        """Let one hessian stand for all of a row's, and add up gradients that share a place.

        Each score is measured by its mean hessian, so that a rare class counts. Random signs keep
        the expected gain of every split, however many scores share a place.
        """
        cdef int64_t width = self.loss.width, part, k, other
        cdef float* sums = &self.hessian_sums[0, 0]
        cdef int32_t* places = &self.places[0]
        cdef float mean = 0, square
        for k in range(width):
            for part in range(1, self.train.n_parts):
                sums[k] += self.hessian_sums[part, k]
            mean += sums[k] / width
            other = random_below(random, k + 1)  # which shuffles the places
            places[k] = places[other]
            places[other] = 2 + k % MOST_GRADIENTS
        memset(&self.factors[0, 0, 0], 0, 16 * width * sizeof(float))
        for k in range(width):
            square = (mean + self.schedule.l2 + 1) / (sums[k] + self.schedule.l2 + 1)
            self.factors[k, 0, places[k]] = sqrt(square) * (1 if random_bits(random) & 1 else -1)
            self.factors[k, 1, 1] = square / width

    cdef void copy_drawn(self, int32_t part) noexcept nogil:
        cdef const int32_t* picks = &self.picks[self.train.starts[part]]
        cdef int32_t first = self.first_slots[part], width = self.loss.width, i, plane
        cdef const float* gradients = &self.derivatives[0, 0, 0]
        cdef const float* hessians = &self.derivatives[1, 0, 0]
        cdef float* terms
        cdef float sketched[8]
        cdef int64_t at
        for i in range(self.n_picks[part]):
            self.drawn.rows[first + i] = self.train.rows[picks[i]]
            terms, at = &self.drawn.terms[0, first + i, 0], <int64_t>picks[i] * width
            if width == 1:
                terms[1], terms[2] = hessians[at], gradients[at]
            else:
                kernels().histograms.sketch(gradients + at, hessians + at, &self.factors[0, 0, 0],
                                            width, sketched)
                for plane in range(self.drawn.terms.shape[0]):
                    memcpy(&self.drawn.terms[plane, first + i, 0], sketched + 4 * plane, 16)
            terms[0], terms[1] = 1, max(terms[1], LEAST_HESSIAN)
        self.drawn.copy_bins(first, first + self.n_picks[part], self.first_entries[part])

    cdef void sum_by_leaf(self, int32_t part) noexcept nogil:
        cdef int32_t n = self.train.starts[part + 1] - self.train.starts[part], slot
        cdef int32_t* nodes = &self.train.nodes[0]
        self.train.find_leaves(self.root, part, n - self.n_picks[part])
        for slot in range(self.first_slots[part], self.first_slots[part] + self.n_picks[part]):
            nodes[self.drawn.rows[slot]] = self.drawn.leaves[slot]
        self.leaves.sum_part(self.train, part, &self.derivatives[0, 0, 0],
                             &self.derivatives[1, 0, 0])

    cdef void advance_held(self, int32_t part) noexcept nogil:
        cdef int32_t start = self.held.starts[part], n = self.held.starts[part + 1] - start
        memcpy(&self.held.buffers[0, start], &self.held.rows[start], n * sizeof(int32_t))
        self.held.find_leaves(self.root, part, n)
        self.held.advance(&self.leaves.values[0], part)
        self._judge(part)

    cdef void _judge(self, int32_t part) noexcept nogil:
        self.held_losses[part] = self.held.sum_losses(self.loss, self.held.starts[part],
                                                      self.held.starts[part + 1], 1)


cdef void _differentiate(void* bag, int32_t part, int32_t n_parts) noexcept nogil:
    (<Bag>bag).differentiate(part)
    (<Bag>bag).draw_rows(part)


cdef void _copy_drawn(void* bag, int32_t part, int32_t n_parts) noexcept nogil:
    (<Bag>bag).copy_drawn(part)


cdef void _sum_by_leaf(void* bag, int32_t part, int32_t n_parts) noexcept nogil:
    (<Bag>bag).sum_by_leaf(part)


cdef void _advance_train(void* bag, int32_t part, int32_t n_parts) noexcept nogil:
    (<Bag>bag).train.advance(&(<Bag>bag).leaves.values[0], part)


cdef void _advance_held(void* bag, int32_t part, int32_t n_parts) noexcept nogil:
    (<Bag>bag).advance_held(part)


def boost(list bags, Monitor monitor, int n_threads, int64_t rounds_per_step):
    """Run each bag until it stops, and yield whenever all have had so many more rounds.

    Threads take turns at the bags, and spare ones help.
    """
    scheduler, waiting = Scheduler(monitor, n_threads), deque()
    for bag in bags:
        (<Bag?>bag).scheduler = scheduler
        (<Bag>bag).builder = (<Bag>bag).make_builder(scheduler)

    def take_turn(Bag bag, worker):
        bag.take_turn(monitor, worker)
        if bag.may_go_on(monitor):
            waiting.append(bag)

    while not monitor.should_stop():
        for bag in bags:
            (<Bag>bag).rounds_to_pause = rounds_per_step
            if (<Bag>bag).may_go_on(monitor):
                waiting.append(bag)
        if not waiting:
            return
        scheduler.run(take_turn, waiting)
        yield
