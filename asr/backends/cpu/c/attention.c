/* softmax((QKᵀ + Q'Rᵀ)/√d + bias)V for one clip, with both products in int16: twice fp32's speed, and within 0.2% of it.
 *
 * Shapes: H heads, T frames, d channels in a head, a multiple of 64. Each 32-bit lane holds two values, `LANES` apart.
 */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "vectors.h"

enum { BLOCK = 64, STEPS = BLOCK / 2, AHEAD = 6 /* frames, which are a page apart and so not fetched unasked */ };
/* So that a block's sum of products stays below 2³¹. */
static const float MAX_QUERY = 4095, MAX_WEIGHT = 32767, MAX_VALUE = 1023;

typedef int32_t Left[ROWS][STEPS];
typedef int32_t Right[STEPS][COLUMNS];
typedef struct { const float *data; long head, frame; } Heads; /* [H, T, d], with its strides */
typedef struct { Right *blocks; float *scales; } Packed;

#ifdef __AVX512VNNI__
#define ADD_PRODUCTS(sums, a, b) sums = (Ints)_mm512_dpwssd_epi32((__m512i)sums, (__m512i)a, (__m512i)b)
#else
#define ADD_PRODUCTS(sums, a, b) IN_ORDER("vpmaddwd", "vpaddd", sums, a, b)
#endif

static void product(const Left *left, const Right *right, long blocks, Floats totals[ROWS][2]) {
    EACH(row, ROWS) EACH(half, 2) totals[row][half] = (Floats){};
    for (; blocks--; left++, right++) {
        Ints sums[ROWS][2] = {};
        EACH(step, STEPS) {
            Ints first = ((const Ints *)(*right)[step])[0], second = ((const Ints *)(*right)[step])[1];
            EACH(row, ROWS) {
                Ints two = (Ints){} + (*left)[row][step];
                ADD_PRODUCTS(sums[row][0], two, first);
                ADD_PRODUCTS(sums[row][1], two, second);
            }
        }
        EACH(row, ROWS) EACH(half, 2) totals[row][half] += FLOATS(sums[row][half]);
        KEEP_IN_MEMORY(totals);
    }
}

INLINE Ints paired(Floats low, Floats high) { return (ROUNDED(low) & 0xffff) | ROUNDED(high) << 16; }

