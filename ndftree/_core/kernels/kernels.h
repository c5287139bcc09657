/* The contract between the Cython core and the vector kernels.
 *
 * A block holds one row per input and one column per sample, with `stride` floats from row to
 * row, so samples lie across the lanes. Kernels work in whole vectors: each row must have room
 * for NDF_MAX_LANES columns past the last sample, and a block's last vector is completed with
 * copies of its last sample, whose weight is zero.
 */
#ifndef NDF_KERNELS_H
#define NDF_KERNELS_H

#include <stdint.h>

enum {
    NDF_MAX_LANES = 16,
    NDF_MAX_LAYERS = 4,
    NDF_MAX_BINS = 64,
    NDF_TILE = 256, /* samples that pass through a network together */
    NDF_TILE_STRIDE = NDF_TILE + NDF_MAX_LANES,
    NDF_GROUP = 16, /* channels that one box reads together */
    NDF_STRIP = 64, /* samples whose bits make one word */
    NDF_STRIPS = 8,
    NDF_SWEPT_ROWS = NDF_STRIP * NDF_STRIPS,
    NDF_SWEPT_STRIDE = NDF_SWEPT_ROWS + NDF_MAX_LANES,
    NDF_SPLITS_AHEAD = 12,
    NDF_TREES_AT_ONCE = 8, /* whose leaves are added to a sum while it is in a register */
    NDF_PIXEL_BATCH = 64, /* pixels that descend a packed tree together */
    NDF_PACKED_UNITS = 8,
    NDF_PACKED_PROBES = 32,
    NDF_COALITIONS = 256, /* that make one set of bits */
    NDF_CODES = 8, /* bins of one row that lie side by side */
    NDF_MOST_SPARSE_BINS = 18,
};

/* The feature value of one of an image channel's 16-bit levels. */
#define NDF_LEVEL 0x1p-11f

/* widths[0] inputs feed n_layers sigmoid layers, the last of one unit. Each layer's weights are
 * stored as a matrix with a row per unit, followed by its biases. */
typedef struct {
    int32_t n_layers;
    int32_t widths[NDF_MAX_LAYERS + 1];
} ndf_shape;

/* The samples that train a node. Each stratum is one run, which is a class if they have any. */
typedef struct {
    int32_t n_samples;
    int32_t n_strata;
    const int32_t *stratum_ends; /* among the samples */
    const float *weights; /* of each sample */
} ndf_batch;

/* A batch's numeric targets, as a block with a row for each output. Their padding is finite. */
typedef struct {
    const float *values;
    int64_t stride;
    int32_t n_outputs;
    int32_t are_counts; /* for the Poisson deviance, and otherwise for squared error */
} ndf_targets;

typedef struct {
    float low, high; /* of the values that are not NaN; low > high if there are none */
    int32_t has_missing;
    int32_t direction; /* 1 if the target must rise across a cut, -1 if it must fall, or 0 */
} ndf_range;

/* The least that each side of a cut must hold. */
typedef struct {
    float n_samples, weight;
} ndf_limits;

/* Equal bins 0..bin of an input's range go left. */
typedef struct {
    float cost; /* infinite if no cut fits */
    int32_t bin;
    int32_t missing_left; /* whether NaN goes left too */
} ndf_cut;

/* A range of rows being filled from both ends: up from `left`, and down from `right`. */
typedef struct {
    int32_t *left, *right;
} ndf_sides;

/* What sends a value left. The numbers are those of the node kinds that use each test. */
enum { NDF_LEAF = 0, NDF_AT_MOST = 1, NDF_NOT_ABOVE = 2, NDF_AT_LEAST = 3 };

/* The test at a split. A threshold has one input, no layers, and its value as its weight. */
typedef struct {
    int32_t kind;
    ndf_shape shape;
    const int32_t *inputs; /* the features that it reads */
    const float *weights;
} ndf_rule;

typedef struct {
    int32_t right; /* the left child is the next node */
    int32_t index; /* among the leaves, thresholds or networks, according to `kind` */
    uint8_t kind;
} ndf_node;

/* All that prediction reads, as pointers into the arrays of a Tree. The votes are a CSR matrix. */
typedef struct {
    const ndf_node *nodes;
    const int32_t *threshold_inputs; /* the feature of each threshold */
    const float *thresholds;
    const ndf_rule *networks;
    const int64_t *vote_starts;
    const int32_t *vote_columns;
    const double *votes;
    int64_t scratch_size; /* the floats that routing a tile may need */
    int32_t n_nodes, n_networks;
    int32_t has_full_votes; /* whether each leaf has a vote in every column */
} ndf_tree;

