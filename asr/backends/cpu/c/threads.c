/* The kernels borrow torch's threads through its stable C interface. So they need no OpenMP, which Apple's compiler lacks,
 * and start no second pool that would compete with the first.
 */
#include "threads.h"

typedef int32_t ParallelFor(int64_t first, int64_t end, int64_t grain, void (*work)(int64_t, int64_t, void *), void *context);
typedef struct { Jobs *jobs; const void *task; Size count, least, threads, next; } Queue;

static ParallelFor *parallel_for;

/* Called once, with `torch_parallel_for`. */
Size lend_threads(ParallelFor *function) {
    parallel_for = function;
    return 0;
}

static void drain(int64_t thread, int64_t end, void *context) {
    Queue *queue = context;
    for (;;) {
        Size left = queue->count - __atomic_load_n(&queue->next, __ATOMIC_RELAXED);
        Size size = LARGER(queue->least, left / (2 * queue->threads));
        Size first = __atomic_fetch_add(&queue->next, size, __ATOMIC_RELAXED);
        if (first >= queue->count) return;
        queue->jobs(queue->task, thread, first, SMALLER(first + size, queue->count));
    }
}

void share_out(Jobs *jobs, const void *task, Size count, Size least, Size threads) {
    Queue queue = {jobs, task, count, least, SMALLER(threads, CEIL(count, least)), 0};
    if (queue.threads > 1) parallel_for(0, queue.threads, 1, drain, &queue);
    else jobs(task, 0, 0, count);
}
