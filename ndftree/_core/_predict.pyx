"""Sends samples down trees, a block of rows at a time so that each node works on whole vectors."""

from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from ._kernels cimport Sides
from ._openmp cimport thread_number
from ._rule cimport LEAF, NETWORK, Kind, Rule, route, partition_rows
from ._source cimport FeatureSource
from ._tree cimport Tree, TreeNode, TreeView

cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void* address)

cdef enum:
    # Large blocks fill the vectors in deep nodes, and small ones stay in the cache.
    CELLS_PER_BLOCK = 1 << 18
    MIN_FULL_BLOCK = 1536
    MAX_BLOCK = 16384
    MIN_BLOCK = 64  # when a few rows are shared among the threads
    CACHE_LINE = 64
    TREES_BETWEEN_COUNTS = 4
    MOST_INTERLEAVED = 32

cdef struct Visit:
    int32_t node, start, end
    bint side  # which of the two buffers holds the rows

# One thread's memory.
cdef struct Workspace:
    float* scratch
    double* votes
    Visit* waiting  # each holds a row at least, so a deep tree needs no more than a block
    int32_t* buffers[2]
    int32_t* undecided

cdef struct Job:
    const TreeView** trees
    int32_t n_trees, width, block_size
    int64_t scratch_size
    double divisor  # of the sums, which gives `means`
    # Exactly one of these three is given.
    double* means
    Py_ssize_t* best_classes
    Py_ssize_t* leaves


def predict_mean(list trees, FeatureSource source, double[:, ::1] out, int n_threads):
    """Write the mean of the trees' class probabilities or values for each sample to `out`."""
    predict_sum(trees, source, out, n_threads, len(trees))


def predict_sum(list trees, FeatureSource source, double[:, ::1] out, int n_threads, divisor=1):
    cdef Job job = _plan(trees, source, out.shape[0])
    job.divisor = divisor
    if out.shape[1] != job.width:
        raise ValueError("The output needs a column for each class or value.")
    job.means = &out[0, 0]
    _run(job, trees, source, n_threads)


def predict_best(list trees, FeatureSource source, Py_ssize_t[::1] out, int n_threads):
    """Write the argmax of `predict_mean`. A sample skips the trees that could not change it."""
    cdef Job job = _plan(trees, source, out.shape[0])
    job.best_classes = &out[0]
    _run(job, trees, source, n_threads)


def apply(list trees, FeatureSource source, Py_ssize_t[:, ::1] out, int n_threads):
    """Write the leaf that each sample reaches in each tree to `out`."""
    cdef Job job = _plan(trees, source, out.shape[0])
    if out.shape[1] != len(trees):
        raise ValueError("The output needs a column for each tree.")
    job.leaves = &out[0, 0]
    _run(job, trees, source, n_threads)


cdef Job _plan(list trees, FeatureSource source, Py_ssize_t n_rows) except *:
    cdef Job job
    if not trees or trees[0] is None:
        raise ValueError("There are no trees to predict with.")
    if not 0 < n_rows == source.n_samples:
        raise ValueError("The output needs a row for each sample.")
    memset(&job, 0, sizeof(Job))
    job.n_trees, job.width = len(trees), (<Tree?>trees[0])._width
    return job