/* x becomes compress_tails((x - centre) * factor) - offset. */
typedef struct {
    const double *centres, *factors;
    const float *offsets;
} ndf_scaling;

/* These give the same bits on every instruction set, and so are part of the model format. */
typedef struct {
    /* block[j][i] = table[rows[i] * row_stride + columns[j] * column_stride] */
    void (*gather)(const float *table, int64_t row_stride, int64_t column_stride,
                   const int32_t *rows, int32_t n, const int32_t *columns, int32_t n_columns,
                   float *block, int64_t stride);
    void (*zero_missing)(float *block, int64_t stride, int32_t n_inputs, int32_t n);
    /* The output unit's value before its sigmoid. `scratch` holds a tile per hidden unit. */
    void (*logits)(const ndf_shape *shape, const float *weights, const float *block,
                   int64_t stride, int32_t n, float *scratch, float *logits);
    /* Add each row to one of the sides, by its value. Their order is not defined. */
    void (*partition)(int test, const float *values, float threshold, const int32_t *rows,
                      int32_t n, ndf_sides *sides);
    /* Scale n values, each in its own way. Returns NDF_SAW_* flags. */
    int (*squash32)(const float *values, const ndf_scaling *scaling, int64_t n, float *out);
    int (*squash64)(const double *values, const ndf_scaling *scaling, int64_t n, float *out);
} ndf_routing;

enum { NDF_SAW_NAN = 1, NDF_SAW_INFINITY = 2 };
enum { NDF_GRADIENT = 1, NDF_LIKELIHOOD = 2 };

typedef struct {
    /* Weighted mean and variance of each row. */
    void (*moments)(const ndf_batch *batch, const float *block, int64_t stride, int32_t n_inputs,
                    float *means, float *variances);
    /* out[j][i] = (block[j][i] - means[j]) * factors[j] */
    void (*standardize)(const float *block, int64_t stride, int32_t n_inputs, int32_t n,
                        const float *means, const float *factors, float *out);
    /* The lower triangle of the rows' weighted inner products. `scratch` holds a tile per row. */
    void (*scatter)(const ndf_batch *batch, const float *block, int64_t stride, int32_t n_inputs,
                    float *scratch, float *out);
    /* out = matrix @ block, for a square matrix with `matrix_stride` floats to a row. */
    void (*multiply)(const float *matrix, int64_t matrix_stride, int32_t size, const float *block,
                     int64_t stride, int32_t n, float *out);
    /* sums[c][j] = the weighted sum of row j over class c */
    void (*class_sums)(const ndf_batch *batch, const float *block, int64_t stride,
                       int32_t n_inputs, float *sums);
    /* Over samples start..end, add up each class's weight that the left child accounts for (the sum
     * in eq. 8, times pi), and if wanted the log-likelihood, which it returns, and its gradient.
     * `start` is a multiple of NDF_TILE, and `scratch` holds a tile per unit plus two. */
    double (*class_gradient)(const ndf_shape *shape, const float *weights, const ndf_batch *batch,
                             const float *block, int64_t stride, int32_t start, int32_t end,
                             const double *left_posterior, const double *right_posterior,
                             int wanted, float *scratch, float *gradient, float *left_mass);
    /* products[k][j] = the weighted inner product of output k and row j */
    void (*value_products)(const ndf_batch *batch, const ndf_targets *targets, const float *block,
                           int64_t stride, int32_t n_inputs, float *products);
    /* Like class_gradient, where the log of the left child's density over the right one's is
     * linear in the outputs: `slopes`, then an offset. `left_sums` has the same order, with the
     * weight last. The likelihood is relative to that under the right child alone. */
    double (*value_gradient)(const ndf_shape *shape, const float *weights, const ndf_batch *batch,
                             const ndf_targets *targets, const float *block, int64_t stride,
                             int32_t start, int32_t end, const float *slopes, int wanted,
                             float *scratch, float *gradient, float *left_sums);
    /* Add the gradient of the sum of slopes[i] * logit i over one tile of samples. `slopes` is zero
     * in the padding, and `scratch` holds a tile per unit. */
    void (*backpropagate)(const ndf_shape *shape, const float *weights, const float *block,
                          int64_t stride, int32_t n, const float *slopes, float *scratch,
                          float *gradient);
    /* One ascent step with penalty l1 * penalized[i] * |weights[i]|. */
    void (*rprop)(int32_t n, const float *gradient, const float *penalized, float l1,
                  float *weights, float *steps, float *last_signs);
} ndf_training;

