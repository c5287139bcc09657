/* Sends a block of rows down many small trees. A set of rows has a bit for each, so one operation
 * takes hundreds of rows through a threshold. They reach the very leaves that routing.c would give
 * them. */
#include "layers.h"

enum {
    VECTORS = NDF_STRIP / LANES < 8 ? NDF_STRIP / LANES : 8, /* that stay in registers */
    SET_BYTES = NDF_SWEPT_ROWS / 8,
    /* With more rows than this at a perceptron, it is quicker to test all than to gather them. */
    MOST_GATHERED = 64,
};

typedef uint16_t vbits __attribute__((vector_size(4 * LANES)));
enum { PARTS = SET_BYTES / sizeof(vbits) };
typedef union {
    vbits parts[PARTS];
    uint64_t words[NDF_STRIPS];
} row_set;

INLINE uint64_t lane_bits(vint mask)
{
#if LANES == 16 && defined(__AVX512F__)
    return _mm512_movepi32_mask((__m512i)mask);
#elif LANES == 8 && defined(__AVX__)
    return (uint32_t)_mm256_movemask_ps((vfloat)mask);
#elif LANES == 4 && defined(__SSE2__)
    return (uint32_t)_mm_movemask_ps((vfloat)mask);
#else
    int32_t bits = 0;
    UNROLL for (int lane = 0; lane < LANES; lane++) bits |= mask[lane] & 1 << lane;
    return bits;
#endif
}

INLINE uint64_t mask_bits(const vint masks[VECTORS])
{
    uint64_t bits = 0;
#if LANES == 8 && defined(__AVX2__)
    /* Packing deals the quads out to the two halves, and the permutation collects them again. */
    const __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
    UNROLL for (int v = 0; v < VECTORS; v += 4) {
        const __m256i *m = (const __m256i *)masks + v;
        __m256i bytes =
            _mm256_packs_epi16(_mm256_packs_epi32(m[0], m[1]), _mm256_packs_epi32(m[2], m[3]));
        bytes = _mm256_permutevar8x32_epi32(bytes, order);
        bits |= (uint64_t)(uint32_t)_mm256_movemask_epi8(bytes) << v * LANES;
    }
#else
    UNROLL for (int v = 0; v < VECTORS; v++) bits |= lane_bits(masks[v]) << v * LANES;
#endif
    return bits;
}

/* The values of a strip that pass a test, and so go left. */
INLINE uint64_t going_left(const int test, const float *values, float threshold)
{
    uint64_t bits = 0;
    UNROLL for (int first = 0; first < NDF_STRIP; first += VECTORS * LANES) {
        vint masks[VECTORS];
        UNROLL for (int v = 0; v < VECTORS; v++) {
            vfloat x = load(values + first + v * LANES);
            masks[v] = test == NDF_AT_MOST ? x <= threshold : x > threshold;
        }
        bits |= mask_bits(masks) << first;
    }
    return test == NDF_NOT_ABOVE ? ~bits : bits;
}

INLINE void test_threshold(const int kind, ndf_threshold threshold, const ndf_strips *strips,
                           uint64_t *set)
{
    const float *values = strips->values + (int64_t)threshold.input * NDF_SWEPT_STRIDE;
    for (int s = 0, n_strips = strips->n_strips; s < n_strips; s++)
        set[s] = going_left(kind, values + s * NDF_STRIP, threshold.value);
}

static void test_thresholds(const ndf_threshold *thresholds, int32_t n, const ndf_strips *strips)
{
    uint64_t *set = strips->tests + NDF_STRIPS;
    for (int32_t t = 0; t < n; t++, set += NDF_STRIPS)
        if (thresholds[t].kind == NDF_AT_MOST)
            test_threshold(NDF_AT_MOST, thresholds[t], strips, set);
        else
            test_threshold(NDF_NOT_ABOVE, thresholds[t], strips, set);
}

INLINE uint64_t test_perceptron(const ndf_rule *rule, const float *strip)
{
    int32_t n_inputs = rule->shape.widths[0];
    uint64_t bits = 0;
    UNROLL for (int first = 0; first < NDF_STRIP; first += VECTORS * LANES) {
        vfloat sums[VECTORS];
        vint masks[VECTORS];
        UNROLL for (int v = 0; v < VECTORS; v++) sums[v] = splat(rule->weights[n_inputs]);
        for (int32_t j = 0; j < n_inputs; j++) {
            const float *values = strip + (int64_t)rule->inputs[j] * NDF_SWEPT_STRIDE + first;
            UNROLL for (int v = 0; v < VECTORS; v++)
                sums[v] += rule->weights[j] * load(values + v * LANES);
        }
        UNROLL for (int v = 0; v < VECTORS; v++) masks[v] = sums[v] >= 0.0f;
        bits |= mask_bits(masks) << first;
    }
    return bits;
}

