"""Grows trees: the order of growth, the stopping rules, and the split of work among threads."""

cimport cython
from cpython.object cimport PyObject
from cython.parallel cimport prange
from libc.math cimport INFINITY, pow
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memset

from ._criterion cimport Criterion, Sample
from .._monitor cimport Monitor
from ._node cimport MAX_INHERITED, Node, collapse, flatten, next_node, prune
from .._openmp cimport thread_number
from .._random cimport random_uniform
from ._settings cimport Settings
from .._source cimport FeatureSource
from ._splitter cimport Splitter

import numpy as np

# Subtrees to hand to each thread, so that uneven ones even out.
cdef int32_t SUBTREES_PER_THREAD = 8
cdef int32_t LEAST_SAMPLES_PER_THREAD = 500


@cython.final
cdef class NodeQueue:
    """A binary heap that yields the node of highest priority first."""

    def __init__(self, capacity):
        self.memory = np.empty((capacity + 1) * sizeof(Entry), np.uint8)
        self.entries = <Entry*>&self.memory[0]

    cdef void push(self, Node* node, double priority) noexcept nogil:
        cdef Py_ssize_t at = self.size
        self.size += 1
        while at > 0 and self.entries[(at - 1) // 2].priority < priority:
            self.entries[at] = self.entries[(at - 1) // 2]
            at = (at - 1) // 2
        self.entries[at] = Entry(priority, node)

    cdef Node* pop(self) noexcept nogil:
        """The entry moves to just past the heap's end, so popping all of them sorts them."""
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
        self.entries[self.size] = top
        return top.node


@cython.final
cdef class TreeBuilder:
    """Grows one tree at a time on `n_threads` threads. The tree is the same for any number."""

    def __init__(self, Settings settings, FeatureSource source, Criterion criterion not None,
                 directions, Monitor monitor, int n_threads, make_splitter=Splitter):
        if settings.max_features < source.group_size or settings.max_inherited > MAX_INHERITED:
            raise ValueError("The number of inputs does not suit the feature source.")
        if directions is not None and len(directions) != source.n_features:
            raise ValueError("Each feature needs a direction.")
        self.settings = settings
        self.source = source
        self.criterion = criterion.spawn(0)
        self.monitor = monitor
        self.n_threads = max(1, min(n_threads, source.n_samples // LEAST_SAMPLES_PER_THREAD))
        self.splitters = [
            make_splitter(settings, source, criterion, directions, monitor)
            for _ in range(self.n_threads)
        ]
        self.splitter_addresses = np.array(
            [<size_t><PyObject*>splitter for splitter in self.splitters], np.uintp
        )
        self.large = NodeQueue(SUBTREES_PER_THREAD * self.n_threads)
        if settings.max_leaf_nodes > 0:
            self.queue = NodeQueue(min(settings.max_leaf_nodes, source.n_samples))
        else:
            self.queue = NodeQueue(16 * SUBTREES_PER_THREAD * self.n_threads)

    def build(self, Sample[::1] samples, uint64_t seed):
        """Grow a tree, reordering `samples`. Returns None if the monitor was stopped."""
        cdef Node root
        self._check(samples)
        try:
            with nogil:
                self.grow(&root, &samples[0], samples.shape[0], seed)
            if self.monitor.should_stop():
                return None
            return flatten(&root, self.source.n_features, self.criterion,
                           self.settings.leaf_smoothing)
        finally:
            with nogil:
                collapse(&root)

    cdef int _check(self, const Sample[::1] samples) except -1:
        cdef int32_t n = samples.shape[0], label = 0, i
        cdef bint valid = n > 0
        with nogil:
            for i in range(n):
                valid &= (0 <= samples[i].row < self.source.n_samples
                          and label <= samples[i].label and self.criterion.has_target(&samples[i])
                          and 0 < samples[i].weight < INFINITY)
                label = samples[i].label
        if not valid:
            raise ValueError("Samples must be in range, sorted by label, and of positive weight.")
        return 0

    cdef int grow(self, Node* root, Sample* samples, int32_t n, uint64_t seed) except -1 nogil:
        memset(root, 0, sizeof(Node))
        self.criterion.reset(samples, n)
        self.root, self.queue.size = root, 0
        self.root.samples = samples
        self.root.summary = self.criterion.total
        cdef double weight = self.root.summary.weight, unit = self.criterion.impurity_unit
        self.tree.min_leaf_weight = self.settings.min_weight_fraction_leaf * weight
        # The allowance lets through a split whose gain is zero but for rounding, as in XOR.
        self.tree.min_gain = (self.settings.min_impurity_decrease * unit - 1e-12) * weight
        self.tree.price = self.settings.least_price
        cdef double position = random_uniform(&seed)
        if self.tree.price > 0:
            self.tree.price *= pow(self.settings.greatest_price / self.tree.price, position)
        self.root.seed = seed

        if self.settings.max_leaf_nodes > 0:
            self._grow_best_first(self.queue)
        elif self.n_threads > 1:
            self._grow_in_parallel(self.queue, self.large)
        else:
            self._grow_depth_first(root, 0)
        if self.settings.ccp_alpha > 0:
            prune(root, self.settings.ccp_alpha * unit * weight)
        return 0

    cdef int _split(self, Node* node, int thread, int n_threads) except -1 nogil:
        if (node.depth >= self.settings.max_depth
                or node.summary.n_samples < self.settings.min_samples_split
                or node.summary.n_samples // 2 < self.settings.min_samples_leaf
                or node.summary.weight < 2 * self.tree.min_leaf_weight
                or self.monitor.should_stop()):
            return 0
        return (<Splitter><PyObject*>self.splitter_addresses[thread]).split(
            node, &self.tree, n_threads
        )

    cdef void _report(self, Py_ssize_t n_samples) noexcept nogil:
        self.monitor.advance(<double>n_samples / self.root.summary.n_samples)

    cdef int _grow_depth_first(self, Node* top, int thread) except -1 nogil:
        cdef Node* node = top
        cdef Py_ssize_t n_settled = 0
        while node != NULL:
            if not self._split(node, thread, 1):
                n_settled += node.summary.n_samples
                if n_settled > 1000:  # rarely, since all threads write to one counter
                    self._report(n_settled)
                    n_settled = 0
            node = next_node(node, top)
        self._report(n_settled)
        return 0

    cdef int _grow_in_parallel(self, NodeQueue queue, NodeQueue large) except -1 nogil:
        """Split the large nodes round by round, then give each thread whole subtrees."""
        cdef int32_t n_shares = SUBTREES_PER_THREAD * self.n_threads, task
        cdef Node* node
        queue.push(self.root, self.root.summary.n_samples)
        while queue.size < 14 * n_shares:
            large.size = 0
            while queue.size and queue.entries[0].priority * n_shares > self.root.summary.n_samples:
                node = queue.pop()
                large.push(node, node.summary.n_samples)
            if large.size == 0:
                break
            if large.size >= self.n_threads:
                for task in prange(large.size, num_threads=self.n_threads, schedule="dynamic"):
                    self._split(large.entries[task].node, thread_number(), 1)
            for task in range(large.size):
                node = large.entries[task].node
                if large.size < self.n_threads:
                    self._split(node, 0, self.n_threads)
                if node.children == NULL:
                    self._report(node.summary.n_samples)
                else:
                    queue.push(&node.children[0], node.children[0].summary.n_samples)
                    queue.push(&node.children[1], node.children[1].summary.n_samples)

        cdef int32_t n_tasks = queue.size
        while queue.size:
            queue.pop()
        for task in prange(n_tasks, num_threads=self.n_threads, schedule="dynamic"):
            self._grow_depth_first(queue.entries[n_tasks - 1 - task].node, thread_number())
        return 0

    cdef int _grow_best_first(self, NodeQueue queue) except -1 nogil:
        """Each leaf in the queue is already split on trial, so that its gain is known."""
        cdef int32_t n_leaves = 1, side
        cdef Node* node
        self._split_on_trial(self.root, queue)
        while queue.size:
            node = queue.pop()
            if n_leaves == self.settings.max_leaf_nodes:
                collapse(node)
                continue
            n_leaves += 1
            self.monitor.advance(1.0 / self.settings.max_leaf_nodes)
            if n_leaves < self.settings.max_leaf_nodes:
                for side in range(2):
                    self._split_on_trial(&node.children[side], queue)
        self.monitor.advance(1 - (n_leaves - 1.0) / self.settings.max_leaf_nodes)
        return 0

    cdef int _split_on_trial(self, Node* node, NodeQueue queue) except -1 nogil:
        if self._split(node, 0, self.n_threads):
            queue.push(node, node.summary.impurity - node.children[0].summary.impurity
                       - node.children[1].summary.impurity)
        return 0


def grow_trees(Settings settings, FeatureSource source, Criterion criterion, directions,
               draw_samples, list seeds, Monitor monitor, int n_threads):
    """Grow a tree from each seed, on the samples that ``draw_samples(seed)`` returns.

    `directions` is None, or has 1 or -1 for each feature with which the target must rise or fall.
    """
    cdef Py_ssize_t n_trees = len(seeds), n_apart, t
    cdef TreeBuilder builder
    # Whole trees divide best. A few that would leave threads idle share all of them instead.
    n_apart = n_trees if n_trees >= 4 * n_threads else n_trees - n_trees % n_threads
    trees, task = [None] * n_trees, (settings, source, criterion, directions, monitor)
    builders = [TreeBuilder(*task, 1) for _ in range(min(n_threads, n_apart))]
    for t in prange(n_apart, nogil=True, num_threads=n_threads, schedule="dynamic"):
        if not monitor.should_stop():
            with gil:
                _grow_one(builders[thread_number()], draw_samples, seeds, trees, t)
    if n_apart < n_trees:
        builder = TreeBuilder(*task, n_threads)
        for t in range(n_apart, n_trees):
            _grow_one(builder, draw_samples, seeds, trees, t)
    return trees


cdef int _grow_one(TreeBuilder builder, draw_samples, list seeds, list trees,
                   Py_ssize_t t) except -1:
    try:
        trees[t] = builder.build(draw_samples(seeds[t]), seeds[t])
    except BaseException:
        builder.monitor.stop()
        raise
    return 0