typedef struct {
    void (*ranges)(const float *block, int64_t stride, int32_t n_inputs, int32_t n,
                   ndf_range *ranges);
    /* The cheapest cut of each input, in nats. Values outside its range count in the end bins. */
    void (*class_cuts)(const ndf_batch *batch, const float *block, int64_t stride, int32_t n_inputs,
                       const ndf_range *ranges, int32_t n_bins, ndf_limits limits, ndf_cut *cuts);
    /* The same for numbers. A cost is the children's deviance, less a constant. */
    void (*value_cuts)(const ndf_batch *batch, const ndf_targets *targets, const float *block,
                       int64_t stride, int32_t n_inputs, const ndf_range *ranges, int32_t n_bins,
                       ndf_limits limits, ndf_cut *cuts);
    /* A threshold halfway between the nearest values on the two sides of a cut. */
    float (*threshold)(const float *values, int32_t n, ndf_range range, int32_t n_bins,
                       int32_t bin);
} ndf_cutting;

/* A feature whose values are replaced by their bins. NaN has the bin n_bins. */
typedef struct {
    const uint8_t *codes; /* for each row, or NULL if it is sparse */
    const float *edges;   /* the greatest value of each bin */
    int64_t first_cell;   /* in a histogram */
    int32_t feature, n_bins, has_missing;
    int32_t direction;  /* as in a range */
    int32_t common_bin; /* which a sparse feature has in nearly all rows */
} ndf_binned;

/* Four numbers for each row of a table, and the rows of some samples, which lie `stride` apart. */
typedef struct {
    const float *values;
    const int32_t *rows;
    int64_t stride;
} ndf_terms;

/* A dense feature has n_bins + 1 cells, with the sums of the four terms over bins 0..b, or over NaN.
 * A sparse one has a cell for each uncommon bin alone, and for NaN if it has any. There must be room
 * for NDF_MAX_LANES cells past the last. */
typedef struct {
    /* For at most NDF_CODES dense features, whose bins lie side by side for each row. */
    void (*build)(const ndf_binned *features, int32_t n_features, const uint8_t *codes,
                  const ndf_terms *terms, int32_t n, float *cells);
    /* Add each row to its cells, which are the entries from extents[2 * row] to the next extent. */
    void (*add_sparse)(const int64_t *extents, const int32_t *entries, const ndf_terms *terms,
                       int32_t n, float *cells);
    /* The terms are a count, a hessian and two gradients. `more_cells` is NULL, or has four more
     * gradients. A cost is minus the two sides' squared gradients over their hessians plus l2. */
    void (*cuts)(const ndf_binned *features, int32_t n_features, const float *cells,
                 const float *more_cells, float l2, float least_samples, ndf_cut *out);
    /* Return the sparse feature with the cheapest cut, if that beats `best`, and otherwise -1.
     * `totals` has the sums of the eight terms. */
    int32_t (*best_sparse_cut)(const ndf_binned *features, int32_t n_features, const float *cells,
                               const float *more_cells, const double *totals, float l2,
                               float least_samples, ndf_cut *best, int32_t *has_missing);
    /* n_cells is a multiple of NDF_MAX_LANES. */
    void (*add_multiple)(const float *part, float factor, int64_t n_cells, float *whole);
    void (*totals)(const ndf_terms *terms, int32_t n, double *sums, double *squares);
    /* Over the samples whose mark is 1, where the others' is 0. */
    void (*marked_totals)(const ndf_terms *terms, int32_t n, const uint8_t *marks, double *sums);
    /* For n rows of `width` scores: minus the softmax's log loss's gradients, and its hessians. */
    void (*differentiate_softmax)(const double *y, const float *weights, const double *scores,
                                  int32_t n, int32_t width, float *gradients, float *hessians);
    /* Write a row's eight terms, as sums of its gradients and hessians times eight factors each. */
    void (*sketch)(const float *gradients, const float *hessians, const float *factors,
                   int32_t width, float *terms);
} ndf_histograms;

/* A box in an integral image: its first corner from the pixel, and the others from there.
 * `deep` is 0 for a rectangle. */
typedef struct {
    int64_t corner, deep, down, across;
    float per_pixel; /* one over the box's size */
} ndf_probe;

/* Like routing, these give the same bits everywhere. A mean is rounded to a whole level. */
typedef struct {
    /* out[i * stride + c] = the mean of channel c of a group, for the pixel at origins[i] */
    void (*pool)(const uint32_t *integral, const int64_t *origins, int32_t n, ndf_probe probe,
                 int16_t *out, int64_t stride);
    /* One channel's means over a rectangle, as a row of a block. */
    void (*read_probe)(const uint32_t *integral, const int64_t *origins, int32_t n, ndf_probe probe,
                       float *out);
    /* channels[c][i] = table[rows[i]][c] as a feature, for each channels[c] that is not NULL */
    void (*unpack)(const int16_t *table, const int32_t *rows, int32_t n, float *const *channels);
} ndf_boxes;

