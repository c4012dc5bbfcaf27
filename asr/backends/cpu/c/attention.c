/* softmax((QKᵀ + Q'Rᵀ)/√d + bias)V for one clip, with both products in int16: within 0.2% of fp32, and twice its speed on x86.
 *
 * Shapes: H heads, T frames, Q queries (the last of those frames), d channels in a head, a multiple of 64.
 * Each 32-bit lane holds two values, `LANES` apart.
 */
#include <math.h>
#include <string.h>

#include "threads.h"
#include "vectors.h"

enum { BLOCK = 64, STEPS = BLOCK / 2, AHEAD = 6 /* frames, which are a page apart and so not fetched unasked */ };
/* So that a block's sum of products stays below 2³¹. */
static const float MAX_QUERY = 4095, MAX_WEIGHT = 32767, MAX_VALUE = 1023;

typedef int32_t Left[ROWS][STEPS];
typedef int32_t Right[STEPS][COLUMNS];
typedef struct { const float *data; Size head, frame; } Heads; /* [H, T, d], with its strides */
typedef struct { Right *blocks; float *scales; } Packed;

#ifdef NEON
/* Its dot product is for int8, which is too coarse for attention, so this widens as it multiplies. */
INLINE void add_block(const Left left, const Right right, Ints sums[ROWS][2]) {
    for (int step = 0; step < STEPS; step += LANES) {
        int16x8_t inputs[ROWS];
        EACH(row, ROWS) inputs[row] = vld1q_s16((const int16_t *)(left[row] + step));
#define ADD_VALUES(values, lane)                                                                \
    EACH(row, ROWS) {                                                                           \
        sums[row][0] = vmlal_laneq_s16(sums[row][0], vget_low_s16(values), inputs[row], lane);  \
        sums[row][1] = vmlal_high_laneq_s16(sums[row][1], values, inputs[row], lane);           \
    }
#define ADD_STEP(lane)                                                                          \
    {                                                                                           \
        int16x8x2_t pairs = vld2q_s16((const int16_t *)right[step + lane]);                     \
        ADD_VALUES(pairs.val[0], 2 * lane) ADD_VALUES(pairs.val[1], 2 * lane + 1)               \
    }
        EACH_LANE(ADD_STEP)
    }
}
#else
#ifdef __AVX512VNNI__
#define ADD_PRODUCTS(sums, a, b) sums = (Ints)_mm512_dpwssd_epi32((__m512i)sums, (__m512i)a, (__m512i)b)
#else
#define ADD_PRODUCTS(sums, a, b) IN_ORDER("vpmaddwd", "vpaddd", sums, a, b)
#endif

INLINE void add_block(const Left left, const Right right, Ints sums[ROWS][2]) {
    EACH(step, STEPS) {
        Ints first = ((const Ints *)right[step])[0], second = ((const Ints *)right[step])[1];
        EACH(row, ROWS) {
            Ints two = (Ints){} + left[row][step];
            ADD_PRODUCTS(sums[row][0], two, first);
            ADD_PRODUCTS(sums[row][1], two, second);
        }
    }
}
#endif

static void product(const Left *left, const Right *right, Size blocks, Floats totals[ROWS][2]) {
    EACH(row, ROWS) EACH(half, 2) totals[row][half] = (Floats){};
    for (; blocks--; left++, right++) {
        Ints sums[ROWS][2] = {};
        add_block(*left, *right, sums);
        EACH(row, ROWS) EACH(half, 2) totals[row][half] += FLOATS(sums[row][half]);
        KEEP_IN_MEMORY(totals);
    }
}

INLINE Ints paired(Floats low, Floats high) { return (ROUNDED(low) & 0xffff) | ROUNDED(high) << 16; }

/* Into runs of `STEPS` pairs, `stride` apart. Returns the scale. */
INLINE float quantise(const float *x, Size d, int32_t *pairs, Size stride) {
    const Floats *in = (const Floats *)x;
    Floats peak = {};
    for (Size i = 0; i < d / LANES; i++) peak = MAXIMA(peak, MAXIMA(in[i], -in[i]));
    float scale = largest(peak) / MAX_QUERY + 1e-20f, inverse = 1 / scale;
    for (Size i = 0; i < d / 2; i += LANES, in += 2)
        *(Ints *)(pairs + i / STEPS * stride + i % STEPS) = paired(in[0] * inverse, in[1] * inverse);
    return scale;
}

