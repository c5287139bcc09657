/* Sends many coalitions down a tree at once, as sets of bits that each split divides in two. Every
 * coalition reaches the leaf that routing.c would find. */
#include "layers.h"

enum { WORDS = NDF_COALITIONS / 64, LEFT = 1, RIGHT = 2, BOTH = LEFT | RIGHT, NOBODY = 4 };

typedef double double_quad __attribute__((vector_size(32)));
typedef int64_t long_quad __attribute__((vector_size(32)));
typedef uint64_t set __attribute__((vector_size(8 * WORDS), aligned(8)));

#define SPREAD(n) {-((n) & 1), -((n) >> 1 & 1), -((n) >> 2 & 1), -((n) >> 3 & 1)}
#define SPREAD_4(n) SPREAD(n), SPREAD(n + 1), SPREAD(n + 2), SPREAD(n + 3)
static const long_quad masks_of_nibbles[16] = {SPREAD_4(0), SPREAD_4(4), SPREAD_4(8), SPREAD_4(12)};
#define BITS_4(n) 1u << (n), 2u << (n), 4u << (n), 8u << (n)
static const uint32_t single_bits[32] = {BITS_4(0),  BITS_4(4),  BITS_4(8),  BITS_4(12),
                                         BITS_4(16), BITS_4(20), BITS_4(24), BITS_4(28)};

/* Some of one part's coalitions, at one node. */
typedef struct {
    int32_t node;
    uint16_t part, set;
} walker;

/* A word of a set that has reached a leaf. */
typedef struct {
    uint64_t bits;
    double *sums;
    int64_t entry, end;
} arrival;

/* One level of a tree. Each split writes a walker and a set for both children, whether or not any
 * coalition goes there. So no branch and no address depends on the rows. */
typedef struct {
    ndf_tree tree;
    const ndf_coalitions *parts;
    const set *sets;
    set *next_sets;
    walker *children;
    int32_t *kinds; /* of the children's nodes, or NOBODY */
} level;

INLINE int is_empty(const set *bits)
{
#if defined(__AVX__)
    return _mm256_testz_si256((__m256i)*bits, (__m256i)*bits);
#else
    return !((*bits)[0] | (*bits)[1] | (*bits)[2] | (*bits)[3]);
#endif
}

INLINE void divide(const level *d, walker at, const set *goes_left, int32_t place)
{
    set left = d->sets[at.set] & *goes_left, right = d->sets[at.set] ^ left;
    int32_t right_node = d->tree.nodes[at.node].right;
    d->next_sets[place] = left, d->next_sets[place + 1] = right;
    d->children[place] = (walker){at.node + 1, at.part, place};
    d->children[place + 1] = (walker){right_node, at.part, place + 1};
    d->kinds[place] = d->tree.nodes[at.node + 1].kind | NOBODY * is_empty(&left);
    d->kinds[place + 1] = d->tree.nodes[right_node].kind | NOBODY * is_empty(&right);
}

INLINE const set *members_of(const ndf_coalitions *part, int32_t column)
{
    return (const set *)part->members + part->game.players[column];
}

INLINE uint64_t all_if_left(int kind, float x, float threshold)
{
    return -(uint64_t)((x <= threshold) | ((x != x) & (kind == NDF_NOT_ABOVE)));
}

#define CHOOSE_BITS(mask, yes, no) ((((yes) ^ (no)) & (mask)) ^ (no))

INLINE void pass_threshold(const level *d, walker at, int32_t place)
{
    const ndf_coalitions *part = d->parts + at.part;
    const ndf_game *game = &part->game;
    ndf_node node = d->tree.nodes[at.node];
    int32_t feature = d->tree.threshold_inputs[node.index];
    float threshold = d->tree.thresholds[node.index];
    uint64_t yes = all_if_left(node.kind, game->row[feature], threshold);
    uint64_t no = all_if_left(node.kind, game->reference[feature], threshold);
    set firsts = *members_of(part, game->first_columns[feature]);
    set goes_left = CHOOSE_BITS(firsts, yes, no);
    if (__builtin_expect(feature >= game->first_paired, 0)) {
        const float *crossed = game->crossed + 2 * (feature - game->first_paired);
        uint64_t by_first = all_if_left(node.kind, crossed[0], threshold);
        uint64_t by_second = all_if_left(node.kind, crossed[1], threshold);
        goes_left = CHOOSE_BITS(*members_of(part, game->second_columns[feature]),
                                CHOOSE_BITS(firsts, yes, by_second),
                                CHOOSE_BITS(firsts, by_first, no));
    }
    divide(d, at, &goes_left, place);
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
    uint64_t firsts = (*members_of(part, game->first_columns[feature]))[word];
    uint64_t seconds = (*members_of(part, game->second_columns[feature]))[word];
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
        uint64_t bits = (*members_of(part, part->game.first_columns[rule->inputs[j]]))[word];
        vfloat yes = splat(products[2 * j]), no = splat(products[2 * j + 1]);
        UNROLL for (int v = 0; v < 64 / LANES; v++) sums[v] += choose_lanes(bits, v * LANES, yes, no);
    }
    UNROLL for (int v = 0; v < 64 / LANES; v++) store(logits + v * LANES, sums[v]);
}

