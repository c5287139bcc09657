"""Boosting's splitter: thresholds come from the whole node's histogram, and networks from a batch.

A node keeps its histogram until it is split. Then the smaller child's is built, and the larger
child's is the difference.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from .._kernels cimport (
    CODES, BinnedFeature, Cut, Limits, Sides, Terms, count_units, count_weights, kernels,
)
from .._random cimport random_below, random_bits, random_uniform
from .._rule cimport NETWORK, partition_rows
from ..grow._criterion cimport Sample, Split, Summary
from ..grow._node cimport MAX_INHERITED, LinkedNode, attach
from ..grow._settings cimport THRESHOLD_ONLY
from ..grow._splitter cimport Splitter, TreeSettings
from ..threads._scheduler cimport part_start
from ._bins cimport Bins, partition_by_bin
from ._drawn cimport DrawnRows
from ._newton cimport Newton, TermSums

import numpy as np

from ..grow._splitter import CUT

cdef enum:
    HEADER_BYTES = 128
    # A large node's histogram is the sum of several, whose number no thread changes.
    ROWS_PER_PARTIAL = 1 << 15
    MOST_PARTIALS = 8

cdef int64_t LEAST_CELLS_PER_PART = 20_000
# A difference that is a smaller share of a sum of floats has lost too many digits.
cdef double LEAST_REMAINDER = 0.01
# A network slows every prediction, however few rows reach it. So its node must hold a share of the
# tree's rows, or else many rows.
cdef int32_t LEAST_SAMPLES_FOR_NETWORK = 32, ENOUGH_SAMPLES_FOR_NETWORK = 768
cdef double LEAST_SHARE_FOR_NETWORK = 0.03
# Trying a network at every node costs more and predicts no better, since the trees are more alike.
cdef double SHARE_OF_NODES_TRIED = 0.6
# A batch that is a smaller share of its node must show this much of the threshold's gain, in nats.
# Otherwise a network would learn noise, and then cost a pass over the whole node.
cdef double LARGE_BATCH_SHARE = 0.25
cdef double LEAST_BATCH_GAIN = 1
# In nats for each weight: what fitting to a batch gains on that batch alone.
cdef double OPTIMISM = 0.5


# The start of a node's cache. The planes of its cells follow.
cdef struct Histogram:
    TermSums sums
    double measured_size, measured_hessian  # of the last sums that were no difference


cdef inline float* _cells(const Histogram* histogram) noexcept nogil:
    return <float*>(<char*>histogram + HEADER_BYTES)


cdef inline void _add_sums(const TermSums* part, double factor, TermSums* whole) noexcept nogil:
    cdef int k
    for k in range(8):
        whole.totals[k] += factor * part.totals[k]
    whole.size += factor * part.size


cdef class HistogramSplitter(Splitter):
    cdef DrawnRows drawn
    cdef Bins bins
    cdef Newton newton  # describes the node, where `criterion` describes a subset of it
    cdef int32_t n_planes, n_partials
    cdef Cut[::1] binned_cuts  # of the dense features

    def __init__(self, DrawnRows drawn not None, *arguments):
        super().__init__(*arguments)
        self.drawn, self.bins, self.newton = drawn, drawn.bins, self.criterion.spawn(0)
        self.n_planes = self.newton.terms.shape[0]
        self.binned_cuts = np.empty(self.bins.n_drawn + 1, CUT)

    cdef int split(self, LinkedNode* node, const TreeSettings* tree) except -1 nogil:
        if node.cache == NULL:
            self._build(node)
        self.newton.describe(&(<Histogram*>node.cache).sums, node.summary.n_samples)
        node.summary.impurity = self.newton.total.impurity
        cdef bint is_split = not self.newton.is_pure and self._split_node(node, tree)
        if is_split and node.depth + 1 < self.settings.max_depth:
            self._hand_down(node)
        free(node.cache)
        node.cache = NULL
        return is_split

    cdef int _hand_down(self, LinkedNode* node) except -1 nogil:
        """Give both children their histograms, if one of them may be split."""
        cdef LinkedNode* small = &node.children[0]
        cdef LinkedNode* large = &node.children[1]
        if small.summary.n_samples > large.summary.n_samples:
            small, large = large, small
        if large.summary.n_samples // 2 < self.settings.min_samples_leaf:
            return 0
        self._build(small)
        cdef Histogram* rest = <Histogram*>node.cache
        self._add(<Histogram*>small.cache, -1, rest)
        if (rest.sums.size >= LEAST_REMAINDER * rest.measured_size
                and rest.sums.totals[1] >= LEAST_REMAINDER * rest.measured_hessian):
            large.cache, node.cache = node.cache, NULL
        return 0

    cdef void _add(self, const Histogram* part, double factor, Histogram* whole) noexcept nogil:
        kernels().histograms.add_multiple(_cells(part), factor, self.n_planes * self.bins.n_cells,
                                          _cells(whole))
        _add_sums(&part.sums, factor, &whole.sums)

    cdef Histogram* _partial(self, int32_t number) noexcept nogil:
        cdef int64_t n_bytes = HEADER_BYTES + 16 * self.n_planes * self.bins.n_cells
        return <Histogram*>(<char*>self.node.cache + number * n_bytes)

    cdef int _build(self, LinkedNode* node) except -1 nogil:
        cdef int64_t n = node.summary.n_samples
        cdef int32_t number
        self.node, self.n_partials = node, min(n // ROWS_PER_PARTIAL + 1, <int64_t>MOST_PARTIALS)
        node.cache = malloc(
            self.n_partials * (HEADER_BYTES + 16 * self.n_planes * self.bins.n_cells))
        if node.cache == NULL:
            raise MemoryError("There is no memory left for the histograms.")
        self.scheduler.share(_build_part, <void*>self, self.scheduler.count_parts(
            min(self._count_pieces(), n * self.bins.n_drawn // LEAST_CELLS_PER_PART)))
        cdef Histogram* whole = self._partial(0)
        for number in range(1, self.n_partials):
            self._add(self._partial(number), 1, whole)
        whole.measured_size, whole.measured_hessian = whole.sums.size, whole.sums.totals[1]
        return 0

    cdef int64_t _count_pieces(self) noexcept nogil:
        """Each plane of a partial has a piece for each block, and one for the sparse features."""
        return <int64_t>self.n_partials * self.n_planes * (self.drawn.n_blocks + 1)

    cdef void _build_piece(self, int64_t piece) noexcept nogil:
        cdef int32_t block = piece % (self.drawn.n_blocks + 1)
        cdef int32_t plane = piece // (self.drawn.n_blocks + 1) % self.n_planes
        cdef int32_t partial = piece // (self.drawn.n_blocks + 1) // self.n_planes
        cdef int32_t start = part_start(self.node.summary.n_samples, partial, self.n_partials)
        cdef int32_t n = part_start(self.node.summary.n_samples, partial + 1,
                                    self.n_partials) - start
        cdef Terms terms = self.newton.plane(plane, self.drawn.slots_of(self.node) + start, 1)
        cdef float* cells = _cells(self._partial(partial)) + 4 * plane * self.bins.n_cells
        cdef int32_t first = block * self.drawn.block_width
        if block < self.drawn.n_blocks:
            kernels().histograms.build(
                self.bins.features + first,
                min(self.drawn.block_width, self.bins.n_dense_drawn - first),
                self.drawn.codes_of(first), &terms, n, cells)
            return
        memset(cells + 4 * self.bins.first_sparse_cell, 0,
               16 * (self.bins.n_cells - self.bins.first_sparse_cell))
        if self.bins.n_dense_drawn < self.bins.n_drawn:
            kernels().histograms.add_sparse(&self.drawn.extents[0, 0], &self.drawn.entries[0],
                                            &terms, n, cells)
        if plane == 0:
            self._partial(partial).sums = self.newton.add_up(terms.rows, 1, n)

    cdef int _split_node(self, LinkedNode* node, const TreeSettings* tree) except -1 nogil:
        cdef uint64_t random = node.seed
        cdef int32_t n = node.summary.n_samples, n_left = 0, side
        cdef Cut cut
        self.node, self.losses = node, node.losses
        cdef int32_t place = self._find_cut(node, &cut)
        cdef double score = self.newton.score if place < 0 else -cut.cost
        # A batch would hold too few of a sparse feature's rows.
        if place < self.bins.n_dense_drawn and self._is_worth_a_network(node, score, &random):
            n_left = self._try_node_network(node, tree.price, &random, &score)
        if (not n_left and place < 0) or score - self.newton.score < tree.min_gain:
            return 0
        if not n_left:
            self.threshold_input = self.bins.features[place].feature
            self.threshold.value = self.bins.features[place].edges[cut.bin]
            self._take_threshold(cut.missing_left)
            n_left = self._partition_node(node, place)
        if min(n_left, n - n_left) < self.settings.min_samples_leaf:
            return 0

        attach(node, &self.rule, &self.network.influence[0], self.best_groups, 0)
        node.gain = self.newton.evidence_of(score)
        # Only the sum of the children's impurities is read before they work out their own.
        node.children[0].summary = Summary(n_left, n_left, -score)
        node.children[1].summary = Summary(n - n_left, n - n_left, 0)
        for side in range(2):
            node.children[side].first_slot = node.first_slot + side * n_left
            node.children[side].losses, node.children[side].seed = self.losses, random_bits(&random)
        return 1

    cdef int32_t _find_cut(self, const LinkedNode* node, Cut* cut) noexcept nogil:
        """Write the best cut, and return its feature's place among the drawn ones, or -1."""
        cdef const float* cells = _cells(<Histogram*>node.cache)
        cdef const float* more_cells = cells + 4 * self.bins.n_cells if self.n_planes > 1 else NULL
        cdef const BinnedFeature* features = self.bins.features
        cdef int32_t n_dense = self.bins.n_dense_drawn, best = -1, has_missing = False, j
        kernels().histograms.cuts(features, n_dense, cells, more_cells, self.newton.l2,
                                  self.settings.min_samples_leaf, &self.binned_cuts[0])
        cut.cost = INFINITY
        for j in range(n_dense):
            if self.binned_cuts[j].cost < cut.cost:
                best, cut[0] = j, self.binned_cuts[j]
                has_missing = cells[4 * (features[j].first_cell + features[j].n_bins)] > 0
        if n_dense < self.bins.n_drawn:
            j = kernels().histograms.best_sparse_cut(
                features + n_dense, self.bins.n_drawn - n_dense, cells, more_cells,
                self.newton.sums_of_terms.totals, self.newton.l2, self.settings.min_samples_leaf,
                cut, &has_missing)
            best = best if j < 0 else n_dense + j
        if best >= 0 and not has_missing:
            # NaN goes with the column's typical value, as in a network.
            cut.missing_left = 0 <= features[best].edges[cut.bin]
        return best

    cdef int32_t _partition_node(self, const LinkedNode* node, int32_t place) except -1 nogil:
        """Write the children's slots under `rule`, and return how many go left."""
        cdef const int32_t* slots = self.drawn.slots_of(node)
        cdef int32_t* out = self.drawn.slots_below(node)
        cdef int32_t n = node.summary.n_samples
        cdef Sides sides = Sides(out, out + n)
        if self.rule.kind != NETWORK and place < self.bins.n_dense_drawn:
            partition_by_bin(&self.rule, self.bins.features[place].edges,
                             self.drawn.codes_of(place), CODES, slots, n, &sides)
        else:
            self._reserve_scratch(&self.rule.shape, 1)
            partition_rows(&self.rule, self.source, slots, n, &self.scratch[0], &sides)
        return sides.left - out

    cdef bint _is_worth_a_network(self, const LinkedNode* node, double score,
                                  uint64_t* random) noexcept nogil:
        cdef int32_t n = node.summary.n_samples
        cdef double share = <double>self.settings.max_node_samples / n
        cdef double gain = self.newton.cost - self.newton.cost_of(score)
        return (self.settings.topology != THRESHOLD_ONLY and n >= LEAST_SAMPLES_FOR_NETWORK
                and (n >= ENOUGH_SAMPLES_FOR_NETWORK or n >= LEAST_SHARE_FOR_NETWORK * self.drawn.n)
                and (share >= LARGE_BATCH_SHARE or share * gain >= LEAST_BATCH_GAIN)
                and random_uniform(random) < SHARE_OF_NODES_TRIED)

    cdef int32_t _try_node_network(self, const LinkedNode* node, double price, uint64_t* random,
                                   double* score) except -1 nogil:
        """Train a network on a batch, and keep it if it beats `score` on the whole node.

        Then write its score, and return how many rows go left. Otherwise return 0.
        """
        cdef int32_t best[MAX_INHERITED]
        cdef int32_t n = node.summary.n_samples, n_best = self._rank_features(best)
        self._draw_batch(node, random)
        self.batch.draw_inputs(self.settings.max_features, best, n_best, random)
        cdef double cost_to_beat = self.newton.cost_of(score[0])
        cdef double share = <double>self.batch.view.n_samples / n
        cdef Limits limits = Limits(max(1.0, share * self.settings.min_samples_leaf), 0)
        # A batch shows only its share of a gain.
        cdef double bar = self.batch.criterion.cost - share * (self.newton.cost - cost_to_beat)
        cdef Split split
        if not self._try_network(limits, bar, share * price + (1 - share) * OPTIMISM, random,
                                 &split):
            return 0

        cdef int32_t n_left = self._partition_node(node, -1)
        cdef const int32_t* slots = self.drawn.slots_below(node)
        cdef TermSums smaller
        if 2 * <int64_t>n_left < n:
            smaller = self.newton.add_up(slots, 1, n_left)
        else:
            smaller = self.newton.add_up(slots + n_left, 1, n - n_left)
        split = self.newton.split_with(smaller.totals)
        cdef int64_t n_weights = count_weights(&self.rule.shape) - count_units(&self.rule.shape)
        if (not split.cost + price * n_weights < cost_to_beat
                or min(n_left, n - n_left) < self.settings.min_samples_leaf):
            return 0
        score[0] = -(split.left.impurity + split.right.impurity)
        return n_left

    cdef int _draw_batch(self, const LinkedNode* node, uint64_t* random) except -1 nogil:
        """Take a row from each of some equal stretches of the node."""
        cdef const int32_t* slots = self.drawn.slots_of(node)
        cdef int32_t n = node.summary.n_samples, i, start, slot
        cdef int32_t n_taken = min(n, self.settings.max_node_samples)
        cdef double step = <double>n / n_taken
        self._reserve(n_taken)
        cdef Sample* samples = &self.spare_samples[0]
        for i in range(n_taken):
            start = <int32_t>(i * step)
            if n_taken < n:
                start += random_below(random, min(<int32_t>((i + 1) * step), n) - start)
            slot = slots[start]
            samples[i] = Sample(slot, 0, self.newton.terms[0, slot, 1])
        self.criterion.reset(samples, n_taken)
        return self.batch.select(self.criterion, n_taken, random)

    cdef int32_t _rank_features(self, int32_t* best) noexcept nogil:
        """Write the features whose own cuts are best, and return how many. Spoils the cuts."""
        cdef Cut* cuts = &self.binned_cuts[0]
        cdef int32_t n_dense = self.bins.n_dense_drawn, n_best, top, j
        cuts[n_dense].cost = INFINITY
        for n_best in range(self.settings.max_inherited):
            top = n_dense
            for j in range(n_dense):
                if cuts[j].cost < cuts[top].cost:
                    top = j
            if top == n_dense:
                return n_best
            best[n_best], cuts[top].cost = self.bins.features[top].feature, INFINITY
        return self.settings.max_inherited


cdef void _build_part(void* splitter, int32_t part, int32_t n_parts) noexcept nogil:
    cdef int64_t n_pieces = (<HistogramSplitter>splitter)._count_pieces(), piece
    for piece in range(part_start(n_pieces, part, n_parts),
                       part_start(n_pieces, part + 1, n_parts)):
        (<HistogramSplitter>splitter)._build_piece(piece)
