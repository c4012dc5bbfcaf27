/* Runs the kernels for a test on another processor. It reads calls from standard input, and answers on standard output.
 *
 * A call is the kernel's name in 16 bytes; the number of buffers, and each one's size and bytes; and for each of the
 * `ARGUMENTS` its buffer and its offset there, or -1 and a number. The answer is the result, and every buffer's bytes.
 */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ARGUMENTS = 13, MAX_THREADS = 64 };
typedef int64_t N;
typedef N Kernel(N, N, N, N, N, N, N, N, N, N, N, N, N);
typedef struct { void (*work)(N, N, void *); void *context; N index; } Thread;

Kernel packed_bytes, pack, linear, feed_forward, attend, cross_attend, self_attend;
N lend_threads(void *);

static void *run(void *given) {
    Thread *thread = given;
    thread->work(thread->index, thread->index + 1, thread->context);
    return NULL;
}

static int32_t parallel_for(N first, N end, N grain, void (*work)(N, N, void *), void *context) {
    pthread_t handles[MAX_THREADS];
    Thread threads[MAX_THREADS];
    for (N i = first; i < end; i++) threads[i] = (Thread){work, context, i}, pthread_create(handles + i, NULL, run, threads + i);
    for (N i = first; i < end; i++) pthread_join(handles[i], NULL);
    return 0;
}

static N number(void) {
    N value;
    if (!fread(&value, sizeof value, 1, stdin)) exit(1);
    return value;
}

int main(void) {
    lend_threads(parallel_for);
    for (char name[16]; fread(name, sizeof name, 1, stdin); fflush(stdout)) {
        N count = number(), sizes[ARGUMENTS], a[ARGUMENTS];
        char *buffers[ARGUMENTS];
        for (N i = 0; i < count; i++) {
            buffers[i] = malloc(sizes[i] = number());
            if (fread(buffers[i], 1, sizes[i], stdin) != sizes[i]) return 1;
        }
        for (N i = 0; i < ARGUMENTS; i++) {
            N buffer = number();
            a[i] = number() + (buffer < 0 ? 0 : (N)buffers[buffer]);
        }
#define OR(kernel) !strcmp(name, #kernel) ? kernel :
        Kernel *kernel = OR(packed_bytes) OR(pack) OR(linear) OR(feed_forward) OR(attend) OR(cross_attend) OR(self_attend) NULL;
        N result = kernel(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11], a[12]);
        fwrite(&result, sizeof result, 1, stdout);
        for (N i = 0; i < count; i++) fwrite(buffers[i], 1, sizes[i], stdout), free(buffers[i]);
    }
    return 0;
}
