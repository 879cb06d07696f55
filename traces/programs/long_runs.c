/* Rank 0 uses rank 1's window for so long that the checker takes its short cuts. */
#include "window.h"

#include <unistd.h>

enum { ORIGIN, TARGET };
enum { COUNT = 4, SLOTS = 16, SPACING = 4 * COUNT };
enum { WARM_UP = 20000, FENCES = 2000, ODD_ONE = 1500 };

/* A few more than the checker holds before it thins them out, so that hardly any are left. */
enum { ROUNDS = 32770 };

static int sources[128][COUNT], in[COUNT];

static int slot(int round) { return (1 + round % SLOTS) * SPACING; }

static void put(int round) {
    int *source = sources[round % LENGTH(sources)];
    fill(source, COUNT, round);
    MPI_Put(source, COUNT, MPI_INT, TARGET, slot(round), COUNT, MPI_INT, window);
}

static void get(int round) {
    fill(in, COUNT, round + SLOTS / 2);
    MPI_Get(in, COUNT, MPI_INT, TARGET, slot(round), COUNT, MPI_INT, window);
}

/* The warm-up is the target's, so that a fault of the origin's alone begins only after it. */
static void between_fences(void (*step)(int)) {
    static int words[WINDOW_INTS];
    MPI_Win_fence(0, window);
    for (int done = 0; done < WARM_UP; done += WINDOW_INTS) {
        fill(words, WINDOW_INTS, done);
        for (int i = 0; i < WINDOW_INTS && rank == TARGET; i++)
            MPI_Put(words + i, 1, MPI_INT, ORIGIN, i, 1, MPI_INT, window);
        MPI_Win_fence(0, window);
        MPI_Barrier(WORLD); /* or the next ones may land before a slow rank has looked */
    }
    for (int round = 0; round < FENCES; round++) {
        step(round);
        MPI_Win_fence(0, window);
    }
}

#define FENCED(name)                                                                                         \
    static void name##_step(int round);                                                                      \
    WINDOW_SCENARIO(name) { between_fences(name##_step); }                                                   \
    static void name##_step(int round)

FENCED(only_puts) {
    if (rank == ORIGIN)
        put(round);
}

FENCED(puts_and_gets) {
    if (rank == ORIGIN)
        round % 2 ? get(round - 1) : put(round);
}

/* With the same bytes, no look shows that anything is amiss. */
FENCED(two_origins) {
    if (rank == ORIGIN)
        put(round);
    else if (round == ODD_ONE)
        put(mistake ? round : round + SLOTS / 2);
}

/* The put overwrites the store, so only the look between the two shows it. */
FENCED(store_before_a_put) {
    if (rank == TARGET && round == ODD_ONE)
        fill(exposed + slot(round) + (mistake ? 0 : COUNT), COUNT, 0);
    if (rank == TARGET && round == ODD_ONE)
        MPI_Barrier(MPI_COMM_SELF);
    if (rank == ORIGIN && round == ODD_ONE)
        usleep(100000);
    if (rank == ORIGIN)
        put(round);
}

/* The target hears nothing until the end, but it looks at its window now and then. */
static void unsynchronised(void (*step)(int)) {
    if (rank == ORIGIN) {
        MPI_Win_lock(MPI_LOCK_SHARED, TARGET, 0, window);
        for (int round = 0, rounds = setting("ROUNDS", ROUNDS); round < rounds; round++) {
            step(round);
            MPI_Win_flush(TARGET, window);
        }
        MPI_Win_unlock(TARGET, window);
    }
    for (int look = 0; look < 20 && rank == TARGET; look++) {
        usleep(1000);
        MPI_Barrier(MPI_COMM_SELF);
    }
    settle();
}

#define UNSYNCHRONISED(name)                                                                                 \
    static void name##_step(int round);                                                                      \
    WINDOW_SCENARIO(name) { unsynchronised(name##_step); }                                                   \
    static void name##_step(int round)

UNSYNCHRONISED(overwriting) { put(round); }

UNSYNCHRONISED(reading_back) { round % 2 ? get(round - 1) : put(round); }

UNSYNCHRONISED(polling) { get(round); }

/* One flush is missing early on, and many puts to the same bytes follow. */
UNSYNCHRONISED(overwriting_too_soon) {
    put(round);
    if (round == ODD_ONE) {
        (mistake ? MPI_Win_flush_local : MPI_Win_flush)(TARGET, window);
        put(round + SLOTS);
    }
}