/* Rows become columns, by exchanging ever larger blocks across the diagonal. */
INLINE void transpose(Ints rows[LANES]) {
    EACH(round, __builtin_ctz(LANES)) EACH(row, LANES) {
        int size = 1 << round;
        if (row & size) continue;
        Ints upper = rows[row], lower = rows[row + size], is_right = (LANE & size) != 0;
        rows[row] = (upper & ~is_right) | ((Ints)SWAPPED((Floats)lower, size) & is_right);
        rows[row + size] = (lower & is_right) | ((Ints)SWAPPED((Floats)upper, size) & ~is_right);
    }
}

static void pack_keys(Heads keys, Size head, Size count, Size d, Packed to) {
    int32_t pairs[LANES][d / 2];
    for (Size first = 0; first < count; first += LANES) {
        for (Size key = first; key < first + LANES; key++) {
            const float *x = keys.data + head * keys.head + SMALLER(key, count - 1) * keys.frame;
            for (Size i = 0; i < d; i += 16) __builtin_prefetch(x + AHEAD * keys.frame + i);
            to.scales[key] = quantise(x, d, pairs[key - first], STEPS);
        }
        int32_t *column = to.blocks[first / COLUMNS * (d / BLOCK)][0] + first % COLUMNS;
        for (Size i = 0; i < d / 2; i += LANES) {
            Ints square[LANES];
            EACH(key, LANES) square[key] = *(Ints *)(pairs[key] + i);
            transpose(square);
            EACH(step, LANES) *(Ints *)(column + (i + step) * COLUMNS) = square[step];
        }
    }
}

static void pack_values(Heads values, Size head, Size count, Size d, Packed to) {
    Size blocks = CEIL(count, BLOCK);
    for (Size channel = 0; channel < d; channel += LANES) {
        const float *x = values.data + head * values.head + channel;
        Floats peak = {};
#define VALUE(frame_) ((frame_) < count ? *(const Floats *)(x + (frame_) * values.frame) : (Floats){})
        for (Size frame = 0; frame < count; frame++) peak = MAXIMA(peak, MAXIMA(VALUE(frame), -VALUE(frame)));
        Floats scale = *(Floats *)(to.scales + channel) = peak / MAX_VALUE + 1e-20f, inverse = 1 / scale;
        int32_t *column = to.blocks[channel / COLUMNS * blocks][0] + channel % COLUMNS;
        for (Size i = 0; i < blocks * STEPS; i++) {
            Size frame = i / LANES * COLUMNS + i % LANES;
            *(Ints *)(column + i * COLUMNS) = paired(VALUE(frame) * inverse, VALUE(frame + LANES) * inverse);
        }
    }
}

/* Of a tile of queries that begins at `first`, against the keys from `from` to `to`, into rows `width` apart. */
static void score(Heads queries, Size head, Size first, Size count, Size d, Packed keys, Size from, Size to,
                  float *scores, Size width) {
    Left left[d / BLOCK];
    Floats totals[ROWS][2];
    float scales[ROWS];
    for (int row = 0; row < ROWS; row++) {
        const float *query = queries.data + head * queries.head + SMALLER(first + row, count - 1) * queries.frame;
        for (Size i = 0; i < d; i += 16) __builtin_prefetch(query + ROWS * queries.frame + i, 0, 2);
        scales[row] = quantise(query, d, left[0][row], ROWS * STEPS) / sqrtf(d);
    }
    for (Size key = from / COLUMNS * COLUMNS; key < to; key += COLUMNS) {
        product(left, keys.blocks + key / COLUMNS * (d / BLOCK), d / BLOCK, totals);
        EACH(row, ROWS) EACH(half, 2)
            ((Floats *)(scores + row * width + key))[half] = totals[row][half] * ((Floats *)(keys.scales + key))[half] * scales[row];
    }
}

/* One row's weights, before they are divided by the sum that it returns. */
INLINE float weigh(float *scores, const float *by_position, const float *bias, Size padded, Left *weights, int row) {
    Floats peak = (Floats){} - INFINITY, sums = {};
    for (Size key = 0; key < padded; key += LANES) {
        Floats *score = (Floats *)(scores + key), sum = *score + *(const Floats *)(bias + key);
        peak = MAXIMA(peak, *score = by_position ? sum + *(const Floats *)(by_position + key) : sum);
    }
    /* Apart, since a large peak would round their sum. The 8 covers the error of the exponential. */
    float top = largest(peak), gain = logf(MAX_WEIGHT - 8);
    for (Size key = 0; key < padded; key += COLUMNS) {
        Floats low = exponential(((Floats *)(scores + key))[0] - top + gain);
        Floats high = exponential(((Floats *)(scores + key))[1] - top + gain);
        *(Ints *)(weights[key / BLOCK][row] + key % BLOCK / 2) = paired(low, high);
        sums += low + high;
    }
    return total(sums);
}

