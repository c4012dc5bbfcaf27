/* y = x Wᵀ + b in int8. Shapes: M rows, K inputs, N outputs.
 *
 * Each row of x and of W has a scale for each block of 128 inputs, so an outlier costs only its own block.
 *
 * On x86 without VNNI, the usual int8 product spends a second multiplication on widening every pair of products to 32 bits.
 * Here they are added in 16 bits for a whole block, which doubles the speed. A 16-bit lane sums 64 products, and the
 * scales hold the Euclidean norm of both its factors to 181. By Cauchy-Schwarz the sum is then within 181² < 2¹⁵.
 */
#include <math.h>
#include <string.h>

#include "threads.h"
#include "vectors.h"

enum { BLOCK = 128, STEPS = BLOCK / 4 };
enum { MAX_ROWS = 288, MAX_INPUTS = 576 << 10 }; /* of a group of rows, so that it stays in the cache */
enum { NONE, SILU, GELU };

typedef struct {
    int8_t values[STEPS][COLUMNS][4];
    int32_t start[COLUMNS]; /* of the sums: it takes away the `OFFSET` of x */
    float scales[COLUMNS];
} WeightBlock;

typedef struct {
    uint8_t values[ROWS][BLOCK];
    float scales[16];
} InputBlock;

#ifdef NEON
enum { OFFSET = 0 }; /* both factors of its dot product are signed, and its sums have 32 bits */
#define WIDENED(sums) (sums)
#define START(even, odd) 0

INLINE void add_block(int rows, const InputBlock *x, const WeightBlock *w, Ints sums[ROWS][2]) {
    for (int step = 0; step < STEPS; step += LANES) {
        int8x16_t inputs[ROWS];
        EACH(row, rows) inputs[row] = vld1q_s8((const int8_t *)x->values[row] + 4 * step);
#define ADD_STEP(lane)                                                                                    \
    EACH(half, 2) {                                                                                       \
        int8x16_t weights = vld1q_s8(w->values[step + lane][half * LANES]);                               \
        EACH(row, rows) sums[row][half] = vdotq_laneq_s32(sums[row][half], weights, inputs[row], lane);   \
    }
        EACH_LANE(ADD_STEP)
    }
}

/* Returns the scale. NaN stays NaN. */
INLINE float quantise_block(const float *x, int8_t *out, uint8_t offset) {
    const Floats *in = (const Floats *)x;
    Floats peak = {};
    EACH(i, BLOCK / LANES) peak = MAXIMA(peak, vabsq_f32(in[i]));
    float scale = largest(peak) / 127 + 1e-15f, inverse = 1 / scale;
    EACH(i, BLOCK / 8) {
        int16x8_t eight = vcombine_s16(vmovn_s32(ROUNDED(in[2 * i] * inverse)), vmovn_s32(ROUNDED(in[2 * i + 1] * inverse)));
        vst1_s8(out + 8 * i, vmovn_s16(eight));
    }
    return scale;
}
#else
enum { OFFSET = 128 }; /* makes x unsigned */
static const float MAX_NORM = 177; /* rounding 64 values adds at most 4 */
static const float MAX_PAIR = 127; /* of two neighbours' magnitudes, so that their products with 255 cannot saturate */

#if defined(__AVX512VNNI__) || (defined(__AVXVNNI__) && LANES == 8)
#if LANES == 16
#define ADD_PRODUCTS(sums, x, w) sums = (Ints)_mm512_dpbusd_epi32((Register)sums, (Register)x, (Register)w)
#else
#define ADD_PRODUCTS(sums, x, w) sums = (Ints)_mm256_dpbusd_avx_epi32((Register)sums, (Register)x, (Register)w)
#endif
#define WIDENED(sums) (sums)
#define START(even, odd) (-OFFSET * ((even) + (odd)))
#else
#define ADD_PRODUCTS(sums, x, w) IN_ORDER("vpmaddubsw", "vpaddw", sums, x, w) /* they wrap, which does no harm */
#define WIDENED(sums) ((Ints)WIDE(madd_epi16)((Register)(sums), WIDE(set1_epi16)(1)))
#define START(even, odd) (int32_t)((uint16_t)(-OFFSET * (even)) | (uint32_t)(uint16_t)(-OFFSET * (odd)) << 16)
#endif

