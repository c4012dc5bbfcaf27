/* The few queries of a decoder step over a cache in fp16. The cost is reading it, so each head's part is fetched ahead,
 * read from memory once for all of a clip's beams, and only where the bias lets it count.
 *
 * Shapes: N queries, B clips, K beams, H heads, T frames, S tokens, d channels in a head, a multiple of 64.
 */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "vectors.h"

enum { BLOCK = 64, CHANNELS_AT_ONCE = 8, AHEAD = 2048 /* values */ };
typedef uint16_t Half;

/* Adds a query's products with the first `used` of the keys [d, T] to `scores`. */
static void add_scores(const float *query, const Half *keys, long frames, long used, long d, float *scores) {
    for (long channel = 0; channel < d; channel += CHANNELS_AT_ONCE, keys += CHANNELS_AT_ONCE * frames) {
        Floats factors[CHANNELS_AT_ONCE];
        EACH(i, CHANNELS_AT_ONCE) factors[i] = (Floats){} + query[channel + i] / sqrtf(d);
        long key = 0;
        for (; key + LANES <= used; key += LANES) {
            Floats sums[2] = {*(Floats *)(scores + key)};
            EACH(i, CHANNELS_AT_ONCE) sums[i % 2] += factors[i] * LOADED(keys + i * frames + key);
            *(Floats *)(scores + key) = sums[0] + sums[1];
            EACH(i, LANES / 4) __builtin_prefetch(keys + CHANNELS_AT_ONCE * (frames + key) + 32 * i);
        }
        for (; key < used; key++) EACH(i, CHANNELS_AT_ONCE) scores[key] += factors[i][0] * _cvtsh_ss(keys[i * frames + key]);
    }
}

/* In place, on a whole number of vectors. */
static void softmax(float *scores, long count) {
    Floats *x = (Floats *)scores, peak = x[0], sums = {};
    for (long i = 0; i < count / LANES; i++) peak = MAXIMA(peak, x[i]);
    float shift = largest(peak);
    for (long i = 0; i < count / LANES; i++) sums += x[i] = exponential(x[i] - shift);
    float inverse = 1 / total(sums);
    for (long i = 0; i < count / LANES; i++) x[i] *= inverse;
}

static void weighted_sum(const float *weights, const Half *values, long used, long d, float *context) {
    for (long channel = 0; channel < d; channel += BLOCK) {
        Floats sums[BLOCK / LANES] = {};
        for (long key = 0; key < used; key++) {
            const Half *row = values + key * d + channel;
            EACH(i, BLOCK / LANES) sums[i] += weights[key] * LOADED(row + i * LANES);
            EACH(i, 2) __builtin_prefetch(row + AHEAD + 32 * i);
        }
        EACH(i, BLOCK / LANES) ((Floats *)(context + channel))[i] = sums[i];
    }
}

/* Queries and context are [N, H, d], `owners` [N] their clips, keys [B, H, d, T], values [B, H, T, d], the bias [B, T]
 * and the weights [N, H, T]. Returns -1 if memory runs out. */
long cross_attend(const float *queries, const int64_t *owners, const Half *keys, const Half *values, const float *bias,
                  float *context, float *weights, long count, long heads, long frames, long d, long threads) {
    long width = CEIL(frames, 16) * 16 + 16;
    float *scratch = aligned_alloc(64, threads * width * sizeof(float));
    if (!scratch) return -1;
#pragma omp parallel for num_threads(threads) schedule(dynamic, 2)
    for (long job = 0; job < count * heads; job++) {
        long first = job / heads, head = job % heads, clip = owners[first], used = frames;
        if (first && owners[first - 1] == clip) continue;
        while (used > 1 && bias[clip * frames + used - 1] == -INFINITY) used--;
        long cache = (clip * heads + head) * frames * d, padded = CEIL(used, LANES) * LANES;
        float *scores = scratch + omp_get_thread_num() * width;
        for (long row = job; row < count * heads && owners[row / heads] == clip; row += heads) {
            memcpy(scores, bias + clip * frames, used * sizeof(float));
            for (long key = used; key < padded; key++) scores[key] = -INFINITY;
            add_scores(queries + row * d, keys + cache, frames, used, d, scores);
            softmax(scores, padded);
            weighted_sum(scores, values + cache, used, d, context + row * d);
            memcpy(weights + row * frames, scores, used * sizeof(float));
            memset(weights + row * frames + used, 0, (frames - used) * sizeof(float));
        }
    }
    free(scratch);
    return 0;
}

/* Each beam over its own ancestors, which its row of the bias [B, K, S] picks from all of the clip's tokens.
 * Queries and context are [B, K, H, d], and keys and values [B, H, capacity, d]. Returns -1 if memory runs out. */
long self_attend(const float *queries, const Half *keys, const Half *values, const float *bias, float *context,
                 long clips, long beams, long heads, long tokens, long capacity, long d, long threads) {
    long width = CEIL(tokens, 16) * 16;
    float *scratch = aligned_alloc(64, threads * 2 * width * sizeof(float));
    if (!scratch) return -1;
#pragma omp parallel for num_threads(threads) schedule(dynamic, 2)
    for (long job = 0; job < clips * heads; job++) {
        float *scores = scratch + omp_get_thread_num() * 2 * width;
        int32_t *seen = (int32_t *)(scores + width);
        const Half *own_keys = keys + job * capacity * d, *own_values = values + job * capacity * d;
        for (long row = job / heads * beams; row < (job / heads + 1) * beams; row++) {
            long count = 0, place = (row * heads + job % heads) * d;
            for (long token = 0; token < tokens; token++) seen[count] = token, count += bias[row * tokens + token] != -INFINITY;
            for (long i = 0; i < count; i++) {
                Floats sums = {};
                for (long channel = 0, at = seen[i] * d; channel < d; channel += BLOCK, at += BLOCK) {
                    EACH(j, BLOCK / LANES) sums += ((const Floats *)(queries + place + channel))[j] * LOADED(own_keys + at + j * LANES);
                    EACH(j, 2) __builtin_prefetch(own_values + at + 32 * j), __builtin_prefetch(own_keys + capacity * d + at + 32 * j);
                }
                scores[i] = total(sums) / sqrtf(d) + bias[row * tokens + seen[i]];
            }
            for (long i = count; i < CEIL(count, LANES) * LANES; i++) scores[i] = -INFINITY;
            softmax(scores, CEIL(count, LANES) * LANES);
            for (long channel = 0; channel < d; channel += BLOCK) {
                Floats sums[BLOCK / LANES] = {};
                for (long i = 0; i < count; i++)
                    EACH(j, BLOCK / LANES) sums[j] += scores[i] * LOADED(own_values + seen[i] * d + channel + j * LANES);
                EACH(j, BLOCK / LANES) ((Floats *)(context + place + channel))[j] = sums[j];
            }
        }
    }
    free(scratch);
    return 0;
}
