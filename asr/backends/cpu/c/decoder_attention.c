/* The few queries of a decoder step over a cache in fp16. The cost is reading it, so each head's part is fetched ahead,
 * read from memory once for all of a clip's beams, and only where the bias lets it count.
 *
 * Shapes: N queries, B clips, K beams, H heads, T frames, S tokens, d channels in a head, a multiple of 64.
 */
#include <math.h>
#include <string.h>

#include "threads.h"
#include "vectors.h"

enum { BLOCK = 64, CHANNELS_AT_ONCE = 8, AHEAD = 2048 /* values */ };
typedef uint16_t Half;

/* Adds a query's products with the first `used` of the keys [d, T] to `scores`. */
static void add_scores(const float *query, const Half *keys, Size frames, Size used, Size d, float *scores) {
    for (Size channel = 0; channel < d; channel += CHANNELS_AT_ONCE, keys += CHANNELS_AT_ONCE * frames) {
        Floats factors[CHANNELS_AT_ONCE];
        EACH(i, CHANNELS_AT_ONCE) factors[i] = (Floats){} + query[channel + i] / sqrtf(d);
        Size key = 0;
        for (; key + LANES <= used; key += LANES) {
            Floats sums[2] = {*(Floats *)(scores + key)};
            EACH(i, CHANNELS_AT_ONCE) sums[i % 2] += factors[i] * LOADED(keys + i * frames + key);
            *(Floats *)(scores + key) = sums[0] + sums[1];
            EACH(i, LANES / 4) __builtin_prefetch(keys + CHANNELS_AT_ONCE * (frames + key) + 32 * i);
        }
        for (; key < used; key++) EACH(i, CHANNELS_AT_ONCE) scores[key] += factors[i][0] * LOADED_ONE(keys + i * frames + key);
    }
}

/* In place, on a whole number of vectors. */
static void softmax(float *scores, Size count) {
    Floats *x = (Floats *)scores, peak = x[0], sums = {};
    for (Size i = 0; i < count / LANES; i++) peak = MAXIMA(peak, x[i]);
    float shift = largest(peak);
    for (Size i = 0; i < count / LANES; i++) sums += x[i] = exponential(x[i] - shift);
    float inverse = 1 / total(sums);
    for (Size i = 0; i < count / LANES; i++) x[i] *= inverse;
}

static void weighted_sum(const float *weights, const Half *values, Size used, Size d, float *context) {
    for (Size channel = 0; channel < d; channel += BLOCK) {
        Floats sums[BLOCK / LANES] = {};
        for (Size key = 0; key < used; key++) {
            const Half *row = values + key * d + channel;
            EACH(i, BLOCK / LANES) sums[i] += weights[key] * LOADED(row + i * LANES);
            EACH(i, 2) __builtin_prefetch(row + AHEAD + 32 * i);
        }
        EACH(i, BLOCK / LANES) ((Floats *)(context + channel))[i] = sums[i];
    }
}

typedef struct {
    const float *queries;
    const Half *keys, *values;
    const float *bias;
    float *context, *scratch;
    Size heads, d, width; /* of a thread's scores */
} Step;

typedef struct { Step step; const int64_t *owners; const Size *firsts; float *weights; Size frames; } CrossStep;

/* A job is a head, for one clip's run of queries. */
static void cross_attend_heads(const void *task, Size thread, Size first_job, Size end) {
    const CrossStep c = *(const CrossStep *)task;
    const Step s = c.step;
    float *scores = s.scratch + thread * s.width;
    for (Size job = first_job; job < end; job++) {
        Size run = job / s.heads, head = job % s.heads, clip = c.owners[c.firsts[run]], used = c.frames;
        const float *bias = s.bias + clip * c.frames;
        while (used > 1 && bias[used - 1] == -INFINITY) used--;
        Size cache = (clip * s.heads + head) * c.frames * s.d, padded = CEIL(used, LANES) * LANES;
        for (Size query = c.firsts[run]; query < c.firsts[run + 1]; query++) {
            Size row = query * s.heads + head;
            memcpy(scores, bias, used * sizeof(float));
            for (Size key = used; key < padded; key++) scores[key] = -INFINITY;
            add_scores(s.queries + row * s.d, s.keys + cache, c.frames, used, s.d, scores);
            softmax(scores, padded);
            weighted_sum(scores, s.values + cache, used, s.d, s.context + row * s.d);
            memcpy(c.weights + row * c.frames, scores, used * sizeof(float));
            memset(c.weights + row * c.frames + used, 0, (c.frames - used) * sizeof(float));
        }
    }
}

