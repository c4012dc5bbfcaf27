/* Sizes, scratch memory and threads, the same with every compiler and on every system. */
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

typedef ptrdiff_t Size; /* as wide as a pointer, which `long` is not on Windows */

#define CEIL(a, b) (((a) + (b) - 1) / (b))
#define LARGER(a, b) ((a) > (b) ? (a) : (b))
#define SMALLER(a, b) ((a) < (b) ? (a) : (b))

enum { LINE = 64 /* bytes, of the cache */ };

/* Memory that starts on a line, or NULL. Give `whole` to `free`. */
static inline void *allocate(Size bytes, void **whole) {
    *whole = malloc(bytes + LINE);
    return *whole ? (char *)*whole + LINE - (uintptr_t)*whole % LINE : NULL;
}

/* Does the jobs from `first` to `end`. No two calls at one time have the same `thread`, which is below `threads`. */
typedef void Jobs(const void *task, Size thread, Size first, Size end);

/* Does `count` jobs on torch's threads, in runs that shrink to `least`, and returns when all are done. */
void share_out(Jobs *jobs, const void *task, Size count, Size least, Size threads);
