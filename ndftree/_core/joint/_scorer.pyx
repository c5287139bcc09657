"""One bag of a soft forest whose leaves hold scores: embeddings, SiLU layers, and soft trees.

All weights lie in one vector: the waves, the tables of categories, a gain for each embedded input,
and a matrix for each stage. Blocks are as in `_dense`. `backward` needs BLAS held to one thread.
"""

from libc.string cimport memcpy, memset

from .._kernels cimport MAX_LANES, N_MIXES, N_WAVES, Waves, kernels
from ._dense cimport Matrix, product

import numpy as np

from .._kernels import aligned_floats

cpdef enum:
    EMBEDDING_WIDTH = 8

# The waves of one number are a matrix: its frequencies, its phases, and a row for each mix.
WAVES_SHAPE = 2 + N_MIXES, N_WAVES


cdef class Scorer:
    """Runs blocks of up to `batch_size` samples through any weights of one `bag`'s shape."""

    def __init__(self, bag, FeatureSource source not None, int64_t batch_size):
        self.source, self.width = source, (batch_size + MAX_LANES - 1) // MAX_LANES * MAX_LANES
        if not all(0 <= j < source.n_features for j in [*bag.numbers, *bag.codes]):
            raise ValueError("The bag does not match its inputs.")
        self.numbers, self.centres, self.factors = bag.numbers, bag.centres, bag.factors
        self.codes, self.n_waved = bag.codes, len(bag.waves)
        self.table_starts = np.cumsum([0, *bag.n_levels], dtype=np.int32)
        self.n_trees, self.n_splits = bag.splits.shape[:2]
        self.n_scores, self.n_inputs = len(bag.leaves), len(bag.gains)
        self.children = np.arange(1, 2 * self.n_splits + 1, dtype=np.int32)
        self.branches = Branches(self.n_splits, &self.children[0])
        self.tables_start = bag.waves.size
        self.gains_start = self.tables_start + bag.tables.size

        self.blocks = []
        self.embedded, self.levels = self._allocate(self.n_inputs), self._allocate(len(bag.codes))
        self.input_slopes, self.ones = self._allocate(self.n_inputs), self._allocate(0)
        self.reach = self._allocate(self.n_trees * (2 * self.n_splits + 1))
        self.values = self._allocate(2 * self.n_splits + 1)
        sizes = [*map(len, bag.layers), self.n_trees * self.n_splits, self.n_scores]
        cdef unsigned char[::1] memory = np.empty(len(sizes) * sizeof(Stage), np.uint8)
        self.blocks.append(memory)
        self.stages, self.n_stages = <Stage*>&memory[0], len(sizes)
        cdef int64_t n_inputs = self.n_inputs, start = self.gains_start + self.n_inputs
        cdef float* inputs = self._allocate(n_inputs)
        for number, n_units in enumerate(sizes):
            if number == len(sizes) - 1:
                n_inputs = self.n_trees * (self.n_splits + 1)
                inputs = self._allocate(n_inputs)
            self.stages[number] = Stage(n_units, n_inputs + 1, start, inputs,
                                        self._allocate(n_units), self._allocate(n_units),
                                        self._allocate(max(n_units, n_inputs)))
            start += n_units * (n_inputs + 1)
            n_inputs, inputs = n_units, self.stages[number].outputs
        self.n_weights = start

    cdef float* _allocate(self, int64_t n_rows) except NULL:
        """Return a block of ones, with one more row."""
        cdef float[::1] block = aligned_floats((n_rows + 1) * self.width)
        block[:] = 1
        self.blocks.append(block)
        return &block[0]

    cdef int64_t n_random(self) noexcept nogil:
        cdef int64_t total = self.numbers.shape[0], at
        for at in range(self.n_stages - 2):
            total += self.stages[at].n_units
        return total * self.width

    cdef const float* forward(self, const float* weights, const int32_t* rows, const float* noise,
                              const float* masks) noexcept nogil:
        cdef int64_t n = self.width, n_hidden = self.n_stages - 2, at
        cdef Stage stage
        self._embed(weights, rows, noise)
        for at in range(n_hidden + 2):
            stage = self.stages[at]
            kernels().soft.multiply(weights + stage.start, stage.n_inputs, 1, stage.n_units,
                                    stage.n_inputs, stage.inputs, n, stage.outputs)
            if at < n_hidden:
                kernels().soft.silu(stage.outputs, masks, stage.n_units * n, stage.bends)
                masks = masks + stage.n_units * n if masks != NULL else NULL
            elif at == n_hidden:
                self._route(stage.outputs, self.stages[at + 1].inputs)
        return stage.outputs

    cdef void _embed(self, const float* weights, const int32_t* rows,
                     const float* noise) noexcept nogil:
        cdef int64_t n = self.width, n_numbers = self.numbers.shape[0], j, i, k, last
        cdef float* line = self.embedded
        cdef float* levels
        cdef const float* table
        cdef float gain
        if n_numbers:
            self.source.fill(&self.numbers[0], n_numbers, rows, n, line, n)
        for j in range(n_numbers):
            kernels().soft.clip_softly(line, self.centres[j], self.factors[j], n)
            if noise != NULL:
                for i in range(n):
                    line[i] += noise[j * n + i] * self.factors[j]
            line += n
        for j in range(self.n_waved):
            kernels().soft.embed(<const Waves*>weights + j, self.embedded + j * n, n, line)
            line += N_MIXES * n
        if self.codes.shape[0]:
            self.source.fill(&self.codes[0], self.codes.shape[0], rows, n, self.levels, n)
        for j in range(self.codes.shape[0]):
            levels, last = self.levels + j * n, self.table_starts[j + 1] - self.table_starts[j] - 1
            for i in range(n):
                # From here on it is the row among all the tables.
                levels[i] = self.table_starts[j] + (levels[i] if 0 <= levels[i] < last else last)
                table = weights + self.tables_start + EMBEDDING_WIDTH * <int64_t>levels[i]
                for k in range(EMBEDDING_WIDTH):
                    line[k * n + i] = table[k]
            line += EMBEDDING_WIDTH * n
        for j in range(self.n_inputs):
            line, gain = self.stages[0].inputs + j * n, weights[self.gains_start + j]
            for i in range(n):
                line[i] = gain * self.embedded[j * n + i]

    cdef void _route(self, float* shares, float* leaves) noexcept nogil:
        """Turn the splits' logits into shares, and write each leaf's chance of being reached."""
        cdef int64_t n = self.width, size = self.n_splits * n, t
        cdef float* reach = self.reach
        kernels().soft.sigmoids(shares, self.n_trees * size)
        for t in range(self.n_trees):
            kernels().soft.spread(&self.branches, shares + t * size, n, reach)
            memcpy(leaves + t * (size + n), reach + size, (size + n) * sizeof(float))
            reach += 2 * size + n

    cdef float* score_slopes(self) noexcept nogil:
        return self.stages[self.n_stages - 1].slopes

    cdef void backward(self, const float* weights, float* gradient) noexcept nogil:
        cdef int64_t n = self.width, n_hidden = self.n_stages - 2, at, i
        cdef Stage stage
        cdef float* earlier
        for at in range(n_hidden + 1, -1, -1):
            stage = self.stages[at]
            if at < n_hidden:
                for i in range(stage.n_units * n):
                    stage.slopes[i] *= stage.bends[i]
            product(Matrix(stage.slopes, n, False), Matrix(stage.inputs, n, True), stage.n_units, n,
                    stage.n_inputs, gradient + stage.start)
            earlier = self.stages[at - 1].slopes if at else self.input_slopes
            kernels().soft.multiply(weights + stage.start, 1, stage.n_inputs, stage.n_inputs - 1,
                                    stage.n_units, stage.slopes, n,
                                    stage.bends if at > n_hidden else earlier)
            if at > n_hidden:
                self._route_back(self.stages[n_hidden].outputs, stage.bends, earlier)
        self._embed_back(weights, gradient)

    cdef void _route_back(self, float* shares, const float* leaves, float* out) noexcept nogil:
        """Given the slopes at the leaves' chances, write those at the splits' logits."""
        cdef int64_t n = self.width, size = self.n_splits * n, t
        memcpy(out, shares, self.n_trees * size * sizeof(float))
        for t in range(self.n_trees):
            memcpy(self.values + size, leaves + t * (size + n), (size + n) * sizeof(float))
            kernels().soft.expect(&self.branches, out + t * size, n, self.values)
            kernels().soft.differentiate(&self.branches, self.reach + t * (2 * size + n),
                                         self.values, self.ones, n, out + t * size)

    cdef void _embed_back(self, const float* weights, float* gradient) noexcept nogil:
        cdef int64_t n = self.width, j, i, k
        cdef float* line
        cdef float* table
        cdef float gain
        cdef const float* inputs
        cdef float sums[MAX_LANES]
        for j in range(self.n_inputs):
            line, gain = self.input_slopes + j * n, weights[self.gains_start + j]
            memset(sums, 0, sizeof(sums))
            inputs = self.embedded + j * n
            for i in range(n // MAX_LANES):  # in lanes, which a compiler can make vectors of
                for k in range(MAX_LANES):
                    sums[k] += line[i * MAX_LANES + k] * inputs[i * MAX_LANES + k]
            for k in range(1, MAX_LANES):
                sums[0] += sums[k]
            gradient[self.gains_start + j] = sums[0]
            for i in range(n):
                line[i] *= gain
        line = self.input_slopes + self.numbers.shape[0] * n
        for j in range(self.n_waved):
            kernels().soft.differentiate_waves(<const Waves*>weights + j, self.embedded + j * n,
                                               line, n, <Waves*>gradient + j)
            line += N_MIXES * n
        memset(gradient + self.tables_start, 0,
               (self.gains_start - self.tables_start) * sizeof(float))
        for j in range(self.codes.shape[0]):
            for i in range(n):
                table = (gradient + self.tables_start
                         + EMBEDDING_WIDTH * <int64_t>self.levels[j * n + i])
                for k in range(EMBEDDING_WIDTH):
                    table[k] += line[k * n + i]
            line += EMBEDDING_WIDTH * n

    def add_scores(self, const float[::1] weights, const int32_t[::1] rows, double[:, :] out):
        """Add the scores of some of the source's samples to the rows of `out`."""
        cdef int32_t[::1] padded = np.zeros(self.width, np.int32)
        cdef int64_t start = 0, count, i, k
        cdef const float* scores
        if (weights.shape[0] != self.n_weights or out.shape[0] != rows.shape[0]
                or out.shape[1] != self.n_scores
                or np.max(np.asarray(rows).view(np.uint32), initial=0) >= self.source.n_samples):
            raise ValueError("The arrays do not match.")
        with nogil:
            while start < rows.shape[0]:
                count = min(self.width, rows.shape[0] - start)
                memcpy(&padded[0], &rows[start], count * sizeof(int32_t))
                scores = self.forward(&weights[0], &padded[0], NULL, NULL)
                for i in range(count):
                    for k in range(self.n_scores):
                        out[start + i, k] += scores[k * self.width + i]
                start += count
