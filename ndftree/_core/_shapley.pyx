"""Interventional Shapley values of a sum of trees.

A row and one background row, its reference, make a game. The players are the columns in which the
two differ. A coalition is worth what the model says of the reference with those columns taken from
the row. The row's values are the mean of its games' Shapley values.
"""

cimport cython
from libc.math cimport pow
from libc.stdint cimport int8_t, int32_t, int64_t, uint64_t
from libc.string cimport memset

from ._kernels cimport Game, TreeNode, TreeView, kernels
from ._random cimport random_below, random_bits
from ._rule cimport LEAF, THRESHOLD
from ._tree cimport Tree

import numpy as np

from ._kernels import aligned_floats

cdef enum:
    MOST_ENUMERATED = 10  # players, of whom every coalition is evaluated
    USUAL_COALITIONS = 256
    # Games take each tree together, while it is in the cache.
    MOST_GAMES = 16
    BYTES_OF_GAMES = 1 << 17

cdef enum Side:
    FREE, FROM_REFERENCE, FROM_ROW


# A path down a tree of thresholds, with the columns that it has had to take from either side.
cdef struct Path:
    const TreeView* tree
    const Game* game
    int8_t* sides  # of each column
    int32_t* taken
    double* sums  # a row for each column
    int64_t width


cdef inline bint _differ(float a, float b) noexcept nogil:
    return a != b and (a == a or b == b)


cdef inline bint _goes_left(const TreeView* tree, TreeNode node, float x) noexcept nogil:
    cdef float threshold = tree.thresholds[node.index]
    return x <= threshold if node.kind == THRESHOLD else not x > threshold


cdef int32_t _descend(const Path* path, int32_t* at) noexcept nogil:
    """Go down until a split depends on a free column, and return that, or -1 at a leaf."""
    cdef const Game* game = path.game
    cdef TreeNode node = path.tree.nodes[at[0]]
    cdef int32_t feature, column, second
    cdef float own, other
    cdef bint goes_left
    while node.kind != LEAF:
        feature = path.tree.threshold_inputs[node.index]
        column = game.first_columns[feature]
        own, other = game.row[feature], game.reference[feature]
        if feature >= game.first_paired:
            second = game.second_columns[feature]
            if game.players[second] and path.sides[second] == FREE:
                return second
            if path.sides[second] == FROM_ROW:
                other = game.crossed[2 * (feature - game.first_paired) + 1]
            else:
                own = game.crossed[2 * (feature - game.first_paired)]
        goes_left = _goes_left(path.tree, node, other)
        if goes_left != _goes_left(path.tree, node, own):
            if path.sides[column] == FREE:
                return column
            goes_left ^= path.sides[column] == FROM_ROW
        at[0] = at[0] + 1 if goes_left else node.right
        node = path.tree.nodes[at[0]]
    return -1


cdef void _add_paths(const Path* path, int32_t at, int32_t a, int32_t b,
                     double weight) noexcept nogil:
    """Add the exact values of the leaves below a node, as in Lundberg et al. (2020).

    The path has `a` columns from the row and `b` from the reference. `weight` is a! b! / (a + b)!.
    """
    cdef int32_t column = _descend(path, &at), leaf, i
    cdef int64_t entry
    cdef double share
    if column >= 0:
        path.taken[a + b], path.sides[column] = column, FROM_ROW
        _add_paths(path, at, a + 1, b, weight * (a + 1) / (a + b + 1))
        path.sides[column] = FROM_REFERENCE
        _add_paths(path, at, a, b + 1, weight * (b + 1) / (a + b + 1))
        path.sides[column] = FREE
        return
    leaf = path.tree.nodes[at].index
    for i in range(a + b):
        column = path.taken[i]
        share = weight / (a if path.sides[column] == FROM_ROW else -b)
        for entry in range(path.tree.vote_starts[leaf], path.tree.vote_starts[leaf + 1]):
            path.sums[column * path.width + path.tree.vote_columns[entry]] += (
                share * path.tree.votes[entry])