cdef int _run(Job job, list trees, FeatureSource source, int n_threads) except -1:
    cdef tuple held = tuple(trees)  # alive even if another thread empties the list
    cdef int32_t n = source.n_samples, t, block
    cdef int64_t most = max(CELLS_PER_BLOCK // source.cells_per_sample, <int64_t>MIN_FULL_BLOCK)
    cdef int64_t n_rounds = (n - 1) // (min(most, <int64_t>MAX_BLOCK) * n_threads) + 1, per_thread
    job.block_size = min(max(<int64_t>MIN_BLOCK, (n - 1) // (n_rounds * n_threads) + 1), n)
    cdef int32_t n_blocks = (n - 1) // job.block_size + 1
    cdef char* memory = NULL
    cdef Tree tree
    n_threads = min(n_threads, n_blocks)
    job.trees = <const TreeView**>malloc(job.n_trees * sizeof(TreeView*))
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
        per_thread = _workspace_bytes(&job)
        memory = <char*>malloc(n_threads * per_thread)
        if memory == NULL:
            raise MemoryError
        with nogil:
            if n_threads == 1:
                for block in range(n_blocks):
                    _visit_block(&job, source, block, memory)
            else:
                for block in prange(n_blocks, num_threads=n_threads, schedule="dynamic"):
                    _visit_block(&job, source, block, memory + thread_number() * per_thread)
    finally:
        free(memory)
        free(job.trees)
    return 0


cdef inline int64_t _own_votes(const Job* job) noexcept nogil:
    return <int64_t>job.block_size * job.width if job.best_classes != NULL else 0


cdef inline int64_t _workspace_bytes(const Job* job) noexcept nogil:
    return (2 * CACHE_LINE + job.scratch_size * sizeof(float) + _own_votes(job) * sizeof(double)
            + job.block_size * (sizeof(Visit) + 3 * sizeof(int32_t)))


cdef inline Workspace _workspace(const Job* job, char* memory) noexcept nogil:
    cdef Workspace work
    work.scratch = <float*>(memory + (-<size_t>memory) % CACHE_LINE)
    work.votes = <double*>(work.scratch + job.scratch_size)
    work.waiting = <Visit*>(work.votes + _own_votes(job))
    work.buffers[0] = <int32_t*>(work.waiting + job.block_size)
    work.buffers[1] = work.buffers[0] + job.block_size
    work.undecided = work.buffers[1] + job.block_size
    return work


cdef void _visit_block(const Job* job, FeatureSource source, int32_t block,
                       char* memory) noexcept nogil:
    cdef Workspace work = _workspace(job, memory)
    cdef int32_t first = block * job.block_size, n = min(job.block_size, source.n_samples - first)
    cdef int32_t t = 0, end, i
    cdef int64_t cell, n_cells = <int64_t>n * job.width
    if job.means != NULL:
        work.votes = job.means + <int64_t>first * job.width
    if job.leaves == NULL:
        memset(work.votes, 0, n_cells * sizeof(double))
    for i in range(n):
        work.undecided[i] = first + i

    while t < job.n_trees:
        # No class can be sure to win before most trees have voted.
        end = min(max(t + TREES_BETWEEN_COUNTS, job.n_trees // 2 + 1), job.n_trees)
        while t < end:
            if n == 1:
                t += _visit_interleaved(job, t, end - t, source, first, &work)
            else:
                memcpy(work.buffers[0], work.undecided, n * sizeof(int32_t))
                _visit_tree(job, t, source, first, n, &work)
                t += 1
        if job.best_classes != NULL and t < job.n_trees:
            n = _settle(job, first, n, job.n_trees - t, &work)
            if n == 0:
                return
    if job.best_classes != NULL:
        _settle(job, first, n, 0, &work)
    elif job.means != NULL:
        for cell in range(n_cells):
            work.votes[cell] /= job.divisor


cdef int32_t _settle(const Job* job, int32_t first, int32_t n, int32_t n_trees_left,
                     Workspace* work) noexcept nogil:
    """Name each sample's leading class, and return how many the other trees could overturn."""
    cdef int32_t i, c, row, best, n_undecided = 0
    cdef double top, second
    cdef double* votes
    for i in range(n):
        row = work.undecided[i]
        votes = work.votes + <int64_t>(row - first) * job.width
        best, top, second = 0, -1, -1
        if n_trees_left == 0:  # dividing can turn a lead into a tie, as it does for probabilities
            for c in range(job.width):
                votes[c] /= job.n_trees
        for c in range(job.width):
            best = c if votes[c] > top else best
            second = max(second, min(top, votes[c]))
            top = max(top, votes[c])
        job.best_classes[row] = best
        work.undecided[n_undecided] = row
        n_undecided += n_trees_left > 0 and top - second < n_trees_left * (1 + 1e-6)
    return n_undecided


cdef inline void _visit_tree(const Job* job, int32_t t, FeatureSource source, int32_t first,
                             int32_t n, Workspace* work) noexcept nogil:
    cdef const TreeView* tree = job.trees[t]
    cdef Visit at = Visit(0, 0, n, False)
    cdef int32_t n_waiting = 0, middle
    cdef int32_t* rows
    cdef int32_t* other
    cdef const TreeNode* node
    cdef Sides sides
    cdef Rule spare
    while True:
        node, rows, n = &tree.nodes[at.node], work.buffers[at.side] + at.start, at.end - at.start
        if node.kind == LEAF:
            _record(job, t, at.node, rows, n, first, work.votes)
            if n_waiting == 0:
                return
            n_waiting -= 1
            at = work.waiting[n_waiting]
            continue

        at.side = not at.side
        other = work.buffers[at.side]
        sides = Sides(other + at.start, other + at.end)
        partition_rows(_rule_at(tree, node, &spare), source, rows, n, work.scratch, &sides)
        middle = sides.left - other
        if middle == at.start:
            at.node = node.right
            continue
        if middle < at.end:
            work.waiting[n_waiting] = Visit(node.right, middle, at.end, at.side)
            n_waiting += 1
        at.node, at.end = at.node + 1, middle


cdef int32_t _visit_interleaved(const Job* job, int32_t first_tree, int32_t n_trees,
                                FeatureSource source, int32_t first,
                                Workspace* work) noexcept nogil:
    """Send one row down several trees in step, so that their waits for memory overlap.

    Returns how many of the trees it took.
    """
    cdef const TreeView** trees = job.trees + first_tree
    cdef const TreeNode* nodes[MOST_INTERLEAVED]
    cdef const Rule* rules[MOST_INTERLEAVED]
    cdef Rule spares[MOST_INTERLEAVED]
    cdef int32_t walking[MOST_INTERLEAVED]
    cdef int32_t i, t, n_before, n_walking = min(n_trees, <int32_t>MOST_INTERLEAVED)
    cdef uint8_t goes_left
    n_trees = n_walking
    for t in range(n_trees):
        walking[t], nodes[t] = t, trees[t].nodes

    while n_walking:
        n_before, n_walking = n_walking, 0
        for i in range(n_before):
            t = walking[i]
            if nodes[t].kind != LEAF:
                rules[t] = _rule_at(trees[t], nodes[t], &spares[t])
                prefetch(rules[t])
                walking[n_walking] = t
                n_walking += 1
        for i in range(n_walking):
            prefetch(rules[walking[i]].inputs)
            prefetch(rules[walking[i]].weights)
        for i in range(n_walking):
            t = walking[i]
            route(rules[t], source, work.undecided, 1, work.scratch, &goes_left)
            nodes[t] = nodes[t] + 1 if goes_left else trees[t].nodes + nodes[t].right
            prefetch(nodes[t])
    for t in range(n_trees):
        _record(job, first_tree + t, nodes[t] - trees[t].nodes, work.undecided, 1, first,
                work.votes)
    return n_trees


cdef inline const Rule* _rule_at(const TreeView* tree, const TreeNode* node,
                                 Rule* spare) noexcept nogil:
    """Thresholds are stored without a `Rule`, so theirs is written to `spare`."""
    if node.kind == NETWORK:
        return &tree.networks[node.index]
    spare.kind = <Kind>node.kind
    spare.shape.n_layers, spare.shape.widths[0] = 0, 1
    spare.inputs, spare.weights = &tree.threshold_inputs[node.index], &tree.thresholds[node.index]
    return spare


cdef inline void _record(const Job* job, int32_t t, int32_t node, const int32_t* rows, int32_t n,
                         int32_t first, double* votes) noexcept nogil:
    cdef const TreeView* tree = job.trees[t]
    cdef int32_t i, leaf = tree.nodes[node].index
    cdef int64_t entry, width = job.width
    cdef double* column
    cdef double vote
    if job.leaves != NULL:
        for i in range(n):
            job.leaves[<int64_t>rows[i] * job.n_trees + t] = node
        return
    for entry in range(tree.vote_starts[leaf], tree.vote_starts[leaf + 1]):
        column, vote = votes + tree.vote_columns[entry], tree.votes[entry]
        for i in range(n):
            column[(rows[i] - first) * width] += vote
