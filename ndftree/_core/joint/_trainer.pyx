"""Trains a grown tree's splits and leaves within a forest, with its routing softened.

The loss is the forest's expected squared error if each sample goes left at random, with the chance
that the split's sigmoid gives. Unlike the error of the expected prediction, this does not reward
splits for staying soft, so little is lost when they are hardened.
"""

from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport free, realloc
from libc.string cimport memset

from .._kernels cimport (
    MAX_LANES, TILE, TILE_STRIDE, AdamStep, Rule, Shape, TreeNode, count_units, count_weights,
    kernels,
)
from .._rule cimport LEAF, NETWORK, THRESHOLD, rule_at
from .._source cimport FeatureSource
from .._tree cimport Tree
from ..threads._atomics cimport atomic_add
from ..threads._parallel cimport DYNAMIC, parallel_for

import numpy as np

from .._kernels import aligned_floats

# A side that a sample would reach with less than this chance is skipped.
cdef float LEAST_REACH = 0.02

# A sample at a node.
cdef struct Visit:
    int32_t sample
    int32_t parent  # twice the visit that it came from, plus 1 if it went right
    float reach, share
    float losses[2]  # on each side

cdef struct NodePlace:
    int64_t input, weight  # where a split's inputs and weights start in the arrays
    int32_t start, end  # its visits in the present batch
    int32_t n_forks

cdef struct StepSettings:
    float sharpness
    float leaf_memory  # the share of a leaf's mass that outlasts a step
    float variance_weight

cdef struct Step:
    const int32_t* rows
    const float* sample_weights
    const float* residuals
    int32_t n_samples, n_trees
    StepSettings options
    AdamStep adam


