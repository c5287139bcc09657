"""Grows trees: the order of growth, the stopping rules, and the tasks that threads share."""

cimport cython
from cpython.ref cimport PyObject
from libc.math cimport INFINITY, pow
from libc.string cimport memset

from .._random cimport random_uniform
from .._source cimport FeatureSource
from ..threads._monitor cimport Monitor
from ._criterion cimport Criterion, Sample
from ._node cimport MAX_INHERITED, collapse, flatten, next_node, prune
from ._splitter cimport Splitter

from collections import deque
from functools import partial

import numpy as np

# A node is a task of its own if it has this share of the tree's samples. Otherwise its subtree is.
cdef double LEAST_SHARE_TO_FORK = 1.0 / 32
cdef int32_t LEAST_SAMPLES_TO_FORK = 256


@cython.final
cdef class NodeQueue:
    """A binary heap that yields the node of highest priority first."""

    def __init__(self, capacity):
        self.memory = np.empty((capacity + 1) * sizeof(Entry), np.uint8)
        self.entries = <Entry*>&self.memory[0]

    cdef void push(self, LinkedNode* node, double priority) noexcept nogil:
        cdef Py_ssize_t at = self.size
        self.size += 1
        while at > 0 and self.entries[(at - 1) // 2].priority < priority:
            self.entries[at] = self.entries[(at - 1) // 2]
            at = (at - 1) // 2
        self.entries[at] = Entry(priority, node)

    cdef LinkedNode* pop(self) noexcept nogil:
        self.size -= 1
        cdef Entry top = self.entries[0], last = self.entries[self.size]
        cdef Py_ssize_t at = 0, child = 1
        while child < self.size:
            if (child + 1 < self.size
                    and self.entries[child].priority < self.entries[child + 1].priority):
                child += 1
            if self.entries[child].priority <= last.priority:
                break
            self.entries[at] = self.entries[child]
            at, child = child, 2 * child + 1
        self.entries[at] = last
        return top.node


@cython.final
cdef class TreeBuilder:
    """Grows trees on a scheduler's workers. A tree is the same for any number of them."""

    def __init__(self, Settings settings, FeatureSource source, Criterion criterion not None,
                 directions, Scheduler scheduler not None, make_splitter=Splitter):
        if settings.max_features < source.group_size or settings.max_inherited > MAX_INHERITED:
            raise ValueError("The number of inputs does not suit the feature source.")
        if directions is not None and len(directions) != source.n_features:
            raise ValueError("Each feature needs a direction.")
        self.settings, self.scheduler = settings, scheduler
        self.make_splitter = partial(make_splitter, settings, source, criterion, directions,
                                     scheduler)
        self.splitters, self.splitter_addresses = [], np.zeros(scheduler.n_workers, np.uintp)

    cdef void* _splitter(self, int worker) except NULL nogil:
        if not self.splitter_addresses[worker]:
            with gil:
                splitter = self.make_splitter()
                self.splitters.append(splitter)
                self.splitter_addresses[worker] = <size_t><PyObject*>splitter
        return <void*>self.splitter_addresses[worker]

    def build(self, Sample[::1] samples, uint64_t seed, int worker):
        """Grow a tree, reordering `samples`. Returns None if the monitor was stopped."""
        cdef Splitter splitter = <Splitter>self._splitter(worker)
        cdef LinkedNode root
        memset(&root, 0, sizeof(LinkedNode))
        _check(samples, splitter.source, splitter.criterion)
        try:
            with nogil:
                splitter.criterion.reset(&samples[0], samples.shape[0])
                root.samples, root.summary = &samples[0], splitter.criterion.total
                self.grow(&root, seed, worker)
            if self.scheduler.monitor.should_stop():
                return None
            return flatten(&root, splitter.source.n_features, splitter.criterion,
                           self.settings.leaf_smoothing)
        finally:
            with nogil:
                collapse(&root)

    cdef int grow(self, LinkedNode* root, uint64_t seed, int worker) except -1 nogil:
        cdef void* splitter = self._splitter(worker)
        cdef int32_t n = root.summary.n_samples
        cdef double weight = root.summary.weight
        cdef double unit = (<Splitter>splitter).criterion.impurity_unit
        cdef TreeGrowth growth
        growth.builder, growth.root, growth.n_unfinished = <void*>self, root, 0
        growth.tree.min_leaf_weight = self.settings.min_weight_fraction_leaf * weight
        # The allowance lets through a split whose gain is zero but for rounding, as in XOR.
        growth.tree.min_gain = (self.settings.min_impurity_decrease * unit - 1e-12) * weight
        growth.tree.price = self.settings.least_price
        cdef double position = random_uniform(&seed)
        if growth.tree.price > 0:
            growth.tree.price *= pow(self.settings.greatest_price / growth.tree.price, position)
        root.seed = seed

        if self.settings.max_leaf_nodes > 0:
            with gil:
                self._grow_best_first(&growth, NodeQueue(min(self.settings.max_leaf_nodes, n)),
                                      worker)
        elif self.scheduler.wants_tasks:
            self._submit(&growth, root)
            self.scheduler.wait(&growth.n_unfinished, worker)
        else:
            self._grow_depth_first(&growth, root, worker)
        if self.settings.ccp_alpha > 0:
            prune(root, self.settings.ccp_alpha * unit * weight)
        return 0

    cdef bint _may_split(self, const TreeGrowth* growth, const LinkedNode* node) noexcept nogil:
        return not (node.depth >= self.settings.max_depth
                    or node.summary.n_samples < self.settings.min_samples_split
                    or node.summary.n_samples // 2 < self.settings.min_samples_leaf
                    or node.summary.weight < 2 * growth.tree.min_leaf_weight
                    or self.scheduler.monitor.should_stop())

    cdef int _split(self, const TreeGrowth* growth, LinkedNode* node, int worker) except -1 nogil:
        if not self._may_split(growth, node):
            return 0
        cdef void* splitter = self._splitter(worker)
        return (<Splitter>splitter).split(node, &growth.tree)

    cdef void _report(self, const TreeGrowth* growth, Py_ssize_t n_samples) noexcept nogil:
        self.scheduler.monitor.advance(<double>n_samples / growth.root.summary.n_samples)

    cdef int _submit(self, TreeGrowth* growth, LinkedNode* node) except -1 nogil:
        if self._may_split(growth, node):
            return self.scheduler.submit(_run_task, growth, node, node.summary.n_samples,
                                         &growth.n_unfinished)
        self._report(growth, node.summary.n_samples)
        return 0

    cdef int _run_task(self, TreeGrowth* growth, LinkedNode* node, int worker) except -1 nogil:
        cdef double least = LEAST_SHARE_TO_FORK * growth.root.summary.n_samples
        if (node.summary.n_samples < max(least, LEAST_SAMPLES_TO_FORK)
                or node.depth + 2 >= self.settings.max_depth):
            return self._grow_depth_first(growth, node, worker)
        if self._split(growth, node, worker):
            self._submit(growth, &node.children[0])
            self._submit(growth, &node.children[1])
        else:
            self._report(growth, node.summary.n_samples)
        return 0

    cdef int _grow_depth_first(self, const TreeGrowth* growth, LinkedNode* top,
                               int worker) except -1 nogil:
        cdef LinkedNode* node = top
        cdef Py_ssize_t n_settled = 0
        while node != NULL:
            if not self._split(growth, node, worker):
                n_settled += node.summary.n_samples
                if n_settled > 1000:  # rarely, since all threads write to one counter
                    self._report(growth, n_settled)
                    n_settled = 0
            node = next_node(node, top)
        self._report(growth, n_settled)
        return 0

    cdef int _grow_best_first(self, const TreeGrowth* growth, NodeQueue queue,
                              int worker) except -1:
        """Keep the splits that gain most. A queued leaf is split on trial, so its gain is known."""
        cdef int32_t n_leaves = 1, most = self.settings.max_leaf_nodes
        cdef LinkedNode* node
        with nogil:
            self._split_on_trial(growth, growth.root, queue, worker)
            while queue.size:
                node = queue.pop()
                if n_leaves == most:
                    collapse(node)
                    continue
                n_leaves += 1
                self.scheduler.monitor.advance(1.0 / most)
                if n_leaves < most:
                    self._split_on_trial(growth, &node.children[0], queue, worker)
                    self._split_on_trial(growth, &node.children[1], queue, worker)
            self.scheduler.monitor.advance(1 - (n_leaves - 1.0) / most)
        return 0

    cdef int _split_on_trial(self, const TreeGrowth* growth, LinkedNode* node, NodeQueue queue,
                             int worker) except -1 nogil:
        if self._split(growth, node, worker):
            queue.push(node, node.summary.impurity - node.children[0].summary.impurity
                       - node.children[1].summary.impurity)
        return 0


cdef int _run_task(void* growth, void* node, int worker) except -1 nogil:
    return (<TreeBuilder>(<TreeGrowth*>growth).builder)._run_task(<TreeGrowth*>growth,
                                                                  <LinkedNode*>node, worker)


cdef int _check(const Sample[::1] samples, FeatureSource source, Criterion criterion) except -1:
    cdef int32_t n = samples.shape[0], label = 0, i
    cdef bint valid = n > 0
    with nogil:
        for i in range(n):
            valid &= (0 <= samples[i].row < source.n_samples
                      and label <= samples[i].label and criterion.has_target(&samples[i])
                      and 0 < samples[i].weight < INFINITY)
            label = samples[i].label
    if not valid:
        raise ValueError("Samples must be in range, sorted by label, and of positive weight.")
    return 0


def grow_trees(Settings settings, FeatureSource source, Criterion criterion, directions,
               draw_samples, draw_source, finish, list seeds, Monitor monitor, int n_threads):
    """Return `finish(tree)` for each seed, whose tree grows on ``draw_samples(seed)``.

    Each reads ``draw_source(seed)``, or `source` if that function is None.
    `directions` is None, or has 1 or -1 for each feature with which the target must rise or fall.
    """
    scheduler = Scheduler(monitor, n_threads)
    trees = [None] * len(seeds)
    shared = TreeBuilder(settings, source, criterion, directions, scheduler)

    def grow_tree(number, worker):
        builder = shared
        if draw_source is not None:
            builder = TreeBuilder(settings, draw_source(seeds[number]), criterion, directions,
                                  scheduler)
        tree = builder.build(draw_samples(seeds[number]), seeds[number], worker)
        if tree is not None:
            trees[number] = finish(tree)

    scheduler.run(grow_tree, deque(range(len(seeds))))
    return trees