#if LANES == 16 && !defined(__AVX512VNNI__)
/* Unrolled, a block is 2,000 instructions, which overflow Skylake's cache of decoded ones and run a tenth slower. */
#define EACH_STEP(step) _Pragma("GCC unroll 1") for (int step = 0; step < STEPS; step++)
#else
#define EACH_STEP(step) EACH(step, STEPS)
#endif

INLINE void add_block(int rows, const InputBlock *x, const WeightBlock *w, Ints sums[ROWS][2]) {
    EACH_STEP(step) {
        Ints left = ((const Ints *)w->values[step])[0], right = ((const Ints *)w->values[step])[1];
        EACH(row, rows) {
            Ints four = (Ints){} + ((const int32_t *)x->values[row])[step];
            ADD_PRODUCTS(sums[row][0], four, left);
            ADD_PRODUCTS(sums[row][1], four, right);
        }
    }
}

/* Returns the scale. */
INLINE float quantise_block(const float *x, int8_t *out, uint8_t offset) {
    __m256 squares[2] = {}, peak = {};
    for (int i = 0; i < BLOCK / 8; i++) {
        __m256 size = _mm256_andnot_ps(_mm256_set1_ps(-0.0f), _mm256_loadu_ps(x + 8 * i));
        squares[i % 2] += size * size;
        peak = _mm256_max_ps(peak, size + _mm256_permute_ps(size, 0xb1));
    }
    __m256 sums = squares[0] + squares[1];
    float even = sums[0] + sums[1] + sums[4] + sums[5], odd = sums[2] + sums[3] + sums[6] + sums[7];
    float scale = LARGER(LARGER(peak[0], peak[2]), LARGER(peak[4], peak[6])) / MAX_PAIR;
    scale = LARGER(scale, sqrtf(LARGER(even, odd)) / MAX_NORM) + 1e-15f + 0 * (even + odd); /* NaN stays NaN */
    __m256 inverse = _mm256_set1_ps(1 / scale);
    for (int i = 0; i < BLOCK; i += 32) {
        __m256i part[4];
        for (int j = 0; j < 4; j++) part[j] = _mm256_cvtps_epi32(_mm256_loadu_ps(x + i + 8 * j) * inverse);
        __m256i bytes = _mm256_packs_epi16(_mm256_packs_epi32(part[0], part[1]), _mm256_packs_epi32(part[2], part[3]));
        bytes = _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
        _mm256_storeu_si256((__m256i *)(out + i), _mm256_add_epi8(bytes, _mm256_set1_epi8(offset)));
    }
    return scale;
}
#endif

/* Up to a block of `count` values, padded with zeros. Returns the scale. */
static inline float quantise(const float *x, Size count, int8_t *out, uint8_t offset) {
    float padded[BLOCK];
    if (count < BLOCK) x = memcpy(memset(padded, 0, sizeof padded), x, count * sizeof(float));
    return quantise_block(x, out, offset);
}

Size packed_bytes(Size n, Size k) { return CEIL(n, COLUMNS) * CEIL(k, BLOCK) * sizeof(WeightBlock); }

/* W [N, K] into zeroed memory, as panels of `COLUMNS` outputs. */
Size pack(const float *weight, Size n, Size k, WeightBlock *packed) {
    Size blocks = CEIL(k, BLOCK);
    for (Size row = 0; row < n; row++)
        for (Size block = 0; block < blocks; block++) {
            WeightBlock *to = packed + row / COLUMNS * blocks + block;
            int8_t values[STEPS][4];
            int column = row % COLUMNS, even = 0, odd = 0;
            to->scales[column] = quantise(weight + row * k + block * BLOCK, k - block * BLOCK, (int8_t *)values, 0);
            for (int step = 0; step < STEPS; step++) {
                memcpy(to->values[step][column], values[step], 4);
                even += values[step][0] + values[step][1], odd += values[step][2] + values[step][3];
            }
            to->start[column] = START(even, odd);
        }
    return 0;
}