cdef class JointTrainer:
    """Trains one tree, by changing `weights` and `leaves` in place.

    Every split is a network here, in node order, and a threshold is a perceptron of one input. It
    reads `(input - means) * factors`. `leaves` has a row for each leaf, of class probabilities or
    of values near 1 in size. `masses` says how much sample weight each row already stands for.
    """

    cdef Tree tree
    cdef const float[::1] means, factors
    cdef float[::1] weights, masses
    cdef float[:, ::1] moments, leaves
    cdef NodePlace* places
    cdef Visit* visits
    cdef int64_t capacity, scratch_size
    cdef Shape threshold

    def __init__(self, Tree tree not None, means, factors, weights, leaves, masses):
        cdef int64_t n_inputs = 0, n_weights = 0
        cdef int32_t node
        cdef const Shape* shape
        self.tree, self.leaves, self.masses = tree, leaves, masses
        self.means, self.factors, self.weights = means, factors, weights
        self.moments = np.zeros((2, len(weights)), np.float32)
        self.threshold.n_layers = self.threshold.widths[0] = self.threshold.widths[1] = 1
        self.places = <NodePlace*>realloc(self.places, tree.node_count * sizeof(NodePlace))
        if self.places == NULL:
            raise MemoryError
        self.scratch_size = tree._width
        for node in range(tree.node_count):
            self.places[node] = NodePlace(n_inputs, n_weights, 0, 0, 0)
            if tree.view.nodes[node].kind != LEAF:
                shape = self._shape(node)
                n_inputs += shape.widths[0]
                n_weights += count_weights(shape)
                self.scratch_size = max(self.scratch_size, count_weights(shape) + TILE_STRIDE * (
                    shape.widths[0] + count_units(shape) + 1))
        self.scratch_size += -self.scratch_size % MAX_LANES + 2 * MAX_LANES
        if not (len(means) == len(factors) == n_inputs and len(weights) == n_weights
                and leaves.shape == (len(masses), tree._width) and len(masses) == tree.n_leaves):
            self.tree = None
            raise ValueError("The arrays do not match the tree.")

    def __dealloc__(self):
        free(self.places)
        free(self.visits)

    cdef inline const Shape* _shape(self, int32_t node) noexcept nogil:
        cdef const TreeNode* at = &self.tree.view.nodes[node]
        return &self.tree.view.networks[at.index].shape if at.kind == NETWORK else &self.threshold

    cdef bint _reserve(self, int64_t size) noexcept nogil:
        if size <= self.capacity:
            return True
        cdef void* larger = realloc(self.visits, 2 * size * sizeof(Visit)) if size < 2**30 else NULL
        if larger != NULL:
            self.visits, self.capacity = <Visit*>larger, 2 * size
        return larger != NULL

    cdef void _read(self, int32_t node, FeatureSource source, const int32_t* rows, int32_t n,
                    float* block) noexcept nogil:
        cdef Rule spare
        cdef const Rule* rule = rule_at(&self.tree.view, &self.tree.view.nodes[node], &spare)
        cdef int32_t m = rule.shape.widths[0]
        cdef int64_t first = self.places[node].input
        source.fill(rule.inputs, m, rows, n, block, TILE_STRIDE)
        if rule.kind == NETWORK and source.has_missing:
            kernels().routing.zero_missing(block, TILE_STRIDE, m, n)
        kernels().training.standardize(block, TILE_STRIDE, m, n, &self.means[first],
                                       &self.factors[first], block)

    cdef bint _forward(self, FeatureSource source, const Step* step, float* scratch,
                       float* out) noexcept nogil:
        """Write each sample's expected probabilities. Returns whether there was the memory."""
        cdef int32_t node, i, top = step.n_samples
        cdef int64_t k = self.tree._width, c
        cdef const TreeNode* at
        cdef const float* leaf
        cdef float* expected
        cdef float reach
        cdef NodePlace* place
        cdef Visit* visit
        if not self._reserve(top):
            return False
        memset(out, 0, top * k * sizeof(float))
        for i in range(top):
            visit = &self.visits[i]
            visit.sample, visit.parent, visit.reach = i, -1, 1
        self.places[0].start, self.places[0].end = 0, top
        for node in range(self.tree.node_count):
            at, place = &self.tree.view.nodes[node], &self.places[node]
            if at.kind != LEAF:
                if not self._reserve(top + 2LL * (place.end - place.start)):
                    return False
                self._share(node, source, step, scratch)
                top = self._pass_on(node, node + 1, 0, top)
                top = self._pass_on(node, at.right, 1, top)
                continue
            leaf = &self.leaves[at.index, 0]
            for i in range(place.start, place.end):
                expected, reach = out + self.visits[i].sample * k, self.visits[i].reach
                for c in range(k):
                    expected[c] += reach * leaf[c]
        return True

    cdef void _share(self, int32_t node, FeatureSource source, const Step* step,
                     float* scratch) noexcept nogil:
        cdef NodePlace* place = &self.places[node]
        cdef const Shape* shape = self._shape(node)
        cdef float* logits = scratch + <int64_t>shape.widths[0] * TILE_STRIDE
        cdef float missing = -INFINITY if self.tree.view.nodes[node].kind == THRESHOLD else INFINITY
        cdef int32_t rows[TILE]
        cdef int32_t start = place.start, n, i
        cdef Visit* visits
        cdef float logit, share
        cdef bint forks
        place.n_forks = 0
        while start < place.end:
            visits, n = self.visits + start, min(place.end - start, <int32_t>TILE)
            for i in range(n):
                rows[i] = step.rows[visits[i].sample]
            self._read(node, source, rows, n, scratch)
            kernels().routing.logits(shape, &self.weights[place.weight], scratch, TILE_STRIDE, n,
                                     logits + <int64_t>TILE_STRIDE, logits)
            for i in range(n):
                logit = logits[i]
                logits[i] = logit * step.options.sharpness if logit == logit else missing
            kernels().soft.sigmoids(logits, n)
            for i in range(n):
                share = logits[i]
                forks = visits[i].reach * min(share, <float>1 - share) >= LEAST_REACH
                visits[i].share = share if forks else <float>(share >= <float>0.5)
                visits[i].losses[0] = visits[i].losses[1] = 0
                place.n_forks += forks
            start += n

    cdef inline int32_t _pass_on(self, int32_t node, int32_t child, int side,
                                 int32_t top) noexcept nogil:
        cdef Visit* visits = self.visits
        cdef int32_t i
        cdef float share
        self.places[child].start = top
        for i in range(self.places[node].start, self.places[node].end):
            share = <float>1 - visits[i].share if side else visits[i].share
            visits[top].sample, visits[top].parent = visits[i].sample, 2 * i + side
            visits[top].reach = visits[i].reach * share
            top += share > 0
        self.places[child].end = top
        return top

    cdef void _backward(self, FeatureSource source, const Step* step, float* scratch,
                        float* residuals) noexcept nogil:
        """Move the leaves and splits. `residuals` comes as `_forward`'s output, and is spoilt."""
        cdef int64_t cell
        cdef int32_t node, i
        cdef Visit* visit
        cdef float tree_share = step.options.variance_weight / step.n_trees
        for cell in range(<int64_t>step.n_samples * self.tree._width):
            residuals[cell] = step.residuals[cell] + tree_share * residuals[cell]
        for node in reversed(range(self.tree.node_count)):
            if self.tree.view.nodes[node].kind == LEAF:
                self._move_leaf(node, step, residuals, tree_share, scratch)
                continue
            for i in range(self.places[node].start, self.places[node].end):
                visit = &self.visits[i]
                self._report(visit, visit.share * visit.losses[0]
                             + (<float>1 - visit.share) * visit.losses[1])
            if self.places[node].n_forks and step.adam.rate > 0:
                self._move_split(node, source, step, scratch)

    cdef inline void _report(self, const Visit* visit, float loss) noexcept nogil:
        if visit.parent >= 0:
            self.visits[visit.parent >> 1].losses[visit.parent & 1] = loss

    cdef void _move_leaf(self, int32_t node, const Step* step, const float* residuals,
                         float tree_share, float* total) noexcept nogil:
        cdef int32_t index = self.tree.view.nodes[node].index, i
        cdef int64_t k = self.tree._width, c
        cdef float* leaf = &self.leaves[index, 0]
        cdef float norm = 0, mass = 0, weight, gain
        cdef const float* residual
        self.masses[index] = self.masses[index] * step.options.leaf_memory + <float>1e-6
        if self.places[node].start == self.places[node].end:
            return
        for c in range(k):
            norm += leaf[c] * leaf[c]
            total[c] = 0
        for i in range(self.places[node].start, self.places[node].end):
            residual, gain = residuals + self.visits[i].sample * k, 0
            weight = step.sample_weights[self.visits[i].sample]
            for c in range(k):
                gain += residual[c] * leaf[c]
            self._report(&self.visits[i], weight * (tree_share * norm / 2 - gain))
            weight *= self.visits[i].reach
            mass += weight
            for c in range(k):
                total[c] += weight * residual[c]
        self.masses[index] += mass
        # With one tree this makes the leaf a running mean of its samples' targets.
        gain = 1 / (self.masses[index] * max(tree_share, <float>1))
        for c in range(k):
            leaf[c] += gain * (total[c] - mass * tree_share * leaf[c])
        if not self.tree._has_values:
            _project(leaf, k)

    cdef void _move_split(self, int32_t node, FeatureSource source, const Step* step,
                          float* scratch) noexcept nogil:
        cdef const NodePlace* place = &self.places[node]
        cdef const Shape* shape = self._shape(node)
        cdef int64_t n_weights = count_weights(shape), j
        cdef float* slopes = scratch + <int64_t>shape.widths[0] * TILE_STRIDE
        cdef float* gradient = slopes + (count_units(shape) + 1) * TILE_STRIDE
        cdef float* weights = &self.weights[place.weight]
        cdef int32_t rows[TILE]
        cdef int32_t i = place.start, n
        cdef const Visit* visit
        cdef float slope
        memset(gradient, 0, n_weights * sizeof(float))
        while i < place.end:
            n = 0
            while i < place.end and n < TILE:
                visit = &self.visits[i]
                slope = visit.reach * visit.share * (<float>1 - visit.share)
                rows[n] = step.rows[visit.sample]
                slopes[n] = slope * (visit.losses[0] - visit.losses[1])
                n += slope > 0
                i += 1
            if n:
                memset(slopes + n, 0, MAX_LANES * sizeof(float))
                self._read(node, source, rows, n, scratch)
                kernels().training.backpropagate(shape, weights, scratch, TILE_STRIDE, n, slopes,
                                                 slopes + <int64_t>TILE_STRIDE, gradient)

        # The last layer keeps its length, so that only `sharpness` says how soft a split is.
        cdef int64_t n_last = shape.widths[shape.n_layers - 1]
        cdef float* last = weights + n_weights - n_last - 1
        cdef float before = _length(last, n_last)
        if self.tree.view.nodes[node].kind != NETWORK:
            gradient[0] = 0
        kernels().soft.adam(&step.adam, n_weights, gradient, &self.moments[0, place.weight],
                            &self.moments[1, place.weight], weights)
        cdef float after = _length(last, n_last)
        if after > 0:
            for j in range(n_last + 1):
                last[j] *= before / after


