/* The widest vectors of this processor: NEON, AVX2 or AVX-512. A tile of `ROWS` rows by two vectors fills its registers. */
#include <stdint.h>

#if defined(__aarch64__)
#include <arm_neon.h>
#define NEON
#define LANES 4
#define ROWS 8 /* each also holds a vector of its inputs, whose lanes the products pick */
#elif defined(__AVX512BW__)
#include <immintrin.h>
#define LANES 16
#define ROWS 12
#define WIDE(name) _mm512_##name
typedef __m512i Register;
#else
#include <immintrin.h>
#define LANES 8
#define ROWS 6
#define WIDE(name) _mm256_##name
typedef __m256i Register;
#endif
#define COLUMNS (2 * LANES)

typedef float Floats __attribute__((vector_size(4 * LANES), aligned(4)));
typedef int32_t Ints __attribute__((vector_size(4 * LANES), aligned(4)));

#define INLINE static inline __attribute__((always_inline))
/* Unrolled: in a loop the compiler would keep some of a tile's sums in memory. */
#define EACH(index, count) _Pragma("GCC unroll 32") for (int index = 0; index < (count); index++)
#define KEEP_IN_MEMORY(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")
#define FLOATS(integers) __builtin_convertvector(integers, Floats)

#ifdef NEON
#define EACH_LANE(step) step(0) step(1) step(2) step(3) /* an instruction's lane must be a literal */
#define ROUNDED(floats) ((Ints)vcvtnq_s32_f32(floats))
#define MAXIMA(a, b) ((Floats)vmaxq_f32(a, b)) /* NaN, if either is */
#define LOADED(halves) ((Floats)vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(halves))))
#define LOADED_ONE(half) ((float)*(const __fp16 *)(half))
static const Ints LANE = {0, 1, 2, 3};
#define SWAPPED(x, distance) ((Floats)((distance) == 1 ? vrev64q_f32(x) : vextq_f32(x, x, 2)))
#else
/* In assembly, since the compiler would reorder the additions and then run out of registers. */
#define IN_ORDER(multiply, add, sums, a, b)                                                           \
    do {                                                                                              \
        Ints pairs;                                                                                   \
        __asm__(multiply " %3, %2, %1;" add " %1, %0, %0" : "+v"(sums), "=&v"(pairs) : "v"(a), "v"(b)); \
    } while (0)
#define ROUNDED(floats) ((Ints)WIDE(cvtps_epi32)(floats))
#define MAXIMA(a, b) WIDE(max_ps)(a, b) /* b, if either is NaN */
#define LOADED_ONE(half) _cvtsh_ss(*(half))
#if LANES == 16
#define LOADED(halves) _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i *)(halves)))
static const Ints LANE = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
#define SWAPPED(x, distance) _mm512_permutexvar_ps((Register)(LANE ^ (distance)), x)
#else
#define LOADED(halves) _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)(halves)))
static const Ints LANE = {0, 1, 2, 3, 4, 5, 6, 7};
#define SWAPPED(x, distance) _mm256_permutevar8x32_ps(x, (Register)(LANE ^ (distance)))
#endif
#endif

INLINE float largest(Floats x) {
    EACH(round, __builtin_ctz(LANES)) x = MAXIMA(x, SWAPPED(x, 1 << round));
    return x[0];
}

INLINE float total(Floats x) {
    EACH(round, __builtin_ctz(LANES)) x += SWAPPED(x, 1 << round);
    return x[0];
}

/* To 6 parts in 10⁵, for x below 80: a whole power of two, times Taylor's series for the rest. */
INLINE Floats exponential(Floats x) {
    x = MAXIMA((Floats){} - 60, x);
    Ints power = ROUNDED(x * 1.44269504f);
    Floats rest = x - FLOATS(power) * 0.69314718f;
    Floats series = 1 + rest * (1 + rest * (0.5f + rest * (1 / 6.0f + rest * (1 / 24.0f))));
    return series * (Floats)((power + 127) << 23);
}
