"""Boosting's splitter: thresholds come from the whole node's histogram, and networks from a batch.

A node keeps its histogram until it is split. Then the smaller child's is built, and the larger
child's is the difference.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from .._kernels cimport (
    MAX_LANES, BinnedFeature, Cut, Limits, Terms, count_units, count_weights, kernels,
)
from .._random cimport random_uniform
from ..threads._scheduler cimport part_start
from ._bins cimport Bins
from ._criterion cimport Sample, Split
from ._newton cimport Newton
from ._node cimport MAX_INHERITED, LinkedNode
from ._settings cimport THRESHOLD_ONLY
from ._splitter cimport Splitter, TreeSettings, fits

import numpy as np

from ._splitter import CUT

cdef int64_t LEAST_CELLS_PER_PART = 20_000
cdef int32_t LEAST_SAMPLES_FOR_NETWORK = 32
# Trying a network at every node costs more and predicts no better, since the trees are more alike.
cdef double SHARE_OF_NODES_TRIED = 0.6
# A batch that is a smaller share of its node must show this much of the threshold's gain, in nats.
# Otherwise a network would learn noise, and then cost a pass over the whole node.
cdef double LARGE_BATCH_SHARE = 0.25
cdef double LEAST_BATCH_GAIN = 1
# In nats for each weight: what fitting to a batch gains on that batch alone.
cdef double OPTIMISM = 0.5


cdef class HistogramSplitter(Splitter):
    cdef Bins bins
    cdef Newton newton
    cdef int32_t n_planes
    cdef Cut[::1] binned_cuts

    def __init__(self, Bins bins not None, *arguments):
        super().__init__(*arguments)
        self.bins, self.newton = bins, self.criterion
        self.n_planes = self.newton.terms.shape[0]
        self.binned_cuts = np.empty(bins.n_drawn + 1, CUT)

    cdef int split(self, LinkedNode* node, const TreeSettings* tree) except -1 nogil:
        if node.cache == NULL:
            self._build(node)
        self.criterion.reset(node.samples, node.summary.n_samples)
        cdef bint is_split = self._split_by(self.criterion, node, tree)
        cdef LinkedNode* small
        cdef LinkedNode* large
        if is_split and node.depth + 1 < self.settings.max_depth:
            small, large = &node.children[0], &node.children[1]
            if small.summary.n_samples > large.summary.n_samples:
                small, large = large, small
            if large.summary.n_samples // 2 >= self.settings.min_samples_leaf:
                self._build(small)
                kernels().histograms.subtract(
                    <float*>small.cache, self.n_planes * self.bins.n_cells, <float*>node.cache)
                large.cache, node.cache = node.cache, NULL
        free(node.cache)
        node.cache = NULL
        return is_split

    cdef int _build(self, LinkedNode* node) except -1 nogil:
        cdef int64_t n_cells = self.bins.n_cells, n_spare = 2 * MAX_LANES
        cdef int64_t n_drawn = self.bins.n_drawn, plane
        node.cache = malloc(16 * self.n_planes * n_cells)
        if node.cache == NULL:
            raise MemoryError("There is no memory left for the histograms.")
        for plane in range(1, self.n_planes + 1):
            memset(<float*>node.cache + 4 * (plane * n_cells - n_spare), 0, 16 * n_spare)
        self.node = node
        self.scheduler.share(_build_part, <void*>self, self.scheduler.count_parts(
            min(n_drawn // 2, node.summary.n_samples * n_drawn // LEAST_CELLS_PER_PART)))
        return 0

    cdef void _build_part(self, int32_t part, int32_t n_parts) noexcept nogil:
        cdef int32_t start = part_start(self.bins.n_drawn, part, n_parts)
        cdef int32_t end = part_start(self.bins.n_drawn, part + 1, n_parts)
        cdef const LinkedNode* node = self.node
        cdef Terms terms
        cdef int32_t plane
        for plane in range(self.n_planes):
            terms = self.newton.plane(plane, node.samples)
            kernels().histograms.build(self.bins.features + start, end - start, &terms,
                                       node.summary.n_samples,
                                       <float*>node.cache + 4 * plane * self.bins.n_cells)

    cdef int _search(self, LinkedNode* node, const TreeSettings* tree, int32_t limit,
                     uint64_t* random, Split* split) except -1 nogil:
        cdef const float* cells = <float*>node.cache
        cdef Cut* cuts = &self.binned_cuts[0]
        cdef int32_t best = self.bins.n_drawn, j
        kernels().histograms.cuts(self.bins.features, self.bins.n_drawn, cells,
                                  cells + 4 * self.bins.n_cells if self.n_planes > 1 else NULL,
                                  self.newton.l2, self.settings.min_samples_leaf, cuts)
        cuts[best].cost = INFINITY
        for j in range(self.bins.n_drawn):
            if cuts[j].cost < cuts[best].cost:
                best = j
        cdef Cut cut = cuts[best]
        cdef bint found = cut.cost < INFINITY
        cdef double cost = self.newton.cost_of(-cut.cost) if found else self.newton.cost
        if self._is_worth_a_network(node, limit, self.newton.cost - cost, random):
            if self._try_node_network(node, limit, cost, tree.price, random, split):
                return 1
        if not found:
            return 0
        split[0] = self._take_cut(node, &self.bins.features[best], cut)
        return fits(split[0], self.settings.min_samples_leaf, 0)

    cdef bint _is_worth_a_network(self, const LinkedNode* node, int32_t limit, double gain,
                                  uint64_t* random) noexcept nogil:
        cdef double share = <double>limit / node.summary.n_samples
        return (self.settings.topology != THRESHOLD_ONLY
                and node.summary.n_samples >= LEAST_SAMPLES_FOR_NETWORK
                and (share >= LARGE_BATCH_SHARE or share * gain >= LEAST_BATCH_GAIN)
                and random_uniform(random) < SHARE_OF_NODES_TRIED)

    cdef Split _take_cut(self, LinkedNode* node, const BinnedFeature* feature,
                         Cut cut) noexcept nogil:
        cdef float value = feature.edges[cut.bin]
        cdef const unsigned char* codes = feature.codes
        cdef unsigned char* goes_left = &self.goes_left[0]
        cdef int32_t i, code, n_left = 0
        cdef double left[8]
        cdef const float* cells
        if not (<float*>node.cache)[4 * (feature.first_cell + feature.n_bins)] > 0:
            cut.missing_left = 0 <= value  # with the column's typical value, as in a network
        self.threshold.value, self.threshold_input = value, feature.feature
        self._take_threshold(cut.missing_left)
        cdef int32_t missing = feature.n_bins if cut.missing_left else -1
        cdef const Sample* samples = node.samples
        for i in range(node.summary.n_samples):
            code = codes[samples[i].row]
            goes_left[i] = (code <= cut.bin) | (code == missing)
            n_left += goes_left[i]
        for i in range(4 * self.n_planes):
            cells = <float*>node.cache + 4 * (i // 4 * self.bins.n_cells + feature.first_cell)
            left[i] = (cells[4 * cut.bin + i % 4]
                       + cut.missing_left * cells[4 * feature.n_bins + i % 4])
        left[0] = n_left  # a float32 count may be inexact
        return self.newton.split_with(left)

    cdef int _try_node_network(self, LinkedNode* node, int32_t limit, double cost_to_beat,
                               double price, uint64_t* random, Split* split) except -1 nogil:
        """Train a network on a batch, and make it the rule if it wins on the whole node."""
        cdef int32_t best[MAX_INHERITED]
        cdef int32_t n_best = self._rank_features(best)
        self.batch.select(self.criterion, limit, random)
        self.batch.draw_inputs(self.settings.max_features, best, n_best, random)
        cdef double share = <double>self.batch.view.n_samples / node.summary.n_samples
        cdef Limits limits = Limits(max(1.0, share * self.settings.min_samples_leaf), 0)
        # A batch shows only its share of a gain.
        cdef double bar = self.batch.criterion.cost - share * (self.newton.cost - cost_to_beat)
        cdef double batch_price = share * price + (1 - share) * OPTIMISM
        if not self._try_network(limits, bar, batch_price, random, split):
            return 0
        if share < 1:
            self._route_node()
        split[0] = self.criterion.evaluate(&self.goes_left[0])
        cdef int64_t n_weights = count_weights(&self.rule.shape) - count_units(&self.rule.shape)
        return (split.cost + price * n_weights < cost_to_beat
                and fits(split[0], self.settings.min_samples_leaf, 0))

    cdef int32_t _rank_features(self, int32_t* best) noexcept nogil:
        """Write the features whose own cuts are best, and return how many. Spoils the cuts."""
        cdef Cut* cuts = &self.binned_cuts[0]
        cdef int32_t n_best, top, j
        for n_best in range(self.settings.max_inherited):
            top = self.bins.n_drawn
            for j in range(self.bins.n_drawn):
                if cuts[j].cost < cuts[top].cost:
                    top = j
            if top == self.bins.n_drawn:
                return n_best
            best[n_best], cuts[top].cost = self.bins.features[top].feature, INFINITY
        return self.settings.max_inherited


cdef void _build_part(void* splitter, int32_t part, int32_t n_parts) noexcept nogil:
    (<HistogramSplitter>splitter)._build_part(part, n_parts)
