"""A stage's trees, repacked to read pixels' 16-bit levels without turning them into floats.

Weights are rounded to 16 bits too, and each split has a bound on the error that this brings. A
pixel whose logit is within the bound gets the stored network instead. So the leaves are the same.
"""

cimport cython
from libc.math cimport INFINITY, fabs, floor, rint
from libc.stdint cimport int16_t, int32_t, int64_t
from libc.string cimport memset

from .._kernels cimport (
    GROUP, LEVEL, PACKED_PROBES, PACKED_UNITS, PIXEL_BATCH, TO_HIDDEN, TO_PERCEPTRON, TO_THRESHOLD,
    FlatTree, PackedLayer, PackedSplit, PackedThreshold, PackedTree, Rule, TreeNode, allocate,
    kernels,
)
from .._rule cimport LEAF, NETWORK
from .._tree cimport Tree
from ..threads._parallel cimport DYNAMIC, parallel_for
from ._boxes cimport Boxes

import numpy as np

from .._kernels import aligned_floats

cdef double GREATEST_WEIGHT = 32_000
cdef int32_t MOST_FEATURES = 256 * GROUP, MOST_INPUTS = 4096
cdef double ROUNDING = 2.0 ** -23  # twice float32's
cdef double SIGMOID_ERROR = 1e-5  # far more than the kernels' sigmoid departs from the true one
# In whole votes of a tree. Stored models' predictions depend on it.
cdef double SETTLED_LEAD = 3


# A unit's sum is `scale` times the packed sum plus its bias, give or take the two errors.
cdef struct Unit:
    double scale, error_per_level, error


cdef bint _list_probes(const Rule* rule, PackedSplit* split) noexcept nogil:
    """Return whether there is room for all the probes that a network reads."""
    cdef int32_t j
    split.n_probes = 0
    for j in range(rule.shape.widths[0]):
        if _find_probe(split, rule.inputs[j]) == split.n_probes:
            if split.n_probes == PACKED_PROBES:
                return False
            split.probes[split.n_probes] = rule.inputs[j] // GROUP
            split.n_probes += 1
    return True


cdef inline int32_t _find_probe(const PackedSplit* split, int32_t feature) noexcept nogil:
    cdef int32_t p = 0
    while p < split.n_probes and split.probes[p] != feature // GROUP:
        p += 1
    return p


cdef Unit _pack_unit(const Rule* rule, int32_t number, const PackedSplit* split, int32_t n_units,
                     int16_t* out) noexcept nogil:
    cdef int32_t m = rule.shape.widths[0], j
    cdef const float* weights = rule.weights + number * m
    cdef double bias = fabs(rule.weights[rule.shape.widths[1] * m + number])
    cdef double total = 0, greatest = 0, lost = 0, rounded
    cdef int16_t* place
    for j in range(m):
        total, greatest = total + fabs(weights[j]), max(greatest, fabs(weights[j]))
    if not total + bias < 1e30:
        return Unit(0, 0, INFINITY)
    cdef double step = max(greatest / GREATEST_WEIGHT, 1e-30)
    for j in range(m):
        place = out + _find_probe(split, rule.inputs[j]) * n_units * GROUP + rule.inputs[j] % GROUP
        # An input that is listed twice counts as an error the second time.
        rounded = 0 if place[0] else rint(weights[j] / step)
        place[0] += <int16_t>rounded
        lost += fabs(weights[j] - rounded * step)
    return Unit(step * LEVEL, (lost + (m + 32) * ROUNDING * (total + lost)) * LEVEL * 1.001,
                (m + 32) * ROUNDING * bias + 1e-30)


cdef void _pack_network(const Rule* rule, PackedSplit* split) noexcept nogil:
    cdef int32_t m = rule.shape.widths[0], n_units = rule.shape.widths[1], u
    cdef const float* biases = rule.weights + n_units * m
    cdef PackedLayer* layer = <PackedLayer*>(split + 1)
    cdef Unit unit
    _list_probes(rule, split)
    if rule.shape.n_layers == 1:
        unit = _pack_unit(rule, 0, split, 1, <int16_t*>(split + 1))
        split.scale, split.bias = unit.scale, biases[0]
        split.error_per_level, split.error = unit.error_per_level, unit.error
        return
    split.bias = biases[2 * n_units]
    split.error = SIGMOID_ERROR * fabs(split.bias) + 1e-30
    for u in range(n_units):
        unit = _pack_unit(rule, u, split, PACKED_UNITS, <int16_t*>(layer + 1) + u * GROUP)
        layer.scales[u], layer.biases[u] = unit.scale, biases[u]
        layer.outgoing[u] = biases[n_units + u]
        # A sigmoid's slope is at most a quarter.
        split.error_per_level += fabs(layer.outgoing[u]) * unit.error_per_level / 4
        split.error += fabs(layer.outgoing[u]) * (unit.error / 4 + SIGMOID_ERROR)


