from libc.stdint cimport int32_t, uint8_t, uint64_t

from .._kernels cimport Cut, Limits, Rule, Shape
from .._source cimport FeatureSource
from ..threads._scheduler cimport Scheduler
from ._batch cimport NodeBatch
from ._criterion cimport Criterion, Sample, Split
from ._network cimport Network
from ._node cimport MAX_INHERITED, LinkedNode, Losses
from ._settings cimport Settings
from ._threshold cimport Threshold


# What differs from tree to tree.
cdef struct TreeSettings:
    double min_leaf_weight
    double min_gain  # the least fall in impurity that is worth a split
    double price  # of each weight of a network against a threshold; negative for networks only


# Splits one node at a time. Each thread has its own, and the result depends on the node alone.
cdef class Splitter:
    cdef Settings settings
    cdef FeatureSource source
    cdef Criterion criterion  # describes the whole node, where the batch's describes the batch
    cdef Scheduler scheduler
    cdef NodeBatch batch
    cdef Network network

    cdef LinkedNode* node  # that is being split
    cdef bint is_whole  # whether the batch is that node, with its own weights
    cdef Losses losses  # that its children inherit
    cdef Rule rule  # the best so far
    cdef Threshold threshold  # the best on one input
    cdef int32_t threshold_input  # its feature in the source
    cdef Cut[::1] cuts  # the best of each input
    cdef int32_t best_groups[MAX_INHERITED]  # of inputs, for the children to draw first
    cdef int32_t n_best_groups

    cdef int32_t capacity  # the samples that the next three have room for
    cdef uint8_t[::1] goes_left  # of each sample, under `rule`
    cdef uint8_t[::1] by_network  # the same under the network that is being tried
    cdef Sample[::1] spare_samples  # those that go right, during a partition
    cdef float[::1] scratch  # for routing

    # Give a leaf two children and share out its samples. Returns 0 if it should stay a leaf.
    cdef int split(self, LinkedNode* node, const TreeSettings* tree) except -1 nogil

    cdef int _split_by(self, Criterion criterion, LinkedNode* node,
                       const TreeSettings* tree) except -1 nogil
    cdef int _reserve(self, int32_t n) except -1 nogil
    cdef int _search(self, LinkedNode* node, const TreeSettings* tree, int32_t limit,
                     uint64_t* random, Split* split) except -1 nogil
    cdef int _select(self, int32_t limit, uint64_t* random) except -1 nogil
    cdef int _draw(self, LinkedNode* node, uint64_t* random) except -1 nogil
    cdef Shape _choose_shape(self, uint64_t* random) noexcept nogil
    cdef int _try_threshold(self, Limits limits, Split* split) noexcept nogil
    cdef void _take_threshold(self, bint missing_left) noexcept nogil
    cdef int _try_network(self, Limits limits, double cost_to_beat, double price,
                          uint64_t* random, Split* split) except -1 nogil
    cdef bint _is_due(self, int32_t n_losses, double patience, uint64_t* random) noexcept nogil
    cdef double _train_better_of_two(self, Shape shape, Limits limits, double cost_to_beat,
                                     double price, uint64_t* random) except -1 nogil
    cdef double _train(self, Shape shape, int32_t n_steps, Limits limits, double price,
                       uint64_t* random) except -1 nogil
    cdef double _train_on(self, int32_t n_steps, Limits limits, double price) except -1 nogil
    cdef void _rank_inputs(self) noexcept nogil
    cdef int _route_node(self) except -1 nogil
    cdef void _route_part(self, int32_t part, int32_t n_parts) noexcept nogil
    cdef int _reserve_scratch(self, const Shape* shape, int32_t n_parts) except -1 nogil
    cdef void _partition(self, LinkedNode* node) noexcept nogil


cdef inline bint fits(Split split, double min_samples, double min_weight) noexcept nogil:
    return (min(split.left.n_samples, split.right.n_samples) >= min_samples
            and min(split.left.weight, split.right.weight) >= min_weight)
