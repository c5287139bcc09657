from libc.stdint cimport uint64_t

from ._batch cimport Batch
from .._kernels cimport Shape


cdef void start_at_random(const Shape* shape, float* weights, uint64_t* random) noexcept nogil

# `scratch` has room for (n_classes + 1) * (n_inputs + 1) floats.
cdef void start_from_means(const Shape* shape, float* weights, Batch batch, const float* whitened,
                           float* scratch, uint64_t* random) noexcept nogil