INLINE void pass_network(const level *d, walker at, int32_t place, float *scratch)
{
    const ndf_coalitions *part = d->parts + at.part;
    const ndf_rule *rule = d->tree.networks + d->tree.nodes[at.node].index;
    float *logits = scratch + (int64_t)rule->shape.widths[0] * NDF_TILE_STRIDE;
    int sides = BOTH, is_plain = bound_perceptron(&part->game, rule, scratch, &sides);
    set goes_left = (set){0} - (sides == LEFT);
    for (int word = 0; sides == BOTH && word < WORDS; word++) {
        if (!d->sets[at.set][word])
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
    divide(d, at, &goes_left, place);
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
INLINE void add_leaves(const level *d, const walker *leaves, int32_t n)
{
    enum { BATCH = 64 };
    arrival words[BATCH * WORDS];
    uint16_t listed[BATCH * WORDS + 1];
    for (; n > 0; n -= BATCH, leaves += BATCH) {
        int32_t n_listed = 0;
        for (int32_t i = 0; i < lesser(n, BATCH); i++) {
            walker at = leaves[i];
            const int64_t *entries = d->tree.vote_starts + d->tree.nodes[at.node].index;
            UNROLL for (int w = 0; w < WORDS; w++)
                words[i * WORDS + w] = (arrival){
                    d->sets[at.set][w], d->parts[at.part].worths + 64 * w, entries[0], entries[1]};
            __builtin_prefetch(d->tree.votes + entries[0]);
        }
        for (int32_t i = 0; i < lesser(n, BATCH) * WORDS; i++)
            listed[n_listed] = i, n_listed += words[i].bits != 0;
        for (int32_t i = 0; i < n_listed; i++) {
            arrival own = words[listed[i]];
            if (d->parts->n_outputs == 1)
                add_word(own.bits, d->tree.votes[own.entry], own.sums);
            else
                for (; own.entry < own.end; own.entry++)
                    add_word(own.bits, d->tree.votes[own.entry],
                             own.sums + d->tree.vote_columns[own.entry] * d->parts->stride);
        }
    }
}

static void add_tree(const ndf_tree *tree, const ndf_coalitions *parts, int32_t n_parts,
                     uint64_t *memory, float *scratch)
{
    /* No walker's set is empty and none overlap, so there are no more walkers than coalitions. */
    int32_t most = n_parts * NDF_COALITIONS + 1, n = n_parts;
    set *sets = (set *)memory, *next_sets = sets + 2 * most, *spare;
    walker *children = (walker *)(next_sets + 2 * most), *thresholds = children + 2 * most;
    walker *networks = thresholds + most, *leaves = networks + most;
    int32_t *kinds = (int32_t *)(leaves + most);
    for (int32_t i = 0; i < n; i++)
        sets[i] = ~(set){0}, children[i] = (walker){0, i, i}, kinds[i] = tree->nodes[0].kind;
    for (; n; spare = sets, sets = next_sets, next_sets = spare) {
        const level d = {*tree, parts, sets, next_sets, children, kinds};
        int32_t n_thresholds = 0, n_networks = 0, n_leaves = 0;
        for (int32_t i = 0; i < n; i++) {
            int32_t kind = kinds[i];
            thresholds[n_thresholds] = networks[n_networks] = leaves[n_leaves] = children[i];
            n_thresholds += (kind == NDF_AT_MOST) | (kind == NDF_NOT_ABOVE);
            n_networks += kind == NDF_AT_LEAST, n_leaves += kind == NDF_LEAF;
        }
        add_leaves(&d, leaves, n_leaves);
        n = 0;
        for (int32_t i = 0; i < n_thresholds; i++, n += 2)
            pass_threshold(&d, thresholds[i], n);
        for (int32_t i = 0; i < n_networks; i++, n += 2)
            pass_network(&d, networks[i], n, scratch);
    }
}

const ndf_games FOR_THIS_ISA(ndf_games) = {add_tree};