typedef struct {
    Heads queries, keys, values, by_position, relative;
    const float *bias;
    float *scratch, *output;
    Size heads, count, frames, d, shares;
    Size part, per_thread; /* floats of scratch: for packed keys or values, and in all */
} Attention;

/* A job is a share of a head's tiles. The thread packs that head, which then stays in its cache. */
static void attend_shares(const void *task, Size thread, Size first_job, Size end) {
    const Attention a = *(const Attention *)task;
    Size count = a.count, frames = a.frames, d = a.d;
    Size padded = CEIL(frames, BLOCK) * BLOCK, tiles = CEIL(count, ROWS), width = 2 * padded;
    float *scores = memset(a.scratch + thread * a.per_thread, 0, a.per_thread * sizeof(float));
    float *positions = scores + ROWS * width, *parts = scores + 3 * ROWS * width;
    Left *weights = (Left *)(positions + ROWS * width);
#define PACKED(index, count) (Packed){(Right *)(parts + (index) * a.part), parts + (index) * a.part + (count) * padded * d / 2}
    Packed keys = PACKED(0, 1), values = PACKED(1, 1), relative = PACKED(2, 2);
    for (Size job = first_job; job < end; job++) {
        Size head = job / a.shares, share = job % a.shares;
        pack_keys(a.keys, head, frames, d, keys);
        pack_values(a.values, head, frames, d, values);
        if (a.by_position.data) pack_keys(a.relative, head, frames + count - 1, d, relative);
        for (Size tile = tiles * share / a.shares; tile < tiles * (share + 1) / a.shares; tile++) {
            Size first = tile * ROWS, rows = SMALLER(ROWS, count - first);
            score(a.queries, head, first, count, d, keys, 0, frames, scores, width);
            if (a.by_position.data) /* query i finds key j in column Q - 1 - i + j */
                score(a.by_position, head, first, count, d, relative, count - first - rows, frames + count - 1 - first, positions, width);
            float sums[ROWS];
            for (int row = 0; row < rows; row++) {
                const float *shifted = a.by_position.data ? positions + row * width + count - 1 - first - row : NULL;
                sums[row] = weigh(scores + row * width, shifted, a.bias, padded, weights, row);
            }
            for (Size channel = 0; channel < d; channel += COLUMNS) {
                Floats totals[ROWS][2], *scales = (Floats *)(values.scales + channel);
                product(weights, values.blocks + channel / COLUMNS * (padded / BLOCK), padded / BLOCK, totals);
                for (int row = 0; row < rows; row++) EACH(half, 2)
                    ((Floats *)(a.output + ((first + row) * a.heads + head) * d + channel))[half] = totals[row][half] * scales[half] / sums[row];
            }
        }
    }
}

/* Q, K and V, and then Q' and the 2T - 1 relative keys R, or NULLs. `strides` has each one's, for heads and for frames.
 * `key_bias` is [T] or NULL. The output is [Q, H, d]. Returns -1 if memory runs out. */
Size attend(const float *queries, const float *keys, const float *values, const float *by_position, const float *relative,
            const int64_t strides[][2], const float *key_bias, float *output, Size heads, Size count, Size frames, Size d,
            Size threads) {
    Size padded = CEIL(frames, BLOCK) * BLOCK, part = padded * d / 2 + padded + d;
    /* Its keys, its values and its relative keys, which are twice as many; its scores, twice, and weights. */
    Size per_thread = (by_position ? 4 : 2) * part + 3 * ROWS * 2 * padded, shares = CEIL(threads, heads);
    void *scratch;
    float *bias = allocate((padded + threads * per_thread) * sizeof(float), &scratch);
    if (!bias) return -1;
    for (Size key = 0; key < padded; key++) bias[key] = key >= frames ? -INFINITY : key_bias ? key_bias[key] : 0;
#define HEADS(data, index) (data ? (Heads){data, strides[index][0], strides[index][1]} : (Heads){})
    Attention attention = {HEADS(queries, 0), HEADS(keys, 1), HEADS(values, 2), HEADS(by_position, 3), HEADS(relative, 4),
                           bias, bias + padded, output, heads, count, frames, d, shares, part, per_thread};
    share_out(attend_shares, &attention, heads * shares, 1, threads);
    free(scratch);
    return 0;
}
