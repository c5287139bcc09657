from libc.stdint cimport uint64_t

from .._kernels cimport Shape


cdef void start_at_random(const Shape* shape, float* weights, uint64_t* random) noexcept nogil

cdef void start_along(const Shape* shape, float* weights, const float* direction, float middle,
                      uint64_t* random) noexcept nogil
