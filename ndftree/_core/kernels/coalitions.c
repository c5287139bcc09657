/* Sends all of a game's coalitions down a tree at once, as a set of bits. A split that treats the
 * two rows alike costs one comparison. Each coalition reaches the leaf that routing.c would find. */
#include "layers.h"

enum { LEFT = 1, RIGHT = 2, BOTH = LEFT | RIGHT };

typedef double double_quad __attribute__((vector_size(32)));
typedef int64_t long_quad __attribute__((vector_size(32)));

#define SPREAD(n) {-((n) & 1), -((n) >> 1 & 1), -((n) >> 2 & 1), -((n) >> 3 & 1)}
#define SPREAD_4(n) SPREAD(n), SPREAD(n + 1), SPREAD(n + 2), SPREAD(n + 3)
static const long_quad masks_of_nibbles[16] = {SPREAD_4(0), SPREAD_4(4), SPREAD_4(8), SPREAD_4(12)};
static const int32_t bits_of_lanes[NDF_MAX_LANES] = {1,   2,   4,    8,    16,   32,   64,    128,
                                                     256, 512, 1024, 2048, 4096, 8192, 16384, 32768};

INLINE vint lane_bits(void) { return (vint)load((const float *)bits_of_lanes); }

INLINE const uint64_t *members_of(const ndf_game *game, int32_t column)
{
    return game->members + (int64_t)game->players[column] * game->n_words;
}

/* A feature's value, given whether its first and its second column come from the row. */
INLINE float value_of(const ndf_game *game, int32_t feature, int first, int second)
{
    if (feature < game->first_paired || first == second)
        return (first ? game->row : game->reference)[feature];
    return game->crossed[2 * (feature - game->first_paired) + second];
}

INLINE float zeroed(float x) { return x == x ? x : 0.0f; }

INLINE uint64_t all_if_left(int kind, float x, float threshold)
{
    return -(uint64_t)(kind == NDF_AT_MOST ? x <= threshold : !(x > threshold));
}

INLINE uint64_t choose_bits(uint64_t mask, uint64_t yes, uint64_t no)
{
    return (mask & yes) | (~mask & no);
}

/* The functions that apply a split return LEFT or RIGHT if all go one way. Otherwise they write
 * those that go left to `left`, which may still be all or none. */
INLINE int apply_threshold(const ndf_game *game, int kind, int32_t feature, float threshold,
                           const uint64_t *reach, uint64_t *left)
{
    uint64_t no = all_if_left(kind, game->reference[feature], threshold);
    uint64_t yes = all_if_left(kind, game->row[feature], threshold);
    if (feature < game->first_paired && yes == no)
        return yes ? LEFT : RIGHT;
    const uint64_t *firsts = members_of(game, game->first_columns[feature]);
    if (feature < game->first_paired) {
        for (int32_t w = 0; w < game->n_words; w++)
            left[w] = reach[w] & (firsts[w] ^ no);
        return BOTH;
    }
    const uint64_t *seconds = members_of(game, game->second_columns[feature]);
    uint64_t by_first = all_if_left(kind, value_of(game, feature, 1, 0), threshold);
    uint64_t by_second = all_if_left(kind, value_of(game, feature, 0, 1), threshold);
    for (int32_t w = 0; w < game->n_words; w++)
        left[w] = reach[w] & choose_bits(seconds[w], choose_bits(firsts[w], yes, by_second),
                                         choose_bits(firsts[w], by_first, no));
    return BOTH;
}

/* Rounding is monotonic, so sums in routing's order bound every coalition's logit exactly. */
INLINE int bound_perceptron(const ndf_game *game, const ndf_rule *rule)
{
    float low = rule->weights[rule->shape.widths[0]], high = low;
    for (int32_t j = 0; j < rule->shape.widths[0]; j++) {
        int32_t feature = rule->inputs[j];
        if (feature >= game->first_paired)
            return BOTH;
        float a = rule->weights[j] * zeroed(game->row[feature]);
        float b = rule->weights[j] * zeroed(game->reference[feature]);
        low += a < b ? a : b, high += a > b ? a : b;
    }
    return low >= 0 ? LEFT : high < 0 ? RIGHT : BOTH;
}

INLINE vfloat choose_lanes(uint64_t bits, vfloat yes, vfloat no)
{
    return choose((lane_bits() & (int32_t)bits) == 0, no, yes);
}

