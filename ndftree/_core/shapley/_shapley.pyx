"""Interventional Shapley values of a sum of trees.

A row and one background row, its reference, make a game. The players are the columns in which the
two differ. A coalition is worth what the model says of the reference with those columns taken from
the row. The row's values are the mean of its games' Shapley values.
"""

cimport cython
from libc.math cimport pow
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memset

from .._kernels cimport (
    COALITIONS, LEAVES, OTHER_SPLITS, PLAIN_THRESHOLDS, Coalitions, FlatTree, Game, GameNode,
    GameTree, Rule, TreeNode, allocate, kernels,
)
from .._rule cimport LEAF, NETWORK, THRESHOLD_MISSING_LEFT
from .._source cimport differ
from .._tree cimport Tree
from ._coalitions cimport WORDS, Design, draw_design, plan_design, value_of
from ._paths cimport Path, add_exact_values

import numpy as np

cdef int64_t PARTS_AT_ONCE = 16  # which take each tree together


cdef uint8_t _list_of(const FlatTree* tree, int32_t at, int32_t first_paired) noexcept nogil:
    cdef TreeNode node = tree.nodes[at]
    if node.kind == LEAF:
        return LEAVES
    if node.kind == NETWORK or tree.threshold_inputs[node.index] >= first_paired:
        return OTHER_SPLITS
    return PLAIN_THRESHOLDS


cdef GameTree _pack(const FlatTree* tree, int32_t first_paired, GameNode* nodes) noexcept nogil:
    cdef int32_t at
    cdef TreeNode node
    for at in range(tree.n_nodes):
        node = tree.nodes[at]
        nodes[at].right, nodes[at].index = node.right, node.index
        if node.kind == LEAF:
            continue
        nodes[at].is_network = node.kind == NETWORK
        nodes[at].lists[0] = _list_of(tree, at + 1, first_paired)
        nodes[at].lists[1] = _list_of(tree, node.right, first_paired)
        if node.kind != NETWORK:
            nodes[at].index = tree.threshold_inputs[node.index]
            nodes[at].threshold = tree.thresholds[node.index]
            nodes[at].missing_left = -(node.kind == THRESHOLD_MISSING_LEFT)
    return GameTree(tree[0], nodes, _list_of(tree, 0, first_paired))