/* List a set's rows, and then some valid ones. The first few of each word take no branch. */
INLINE void list_rows(const row_set *set, uint16_t *rows)
{
    UNROLL for (int s = 0; s < NDF_STRIPS; s++) {
        uint64_t word = set->words[s];
        uint16_t *next = rows;
        rows += __builtin_popcountll(word);
        do {
            UNROLL for (int k = 0; k < 4; k++, word &= word - 1)
                *next++ = s * NDF_STRIP + __builtin_ctzll(word | 1ull << 63);
        } while (word);
    }
    memset(rows, 0, NDF_MAX_LANES * sizeof *rows);
}

INLINE void point_at_rows(const ndf_strips *strips, const uint16_t *rows, const float *starts[8])
{
    UNROLL for (int k = 0; k < 8; k++) starts[k] = strips->values + rows[k];
}

/* Eight lanes suit the few rows that most networks get, on any processor. */
#define GATHER(starts, at)                                                                \
    (octet){starts[0][at], starts[1][at], starts[2][at], starts[3][at], starts[4][at], \
            starts[5][at], starts[6][at], starts[7][at]}

INLINE void perceptron_logits(const ndf_rule *rule, const ndf_strips *strips, const uint16_t *rows,
                              int32_t n, float *logits)
{
    int32_t n_inputs = rule->shape.widths[0];
    const float *starts[8];
    for (int32_t i = 0; i < n; i += 8) {
        point_at_rows(strips, rows + i, starts);
        octet sums = rule->weights[n_inputs] - (octet){0};
        for (int32_t j = 0; j < n_inputs; j++)
            sums += rule->weights[j] * GATHER(starts, (int64_t)rule->inputs[j] * NDF_SWEPT_STRIDE);
        memcpy(logits + i, &sums, sizeof sums);
    }
}

static __attribute__((noinline)) void layers_logits(const ndf_rule *rule, const ndf_strips *strips,
                                                    const uint16_t *rows, int32_t n, float *logits)
{
    int64_t n_inputs = rule->shape.widths[0];
    const float *starts[8];
    for (int32_t i = 0; i < (n + LANES - 1) / LANES * LANES; i += 8) {
        point_at_rows(strips, rows + i, starts);
        for (int64_t j = 0; j < n_inputs; j++) {
            octet values = GATHER(starts, (int64_t)rule->inputs[j] * NDF_SWEPT_STRIDE);
            memcpy(strips->scratch + j * NDF_TILE_STRIDE + i, &values, sizeof values);
        }
    }
    forward(&rule->shape, rule->weights, strips->scratch, NDF_TILE_STRIDE, n,
            strips->scratch + n_inputs * NDF_TILE_STRIDE, logits);
}

/* Which of the rows that have arrived at a network go left. The other bits are undefined. */
static __attribute__((noinline)) void test_network(const ndf_rule *rule, const ndf_strips *strips,
                                                   const row_set *arrived, row_set *passed)
{
    int32_t n = 0, is_perceptron = rule->shape.n_layers == 1;
    UNROLL for (int s = 0; s < NDF_STRIPS; s++) n += __builtin_popcountll(arrived->words[s]);
    *passed = (row_set){0};
    if (is_perceptron && n > MOST_GATHERED) {
        for (int s = 0; s < strips->n_strips; s++)
            passed->words[s] = test_perceptron(rule, strips->values + s * NDF_STRIP);
        return;
    }
    uint16_t rows[NDF_SWEPT_ROWS + 2 * NDF_MAX_LANES];
    float logits[NDF_SWEPT_ROWS + NDF_MAX_LANES];
    list_rows(arrived, rows);
    if (is_perceptron)
        perceptron_logits(rule, strips, rows, n, logits);
    else
        for (int32_t i = 0; i < n; i += NDF_TILE)
            layers_logits(rule, strips, rows + i, lesser(NDF_TILE, n - i), logits + i);
    for (int32_t i = 0; i < n; i++)
        passed->words[rows[i] / NDF_STRIP] |= (uint64_t)(logits[i] >= 0) << rows[i] % NDF_STRIP;
}

/* Write three bits of each row's position among `n` sets, as a set for each bit. Then leave the
 * union of each eight sets, whose positions give the higher bits. */