/* Queries and context are [N, H, d], `owners` [N] their clips, keys [B, H, d, T], values [B, H, T, d], the bias [B, T]
 * and the weights [N, H, T]. Returns -1 if memory runs out. */
Size cross_attend(const float *queries, const int64_t *owners, const Half *keys, const Half *values, const float *bias,
                  float *context, float *weights, Size count, Size heads, Size frames, Size d, Size threads) {
    void *scratch;
    Size width = CEIL(frames, 16) * 16 + 16;
    float *scores = allocate(threads * width * sizeof(float), &scratch);
    if (!scores) return -1;
    Size firsts[count + 1], runs = 0;
    for (Size query = 0; query < count; query++)
        if (!query || owners[query] != owners[query - 1]) firsts[runs++] = query;
    firsts[runs] = count;
    CrossStep step = {{queries, keys, values, bias, context, scores, heads, d, width}, owners, firsts, weights, frames};
    share_out(cross_attend_heads, &step, runs * heads, 1, threads);
    free(scratch);
    return 0;
}

typedef struct { Step step; Size beams, tokens, capacity; } SelfStep;

/* A job is a clip's head, for all of its beams. */
static void self_attend_heads(const void *task, Size thread, Size first_job, Size end) {
    const SelfStep own = *(const SelfStep *)task;
    const Step s = own.step;
    Size d = s.d, tokens = own.tokens, cache = own.capacity * d;
    float *scores = s.scratch + thread * 2 * s.width;
    int32_t *seen = (int32_t *)(scores + s.width);
    for (Size job = first_job; job < end; job++) {
        const Half *keys = s.keys + job * cache, *values = s.values + job * cache;
        for (Size row = job / s.heads * own.beams; row < (job / s.heads + 1) * own.beams; row++) {
            Size count = 0, place = (row * s.heads + job % s.heads) * d;
            const float *bias = s.bias + row * tokens;
            for (Size token = 0; token < tokens; token++) seen[count] = token, count += bias[token] != -INFINITY;
            for (Size i = 0; i < count; i++) {
                Floats sums = {};
                for (Size channel = 0, at = seen[i] * d; channel < d; channel += BLOCK, at += BLOCK) {
                    EACH(j, BLOCK / LANES) sums += ((const Floats *)(s.queries + place + channel))[j] * LOADED(keys + at + j * LANES);
                    EACH(j, 2) __builtin_prefetch(values + at + 32 * j), __builtin_prefetch(keys + cache + at + 32 * j);
                }
                scores[i] = total(sums) / sqrtf(d) + bias[seen[i]];
            }
            for (Size i = count; i < CEIL(count, LANES) * LANES; i++) scores[i] = -INFINITY;
            softmax(scores, CEIL(count, LANES) * LANES);
            for (Size channel = 0; channel < d; channel += BLOCK) {
                Floats sums[BLOCK / LANES] = {};
                for (Size i = 0; i < count; i++)
                    EACH(j, BLOCK / LANES) sums[j] += scores[i] * LOADED(values + seen[i] * d + channel + j * LANES);
                EACH(j, BLOCK / LANES) ((Floats *)(s.context + place + channel))[j] = sums[j];
            }
        }
    }
}

/* Each beam over its own ancestors, which its row of the bias [B, K, S] picks from all of the clip's tokens.
 * Queries and context are [B, K, H, d], and keys and values [B, H, capacity, d]. Returns -1 if memory runs out. */
Size self_attend(const float *queries, const Half *keys, const Half *values, const float *bias, float *context,
                 Size clips, Size beams, Size heads, Size tokens, Size capacity, Size d, Size threads) {
    void *scratch;
    Size width = CEIL(tokens, 16) * 16;
    float *scores = allocate(threads * 2 * width * sizeof(float), &scratch);
    if (!scores) return -1;
    SelfStep step = {{queries, keys, values, bias, context, scores, heads, d, width}, beams, tokens, capacity};
    share_out(self_attend_heads, &step, clips * heads, 2, threads);
    free(scratch);
    return 0;
}