cdef inline float _length(const float* values, int64_t n) noexcept nogil:
    cdef double total = 0
    cdef int64_t i
    for i in range(n):
        total += values[i] * values[i]
    return sqrt(total)


cdef void _project(float* values, int64_t n) noexcept nogil:
    """Move to the nearest distribution, by lowering all values alike and stopping them at 0."""
    cdef float level = -INFINITY, total
    cdef int64_t count = n + 1, before, c
    while True:
        before, count, total = count, 0, 0
        for c in range(n):
            total += values[c] if values[c] > level else <float>0
            count += values[c] > level
        if not 0 < count < before:
            break
        level = (total - 1) / count
    for c in range(n):
        values[c] = max(values[c] - level, <float>0)


cdef struct StepJob:
    void** trainers
    void* source
    Step* step
    float* scratch
    int64_t per_thread
    float* outputs
    int64_t per_tree, n_failed


cdef void _forward_tree(void* context, int64_t t, int thread) noexcept nogil:
    cdef StepJob* job = <StepJob*>context
    if not (<JointTrainer>job.trainers[t])._forward(
            <FeatureSource>job.source, job.step, job.scratch + thread * job.per_thread,
            job.outputs + t * job.per_tree):
        atomic_add(&job.n_failed, 1)


cdef void _backward_tree(void* context, int64_t t, int thread) noexcept nogil:
    cdef StepJob* job = <StepJob*>context
    (<JointTrainer>job.trainers[t])._backward(
        <FeatureSource>job.source, job.step, job.scratch + thread * job.per_thread,
        job.outputs + t * job.per_tree)


