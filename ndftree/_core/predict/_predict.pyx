"""Adds up what trees say of each sample, a block of rows at a time."""

cimport cython
from libc.math cimport log2
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from .._kernels cimport STRIP, SWEPT_ROWS, FlatTree, allocate
from .._source cimport FeatureSource
from .._tree cimport Tree
from ..threads._parallel cimport DYNAMIC, parallel_for
from ._descent cimport NodeRows, Tally, Walker, Workspace, descend, descend_alone
from ._sweep cimport MOST_SWEPT_SPLITS, Sweep, make_sweep

cdef enum:
    # Large blocks fill the vectors in deep nodes, and small ones stay in the cache.
    CELLS_PER_BLOCK = 1 << 18
    MIN_FULL_BLOCK = 1536
    MAX_BLOCK = 16384
    MIN_BLOCK = 64  # when a few rows are shared among the threads
    CACHE_LINE = 64
    MOST_WALKING_ROWS = 6  # of a sweep's block
    TREES_BETWEEN_COUNTS = 4

# Processor cycles. A descent's are for each row and level, and those of a layout are paid once.
cdef double CYCLES_PER_LEVEL = 3, CYCLES_PER_INPUT = 0.7, SLOWNESS_OF_FEW_ROWS = 3
cdef double CYCLES_TO_LAY_OUT = 1e6, CYCLES_TO_LAY_OUT_A_NODE = 150

cdef struct RowJob:
    const FlatTree** trees
    int32_t n_trees, width, block_size
    void* sweep  # or NULL if the rows descend
    int64_t scratch_size
    void* source
    char* memory  # a workspace for each thread
    int64_t workspace_bytes
    double divisor  # of the sums, which gives `means`
    # Exactly one of these three is given.
    double* means
    Py_ssize_t* best_classes
    Py_ssize_t* leaves


def predict_mean(list trees, FeatureSource source, double[:, ::1] out, int n_threads):
    """Write the mean of the trees' class probabilities or values for each sample to `out`."""
    Predictor(trees).write_sums(source, out, n_threads, len(trees))


def predict_sum(list trees, FeatureSource source, double[:, ::1] out, int n_threads, divisor=1):
    """Write the sum of the trees' votes for each sample, over `divisor`, to `out`."""
    Predictor(trees).write_sums(source, out, n_threads, divisor)


def apply(list trees, FeatureSource source, Py_ssize_t[:, ::1] out, int n_threads):
    """Write the leaf that each sample reaches in each tree to `out`."""
    Predictor(trees).write_leaves(source, out, n_threads)


