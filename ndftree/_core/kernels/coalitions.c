/* Sends many coalitions down a tree at once, as sets of bits that each split divides in two. Every
 * coalition reaches the leaf that routing.c would find. */
#include "layers.h"

enum { WORDS = NDF_COALITIONS / 64, LEFT = 1, RIGHT = 2, BOTH = LEFT | RIGHT };
enum { NOBODY = 3 }; /* the list of a child that no coalition reaches */

typedef double double_quad __attribute__((vector_size(32)));
typedef int64_t long_quad __attribute__((vector_size(32)));
typedef float float_set __attribute__((vector_size(8 * WORDS)));
typedef uint64_t set __attribute__((vector_size(8 * WORDS), aligned(8)));

#define SPREAD(n) {-((n) & 1), -((n) >> 1 & 1), -((n) >> 2 & 1), -((n) >> 3 & 1)}
#define SPREAD_4(n) SPREAD(n), SPREAD(n + 1), SPREAD(n + 2), SPREAD(n + 3)
static const long_quad masks_of_nibbles[16] = {SPREAD_4(0), SPREAD_4(4), SPREAD_4(8), SPREAD_4(12)};
#define BITS_4(n) 1u << (n), 2u << (n), 4u << (n), 8u << (n)
static const uint32_t single_bits[32] = {BITS_4(0),  BITS_4(4),  BITS_4(8),  BITS_4(12),
                                         BITS_4(16), BITS_4(20), BITS_4(24), BITS_4(28)};

/* Some of one part's coalitions, at one node: that is the low half, then come the part and the set. */
typedef uint64_t walker;

INLINE uint32_t node_of(walker at) { return (uint32_t)at; }
INLINE uint32_t part_of(walker at) { return (uint16_t)(at >> 32); }
INLINE uint32_t set_of(walker at) { return at >> 48; }

/* One level of a tree. Each split adds both children to the next level's lists, whether or not any
 * coalition goes there. So no branch depends on the rows. */
typedef struct {
    const ndf_game_node *nodes;
    const ndf_coalitions *parts;
    const set *sets;
    set *next_sets;
    walker *lists;   /* interleaved, an entry of each in turn */
    uint64_t counts; /* 16 bits for each list */
    uint64_t n_sets;
} level;

INLINE int is_empty(const set *bits)
{
#if defined(__AVX__)
    return _mm256_testz_si256((__m256i)*bits, (__m256i)*bits);
#else
    return !((*bits)[0] | (*bits)[1] | (*bits)[2] | (*bits)[3]);
#endif
}

INLINE void add_child(level *d, walker at, uint32_t node, uint64_t list, const set *bits)
{
    list |= NOBODY & -is_empty(bits);
    d->next_sets[d->n_sets] = *bits;
    d->lists[4 * (uint64_t)(uint16_t)(d->counts >> 16 * list) + list] =
        node | (at & (uint64_t)UINT16_MAX << 32) | d->n_sets++ << 48;
    d->counts += (uint64_t)1 << 16 * list;
}

INLINE void divide(level *d, walker at, const set *goes_left)
{
    ndf_game_node node = d->nodes[node_of(at)];
    set left = d->sets[set_of(at)] & *goes_left, right = d->sets[set_of(at)] ^ left;
    add_child(d, at, node_of(at) + 1, node.lists[0], &left);
    add_child(d, at, node.right, node.lists[1], &right);
}

INLINE const set *members_of(const ndf_coalitions *part, int32_t feature)
{
    return (const set *)part->members + part->game.first_players[feature];
}

INLINE const set *second_members_of(const ndf_coalitions *part, int32_t feature)
{
    return (const set *)part->members + part->game.second_players[feature];
}

/* All bits or none. */
#define ALL_IF_LEFT(node, value)                                                              \
    ({                                                                                        \
        float_set x = (value) - (float_set){0};                                               \
        (set)((x <= (node).threshold) | ((x != x) & (int32_t)(node).missing_left));           \
    })
#define CHOOSE_BITS(mask, yes, no) ((((yes) ^ (no)) & (mask)) ^ (no))

