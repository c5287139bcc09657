# The vector kernels, as Cython sees them. kernels/kernels.h documents each one.

from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t


cdef extern from "kernels.h" nogil:
    enum:
        MAX_LANES "NDF_MAX_LANES"
        MAX_LAYERS "NDF_MAX_LAYERS"
        TILE "NDF_TILE"
        TILE_STRIDE "NDF_TILE_STRIDE"
        GROUP "NDF_GROUP"
        CODES "NDF_CODES"
        MOST_SPARSE_BINS "NDF_MOST_SPARSE_BINS"
        STRIP "NDF_STRIP"
        STRIPS "NDF_STRIPS"
        SWEPT_ROWS "NDF_SWEPT_ROWS"
        SWEPT_STRIDE "NDF_SWEPT_STRIDE"
        SPLITS_AHEAD "NDF_SPLITS_AHEAD"
        TREES_AT_ONCE "NDF_TREES_AT_ONCE"
        PIXEL_BATCH "NDF_PIXEL_BATCH"
        PACKED_UNITS "NDF_PACKED_UNITS"
        PACKED_PROBES "NDF_PACKED_PROBES"
        COALITIONS "NDF_COALITIONS"
        TO_THRESHOLD "NDF_TO_THRESHOLD"
        TO_PERCEPTRON "NDF_TO_PERCEPTRON"
        TO_HIDDEN "NDF_TO_HIDDEN"
        GRADIENT "NDF_GRADIENT"
        LIKELIHOOD "NDF_LIKELIHOOD"
        SAW_NAN "NDF_SAW_NAN"
        SAW_INFINITY "NDF_SAW_INFINITY"

    const float LEVEL "NDF_LEVEL"

    ctypedef struct Shape "ndf_shape":
        int32_t n_layers
        int32_t widths[5]

    ctypedef struct BatchView "ndf_batch":
        int32_t n_samples
        int32_t n_strata
        const int32_t* stratum_ends
        const float* weights

    ctypedef struct TargetBlock "ndf_targets":
        const float* values
        int64_t stride
        int32_t n_outputs
        int32_t are_counts

    ctypedef struct Range "ndf_range":
        float low
        float high
        int32_t has_missing
        int32_t direction

    ctypedef struct Limits "ndf_limits":
        float n_samples
        float weight

    ctypedef struct Cut "ndf_cut":
        float cost
        int32_t bin
        int32_t missing_left

    ctypedef struct Sides "ndf_sides":
        int32_t* left
        int32_t* right

    ctypedef struct Rule "ndf_rule":
        int32_t kind
        Shape shape
        const int32_t* inputs
        const float* weights

    ctypedef struct TreeNode "ndf_node":
        int32_t right
        int32_t index
        uint8_t kind

    ctypedef struct FlatTree "ndf_tree":
        const TreeNode* nodes
        const int32_t* threshold_inputs
        const float* thresholds
        const Rule* networks
        const int64_t* vote_starts
        const int32_t* vote_columns
        const double* votes
        int64_t scratch_size
        int32_t n_nodes
        int32_t n_networks
        int32_t has_full_votes

    ctypedef struct Scaling "ndf_scaling":
        const double* centres
        const double* factors
        const float* offsets

    ctypedef struct RoutingKernels "ndf_routing":
        void (*gather)(
            const float* table, int64_t row_stride, int64_t column_stride, const int32_t* rows,
            int32_t n, const int32_t* columns, int32_t n_columns, float* block, int64_t stride,
        ) noexcept nogil
        void (*zero_missing)(
            float* block, int64_t stride, int32_t n_inputs, int32_t n,
        ) noexcept nogil
        void (*logits)(
            const Shape* shape, const float* weights, const float* block, int64_t stride, int32_t n,
            float* scratch, float* logits,
        ) noexcept nogil
        void (*partition)(
            int test, const float* values, float threshold, const int32_t* rows, int32_t n,
            Sides* sides,
        ) noexcept nogil
        int (*squash32)(
            const float* values, const Scaling* scaling, int64_t n, float* out,
        ) noexcept nogil
        int (*squash64)(
            const double* values, const Scaling* scaling, int64_t n, float* out,
        ) noexcept nogil

    ctypedef struct TrainingKernels "ndf_training":
        void (*moments)(
            const BatchView* batch, const float* block, int64_t stride, int32_t n_inputs,
            float* means, float* variances,
        ) noexcept nogil
        void (*standardize)(
            const float* block, int64_t stride, int32_t n_inputs, int32_t n, const float* means,
            const float* factors, float* out,
        ) noexcept nogil
        void (*scatter)(
            const BatchView* batch, const float* block, int64_t stride, int32_t n_inputs,
            float* scratch, float* out,
        ) noexcept nogil
        void (*multiply)(
            const float* matrix, int64_t matrix_stride, int32_t size, const float* block,
            int64_t stride, int32_t n, float* out,
        ) noexcept nogil
        void (*class_sums)(
            const BatchView* batch, const float* block, int64_t stride, int32_t n_inputs,
            float* sums,
        ) noexcept nogil
        double (*class_gradient)(
            const Shape* shape, const float* weights, const BatchView* batch, const float* block,
            int64_t stride, int32_t start, int32_t end, const double* left_posterior,
            const double* right_posterior, int wanted, float* scratch, float* gradient,
            float* left_mass,
        ) noexcept nogil
        void (*value_products)(
            const BatchView* batch, const TargetBlock* targets, const float* block, int64_t stride,
            int32_t n_inputs, float* products,
        ) noexcept nogil
        double (*value_gradient)(
            const Shape* shape, const float* weights, const BatchView* batch,
            const TargetBlock* targets, const float* block, int64_t stride, int32_t start,
            int32_t end, const float* slopes, int wanted, float* scratch, float* gradient,
            float* left_sums,
        ) noexcept nogil
        void (*backpropagate)(
            const Shape* shape, const float* weights, const float* block, int64_t stride, int32_t n,
            const float* slopes, float* scratch, float* gradient,
        ) noexcept nogil
        void (*rprop)(
            int32_t n, const float* gradient, const float* penalized, float l1, float* weights,
            float* steps, float* last_signs,
        ) noexcept nogil

    ctypedef struct CuttingKernels "ndf_cutting":
        void (*ranges)(
            const float* block, int64_t stride, int32_t n_inputs, int32_t n, Range* ranges,
        ) noexcept nogil
        void (*class_cuts)(
            const BatchView* batch, const float* block, int64_t stride, int32_t n_inputs,
            const Range* ranges, int32_t n_bins, Limits limits, Cut* cuts,
        ) noexcept nogil
        void (*value_cuts)(
            const BatchView* batch, const TargetBlock* targets, const float* block, int64_t stride,
            int32_t n_inputs, const Range* ranges, int32_t n_bins, Limits limits, Cut* cuts,
        ) noexcept nogil
        float (*threshold)(
            const float* values, int32_t n, Range range, int32_t n_bins, int32_t bin,
        ) noexcept nogil

    ctypedef struct BinnedFeature "ndf_binned":
        const uint8_t* codes
        const float* edges
        int64_t first_cell
        int32_t feature
        int32_t n_bins
        int32_t has_missing
        int32_t direction
        int32_t common_bin

    ctypedef struct Terms "ndf_terms":
        const float* values
        const int32_t* rows
        int64_t stride

    ctypedef struct HistogramKernels "ndf_histograms":
        void (*build)(
            const BinnedFeature* features, int32_t n_features, const uint8_t* codes,
            const Terms* terms, int32_t n, float* cells,
        ) noexcept nogil
        void (*add_sparse)(
            const int64_t* extents, const int32_t* entries, const Terms* terms, int32_t n,
            float* cells,
        ) noexcept nogil
        void (*cuts)(
            const BinnedFeature* features, int32_t n_features, const float* cells,
            const float* more_cells, float l2, float least_samples, Cut* out,
        ) noexcept nogil
        int32_t (*best_sparse_cut)(
            const BinnedFeature* features, int32_t n_features, const float* cells,
            const float* more_cells, const double* totals, float l2, float least_samples, Cut* best,
            int32_t* has_missing,
        ) noexcept nogil
        void (*add_multiple)(
            const float* part, float factor, int64_t n_cells, float* whole,
        ) noexcept nogil
        void (*totals)(const Terms* terms, int32_t n, double* sums, double* squares) noexcept nogil
        void (*marked_totals)(
            const Terms* terms, int32_t n, const uint8_t* marks, double* sums,
        ) noexcept nogil
        void (*differentiate_softmax)(
            const double* y, const float* weights, const double* scores, int32_t n, int32_t width,
            float* gradients, float* hessians,
        ) noexcept nogil
        void (*sketch)(
            const float* gradients, const float* hessians, const float* factors, int32_t width,
            float* terms,
        ) noexcept nogil

    ctypedef struct Probe "ndf_probe":
        int64_t corner
        int64_t deep
        int64_t down
        int64_t across
        float per_pixel

    ctypedef struct BoxKernels "ndf_boxes":
        void (*pool)(
            const uint32_t* integral, const int64_t* origins, int32_t n, Probe probe, int16_t* out,
            int64_t stride,
        ) noexcept nogil
        void (*read_probe)(
            const uint32_t* integral, const int64_t* origins, int32_t n, Probe probe, float* out,
        ) noexcept nogil
        void (*unpack)(
            const int16_t* table, const int32_t* rows, int32_t n, float** channels,
        ) noexcept nogil

    ctypedef struct PackedThreshold "ndf_packed_threshold":
        int32_t links[2]
        int32_t input, level

    ctypedef struct PackedSplit "ndf_packed_split":
        int32_t links[2]
        int32_t rule, n_probes
        float scale, bias, error_per_level, error
        uint8_t probes[32]

    ctypedef struct PackedLayer "ndf_packed_layer":
        float scales[8]
        float biases[8]
        float outgoing[8]

    ctypedef struct PackedTree "ndf_packed_tree":
        const PackedThreshold* thresholds
        const int16_t* networks
        const Rule* rules
        int32_t root

    ctypedef struct DescentKernels "ndf_descent":
        void (*descend_levels)(
            const PackedTree* tree, const int16_t* levels, int64_t stride, const float* sizes,
            const int32_t* pixels, int32_t n, float* scratch, int32_t* leaves,
        ) noexcept nogil
        float (*greatest_level)(const int16_t* levels, int64_t n) noexcept nogil

    ctypedef struct SweptThreshold "ndf_threshold":
        int32_t input
        float value
        int32_t kind

    ctypedef struct SweptSplit "ndf_swept_split":
        int32_t test
        uint16_t first_leaves[2]
        uint16_t children[2]

    ctypedef struct Strips "ndf_strips":
        float* values
        int32_t n_strips
        uint64_t* tests
        const Rule* networks
        float* scratch

    ctypedef struct SweepKernels "ndf_sweep":
        void (*test_thresholds)(
            const SweptThreshold* thresholds, int32_t n, const Strips* strips,
        ) noexcept nogil
        void (*find_leaves)(
            const SweptSplit* splits, int32_t n_splits, const Strips* strips, uint64_t* memory,
            uint16_t* leaves,
        ) noexcept nogil
        void (*add_values)(
            const double** values, int32_t n_trees, const uint16_t* leaves, int32_t n,
            int32_t width, double* sums,
        ) noexcept nogil

    uint32_t place_of_leaf "ndf_place_of_leaf"(uint32_t sample)

    ctypedef struct Game "ndf_game":
        const float* row
        const float* reference
        const float* crossed
        const int32_t* first_players
        const int32_t* second_players
        int32_t first_paired
        int32_t n_players

    ctypedef struct Coalitions "ndf_coalitions":
        Game game
        const uint64_t* members
        const uint64_t* everyone
        double* worths
        int64_t stride

    enum:
        PLAIN_THRESHOLDS "NDF_PLAIN_THRESHOLDS"
        OTHER_SPLITS "NDF_OTHER_SPLITS"
        LEAVES "NDF_LEAVES"

    ctypedef struct GameNode "ndf_game_node":
        int32_t right
        int32_t index
        float threshold
        int8_t missing_left
        uint8_t is_network
        uint8_t lists[2]

    ctypedef struct GameTree "ndf_game_tree":
        FlatTree view
        const GameNode* nodes
        int32_t root_list

    ctypedef struct GameKernels "ndf_games":
        void (*add_tree)(
            const GameTree* tree, const Coalitions* parts, int32_t n_parts, uint64_t* memory,
            float* scratch,
        ) noexcept nogil

    ctypedef struct Branches "ndf_branches":
        int32_t n_splits
        const int32_t* children

    ctypedef struct AdamStep "ndf_adam":
        float rate
        float kept
        float epsilon
        float mean_pace
        float square_pace

    enum:
        N_WAVES "NDF_N_WAVES"
        N_MIXES "NDF_N_MIXES"

    ctypedef struct Waves "ndf_waves":
        pass

    ctypedef struct SoftKernels "ndf_soft":
        void (*sigmoids)(float* logits, int64_t n) noexcept nogil
        void (*spread)(
            const Branches* tree, const float* shares, int64_t n, float* reach,
        ) noexcept nogil
        void (*expect)(
            const Branches* tree, const float* shares, int64_t n, float* values,
        ) noexcept nogil
        void (*differentiate)(
            const Branches* tree, const float* reach, const float* values, const float* factors,
            int64_t n, float* shares,
        ) noexcept nogil
        void (*descend)(
            const Branches* tree, const float* weights, int32_t n_inputs, const float* samples,
            int64_t stride, int32_t n, int32_t* nodes,
        ) noexcept nogil
        void (*adam)(
            const AdamStep* step, int64_t n, const float* gradient, float* means, float* squares,
            float* weights,
        ) noexcept nogil
        void (*multiply)(
            const float* a, int64_t row_step, int64_t step, int64_t n_rows, int64_t n_inner,
            const float* block, int64_t n, float* out,
        ) noexcept nogil
        void (*silu)(float* values, const float* masks, int64_t n, float* slopes) noexcept nogil
        void (*clip_softly)(float* values, float centre, float factor, int64_t n) noexcept nogil
        void (*embed)(const Waves* waves, const float* values, int64_t n, float* out) noexcept nogil
        void (*differentiate_waves)(
            const Waves* waves, const float* values, const float* slopes, int64_t n,
            Waves* gradient,
        ) noexcept nogil

    ctypedef struct Kernels "ndf_kernels":
        const char* name
        const RoutingKernels* routing
        const TrainingKernels* training
        const CuttingKernels* cutting
        const HistogramKernels* histograms
        const BoxKernels* boxes
        const DescentKernels* descent
        const SweepKernels* sweep
        const SoftKernels* soft
        const GameKernels* games


# A row for each input and a column for each sample.
cdef struct InputBlock:
    const float* values
    int64_t stride  # floats from one row to the next
    int32_t n_inputs


cdef const Kernels* kernels() noexcept nogil

# Return zeros that start on a cache line, and live as long as the list.
cdef void* allocate(list owner, int64_t n_bytes) except NULL


cdef inline int64_t stride_for(int64_t n_samples) noexcept nogil:
    """Return a padded row's length: an odd number of cache lines, so rows share no cache set."""
    return ((n_samples + 2 * MAX_LANES - 1) // MAX_LANES | 1) * MAX_LANES


cdef inline int64_t count_weights(const Shape* shape) noexcept nogil:
    """Count the weights and the biases."""
    cdef int64_t total = 0
    cdef int depth
    for depth in range(shape.n_layers):
        total += <int64_t>shape.widths[depth + 1] * (<int64_t>shape.widths[depth] + 1)
    return total


cdef inline int64_t count_units(const Shape* shape) noexcept nogil:
    """Count the hidden units and the output."""
    cdef int64_t total = 0
    cdef int depth
    for depth in range(shape.n_layers):
        total += shape.widths[depth + 1]
    return total
