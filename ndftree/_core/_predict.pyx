"""Sends samples down trees, a block of rows at a time so that each node works on whole vectors."""

from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

from ._openmp cimport thread_number
from ._rule cimport LEAF, NETWORK, Kind, Rule, route
from ._source cimport FeatureSource
from ._tree cimport Tree, TreeNode, TreeView

cdef enum:
    MAX_BLOCK = 4096
    MIN_BLOCK = 64
    CACHE_LINE = 64

cdef struct Visit:
    int32_t node, start, end

cdef struct Workspace:
    int32_t rows[MAX_BLOCK]
    int32_t right_rows[MAX_BLOCK]
    uint8_t goes_left[MAX_BLOCK]
    Visit waiting[MAX_BLOCK]  # each holds a row at least, so a deep tree needs no more

# Exactly one of the two tables is given.
cdef struct Output:
    double* votes
    Py_ssize_t* leaves
    int64_t n_columns


def predict_proba(list trees, FeatureSource source, double[:, ::1] out, int n_threads):
    """Write the mean of the trees' class probabilities for each sample to `out`."""
    cdef Tree tree
    for tree in trees:
        if tree is not None and tree.n_classes != out.shape[1]:
            raise ValueError(f"A tree has {tree.n_classes} classes, not {out.shape[1]}.")
    if out.shape[0] != source.n_samples:
        raise ValueError("The output needs a row for each sample.")
    if source.n_samples:
        _visit_all(trees, source, Output(&out[0, 0], NULL, out.shape[1]), n_threads)


def apply(list trees, FeatureSource source, Py_ssize_t[:, ::1] out, int n_threads):
    """Write the leaf that each sample reaches in each tree to `out`."""
    if out.shape[0] != source.n_samples or out.shape[1] != len(trees):
        raise ValueError("The output needs a row for each sample and a column for each tree.")
    if source.n_samples and trees:
        _visit_all(trees, source, Output(NULL, &out[0, 0], out.shape[1]), n_threads)


cdef int _visit_all(list trees, FeatureSource source, Output output, int n_threads) except -1:
    cdef tuple held = tuple(trees)  # alive even if another thread empties the list
    cdef int32_t n_trees = len(held), n = source.n_samples, t, block
    cdef int32_t n_rounds = (n - 1) // (<int64_t>MAX_BLOCK * n_threads) + 1
    cdef int32_t block_size = max(<int32_t>MIN_BLOCK, (n - 1) // (n_rounds * n_threads) + 1)
    cdef int32_t n_blocks = (n - 1) // block_size + 1
    cdef int64_t scratch_size = 0, per_thread
    cdef char* memory = NULL
    cdef Tree tree
    cdef const TreeView** views = <const TreeView**>malloc((n_trees + 1) * sizeof(TreeView*))
    n_threads = min(n_threads, n_blocks)
    try:
        if views == NULL:
            raise MemoryError
        for t in range(n_trees):
            tree = held[t]
            if tree is None or tree.view.votes == NULL or tree.n_features != source.n_features:
                raise ValueError("A tree does not match its inputs.")
            views[t] = &tree.view
            scratch_size = max(scratch_size, tree.view.scratch_size)
        per_thread = sizeof(Workspace) + scratch_size * sizeof(float)
        memory = <char*>malloc(n_threads * per_thread + CACHE_LINE)
        if memory == NULL:
            raise MemoryError
        with nogil:
            if n_threads == 1:
                for block in range(n_blocks):
                    _visit_block(views, n_trees, source, block, block_size, memory, output)
            else:
                for block in prange(n_blocks, num_threads=n_threads, schedule="dynamic"):
                    _visit_block(views, n_trees, source, block, block_size,
                                 memory + thread_number() * per_thread, output)
    finally:
        free(memory)
        free(views)
    return 0


cdef void _visit_block(const TreeView** trees, int32_t n_trees, FeatureSource source,
                       int32_t block, int32_t block_size, char* memory,
                       Output output) noexcept nogil:
    cdef Workspace* work = <Workspace*>(memory + (-<size_t>memory) % CACHE_LINE)
    cdef int32_t first = block * block_size, n = min(block_size, source.n_samples - first), t, i
    cdef int64_t cell, start = first * output.n_columns, end = start + n * output.n_columns
    if output.votes != NULL:
        for cell in range(start, end):
            output.votes[cell] = 0
    for t in range(n_trees):
        for i in range(n):
            work.rows[i] = first + i
        _visit_tree(trees[t], t, source, n, work, output)
    if output.votes != NULL:
        for cell in range(start, end):
            output.votes[cell] /= n_trees


cdef inline void _visit_tree(const TreeView* tree, int32_t tree_number, FeatureSource source,
                             int32_t n, Workspace* work, Output output) noexcept nogil:
    cdef float* scratch = <float*>(work + 1)
    cdef Visit at = Visit(0, 0, n)
    cdef int32_t n_waiting = 0, n_left
    cdef int32_t* rows
    cdef const TreeNode* node
    cdef Rule threshold
    threshold.shape.n_layers = 0
    threshold.shape.widths[0] = 1
    while True:
        node, rows, n = &tree.nodes[at.node], &work.rows[at.start], at.end - at.start
        if node.kind == LEAF:
            _record(tree, tree_number, at.node, rows, n, output)
            if n_waiting == 0:
                return
            n_waiting -= 1
            at = work.waiting[n_waiting]
            continue

        if node.kind == NETWORK:
            route(&tree.networks[node.index], source, rows, n, scratch, work.goes_left)
        else:
            threshold.kind = <Kind>node.kind
            threshold.inputs = &tree.threshold_inputs[node.index]
            threshold.weights = &tree.thresholds[node.index]
            route(&threshold, source, rows, n, scratch, work.goes_left)
        n_left = _partition(rows, n, work)
        if n_left == 0:
            at.node = node.right
            continue
        if n_left < n:
            work.waiting[n_waiting] = Visit(node.right, at.start + n_left, at.end)
            n_waiting += 1
        at = Visit(at.node + 1, at.start, at.start + n_left)


cdef inline int32_t _partition(int32_t* rows, int32_t n, Workspace* work) noexcept nogil:
    cdef int32_t i, row, n_left = 0
    for i in range(n):
        row = rows[i]
        rows[n_left] = work.right_rows[i - n_left] = row
        n_left += work.goes_left[i]
    memcpy(rows + n_left, work.right_rows, (n - n_left) * sizeof(int32_t))
    return n_left


cdef inline void _record(const TreeView* tree, int32_t tree_number, int32_t node,
                         const int32_t* rows, int32_t n, Output output) noexcept nogil:
    cdef int32_t i, leaf = tree.nodes[node].index
    cdef int64_t entry
    cdef double* votes
    if output.leaves != NULL:
        for i in range(n):
            output.leaves[rows[i] * output.n_columns + tree_number] = node
        return
    for entry in range(tree.vote_starts[leaf], tree.vote_starts[leaf + 1]):
        votes = output.votes + tree.vote_classes[entry]
        for i in range(n):
            votes[rows[i] * output.n_columns] += tree.votes[entry]
