"""Adds up what trees say of each sample, a block of rows at a time."""

from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from .._kernels cimport TILE, TILE_STRIDE, FlatTree, kernels
from .._source cimport FeatureSource
from .._tree cimport Tree
from ..threads._parallel cimport DYNAMIC, parallel_for
from ._descent cimport NodeRows, Tally, Walker, Workspace, descend, descend_alone

cdef enum:
    # Large blocks fill the vectors in deep nodes, and small ones stay in the cache.
    CELLS_PER_BLOCK = 1 << 18
    MIN_FULL_BLOCK = 1536
    MAX_BLOCK = 16384
    MIN_BLOCK = 64  # when a few rows are shared among the threads
    CACHE_LINE = 64
    TREES_BETWEEN_COUNTS = 4
    # Applying every split to every row pays in small trees, if they are many for their features.
    MOST_SWEPT_NODES = 160
    MOST_SWEPT_FEATURES = 1024
    SWEPT_FEATURES_PER_TREE = 8
    LEAST_SWEPT_ROWS = 8

cdef struct RowJob:
    const FlatTree** trees
    int32_t n_trees, width, block_size
    int32_t n_swept_features  # or 0 if the trees are not swept
    int64_t scratch_size
    void* source
    char* memory  # a workspace for each thread
    double divisor  # of the sums, which gives `means`
    # Exactly one of these three is given.
    double* means
    Py_ssize_t* best_classes
    Py_ssize_t* leaves


def predict_mean(list trees, FeatureSource source, double[:, ::1] out, int n_threads):
    """Write the mean of the trees' class probabilities or values for each sample to `out`."""
    predict_sum(trees, source, out, n_threads, len(trees))


def predict_sum(list trees, FeatureSource source, double[:, ::1] out, int n_threads, divisor=1):
    """Write the sum of the trees' votes for each sample, over `divisor`, to `out`."""
    cdef RowJob job = _plan(trees, source, out.shape[0])
    job.divisor = divisor
    if out.shape[1] != job.width:
        raise ValueError("The output needs a column for each class or value.")
    job.means = &out[0, 0]
    _run(job, trees, source, n_threads)


def predict_best(list trees, FeatureSource source, Py_ssize_t[::1] out, int n_threads):
    """Write the argmax of `predict_mean`. A sample skips the trees that could not change it."""
    cdef RowJob job = _plan(trees, source, out.shape[0])
    job.best_classes = &out[0]
    _run(job, trees, source, n_threads)


def apply(list trees, FeatureSource source, Py_ssize_t[:, ::1] out, int n_threads):
    """Write the leaf that each sample reaches in each tree to `out`."""
    cdef RowJob job = _plan(trees, source, out.shape[0])
    if out.shape[1] != len(trees):
        raise ValueError("The output needs a column for each tree.")
    job.leaves = &out[0, 0]
    _run(job, trees, source, n_threads)


cdef RowJob _plan(list trees, FeatureSource source, Py_ssize_t n_rows) except *:
    cdef RowJob job
    if not trees or trees[0] is None:
        raise ValueError("There are no trees to predict with.")
    if not 0 < n_rows == source.n_samples:
        raise ValueError("The output needs a row for each sample.")
    memset(&job, 0, sizeof(RowJob))
    job.n_trees, job.width = len(trees), (<Tree?>trees[0])._width
    return job


