from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from .._kernels cimport Limits, Shape
from ..threads._scheduler cimport Scheduler
from ._batch cimport NodeBatch
from ._settings cimport Settings
from ._whiten cimport Whitener


# One node's rMLP while it is trained.
cdef class Network:
    cdef Settings settings
    cdef Scheduler scheduler
    cdef Whitener whitener
    cdef Shape shape
    cdef float[::1] weights  # layer by layer, as in a `Rule`
    cdef float[::1] influence  # of each input, after `finish`

    cdef float[::1] remembered  # the weights of the perceptron that was put aside
    cdef float[::1] first_weights  # to return to, if training makes things worse
    cdef float[::1] penalized  # 1 for a weight and 0 for a bias
    cdef float[::1] steps  # RProp's, for each weight
    cdef float[::1] last_signs  # of each weight's gradient
    cdef float[::1] direction  # along which the units start
    cdef float[::1] logits  # of the batch's samples
    cdef float[::1] scratch  # a share for each part of a pass
    cdef float[::1] sums  # for each chunk of samples: the gradient, then the criterion's own
    cdef double[::1] likelihoods  # of each chunk

    # Whiten the batch. Until `finish`, the weights act on the whitened inputs.
    cdef int prepare(self, NodeBatch batch) except -1 nogil

    # Give a network of this shape its first weights.
    cdef int start(self, NodeBatch batch, Shape shape, bint from_means,
                   uint64_t* random) except -1 nogil

    # Turn each sigmoid into a step function.
    cdef void steepen(self) noexcept nogil

    # Maximise eq. 6. Returns the number of weights that are not zero, biases aside.
    cdef int64_t train(self, NodeBatch batch, int32_t n_steps) except -1 nogil

    # Move the last bias to the best cut along the output.
    cdef int cut_logit(self, NodeBatch batch, Limits limits) except -1 nogil

    cdef void route(self, NodeBatch batch, uint8_t* goes_left) noexcept nogil

    # Put a perceptron aside while a larger network is tried, and bring it back.
    cdef void remember(self) noexcept nogil
    cdef void recall(self) noexcept nogil

    # Make the weights act on raw inputs, and drop the units and the batch's inputs that have no
    # effect. Returns False if nothing is left.
    cdef bint finish(self, NodeBatch batch) noexcept nogil

    cdef int _reserve(self, NodeBatch batch, int32_t n_parts) except -1 nogil
    cdef double _evaluate(self, NodeBatch batch, int wanted, int32_t n_parts) noexcept nogil
    cdef void _evaluate_part(self, NodeBatch batch, int wanted, int32_t part,
                             int32_t n_parts) noexcept nogil
    cdef double _penalty(self) noexcept nogil