/* Write a feature's value in each of a word's coalitions. */
INLINE void fill_word(const ndf_game *game, int32_t feature, int32_t word, float *out)
{
    uint64_t firsts = members_of(game, game->first_columns[feature])[word];
    vfloat yes = splat(zeroed(game->row[feature])), no = splat(zeroed(game->reference[feature]));
    if (feature < game->first_paired) {
        UNROLL for (int i = 0; i < 64; i += LANES) store(out + i, choose_lanes(firsts >> i, yes, no));
        return;
    }
    uint64_t seconds = members_of(game, game->second_columns[feature])[word];
    vfloat by_first = splat(zeroed(value_of(game, feature, 1, 0)));
    vfloat by_second = splat(zeroed(value_of(game, feature, 0, 1)));
    for (int i = 0; i < 64; i += LANES)
        store(out + i, choose_lanes(seconds >> i, choose_lanes(firsts >> i, yes, by_second),
                                    choose_lanes(firsts >> i, by_first, no)));
}

INLINE uint64_t bits_of_lefts(const float *logits)
{
    uint64_t bits = 0;
#if defined(__SSE2__)
    UNROLL for (int i = 0; i < 64; i += 4)
        bits |= (uint64_t)_mm_movemask_ps((quad)(load_quad(logits + i) >= 0.0f)) << i;
#else
    for (int i = 0; i < 64; i++)
        bits |= (uint64_t)(logits[i] >= 0) << i;
#endif
    return bits;
}

INLINE int apply_network(const ndf_game *game, const ndf_rule *rule, const uint64_t *reach,
                         uint64_t *left, float *scratch)
{
    int sides = rule->shape.n_layers == 1 ? bound_perceptron(game, rule) : BOTH;
    float *logits = scratch + (int64_t)rule->shape.widths[0] * NDF_TILE_STRIDE;
    for (int32_t w = 0; sides == BOTH && w < game->n_words; w++) {
        if (!(left[w] = reach[w]))
            continue;
        for (int64_t j = 0; j < rule->shape.widths[0]; j++)
            fill_word(game, rule->inputs[j], w, scratch + 64 * j);
        forward(&rule->shape, rule->weights, scratch, 64, 64, logits + NDF_TILE_STRIDE, logits);
        left[w] &= bits_of_lefts(logits);
    }
    return sides;
}

INLINE void add_leaf(const ndf_tree *tree, int32_t leaf, const ndf_game *game, const uint64_t *reach)
{
    const int32_t n_words = game->n_words;
    for (int64_t entry = tree->vote_starts[leaf]; entry < tree->vote_starts[leaf + 1]; entry++) {
        double *sums = game->worths + (int64_t)tree->vote_columns[entry] * 64 * n_words;
        long_quad vote = (long_quad)(tree->votes[entry] - (double_quad){0});
        for (int32_t w = 0; w < n_words; w++, sums += 64) {
            uint64_t bits = reach[w];
            if (!bits)
                continue;
            UNROLL for (int i = 0; i < 64; i += 4) {
                double_quad sum;
                memcpy(&sum, sums + i, sizeof sum);
                sum += (double_quad)(vote & masks_of_nibbles[bits >> i & 15]);
                memcpy(sums + i, &sum, sizeof sum);
            }
        }
    }
}

static void add_tree(const ndf_tree *tree, const ndf_game *game, uint64_t *reach, int32_t *waiting,
                     float *scratch)
{
    const int32_t n_words = game->n_words;
    memset(reach, 0xff, sizeof(uint64_t) * n_words);
    for (int32_t at = 0, n_waiting = 0;;) {
        ndf_node node = tree->nodes[at];
        if (node.kind == NDF_LEAF) {
            add_leaf(tree, node.index, game, reach);
            if (n_waiting == 0)
                return;
            at = waiting[--n_waiting], reach -= n_words;
            continue;
        }
        uint64_t *left = reach + n_words, any_left = 0, any_right = 0;
        int sides = node.kind == NDF_AT_LEAST
                        ? apply_network(game, tree->networks + node.index, reach, left, scratch)
                        : apply_threshold(game, node.kind, tree->threshold_inputs[node.index],
                                          tree->thresholds[node.index], reach, left);
        if (sides == BOTH) {
            for (int32_t w = 0; w < n_words; w++)
                any_left |= left[w], any_right |= reach[w] ^ left[w];
            sides = (any_left ? LEFT : 0) | (any_right ? RIGHT : 0);
        }
        if (sides == BOTH) {
            for (int32_t w = 0; w < n_words; w++)
                reach[w] ^= left[w];
            waiting[n_waiting++] = node.right, reach = left;
        }
        at = sides == RIGHT ? node.right : at + 1;
    }
}

const ndf_coalitions FOR_THIS_ISA(ndf_coalitions) = {add_tree};
