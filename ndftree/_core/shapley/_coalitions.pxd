# Which coalitions of k players are evaluated, and the Shapley values that their worths give.
#
# With no pairs they are enumerated, and a coalition's number has a bit for each player. Otherwise
# each pair is a random order of the players and its reverse. An order has k + 1 coalitions, which
# are its first 0, 1 and up to k players.

from libc.stdint cimport int32_t, int64_t, uint64_t

from .._kernels cimport COALITIONS

cdef enum:
    MOST_ENUMERATED = 16  # players
    WORDS = COALITIONS // 64


cdef struct Design:
    int64_t k, n_pairs
    int64_t size, n_parts  # the coalitions, and the parts of at most COALITIONS that hold them
    uint64_t* members  # for each part, an empty set, then one for each player, and the whole set
    int32_t* ranks  # of the players, in each pair's first order


# An `n_pairs` of 0 chooses their number. The design has no memory yet.
cdef Design plan_design(int64_t k, int64_t n_pairs) noexcept nogil

cdef void draw_design(const Design* design, uint64_t seed) noexcept nogil

# Return the value of the player with this number. A sampled design also writes its variance.
cdef double value_of(const Design* design, const double* worths, int64_t player,
                     double* variance) noexcept nogil