cdef inline void _set_bits(uint64_t* words, int64_t start, int64_t stop) noexcept nogil:
    cdef int64_t count
    while start < stop:
        count = min(64 - start % 64, stop - start)
        words[start // 64] |= ~<uint64_t>0 >> (64 - count) << (start % 64)
        start += count


cdef void _sharpen(double* worths, int64_t n, int64_t width, double power) noexcept nogil:
    cdef int64_t i, c
    cdef double top, total
    for i in range(n):
        top = total = 0
        for c in range(width):
            top = max(top, worths[c * n + i])
        for c in range(width):
            worths[c * n + i] = pow(worths[c * n + i] / top, power)
            total += worths[c * n + i]
        for c in range(width):
            worths[c * n + i] /= total


@cython.final
cdef class Explainer:
    """Explains the sum of some trees, or with a `power` their sharpened mean. Threads may share it.

    `columns` has each feature's first and second column. `read` lists the features that matter.
    Sampled orders of the players come in pairs, of which one is the other reversed. An `n_pairs`
    of 0 chooses their number.
    """

    cdef tuple held
    cdef const Py_ssize_t[::1] views  # addresses, first those of the `n_exact` trees
    cdef const float[:, ::1] background
    cdef const int32_t[:, ::1] columns
    cdef const int32_t[::1] read
    cdef Py_ssize_t n_exact, n_columns, width, first_paired, max_depth, scratch_size, n_pairs
    cdef double power
    cdef uint64_t seed

    def __init__(self, trees, background, columns, read, first_paired, power, n_pairs, seed):
        cdef Tree tree
        exact, others = [], []
        self.held, self.width = tuple(trees), trees[0]._width
        for tree in self.held:
            if (tree.n_features, tree._width) != (background.shape[1], self.width):
                raise ValueError("A tree does not match the background or the other trees.")
            is_exact = power == 1 and not len(tree.arrays["network_widths"])
            (exact if is_exact else others).append(<Py_ssize_t>&tree.view)
            self.max_depth = max(self.max_depth, tree.max_depth)
            self.scratch_size = max(self.scratch_size, tree.view.scratch_size)
        self.views, self.n_exact = np.array(exact + others, np.intp), len(exact)
        self.background, self.columns, self.read = background, columns, read
        self.n_columns, self.first_paired = columns.max() + 1, first_paired
        self.power, self.n_pairs, self.seed = power, n_pairs, seed

    def explain(self, const float[::1] row, const float[:, ::1] crossed):
        """Return the sums over a row's games of each column's values, and of their variances.

        `crossed` has a row for each game, as `ndf_game` describes.
        """
        cdef Py_ssize_t n_games = len(self.background), n_features = self.background.shape[1], g
        if (len(row), len(crossed), crossed.shape[1]) != (
                n_features, n_games, 2 * (n_features - self.first_paired)):
            raise ValueError("The row does not match the background.")
        cdef double[:, :, ::1] out = np.zeros((2, self.n_columns, self.width))
        cdef int32_t[:, ::1] players = np.zeros((n_games, self.n_columns), np.int32)
        cdef char[::1] memory = np.zeros(n_games * sizeof(Game), np.int8)
        cdef Game* games = <Game*>&memory[0]
        with nogil:
            for g in range(n_games):
                games[g].row, games[g].reference = &row[0], &self.background[g, 0]
                games[g].crossed = &crossed[g, 0] if crossed.shape[1] else NULL
                self._find_players(&games[g], &players[g, 0])
        self._solve_exactly(games, n_games, &out[0, 0, 0])
        if self.n_exact < len(self.views):
            self._solve_by_coalitions(games, n_games, &out[0, 0, 0], &out[1, 0, 0])
        return np.asarray(out)

    cdef void _find_players(self, Game* game, int32_t* players) noexcept nogil:
        cdef int32_t feature
        cdef Py_ssize_t i
        cdef float other
        cdef const float* crossed
        game.players, game.first_paired = players, self.first_paired
        game.first_columns, game.second_columns = &self.columns[0, 0], &self.columns[1, 0]
        for i in range(self.read.shape[0]):
            feature = self.read[i]
            other = game.reference[feature]
            if feature < self.first_paired:
                players[self.columns[0, feature]] |= _differ(game.row[feature], other)
                continue
            crossed = game.crossed + 2 * (feature - self.first_paired)
            players[self.columns[0, feature]] |= (
                _differ(crossed[0], other) or _differ(crossed[1], game.row[feature]))
            players[self.columns[1, feature]] |= (
                _differ(crossed[1], other) or _differ(crossed[0], game.row[feature]))
        for i in range(self.n_columns):
            game.n_players += players[i]
            players[i] *= game.n_players
        game.n_words = (self._count_coalitions(game.n_players) + 63) // 64

    cdef inline int64_t _count_pairs(self, int64_t k) noexcept nogil:
        """Two pairs are the fewest that show their own error."""
        if k <= MOST_ENUMERATED:
            return 0
        return self.n_pairs or max(USUAL_COALITIONS // (2 * k + 2), 2)

    cdef inline int64_t _count_coalitions(self, int64_t k) noexcept nogil:
        return 1 << k if k <= MOST_ENUMERATED else 2 * self._count_pairs(k) * (k + 1)

    cdef int _solve_exactly(self, const Game* games, Py_ssize_t n_games, double* sums) except -1:
        cdef int8_t[::1] sides = np.zeros(self.n_columns, np.int8)
        cdef int32_t[::1] taken = np.empty(self.n_columns, np.int32)
        cdef Path path = Path(NULL, NULL, &sides[0], &taken[0], sums, self.width)
        cdef Py_ssize_t t, g
        with nogil:
            for t in range(self.n_exact):
                for g in range(n_games):
                    path.tree, path.game = <const TreeView*>self.views[t], &games[g]
                    _add_paths(&path, 0, 0, 0, 1)
        return 0

    cdef int _solve_by_coalitions(self, Game* games, Py_ssize_t n_games, double* sums,
                                  double* variances) except -1:
        cdef int64_t k = 0, n_words = 0, n_ranks = 1, first = 0, last, g, t
        for g in range(n_games):
            k, n_words = max(k, games[g].n_players), max(n_words, games[g].n_words)
            n_ranks = max(n_ranks, self._count_pairs(games[g].n_players) * games[g].n_players)
        cdef int64_t n_worths = 64 * n_words * self.width
        cdef int64_t step = min(BYTES_OF_GAMES // (8 * (n_worths + k * n_words)) + 1, MOST_GAMES)
        cdef float[::1] worths = aligned_floats(2 * step * n_worths)
        cdef float[::1] scratch = aligned_floats(self.scratch_size + 1)
        cdef uint64_t[:, ::1] members = np.empty((step, (k + 1) * n_words), np.uint64)
        cdef int32_t[:, ::1] ranks = np.empty((step, n_ranks), np.int32)
        cdef uint64_t[::1] reach = np.empty((self.max_depth + 1) * n_words, np.uint64)
        cdef int32_t[::1] waiting = np.empty(self.max_depth + 1, np.int32)
        with nogil:
            while first < n_games:
                last = min(first + step, n_games)
                memset(&worths[0], 0, step * n_worths * sizeof(double))
                for g in range(first, last):
                    games[g].worths = <double*>&worths[0] + (g - first) * n_worths
                    self._draw_coalitions(&games[g], g, &members[g - first, 0],
                                          &ranks[g - first, 0])
                for t in range(self.n_exact, self.views.shape[0]):
                    for g in range(first, last):
                        kernels().coalitions.add_tree(<const TreeView*>self.views[t], &games[g],
                                                      &reach[0], &waiting[0], &scratch[0])
                for g in range(first, last):
                    if self.power != 1:
                        _sharpen(games[g].worths, 64 * games[g].n_words, self.width, self.power)
                    if games[g].n_players <= MOST_ENUMERATED:
                        self._add_enumerated(&games[g], sums)
                    else:
                        self._add_sampled(&games[g], &ranks[g - first, 0], sums, variances)
                first = last
        return 0

    cdef void _draw_coalitions(self, Game* game, uint64_t number, uint64_t* members,
                               int32_t* ranks) noexcept nogil:
        """Enumerated, a coalition's number has a bit for each player. Sampled, each order of the
        k players has k + 1 coalitions, which are its first 0, 1 and up to k players.
        """
        cdef int64_t k = game.n_players, n_words = game.n_words, pair, i, j, start
        cdef uint64_t state = self.seed << 32 | number
        state = random_bits(&state)
        game.members = <uint64_t*>memset(members, 0, (k + 1) * n_words * sizeof(uint64_t))
        if k <= MOST_ENUMERATED:
            for i in range(k):
                for j in range(1 << (k - i - 1)):
                    _set_bits(members + (i + 1) * n_words, (2 * j + 1) << i, (2 * j + 2) << i)
        for pair in range(self._count_pairs(k)):
            start = 2 * pair * (k + 1)
            for i in range(k):
                j = random_below(&state, i + 1)
                ranks[i] = ranks[j]
                ranks[j] = i
            for i in range(k):
                _set_bits(members + (i + 1) * n_words, start + ranks[i] + 1, start + k + 1)
                _set_bits(members + (i + 1) * n_words, start + 2 * k + 1 - ranks[i],
                          start + 2 * k + 2)
            ranks += k

    cdef void _add_enumerated(self, const Game* game, double* sums) noexcept nogil:
        cdef int64_t k = game.n_players, column, bit, c, i, without
        cdef int8_t sizes[1 << MOST_ENUMERATED]
        cdef double weights[MOST_ENUMERATED + 1]
        cdef const double* worths
        cdef double total
        sizes[0], weights[0] = 0, 1.0 / max(k, 1)
        for i in range(1, k):
            weights[i] = weights[i - 1] * i / (k - i)
        for i in range(1, 1 << k):
            sizes[i] = sizes[i >> 1] + (i & 1)
        for column in range(self.n_columns):
            if not game.players[column]:
                continue
            bit = 1 << (game.players[column] - 1)
            for c in range(self.width):
                worths, total = game.worths + c * 64 * game.n_words, 0
                for i in range(1 << (k - 1)):
                    without = i + (i & -bit)
                    total += weights[sizes[i]] * (worths[without + bit] - worths[without])
                sums[column * self.width + c] += total

    cdef void _add_sampled(self, const Game* game, const int32_t* ranks, double* sums,
                           double* variances) noexcept nogil:
        cdef int64_t k = game.n_players, n_pairs = self._count_pairs(k), column, c, pair, rank
        cdef const double* worths
        cdef double gain, step, mean, squares
        for column in range(self.n_columns):
            if not game.players[column]:
                continue
            for c in range(self.width):
                worths, mean, squares = game.worths + c * 64 * game.n_words, 0, 0
                for pair in range(n_pairs):
                    rank = ranks[pair * k + game.players[column] - 1]
                    gain = ((worths[rank + 1] - worths[rank])
                            + (worths[2 * k + 1 - rank] - worths[2 * k - rank])) / 2
                    step = gain - mean
                    mean += step / (pair + 1)
                    squares += step * (gain - mean)
                    worths += 2 * k + 2
                sums[column * self.width + c] += mean
                variances[column * self.width + c] += squares / (n_pairs * (n_pairs - 1))