cdef int64_t _measure(const Rule* rule) noexcept nogil:
    """Return a packed network's size in whole cache lines, or 0 if it cannot be packed."""
    cdef PackedSplit split
    if (rule.shape.n_layers > 2 or rule.shape.widths[0] > MOST_INPUTS
            or rule.shape.widths[1] > PACKED_UNITS or not _list_probes(rule, &split)):
        return 0
    cdef int64_t size = 2 * GROUP * split.n_probes
    if rule.shape.n_layers == 2:
        size = sizeof(PackedLayer) + PACKED_UNITS * size
    return (sizeof(PackedSplit) + size + 63) // 64


cdef bint _can_pack(Tree tree):
    cdef Py_ssize_t n_networks = len(tree.arrays["network_widths"]), j
    return tree.n_features <= MOST_FEATURES and tree.node_count < 2**21 and all(
        [_measure(&tree.view.networks[j]) for j in range(n_networks)])


cdef inline bint _is_settled(const double* votes, const float* factors, int64_t n_classes,
                             int32_t n_trees) noexcept nogil:
    cdef double best = 0, second = 0, total = 0, vote
    cdef int64_t c
    if n_trees < SETTLED_LEAD:
        return False
    for c in range(n_classes):
        vote = votes[c] * factors[c]
        second, best = max(second, min(best, vote)), max(best, vote)
        total += vote
    return (best - second) * n_trees >= SETTLED_LEAD * total


cdef enum:
    PIXELS_PER_PART = 4 * PIXEL_BATCH

cdef struct PixelJob:
    void* trees
    void* boxes
    const float* factors
    float* scratch
    int64_t per_thread
    float* out


cdef void _predict_part(void* context, int64_t part, int thread) noexcept nogil:
    cdef PixelJob* job = <PixelJob*>context
    cdef int64_t first = part * PIXELS_PER_PART, width = (<PackedTrees>job.trees).n_classes
    cdef int64_t stop = min(first + PIXELS_PER_PART, (<Boxes>job.boxes).n_pixels)
    while first < stop:
        (<PackedTrees>job.trees)._predict_batch(
            <Boxes>job.boxes, first, min(<int64_t>PIXEL_BATCH, stop - first), job.factors,
            job.scratch + thread * job.per_thread, job.out + first * width)
        first += PIXEL_BATCH


def can_pack(trees):
    return all([_can_pack(tree) for tree in trees])


