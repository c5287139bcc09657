"""Interventional Shapley values of a sum of trees.

A row and one background row, its reference, make a game. The players are the columns in which the
two differ. A coalition is worth what the model says of the reference with those columns taken from
the row. The row's values are the mean of its games' Shapley values.
"""

cimport cython
from libc.math cimport pow
from libc.stdint cimport int8_t, int32_t, int64_t, uint64_t
from libc.string cimport memset

from ._kernels cimport COALITIONS, Coalitions, Game, TreeNode, TreeView, kernels
from ._random cimport random_below, random_bits
from ._rule cimport LEAF, THRESHOLD
from ._tree cimport Tree

import numpy as np

from ._kernels import aligned_floats

cdef enum:
    MOST_ENUMERATED = 10  # players, of whom every coalition is evaluated
    WORDS = COALITIONS // 64
    PARTS_AT_ONCE = 16  # which take each tree together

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


cdef inline void _join(uint64_t* members, int64_t n_players, int64_t player, int64_t start,
                       int64_t stop) noexcept nogil:
    """Put a player in a range of a game's coalitions, whose parts lie one after another."""
    cdef int64_t count, word
    while start < stop:
        count, word = min(64 - start % 64, stop - start), start // 64
        members[(word // WORDS * (n_players + 1) + player) * WORDS + word % WORDS] |= (
            ~<uint64_t>0 >> (64 - count) << (start % 64))
        start += count


cdef void _sharpen(double* worths, int64_t n, int64_t stride, int64_t width,
                   double power) noexcept nogil:
    cdef int64_t i, c
    cdef double top, total
    for i in range(n):
        top = total = 0
        for c in range(width):
            top = max(top, worths[c * stride + i])
        for c in range(width):
            worths[c * stride + i] = pow(worths[c * stride + i] / top, power)
            total += worths[c * stride + i]
        for c in range(width):
            worths[c * stride + i] /= total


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
    cdef Py_ssize_t n_exact, n_columns, width, first_paired, scratch_size, n_pairs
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

    cdef inline int64_t _count_pairs(self, int64_t k) noexcept nogil:
        """Two pairs are the fewest that show their own error."""
        if k <= MOST_ENUMERATED:
            return 0
        return self.n_pairs or max(COALITIONS // (2 * k + 2), 2)

    cdef inline int64_t _count_parts(self, int64_t k) noexcept nogil:
        cdef int64_t n = 1 << k if k <= MOST_ENUMERATED else 2 * self._count_pairs(k) * (k + 1)
        return (n - 1) // COALITIONS + 1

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

    cdef int _solve_by_coalitions(self, const Game* games, Py_ssize_t n_games, double* sums,
                                  double* variances) except -1:
        cdef int64_t k = 0, n_parts = 0, n_ranks = 1, first = 0, last, n, g, i
        for g in range(n_games):
            n = games[g].n_players
            k, n_parts = max(k, n), max(n_parts, self._count_parts(n))
            n_ranks = max(n_ranks, self._count_pairs(n) * n)
        cdef int64_t step = max(PARTS_AT_ONCE // n_parts, 1), stride = n_parts * COALITIONS
        n = 2 * step * self.width * stride
        cdef double[:, ::1] worths = aligned_floats(n)[:n].view(np.float64).reshape(step, -1)
        cdef uint64_t[:, ::1] members = np.empty((step, n_parts * (k + 1) * WORDS), np.uint64)
        cdef int32_t[:, ::1] ranks = np.empty((step, n_ranks), np.int32)
        cdef char[::1] listed = np.empty(step * n_parts * sizeof(Coalitions), np.int8)
        cdef Coalitions* parts = <Coalitions*>&listed[0]
        cdef float[::1] memory = aligned_floats(44 * (PARTS_AT_ONCE * COALITIONS + 1))
        cdef float[::1] scratch = aligned_floats(self.scratch_size + 1)
        with nogil:
            while first < n_games:
                last, n = min(first + step, n_games), 0
                worths[:, :], members[:, :] = 0, 0
                for g in range(last - first):
                    k = games[first + g].n_players
                    self._draw_coalitions(k, first + g, &members[g, 0], &ranks[g, 0])
                    for i in range(self._count_parts(k)):
                        parts[n] = Coalitions(games[first + g], &members[g, i * (k + 1) * WORDS],
                                              &worths[g, i * COALITIONS], self.width, stride)
                        n += 1
                self._add_trees(parts, n, <uint64_t*>&memory[0], &scratch[0])
                for g in range(last - first):
                    k = games[first + g].n_players
                    if self.power != 1:
                        _sharpen(&worths[g, 0], self._count_parts(k) * COALITIONS, stride,
                                 self.width, self.power)
                    if k <= MOST_ENUMERATED:
                        self._add_enumerated(&games[first + g], &worths[g, 0], stride, sums)
                    else:
                        self._add_sampled(&games[first + g], &worths[g, 0], stride, &ranks[g, 0],
                                          sums, variances)
                first = last
        return 0

    cdef void _add_trees(self, const Coalitions* parts, int64_t n, uint64_t* memory,
                         float* scratch) noexcept nogil:
        cdef Py_ssize_t t
        while n > 0:
            for t in range(self.n_exact, self.views.shape[0]):
                kernels().games.add_tree(<const TreeView*>self.views[t], parts,
                                         min(n, <int64_t>PARTS_AT_ONCE), memory, scratch)
            parts, n = parts + <int64_t>PARTS_AT_ONCE, n - PARTS_AT_ONCE

    cdef void _draw_coalitions(self, int64_t k, uint64_t game, uint64_t* members,
                               int32_t* ranks) noexcept nogil:
        """Enumerated, a coalition's number has a bit for each player. Sampled, each order of the
        k players has k + 1 coalitions, which are its first 0, 1 and up to k players.
        """
        cdef int64_t pair, i, j, start
        cdef uint64_t state = self.seed << 32 | game
        state = random_bits(&state)
        if k <= MOST_ENUMERATED:
            for i in range(k):
                for j in range(1 << (k - i - 1)):
                    _join(members, k, i + 1, (2 * j + 1) << i, (2 * j + 2) << i)
        for pair in range(self._count_pairs(k)):
            start = 2 * pair * (k + 1)
            for i in range(k):
                j = random_below(&state, i + 1)
                ranks[i] = ranks[j]
                ranks[j] = i
            for i in range(k):
                _join(members, k, i + 1, start + ranks[i] + 1, start + k + 1)
                _join(members, k, i + 1, start + 2 * k + 1 - ranks[i], start + 2 * k + 2)
            ranks += k

    cdef void _add_enumerated(self, const Game* game, const double* table, int64_t stride,
                              double* sums) noexcept nogil:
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
                worths, total = table + c * stride, 0
                for i in range(1 << (k - 1)):
                    without = i + (i & -bit)
                    total += weights[sizes[i]] * (worths[without + bit] - worths[without])
                sums[column * self.width + c] += total

    cdef void _add_sampled(self, const Game* game, const double* table, int64_t stride,
                           const int32_t* ranks, double* sums, double* variances) noexcept nogil:
        cdef int64_t k = game.n_players, n_pairs = self._count_pairs(k), column, c, pair, rank
        cdef const double* worths
        cdef double gain, step, mean, squares
        for column in range(self.n_columns):
            if not game.players[column]:
                continue
            for c in range(self.width):
                worths, mean, squares = table + c * stride, 0, 0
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