/* A link is eight times a leaf's number, or eight times a split's place plus one of these. */
enum { NDF_TO_THRESHOLD = 1, NDF_TO_PERCEPTRON = 2, NDF_TO_HIDDEN = 4 };

typedef struct {
    int32_t links[2], input, level; /* the greatest that goes left */
} ndf_packed_threshold;

/* The start of a network. Any hidden layer follows it, and then the first layer's 16-bit weights:
 * NDF_GROUP for each probe and unit. Its logit is off by at most error_per_level times the pixel's
 * greatest level, plus error. */
typedef struct {
    int32_t links[2], rule, n_probes;
    float scale, bias, error_per_level, error;
    uint8_t probes[NDF_PACKED_PROBES];
} ndf_packed_split;

typedef struct {
    float scales[NDF_PACKED_UNITS], biases[NDF_PACKED_UNITS], outgoing[NDF_PACKED_UNITS];
} ndf_packed_layer;

typedef struct {
    const ndf_packed_threshold *thresholds;
    const int16_t *networks; /* whose places count in steps of NDF_GROUP */
    const ndf_rule *rules; /* the stored networks, for a pixel that is in doubt */
    int32_t root; /* a link */
} ndf_packed_tree;

typedef struct {
    /* Write the number of each pixel's leaf among the leaves.
     * `levels` has a row for each of at most NDF_PIXEL_BATCH pixels, and `sizes` the greatest.
     * Only the `n` listed pixels descend. */
    void (*descend_levels)(const ndf_packed_tree *tree, const int16_t *levels, int64_t stride,
                           const float *sizes, const int32_t *pixels, int32_t n, float *scratch,
                           int32_t *leaves);
    float (*greatest_level)(const int16_t *levels, int64_t n);
} ndf_descent;

typedef struct {
    int32_t input;
    float value;
    int32_t kind;
} ndf_threshold;

/* The samples at a node are kept under the number of its first leaf. A list of splits is followed by
 * NDF_SPLITS_AHEAD more, which are only read. */
typedef struct {
    int32_t test; /* the number of a set, or the complement of a network's */
    uint16_t first_leaves[2]; /* of its children */
    uint16_t children[2];     /* among the tree's splits, or 0 for a leaf */
} ndf_swept_split;

/* A block with NDF_SWEPT_STRIDE floats to a row, in strips of NDF_STRIP samples. A set of samples is
 * a word for each strip, and starts on a cache line. */
typedef struct {
    float *values; /* with 0 for NaN, once the thresholds are tested */
    int32_t n_strips;
    uint64_t *tests; /* the set of all samples, and then those that each threshold sends left */
    const ndf_rule *networks;
    float *scratch; /* for routing a tile */
} ndf_strips;

typedef struct {
    void (*test_thresholds)(const ndf_threshold *thresholds, int32_t n, const ndf_strips *strips);
    /* Write the number of each sample's leaf. `memory` holds a set for each leaf, plus 7. */
    void (*find_leaves)(const ndf_swept_split *splits, int32_t n_splits, const ndf_strips *strips,
                        uint64_t *memory, uint16_t *leaves);
    /* Each of at most NDF_TREES_AT_ONCE trees has NDF_SWEPT_ROWS leaves, and `width` values in each
     * of its own. */
    void (*add_values)(const double *const *values, int32_t n_trees, const uint16_t *leaves,
                       int32_t n, int32_t width, double *sums);
} ndf_sweep;

/* Where `find_leaves` writes a sample's leaf. */
static inline uint32_t ndf_place_of_leaf(uint32_t sample)
{
    return sample % 16 * (NDF_SWEPT_ROWS / 16) + sample / 16;
}

/* A row against a reference. A coalition is the reference with some columns taken from the row. */
typedef struct {
    const float *row, *reference;
    /* The features from `first_paired` on come from two columns. For each of them, `crossed` has
     * its value with only the first column from the row, and then with only the second. */
    const float *crossed;
    /* The columns that change anything are players, numbered from 1. Each feature has the numbers of
     * its two columns, or 0. */
    const int32_t *first_players, *second_players;
    int32_t first_paired, n_players;
} ndf_game;

/* A part of a game's coalitions, at most NDF_COALITIONS of them. */
typedef struct {
    ndf_game game;
    const uint64_t *members; /* for each player's number, a bit for each coalition that it is in */
    const uint64_t *everyone; /* the bits that are in use */
    double *worths;          /* a row for each output, and a column for each coalition */
    int64_t stride;
} ndf_coalitions;