/* Into runs of `STEPS` pairs, `stride` apart. Returns the scale. */
INLINE float quantise(const float *x, long d, int32_t *pairs, long stride) {
    const Floats *in = (const Floats *)x;
    Floats peak = {};
    for (long i = 0; i < d / LANES; i++) peak = MAXIMA(peak, MAXIMA(in[i], -in[i]));
    float scale = largest(peak) / MAX_QUERY + 1e-20f, inverse = 1 / scale;
    for (long i = 0; i < d / 2; i += LANES, in += 2)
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

static void pack_keys(Heads keys, long head, long count, long d, Packed to) {
    int32_t pairs[LANES][d / 2];
    for (long first = 0; first < count; first += LANES) {
        for (long key = first; key < first + LANES; key++) {
            const float *x = keys.data + head * keys.head + SMALLER(key, count - 1) * keys.frame;
            for (long i = 0; i < d; i += 16) __builtin_prefetch(x + AHEAD * keys.frame + i);
            to.scales[key] = quantise(x, d, pairs[key - first], STEPS);
        }
        int32_t *column = to.blocks[first / COLUMNS * (d / BLOCK)][0] + first % COLUMNS;
        for (long i = 0; i < d / 2; i += LANES) {
            Ints square[LANES];
            EACH(key, LANES) square[key] = *(Ints *)(pairs[key] + i);
            transpose(square);
            EACH(step, LANES) *(Ints *)(column + (i + step) * COLUMNS) = square[step];
        }
    }
}

static void pack_values(Heads values, long head, long count, long d, Packed to) {
    long blocks = CEIL(count, BLOCK);
    for (long channel = 0; channel < d; channel += LANES) {
        const float *x = values.data + head * values.head + channel;
        Floats peak = {};
#define VALUE(frame_) ((frame_) < count ? *(const Floats *)(x + (frame_) * values.frame) : (Floats){})
        for (long frame = 0; frame < count; frame++) peak = MAXIMA(peak, MAXIMA(VALUE(frame), -VALUE(frame)));
        Floats scale = *(Floats *)(to.scales + channel) = peak / MAX_VALUE + 1e-20f, inverse = 1 / scale;
        int32_t *column = to.blocks[channel / COLUMNS * blocks][0] + channel % COLUMNS;
        for (long i = 0; i < blocks * STEPS; i++) {
            long frame = i / LANES * COLUMNS + i % LANES;
            *(Ints *)(column + i * COLUMNS) = paired(VALUE(frame) * inverse, VALUE(frame + LANES) * inverse);
        }
    }
}

/* Of a tile of queries that begins at `first`, against the keys from `from` to `to`, into rows `width` apart. */
static void score(Heads queries, long head, long first, long count, long d, Packed keys, long from, long to,
                  float *scores, long width) {
    Left left[d / BLOCK];
    Floats totals[ROWS][2];
    float scales[ROWS];
    for (int row = 0; row < ROWS; row++) {
        const float *query = queries.data + head * queries.head + SMALLER(first + row, count - 1) * queries.frame;
        for (long i = 0; i < d; i += 16) __builtin_prefetch(query + ROWS * queries.frame + i, 0, 2);
        scales[row] = quantise(query, d, left[0][row], ROWS * STEPS) / sqrtf(d);
    }
    for (long key = from / COLUMNS * COLUMNS; key < to; key += COLUMNS) {
        product(left, keys.blocks + key / COLUMNS * (d / BLOCK), d / BLOCK, totals);
        EACH(row, ROWS) EACH(half, 2)
            ((Floats *)(scores + row * width + key))[half] = totals[row][half] * ((Floats *)(keys.scales + key))[half] * scales[row];
    }
}

/* One row's weights, before they are divided by the sum that it returns. */
INLINE float weigh(float *scores, const float *by_position, const float *bias, long padded, Left *weights, int row) {
    Floats peak = (Floats){} - INFINITY, sums = {};
    for (long key = 0; key < padded; key += LANES) {
        Floats *score = (Floats *)(scores + key), sum = *score + *(const Floats *)(bias + key);
        peak = MAXIMA(peak, *score = by_position ? sum + *(const Floats *)(by_position + key) : sum);
    }
    /* Apart, since a large peak would round their sum. The 8 covers the error of the exponential. */
    float top = largest(peak), gain = logf(MAX_WEIGHT - 8);
    for (long key = 0; key < padded; key += COLUMNS) {
        Floats low = exponential(((Floats *)(scores + key))[0] - top + gain);
        Floats high = exponential(((Floats *)(scores + key))[1] - top + gain);
        *(Ints *)(weights[key / BLOCK][row] + key % BLOCK / 2) = paired(low, high);
        sums += low + high;
    }
    return total(sums);
}

/* `inputs` are Q, K and V, and then Q' and the 2T - 1 relative keys R, or NULLs. `key_bias` is [T] or NULL.
 * The output is [T, H, d]. Returns -1 if memory runs out. */
long attend(const Heads *inputs, const float *key_bias, float *output, long heads, long frames, long d, long threads) {
    Heads queries = inputs[0], by_position = inputs[3];
    long padded = CEIL(frames, BLOCK) * BLOCK, tiles = CEIL(frames, ROWS), width = 2 * padded;
    /* A thread packs one head at a time, which then stays in its cache. Further threads share a head's tiles. */
    long shares = CEIL(threads, heads);
    /* In floats. Its keys, its values and its relative keys, which are twice as many; its scores, twice, and weights. */
    long part = padded * d / 2 + padded + d, per_thread = (by_position.data ? 4 : 2) * part + 3 * ROWS * width;
    float *bias = aligned_alloc(64, (padded + threads * per_thread) * sizeof(float));
    if (!bias) return -1;
    for (long key = 0; key < padded; key++) bias[key] = key >= frames ? -INFINITY : key_bias ? key_bias[key] : 0;
#define PACKED(index, parts) (Packed){(Right *)(parts_start + (index) * part), parts_start + (index) * part + (parts) * padded * d / 2}
#pragma omp parallel num_threads(threads)
    {
        float *scores = memset(bias + padded + omp_get_thread_num() * per_thread, 0, per_thread * sizeof(float));
        float *positions = scores + ROWS * width, *parts_start = scores + 3 * ROWS * width;
        Left *weights = (Left *)(positions + ROWS * width);
        Packed keys = PACKED(0, 1), values = PACKED(1, 1), relative = PACKED(2, 2);
        long packed_head = -1;
#pragma omp for schedule(dynamic, CEIL(tiles, shares)) nowait
        for (long job = 0; job < heads * tiles; job++) {
            long head = job / tiles, first = job % tiles * ROWS, rows = SMALLER(ROWS, frames - first);
            if (head != packed_head) {
                pack_keys(inputs[1], head, frames, d, keys);
                pack_values(inputs[2], packed_head = head, frames, d, values);
                if (by_position.data) pack_keys(inputs[4], head, 2 * frames - 1, d, relative);
            }
            score(queries, head, first, frames, d, keys, 0, frames, scores, width);
            if (by_position.data) /* query i finds key j in column T - 1 - i + j */
                score(by_position, head, first, frames, d, relative, frames - first - rows, 2 * frames - 1 - first, positions, width);
            float sums[ROWS];
            for (int row = 0; row < rows; row++) {
                const float *shifted = by_position.data ? positions + row * width + frames - 1 - first - row : NULL;
                sums[row] = weigh(scores + row * width, shifted, bias, padded, weights, row);
            }
            for (long channel = 0; channel < d; channel += COLUMNS) {
                Floats totals[ROWS][2], *scales = (Floats *)(values.scales + channel);
                product(weights, values.blocks + channel / COLUMNS * (padded / BLOCK), padded / BLOCK, totals);
                for (int row = 0; row < rows; row++) EACH(half, 2)
                    ((Floats *)(output + ((first + row) * heads + head) * d + channel))[half] = totals[row][half] * scales[half] / sums[row];
            }
        }
    }
    free(bias);
    return 0;
}
