/* Loops in which one rank talks to itself, for callgrind to count. It dumps each under the loop's name and
 * its number of calls.
 *
 * The counts are of a long job's steady state, and do not depend on the load: the buffers are from mmap, the
 * process has an idle thread and a window, the budgets have been spent, and the clock stands still, so that
 * none refills. */
#include "scenario.h"

#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
#include <valgrind/callgrind.h>

enum { WARM_ROUNDS = 100, COUNTED_ROUNDS = 100, MOST_PAIRS = 64, BUFFERS = 256, VECTOR = 256, LARGE = 1 << 20 };

static struct timespec stopped_at;

int clock_gettime(clockid_t clock, struct timespec *time) {
    if (clock != CLOCK_MONOTONIC || !stopped_at.tv_sec)
        return syscall(SYS_clock_gettime, clock, time);
    *time = stopped_at;
    return 0;
}

static uint64_t *sent, *received;
static MPI_Request requests[2 * MOST_PAIRS];

static void exchange(int pairs, int count, MPI_Datatype type) {
    for (int i = 0; i < pairs; i++)
        MPI_Irecv(received + i * count, count, type, 0, i, WORLD, &requests[i]);
    for (int i = 0; i < pairs; i++)
        MPI_Isend(sent + i * count, count, type, 0, i, WORLD, &requests[pairs + i]);
    MPI_Waitall(2 * pairs, requests, MPI_STATUSES_IGNORE);
}

static void *stay_idle(void *unused) {
    for (;;)
        pause();
    return unused;
}

static void reach_steady_state(void) {
    enum { READ_BUDGET = 1 << 30 };
    pthread_t idle;
    pthread_create(&idle, NULL, stay_idle, NULL);
    MPI_Win unused;
    MPI_Win_allocate(LARGE, 1, MPI_INFO_NULL, WORLD, &sent, &unused);
    sent = mmap(NULL, 2 * LARGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    received = sent + LARGE / sizeof *sent;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    stopped_at = now;
    for (int size = LARGE; size >= 256; size /= 64)
        for (int round = 0; round < READ_BUDGET / LARGE / 4; round++) {
            sent[0]++;
            exchange(1, size, MPI_BYTE);
        }
    CALLGRIND_START_INSTRUMENTATION;
}

/* One loop makes all rounds, so that those which are counted have no new call stack. */
static void repeat(void (*make_calls)(void)) {
    for (volatile int round = 0; round < WARM_ROUNDS + COUNTED_ROUNDS; round++) {
        if (round == WARM_ROUNDS)
            CALLGRIND_ZERO_STATS;
        for (int i = 0; i < MOST_PAIRS; i++)
            sent[i]++;
        CALLGRIND_TOGGLE_COLLECT;
        make_calls();
        CALLGRIND_TOGGLE_COLLECT;
        expect("the first word", received[0] == sent[0]);
    }
}

static void count(const char *name, int calls, void (*make_calls)(void)) {
    if (!sent)
        reach_steady_state();
    char label[64];
    snprintf(label, sizeof label, "%s %d", name, calls * COUNTED_ROUNDS);
    repeat(make_calls);
    CALLGRIND_DUMP_STATS_AT(label);
}

#define LOOP(name, calls)                                                                                    \
    static void round_of_##name(void);                                                                       \
    SCENARIO(name) { count(#name, calls, round_of_##name); }                                                 \
    static void round_of_##name(void)

LOOP(blocking, 2) {
    MPI_Send(sent, 8, MPI_BYTE, 0, 0, WORLD);
    MPI_Recv(received, 8, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
}

/* No call is like an earlier one, so each is decoded and described. */
LOOP(varying, 2) {
    static int at;
    at++;
    sent[at] = sent[0];
    MPI_Send(sent + at, 8, MPI_BYTE, 0, 0, WORLD);
    MPI_Recv(received + at, 8, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
    received[0] = received[at];
}

LOOP(combined, 1) {
    MPI_Sendrecv(sent, 256, MPI_BYTE, 0, 0, received, 256, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
}

LOOP(all_reduce, 1) { MPI_Allreduce(sent, received, 1, MPI_UINT64_T, MPI_SUM, WORLD); }

LOOP(pending_2, 3) { exchange(1, 1, MPI_UINT64_T); }
LOOP(pending_16, 17) { exchange(8, 1, MPI_UINT64_T); }
LOOP(pending_128, 129) { exchange(MOST_PAIRS, 1, MPI_UINT64_T); }

LOOP(persistent, 2) {
    static MPI_Request pair[2];
    if (!pair[0]) {
        MPI_Recv_init(received, 8, MPI_BYTE, 0, 0, WORLD, &pair[0]);
        MPI_Send_init(sent, 8, MPI_BYTE, 0, 0, WORLD, &pair[1]);
    }
    MPI_Startall(2, pair);
    MPI_Waitall(2, pair, MPI_STATUSES_IGNORE);
}

LOOP(vector, 3) {
    static MPI_Datatype every_other;
    if (!every_other) {
        MPI_Type_vector(VECTOR, 1, 2, MPI_UINT64_T, &every_other);
        MPI_Type_commit(&every_other);
    }
    exchange(1, 1, every_other);
}

/* Each of these calls must get a descriptor, as those of the first loop do. */
LOOP(many_buffers, 2 * BUFFERS) {
    for (int i = 0; i < BUFFERS; i++) {
        MPI_Send(sent + i, 8, MPI_BYTE, 0, 0, WORLD);
        MPI_Recv(received + i, 8, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
    }
}

static MPI_Win window;

static void put_and_fence_once(void) {
    MPI_Put(sent, 8, MPI_BYTE, 0, 0, 8, MPI_BYTE, window);
    MPI_Win_fence(0, window);
}

SCENARIO(put_and_fence) {
    if (!sent)
        reach_steady_state();
    uint64_t *own = received;
    MPI_Win_allocate(4096, 1, MPI_INFO_NULL, WORLD, &received, &window);
    MPI_Win_fence(0, window);
    count("put_and_fence", 2, put_and_fence_once);
    MPI_Win_free(&window);
    received = own;
}