/* Adds `rows` by `COLUMNS` outputs to `totals`. Meanwhile it fetches some `lines` of each block that comes `ahead`. */
INLINE void tile(int rows, const InputBlock *x, const WeightBlock *w, Size blocks, Floats totals[ROWS][2],
                 const char *ahead, int lines) {
    for (; blocks--; x++, w++, ahead += sizeof *w) {
        for (int line = 0; line < lines; line++) __builtin_prefetch(ahead + line * LINE, 0, 2);
        Ints sums[ROWS][2];
        EACH(row, rows) EACH(half, 2) sums[row][half] = ((const Ints *)w->start)[half];
        add_block(rows, x, w, sums);
        EACH(row, rows) EACH(half, 2) {
            Floats scaled = FLOATS(WIDENED(sums[row][half])) * ((const Floats *)w->scales)[half];
            totals[row][half] += scaled * x->scales[row];
        }
        KEEP_IN_MEMORY(totals);
    }
}

/* SiLU is x σ(x). GELU is within 5 parts in 10⁴ of x σ(1.596 x + 0.071 x³), far closer than int8 comes. */
INLINE Floats activated(Floats x, Size activation) {
    Floats gate = activation == GELU ? x * (1.5957691f + 0.0713548f * x * x) : x;
    return x / (1 + exponential(-MAXIMA((Floats){} - 60, gate)));
}

typedef struct {
    const float *x, *bias;
    const WeightBlock *packed;
    InputBlock *inputs;
    float *y;
    InputBlock *next; /* in place of y: the inputs of the next product */
    Size m, n, k, activation;
} Product;

static Size groups_of(const Product *p) { return CEIL(p->m, SMALLER(MAX_ROWS, CEIL(MAX_INPUTS / p->k + 1, ROWS) * ROWS)); }
static Size first_tile(const Product *p, Size group) { return CEIL(p->m, ROWS) * group / groups_of(p); }

/* The block of a row of `size` values that begins at `x`. */
INLINE void quantise_into(InputBlock *inputs, Size row, Size block, Size size, const float *x) {
    InputBlock *to = inputs + row / ROWS * CEIL(size, BLOCK) + block;
    to->scales[row % ROWS] = quantise(x, size - block * BLOCK, (int8_t *)to->values[row % ROWS], OFFSET);
}

/* A job is a row of x. */
static void quantise_rows(const void *task, Size thread, Size first, Size end) {
    const Product p = *(const Product *)task;
    for (Size row = first; row < end; row++)
        for (Size block = 0; block < CEIL(p.k, BLOCK); block++)
            quantise_into(p.inputs, row, block, p.k, p.x + row * p.k + block * BLOCK);
}

/* Some tiles of rows by the panel of outputs at `column`, into rows of `out` that lie `stride` apart. */
static void multiply_panel(const Product *product, Size first, Size last, Size column, float *out, Size stride) {
    const Product p = *product;
    Size blocks = CEIL(p.k, BLOCK), width = SMALLER(COLUMNS, p.n - column);
    const WeightBlock *w = p.packed + column / COLUMNS * blocks;
    Floats offsets[2] = {}, totals[ROWS][2];
    if (p.bias) memcpy(offsets, p.bias + column, width * sizeof(float));
    /* Weights come from main memory, so the first tiles share out the fetching of the next panel. */
    int all_lines = CEIL(sizeof *w, LINE), share = CEIL(all_lines, last - first);
    for (Size index = first; index < last; index++, out += ROWS * stride) {
        int rows = SMALLER(ROWS, p.m - index * ROWS), fetched = (index - first) * share;
        int lines = SMALLER(share, all_lines - fetched);
        const char *ahead = (const char *)(w + blocks) + fetched * LINE;
        EACH(row, ROWS) EACH(half, 2) totals[row][half] = offsets[half];
        for (int row = 0; row < rows; row++) __builtin_prefetch(out + row * stride, 1);
        EACH(count, ROWS) if (rows == count + 1) tile(count + 1, p.inputs + index * blocks, w, blocks, totals, ahead, lines);
        for (int row = 0; p.activation != NONE && row < rows; row++)
            EACH(half, 2) totals[row][half] = activated(totals[row][half], p.activation);
        for (int row = 0; row < rows; row++)
            if (width == COLUMNS) memcpy(out + row * stride, totals[row], sizeof totals[row]);
            else memcpy(out + row * stride, totals[row], width * sizeof(float));
    }
}