cdef int _run(RowJob job, list trees, FeatureSource source, int n_threads) except -1:
    cdef tuple held = tuple(trees)  # alive even if another thread empties the list
    cdef int32_t n = source.n_samples, t
    cdef int64_t most = max(CELLS_PER_BLOCK // source.cells_per_sample, <int64_t>MIN_FULL_BLOCK)
    cdef int64_t n_rounds = (n - 1) // (min(most, <int64_t>MAX_BLOCK) * n_threads) + 1
    job.block_size = min(max(<int64_t>MIN_BLOCK, (n - 1) // (n_rounds * n_threads) + 1), n)
    cdef int32_t n_blocks = (n - 1) // job.block_size + 1
    cdef Tree tree
    cdef int64_t n_nodes = 0
    n_threads = min(n_threads, n_blocks)
    job.trees = <const FlatTree**>malloc(job.n_trees * sizeof(FlatTree*))
    try:
        if job.trees == NULL:
            raise MemoryError
        for t in range(job.n_trees):
            tree = held[t]
            if (tree is None or tree.view.votes == NULL or tree.n_features != source.n_features
                    or tree._width != job.width):
                raise ValueError("A tree does not match its inputs or the other trees.")
            job.trees[t] = &tree.view
            job.scratch_size = max(job.scratch_size, tree.view.scratch_size)
            n_nodes += tree.node_count
        if (job.means != NULL and n >= LEAST_SWEPT_ROWS
                and n_nodes <= <int64_t>MOST_SWEPT_NODES * job.n_trees
                and source.n_features <= min(<int64_t>SWEPT_FEATURES_PER_TREE * job.n_trees,
                                             <int64_t>MOST_SWEPT_FEATURES)):
            job.n_swept_features = source.n_features
        job.source, job.memory = <void*>source, <char*>malloc(n_threads * _workspace_bytes(&job))
        if job.memory == NULL:
            raise MemoryError
        with nogil:
            parallel_for(_run_block, &job, n_blocks, n_threads, DYNAMIC)
    finally:
        free(job.memory)
        free(job.trees)
    return 0


cdef inline int64_t _count_spare_votes(const RowJob* job) noexcept nogil:
    return <int64_t>job.block_size * job.width if job.best_classes != NULL else 0


cdef inline int64_t _count_floats(const RowJob* job) noexcept nogil:
    return job.scratch_size + 2 * job.n_swept_features * TILE_STRIDE


cdef inline int64_t _workspace_bytes(const RowJob* job) noexcept nogil:
    return (2 * CACHE_LINE + _count_floats(job) * sizeof(float)
            + _count_spare_votes(job) * sizeof(double)
            + job.block_size * (2 * sizeof(Walker) + sizeof(NodeRows) + 3 * sizeof(int32_t)))


cdef void _run_block(void* context, int64_t block, int thread) noexcept nogil:
    cdef const RowJob* job = <RowJob*>context
    _visit_block(job, <FeatureSource>job.source, block, job.memory + thread * _workspace_bytes(job))


cdef void _visit_block(const RowJob* job, FeatureSource source, int32_t block,
                       char* memory) noexcept nogil:
    cdef int32_t first = block * job.block_size, n = min(job.block_size, source.n_samples - first)
    cdef int64_t cell, n_cells = <int64_t>n * job.width
    cdef Workspace work
    work.scratch = <float*>(memory + (-<size_t>memory) % CACHE_LINE)
    cdef double* spare_votes = <double*>(work.scratch + _count_floats(job))
    work.walkers[0] = <Walker*>(spare_votes + _count_spare_votes(job))
    work.walkers[1] = work.walkers[0] + job.block_size
    work.waiting = <NodeRows*>(work.walkers[1] + job.block_size)
    work.buffers[0] = <int32_t*>(work.waiting + job.block_size)
    work.buffers[1] = work.buffers[0] + job.block_size
    cdef int32_t* rows = work.buffers[1] + job.block_size
    for cell in range(n):
        rows[cell] = first + cell

    cdef Tally tally = Tally(first, job.n_trees, NULL, NULL)
    if job.leaves == NULL:
        tally.width = job.width
        tally.votes = spare_votes if job.means == NULL else job.means + <int64_t>first * job.width
        memset(tally.votes, 0, n_cells * sizeof(double))
    if job.n_swept_features:
        _sweep_trees(job, source, rows, n, work.scratch, tally.votes)
    else:
        _descend_trees(job, source, rows, n, &work, tally)
    if job.means != NULL:
        for cell in range(n_cells):
            tally.votes[cell] /= job.divisor


cdef void _sweep_trees(const RowJob* job, FeatureSource source, const int32_t* rows, int32_t n_rows,
                       float* scratch, double* votes) noexcept nogil:
    cdef int64_t n_features = job.n_swept_features, width = job.width, entry
    cdef float* block = scratch + job.scratch_size
    cdef float* zeroed = block + source.has_missing * n_features * TILE_STRIDE
    cdef int32_t features[MOST_SWEPT_FEATURES]
    cdef int32_t leaves[TILE]
    cdef int32_t n, t, i
    cdef const FlatTree* tree
    for i in range(n_features):
        features[i] = i
    memset(block, 0, n_features * TILE_STRIDE * sizeof(float))  # denormal garbage would be slow
    while n_rows:
        n = min(<int32_t>TILE, n_rows)
        source.fill(features, n_features, rows, n, block, TILE_STRIDE)
        if source.has_missing:
            memcpy(zeroed, block, n_features * TILE_STRIDE * sizeof(float))
            kernels().routing.zero_missing(zeroed, TILE_STRIDE, n_features, n)
        for t in range(job.n_trees):
            tree = job.trees[t]
            kernels().descent.sweep(tree, block, zeroed, n, scratch, leaves)
            if width == 1:
                for i in range(n):
                    votes[i] += tree.votes[leaves[i]]
                continue
            for i in range(n):
                for entry in range(tree.vote_starts[leaves[i]], tree.vote_starts[leaves[i] + 1]):
                    votes[i * width + tree.vote_columns[entry]] += tree.votes[entry]
        rows, n_rows, votes = rows + n, n_rows - n, votes + n * width


cdef void _descend_trees(const RowJob* job, FeatureSource source, int32_t* undecided, int32_t n,
                         Workspace* work, Tally tally) noexcept nogil:
    cdef int32_t t = 0, end
    while t < job.n_trees and n:
        # No class can be sure to win before most trees have voted.
        end = min(max(t + TREES_BETWEEN_COUNTS, job.n_trees // 2 + 1), job.n_trees)
        while t < end:
            if job.leaves != NULL:
                tally.leaves = job.leaves + <int64_t>tally.first_row * job.n_trees + t
            if n == 1:
                t += descend_alone(job.trees + t, end - t, source, undecided[0], work.scratch,
                                   tally)
            else:
                descend(job.trees[t], source, undecided, n, work, &tally)
                t += 1
        if job.best_classes != NULL:
            n = _settle(job, &tally, undecided, n, job.n_trees - t)


cdef int32_t _settle(const RowJob* job, const Tally* tally, int32_t* undecided, int32_t n,
                     int32_t n_trees_left) noexcept nogil:
    """Name each sample's leading class, and return how many the other trees could overturn."""
    cdef int32_t i, c, row, best, n_undecided = 0
    cdef double top, second
    cdef double* votes
    for i in range(n):
        row = undecided[i]
        votes = tally.votes + <int64_t>(row - tally.first_row) * job.width
        best, top, second = 0, -1, -1
        if n_trees_left == 0:  # dividing can turn a lead into a tie, as it does for probabilities
            for c in range(job.width):
                votes[c] /= job.n_trees
        for c in range(job.width):
            best = c if votes[c] > top else best
            second = max(second, min(top, votes[c]))
            top = max(top, votes[c])
        job.best_classes[row] = best
        undecided[n_undecided] = row
        n_undecided += n_trees_left > 0 and top - second < n_trees_left * (1 + 1e-6)
    return n_undecided
