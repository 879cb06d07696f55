/* The loops whose cost the benchmarks compare with EZTrace's, in the state of a long job: the buffers are
 * from mmap, the budgets are spent, and there is an idle thread and a window.
 *
 * The latency between two cores drifts by more than a tool adds. So each loop takes turns with one that calls
 * straight into the MPI's file, which LIBRARY names, and which no tool sees. Rank 0 prints the name, the
 * size, and the nanoseconds of a round in the median turn of each. */
#include "scenario.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { LARGE = 1 << 20, WINDOW = 8 << 20, MOST_PAIRS = 16, MOST_TURNS = 101, OFFSETS = 16 };

#define EACH_FUNCTION(X)                                                                                     \
    X(Send)                                                                                                  \
    X(Recv)                                                                                                  \
    X(Sendrecv)                                                                                              \
    X(Isend)                                                                                                 \
    X(Irecv)                                                                                                 \
    X(Waitall)                                                                                               \
    X(Send_init)                                                                                             \
    X(Recv_init) X(Startall) X(Request_free) X(Allreduce) X(Bcast) X(Barrier) X(Win_allocate) X(Win_fence)   \
        X(Win_lock_all) X(Win_unlock_all) X(Win_flush) X(Put) X(Accumulate)

/* The functions that a tool sees, or those that it does not, with their own objects. */
static struct mpi {
#define DECLARE(name) __typeof__(&MPI_##name) name;
    EACH_FUNCTION(DECLARE)
    MPI_Win window;
    MPI_Request persistent[2];
} seen, unseen;

static uint64_t *sent, *received;
static int bytes;
static MPI_Datatype scattered;

static void *stay_idle(void *unused) {
    for (;;)
        pause();
    return unused;
}

static void exchange(struct mpi *mpi, int pairs, int count, MPI_Datatype type) {
    MPI_Request requests[2 * MOST_PAIRS];
    for (int i = 0; i < pairs; i++)
        mpi->Irecv(received + i * bytes / 8, count, type, left, i, WORLD, &requests[i]);
    for (int i = 0; i < pairs; i++)
        mpi->Isend(sent + i * bytes / 8, count, type, right, i, WORLD, &requests[pairs + i]);
    mpi->Waitall(2 * pairs, requests, MPI_STATUSES_IGNORE);
}

/* Each round sends other words than the last. */
static void change_words(void) {
    for (int i = 0; i < (bytes <= 256 ? MOST_PAIRS : 1); i++)
        for (int at = 0; at < bytes / 8; at += 128)
            sent[i * bytes / 8 + at] += 1 + i;
}