/* The lists that nodes are worked through in. A plain threshold's feature is not paired. */
enum { NDF_PLAIN_THRESHOLDS, NDF_OTHER_SPLITS, NDF_LEAVES };

typedef struct {
    int32_t right;
    int32_t index; /* of a threshold's feature, or among the networks or leaves */
    float threshold;
    int8_t missing_left; /* -1 or 0 */
    uint8_t is_network, lists[2]; /* of its children */
} ndf_game_node;

typedef struct {
    ndf_tree view; /* without `vote_starts` if a leaf has one vote */
    const ndf_game_node *nodes;
    int32_t root_list; /* the list that the root is in */
} ndf_game_tree;

typedef struct {
    /* Add each coalition's leaf to its worth. There are fewer than 128 parts, and `memory` has 256
     * bytes for each coalition. */
    void (*add_tree)(const ndf_game_tree *tree, const ndf_coalitions *parts, int32_t n_parts,
                     uint64_t *memory, float *scratch);
} ndf_games;

/* A tree of any shape. Split s has the children children[2s], on the left, and children[2s + 1].
 * Both are above s, and the leaves are numbered on from the splits. */
typedef struct {
    int32_t n_splits;
    const int32_t *children;
} ndf_branches;

/* `kept` is the share of a weight that decay leaves, and a pace is how fast a moment forgets. */
typedef struct {
    float rate, kept, epsilon, mean_pace, square_pace;
} ndf_adam;

/* The embedding of one number: a few mixes of sines of it. Angles are in turns. */
enum { NDF_N_WAVES = 8, NDF_N_MIXES = 3 };
typedef struct {
    float frequencies[NDF_N_WAVES], phases[NDF_N_WAVES], mixes[NDF_N_MIXES][NDF_N_WAVES];
} ndf_waves;

/* Arrays have a row of n samples for each split or node, where n is a multiple of NDF_MAX_LANES.
 * `shares` holds the part of each sample that each split sends left. */
typedef struct {
    void (*sigmoids)(float *logits, int64_t n);
    /* Each node's chance of being reached. */
    void (*spread)(const ndf_branches *tree, const float *shares, int64_t n, float *reach);
    /* Given the leaves' values, each split's expected value. */
    void (*expect)(const ndf_branches *tree, const float *shares, int64_t n, float *values);
    /* Replace each share by the slope of factors * the root's value at that split's logit. */
    void (*differentiate)(const ndf_branches *tree, const float *reach, const float *values,
                          const float *factors, int64_t n, float *shares);
    /* Hard routing by linear splits. Unlike a block, `samples` has a row for each sample. */
    void (*descend)(const ndf_branches *tree, const float *weights, int32_t n_inputs,
                    const float *samples, int64_t stride, int32_t n, int32_t *nodes);
    /* One step for any number of weights. */
    void (*adam)(const ndf_adam *step, int64_t n, const float *gradient, float *means,
                 float *squares, float *weights);
    /* Write a matrix times a block. Its entry (i, k) is a[i * row_step + k * step]. Unlike BLAS,
     * this gives a sample the same bits wherever it stands in the block. */
    void (*multiply)(const float *a, int64_t row_step, int64_t step, int64_t n_rows,
                     int64_t n_inner, const float *block, int64_t n, float *out);
    /* Replace z by z * sigmoid(z) times its mask, if there are masks, and write its slope. */
    void (*silu)(float *values, const float *masks, int64_t n, float *slopes);
    /* Centre and scale, take NaN as 0, and bend the result to stay between -3 and 3. */
    void (*clip_softly)(float *values, float centre, float factor, int64_t n);
    /* Write a row for each mix of a number's waves. */
    void (*embed)(const ndf_waves *waves, const float *values, int64_t n, float *out);
    /* Given the slopes at those rows, write the slopes at the waves' weights. */
    void (*differentiate_waves)(const ndf_waves *waves, const float *values, const float *slopes,
                                int64_t n, ndf_waves *gradient);
} ndf_soft;

typedef struct {
    const char *name;
    const ndf_routing *routing;
    const ndf_training *training;
    const ndf_cutting *cutting;
    const ndf_histograms *histograms;
    const ndf_boxes *boxes;
    const ndf_descent *descent;
    const ndf_sweep *sweep;
    const ndf_soft *soft;
    const ndf_games *games;
} ndf_kernels;

/* The instruction sets that this processor runs, slowest first; NULL past the last. */
const ndf_kernels *ndf_supported_kernels(int index);

#endif