/* A job is a group of rows by a panel of outputs. */
static void multiply_panels(const void *task, Size thread, Size first_job, Size end) {
    const Product *p = task;
    for (Size job = first_job, panels = CEIL(p->n, COLUMNS); job < end; job++) {
        Size first = first_tile(p, job / panels), last = first_tile(p, job / panels + 1), column = job % panels * COLUMNS;
        multiply_panel(p, first, last, column, p->y + first * ROWS * p->n + column, p->n);
    }
}

/* A job is a group of rows by a block of outputs, which are quantised for the next product while they are in the cache. */
static void multiply_blocks(const void *task, Size thread, Size first_job, Size end) {
    const Product *p = task;
    _Alignas(LINE) float out[MAX_ROWS][BLOCK];
    for (Size job = first_job, blocks = CEIL(p->n, BLOCK); job < end; job++) {
        Size first = first_tile(p, job / blocks), last = first_tile(p, job / blocks + 1), block = job % blocks;
        for (Size column = 0; column < SMALLER(BLOCK, p->n - block * BLOCK); column += COLUMNS)
            multiply_panel(p, first, last, block * BLOCK + column, out[0] + column, BLOCK);
        for (Size row = first * ROWS; row < SMALLER(last * ROWS, p->m); row++)
            quantise_into(p->next, row, block, p->n, out[row - first * ROWS]);
    }
}

static Size input_blocks(Size m, Size k) { return CEIL(m, ROWS) * CEIL(k, BLOCK); }

/* `bias` has N values or is NULL. Returns -1 if memory runs out, as the next does. */
Size linear(const float *x, const WeightBlock *packed, const float *bias, float *y, Size m, Size n, Size k, Size threads) {
    void *scratch;
    InputBlock *inputs = allocate(input_blocks(m, k) * sizeof *inputs, &scratch);
    if (!inputs) return -1;
    Product product = {x, bias, packed, inputs, y, NULL, m, n, k, NONE};
    share_out(quantise_rows, &product, m, 2 * ROWS, threads);
    share_out(multiply_panels, &product, groups_of(&product) * CEIL(n, COLUMNS), 2, threads);
    free(scratch);
    return 0;
}

/* From K inputs to N activations, and back to K outputs. */
Size feed_forward(const float *x, const WeightBlock *expand, const float *expand_bias, const WeightBlock *contract,
                  const float *contract_bias, float *y, Size m, Size n, Size k, Size activation, Size threads) {
    void *scratch;
    InputBlock *inputs = allocate((input_blocks(m, k) + input_blocks(m, n)) * sizeof *inputs, &scratch);
    if (!inputs) return -1;
    InputBlock *hidden = inputs + input_blocks(m, k);
    Product first = {x, expand_bias, expand, inputs, NULL, hidden, m, n, k, activation};
    Product second = {NULL, contract_bias, contract, hidden, y, NULL, m, k, n, NONE};
    share_out(quantise_rows, &first, m, 2 * ROWS, threads);
    share_out(multiply_blocks, &first, groups_of(&first) * CEIL(n, BLOCK), 1, threads);
    share_out(multiply_panels, &second, groups_of(&second) * CEIL(k, COLUMNS), 2, threads);
    free(scratch);
    return 0;
}
