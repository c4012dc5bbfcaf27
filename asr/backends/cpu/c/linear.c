/* y = x Wᵀ + b in int8, for x86. Shapes: M rows, K inputs, N outputs.
 *
 * Each row of x and of W has a scale for each block of 128 inputs, so an outlier costs only its own block.
 *
 * Without VNNI, the usual int8 product spends a second multiplication on widening every pair of products to 32 bits.
 * Here they are added in 16 bits for a whole block, which doubles the speed. A 16-bit lane sums 64 products, and the
 * scales hold the Euclidean norm of both its factors to 181. By Cauchy-Schwarz the sum is then within 181² < 2¹⁵.
 */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "vectors.h"

enum { BLOCK = 128, STEPS = BLOCK / 4, TILES_AT_ONCE = 288 / ROWS, LINE = 64 };
enum { NONE, SILU, GELU };
static const float MAX_NORM = 177; /* rounding 64 values adds at most 4 */
static const float MAX_PAIR = 127; /* of two neighbours' magnitudes, so that their products with 255 cannot saturate */

typedef struct {
    int8_t values[STEPS][COLUMNS][4];
    int32_t start[COLUMNS]; /* of the sums: it takes away the 128 that makes x unsigned */
    float scales[COLUMNS];
} WeightBlock;

typedef struct {
    uint8_t values[ROWS][BLOCK];
    float scales[16];
} InputBlock;

#if defined(__AVX512VNNI__) || (defined(__AVXVNNI__) && LANES == 8)
#if LANES == 16
#define ADD_PRODUCTS(sums, x, w) sums = (Ints)_mm512_dpbusd_epi32((Register)sums, (Register)x, (Register)w)
#else
#define ADD_PRODUCTS(sums, x, w) sums = (Ints)_mm256_dpbusd_avx_epi32((Register)sums, (Register)x, (Register)w)
#endif
#define WIDENED(sums) (sums)
#define START(even, odd) (-128 * ((even) + (odd)))
#else
#define ADD_PRODUCTS(sums, x, w) IN_ORDER("vpmaddubsw", "vpaddw", sums, x, w) /* they wrap, which does no harm */
#define WIDENED(sums) ((Ints)WIDE(madd_epi16)((Register)(sums), WIDE(set1_epi16)(1)))
#define START(even, odd) (int32_t)((uint16_t)(-128 * (even)) | (uint32_t)(uint16_t)(-128 * (odd)) << 16)
#endif

#if LANES == 16 && !defined(__AVX512VNNI__)
/* Unrolled, a block is 2,000 instructions, which overflow Skylake's cache of decoded ones and run a tenth slower. */
#define EACH_STEP(step) _Pragma("GCC unroll 1") for (int step = 0; step < STEPS; step++)
#else
#define EACH_STEP(step) EACH(step, STEPS)
#endif

