"""Enumerates or samples the coalitions of a game."""

from libc.string cimport memset

from .._random cimport random_below, random_bits

cdef extern from * nogil:
    int count_bits "__builtin_popcount"(unsigned number)

cdef int64_t USUAL_SIZE = 64


cdef Design plan_design(int64_t k, int64_t n_pairs) noexcept nogil:
    # Two pairs are the fewest that show their own error.
    n_pairs = n_pairs or max(USUAL_SIZE // (2 * k + 2), 2)
    cdef int64_t size = 2 * n_pairs * (k + 1)
    # Enumerated coalitions cost less each, since they share more of their paths.
    if k <= MOST_ENUMERATED and 1 << k <= 2 * size:
        n_pairs, size = 0, 1 << k
    return Design(k, n_pairs, size, (size - 1) // COALITIONS + 1, NULL, NULL)


cdef inline void _join(const Design* design, int64_t player, int64_t start,
                       int64_t stop) noexcept nogil:
    """Put a player in a range of coalitions."""
    cdef int64_t count, word
    while start < stop:
        count, word = min(64 - start % 64, stop - start), start // 64
        design.members[(word // WORDS * (design.k + 2) + player) * WORDS + word % WORDS] |= (
            ~<uint64_t>0 >> (64 - count) << (start % 64))
        start += count


cdef void draw_design(const Design* design, uint64_t seed) noexcept nogil:
    cdef int64_t k = design.k, pair, i, j, start
    cdef int32_t* ranks = design.ranks
    cdef uint64_t state = random_bits(&seed)
    memset(design.members, 0, design.n_parts * (k + 2) * WORDS * sizeof(uint64_t))
    _join(design, k + 1, 0, design.size)
    if not design.n_pairs:
        for i in range(k):
            for j in range(1 << (k - i - 1)):
                _join(design, i + 1, (2 * j + 1) << i, (2 * j + 2) << i)
    for pair in range(design.n_pairs):
        start = 2 * pair * (k + 1)
        for i in range(k):
            j = random_below(&state, i + 1)
            ranks[i] = ranks[j]
            ranks[j] = i
        for i in range(k):
            _join(design, i + 1, start + ranks[i] + 1, start + k + 1)
            _join(design, i + 1, start + 2 * k + 1 - ranks[i], start + 2 * k + 2)
        ranks += k


cdef double _exact_value(int64_t k, const double* worths, int64_t bit) noexcept nogil:
    cdef double weights[MOST_ENUMERATED]
    cdef double total = 0
    cdef int64_t i, without
    weights[0] = 1.0 / k
    for i in range(1, k):
        weights[i] = weights[i - 1] * i / (k - i)
    for i in range(1 << (k - 1)):
        without = i + (i & -bit)
        total += weights[count_bits(i)] * (worths[without + bit] - worths[without])
    return total


cdef double value_of(const Design* design, const double* worths, int64_t player,
                     double* variance) noexcept nogil:
    cdef int64_t k = design.k, pair, rank
    cdef double gain, step, mean = 0, squares = 0
    if not design.n_pairs:
        return _exact_value(k, worths, 1 << (player - 1))
    for pair in range(design.n_pairs):
        rank = design.ranks[pair * k + player - 1]
        gain = ((worths[rank + 1] - worths[rank])
                + (worths[2 * k + 1 - rank] - worths[2 * k - rank])) / 2
        step = gain - mean
        mean += step / (pair + 1)
        squares += step * (gain - mean)
        worths += 2 * k + 2
    variance[0] = squares / (design.n_pairs * (design.n_pairs - 1))
    return mean