@cython.final
cdef class PackedTrees:
    """Trees of classes that `can_pack` accepts, whose features are those of a `PooledSource`."""

    cdef tuple trees
    cdef list memory
    cdef PackedTree* packed
    cdef const FlatTree** views
    cdef int32_t n_trees, n_features, n_classes
    cdef int64_t scratch_size

    def __init__(self, trees):
        self.trees, self.memory, self.n_trees = tuple(trees), [], len(trees)
        self.n_features, self.n_classes = trees[0].n_features, trees[0]._width
        self.packed = <PackedTree*>allocate(self.memory, self.n_trees * sizeof(PackedTree))
        self.views = <const FlatTree**>allocate(self.memory, self.n_trees * sizeof(FlatTree*))
        cdef Tree tree
        cdef int32_t t
        for t, tree in enumerate(self.trees):
            if ((tree.n_features, tree._width) != (self.n_features, self.n_classes)
                    or self.n_features % GROUP or not _can_pack(tree)):
                raise ValueError("A tree cannot be packed with the others.")
            self.views[t] = &tree.view
            self.scratch_size = max(self.scratch_size, tree.view.scratch_size)
            self._pack(&tree.view, &self.packed[t])

    cdef int _pack(self, const FlatTree* tree, PackedTree* out) except -1:
        cdef int32_t[::1] links = np.empty(tree.n_nodes, np.int32)
        cdef int32_t n_thresholds = 0, n_lines = 0, at
        cdef TreeNode node
        for at in range(tree.n_nodes):
            node = tree.nodes[at]
            if node.kind == NETWORK:
                links[at] = 2 * n_lines << 3 | (
                    TO_HIDDEN if tree.networks[node.index].shape.n_layers > 1 else TO_PERCEPTRON)
                n_lines += _measure(&tree.networks[node.index])
            else:
                links[at] = node.index << 3 | (0 if node.kind == LEAF else TO_THRESHOLD)
                n_thresholds += node.kind != LEAF
        cdef int16_t* networks = <int16_t*>allocate(self.memory, 64 * <int64_t>n_lines)
        cdef PackedThreshold* thresholds = <PackedThreshold*>allocate(
            self.memory, n_thresholds * sizeof(PackedThreshold))
        out[0] = PackedTree(thresholds, networks, tree.networks, links[0])

        cdef PackedSplit* split
        cdef PackedThreshold* threshold
        for at in range(tree.n_nodes):
            node = tree.nodes[at]
            if node.kind == NETWORK:
                split = <PackedSplit*>(networks + <int64_t>(links[at] >> 3) * GROUP)
                split.links[0], split.links[1] = links[at + 1], links[node.right]
                split.rule = node.index
                _pack_network(&tree.networks[node.index], split)
            elif node.kind != LEAF:
                threshold = &thresholds[node.index]
                threshold.links[0], threshold.links[1] = links[at + 1], links[node.right]
                threshold.input = tree.threshold_inputs[node.index]
                threshold.level = <int32_t>min(
                    max(floor(<double>tree.thresholds[node.index] / LEVEL), -1e5), 1e5)
        return 0

    def predict(self, Boxes boxes not None, int n_threads, const float[::1] factors=None):
        """Return the mean of the trees' probabilities at the boxes' pixels.

        With `factors` to weigh the classes, a pixel stops once a class leads by `SETTLED_LEAD`.
        """
        if factors is not None and len(factors) != self.n_classes:
            raise ValueError("The factors do not match the classes.")
        cdef const float* weights = NULL if factors is None else &factors[0]
        if boxes.n_probes * GROUP != self.n_features:
            raise ValueError("The probes do not match the trees.")
        cdef Py_ssize_t n = boxes.n_pixels, n_batches = (n - 1) // PIXEL_BATCH + 1
        cdef float[:, ::1] out = np.empty((n, self.n_classes), np.float32)
        cdef int64_t size = self.scratch_size + PIXEL_BATCH * (
            2 * self.n_classes + self._stride() // 2)
        n_threads = min(n_threads, n_batches // 8 + 1)
        cdef float[::1] memory = aligned_floats(n_threads * size)
        cdef PixelJob job = PixelJob(<void*>self, <void*>boxes, weights, &memory[0], size,
                                     &out[0, 0])
        with nogil:
            parallel_for(_predict_part, &job, (n + PIXELS_PER_PART - 1) // PIXELS_PER_PART,
                         n_threads, DYNAMIC)
        return np.asarray(out)

    cdef inline int64_t _stride(self) noexcept nogil:
        """Return the levels to a pixel: an odd number of cache lines, so none share a set."""
        return ((self.n_features + 31) // 32 | 1) * 32

    cdef void _predict_batch(self, Boxes boxes, Py_ssize_t first, int32_t n, const float* factors,
                             float* scratch, float* out) noexcept nogil:
        cdef int64_t width = self.n_classes, stride = self._stride(), i, entry
        cdef double* votes = <double*>(scratch + self.scratch_size)
        cdef int16_t* levels = <int16_t*>(votes + PIXEL_BATCH * width)
        cdef float sizes[PIXEL_BATCH]
        cdef int32_t leaves[PIXEL_BATCH]
        cdef const FlatTree* tree
        cdef int32_t pixels[PIXEL_BATCH]
        cdef int32_t n_votes[PIXEL_BATCH]
        cdef int32_t t, k, n_left = n, n_kept
        for i in range(self.n_features // GROUP):
            boxes.read(i, first, n, levels + i * GROUP, stride)
        for i in range(n):
            sizes[i] = kernels().descent.greatest_level(levels + i * stride, self.n_features)
            pixels[i] = i
        memset(votes, 0, n * width * sizeof(double))
        for t in range(self.n_trees):
            kernels().descent.descend_levels(&self.packed[t], levels, stride, sizes, pixels,
                                             n_left, scratch, leaves)
            tree, n_kept = self.views[t], 0
            for k in range(n_left):
                i = pixels[k]
                for entry in range(tree.vote_starts[leaves[i]], tree.vote_starts[leaves[i] + 1]):
                    votes[i * width + tree.vote_columns[entry]] += tree.votes[entry]
                n_votes[i] = t + 1
                pixels[n_kept] = i
                n_kept += not factors or not _is_settled(votes + i * width, factors, width, t + 1)
            n_left = n_kept
        for i in range(n):
            for entry in range(i * width, (i + 1) * width):
                out[entry] = votes[entry] / n_votes[i]