/* Up to a block of `count` values, padded with zeros. Returns the scale. */
static inline float quantise(const float *x, long count, int8_t *out, uint8_t offset) {
    float padded[BLOCK];
    if (count < BLOCK) x = memcpy(memset(padded, 0, sizeof padded), x, count * sizeof(float));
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

long packed_bytes(long n, long k) { return CEIL(n, COLUMNS) * CEIL(k, BLOCK) * sizeof(WeightBlock); }

/* W [N, K] into zeroed memory, as panels of `COLUMNS` outputs. */
long pack(const float *weight, long n, long k, WeightBlock *packed) {
    long blocks = CEIL(k, BLOCK);
    for (long row = 0; row < n; row++)
        for (long block = 0; block < blocks; block++) {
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
INLINE void tile(int rows, const InputBlock *x, const WeightBlock *w, long blocks, Floats totals[ROWS][2],
                 const char *ahead, int lines) {
    for (; blocks--; x++, w++, ahead += sizeof *w) {
        for (int line = 0; line < lines; line++) __builtin_prefetch(ahead + line * LINE, 0, 2);
        Ints sums[ROWS][2];
        EACH(row, rows) EACH(half, 2) sums[row][half] = ((const Ints *)w->start)[half];
        EACH_STEP(step) {
            Ints left = ((const Ints *)w->values[step])[0], right = ((const Ints *)w->values[step])[1];
            EACH(row, rows) {
                Ints four = (Ints){} + ((const int32_t *)x->values[row])[step];
                ADD_PRODUCTS(sums[row][0], four, left);
                ADD_PRODUCTS(sums[row][1], four, right);
            }
        }
        EACH(row, rows) EACH(half, 2) {
            Floats scaled = FLOATS(WIDENED(sums[row][half])) * ((const Floats *)w->scales)[half];
            totals[row][half] += scaled * x->scales[row];
        }
        KEEP_IN_MEMORY(totals);
    }
}

/* SiLU is x σ(x). GELU is within 5 parts in 10⁴ of x σ(1.596 x + 0.071 x³), far closer than int8 comes. */
INLINE Floats activated(Floats x, long activation) {
    Floats gate = activation == GELU ? x * (1.5957691f + 0.0713548f * x * x) : x;
    return x / (1 + exponential(-MAXIMA((Floats){} - 60, gate)));
}

/* `bias` has N values or is NULL. Returns -1 if memory runs out. */
long linear(const float *x, const WeightBlock *packed, const float *bias, float *y, long m, long n, long k,
            long activation, long threads) {
    long blocks = CEIL(k, BLOCK), tiles = CEIL(m, ROWS), panels = CEIL(n, COLUMNS);
    long groups = CEIL(tiles, TILES_AT_ONCE); /* of rows, each small enough to stay in the cache */
    InputBlock *inputs = aligned_alloc(LINE, (tiles * blocks + 1) * sizeof *inputs);
    if (!inputs) return -1;
#pragma omp parallel num_threads(threads)
    {
#pragma omp for schedule(static)
        for (long row = 0; row < m; row++)
            for (long block = 0; block < blocks; block++) {
                InputBlock *to = inputs + row / ROWS * blocks + block;
                int8_t *values = (int8_t *)to->values[row % ROWS];
                to->scales[row % ROWS] = quantise(x + row * k + block * BLOCK, k - block * BLOCK, values, 128);
            }
#pragma omp for schedule(guided, 2) nowait
        for (long job = 0; job < groups * panels; job++) {
            long group = job / panels, column = job % panels * COLUMNS, width = SMALLER(COLUMNS, n - column);
            long first = tiles * group / groups, last = tiles * (group + 1) / groups;
            const WeightBlock *w = packed + job % panels * blocks;
            Floats offsets[2] = {}, totals[ROWS][2];
            if (bias) memcpy(offsets, bias + column, width * sizeof(float));
            /* Weights come from main memory, so the first tiles share out the fetching of the next panel. */
            int all_lines = sizeof *w / LINE, share = CEIL(all_lines, last - first);
            for (long index = first; index < last; index++) {
                int rows = SMALLER(ROWS, m - index * ROWS), fetched = (index - first) * share;
                int lines = SMALLER(share, all_lines - fetched);
                const char *ahead = (const char *)(w + blocks) + fetched * LINE;
                float *out = y + index * ROWS * n + column;
                EACH(row, ROWS) EACH(half, 2) totals[row][half] = offsets[half];
                for (int row = 0; row < rows; row++) __builtin_prefetch(out + row * n, 1);
                EACH(count, ROWS) if (rows == count + 1) tile(count + 1, inputs + index * blocks, w, blocks, totals, ahead, lines);
                for (int row = 0; activation != NONE && row < rows; row++)
                    EACH(half, 2) totals[row][half] = activated(totals[row][half], activation);
                for (int row = 0; row < rows; row++)
                    if (width == COLUMNS) memcpy(out + row * n, totals[row], sizeof totals[row]);
                    else memcpy(out + row * n, totals[row], width * sizeof(float));
            }
        }
    }
    free(inputs);
    return 0;
}
