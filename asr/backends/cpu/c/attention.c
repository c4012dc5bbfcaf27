/* softmax((QKᵀ + Q'Rᵀ)/√d + bias)V for one clip, with both products in int16: twice fp32's speed, and within 0.2% of it.
 *
 * Shapes: H heads, T frames, d channels in a head, a multiple of 64. Each 32-bit lane holds two values, `LANES` apart.
 */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "vectors.h"

enum { BLOCK = 64, STEPS = BLOCK / 2 };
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

static void pack_keys(Heads keys, long head, long count, long d, Packed to) {
    int32_t pairs[d / 2];
    for (long key = 0; key < count; key++) {
        to.scales[key] = quantise(keys.data + head * keys.head + key * keys.frame, d, pairs, STEPS);
        int32_t *column = to.blocks[key / COLUMNS * (d / BLOCK)][0] + key % COLUMNS;
        for (long i = 0; i < d / 2; i++) column[i * COLUMNS] = pairs[i];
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
    float shift = largest(peak) - logf(MAX_WEIGHT - 8); /* less the error of the exponential */
    for (long key = 0; key < padded; key += COLUMNS) {
        Floats low = exponential(((Floats *)(scores + key))[0] - shift);
        Floats high = exponential(((Floats *)(scores + key))[1] - shift);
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
    /* In floats. A head has its keys, values and relative keys, and a thread has its scores, twice, and its weights. */
    long part = padded * d / 2 + padded + d, per_head = (by_position.data ? 4 : 2) * part, per_thread = 3 * ROWS * width;
    float *bias = aligned_alloc(64, (padded + heads * per_head + threads * per_thread) * sizeof(float));
    if (!bias) return -1;
    for (long key = 0; key < padded; key++) bias[key] = key >= frames ? -INFINITY : key_bias ? key_bias[key] : 0;
#define PACKED(head, index, parts) \
    (Packed){(Right *)(bias + padded + (head) * per_head + (index) * part), \
             bias + padded + (head) * per_head + (index) * part + (parts) * padded * d / 2}
#pragma omp parallel num_threads(threads)
    {
        float *scores = bias + padded + heads * per_head + omp_get_thread_num() * per_thread;
        float *positions = scores + ROWS * width;
        Left *weights = (Left *)(positions + ROWS * width);
        memset(scores, 0, per_thread * sizeof(float));
#pragma omp for schedule(dynamic)
        for (long head = 0; head < heads; head++) {
            memset(bias + padded + head * per_head, 0, per_head * sizeof(float));
            pack_keys(inputs[1], head, frames, d, PACKED(head, 0, 1));
            pack_values(inputs[2], head, frames, d, PACKED(head, 1, 1));
            if (by_position.data) pack_keys(inputs[4], head, 2 * frames - 1, d, PACKED(head, 2, 2));
        }
#pragma omp for schedule(guided) nowait
        for (long job = 0; job < heads * tiles; job++) {
            long head = job / tiles, first = job % tiles * ROWS, rows = SMALLER(ROWS, frames - first);
            score(queries, head, first, frames, d, PACKED(head, 0, 1), 0, padded, scores, width);
            if (by_position.data) /* query i finds key j in column T - 1 - i + j */
                score(by_position, head, first, frames, d, PACKED(head, 2, 2), frames - first - rows,
                      2 * frames - 1 - first, positions, width);
            float sums[ROWS];
            for (int row = 0; row < rows; row++) {
                const float *shifted = by_position.data ? positions + row * width + frames - 1 - first - row : NULL;
                sums[row] = weigh(scores + row * width, shifted, bias, padded, weights, row);
            }
            Packed values = PACKED(head, 1, 1);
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