static void set_up(void) {
    void *library = dlopen(getenv("LIBRARY") ?: "", RTLD_LAZY | RTLD_NOLOAD), *memory;
#define FIND(name) seen.name = MPI_##name, unseen.name = dlsym(library, "PMPI_" #name);
    EACH_FUNCTION(FIND)
    sent = mmap(NULL, 2 * LARGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    received = sent + LARGE / sizeof *sent;
    pthread_t idle;
    pthread_create(&idle, NULL, stay_idle, NULL);
    seen.Win_allocate(WINDOW, 1, MPI_INFO_NULL, WORLD, &memory, &seen.window);
    unseen.Win_allocate(WINDOW, 1, MPI_INFO_NULL, WORLD, &memory, &unseen.window);
    for (bytes = LARGE; bytes >= 256; bytes /= 64)
        for (int round = 0; round < 500; round++) {
            change_words();
            exchange(&seen, 1, bytes, MPI_BYTE);
        }
}

static double time_turn(struct mpi *mpi, void (*round)(struct mpi *), int rounds) {
    unseen.Barrier(WORLD);
    double start = MPI_Wtime();
    for (int i = 0; i < rounds; i++) {
        change_words();
        round(mpi);
    }
    return (MPI_Wtime() - start) * 1e9 / rounds;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The first turns are not counted. */
static void measure(const char *name, int size, int rounds, int warm_turns, void (*round)(struct mpi *)) {
    double times[2][MOST_TURNS];
    int turns = setting("TURNS", 21) % (MOST_TURNS + 1);
    bytes = size;
    for (int turn = 0; turn < warm_turns; turn++)
        time_turn(&seen, round, rounds);
    for (int turn = 0; turn < turns; turn++)
        for (int i = 0; i < 2; i++)
            times[i][turn] = time_turn(i ? &unseen : &seen, round, rounds);
    for (int i = 0; i < 2; i++)
        qsort(times[i], turns, sizeof(double), ascending);
    if (rank == 0)
        printf("LOOP %s %d %.1f %.1f\n", name, size, times[0][turns / 2], times[1][turns / 2]);
}

static void blocking(struct mpi *mpi) {
    if (rank % 2 == 0)
        mpi->Send(sent, bytes, MPI_BYTE, right, 0, WORLD);
    mpi->Recv(received, bytes, MPI_BYTE, left, 0, WORLD, MPI_STATUS_IGNORE);
    if (rank % 2 == 1)
        mpi->Send(sent, bytes, MPI_BYTE, right, 0, WORLD);
}

static void combined(struct mpi *mpi) {
    mpi->Sendrecv(sent, bytes, MPI_BYTE, right, 0, received, bytes, MPI_BYTE, left, 0, WORLD,
                  MPI_STATUS_IGNORE);
}

static void persistent(struct mpi *mpi) {
    mpi->Startall(2, mpi->persistent);
    mpi->Waitall(2, mpi->persistent, MPI_STATUSES_IGNORE);
}

static void pending_2(struct mpi *mpi) { exchange(mpi, 1, bytes, MPI_BYTE); }
static void pending_32(struct mpi *mpi) { exchange(mpi, MOST_PAIRS, bytes, MPI_BYTE); }
static void strided(struct mpi *mpi) { exchange(mpi, 1, 1, scattered); }
static void broadcast(struct mpi *mpi) { mpi->Bcast(rank == 0 ? sent : received, bytes, MPI_BYTE, 0, WORLD); }
static void all_reduce(struct mpi *mpi) {
    mpi->Allreduce(sent, received, bytes / 8, MPI_INT64_T, MPI_SUM, WORLD);
}

/* The words are small numbers if they are read as integers, and would be subnormal as doubles. */
static void all_reduce_doubles(struct mpi *mpi) {
    for (int at = 0; at < bytes / 8; at += 128)
        sent[at] |= 1ul << 62;
    mpi->Allreduce(sent, received, bytes / 8, MPI_DOUBLE, MPI_SUM, WORLD);
}

SCENARIO(short_calls) {
    enum { ROUNDS = 5000, WARM = 3 };
    if (!sent)
        set_up();
    for (int size = 8; size <= 256; size *= 32) {
        for (struct mpi *mpi = &seen; mpi; mpi = mpi == &seen ? &unseen : NULL) {
            mpi->Recv_init(received, size, MPI_BYTE, left, 0, WORLD, &mpi->persistent[0]);
            mpi->Send_init(sent, size, MPI_BYTE, right, 0, WORLD, &mpi->persistent[1]);
        }
        measure("blocking", size, ROUNDS, WARM, blocking);
        measure("combined", size, ROUNDS, WARM, combined);
        measure("pending_2", size, ROUNDS, WARM, pending_2);
        measure("pending_32", size, ROUNDS / 10, WARM, pending_32);
        measure("persistent", size, ROUNDS, WARM, persistent);
        measure("all_reduce", size, ROUNDS, WARM, all_reduce);
        measure("broadcast", size, ROUNDS, WARM, broadcast);
        for (int i = 0; i < 2; i++) {
            seen.Request_free(&seen.persistent[i]);
            unseen.Request_free(&unseen.persistent[i]);
        }
    }
}

SCENARIO(long_calls) {
    enum { STRIDED = 8 << 10 };
    if (!sent)
        set_up();
    MPI_Type_vector(STRIDED / 8, 1, 2, MPI_UINT64_T, &scattered);
    MPI_Type_commit(&scattered);
    measure("halo", LARGE, 20, 3, pending_2);
    measure("strided", STRIDED, 200, 3, strided);
    enum { BLOCKS = LARGE / 32 };
    static int starts[BLOCKS];
    for (int i = 0; i < BLOCKS; i++)
        starts[i] = 4 * i + i * i % 3;
    MPI_Type_create_indexed_block(BLOCKS, 1, starts, MPI_UINT64_T, &scattered);
    MPI_Type_commit(&scattered);
    measure("indexed", 8 * BLOCKS, 5, 3, strided);
    measure("all_reduce_doubles", LARGE, 20, 3, all_reduce_doubles);
}

static MPI_Aint next_offset(void) {
    static int count;
    return count++ % OFFSETS * (WINDOW / OFFSETS);
}

static void put_and_fence(struct mpi *mpi) {
    mpi->Put(sent, bytes, MPI_BYTE, right, next_offset(), bytes, MPI_BYTE, mpi->window);
    mpi->Win_fence(0, mpi->window);
}

static void accumulate_and_flush(struct mpi *mpi) {
    mpi->Accumulate(sent, 1, MPI_INT64_T, right, next_offset(), 1, MPI_INT64_T, MPI_SUM, mpi->window);
    mpi->Win_flush(right, mpi->window);
}

/* A rank starts with seconds of credit for reading its windows, which the first turns use up. */
SCENARIO(one_sided) {
    if (!sent)
        set_up();
    seen.Win_fence(0, seen.window);
    unseen.Win_fence(0, unseen.window);
    measure("put_and_fence", 64 << 10, 100, setting("WARM_TURNS", 150), put_and_fence);
    measure("put_and_fence", 8, 200, 3, put_and_fence);
    for (struct mpi *mpi = &seen; mpi; mpi = mpi == &seen ? &unseen : NULL) {
        mpi->Win_fence(MPI_MODE_NOSUCCEED, mpi->window);
        mpi->Win_lock_all(0, mpi->window);
    }
    measure("accumulate_and_flush", 8, 2000, 3, accumulate_and_flush);
    seen.Win_unlock_all(seen.window);
    unseen.Win_unlock_all(unseen.window);
}
