#include "pes.h"

#include <sched.h>
#include <unistd.h>

int thread_level = SHMEM_THREAD_SINGLE;
int out[LARGE], in[LARGE];
int *exposed;

enum { SYNC_ARRAYS = 256 };
static long sync_arrays[SYNC_ARRAYS][SHMEM_SYNC_SIZE];

void join_job(int *argc, char ***argv) {
    (void)argc;
    for (int i = 0; i < SYNC_ARRAYS; i++)
        for (int word = 0; word < SHMEM_SYNC_SIZE; word++)
            sync_arrays[i][word] = SHMEM_SYNC_VALUE;
    int provided = SHMEM_THREAD_SINGLE;
    if (thread_level == SHMEM_THREAD_SINGLE)
        shmem_init();
    else
        shmem_init_thread(thread_level, &provided);
    if (provided < thread_level)
        give_up("this OpenSHMEM lacks the thread support for", **argv);
    rank = shmem_my_pe();
    ranks = shmem_n_pes();
}

void leave_job(void) { shmem_finalize(); }

void relax(void) {
    /* Open MPI serves requests only while it waits for one of its own. */
    static int word;
    shmem_int_g(&word, right);
    sched_yield();
}

void pause_briefly(void) { usleep(200 * 1000); }

long *fresh_sync(void) {
    static int used;
    return sync_arrays[used++ % SYNC_ARRAYS];
}

static void reset(void) {
    renew_patterns();
    fill(out, LARGE, rank);
    blank(in, LARGE);
    blank(exposed, SYMMETRIC_INTS);
    shmem_barrier_all();
}

void open_memory(enum memory_kind kind) {
    static _Alignas(64) int statics[SYMMETRIC_INTS];
    exposed = kind == HEAP ? shmem_malloc(sizeof statics) : statics;
    reset();
}

void close_memory(enum memory_kind kind) {
    shmem_barrier_all();
    if (kind == HEAP)
        shmem_free(exposed);
}

void next_round(void) {
    shmem_barrier_all();
    reset();
}

void expect_put(const char *call, int count) {
    expect_filled(call, exposed + HERE, count, left);
    expect_blank(call, exposed + HERE - MARGIN, MARGIN);
    expect_blank(call, exposed + HERE + count, MARGIN);
}
