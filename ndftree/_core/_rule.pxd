# The test at an inner node. Growing and predicting compute it with the same kernels, so a
# training sample always reaches the leaf that counted it.

from libc.stdint cimport int32_t, int64_t, uint8_t

from ._kernels cimport (
    MAX_LANES, TILE, TILE_STRIDE, FlatTree, Rule, Shape, Sides, TreeNode, count_units, kernels,
)
from ._source cimport FeatureSource


cdef enum Kind:
    LEAF = 0
    THRESHOLD = 1  # x <= threshold goes left, NaN goes right
    THRESHOLD_MISSING_LEFT = 2
    NETWORK = 3  # an output of at least 0.5 goes left; NaN is read as 0


cdef inline int64_t routing_scratch_size(const Shape* shape) noexcept nogil:
    return (shape.widths[0] + count_units(shape)) * TILE_STRIDE


cdef inline const Rule* rule_at(const FlatTree* tree, const TreeNode* node,
                                Rule* spare) noexcept nogil:
    """Return a split's rule. Thresholds are stored without one, so theirs is written to `spare`."""
    if node.kind == NETWORK:
        return &tree.networks[node.index]
    spare.kind = node.kind
    spare.shape.n_layers, spare.shape.widths[0] = 0, 1
    spare.inputs, spare.weights = &tree.threshold_inputs[node.index], &tree.thresholds[node.index]
    return spare


cdef inline bint threshold_goes_right(int32_t kind, float x, float threshold) noexcept nogil:
    return (x > threshold) | ((x != x) & (kind != THRESHOLD_MISSING_LEFT))


cdef inline bint network_goes_left(const Rule* network, const float* features,
                                   float* scratch) noexcept nogil:
    """Apply a network to one row. A perceptron's sum has the kernels' order, and so their bits."""
    cdef int64_t n_inputs = network.shape.widths[0], j, lane
    cdef float total = network.weights[n_inputs], x
    if network.shape.n_layers == 1:
        for j in range(n_inputs):
            x = features[network.inputs[j]]
            total += network.weights[j] * (x if x == x else <float>0)
        return total >= 0
    for j in range(n_inputs):
        x = features[network.inputs[j]]
        for lane in range(MAX_LANES):
            scratch[j * MAX_LANES + lane] = x if x == x else <float>0
    cdef float* logits = scratch + n_inputs * TILE_STRIDE
    kernels().routing.logits(&network.shape, network.weights, scratch, MAX_LANES, 1,
                             logits + <int64_t>TILE_STRIDE, logits)
    return logits[0] >= 0


cdef inline void decide(const Rule* rule, const float* block, int64_t stride, int32_t n,
                        float* scratch, uint8_t* goes_left) noexcept nogil:
    """Apply a rule to a block of its inputs. For a network, NaN must have been zeroed."""
    cdef int32_t i, start = 0, count
    cdef float threshold = rule.weights[0]
    if rule.kind == THRESHOLD:
        for i in range(n):
            goes_left[i] = block[i] <= threshold
    elif rule.kind == THRESHOLD_MISSING_LEFT:
        for i in range(n):
            goes_left[i] = not block[i] > threshold
    else:
        while start < n:
            count = min(<int32_t>TILE, n - start)
            kernels().routing.logits(&rule.shape, rule.weights, block + start, stride, count,
                                     scratch + <int64_t>TILE_STRIDE, scratch)
            for i in range(count):
                goes_left[start + i] = scratch[i] >= 0
            start += count


cdef inline void route(const Rule* rule, FeatureSource source, const int32_t* rows, int32_t n,
                       float* scratch, uint8_t* goes_left) noexcept nogil:
    """Read a rule's inputs for some rows, a tile at a time, and apply it."""
    cdef int32_t n_inputs = rule.shape.widths[0], start = 0, count
    while start < n:
        count = min(<int32_t>TILE, n - start)
        source.fill(rule.inputs, n_inputs, rows + start, count, scratch, TILE_STRIDE)
        if rule.kind == NETWORK and source.has_missing:
            kernels().routing.zero_missing(scratch, TILE_STRIDE, n_inputs, count)
        decide(rule, scratch, TILE_STRIDE, count, scratch + <int64_t>n_inputs * TILE_STRIDE,
               goes_left + start)
        start += count


cdef inline void partition_rows(const Rule* rule, FeatureSource source, const int32_t* rows,
                                int32_t n, float* scratch, Sides* sides) noexcept nogil:
    """Like `route`, but add each row to one of two sides."""
    cdef int32_t n_inputs = rule.shape.widths[0], start = 0, count
    cdef float* logits = scratch + <int64_t>n_inputs * TILE_STRIDE
    while start < n:
        count = min(<int32_t>TILE, n - start)
        source.fill(rule.inputs, n_inputs, rows + start, count, scratch, TILE_STRIDE)
        if rule.kind == NETWORK:
            if source.has_missing:
                kernels().routing.zero_missing(scratch, TILE_STRIDE, n_inputs, count)
            kernels().routing.logits(&rule.shape, rule.weights, scratch, TILE_STRIDE, count,
                                     logits + <int64_t>TILE_STRIDE, logits)
            kernels().routing.partition(NETWORK, logits, 0, rows + start, count, sides)
        else:
            kernels().routing.partition(rule.kind, scratch, rule.weights[0], rows + start, count,
                                        sides)
        start += count