INLINE void pass_threshold(level *d, walker at, const int is_paired)
{
    const ndf_coalitions *part = d->parts + part_of(at);
    ndf_game_node node = d->nodes[node_of(at)];
    set yes = ALL_IF_LEFT(node, part->game.row[node.index]);
    set no = ALL_IF_LEFT(node, part->game.reference[node.index]);
    if (is_paired) {
        const float *crossed = part->game.crossed + 2 * (node.index - part->game.first_paired);
        set seconds = *second_members_of(part, node.index);
        yes = CHOOSE_BITS(seconds, yes, ALL_IF_LEFT(node, crossed[0]));
        no = CHOOSE_BITS(seconds, ALL_IF_LEFT(node, crossed[1]), no);
    }
    set goes_left = CHOOSE_BITS(*members_of(part, node.index), yes, no);
    divide(d, at, &goes_left);
}

INLINE float zeroed(float x) { return x == x ? x : 0.0f; }

/* A lane for each of a word's bits from `start` on. */
INLINE vfloat choose_lanes(uint64_t bits, const int start, vfloat yes, vfloat no)
{
    vuint lane_bits = (vuint)load((const float *)single_bits + start % 32);
    return choose((lane_bits & (uint32_t)(bits >> start / 32 * 32)) == 0, no, yes);
}

INLINE uint64_t bits_of_lefts(const float *logits)
{
    uint64_t bits = 0;
#if defined(__AVX__)
    UNROLL for (int i = 0; i < 64; i += 8)
        bits |= (uint64_t)_mm256_movemask_ps((__m256)(_mm256_loadu_ps(logits + i) >= 0.0f)) << i;
#else
    for (int i = 0; i < 64; i++)
        bits |= (uint64_t)(logits[i] >= 0) << i;
#endif
    return bits;
}

/* Write a feature's value in each of a word's coalitions. */
INLINE void fill_word(const ndf_coalitions *part, int32_t feature, int word, float *out)
{
    const ndf_game *game = &part->game;
    uint64_t firsts = (*members_of(part, feature))[word];
    uint64_t seconds = (*second_members_of(part, feature))[word];
    vfloat yes = splat(zeroed(game->row[feature])), no = splat(zeroed(game->reference[feature]));
    vfloat by_first = yes, by_second = no;
    if (feature >= game->first_paired) {
        const float *crossed = game->crossed + 2 * (feature - game->first_paired);
        by_first = splat(zeroed(crossed[0])), by_second = splat(zeroed(crossed[1]));
    }
    UNROLL for (int i = 0; i < 64; i += LANES)
        store(out + i, choose_lanes(seconds, i, choose_lanes(firsts, i, yes, by_second),
                                    choose_lanes(firsts, i, by_first, no)));
}

/* Return whether it is a perceptron of unpaired features. If so, write each input's two products,
 * and which ways any coalition could go: rounding is monotonic, so the bounds are exact. */
INLINE int bound_perceptron(const ndf_game *game, const ndf_rule *rule, float *products, int *sides)
{
    if (rule->shape.n_layers > 1)
        return 0;
    float low = rule->weights[rule->shape.widths[0]], high = low;
    for (int32_t j = 0; j < rule->shape.widths[0]; j++) {
        int32_t feature = rule->inputs[j];
        if (feature >= game->first_paired)
            return 0;
        float a = products[2 * j] = rule->weights[j] * zeroed(game->row[feature]);
        float b = products[2 * j + 1] = rule->weights[j] * zeroed(game->reference[feature]);
        low += a < b ? a : b, high += a > b ? a : b;
    }
    *sides = low >= 0 ? LEFT : high < 0 ? RIGHT : BOTH;
    return 1;
}

INLINE void sum_word(const ndf_coalitions *part, const ndf_rule *rule, const float *products,
                     int word, float *logits)
{
    vfloat sums[64 / LANES];
    UNROLL for (int v = 0; v < 64 / LANES; v++) sums[v] = splat(rule->weights[rule->shape.widths[0]]);
    for (int32_t j = 0; j < rule->shape.widths[0]; j++) {
        uint64_t bits = (*members_of(part, rule->inputs[j]))[word];
        vfloat yes = splat(products[2 * j]), no = splat(products[2 * j + 1]);
        UNROLL for (int v = 0; v < 64 / LANES; v++) sums[v] += choose_lanes(bits, v * LANES, yes, no);
    }
    UNROLL for (int v = 0; v < 64 / LANES; v++) store(logits + v * LANES, sums[v]);
}

