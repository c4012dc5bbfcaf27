/* The widest vectors of this processor. A tile of `ROWS` rows by two vectors fills its registers. */
#include <immintrin.h>
#include <stdint.h>

#ifdef __AVX512BW__
#define LANES 16
#define ROWS 12
#define pair_products(a, b) ((Ints)_mm512_madd_epi16((__m512i)(a), (__m512i)(b)))
#else
#define LANES 8
#define ROWS 6
#define pair_products(a, b) ((Ints)_mm256_madd_epi16((__m256i)(a), (__m256i)(b)))
#endif

typedef float Floats __attribute__((vector_size(4 * LANES), aligned(4)));
typedef int32_t Ints __attribute__((vector_size(4 * LANES), aligned(4)));

#define INLINE static inline __attribute__((always_inline))
#define EACH(index, count) _Pragma("GCC unroll 32") for (int index = 0; index < (count); index++)
#define FLOATS(integers) __builtin_convertvector(integers, Floats)
#define CEIL(a, b) (((a) + (b) - 1) / (b))
#define LARGER(a, b) ((a) > (b) ? (a) : (b))
#define SMALLER(a, b) ((a) < (b) ? (a) : (b))