@cython.final
cdef class Predictor:
    """Some trees, checked once and kept ready. It takes the quickest way to their leaves.

    `sweeps` is for the tests: True or False takes that way, whatever it costs.
    """

    cdef tuple trees
    cdef list owned
    cdef RowJob blank  # what all its jobs share
    cdef int32_t n_features
    cdef object sweeps
    cdef Sweep sweep  # laid out once the descents have cost as much
    cdef double cycles_per_descent, cycles_to_lay_out

    def __init__(self, trees, sweeps=None):
        self.trees, self.owned, self.sweeps = tuple(trees), [], sweeps
        if not self.trees or self.trees[0] is None:
            raise ValueError("There are no trees to predict with.")
        cdef Tree tree = self.trees[0]
        cdef RowJob* job = &self.blank
        cdef double inputs_per_split
        cdef int32_t t
        self.n_features, job.width, job.n_trees = tree.n_features, tree._width, len(self.trees)
        job.trees = <const FlatTree**>allocate(self.owned, job.n_trees * sizeof(FlatTree*))
        self.cycles_to_lay_out = CYCLES_TO_LAY_OUT
        for t in range(job.n_trees):
            tree = self.trees[t]
            if (tree is None or tree.view.votes == NULL or tree.n_features != self.n_features
                    or tree._width != job.width):
                raise ValueError("A tree does not match its inputs or the other trees.")
            job.trees[t] = &tree.view
            job.scratch_size = max(job.scratch_size, tree.view.scratch_size)
            inputs_per_split = <double>len(tree.arrays["network_inputs"]) / tree.n_leaves
            self.cycles_per_descent += (1 + log2(tree.n_leaves)) * (
                CYCLES_PER_LEVEL + CYCLES_PER_INPUT * inputs_per_split)
            self.cycles_to_lay_out += CYCLES_TO_LAY_OUT_A_NODE * tree.node_count
            if tree.node_count // 2 > MOST_SWEPT_SPLITS:
                self.sweeps = False

    def __reduce__(self):
        return Predictor, (self.trees,)

    def write_sums(self, FeatureSource source not None, double[:, ::1] out, int n_threads,
                   divisor=1):
        """Write the sum of the trees' votes for each sample, over `divisor`."""
        cdef RowJob job = self._plan(source, out.shape[0])
        if out.shape[1] != job.width:
            raise ValueError("The output needs a column for each class or value.")
        job.means, job.divisor = &out[0, 0], divisor
        if self._should_sweep(source):
            job.sweep = <void*>self.sweep
        _run(job, source, n_threads)

    def write_best(self, FeatureSource source not None, Py_ssize_t[::1] out, int n_threads):
        """Write the argmax of the trees' mean. A sample skips those that could not change it."""
        cdef RowJob job = self._plan(source, out.shape[0])
        job.best_classes = &out[0]
        _run(job, source, n_threads)

    def write_leaves(self, FeatureSource source not None, Py_ssize_t[:, ::1] out, int n_threads):
        """Write the leaf that each sample reaches in each tree."""
        cdef RowJob job = self._plan(source, out.shape[0])
        if out.shape[1] != job.n_trees:
            raise ValueError("The output needs a column for each tree.")
        job.leaves = &out[0, 0]
        _run(job, source, n_threads)

    cdef RowJob _plan(self, FeatureSource source, Py_ssize_t n_rows) except *:
        if not 0 < n_rows == source.n_samples:
            raise ValueError("The output needs a row for each sample.")
        if source.n_features != self.n_features or not self.blank.n_trees:
            raise ValueError("A tree does not match its inputs or the other trees.")
        return self.blank

    cdef bint _should_sweep(self, FeatureSource source) except -1:
        cdef int32_t n = source.n_samples
        cdef double by_descent = n * self.cycles_per_descent
        cdef bint has_rows = source.features_of(0) != NULL
        if self.sweeps is False:
            return False
        if n < SWEPT_ROWS or not has_rows:
            by_descent *= SLOWNESS_OF_FEW_ROWS
        if self.sweep is None:
            self.cycles_to_lay_out -= by_descent
            if self.cycles_to_lay_out > 0 and not self.sweeps:
                return False
            sweep = make_sweep(self.trees, self.blank.trees)
            if self.sweep is None:  # another thread may be using one by now
                self.sweep = sweep
        return self.sweeps or (n <= MOST_WALKING_ROWS and has_rows) or by_descent > (
            _round_up(n, STRIP) * self.sweep.cycles_per_row
            + _round_up(n, SWEPT_ROWS) // SWEPT_ROWS * self.sweep.cycles_per_block)


cdef inline int64_t _round_up(int64_t n, int64_t step) noexcept nogil:
    return (n + step - 1) // step * step


cdef int _run(RowJob job, FeatureSource source, int n_threads) except -1:
    cdef int32_t n = source.n_samples
    cdef int64_t most = max(CELLS_PER_BLOCK // source.cells_per_sample, <int64_t>MIN_FULL_BLOCK)
    most = SWEPT_ROWS if job.sweep != NULL else min(most, <int64_t>MAX_BLOCK)
    cdef int64_t n_rounds = (n - 1) // (most * n_threads) + 1
    job.block_size = min(_round_up((n - 1) // (n_rounds * n_threads) + 1, MIN_BLOCK), <int64_t>n)
    cdef int32_t n_blocks = (n - 1) // job.block_size + 1
    n_threads = min(n_threads, n_blocks)
    job.workspace_bytes = 2 * CACHE_LINE + (
        _count_descent_bytes(&job) if job.sweep == NULL else (<Sweep>job.sweep).count_bytes())
    job.source, job.memory = <void*>source, <char*>malloc(n_threads * job.workspace_bytes)
    if job.memory == NULL:
        raise MemoryError
    with nogil:
        parallel_for(_run_block, &job, n_blocks, n_threads, DYNAMIC)
    free(job.memory)
    return 0


cdef inline int64_t _count_spare_votes(const RowJob* job) noexcept nogil:
    return <int64_t>job.block_size * job.width if job.best_classes != NULL else 0


cdef inline int64_t _count_descent_bytes(const RowJob* job) noexcept nogil:
    return (job.scratch_size * sizeof(float) + _count_spare_votes(job) * sizeof(double)
            + job.block_size * (2 * sizeof(Walker) + sizeof(NodeRows) + 3 * sizeof(int32_t)))


cdef void _run_block(void* context, int64_t block, int thread) noexcept nogil:
    cdef const RowJob* job = <RowJob*>context
    cdef int32_t first = block * job.block_size
    cdef int32_t n = min(job.block_size, (<FeatureSource>job.source).n_samples - first)
    cdef char* memory = job.memory + thread * job.workspace_bytes
    cdef int64_t cell
    memory += (-<size_t>memory) % CACHE_LINE
    if job.sweep != NULL:
        _sweep_block(job, first, n, memory)
    else:
        _descend_block(job, <FeatureSource>job.source, first, n, memory)
    if job.means != NULL and job.divisor != 1:
        for cell in range(<int64_t>first * job.width, <int64_t>(first + n) * job.width):
            job.means[cell] /= job.divisor


cdef void _sweep_block(const RowJob* job, int32_t first, int32_t n, char* memory) noexcept nogil:
    cdef double* votes = job.means + <int64_t>first * job.width
    cdef int32_t rows[SWEPT_ROWS]
    cdef int32_t i
    memset(votes, 0, <int64_t>n * job.width * sizeof(double))
    if n <= MOST_WALKING_ROWS and (<FeatureSource>job.source).features_of(first) != NULL:
        for i in range(n):
            (<Sweep>job.sweep).add_votes_alone(job.trees, <FeatureSource>job.source, first + i,
                                               job.width, memory, votes + <int64_t>i * job.width)
        return
    for i in range(n):
        rows[i] = first + i
    (<Sweep>job.sweep).add_votes(job.trees, <FeatureSource>job.source, rows, n, job.width, memory,
                                 votes)


cdef void _descend_block(const RowJob* job, FeatureSource source, int32_t first, int32_t n,
                         char* memory) noexcept nogil:
    cdef Workspace work
    work.scratch = <float*>memory
    cdef double* spare_votes = <double*>(work.scratch + job.scratch_size)
    work.walkers[0] = <Walker*>(spare_votes + _count_spare_votes(job))
    work.walkers[1] = work.walkers[0] + job.block_size
    work.waiting = <NodeRows*>(work.walkers[1] + job.block_size)
    work.buffers[0] = <int32_t*>(work.waiting + job.block_size)
    work.buffers[1] = work.buffers[0] + job.block_size
    cdef int32_t* rows = work.buffers[1] + job.block_size
    cdef int32_t i
    for i in range(n):
        rows[i] = first + i

    cdef Tally tally = Tally(first, job.n_trees, NULL, NULL)
    if job.leaves == NULL:
        tally.width = job.width
        tally.votes = spare_votes if job.means == NULL else job.means + <int64_t>first * job.width
        memset(tally.votes, 0, <int64_t>n * job.width * sizeof(double))
    _descend_trees(job, source, rows, n, &work, tally)


cdef void _descend_trees(const RowJob* job, FeatureSource source, int32_t* undecided, int32_t n,
                         Workspace* work, Tally tally) noexcept nogil:
    cdef int32_t t = 0, end
    while t < job.n_trees and n:
        # No class can be sure to win before most trees have voted.
        end = min(max(t + TREES_BETWEEN_COUNTS, job.n_trees // 2 + 1), job.n_trees)
        if job.best_classes == NULL:
            end = job.n_trees
        while t < end:
            if job.leaves != NULL:
                tally.leaves = job.leaves + <int64_t>tally.first_row * job.n_trees + t
            if n == 1 and source.features_of(undecided[0]) != NULL:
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