INLINE int32_t take_three_bits(row_set *sets, int32_t n, row_set bits[3])
{
    UNROLL for (int spare = 0; spare < 7; spare++) sets[n + spare] = (row_set){0};
    row_set ones = {0}, twos = {0}, fours = {0};
    for (int32_t first = 0; first < n; first += 8)
        UNROLL for (int p = 0; p < PARTS; p++) {
            vbits s[8];
            UNROLL for (int k = 0; k < 8; k++) s[k] = sets[first + k].parts[p];
            vbits s23 = s[2] | s[3], s67 = s[6] | s[7], s4567 = s[4] | s[5] | s67;
            ones.parts[p] |= s[1] | s[3] | s[5] | s[7];
            twos.parts[p] |= s23 | s67;
            fours.parts[p] |= s4567;
            sets[first / 8].parts[p] = s[0] | s[1] | s23 | s4567;
        }
    bits[0] = ones, bits[1] = twos, bits[2] = fours;
    return (n + 7) / 8;
}

/* Transpose the 16 x 16 bits of each lane. */
INLINE void transpose_bits(vbits m[16])
{
    UNROLL for (int stage = 3; stage >= 0; stage--) {
        const int step = 1 << stage;
        const uint16_t low = 0xFFFF / ((1 << step) + 1);
        UNROLL for (int k = 0; k < 16; k++)
            if (!(k & step)) {
                vbits swapped = (m[k] >> step ^ m[k + step]) & low;
                m[k + step] ^= swapped;
                m[k] ^= swapped << step;
            }
    }
}

INLINE void write_numbers(const int n_bits, const row_set *bits, row_set *numbers)
{
    for (int p = 0; p < PARTS; p++) {
        vbits m[16];
        UNROLL for (int k = 0; k < 16; k++) m[k] = k < n_bits ? bits[k].parts[p] : (vbits){0};
        transpose_bits(m);
        UNROLL for (int k = 0; k < 16; k++) numbers[k].parts[p] = m[k];
    }
}

static void find_leaves(const ndf_swept_split *splits, int32_t n_splits, const ndf_strips *strips,
                        uint64_t *memory, uint16_t *leaves)
{
    const row_set *tests = (const row_set *)strips->tests;
    row_set *reach = (row_set *)memory, bits[15], by_network;
    *reach = *tests;
    for (int32_t s = 0; s < n_splits; s++) {
        ndf_swept_split split = splits[s];
        int32_t later = splits[s + NDF_SPLITS_AHEAD].test;
        __builtin_prefetch(tests + (later < 0 ? 0 : later));
        row_set *left = reach + split.first_leaves[0], *right = reach + split.first_leaves[1];
        const row_set *test = &by_network;
        if (__builtin_expect(split.test >= 0, 1))
            test = tests + split.test;
        else
            test_network(strips->networks + ~split.test, strips, left, &by_network);
        UNROLL for (int p = 0; p < PARTS; p++) {
            vbits arrived = left->parts[p], passed = arrived & test->parts[p];
            left->parts[p] = passed, right->parts[p] = arrived ^ passed;
        }
    }
    int32_t n = n_splits + 1, n_bits = 0;
    for (; n > 1 || n_bits < 6; n_bits += 3)
        n = take_three_bits(reach, n, bits + n_bits);
    if (n_bits == 6) {
        write_numbers(6, bits, (row_set *)leaves);
        return;
    }
    for (; n_bits < 15; n_bits++)
        bits[n_bits] = (row_set){0};
    write_numbers(15, bits, (row_set *)leaves);
}

/* Each sum takes the trees in their order. */
INLINE void add_trees(const int n_trees, const double *const *values, const uint16_t *leaves,
                      int32_t n, int64_t width, double *restrict sums)
{
    const double *tables[NDF_TREES_AT_ONCE];
    UNROLL for (int t = 0; t < n_trees; t++) tables[t] = values[t];
    for (uint32_t i = 0; i < (uint32_t)n; i++, sums += width) {
        const uint16_t *of_row = leaves + ndf_place_of_leaf(i);
        const double *added[NDF_TREES_AT_ONCE];
        UNROLL for (int t = 0; t < n_trees; t++)
            added[t] = tables[t] + of_row[t * NDF_SWEPT_ROWS] * width;
        for (int64_t k = 0; k < width; k++) {
            double sum = sums[k];
            UNROLL for (int t = 0; t < n_trees; t++) sum += added[t][k];
            sums[k] = sum;
        }
    }
}

static void add_values(const double *const *values, int32_t n_trees, const uint16_t *leaves,
                       int32_t n, int32_t width, double *sums)
{
    if (n_trees < NDF_TREES_AT_ONCE)
        for (int32_t t = 0; t < n_trees; t++)
            add_trees(1, values + t, leaves + t * NDF_SWEPT_ROWS, n, width, sums);
    else if (width == 1)
        add_trees(NDF_TREES_AT_ONCE, values, leaves, n, 1, sums);
    else
        add_trees(NDF_TREES_AT_ONCE, values, leaves, n, width, sums);
}

const ndf_sweep FOR_THIS_ISA(ndf_sweep) = {test_thresholds, find_leaves, add_values};
