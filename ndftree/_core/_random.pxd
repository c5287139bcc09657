# SplitMix64. Its state is one integer, so every node can carry a generator of its own.

from libc.stdint cimport int32_t, uint64_t


cdef inline uint64_t random_bits(uint64_t* state) noexcept nogil:
    state[0] += 0x9E3779B97F4A7C15ULL
    cdef uint64_t z = state[0]
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL
    return z ^ (z >> 31)


cdef inline int32_t random_below(uint64_t* state, int32_t bound) noexcept nogil:
    return <int32_t>(((random_bits(state) >> 32) * <uint64_t>bound) >> 32)


cdef inline double random_uniform(uint64_t* state) noexcept nogil:
    return (random_bits(state) >> 11) * (1.0 / 9007199254740992.0)


cdef inline float random_bell(uint64_t* state) noexcept nogil:
    """Draw a sum of four uniforms, with mean 0 and variance 1: normal enough for a start."""
    cdef uint64_t bits = random_bits(state)
    cdef int32_t total = <int32_t>(
        (bits & 0xFFFF) + (bits >> 16 & 0xFFFF) + (bits >> 32 & 0xFFFF) + (bits >> 48)
    )
    return (total - 131070) * <float>2.6429e-5