cdef void _count_uses(const FlatTree* tree, double[::1] shares, double[::1] uses) noexcept nogil:
    """Add how often each feature is read, if every split halves its rows. None read gets 0."""
    cdef int32_t at, j
    cdef TreeNode node
    cdef const Rule* rule
    shares[0] = 1
    for at in range(tree.n_nodes):
        node = tree.nodes[at]
        if node.kind == LEAF:
            continue
        shares[at + 1] = shares[node.right] = shares[at] / 2 + 1e-9
        if node.kind != NETWORK:
            uses[tree.threshold_inputs[node.index]] += shares[at]
            continue
        rule = &tree.networks[node.index]
        for j in range(rule.shape.widths[0]):
            uses[rule.inputs[j]] += shares[at] / rule.shape.widths[0]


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

    `columns` has each feature's first and second column. `n_pairs` is that of a `Design`.
    """

    cdef list held
    # Those of thresholds alone, if they add up, and the others.
    cdef const FlatTree** exact
    cdef GameTree* packed
    cdef const float[:, ::1] background
    cdef const Py_ssize_t[:, ::1] columns
    # The features that are read, and the columns from the least read to the most.
    cdef const Py_ssize_t[::1] read, order
    cdef int64_t n_exact, n_packed, width, first_paired, scratch_size, n_pairs
    cdef double power
    cdef uint64_t seed

    def __init__(self, trees, background, columns, first_paired, power, n_pairs, seed):
        self.background, self.columns, self.first_paired = background, columns, first_paired
        self.power, self.n_pairs, self.seed = power, n_pairs, seed
        self.held, self.width = list(trees), trees[0]._width
        cdef Tree tree
        sizes = [tree.node_count for tree in trees]
        self.exact = <const FlatTree**>allocate(self.held, len(trees) * sizeof(FlatTree*))
        self.packed = <GameTree*>allocate(self.held, len(trees) * sizeof(GameTree))
        cdef GameNode* nodes = <GameNode*>allocate(self.held, sum(sizes) * sizeof(GameNode))
        cdef double[::1] shares = np.empty(max(sizes)), uses = np.zeros(background.shape[1])
        for tree in trees:
            if (tree.n_features, tree._width) != (len(uses), self.width):
                raise ValueError("A tree does not match the background or the other trees.")
            _count_uses(&tree.view, shares, uses)
            if power == 1 and not len(tree.arrays["network_widths"]):
                self.exact[self.n_exact] = &tree.view
                self.n_exact += 1
                continue
            self.packed[self.n_packed] = _pack(&tree.view, first_paired, nodes)
            if self.width == 1:
                self.packed[self.n_packed].view.vote_starts = NULL
            self.scratch_size = max(self.scratch_size, tree.view.scratch_size)
            self.n_packed += 1
            nodes += tree.node_count
        self.read = np.flatnonzero(uses)
        # The last players choose a set's word, so a split on one of them leaves words empty.
        self.order = np.argsort(np.bincount(columns[0], uses), kind="stable")

    def explain(self, const float[::1] row, const float[:, ::1] crossed):
        """Return the sums over a row's games of each column's values, and of their variances.

        `crossed` has a row for each game, as `ndf_game` describes.
        """
        cdef Py_ssize_t n_games = len(self.background), n_features = self.background.shape[1], g
        if (len(row), len(crossed), crossed.shape[1]) != (
                n_features, n_games, 2 * (n_features - self.first_paired)):
            raise ValueError("The row does not match the background.")
        memory = []
        cdef double[:, :, ::1] out = np.zeros((2, len(self.order), self.width))
        cdef int32_t[:, ::1] numbers = np.zeros((n_games, len(self.order)), np.int32)
        cdef int32_t[:, :, ::1] players = np.empty((n_games, 2, n_features), np.int32)
        cdef Game* games = <Game*>allocate(memory, n_games * sizeof(Game))
        with nogil:
            for g in range(n_games):
                games[g] = Game(&row[0], &self.background[g, 0], NULL, &players[g, 0, 0],
                                &players[g, 1, 0], self.first_paired, 0)
                if crossed.shape[1]:
                    games[g].crossed = &crossed[g, 0]
                self._find_players(&games[g], &numbers[g, 0], &players[g, 0, 0])
        if self.n_exact:
            self._solve_by_paths(games, numbers, out[0])
        if self.n_packed:
            self._solve_by_coalitions(games, numbers, out)
        return np.asarray(out)

    cdef void _find_players(self, Game* game, int32_t* numbers, int32_t* players) noexcept nogil:
        """Write each column's number, and those of each feature's two columns."""
        cdef Py_ssize_t i, feature
        cdef float in_row, in_reference
        cdef const float* crossed
        for i in range(self.read.shape[0]):
            feature = self.read[i]
            in_row, in_reference = game.row[feature], game.reference[feature]
            if feature < self.first_paired:
                numbers[self.columns[0, feature]] |= differ(in_row, in_reference)
                continue
            crossed = game.crossed + 2 * (feature - self.first_paired)
            numbers[self.columns[0, feature]] |= (
                differ(crossed[0], in_reference) or differ(crossed[1], in_row))
            numbers[self.columns[1, feature]] |= (
                differ(crossed[1], in_reference) or differ(crossed[0], in_row))
        for i in range(self.order.shape[0]):
            game.n_players += numbers[self.order[i]]
            numbers[self.order[i]] *= game.n_players
        for i in range(self.read.shape[0]):
            feature = self.read[i]
            players[feature] = numbers[self.columns[0, feature]]
            players[self.columns.shape[1] + feature] = numbers[self.columns[1, feature]]

    cdef int _solve_by_paths(self, const Game* games, const int32_t[:, ::1] numbers,
                             double[:, ::1] out) except -1:
        cdef Py_ssize_t n_columns = len(out), t, g, column, c
        cdef int8_t[::1] sides = np.zeros(n_columns + 1, np.int8)
        cdef int32_t[::1] taken = np.empty(n_columns, np.int32)
        cdef double[:, ::1] sums = np.zeros((n_columns + 1, self.width))
        cdef Path path = Path(NULL, NULL, &sides[0], &taken[0], &sums[0, 0], self.width)
        with nogil:
            for g in range(numbers.shape[0]):
                memset(path.sums, 0, (games[g].n_players + 1) * self.width * sizeof(double))
                for t in range(self.n_exact):
                    path.tree, path.game = self.exact[t], &games[g]
                    add_exact_values(&path)
                for column in range(n_columns):
                    for c in range(self.width):
                        out[column, c] += sums[numbers[g, column], c]
        return 0

    cdef int _solve_by_coalitions(self, const Game* games, const int32_t[:, ::1] numbers,
                                  double[:, :, ::1] out) except -1:
        cdef int64_t n_games = len(numbers), n_parts = 0, n_ranks = 0, k = 0, first = 0, n, g, i
        cdef list memory = []
        cdef Design* designs = <Design*>allocate(memory, n_games * sizeof(Design))
        for g in range(n_games):
            designs[g] = plan_design(games[g].n_players, self.n_pairs)
            k, n_parts = max(k, designs[g].k), max(n_parts, designs[g].n_parts)
            n_ranks = max(n_ranks, designs[g].n_pairs * designs[g].k)
        cdef int64_t step = max(PARTS_AT_ONCE // n_parts, 1), n_members = n_parts * (k + 2) * WORDS
        cdef int64_t n_worths = self.width * n_parts * COALITIONS
        cdef double* worths = <double*>allocate(memory, 8 * step * n_worths)
        cdef uint64_t* members = <uint64_t*>allocate(memory, 8 * step * n_members)
        cdef int32_t* ranks = <int32_t*>allocate(memory, 4 * step * n_ranks)
        cdef Coalitions* parts = <Coalitions*>allocate(memory, step * n_parts * sizeof(Coalitions))
        cdef uint64_t* walkers = <uint64_t*>allocate(memory, 256 * PARTS_AT_ONCE * COALITIONS)
        cdef float* scratch = <float*>allocate(memory, 4 * self.scratch_size)
        cdef Design* design
        with nogil:
            while first < n_games:
                step, n = min(step, n_games - first), 0
                memset(worths, 0, 8 * step * n_worths)
                for g in range(step):
                    design = &designs[first + g]
                    design.members, design.ranks = members + g * n_members, ranks + g * n_ranks
                    draw_design(design, self.seed << 32 | <uint64_t>(first + g))
                    for i in range(design.n_parts):
                        parts[n + i] = Coalitions(
                            games[first + g], design.members + i * (design.k + 2) * WORDS,
                            design.members + ((i + 1) * (design.k + 2) - 1) * WORDS,
                            worths + g * n_worths + i * COALITIONS, design.n_parts * COALITIONS)
                    n += design.n_parts
                self._add_trees(parts, n, walkers, scratch)
                for g in range(step):
                    self._add_values(&designs[first + g], worths + g * n_worths,
                                     &numbers[first + g, 0], &out[0, 0, 0], &out[1, 0, 0])
                first += step
        return 0

    cdef void _add_trees(self, const Coalitions* parts, int64_t n, uint64_t* walkers,
                         float* scratch) noexcept nogil:
        cdef int64_t t
        while n > 0:
            for t in range(self.n_packed):
                kernels().games.add_tree(&self.packed[t], parts, min(n, PARTS_AT_ONCE), walkers,
                                         scratch)
            parts, n = parts + PARTS_AT_ONCE, n - PARTS_AT_ONCE

    cdef void _add_values(self, const Design* design, double* worths, const int32_t* numbers,
                          double* sums, double* variances) noexcept nogil:
        cdef int64_t stride = design.n_parts * COALITIONS, column, c
        cdef double variance = 0
        if self.power != 1:
            _sharpen(worths, design.size, stride, self.width, self.power)
        for column in range(self.order.shape[0]):
            if not numbers[column]:
                continue
            for c in range(self.width):
                sums[column * self.width + c] += value_of(design, worths + c * stride,
                                                          numbers[column], &variance)
                variances[column * self.width + c] += variance