def train_batch(tuple trainers, FeatureSource source not None, const int32_t[::1] rows,
                const float[:, ::1] targets, const float[::1] sample_weights, StepSettings settings,
                AdamStep adam, int n_threads):
    """Take one step towards the rows' targets. Return their residuals before it."""
    cdef int64_t n = rows.shape[0], k = targets.shape[1], size = 0
    cdef JointTrainer trainer
    for trainer in trainers:
        if (trainer.tree is None or trainer.tree.n_features != source.n_features
                or trainer.tree._width != k):
            raise ValueError("A tree does not match its inputs or the targets.")
        size = max(size, trainer.scratch_size)
    if not (trainers and 0 < n == targets.shape[0] == sample_weights.shape[0]
            and 0 <= np.min(rows) <= np.max(rows) < source.n_samples):
        raise ValueError("The rows do not match the source or the targets.")
    cdef float[:, :, ::1] by_tree = np.empty((len(trainers), n, k), np.float32)
    cdef float[::1] scratch = aligned_floats(n_threads * size)
    cdef Step step = Step(&rows[0], &sample_weights[0], NULL, n, len(trainers), settings, adam)
    cdef StepJob job = StepJob(<void**>PySequence_Fast_ITEMS(trainers), <void*>source, &step,
                               &scratch[0], size, &by_tree[0, 0, 0], n * k, 0)
    with nogil:
        parallel_for(_forward_tree, &job, step.n_trees, n_threads, DYNAMIC)
    if job.n_failed:
        raise MemoryError("There is no memory left for the samples' paths.")
    cdef float[:, ::1] residuals = np.asarray(targets) - np.mean(by_tree, axis=0)
    step.residuals = &residuals[0, 0]
    with nogil:
        parallel_for(_backward_tree, &job, step.n_trees, n_threads, DYNAMIC)
    return np.asarray(residuals)