INLINE void pass_network(level *d, walker at, const ndf_rule *rule, float *scratch)
{
    const ndf_coalitions *part = d->parts + part_of(at);
    float *logits = scratch + (int64_t)rule->shape.widths[0] * NDF_TILE_STRIDE;
    int sides = BOTH, is_plain = bound_perceptron(&part->game, rule, scratch, &sides);
    set goes_left = (set){0} - (sides == LEFT);
    for (int word = 0; sides == BOTH && word < WORDS; word++) {
        if (!d->sets[set_of(at)][word])
            continue;
        if (is_plain) {
            sum_word(part, rule, scratch, word, logits);
        } else {
            for (int64_t j = 0; j < rule->shape.widths[0]; j++)
                fill_word(part, rule->inputs[j], word, scratch + 64 * j);
            forward(&rule->shape, rule->weights, scratch, 64, 64, logits + NDF_TILE_STRIDE, logits);
        }
        goes_left[word] = bits_of_lefts(logits);
    }
    divide(d, at, &goes_left);
}

INLINE void add_word(uint64_t bits, double vote, double *sums)
{
    long_quad votes = (long_quad)(vote - (double_quad){0});
    UNROLL for (int i = 0; i < 64; i += 4) {
        double_quad sum;
        memcpy(&sum, sums + i, sizeof sum);
        sum += (double_quad)(votes & masks_of_nibbles[bits >> i & 15]);
        memcpy(sums + i, &sum, sizeof sum);
    }
}

/* Most words of a deep leaf's set are empty, so the others are listed first. */
INLINE void add_leaves(const level *d, const ndf_tree *tree, const walker *leaves, uint32_t n,
                       uint32_t *listed)
{
    uint32_t n_listed = 0;
    for (uint32_t i = 0; i < n; i++) {
        const uint64_t *words = (const uint64_t *)(d->sets + set_of(leaves[4 * i]));
        __builtin_prefetch(tree->votes + d->nodes[node_of(leaves[4 * i])].index);
        UNROLL for (int w = 0; w < WORDS; w++) listed[n_listed] = 4 * i + w, n_listed += !!words[w];
    }
    for (uint32_t i = 0; i < n_listed; i++) {
        walker at = leaves[listed[i] & ~3u];
        const ndf_coalitions *part = d->parts + part_of(at);
        uint64_t bits = d->sets[set_of(at)][listed[i] & 3];
        double *sums = part->worths + 64 * (listed[i] & 3);
        int32_t leaf = d->nodes[node_of(at)].index;
        if (tree->vote_starts == NULL)
            add_word(bits, tree->votes[leaf], sums);
        else
            for (int64_t e = tree->vote_starts[leaf]; e < tree->vote_starts[leaf + 1]; e++)
                add_word(bits, tree->votes[e], sums + tree->vote_columns[e] * part->stride);
    }
}

static void add_tree(const ndf_game_tree *tree, const ndf_coalitions *parts, int32_t n_parts,
                     uint64_t *memory, float *scratch)
{
    /* Walkers' sets do not overlap, so a level has at most two children for each coalition. */
    int64_t most = 2 * n_parts * NDF_COALITIONS;
    set *sets = (set *)memory, *next_sets = sets + most;
    walker *lists = (walker *)(next_sets + most), *next_lists = lists + 4 * most;
    uint64_t counts = (uint64_t)n_parts << 16 * tree->root_list;
    for (uint64_t i = 0; i < (uint64_t)n_parts; i++)
        sets[i] = *(const set *)parts[i].everyone, lists[4 * i + tree->root_list] = i << 32 | i << 48;
    while (counts << 16) {
        level d = {tree->nodes, parts, sets, next_sets, next_lists, 0, 0};
        add_leaves(&d, &tree->view, lists + NDF_LEAVES, (uint16_t)(counts >> 16 * NDF_LEAVES),
                   (uint32_t *)next_lists);
        for (int64_t i = 0; i < (uint16_t)(counts >> 16 * NDF_PLAIN_THRESHOLDS); i++)
            pass_threshold(&d, lists[4 * i + NDF_PLAIN_THRESHOLDS], 0);
        for (int64_t i = 0; i < (uint16_t)(counts >> 16 * NDF_OTHER_SPLITS); i++) {
            walker at = lists[4 * i + NDF_OTHER_SPLITS];
            ndf_game_node node = d.nodes[node_of(at)];
            if (node.is_network)
                pass_network(&d, at, tree->view.networks + node.index, scratch);
            else
                pass_threshold(&d, at, 1);
        }
        next_sets = sets, sets = d.next_sets, next_lists = lists, lists = d.lists, counts = d.counts;
    }
}

const ndf_games FOR_THIS_ISA(ndf_games) = {add_tree};
