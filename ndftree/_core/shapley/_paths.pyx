"""The exact Shapley values of a tree of thresholds, in one pass, as in Lundberg et al. (2020)."""

from .._kernels cimport TreeNode
from .._rule cimport LEAF, THRESHOLD

cdef enum Side:
    FREE, FROM_REFERENCE, FROM_ROW


cdef inline bint _goes_left(const FlatTree* tree, TreeNode node, float x) noexcept nogil:
    cdef float threshold = tree.thresholds[node.index]
    return x <= threshold if node.kind == THRESHOLD else not x > threshold


cdef int32_t _descend(const Path* path, int32_t* at) noexcept nogil:
    """Go down until a split depends on a free player, and return that, or 0 at a leaf."""
    cdef const Game* game = path.game
    cdef TreeNode node = path.tree.nodes[at[0]]
    cdef int32_t feature, player
    cdef float in_row, in_reference
    cdef bint goes_left
    while node.kind != LEAF:
        feature = path.tree.threshold_inputs[node.index]
        in_row, in_reference = game.row[feature], game.reference[feature]
        if feature >= game.first_paired:
            player = game.second_players[feature]
            if player and path.sides[player] == FREE:
                return player
            if path.sides[player] == FROM_ROW:
                in_reference = game.crossed[2 * (feature - game.first_paired) + 1]
            else:
                in_row = game.crossed[2 * (feature - game.first_paired)]
        goes_left = _goes_left(path.tree, node, in_reference)
        if goes_left != _goes_left(path.tree, node, in_row):
            player = game.first_players[feature]
            if path.sides[player] == FREE:
                return player
            goes_left ^= path.sides[player] == FROM_ROW
        at[0] = at[0] + 1 if goes_left else node.right
        node = path.tree.nodes[at[0]]
    return 0


cdef void _add_below(const Path* path, int32_t at, int32_t a, int32_t b,
                     double weight) noexcept nogil:
    """Add the leaves below a path that has `a` players from the row and `b` from the reference.

    `weight` is a! b! / (a + b)!, the chance that a random order puts the former first.
    """
    cdef int32_t player = _descend(path, &at), leaf, i
    cdef int64_t entry
    cdef double share
    if player:
        path.taken[a + b], path.sides[player] = player, FROM_ROW
        _add_below(path, at, a + 1, b, weight * (a + 1) / (a + b + 1))
        path.sides[player] = FROM_REFERENCE
        _add_below(path, at, a, b + 1, weight * (b + 1) / (a + b + 1))
        path.sides[player] = FREE
        return
    leaf = path.tree.nodes[at].index
    for i in range(a + b):
        player = path.taken[i]
        share = weight / (a if path.sides[player] == FROM_ROW else -b)
        for entry in range(path.tree.vote_starts[leaf], path.tree.vote_starts[leaf + 1]):
            path.sums[player * path.width + path.tree.vote_columns[entry]] += (
                share * path.tree.votes[entry])


cdef void add_exact_values(const Path* path) noexcept nogil:
    _add_below(path, 0, 0, 0, 1)
