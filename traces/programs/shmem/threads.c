/* Threads that use OpenSHMEM at once. */
#include "pes.h"

#include <pthread.h>

enum { THREADS = 2, ROUNDS = 20 };

__attribute__((constructor)) static void ask_for_threads(void) { thread_level = SHMEM_THREAD_MULTIPLE; }

static struct worker {
    pthread_t thread;
    shmem_ctx_t context;
} workers[THREADS];

static void *put_and_count(void *argument) {
    struct worker *worker = argument;
    int *place = exposed + HERE + (worker - workers) * SMALL, sent[SMALL], seen[SMALL];
    for (int round = 0; round < ROUNDS; round++) {
        fill(sent, SMALL, (worker - workers) * ROUNDS + round);
        shmem_ctx_int_put(worker->context, place, sent, SMALL, right);
        shmem_ctx_quiet(worker->context);
        shmem_ctx_int_get(worker->context, seen, place, SMALL, right);
        expect_equal("shmem_ctx_int_get", seen, sent, SMALL);
        shmem_ctx_int_atomic_fetch_inc(worker->context, exposed + FLAG, 0);
    }
    return NULL;
}

static void run_threads(void) {
    for (int i = 0; i < THREADS; i++)
        pthread_create(&workers[i].thread, NULL, put_and_count, &workers[i]);
    for (int i = 0; i < THREADS; i++)
        pthread_join(workers[i].thread, NULL);
    shmem_barrier_all();
    expect("the count", rank != 0 || exposed[FLAG] == BLANK + ranks * THREADS * ROUNDS);
}

SYMMETRIC_SCENARIO(on_the_default_context) {
    for (int i = 0; i < THREADS; i++)
        workers[i].context = SHMEM_CTX_DEFAULT;
    run_threads();
}

SYMMETRIC_SCENARIO(a_context_for_each_thread) {
    for (int i = 0; i < THREADS; i++)
        expect("shmem_ctx_create", shmem_ctx_create(0, &workers[i].context) == 0);
    run_threads();
    for (int i = 0; i < THREADS; i++)
        shmem_ctx_destroy(workers[i].context);
}
