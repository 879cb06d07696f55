/* The loops that the benchmarks time. Rank 0 prints what it measured. */
#include "scenario.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static uint64_t next_random(uint64_t *state) {
    uint64_t x = *state += 0x9e3779b97f4a7c15u;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9u;
    x = (x ^ x >> 27) * 0x94d049bb133111ebu;
    return x ^ x >> 31;
}

/* Returns the seconds that it took. Both ranks draw the same numbers, so each knows what it should get. */
static double play(long rounds) {
    static uint64_t state;
    uint64_t ball;
    bool intact = true;
    double start = MPI_Wtime();
    for (long stroke = 0; stroke < 2 * rounds; stroke++) {
        uint64_t drawn = next_random(&state);
        if (stroke % 2 == rank) {
            ball = drawn;
            MPI_Send(&ball, 8, MPI_BYTE, 1 - rank, 0, WORLD);
        } else {
            MPI_Recv(&ball, 8, MPI_BYTE, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
            intact &= ball == drawn;
        }
    }
    expect("ball", intact);
    return MPI_Wtime() - start;
}

static void print_seconds(const char *label, double seconds) {
    if (rank == 0)
        printf("%s %.6f\n", label, seconds);
}

SCENARIO(ping_pong) {
    MPI_Barrier(WORLD);
    print_seconds("SECONDS", play(setting("ROUNDS", 2000)));
}

static void print_peak_memory(void) {
    char line[256];
    long kibibytes = 0;
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status) && sscanf(line, "VmHWM: %ld", &kibibytes) != 1)
        ;
    fclose(status);
    if (rank == 0)
        printf("KIBIBYTES %ld\n", kibibytes);
}

/* Each rank makes CALLS calls on its own, and rank 0 prints its peak memory after each tenth. Some
 * make and free objects, as a leak would need. */
SCENARIO(many_calls) {
    enum { PLAIN_ROUNDS = 47, CALLS_PER_BATCH = 2 * PLAIN_ROUNDS + 6 };
    uint64_t state = 0, sent, received;
    MPI_Request request;
    for (int tenth = 0; tenth < 10; tenth++) {
        for (long calls = setting("CALLS", 3000) / 10; calls > 0; calls -= CALLS_PER_BATCH) {
            for (int round = 0; round < PLAIN_ROUNDS; round++) {
                sent = next_random(&state);
                MPI_Send(&sent, 1, MPI_UINT64_T, rank, 0, WORLD);
                MPI_Recv(&received, 1, MPI_UINT64_T, rank, 0, WORLD, MPI_STATUS_IGNORE);
            }
            MPI_Datatype halves = strided_ints(2, 1);
            MPI_Irecv(&received, 1, halves, rank, 0, WORLD, &request);
            MPI_Send(&state, 1, halves, rank, 0, WORLD);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            MPI_Type_free(&halves);
        }
        print_peak_memory();
    }
}

/* Each rank puts words all over one MiB in the middle of the other's window, which is all in use. */
SCENARIO(put_and_flush) {
    enum { PART = 1 << 20, SLOTS = PART / 8, ODD_STRIDE = 40503 };
    long size = setting("WINDOW_BYTES", PART), first = (size - PART) / 2 / 8;
    long per_barrier = setting("PUTS_PER_BARRIER", 100);
    long sources = per_barrier < SLOTS ? per_barrier : SLOTS;
    uint64_t *memory, state = rank, words[sources];
    MPI_Win window;
    MPI_Win_allocate(size, 8, MPI_INFO_NULL, WORLD, &memory, &window);
    memset(memory, 0, size);
    /* Between fences the target may not store, so a wrong word is proof and not only a mismatch. */
    bool fenced = setting("FENCED", 0);
    fenced ? MPI_Win_fence(0, window) : MPI_Win_lock_all(0, window);
    MPI_Barrier(WORLD);
    double start = MPI_Wtime();
    for (long put = 1, puts = setting("PUTS", 1000); put <= puts; put++) {
        uint64_t *word = &words[put % sources];
        *word = next_random(&state);
        MPI_Put(word, 1, MPI_UINT64_T, right, first + put * ODD_STRIDE % SLOTS, 1, MPI_UINT64_T, window);
        if (!fenced)
            MPI_Win_flush(right, window);
        if (put % per_barrier == 0)
            fenced ? MPI_Win_fence(0, window) : MPI_Barrier(WORLD);
    }
    print_seconds("SECONDS", MPI_Wtime() - start);
    if (!fenced)
        MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
}
